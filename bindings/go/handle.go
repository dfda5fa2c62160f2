package redial

import (
	"runtime"
	"sync"
)

// An object lives in the core's memory.
type object interface {
	comparable
	free()
}

// A handle owns an object, which is zero once closed. It may be used only between lock and unlock,
// so that neither Close nor the garbage collector frees it meanwhile.
type handle[T object] struct {
	mu      sync.RWMutex
	object  T
	cleanup runtime.Cleanup
}

// collect has the garbage collector free the object, should it never be closed.
func (h *handle[T]) collect() { h.cleanup = runtime.AddCleanup(h, T.free, h.object) }

// lock takes the object for this goroutine alone. If it fails, don't unlock.
func (h *handle[T]) lock() error {
	h.mu.Lock()
	if h.closed() {
		h.mu.Unlock()
		return ErrClosed
	}
	return nil
}

func (h *handle[T]) unlock() {
	h.mu.Unlock()
	runtime.KeepAlive(h)
}

// rlock is lock for an object that threads may share.
func (h *handle[T]) rlock() error {
	h.mu.RLock()
	if h.closed() {
		h.mu.RUnlock()
		return ErrClosed
	}
	return nil
}

func (h *handle[T]) runlock() {
	h.mu.RUnlock()
	runtime.KeepAlive(h)
}

func (h *handle[T]) closed() bool {
	var none T
	return h.object == none
}

func (h *handle[T]) close() {
	if h.lock() != nil {
		return
	}
	defer h.unlock()
	h.cleanup.Stop()
	h.object.free()
	var none T
	h.object = none
}

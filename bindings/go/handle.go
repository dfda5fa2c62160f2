//go:build cgo

package redial

import (
	"runtime"
	"sync"
)

// A handle owns a pointer to a C object. The pointer is zero once closed, and may be used only
// between lock and unlock, so that neither Close nor the garbage collector frees it meanwhile.
type handle[P comparable] struct {
	mu      sync.RWMutex
	ptr     P
	cleanup runtime.Cleanup
}

func (h *handle[P]) own(ptr P, free func(P)) {
	h.ptr = ptr
	h.cleanup = runtime.AddCleanup(h, free, ptr)
}

// lock takes the object for this goroutine alone. If it fails, don't unlock.
func (h *handle[P]) lock() error {
	h.mu.Lock()
	if h.closed() {
		h.mu.Unlock()
		return ErrClosed
	}
	return nil
}

func (h *handle[P]) unlock() {
	h.mu.Unlock()
	runtime.KeepAlive(h)
}

// rlock is lock for an object that threads may share.
func (h *handle[P]) rlock() error {
	h.mu.RLock()
	if h.closed() {
		h.mu.RUnlock()
		return ErrClosed
	}
	return nil
}

func (h *handle[P]) runlock() {
	h.mu.RUnlock()
	runtime.KeepAlive(h)
}

func (h *handle[P]) closed() bool {
	var none P
	return h.ptr == none
}

func (h *handle[P]) close(free func(P)) {
	if h.lock() != nil {
		return
	}
	defer h.unlock()
	h.cleanup.Stop()
	free(h.ptr)
	var none P
	h.ptr = none
}

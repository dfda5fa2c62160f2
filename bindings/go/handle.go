package redial

import (
	"runtime"
	"sync/atomic"
)

// An object lives in the core's memory, and threads may use it at once.
type object interface{ free() }

// A handle owns an object until Close, or until the garbage collector finds it unreachable.
type handle[T object] struct {
	shared *shared[T] // nil in a value that was never made
}

// A shared object is freed by the last of its users, of which its handle is one.
type shared[T object] struct {
	object T
	users  atomic.Int64
	closed atomic.Bool
}

func (h *handle[T]) own(object T) {
	h.shared = &shared[T]{object: object}
	h.shared.users.Store(1)
	runtime.AddCleanup(h, (*shared[T]).close, h.shared)
}

// acquire keeps the object from being freed until it is released.
func (h *handle[T]) acquire() (*shared[T], error) {
	defer runtime.KeepAlive(h)
	for s := h.shared; s != nil && !s.closed.Load(); {
		if users := s.users.Load(); users > 0 && s.users.CompareAndSwap(users, users+1) {
			return s, nil
		}
	}
	return nil, ErrClosed
}

func (h *handle[T]) use(function func(T) error) error {
	s, err := h.acquire()
	if err != nil {
		return err
	}
	defer s.release()
	return function(s.object)
}

func (s *shared[T]) release() {
	if s.users.Add(-1) == 0 {
		s.object.free()
	}
}

func (s *shared[T]) close() {
	if s != nil && !s.closed.Swap(true) {
		s.release()
	}
}

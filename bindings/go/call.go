package redial

/*
#cgo noescape redial_call_new
#cgo nocallback redial_call_new
#cgo noescape redial_call_poll
#cgo nocallback redial_call_poll
#cgo noescape redial_call_handle_response
#cgo nocallback redial_call_handle_response
#cgo noescape redial_call_stop
#cgo nocallback redial_call_stop
#include <redial.h>
*/
import "C"

import (
	"time"
	"unsafe"
)

// A Call is one request's state machine. Poll it, and do what the [Step] says.
type Call struct {
	h handle[*C.redial_call]
}

// NewCall starts a call. Its deadline and its age in the queue run from now. Close it when it has
// ended or is abandoned, so that it holds no place in the queue.
func (r *Retrier) NewCall(options Options, now time.Time) (*Call, error) {
	if err := r.h.rlock(); err != nil {
		return nil, err
	}
	defer r.h.runlock()
	copts := options.toC()
	var ptr *C.redial_call
	if err := check(C.redial_call_new(r.h.ptr, &copts, reading(now), &ptr)); err != nil {
		return nil, err
	}
	c := new(Call)
	c.h.own(ptr, freeCall)
	return c, nil
}

func freeCall(ptr *C.redial_call) { C.redial_call_free(ptr) }

// Poll says what to do next. Polling early, late or twice is harmless: a send is granted once, and
// an ended call keeps its answer. An attempt whose timeout has run out is taken as timed out.
//
// A stop is a step, not an error. The error is for misuse, such as [ErrClosed].
func (c *Call) Poll(now time.Time) (Step, error) {
	if err := c.h.lock(); err != nil {
		return Step{}, err
	}
	defer c.h.unlock()
	out := C.redial_step{size: C.sizeof_redial_step}
	if err := check(C.redial_call_poll(c.h.ptr, reading(now), &out)); err != nil {
		return Step{}, err
	}
	step := Step{
		Kind:         StepKind(out.kind),
		Attempt:      int(out.attempt),
		Timeout:      duration(out.timeout_ns),
		ShortTimeout: bool(out.short_timeout),
		Delay:        duration(out.delay_ns),
		Reason:       WaitReason(out.wait_reason),
		Elapsed:      duration(out.elapsed_ns),
		Phase:        Phase(out.phase),
	}
	if step.Kind == StepStop {
		var stop *C.redial_stop
		if err := check(C.redial_call_stop(c.h.ptr, &stop)); err != nil {
			return Step{}, err
		}
		step.Stop = takeStop(stop)
	}
	return step, nil
}

// Handle hands in what an attempt brought. Poll again for the decision. The reply is not retained.
//
// After [ErrNotInFlight] or [ErrNotFinal] nothing has changed.
func (c *Call) Handle(attempt int, reply Reply, now time.Time) error {
	if err := c.h.lock(); err != nil {
		return err
	}
	defer c.h.unlock()
	number := C.uint32_t(saturate(attempt))
	if reply.Failure != 0 {
		failure := C.redial_failure(reply.Failure)
		return check(C.redial_call_handle_failure(c.h.ptr, number, failure, reading(now)))
	}
	var buffer headerBuffer
	lines, body := appendHeader(buffer[:0], reply.Header), indexable(reply.Body)
	return check(C.redial_call_handle_response(c.h.ptr, number,
		C.int32_t(saturate(reply.Status)), sliceData(lines), C.size_t(len(lines)),
		unsafe.Pointer(&body[0]), C.size_t(len(reply.Body)), reading(now)))
}

// Cancel gives up, unless the call has ended. The next poll stops with [StopCancelled].
func (c *Call) Cancel(now time.Time) error {
	if err := c.h.lock(); err != nil {
		return err
	}
	defer c.h.unlock()
	return check(C.redial_call_cancel(c.h.ptr, reading(now)))
}

// LastResponse returns the status and tag of the last response that any attempt brought. They are
// zero if none did, or the call is closed. Show the tag through [Printable].
func (c *Call) LastResponse() (status int, tag string) {
	if c.h.lock() != nil {
		return 0, ""
	}
	defer c.h.unlock()
	return int(C.redial_call_status(c.h.ptr)), copyString(C.redial_call_tag(c.h.ptr))
}

// Close frees the call, ended or not, and its place in the queue. It always returns nil, and may
// be called again.
func (c *Call) Close() error {
	c.h.close(freeCall)
	return nil
}

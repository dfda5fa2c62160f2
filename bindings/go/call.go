package redial

import (
	"time"

	"redial/internal/abi"
)

// A Call is one request's state machine. Poll it, and do what the [Step] says.
type Call struct {
	h handle[coreCall]
}

func ownCall(call coreCall) *Call {
	c := new(Call)
	c.h.object = call
	c.h.collect()
	return c
}

// NewCall starts a call. Its deadline and its age in the queue run from now. Close it when it has
// ended or is abandoned, so that it holds no place in the queue.
func (r *Retrier) NewCall(options Options, now time.Time) (*Call, error) {
	if err := r.h.rlock(); err != nil {
		return nil, err
	}
	defer r.h.runlock()
	call, err := r.h.object.newCall(options.toCore(), now)
	if err != nil {
		return nil, err
	}
	return ownCall(call), nil
}

// Poll says what to do next. Polling early, late or twice is harmless: a send is granted once, and
// an ended call keeps its answer. An attempt whose timeout has run out is taken as timed out.
//
// A stop is a step, not an error. The error is for misuse, such as [ErrClosed].
func (c *Call) Poll(now time.Time) (Step, error) {
	if err := c.h.lock(); err != nil {
		return Step{}, err
	}
	defer c.h.unlock()
	var step abi.Step
	if err := c.h.object.poll(now, &step); err != nil {
		return Step{}, err
	}
	return newStep(&step, c.h.object.stop(&step)), nil
}

// Woken returns a channel that is ready when a waiting call should be polled before its delay is
// over. No wake since the last poll is lost. It is always the same channel, or nil after Close.
func (c *Call) Woken() <-chan struct{} {
	if c.h.lock() != nil {
		return nil
	}
	defer c.h.unlock()
	c.h.object.listen(c.h.object.family.unheard.Load())
	return c.h.object.woken
}

func (c *Call) use(function func(*coreCall) error) error {
	if err := c.h.lock(); err != nil {
		return err
	}
	defer c.h.unlock()
	return function(&c.h.object)
}

// Handle hands in what an attempt brought. Poll again for the decision. The reply is not retained.
//
// After [ErrNotInFlight] or [ErrNotFinal] nothing has changed.
func (c *Call) Handle(attempt int, reply Reply, now time.Time) error {
	return c.use(func(c *coreCall) error { return c.handle(uint32(saturate(attempt)), reply, now) })
}

// Redirected says that the attempt in flight has followed a redirect of this status. Call it for
// each hop, before Handle. If your client hides the status, pass 303.
func (c *Call) Redirected(status int) error {
	return c.use(func(c *coreCall) error { return c.redirected(status) })
}

// Reading is set before and cleared after each read of the answer's body, if the last step has HoldsSlot.
func (c *Call) Reading(on bool, now time.Time) error {
	return c.use(func(c *coreCall) error { return c.changed(abi.CallReading(c.ptr, on, reading(now))) })
}

// Cancel gives up, unless the call has ended. The next poll stops with [StopCancelled].
func (c *Call) Cancel(now time.Time) error {
	return c.use(func(c *coreCall) error { return c.cancel(now) })
}

// ID tells the call from the others of its retrier. It is zero if the call is closed.
func (c *Call) ID() uint64 {
	if c.h.lock() != nil {
		return 0
	}
	defer c.h.unlock()
	return abi.CallId(c.h.object.ptr)
}

// LastResponse returns the status and tag of the last response that any attempt brought. They are
// zero if none did, or the call is closed. Show the tag through [Printable].
func (c *Call) LastResponse() (status int, tag string) {
	if c.h.lock() != nil {
		return 0, ""
	}
	defer c.h.unlock()
	return c.h.object.lastResponse()
}

// Close frees the call, ended or not, and its place in the queue. It always returns nil, and may
// be called again.
func (c *Call) Close() error {
	c.h.close()
	return nil
}

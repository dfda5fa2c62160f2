package redial

import (
	"runtime"
	"sync"
	"time"

	"redial/internal/abi"
)

// A Call is one request's state machine. Poll it, and do what the [Step] says.
type Call struct {
	mu      sync.Mutex
	core    coreCall // zero once closed
	cleanup runtime.Cleanup
}

func ownCall(core coreCall) *Call {
	c := &Call{core: core}
	c.cleanup = runtime.AddCleanup(c, coreCall.free, core)
	return c
}

// NewCall starts a call. Its deadline and its age in the queue run from now. Close it when it has
// ended or is abandoned, so that it holds no place in the queue.
func (r *Retrier) NewCall(options Options, now time.Time) (*Call, error) {
	core, err := r.prepareCall()
	if err != nil {
		return nil, err
	}
	if err := core.create(options.toCore(), now); err != nil {
		core.free()
		return nil, err
	}
	core.listen()
	return ownCall(core), nil
}

// use runs the function under the call's lock, unless the call is closed.
func (c *Call) use(function func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.core.retrier != nil {
		function()
	}
}

// change runs a function of the core, and wakes the calls that it has let go.
func (c *Call) change(function func(abi.Call) int32) error {
	err := ErrClosed
	c.use(func() {
		err = check(function(c.core.ptr))
		c.core.retrier.object.passOnWakes()
	})
	return err
}

// Poll says what to do next. Polling early, late or twice is harmless: a send is granted once, and
// an ended call keeps its answer. An attempt whose timeout has run out is taken as timed out.
//
// A stop is a step, not an error. The error is for misuse, such as [ErrClosed].
func (c *Call) Poll(now time.Time) (step Step, err error) {
	err = ErrClosed
	c.use(func() {
		var next abi.Step
		err = c.core.poll(now, &next)
		step = newStep(&next, c.core.stop(&next))
	})
	return step, err
}

// Woken returns a channel that is ready when a waiting call should be polled before its delay is
// over. No wake since the last poll is lost. It is always the same channel, or nil after Close.
func (c *Call) Woken() (woken <-chan struct{}) {
	c.use(func() { woken = c.core.woken })
	return woken
}

// Handle hands in what an attempt brought. Poll again for the decision. The reply is not retained.
//
// After [ErrNotInFlight] or [ErrNotFinal] nothing has changed.
func (c *Call) Handle(attempt int, reply Reply, now time.Time) error {
	text, number := borrowText(), uint32(saturate(attempt))
	defer text.release()
	return c.change(func(ptr abi.Call) int32 {
		if reply.Failure != 0 {
			return abi.CallHandleFailure(ptr, number, int32(reply.Failure), reading(now))
		}
		return abi.CallHandleResponse(ptr, number, saturate(reply.Status), text.header(reply.Header), reply.head(), reading(now))
	})
}

// Redirected says that the attempt in flight has followed a redirect of this status. Call it for
// each hop, before Handle. If your client hides the status, pass 303.
func (c *Call) Redirected(status int) error {
	return c.change(func(ptr abi.Call) int32 { return abi.CallRedirected(ptr, saturate(status)) })
}

// Reading is set before and cleared after each read of the answer's body, if the last step has HoldsSlot.
func (c *Call) Reading(on bool, now time.Time) error {
	return c.change(func(ptr abi.Call) int32 { return abi.CallReading(ptr, on, reading(now)) })
}

// Cancel gives up, unless the call has ended. The next poll stops with [StopCancelled].
func (c *Call) Cancel(now time.Time) error {
	return c.change(func(ptr abi.Call) int32 { return abi.CallCancel(ptr, reading(now)) })
}

// ID tells the call from the others of its retrier. It is zero if the call is closed.
func (c *Call) ID() (id uint64) {
	c.use(func() { id = abi.CallId(c.core.ptr) })
	return id
}

// LastResponse returns the status and tag of the last response that any attempt brought. They are
// zero if none did, or the call is closed. Show the tag through [Printable].
func (c *Call) LastResponse() (status int, tag string) {
	c.use(func() { status, tag = int(abi.CallStatus(c.core.ptr)), abi.CallTag(c.core.ptr) })
	return status, tag
}

// Close frees the call, ended or not, and its place in the queue. It always returns nil, and may
// be called again.
func (c *Call) Close() error {
	c.use(func() {
		c.cleanup.Stop()
		c.core.free()
		c.core = coreCall{}
	})
	return nil
}

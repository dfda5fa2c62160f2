package redial

import (
	"time"

	"redial/internal/abi"
)

// A Call is one request's state machine. Poll it, and do what the [Step] says.
type Call struct {
	h     handle[coreCall]
	woken chan struct{} // nil until it is needed, as most calls never wait
}

type coreCall struct {
	ptr    abi.Call
	family *family
	token  uint64
	// settled says that freeing the call lets no other go, and that it never had a channel.
	settled bool
}

func (c coreCall) free() {
	abi.CallFree(c.ptr)
	if !c.settled {
		c.family.forget(c.token)
		c.family.passOnWakes()
	}
	c.family.leave()
}

// NewCall starts a call. Its deadline and its age in the queue run from now. Close it when it has
// ended or is abandoned, so that it holds no place in the queue.
func (r *Retrier) NewCall(options Options, now time.Time) (*Call, error) {
	if err := r.h.rlock(); err != nil {
		return nil, err
	}
	defer r.h.runlock()
	return r.h.object.newCall(options, now)
}

func (r coreRetrier) newCall(options Options, now time.Time) (*Call, error) {
	c, core := r.prepare(options)
	if err := check(abi.CallNew(r.ptr, &core, reading(now), &c.h.object.ptr)); err != nil {
		return nil, err
	}
	r.family.join()
	c.h.collect()
	return c, nil
}

func (r coreRetrier) prepare(options Options) (*Call, abi.Options) {
	c, core := new(Call), options.toCore()
	core.Token = r.family.lastToken.Add(1)
	c.h.object = coreCall{family: r.family, token: core.Token}
	return c, core
}

// start describes the request, makes its call and polls it. The collector won't free that call.
func (r coreRetrier) start(options Options, req Request, now time.Time, step *abi.Step) (*Call, error) {
	buffer := borrowBuffer()
	defer buffer.release()
	c, core := r.prepare(options)
	unheard := r.family.unheard.Load()
	code := abi.CallStart(r.ptr, &core, req.Method, req.URL, buffer.header(req.Header), req.Body, reading(now), &c.h.object.ptr, step)
	if err := check(code); err != nil {
		return nil, err
	}
	r.family.join()
	c.afterStep(step, unheard)
	return c, nil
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
	if err := c.poll(now, &step); err != nil {
		return Step{}, err
	}
	return newStep(&step, c.stop(&step)), nil
}

// These methods are for a goroutine that has locked the call, or has it to itself.

func (c *Call) poll(now time.Time, step *abi.Step) error {
	unheard := c.beforeStep()
	err := check(abi.CallPoll(c.h.object.ptr, reading(now), step))
	c.afterStep(step, unheard)
	return err
}

// respond hands in a response and polls, unless more of its body may come and the decision needs it.
func (c *Call) respond(reply Reply, more bool, now time.Time, step *abi.Step) error {
	buffer := borrowBuffer()
	defer buffer.release()
	unheard := c.beforeStep()
	code := abi.CallRespond(c.h.object.ptr, step.Attempt, saturate(reply.Status), buffer.header(reply.Header), reply.head(), more, reading(now), step)
	c.afterStep(step, unheard)
	return check(code)
}

// beforeStep takes any wake, since the step answers it.
func (c *Call) beforeStep() (unheard uint64) {
	select {
	case <-c.woken:
	default:
	}
	return c.h.object.family.unheard.Load()
}

func (c *Call) afterStep(step *abi.Step, unheard uint64) {
	if step.Kind == abi.StepWait {
		c.listen(unheard)
	}
	if step.Woken {
		c.h.object.family.passOnWakes()
	}
	c.h.object.settled = step.Kind == abi.StepDone && !step.HoldsSlot && c.woken == nil
}

func (c *Call) listen(unheard uint64) {
	if c.woken == nil {
		c.woken, c.h.object.settled = make(chan struct{}, 1), false
		c.h.object.family.listen(c.h.object.token, c.woken, unheard)
	}
}

func (c *Call) stop(step *abi.Step) *Stop {
	var stop *abi.Stop
	if step.Kind == abi.StepStop {
		abi.CallStop(c.h.object.ptr, &stop)
	}
	return newStop(stop)
}

// Woken returns a channel that is ready when a waiting call should be polled before its delay is
// over. No wake since the last poll is lost. It is always the same channel, or nil after Close.
func (c *Call) Woken() <-chan struct{} {
	if c.h.lock() != nil {
		return nil
	}
	defer c.h.unlock()
	c.listen(c.h.object.family.unheard.Load())
	return c.woken
}

// use runs a function of the core, and wakes the calls that it has let go.
func (c *Call) use(function func(abi.Call) int32) error {
	if err := c.h.lock(); err != nil {
		return err
	}
	defer c.h.unlock()
	defer c.h.object.family.passOnWakes()
	return check(function(c.h.object.ptr))
}

// Handle hands in what an attempt brought. Poll again for the decision. The reply is not retained.
//
// After [ErrNotInFlight] or [ErrNotFinal] nothing has changed.
func (c *Call) Handle(attempt int, reply Reply, now time.Time) error {
	number := uint32(saturate(attempt))
	return c.use(func(ptr abi.Call) int32 {
		if reply.Failure != 0 {
			return abi.CallHandleFailure(ptr, number, int32(reply.Failure), reading(now))
		}
		buffer := borrowBuffer()
		defer buffer.release()
		return abi.CallHandleResponse(ptr, number, saturate(reply.Status), buffer.header(reply.Header), reply.head(), reading(now))
	})
}

// Redirected says that the attempt in flight has followed a redirect of this status. Call it for
// each hop, before Handle. If your client hides the status, pass 303.
func (c *Call) Redirected(status int) error {
	return c.use(func(ptr abi.Call) int32 { return abi.CallRedirected(ptr, saturate(status)) })
}

// Reading is set before and cleared after each read of the answer's body, if the last step has HoldsSlot.
func (c *Call) Reading(on bool, now time.Time) error {
	return c.use(func(ptr abi.Call) int32 { return abi.CallReading(ptr, on, reading(now)) })
}

// Cancel gives up, unless the call has ended. The next poll stops with [StopCancelled].
func (c *Call) Cancel(now time.Time) error {
	return c.use(func(ptr abi.Call) int32 { return abi.CallCancel(ptr, reading(now)) })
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
	return int(abi.CallStatus(c.h.object.ptr)), abi.CallTag(c.h.object.ptr)
}

// Close frees the call, ended or not, and its place in the queue. It always returns nil, and may
// be called again.
func (c *Call) Close() error {
	c.h.close()
	return nil
}

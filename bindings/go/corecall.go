package redial

import (
	"time"

	"redial/internal/abi"
)

// A coreCall is a call for one goroutine, which must free it. A Call adds a lock and the collector's
// care, which a Transport needs neither of.
type coreCall struct {
	ptr    abi.Call
	family *family
	token  uint64
	woken  chan struct{} // nil until it is needed, as most calls never wait
	// settled says that freeing the call lets no other go, and that it never had a channel.
	settled bool
}

func (r coreRetrier) newCall(options abi.Options, now time.Time) (coreCall, error) {
	options.Token = r.family.lastToken.Add(1)
	var ptr abi.Call
	if err := check(abi.CallNew(r.ptr, &options, reading(now), &ptr)); err != nil {
		return coreCall{}, err
	}
	return coreCall{ptr: ptr, family: r.family.join(), token: options.Token}, nil
}

// start describes the request, makes its call and polls it.
func (r coreRetrier) start(options abi.Options, req Request, now time.Time, step *abi.Step) (coreCall, error) {
	buffer := borrowBuffer()
	defer buffer.release()
	options.Token = r.family.lastToken.Add(1)
	unheard := r.family.unheard.Load()
	var ptr abi.Call
	if err := check(abi.CallStart(r.ptr, &options, req.Method, req.URL, buffer.header(req.Header), req.Body, reading(now), &ptr, step)); err != nil {
		return coreCall{}, err
	}
	c := coreCall{ptr: ptr, family: r.family.join(), token: options.Token}
	c.afterStep(step, unheard)
	return c, nil
}

func (c coreCall) free() {
	abi.CallFree(c.ptr)
	if !c.settled {
		c.family.forget(c.token)
		c.family.passOnWakes()
	}
	c.family.leave()
}

func (c *coreCall) poll(now time.Time, step *abi.Step) error {
	unheard := c.beforeStep()
	err := check(abi.CallPoll(c.ptr, reading(now), step))
	c.afterStep(step, unheard)
	return err
}

// respond hands in a response and polls, unless more of its body may come and the decision needs it.
func (c *coreCall) respond(reply Reply, more bool, now time.Time, step *abi.Step) error {
	buffer := borrowBuffer()
	defer buffer.release()
	unheard := c.beforeStep()
	code := abi.CallRespond(c.ptr, step.Attempt, saturate(reply.Status), buffer.header(reply.Header), reply.head(), more, reading(now), step)
	c.afterStep(step, unheard)
	return check(code)
}

// beforeStep takes any wake, since the step answers it.
func (c *coreCall) beforeStep() (unheard uint64) {
	select {
	case <-c.woken:
	default:
	}
	return c.family.unheard.Load()
}

func (c *coreCall) afterStep(step *abi.Step, unheard uint64) {
	if step.Kind == abi.StepWait {
		c.listen(unheard)
	}
	if step.Woken {
		c.family.passOnWakes()
	}
	c.settled = step.Kind == abi.StepDone && !step.HoldsSlot && c.woken == nil
}

func (c *coreCall) listen(unheard uint64) {
	if c.woken == nil {
		c.woken, c.settled = make(chan struct{}, 1), false
		c.family.listen(c.token, c.woken, unheard)
	}
}

func (c *coreCall) handle(attempt uint32, reply Reply, now time.Time) error {
	if reply.Failure != 0 {
		return c.changed(abi.CallHandleFailure(c.ptr, attempt, int32(reply.Failure), reading(now)))
	}
	buffer := borrowBuffer()
	defer buffer.release()
	return c.changed(abi.CallHandleResponse(c.ptr, attempt, saturate(reply.Status), buffer.header(reply.Header), reply.head(), reading(now)))
}

func (c *coreCall) redirected(status int) error {
	return c.changed(abi.CallRedirected(c.ptr, saturate(status)))
}

func (c *coreCall) cancel(now time.Time) error { return c.changed(abi.CallCancel(c.ptr, reading(now))) }

// changed wakes the calls that a function of the core has let go, and checks its result.
func (c *coreCall) changed(code int32) error {
	c.family.passOnWakes()
	return check(code)
}

func (c *coreCall) lastResponse() (status int, tag string) {
	return int(abi.CallStatus(c.ptr)), abi.CallTag(c.ptr)
}

func (c *coreCall) stop(step *abi.Step) *Stop {
	var stop *abi.Stop
	if step.Kind == abi.StepStop {
		abi.CallStop(c.ptr, &stop)
	}
	return newStop(stop)
}

//go:build cgo

package redial

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"
)

// An exchange is one request under a Transport.
type exchange struct {
	transport *Transport
	req       *http.Request
	call      *Call
	sent      bool // req.Body has gone to the base transport, which closes it

	// What the last attempt brought.
	resp *http.Response
	err  error
}

func (x *exchange) run() (_ *http.Response, err error) {
	now := time.Now()
	if x.call, err = x.transport.Retrier.NewCall(x.options(now), now); err != nil {
		return nil, err
	}
	defer x.call.Close()
	for {
		if x.cancelled() {
			if err := x.call.Cancel(time.Now()); err != nil {
				return nil, err
			}
		}
		step, err := x.call.Poll(time.Now())
		if err != nil {
			return nil, err
		}
		switch step.Kind {
		case StepSend:
			if err := x.send(step); err != nil {
				return nil, err
			}
		case StepWait, StepInFlight:
			x.wait(step)
		case StepDone:
			return x.takeResponse(nil), nil
		case StepStop:
			return x.stop(step.Stop)
		}
	}
}

func (x *exchange) options(now time.Time) Options {
	ctx := x.req.Context()
	options, _ := ctx.Value(optionsKey{}).(Options)
	if hasBody(x.req) && x.req.GetBody == nil {
		options.MaxAttempts = 1
	}
	if options.Deadline == 0 {
		options.Deadline = x.transport.Retrier.deadline
	}
	if deadline, ok := ctx.Deadline(); ok {
		if left := deadline.Sub(now); options.Deadline == 0 || left < options.Deadline {
			options.Deadline = given(left)
		}
	}
	return options.ForRequest(x.req)
}

// cancelled reports whether the context has ended, other than by its deadline, which the call knows.
func (x *exchange) cancelled() bool {
	ctx := x.req.Context()
	return ctx.Err() != nil && !expired(ctx)
}

// expired goes by the clock, since a context's timer may fire late.
func expired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && !time.Now().Before(deadline)
}

func (x *exchange) send(step Step) error {
	x.discardResponse()
	reply := x.attempt(step.Timeout)
	if x.err != nil && x.cancelled() {
		return nil // The call is cancelled in flight.
	}
	err := x.call.Handle(step.Attempt, reply, time.Now())
	if err != nil && x.resp != nil {
		x.discardResponse()
		x.err = fmt.Errorf("status %d: %w", reply.Status, err)
		return x.call.Handle(step.Attempt, Reply{Failure: FailureInterrupted}, time.Now())
	}
	return err
}

func (x *exchange) attempt(timeout time.Duration) (reply Reply) {
	body := x.req.Body
	if x.sent && hasBody(x.req) {
		if body, x.err = x.req.GetBody(); x.err != nil {
			return Reply{Failure: FailurePermanent}
		}
	}
	x.sent = true
	x.resp, reply, x.err = sendOnce(x.transport.base(), x.req, body, timeout)
	if reply.Failure == FailureNotSent && x.req.Response != nil {
		// The request that was redirected here has run.
		reply.Failure = FailureInterrupted
	}
	return reply
}

func (x *exchange) wait(step Step) {
	// The hook's own time counts towards the wait.
	timer := time.NewTimer(step.Delay)
	defer timer.Stop()
	if onWait := x.transport.OnWait; onWait != nil {
		wait := Wait{Attempt: step.Attempt + 1, Reason: step.Reason, Delay: step.Delay}
		if x.resp != nil {
			wait.Status, wait.Tag = x.call.LastResponse()
		}
		onWait(x.req, wait)
	}
	select {
	case <-timer.C:
	case <-x.req.Context().Done():
	}
}

func (x *exchange) stop(stop *Stop) (*http.Response, error) {
	stop.Err = x.err
	if redirect := x.req.Response; redirect != nil && redirect.StatusCode <= http.StatusSeeOther {
		stop.MayHaveRun = true // whatever became of this hop
	}
	switch ctx := x.req.Context(); {
	case stop.Reason == StopCancelled:
		x.discardResponse()
		stop.Err = context.Cause(ctx)
	case stop.Reason == StopDeadline && expired(ctx):
		// As in net/http, a context that has ended gives an error. No body could be read under it.
		x.discardResponse()
		stop.Err = cmp.Or(context.Cause(ctx), context.DeadlineExceeded)
	}
	if onStop := x.transport.OnStop; onStop != nil {
		onStop(x.req, stop)
	}
	if x.resp == nil {
		return nil, stop
	}
	return x.takeResponse(stop), nil
}

// takeResponse gives the last response to the caller. Its stop travels in its request's context,
// which outlasts any wrapping of the body. A nil stop hides one that the context has inherited.
func (x *exchange) takeResponse(stop *Stop) *http.Response {
	resp := x.resp
	x.resp = nil
	resp.Request = x.req.WithContext(context.WithValue(x.req.Context(), stopKey{}, stop))
	return resp
}

func (x *exchange) discardResponse() {
	if x.resp != nil {
		x.resp.Body.Close()
		x.resp = nil
	}
}

func (x *exchange) close() {
	x.discardResponse()
	if !x.sent && x.req.Body != nil {
		x.req.Body.Close()
	}
}

func hasBody(req *http.Request) bool {
	return req.Body != nil && req.Body != http.NoBody
}

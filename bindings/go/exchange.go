package redial

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"redial/internal/abi"
)

// An exchange is one request under a Transport, from its first poll to its end.
type exchange struct {
	transport *Transport
	req       *http.Request
	payload   payload
	follows   bool  // redirects
	route     route // by which a client came to req

	call coreCall // zero once the body has it
	step abi.Step
	now  time.Time // of the step

	// What the last attempt brought, and the request that it came for.
	resp *http.Response
	err  error
	last *http.Request
	// leftFresh says that a stopped resend has opened a connection, which now counts as reused.
	leftFresh bool
}

func (x *exchange) run() (*http.Response, error) {
	err := x.start()
	for err == nil {
		switch x.step.Kind {
		case abi.StepSend:
			err = x.attempt()
		case abi.StepDone:
			return x.done(), nil
		case abi.StepStop:
			return x.stop(x.call.stop(&x.step))
		default:
			x.wait()
			err = x.poll()
		}
	}
	return nil, err
}

func (x *exchange) start() (err error) {
	h := &x.transport.Retrier.h
	if err := h.rlock(); err != nil {
		return err
	}
	defer h.runlock()
	family := h.object.family
	if x.route, err = retrace(x.req, family.policy); err != nil {
		return err
	}
	req := requestOf(x.req)
	if family.readsBodies && abi.PolicyReadsRequestBody(family.policy, req.Method, req.URL) {
		req.Body = x.payload.bytes()
	}
	x.now = time.Now()
	if x.cancelled() {
		x.call, err = h.object.newCall(abi.Options{}, x.now)
		if err != nil {
			return err
		}
		return x.poll()
	}
	x.call, err = h.object.start(x.options(family.deadline).toCore(), req, x.now, &x.step)
	return err
}

func requestOf(req *http.Request) Request {
	return Request{Method: methodOf(req), URL: place(req.URL), Header: req.Header}
}

func optionsOf(req *http.Request) Options {
	options, _ := req.Context().Value(optionsKey{}).(Options)
	return options
}

// options lets the context's deadline shorten the call's, but not lengthen it.
func (x *exchange) options(policyDeadline time.Duration) Options {
	options := optionsOf(x.req)
	if !x.payload.replayable() {
		options.MaxAttempts = 1
	}
	if deadline, ok := x.req.Context().Deadline(); ok {
		if left, own := deadline.Sub(x.now), cmp.Or(options.Deadline, policyDeadline); own == 0 || left < own {
			options.Deadline = given(left)
		}
	}
	return options
}

func (x *exchange) poll() error {
	x.now = time.Now()
	if x.cancelled() {
		if err := x.call.cancel(x.now); err != nil {
			return err
		}
	}
	return x.call.poll(x.now, &x.step)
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

func (x *exchange) wait() {
	// The hook's own time counts towards the wait.
	timer := time.NewTimer(duration(x.step.DelayNs))
	defer timer.Stop()
	if onWait := x.transport.OnWait; onWait != nil && x.step.IsNew {
		wait := Wait{
			CallID:  x.step.CallId,
			Attempt: int(x.step.Attempt) + 1,
			Reason:  WaitReason(x.step.WaitReason),
			Delay:   duration(x.step.ExpectedNs),
		}
		if x.resp != nil {
			wait.Status, wait.Tag = x.call.lastResponse()
		}
		onWait(x.req, wait)
	}
	select {
	case <-timer.C:
	case <-x.call.woken:
	case <-x.req.Context().Done():
	}
}

func (x *exchange) done() *http.Response {
	if onDone := x.transport.OnDone; onDone != nil {
		onDone(x.req, Done{CallID: x.step.CallId, Attempts: int(x.step.Attempt), Status: x.resp.StatusCode})
	}
	if body, ok := x.resp.Body.(*responseBody); ok && x.step.HoldsSlot {
		body.slot, x.call = ownCall(x.call), coreCall{}
	}
	return x.takeResponse(outcome{charge: Charge{x.step.Charge}})
}

func (x *exchange) stop(stop *Stop) (*http.Response, error) {
	stop.Err = x.err
	if stop.Attempts == 0 && x.req.Response != nil {
		stop.MayHaveRun = true // The request that was redirected here was sent, unknown to this call.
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
	if stop.ForbidsRetry {
		// A copy, since a Base may answer all requests with one header.
		x.resp.Header = copyHeader(x.resp.Header, everyName)
		x.resp.Header.Set("X-Should-Retry", "false")
	}
	return x.takeResponse(outcome{stop: stop}), nil
}

func (x *exchange) takeResponse(o outcome) *http.Response {
	resp := x.resp
	x.resp = nil
	o.attachTo(resp, x.last)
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
	x.payload.close()
	if x.call.family != nil {
		x.call.free()
	}
}

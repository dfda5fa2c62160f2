package redial

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"redial/internal/abi"
)

// An exchange is one request under a Transport. The core says what to do at each step, and the
// exchange does it and reports what came of it.
type exchange struct {
	transport *Transport
	client    *http.Client // nil unless it is the transport's own
	req       *http.Request
	payload   payload

	call     coreCall // zero once the response's body has it
	step     abi.Step
	now      time.Time     // of the step
	bodyIdle time.Duration // of the attempt

	// The request of the latest hop, and what it brought.
	hop       *http.Request
	elsewhere bool // it has left the origin
	resp      *http.Response
	location  *url.URL // where resp redirects to
	err       error

	needsLength bool // the server has answered giveEmptyBody with a 411
	leftFresh   bool // a stopped resend has opened a connection, which now counts as reused
}

func (x *exchange) run() (*http.Response, error) {
	defer x.close()
	route, err := checkHops(x.req)
	if err == nil {
		err = x.start()
	}
	for err == nil {
		switch x.step.Kind {
		case abi.StepSend:
			x.beginAttempt(route)
			err = x.send()
		case abi.StepFollow:
			x.follow()
			err = x.send()
		case abi.StepResend:
			err = x.send()
		case abi.StepRead:
			more := x.resp.Body.(*responseBody).peek(x.resp.ContentLength, duration(x.step.DelayNs))
			x.catchUp()
			err = x.respond(more)
		case abi.StepDone:
			return x.done(), nil
		case abi.StepStop:
			return x.stop(x.call.stop(&x.step))
		default:
			x.wait()
			x.catchUp()
			err = x.call.poll(x.now, &x.step)
		}
	}
	return nil, err
}

func (x *exchange) start() (err error) {
	if x.transport.Retrier == nil {
		return errors.New("redial: the Transport has no Retrier")
	}
	if x.call, err = x.transport.Retrier.prepareCall(); err != nil {
		return err
	}
	text := borrowText()
	defer text.release()
	retrier, method, url := x.call.retrier.object, methodOf(x.req), text.url(x.req.URL)
	var body []byte
	if retrier.readsBodies && abi.PolicyReadsRequestBody(retrier.policy, method, url) {
		body = x.payload.bytes()
	}
	x.now = time.Now()
	options := x.options(retrier.deadline)
	if x.cancelled() { // It must not be granted a send.
		err := x.call.create(options, x.now)
		x.catchUp()
		return cmp.Or(err, x.call.poll(x.now, &x.step))
	}
	code := abi.CallStart(retrier.ptr, &options, method, url, text.header(x.req.Header), body, reading(x.now), &x.call.ptr, &x.step)
	return x.call.stepped(code, &x.step)
}

func (x *exchange) options(policyDeadline time.Duration) abi.Options {
	options := optionsOf(x.req)
	// The context's deadline can shorten the call's, but not lengthen it.
	if deadline, ok := x.req.Context().Deadline(); ok {
		if left, own := deadline.Sub(x.now), cmp.Or(options.Deadline, policyDeadline); own == 0 || left < own {
			options.Deadline = given(left)
		}
	}
	if x.client != nil && x.client.Timeout > 0 { // The caller has said how long an answer may take.
		options.AttemptTimeout = cmp.Or(options.AttemptTimeout, x.client.Timeout)
	}
	core := options.toCore()
	core.Token = x.call.token
	core.Flags |= flagIf(clientFollows(x.client), abi.OptionFollowNone) | flagIf(!x.payload.replayable(), abi.OptionOneShotBody)
	return core
}

func (x *exchange) beginAttempt(route clientRoute) {
	x.hop, x.elsewhere, x.bodyIdle = x.req, false, duration(x.step.BodyIdleNs)
	if route.hops != nil {
		x.resume(route)
	}
	if onSend := x.transport.OnSend; onSend != nil {
		onSend(x.req, Send{CallID: x.step.CallId, Attempt: int(x.step.Attempt), Timeout: duration(x.step.TimeoutNs)})
	}
}

// send puts the hop's request on the wire once, and reports what came of it.
func (x *exchange) send() error {
	x.discardResponse()
	f := newFlight(x.hop, x.call.ptr, x.now, x.bodyIdle)
	emptied := hidesRefusals(x.hop) && !x.needsLength
	if emptied {
		giveEmptyBody(&f.req)
	} else if hasBody(x.hop) {
		body, err := x.payload.open()
		if x.err = err; err != nil {
			return x.fail(FailurePermanent)
		}
		f.carry(body)
	}
	var failure Failure
	if x.resp, failure, x.err = f.transfer(x.transport.base(x.elsewhere), duration(x.step.TimeoutNs)); failure != 0 {
		return x.fail(failure)
	}
	x.now = time.Now()
	if emptied && x.resp.StatusCode == http.StatusLengthRequired && x.resp.ProtoMajor > 1 {
		x.needsLength = true
		return x.call.stepped(abi.CallOnRefusal(x.call.ptr, true, reading(x.now), &x.step), &x.step)
	}
	x.location = locationOf(x.resp, x.hop.URL)
	_, more := x.resp.Body.(*responseBody)
	return x.respond(more)
}

func (x *exchange) fail(failure Failure) error {
	x.catchUp()
	if proven := isRefusedStream(x.err); x.likelyRefused() || proven {
		return x.call.stepped(abi.CallOnRefusal(x.call.ptr, proven, reading(x.now), &x.step), &x.step)
	}
	return x.call.stepped(abi.CallOnFailure(x.call.ptr, int32(failure), reading(x.now), &x.step), &x.step)
}

// likelyRefused guesses why net/http would have resent a request with no body. A refusal leaves its
// connection in use, and a graceful GOAWAY ends one that has served. A server that resets every
// stream ends every connection, and so shows only fresh ones.
func (x *exchange) likelyRefused() bool {
	resend, _ := x.err.(stoppedResend)
	hadServed := resend.reused && !x.leftFresh
	x.leftFresh = resend.multiplexed && !resend.nextReused
	return resend.multiplexed && (hadServed || resend.nextReused)
}

// respond reports the response, with as much of its body as has been read.
func (x *exchange) respond(more bool) error {
	text := borrowText()
	defer text.release()
	var start []byte
	if body, ok := x.resp.Body.(*responseBody); ok && len(body.head) > 0 {
		start = decoded(body.head, x.resp.Header)
	}
	var from, to string
	if x.location != nil {
		from, to = text.url(x.hop.URL), text.url(x.location)
	}
	code := abi.CallOnResponse(x.call.ptr, saturate(x.resp.StatusCode), text.header(x.resp.Header), start, from, to,
		flagIf(more, abi.ResponseMore)|abi.ResponseFreeIfDone, reading(x.now), &x.step)
	if x.step.Kind == abi.StepDone && !x.step.HoldsSlot {
		x.call.ptr = abi.Call{}
	}
	return x.call.stepped(code, &x.step)
}

// catchUp reads the clock after a wait of any kind, and cancels the call if the caller has meanwhile.
func (x *exchange) catchUp() {
	if x.now = time.Now(); x.cancelled() {
		abi.CallCancel(x.call.ptr, reading(x.now))
		x.call.retrier.object.passOnWakes()
	}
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
		wait := Wait{CallID: x.step.CallId, Attempt: int(x.step.Attempt) + 1, Reason: WaitReason(x.step.WaitReason), Delay: duration(x.step.ExpectedNs)}
		if x.resp != nil {
			wait.Status, wait.Tag = int(abi.CallStatus(x.call.ptr)), abi.CallTag(x.call.ptr)
		}
		onWait(x.req, wait)
	}
	if x.call.woken == nil {
		// Most calls never wait, so it has had no channel. Another poll makes up for a wake that it missed.
		x.call.listen()
		return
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
	// As in net/http, a context that has ended gives an error. No body could be read under it.
	if ctx := x.req.Context(); stop.Reason == StopCancelled || stop.Reason == StopDeadline && expired(ctx) {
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
		x.resp.Header = withValue(x.resp.Header, "X-Should-Retry", "false")
	}
	return x.takeResponse(outcome{stop: stop}), nil
}

func (x *exchange) takeResponse(o outcome) (resp *http.Response) {
	resp, x.resp = x.resp, nil
	o.attachTo(resp, x.hop)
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
	if x.call.retrier != nil {
		x.call.free()
	}
}

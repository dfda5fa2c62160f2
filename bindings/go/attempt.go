package redial

import (
	"fmt"
	"net/http"
	"time"

	"redial/internal/abi"
)

// attempt makes the send that the step grants, hands in what it brought, and takes the next step.
func (x *exchange) attempt() error {
	x.discardResponse()
	limits := timeouts{attempt: duration(x.step.TimeoutNs), idle: duration(x.step.BodyIdleNs)}
	limits.ends = x.now.Sub(origin) + limits.attempt
	if onSend := x.transport.OnSend; onSend != nil {
		onSend(x.req, Send{CallID: x.step.CallId, Attempt: int(x.step.Attempt), Timeout: limits.attempt})
	}
	failure := x.travel(limits)
	if failure == 0 {
		err := x.respond(limits.ends)
		if err == nil {
			return nil
		}
		failure, x.err = FailureInterrupted, fmt.Errorf("status %d: %w", x.resp.StatusCode, err)
		x.discardResponse()
	}
	if !x.cancelled() { // Otherwise the call is cancelled in flight.
		if err := x.call.handle(x.step.Attempt, Reply{Failure: failure}, time.Now()); err != nil {
			return err
		}
	}
	return x.poll()
}

// travel sends the request, and follows its redirects as far as is safe.
func (x *exchange) travel(limits timeouts) Failure {
	req, route := x.req, x.route
	for _, status := range route.statuses {
		x.call.redirected(status)
	}
	for {
		if failure := x.deliver(req, route.elsewhere, limits); failure != 0 || !x.follows {
			return failure
		}
		next, onward, ok := route.follow(req, x.resp, x.step.Idempotent)
		if !ok || hasBody(next) && !x.payload.replayable() {
			return 0
		}
		x.call.redirected(x.resp.StatusCode)
		x.discardResponse()
		req, route = next, onward
	}
}

// deliver sends one hop. It sends it again, at once, only if HTTP/2 has turned the stream away.
func (x *exchange) deliver(req *http.Request, elsewhere bool, limits timeouts) (failure Failure) {
	if elsewhere {
		req = stripped(req)
	}
	x.last = req
	base, disguise, doubt := x.transport.base(elsewhere), hidesRefusals(req), false
	for resends := 0; ; resends++ {
		out := *req
		// With no GetBody, net/http can't resend a request that has a body.
		out.GetBody = nil
		if hasBody(req) {
			if out.Body, x.err = x.payload.open(); x.err != nil {
				return FailurePermanent
			}
		} else if disguise {
			giveEmptyBody(&out)
		}
		x.resp, failure, x.err = transfer(base, &out, limits)

		switch {
		case failure == 0 && disguise && x.resp.StatusCode == http.StatusLengthRequired && x.resp.ProtoMajor > 1:
			x.discardResponse()
			disguise = false
			continue
		case failure == 0:
			return 0
		}
		// Only an idempotent request can go again on a likelihood.
		likely := x.likelyRefused() && x.step.Idempotent
		doubt = doubt || likely
		if (likely || isRefusedStream(x.err)) && resends < abi.MaxResends && (!hasBody(req) || x.payload.replayable()) {
			continue
		}
		if doubt && failure == FailureNotSent {
			return FailureInterrupted
		}
		return failure
	}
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

// respond hands in the response, with as much of its body as the decision needs and comes in time.
func (x *exchange) respond(attemptEnds time.Duration) error {
	reply := Reply{Status: x.resp.StatusCode, Header: x.resp.Header}
	if reply.Status == http.StatusSwitchingProtocols {
		reply.Status = http.StatusOK // An upgrade is the answer.
	}
	body, more := x.resp.Body.(*responseBody)
	x.now = time.Now()
	if err := x.call.respond(reply, more, x.now, &x.step); err != nil || !x.step.NeedsBody {
		return err
	}
	patience := time.NewTimer(min(MaxBodyWait, attemptEnds-x.now.Sub(origin)))
	defer patience.Stop()
	for x.step.NeedsBody {
		more = body.peek(patience.C)
		reply.Body, x.now = decoded(body.head, reply.Header), time.Now()
		if x.cancelled() {
			return x.poll()
		}
		if err := x.call.respond(reply, more, x.now, &x.step); err != nil {
			return err
		}
	}
	return nil
}

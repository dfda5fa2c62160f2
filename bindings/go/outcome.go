package redial

import (
	"context"
	"fmt"
	"net/http"
)

// An outcome is how a response's call ended. It travels in the context of the response's request,
// which outlasts any wrapping of the body.
type outcome struct {
	stop   *Stop
	charge Charge
}

type outcomeKey struct{}

// attachTo gives the response its request and its outcome. A plain success needs none, unless it
// must hide one that its context has inherited.
func (o outcome) attachTo(resp *http.Response, req *http.Request) {
	resp.Request = req
	if _, inherited := outcomeOf(resp); inherited || o != (outcome{}) || resp.StatusCode >= http.StatusBadRequest {
		resp.Request = req.WithContext(context.WithValue(req.Context(), outcomeKey{}, o))
	}
}

func outcomeOf(resp *http.Response) (o outcome, ok bool) {
	if resp != nil && resp.Request != nil {
		o, ok = resp.Request.Context().Value(outcomeKey{}).(outcome)
	}
	return o, ok
}

// CheckResponse returns the [*Stop] of the call that ended with this response, or nil if the
// response is the answer. It leaves the body unread.
//
// A response that did not come through a [Transport] has no stop. From status 400 up it gives a
// plain error, so that a failure can't pass for an answer.
func CheckResponse(resp *http.Response) error {
	switch o, ours := outcomeOf(resp); {
	case o.stop != nil:
		return o.stop
	case !ours && resp.StatusCode >= http.StatusBadRequest:
		return fmt.Errorf("redial: status %d, in a response that did not come through a Transport", resp.StatusCode)
	}
	return nil
}

// ChargeOf returns the charge of the call that this response answered, for [Retrier.CorrectCost].
func ChargeOf(resp *http.Response) Charge {
	o, _ := outcomeOf(resp)
	return o.charge
}

package redial

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

// timeouts are those of one attempt.
type timeouts struct {
	attempt time.Duration // until the last hop's head has come
	ends    time.Duration // as the time since origin
	idle    time.Duration // for each read of the body
}

// A timeoutError says which of redial's own timeouts ran out.
type timeoutError string

func (e timeoutError) Error() string      { return string(e) }
func (timeoutError) Timeout() bool        { return true }
func (timeoutError) Temporary() bool      { return true }
func (timeoutError) Is(target error) bool { return target == context.DeadlineExceeded }

// A flight is one request on the wire, from its dial to the end of its response's body.
type flight struct {
	req    http.Request
	ctx    context.Context
	wire   wireTrace
	limits timeouts
	body   responseBody
	dog    watchdog    // times the wait for the head, and then each read
	landed atomic.Bool // the head has come
}

func (f *flight) timeOut() {
	switch {
	case !f.dog.overdue():
	case expired(f.ctx): // The caller's own deadline ends it.
	case f.landed.Load():
		f.wire.abort(timeoutError(fmt.Sprintf("redial: the body was silent for %v (body_idle_ms)", f.limits.idle)))
	default:
		f.wire.abort(timeoutError(fmt.Sprintf("redial: the attempt's timeout of %v ran out", f.limits.attempt)))
	}
}

func (f *flight) end() {
	f.dog.stop()
	f.wire.abort(nil)
}

// blame returns why the flight was aborted, if it was, since err may then be only context.Canceled.
func (f *flight) blame(err error) error {
	switch cause := context.Cause(f.ctx); cause.(type) {
	case timeoutError, stoppedResend:
		return cause
	}
	return err
}

// transfer puts the request on the wire at most once.
func transfer(base http.RoundTripper, req *http.Request, limits timeouts) (*http.Response, Failure, error) {
	f := &flight{limits: limits}
	f.ctx, f.wire.abort = context.WithCancelCause(req.Context())
	f.req = *req.WithContext(httptrace.WithClientTrace(f.ctx, f.wire.follow(base, req)))
	f.dog.start(limits.ends, f.timeOut)
	resp, err := base.RoundTrip(&f.req)
	f.dog.rest()

	if err == nil && resp == nil {
		err = errors.New("the base transport returned no response and no error")
	}
	if err != nil {
		defer f.end()
		err = f.blame(err)
		return nil, f.wire.sort(f.ctx, err), err
	}
	switch {
	case resp.Body == nil || resp.Body == http.NoBody:
		f.end()
		resp.Body = http.NoBody
	case resp.StatusCode == http.StatusSwitchingProtocols:
		f.end() // The body is the connection, which is now the caller's.
	default:
		if limits.idle < limits.attempt {
			f.dog.stop()
		}
		f.landed.Store(true)
		f.body = responseBody{flight: f, rest: resp.Body}
		resp.Body = &f.body
	}
	return resp, 0, nil
}

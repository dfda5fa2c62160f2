//go:build cgo

package redial

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"time"
)

// sendOnce puts the request on the wire at most once, and reads what the decision needs.
func sendOnce(base http.RoundTripper, req *http.Request, body io.ReadCloser, timeout time.Duration) (*http.Response, Reply, error) {
	ctx, abort := context.WithCancelCause(req.Context())
	ctx, cancel := context.WithTimeout(ctx, timeout)
	release := func() { cancel(); abort(nil) }

	wire := &wireTrace{abort: abort}
	out := req.WithContext(httptrace.WithClientTrace(ctx, wire.hooks()))
	// With no GetBody, net/http can't resend a request that has a body.
	out.Body, out.GetBody = body, nil

	resp, err := base.RoundTrip(out)
	if err == nil && resp == nil {
		err = errors.New("the base transport returned no response and no error")
	}
	if err != nil {
		defer release()
		if context.Cause(ctx) == errResend {
			err = errResend // HTTP/2 reports it as context.Canceled, which would mislead.
		}
		_, standard := base.(*http.Transport)
		return nil, Reply{Failure: wire.sort(ctx, err, standard)}, err
	}

	if resp.StatusCode == http.StatusSwitchingProtocols && resp.Body != nil {
		// An upgrade is the answer. Its body is the connection, which is now the caller's.
		release()
		return resp, Reply{Status: http.StatusOK}, nil
	}
	reply := Reply{Status: resp.StatusCode, Header: resp.Header}
	if resp.Body == nil || resp.Body == http.NoBody {
		release()
		resp.Body = http.NoBody
		return resp, reply, nil
	}
	kept := &responseBody{rest: resp.Body, release: release}
	resp.Body = kept
	if resp.StatusCode >= http.StatusBadRequest {
		reply.Body = decoded(kept.peek(), resp.Header)
	}
	return resp, reply, nil
}

package redial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"

	"redial/internal/abi"
)

// A timeoutError says which of redial's own timeouts ran out.
type timeoutError string

func (e timeoutError) Error() string      { return string(e) }
func (timeoutError) Timeout() bool        { return true }
func (timeoutError) Temporary() bool      { return true }
func (timeoutError) Is(target error) bool { return target == context.DeadlineExceeded }

// A flight is one request on the wire, from its dial to the end of its response's body.
type flight struct {
	wireTrace
	req  http.Request
	body responseBody

	timeout  time.Duration // for the head
	bodyIdle time.Duration // for each read of the body

	// One timer times the wait for the head, and then each read. It runs on between them, and is set
	// again only when it must be, since setting it for each read would slow a download.
	mu    sync.Mutex
	call  abi.Call // until the head has come, the timer's to use
	timer *time.Timer
	fires time.Duration // when the timer is set for, since the send, or zero
	due   time.Duration // when the wait is too long, likewise; zero between waits
}

func newFlight(req *http.Request, call abi.Call, now time.Time, bodyIdle time.Duration) *flight {
	f := new(flight)
	f.req, f.call, f.sent, f.bodyIdle = *req, call, now, max(bodyIdle, 1)
	return f
}

// transfer puts the request on the wire at most once.
func (f *flight) transfer(base http.RoundTripper, timeout time.Duration) (*http.Response, Failure, error) {
	f.prepare(base, max(timeout, 1))
	resp, err := f.roundTrip(base)
	if err == nil && resp == nil {
		err = errors.New("the base transport returned no response and no error")
	}
	switch {
	case err != nil:
		defer f.end()
		err = f.blame(err)
		return nil, f.sort(f.req.Context(), err), err
	case resp.Body == nil || resp.Body == http.NoBody:
		f.end()
		resp.Body = http.NoBody
	case resp.StatusCode == http.StatusSwitchingProtocols:
		f.end() // The body is the connection, which is now the caller's.
	default:
		f.body = responseBody{flight: f, rest: resp.Body}
		resp.Body = &f.body
	}
	return resp, 0, nil
}

func (f *flight) prepare(base http.RoundTripper, timeout time.Duration) {
	ctx, abort := context.WithCancelCause(f.req.Context())
	f.abort = abort
	f.req = *f.req.WithContext(httptrace.WithClientTrace(ctx, f.hooksFor(base, &f.req)))
	f.req.GetBody = nil // Without it, net/http can't resend a request that has a body.

	f.mu.Lock()
	defer f.mu.Unlock()
	f.timeout, f.due, f.fires = timeout, timeout, timeout
	f.timer = time.AfterFunc(timeout, f.checkTime)
}

func (f *flight) roundTrip(base http.RoundTripper) (*http.Response, error) {
	defer func() { // Even after a panic, the timer must not touch a call that is freed.
		f.mu.Lock()
		defer f.mu.Unlock()
		f.reportProgress()
		f.call, f.due = abi.Call{}, 0
	}()
	return base.RoundTrip(&f.req)
}

// smallBody fits in a socket's buffer, so that its progress says nothing.
const smallBody = 64 << 10

// carry gives the request its body. A small one is left as it is, so that it goes out with the head.
func (f *flight) carry(body io.ReadCloser) {
	f.req.Body = body
	if size := f.req.ContentLength; f.req.GetBody == nil || size <= 0 || size > smallBody {
		f.req.Body = upload{body, &f.wireTrace}
	}
}

// An upload notes when its body last moved.
type upload struct {
	io.ReadCloser
	wire *wireTrace
}

func (u upload) Read(p []byte) (int, error) {
	// HTTP/2 would take 512 KiB at a time, and a slow link would then seem to stand still.
	n, err := u.ReadCloser.Read(p[:min(len(p), smallBody)])
	if n > 0 {
		u.wire.move()
	}
	return n, err
}

// reportProgress has the core move the timeout, if the request has been queued or its body has
// been moving for long enough to matter.
func (f *flight) reportProgress() {
	if f.queued.Load() {
		f.move()
	}
	if moved := time.Duration(f.moved.Load()); moved > 10*time.Millisecond {
		now := time.Now()
		left := abi.CallOnProgress(f.call, reading(f.sent.Add(moved)).MonotonicNs, reading(now))
		f.due = later(now.Sub(f.sent), duration(left))
	}
}

// checkTime runs when the timer fires.
func (f *flight) checkTime() {
	f.mu.Lock()
	defer f.mu.Unlock()
	awaitsHead := f.call != abi.Call{}
	if awaitsHead {
		f.reportProgress()
	}
	f.fires = 0
	switch left := f.due - time.Since(f.sent); {
	case f.due == 0:
	case left > 0:
		f.fires = f.due
		f.timer.Reset(left)
	case expired(f.req.Context()): // The caller's own deadline ends it.
	case awaitsHead:
		f.abort(timeoutError(fmt.Sprintf("redial: the attempt's timeout of %v ran out", f.timeout)))
	default:
		f.abort(timeoutError(fmt.Sprintf("redial: the body was silent for %v (body_idle_ms)", f.bodyIdle)))
	}
}

// later adds without overflow, since a timeout may be the longest that there is.
func later(at, by time.Duration) time.Duration { return at + min(by, math.MaxInt64-at) }

func (f *flight) startRead() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.due = later(time.Since(f.sent), f.bodyIdle); f.fires == 0 || f.fires > f.due {
		f.fires = f.due
		f.timer.Reset(f.bodyIdle)
	}
}

// endRead can stop the timer too, which would keep a body that is never closed from the collector.
func (f *flight) endRead(last bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.due = 0; last && f.fires != 0 {
		f.fires = 0
		f.timer.Stop()
	}
}

func (f *flight) end() {
	f.endRead(true)
	f.abort(nil)
}

// blame returns why the flight was aborted, if it was, since err may then be only context.Canceled.
func (f *flight) blame(err error) error {
	switch cause := context.Cause(f.req.Context()); cause.(type) {
	case timeoutError, stoppedResend:
		return cause
	}
	return err
}

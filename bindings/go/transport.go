//go:build cgo

package redial

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"
)

// A Transport is an [http.RoundTripper] that sends each request as a call on its Retrier.
//
// RoundTrip returns what the last attempt brought. A response comes with a nil error and its whole
// body, whatever its status; [CheckResponse] tells whether it is the answer. Otherwise the error
// is a [*Stop] that wraps the attempt's own error.
//
// The request's context bounds the whole call, and can carry [Options]. A request with a Body and
// no GetBody is sent once.
type Transport struct {
	// Retrier is the API key's. It must not be nil.
	Retrier *Retrier

	// Base makes the attempts. It must pass on the request's context, and must not retry or have a
	// ResponseHeaderTimeout. If it is nil, they go through a transport like [http.DefaultTransport]
	// that allows 10 s for a dial.
	Base http.RoundTripper

	// OnWait and OnStop, if not nil, are called before each wait and on each stop. They run on the
	// request's goroutine, so several may run at once.
	OnWait func(*http.Request, Wait)
	OnStop func(*http.Request, *Stop)
}

// A Wait is a wait that a [Transport] is about to make.
type Wait struct {
	Attempt int // the attempt that it waits to send
	Reason  WaitReason
	Delay   time.Duration
	Status  int    // of the last attempt's response, or zero if it brought none
	Tag     string // of that response; show it through [Printable]
}

// String returns one line that is safe to log.
func (w Wait) String() string {
	line := fmt.Sprintf("attempt %d waits %v (%v)", w.Attempt, w.Delay.Round(time.Millisecond), w.Reason)
	if w.Status != 0 {
		line += strings.TrimSuffix(fmt.Sprintf(" after %d %s", w.Status, Printable(w.Tag)), " ")
	}
	return line
}

// ErrRedirect is the refusal of a [Transport] to send a redirected request to another host, or
// from HTTPS to HTTP. An [http.Client] would pass the API key on, unless it is in Authorization.
var ErrRedirect = errors.New("redial: refused a redirect to another host or away from HTTPS")

const connectTimeout = 10 * time.Second

var defaultBase = &http.Transport{
	Proxy:                 http.ProxyFromEnvironment,
	DialContext:           (&net.Dialer{Timeout: connectTimeout}).DialContext,
	TLSHandshakeTimeout:   connectTimeout,
	ForceAttemptHTTP2:     true,
	MaxIdleConns:          100,
	MaxIdleConnsPerHost:   100,
	IdleConnTimeout:       90 * time.Second,
	ExpectContinueTimeout: time.Second,
}

// NewClient returns the [Transport.Client] of a Transport that has only this retrier set.
func NewClient(retrier *Retrier) *http.Client {
	return (&Transport{Retrier: retrier}).Client()
}

// Client returns a client that sends through t, and returns a redirect rather than follow it.
// Leave its Timeout at zero and give the request's context a deadline, so that errors keep their stop.
func (t *Transport) Client() *http.Client {
	return &http.Client{
		Transport:     t,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// CloseIdleConnections closes those of Base, if it has such a method.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.base().(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

func (t *Transport) base() http.RoundTripper {
	if t.Base == nil {
		return defaultBase
	}
	return t.Base
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	x := exchange{transport: t, req: req}
	defer x.close()
	if t.Retrier == nil {
		return nil, errors.New("redial: the Transport has no Retrier")
	}
	if leavesOrigin(req) {
		return nil, ErrRedirect
	}
	return x.run()
}

func leavesOrigin(req *http.Request) bool {
	if req.Response == nil || req.Response.Request == nil {
		return false
	}
	from, to := req.Response.Request.URL, req.URL
	return !strings.EqualFold(from.Host, to.Host) || from.Scheme == "https" && to.Scheme != "https"
}

type (
	optionsKey struct{}
	stopKey    struct{}
)

// WithOptions returns a context whose requests a [Transport] sends with these options.
func WithOptions(ctx context.Context, options Options) context.Context {
	return context.WithValue(ctx, optionsKey{}, options)
}

// CheckResponse returns the [*Stop] of the call that ended with this response, or nil if the
// response is the answer. It leaves the body unread.
//
// A response that did not come through a [Transport] has no stop. From status 400 up it gives a
// plain error, so that a failure can't pass for an answer.
func CheckResponse(resp *http.Response) error {
	if resp.Request != nil {
		if stop, ours := resp.Request.Context().Value(stopKey{}).(*Stop); stop != nil {
			return stop
		} else if ours {
			return nil
		}
	}
	if resp.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("redial: status %d, in a response that did not come through a Transport", resp.StatusCode)
	}
	return nil
}

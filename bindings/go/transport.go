package redial

import (
	"context"
	"net"
	"net/http"
	"time"
)

// A Transport is an [http.RoundTripper] that sends each request as a call on its Retrier.
//
// RoundTrip returns what the last attempt brought. A response comes with a nil error and its whole
// body, whatever its status; [CheckResponse] tells whether it is the answer. Otherwise the error
// is a [*Stop] that wraps the attempt's own error.
//
// The request's context bounds the whole call and the reading of its body, and can carry [Options].
// A request whose Body has no GetBody and can't seek is sent once.
type Transport struct {
	// Retrier is the API key's. It must not be nil.
	Retrier *Retrier

	// Base makes the attempts. It must pass on the request's context, and must not retry or have a
	// ResponseHeaderTimeout. If it is nil, they go through a transport like [http.DefaultTransport]
	// that allows 10 s for a dial.
	Base http.RoundTripper

	// Elsewhere takes the place of Base after a redirect to another origin, and must add no
	// credentials. If it is nil, Base serves if it is an [*http.Transport], and else the default.
	Elsewhere http.RoundTripper

	// The hooks that are not nil run on the request's goroutine, so several may run at once.
	OnSend func(*http.Request, Send)
	OnWait func(*http.Request, Wait)
	OnDone func(*http.Request, Done)
	OnStop func(*http.Request, *Stop)
}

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

// Client returns a client that sends through t, and follows safe redirects within an attempt.
//
// You may set its Jar, CheckRedirect and Timeout, but on this client and not on a copy. With either
// of the first two, each hop is a call. An error from Timeout has no stop, unlike a context's.
func (t *Transport) Client() *http.Client {
	client := &http.Client{CheckRedirect: checkRedirect}
	client.Transport = clientTransport{t, client}
	return client
}

// RoundTrip implements [http.RoundTripper], and so follows no redirect. If an [http.Client] does,
// each hop is a call, and one that is not safe gives [ErrRedirect].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	return clientTransport{t, nil}.RoundTrip(req)
}

// A clientTransport can see its client's settings.
type clientTransport struct {
	*Transport
	client *http.Client
}

func (t clientTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	x := exchange{transport: t.Transport, client: t.client, req: req, payload: newPayload(req)}
	return x.run()
}

// CloseIdleConnections closes those of Base and Elsewhere, if they have such a method.
func (t *Transport) CloseIdleConnections() {
	for _, base := range []http.RoundTripper{t.base(false), t.base(true)} {
		if base, ok := base.(interface{ CloseIdleConnections() }); ok {
			base.CloseIdleConnections()
		}
	}
}

func (t *Transport) base(elsewhere bool) http.RoundTripper {
	_, standard := t.Base.(*http.Transport)
	switch {
	case elsewhere && t.Elsewhere != nil:
		return t.Elsewhere
	case t.Base == nil, elsewhere && !standard:
		return defaultBase
	}
	return t.Base
}

type optionsKey struct{}

// WithOptions returns a context whose requests a [Transport] sends with these options.
func WithOptions(ctx context.Context, options Options) context.Context {
	return context.WithValue(ctx, optionsKey{}, options)
}

func optionsOf(req *http.Request) Options {
	options, _ := req.Context().Value(optionsKey{}).(Options)
	return options
}

package redial

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
)

// A stoppedResend is the end of a request that net/http was about to send again, without saying why.
type stoppedResend struct {
	multiplexed bool
	// Whether the connection that it had, and the one that it would have had, had been used before.
	reused, nextReused bool
}

func (stoppedResend) Error() string { return "the connection or stream was lost before the response" }

// A wireTrace follows one flight through net/http, whose hooks run on several goroutines.
//
// It also stops the resends that net/http makes of a request with no body: on HTTP/1 when a reused
// connection dies, and on HTTP/2 when the stream is reset. Each begins by getting a connection.
type wireTrace struct {
	hooks httptrace.ClientTrace
	abort context.CancelCauseFunc
	// Only of a standard transport is it known that it calls the hooks.
	standard bool

	dialed      atomic.Bool // a connection was asked for
	connected   atomic.Bool // one was given
	reused      atomic.Bool // it had served before
	written     atomic.Bool // the request's head may have gone out on it
	multiplexed atomic.Bool // in cleartext, the transport speaks HTTP/2
	// How many requests are written and have no response. A base or a dialer that first fetches a
	// token under the same context may therefore go on to the request itself.
	unanswered atomic.Int32
}

func (w *wireTrace) follow(base http.RoundTripper, req *http.Request) *httptrace.ClientTrace {
	w.hooks.GetConn = func(string) { w.dialed.Store(true) }
	w.hooks.GotConn = w.gotConn
	if base, ok := base.(*http.Transport); ok {
		w.standard = true
		w.multiplexed.Store(base.Protocols != nil && base.Protocols.UnencryptedHTTP2() && !base.Protocols.HTTP1())
	} else {
		// This hook costs an allocation for each header.
		w.hooks.WroteHeaderField = func(name string, _ []string) {
			if strings.HasPrefix(name, ":") {
				w.multiplexed.Store(true)
			}
		}
	}
	if w.standard && req.ContentLength > 0 { // With no GetBody, it can't be resent.
		w.hooks.WroteHeaders = func() { w.written.Store(true) }
		return &w.hooks
	}
	// This comes after the write, but net/http waits for its writer before it resends.
	w.hooks.WroteHeaders = func() {
		w.written.Store(true)
		w.unanswered.Add(1)
	}
	w.hooks.GotFirstResponseByte = func() { w.unanswered.Add(-1) }
	w.hooks.Got1xxResponse = func(int, textproto.MIMEHeader) error {
		w.unanswered.Add(1)
		return nil
	}
	return &w.hooks
}

func (w *wireTrace) gotConn(info httptrace.GotConnInfo) {
	w.connected.Store(true)
	if reused := w.reused.Swap(info.Reused); w.unanswered.Load() > 0 {
		multiplexed := w.isMultiplexed(info.Conn)
		w.abort(stoppedResend{multiplexed, reused, info.Reused})
		// HTTP/2 looks at the context before it writes, but HTTP/1 only afterwards.
		if !multiplexed {
			info.Conn.Close()
		}
	}
}

func (w *wireTrace) isMultiplexed(conn net.Conn) bool {
	if conn, ok := conn.(*tls.Conn); ok {
		return conn.ConnectionState().NegotiatedProtocol == "h2"
	}
	return w.multiplexed.Load()
}

// sort says which failure err is.
func (w *wireTrace) sort(ctx context.Context, err error) Failure {
	var refusedCertificate *tls.CertificateVerificationError
	_, timedOut := err.(timeoutError)
	timedOut = timedOut || expired(ctx)
	switch connected := w.connected.Load(); {
	case !connected && errors.As(err, &refusedCertificate):
		return FailurePermanent
	case !connected && (w.dialed.Load() || w.standard && timedOut):
		return FailureNotSent
	case !connected && w.standard:
		return FailurePermanent
	case timedOut:
		return FailureTimedOut
	// net/http has waited for its writer, unless the context has ended.
	case w.standard && !w.written.Load() && ctx.Err() == nil, isRefusedStream(err):
		return FailureNotSent
	}
	return FailureInterrupted
}

// isRefusedStream knows HTTP/2's two ways for a server to promise that it did not take a request
// (RFC 9113, 8.7). net/http has only text for them; should the text change, doubt remains.
func isRefusedStream(err error) bool {
	cause, ok := strings.CutPrefix(err.Error(), "http2: Transport: cannot retry err [")
	return ok && (strings.Contains(cause, "REFUSED_STREAM") || strings.Contains(cause, "graceful shutdown GOAWAY"))
}

// hidesRefusals reports whether the request needs giveEmptyBody. Only of one with a body does
// net/http tell a refused stream from a broken one. Other methods are idempotent, and get by without.
func hidesRefusals(req *http.Request) bool {
	return !hasBody(req) && (req.Method == http.MethodPost || req.Method == http.MethodPatch)
}

// giveEmptyBody changes nothing over HTTP/1, where net/http passes on a length in lower case. Over
// HTTP/2 the request ends with an empty frame, in place of stating its length.
func giveEmptyBody(req *http.Request) {
	req.Body, req.TransferEncoding = io.NopCloser(strings.NewReader("")), []string{"identity"}
	req.Header = copyHeader(req.Header, everyName)
	req.Header["content-length"] = []string{"0"}
}

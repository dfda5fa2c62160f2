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
	"time"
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
	sent  time.Time

	standard  bool // the base is an *http.Transport, and so is known to call the hooks
	mayQueue  bool // it may limit its connections or streams
	mayResend bool // false if the request has a body, which net/http can't get again

	queued atomic.Bool  // it waits inside net/http, for a connection or a stream
	moved  atomic.Int64 // how long after it was sent the request last made progress

	dialed      atomic.Bool // a connection was asked for
	connected   atomic.Bool // one was given
	reused      atomic.Bool // it had served before
	written     atomic.Bool // the request's head may have gone out on it
	multiplexed atomic.Bool // in cleartext, the transport speaks HTTP/2
	// How many requests are written and have no response. A base or a dialer that first fetches a
	// token under the same context may therefore go on to the request itself.
	unanswered atomic.Int32
}

func (w *wireTrace) hooksFor(base http.RoundTripper, req *http.Request) *httptrace.ClientTrace {
	if base, ok := base.(*http.Transport); ok {
		w.standard, w.mayQueue = true, base.MaxConnsPerHost > 0 || base.HTTP2 != nil
		w.multiplexed.Store(base.Protocols != nil && base.Protocols.UnencryptedHTTP2() && !base.Protocols.HTTP1())
	} else {
		w.mayQueue = true
		// This hook costs an allocation for each header.
		w.hooks.WroteHeaderField = func(name string, _ []string) {
			if strings.HasPrefix(name, ":") {
				w.multiplexed.Store(true)
			}
		}
	}
	w.hooks.GetConn, w.hooks.GotConn, w.hooks.WroteHeaders = w.getConn, w.gotConn, w.wroteHeaders
	if w.mayQueue { // A dial is no part of the queue.
		w.hooks.DNSStart = func(httptrace.DNSStartInfo) { w.leaveQueue() }
		w.hooks.ConnectStart = func(_, _ string) { w.leaveQueue() }
		w.hooks.TLSHandshakeStart = w.leaveQueue
	}
	if w.mayResend = !w.standard || req.ContentLength <= 0; w.mayResend {
		w.hooks.GotFirstResponseByte = func() { w.unanswered.Add(-1) }
		w.hooks.Got1xxResponse = func(int, textproto.MIMEHeader) error {
			w.unanswered.Add(1)
			return nil
		}
	}
	return &w.hooks
}

func (w *wireTrace) move() { w.moved.Store(int64(time.Since(w.sent))) }

func (w *wireTrace) leaveQueue() {
	if w.queued.Swap(false) {
		w.move()
	}
}

func (w *wireTrace) getConn(string) {
	w.dialed.Store(true)
	w.queued.Store(w.mayQueue)
}

// wroteHeaders comes after the write, but net/http waits for its writer before it resends.
func (w *wireTrace) wroteHeaders() {
	w.written.Store(true)
	w.leaveQueue()
	if w.mayResend {
		w.unanswered.Add(1)
	}
}

func (w *wireTrace) gotConn(info httptrace.GotConnInfo) {
	w.connected.Store(true)
	w.leaveQueue()
	w.queued.Store(w.mayQueue && w.isMultiplexed(info.Conn)) // It may yet wait for a stream.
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
	case w.standard && !w.written.Load() && ctx.Err() == nil:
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
	req.Header = withValue(req.Header, "content-length", "0")
}

package redial

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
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

// A wireTrace follows one attempt through net/http, whose hooks run on several goroutines.
//
// It also stops the resends that net/http makes of a request with no body: on HTTP/1 when a reused
// connection dies, and on HTTP/2 when the stream is reset. Each begins by asking for a connection.
type wireTrace struct {
	abort context.CancelCauseFunc

	dialed      atomic.Bool // a connection was asked for
	connected   atomic.Bool // one was given
	reused      atomic.Bool // it had served before
	written     atomic.Bool // some of the request may have gone out on it
	multiplexed atomic.Bool // over HTTP/2
	// A request is written and has no response. A base transport that first fetches a token under
	// the same context may therefore go on to the request itself.
	unanswered atomic.Bool
}

func (w *wireTrace) hooks() *httptrace.ClientTrace {
	return &httptrace.ClientTrace{
		GetConn: func(string) {
			w.dialed.Store(true)
			if w.unanswered.Load() && !w.multiplexed.Load() {
				w.abort(stoppedResend{})
			}
		},
		GotConn: func(info httptrace.GotConnInfo) {
			w.connected.Store(true)
			if w.unanswered.Load() {
				w.stopResend(info)
			}
			w.reused.Store(info.Reused)
		},
		// Unlike WroteHeaders, this comes before the write.
		WroteHeaderField: func(name string, _ []string) {
			w.written.Store(true)
			w.unanswered.Store(true)
			if strings.HasPrefix(name, ":") {
				w.multiplexed.Store(true)
			}
		},
		GotFirstResponseByte: func() { w.unanswered.Store(false) },
		Got1xxResponse: func(int, textproto.MIMEHeader) error {
			w.unanswered.Store(true)
			return nil
		},
	}
}

func (w *wireTrace) stopResend(next httptrace.GotConnInfo) {
	w.abort(stoppedResend{w.multiplexed.Load(), w.reused.Load(), next.Reused})
	// HTTP/2 looks at the context before it writes, but HTTP/1 only afterwards.
	if !w.isShared(next) {
		next.Conn.Close()
	}
}

// isShared reports whether the connection speaks HTTP/2, and so carries other requests too.
func (w *wireTrace) isShared(info httptrace.GotConnInfo) bool {
	if conn, ok := info.Conn.(*tls.Conn); ok {
		return conn.ConnectionState().NegotiatedProtocol == "h2"
	}
	// In cleartext nothing is negotiated, so a transport's connections are all alike.
	return w.multiplexed.Load()
}

// sort says which failure err is. Only of a standard transport is it known that it calls the hooks.
func (w *wireTrace) sort(ctx context.Context, err error, standard bool) Failure {
	var refusedCertificate *tls.CertificateVerificationError
	_, timedOut := err.(timeoutError)
	timedOut = timedOut || expired(ctx)
	switch connected := w.connected.Load(); {
	case !connected && errors.As(err, &refusedCertificate):
		return FailurePermanent
	case !connected && (w.dialed.Load() || standard && timedOut):
		return FailureNotSent
	case !connected && standard:
		return FailurePermanent
	case timedOut:
		return FailureTimedOut
	// net/http has waited for its writer, unless the context has ended.
	case standard && !w.written.Load() && ctx.Err() == nil, isRefusedStream(err):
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

//go:build cgo

package redial

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
)

var errResend = errors.New("the connection or stream was lost before the response")

// A wireTrace follows one attempt through net/http, whose hooks run on several goroutines.
//
// It also stops the resends that net/http makes of a request with no body: on HTTP/1 when a reused
// connection dies, and on HTTP/2 when the stream is reset. Each begins by asking for a connection.
type wireTrace struct {
	abort context.CancelCauseFunc

	dialed      atomic.Bool // a connection was asked for
	connected   atomic.Bool // one was given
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
			if w.unanswered.Load() {
				w.abort(errResend)
			}
		},
		GotConn: func(info httptrace.GotConnInfo) {
			w.connected.Store(true)
			if w.unanswered.Load() {
				w.abort(errResend)
				// HTTP/2 looks at the context before it writes, but HTTP/1 only afterwards.
				if !w.isShared(info) {
					info.Conn.Close()
				}
			}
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
	switch connected := w.connected.Load(); {
	case !connected && errors.As(err, &refusedCertificate):
		return FailurePermanent
	case !connected && (w.dialed.Load() || standard && expired(ctx)):
		return FailureNotSent
	case !connected && standard:
		return FailurePermanent
	case expired(ctx):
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

package redial_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"redial"
	"redial/internal/abi"
	"redial/internal/mock"
)

// HTTP/1 may take an idle connection although the context has ended. This base makes it do so always.
func TestNoResendSlipsOutOnAnIdleConnection(t *testing.T) {
	server, base := mock.Start(t), new(http.Transport)
	client := clientOver(roundTripFunc(func(req *http.Request) (*http.Response, error) {
		return base.RoundTrip(req.WithContext(context.WithoutCancel(req.Context())))
	}))
	must(fetch(client, post(server.Script("warm", `[{}]`))))
	req := bodiless("GET", server.Script("a", `[{"drop": true}, {}]`))
	_, err := fetch(client, withOptions(req, redial.Options{MaxAttempts: 1}))
	stopOf(t, err, redial.StopAttemptsExhausted)
	equal(t, "the connection", server.Arrivals("a", 1)[0].Connection, server.Arrivals("warm", 1)[0].Connection)
}

func TestABaseOrItsDialerMayFetchATokenFirst(t *testing.T) {
	server := mock.Start(t)
	tokenURL := server.Script("token", `[{}]`)
	fetchToken := func(ctx context.Context) {
		must(fetch(http.DefaultClient, bodiless("GET", tokenURL).WithContext(ctx)))
	}
	for _, base := range []http.RoundTripper{
		roundTripFunc(func(req *http.Request) (*http.Response, error) {
			fetchToken(req.Context())
			return http.DefaultTransport.RoundTrip(req)
		}),
		&http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			fetchToken(ctx)
			return net.Dial(network, address)
		}},
	} {
		_, err := fetch(clientOver(base), post(server.Script("a", `[{}]`)))
		is(t, err, nil)
		server.Arrivals("a", 1)
	}
}

func TestTheCallersOwnTraceStillRuns(t *testing.T) {
	var connections atomic.Int32
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connections.Add(1) }}
	req := post(mock.Start(t).Script("a", `[{"status": 408}, {}]`))
	_, err := fetch(newClient(quick), req.WithContext(httptrace.WithClientTrace(t.Context(), trace)))
	is(t, err, nil)
	equal(t, "connections", connections.Load(), 2)
}

// From RFC 9113.
const (
	frameHeaders, frameReset, frameSettings, frameGoAway = 1, 3, 4, 7
	protocolError, refusedStream                         = 1, 7
)

func frame(kind byte, stream uint32, payload ...byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0, 0, byte(len(payload)), kind, 0}, stream), payload...)
}

func reset(code byte) func(uint32) []byte {
	return func(stream uint32) []byte { return frame(frameReset, stream, 0, 0, 0, code) }
}

func goAway(uint32) []byte { return frame(frameGoAway, 0, make([]byte, 8)...) }

// An h2Server speaks just enough HTTP/2 to count each request, and answer it with one frame.
type h2Server struct {
	answer   func(stream uint32) []byte
	arrivals atomic.Int32
}

func (s *h2Server) serve(conn net.Conn) {
	defer conn.Close()
	io.CopyN(io.Discard, conn, int64(len("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")))
	conn.Write(frame(frameSettings, 0))
	for head := make([]byte, 9); ; {
		if _, err := io.ReadFull(conn, head); err != nil {
			return
		}
		io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(head)>>8))
		if head[3] == frameHeaders {
			s.arrivals.Add(1)
			conn.Write(s.answer(binary.BigEndian.Uint32(head[5:])))
		}
	}
}

func (s *h2Server) startTLS(t *testing.T) (string, *http.Client) {
	server := httptest.NewUnstartedServer(nil)
	server.EnableHTTP2 = true
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // A stopped resend may leave a dial unfinished.
	server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
		"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) { s.serve(conn) },
	}
	server.StartTLS()
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.URL, clientOver(server.Client().Transport)
}

// The wire table has HTTP/2 only in cleartext, where net/http takes another path.
func TestOverTLSOnlyARefusedStreamGoesAgain(t *testing.T) {
	for _, fault := range []struct {
		name    string
		answer  func(uint32) []byte
		refused bool
	}{
		{"PROTOCOL_ERROR", reset(protocolError), false},
		{"REFUSED_STREAM", reset(refusedStream), true},
		{"GOAWAY", goAway, true},
	} {
		for _, body := range []string{"payload", ""} {
			t.Run(fault.name+"/"+body, func(t *testing.T) {
				server := &h2Server{answer: fault.answer}
				url, client := server.startTLS(t)
				req := must(http.NewRequest("POST", url, strings.NewReader(body)))
				_, err := fetch(client, withOptions(req, redial.Options{MaxAttempts: 1}))

				reason, arrivals := redial.StopOutcomeUnknown, 1
				if fault.refused {
					reason, arrivals = redial.StopAttemptsExhausted, 1+abi.MaxResends
				}
				equal(t, "MayHaveRun", stopOf(t, err, reason).MayHaveRun, !fault.refused)
				equal(t, "arrivals", int(server.arrivals.Load()), arrivals)
			})
		}
	}
}

func TestABodilessPostStatesItsLengthWhereItMust(t *testing.T) {
	for protocol, want := range map[string]string{"HTTP/1.1": "[0]", "HTTP/2.0": "[] [0]"} {
		lengths := make(chan []string, 2)
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			equal(t, "the protocol", req.Proto, protocol)
			if lengths <- req.Header["Content-Length"]; req.Header["Content-Length"] == nil {
				w.WriteHeader(http.StatusLengthRequired)
			}
		}))
		server.EnableHTTP2 = protocol == "HTTP/2.0"
		server.StartTLS()
		req := bodiless("POST", server.URL)
		_, err := fetch(clientOver(server.Client().Transport), req)
		is(t, err, nil)
		server.Close()
		close(lengths)
		var got []string
		for length := range lengths {
			got = append(got, fmt.Sprint(length))
		}
		equal(t, "the lengths", strings.Join(got, " "), want)
		equal(t, "the caller's headers", len(req.Header), 0)
	}
}

// The wire table sends nginx only POSTs. Of a GET, net/http hides that it was refused.
func TestNginxsGoAwaysCostACrowdOfGetsNothing(t *testing.T) {
	url := strings.Fields(string(mock.Start(t).Ask("POST", "/nginx", "")))[1] + "/small"
	base := &http.Transport{Protocols: new(http.Protocols)}
	base.Protocols.SetUnencryptedHTTP2(true)
	defer base.CloseIdleConnections()
	transport := &redial.Transport{Retrier: newRetrier(`{"extends": "http"}`), Base: base}
	together(1000, func(int) {
		for range 5 {
			_, err := fetch(transport.Client(), bodiless("GET", url))
			equal(t, "the error", err, nil)
		}
	})
	if retries := must(transport.Retrier.Usage(time.Now())).Retries; retries > 50 {
		t.Errorf("5,000 calls took %d retries", retries)
	}
}

package redial_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"slices"
	"sync/atomic"
	"testing"

	"redial"
	"redial/internal/mock"
)

// Left alone, net/http sends the keyed and the bodiless of these again when a warm connection dies.
var requestShapes = []struct {
	name       string
	make       func(url string) *http.Request
	idempotent bool
}{
	{"POST", post, false},
	{"bodiless POST", func(url string) *http.Request { return bodiless("POST", url) }, false},
	{"keyed POST", func(url string) *http.Request { return keyed(post(url)) }, true},
	{"keyed bodiless POST", func(url string) *http.Request { return keyed(bodiless("POST", url)) }, true},
	{"GET", func(url string) *http.Request { return bodiless("GET", url) }, true},
}

func keyed(req *http.Request) *http.Request {
	req.Header.Set("Idempotency-Key", "7")
	return req
}

// warmClient returns a client with so many idle connections, which net/http could resend on.
func warmClient(t *testing.T, server *mock.Server, connections int) *http.Client {
	client, url := newClient(quick), server.Script("warm", `[{"body": "unread"}]`)
	var open []*http.Response
	for range connections {
		open = append(open, must(client.Get(url)))
	}
	for _, resp := range open {
		must(io.ReadAll(resp.Body))
		resp.Body.Close()
	}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

func TestWhenAWarmConnectionDiesEachSendArrivesOnce(t *testing.T) {
	for _, shape := range requestShapes {
		t.Run(shape.name, func(t *testing.T) {
			for _, connections := range []int{1, 8} {
				server := mock.Start(t)
				client := warmClient(t, server, connections)
				_, err := fetch(client, shape.make(server.Script("a", `[{"drop": true}]`)))

				reason, sends := redial.StopOutcomeUnknown, 1
				if shape.idempotent {
					reason, sends = redial.StopAttemptsExhausted, 3
				}
				stop := stopOf(t, err, reason)
				equal(t, "Attempts", stop.Attempts, sends)
				equal(t, "MayHaveRun", stop.MayHaveRun, true)
				first := server.Arrivals("a", sends)[0]
				warm := slices.ContainsFunc(server.Arrivals("warm", connections), func(earlier mock.Arrival) bool {
					return earlier.Connection == first.Connection
				})
				equal(t, "the connection was warm", warm, true)
			}
		})
	}
}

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

func TestARetryKeepsItsIdempotencyKey(t *testing.T) {
	server := mock.Start(t)
	_, err := fetch(newClient(quick), keyed(post(server.Script("a", `[{"drop": true}, {}]`))))
	is(t, err, nil)
	for _, arrival := range server.Arrivals("a", 2) {
		equal(t, "the key is there", slices.Contains(arrival.Headers, [2]string{"idempotency-key", "7"}), true)
	}
}

func TestTheCallerMaySayThatAGetIsNotIdempotent(t *testing.T) {
	server := mock.Start(t)
	req := bodiless("GET", server.Script("a", `[{"drop": true}, {}]`))
	_, err := fetch(warmClient(t, server, 2), withOptions(req, redial.Options{Idempotency: redial.NotIdempotent}))
	stopOf(t, err, redial.StopOutcomeUnknown)
	server.Arrivals("a", 1)
}

func TestABaseMayFetchATokenFirst(t *testing.T) {
	server := mock.Start(t)
	tokenURL := server.Script("token", `[{}]`)
	_, err := fetch(clientOver(roundTripFunc(func(req *http.Request) (*http.Response, error) {
		if _, err := fetch(http.DefaultClient, bodiless("GET", tokenURL).WithContext(req.Context())); err != nil {
			return nil, err
		}
		return http.DefaultTransport.RoundTrip(req)
	})), post(server.Script("a", `[{}]`)))
	is(t, err, nil)
	server.Arrivals("a", 1)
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

func (s *h2Server) startCleartext(t *testing.T) (string, *http.Client) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.serve(conn)
		}
	}()
	base := &http.Transport{Protocols: new(http.Protocols)}
	base.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(func() { listener.Close(); base.CloseIdleConnections() })
	return "http://" + listener.Addr().String(), clientOver(base)
}

func TestOverHTTP2EachSendArrivesOnce(t *testing.T) {
	for _, fault := range []struct {
		name     string
		answer   func(uint32) []byte
		notTaken bool
	}{
		{"PROTOCOL_ERROR", reset(protocolError), false},
		{"REFUSED_STREAM", reset(refusedStream), true},
		{"GOAWAY", goAway, true},
	} {
		for _, shape := range requestShapes {
			t.Run(fault.name+"/"+shape.name, func(t *testing.T) {
				server := &h2Server{answer: fault.answer}
				for _, start := range []func(*testing.T) (string, *http.Client){server.startTLS, server.startCleartext} {
					url, client := start(t)
					req := shape.make(url)
					_, err := fetch(client, req)

					// net/http tells why it would have sent again only of a request with a body.
					notSent := fault.notTaken && req.Body != nil
					reason, sends := redial.StopOutcomeUnknown, 1
					if notSent || shape.idempotent {
						reason, sends = redial.StopAttemptsExhausted, 3
					}
					equal(t, url+": MayHaveRun", stopOf(t, err, reason).MayHaveRun, !notSent)
					equal(t, url+": arrivals", int(server.arrivals.Swap(0)), sends)
				}
			})
		}
	}
}

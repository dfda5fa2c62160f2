package redial_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"redial"
	"redial/internal/mock"
)

func newClient(policy string) *http.Client {
	return redial.NewClient(newRetrier(policy))
}

func clientOver(base http.RoundTripper) *http.Client {
	return (&redial.Transport{Retrier: newRetrier(quick), Base: base}).Client()
}

// refusingAddress is the near end of a connection: nothing listens there, nor can take the port.
func refusingAddress(t *testing.T) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	conn := must(net.Dial("tcp", listener.Addr().String()))
	t.Cleanup(func() { conn.Close(); listener.Close() })
	return conn.LocalAddr().String()
}

func TestARefusedConnectionIsRetried(t *testing.T) {
	server, refusing := mock.Start(t), refusingAddress(t)
	var dials atomic.Int32
	_, err := fetch(clientOver(&http.Transport{
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			if dials.Add(1) < 3 {
				address = refusing
			}
			return net.Dial(network, address)
		},
	}), post(server.Script("a", `[{}]`)))
	is(t, err, nil)
	equal(t, "the body", server.Arrivals("a", 1)[0].Body, "payload")

	_, err = fetch(newClient(quick), post("http://"+refusing))
	stop := stopOf(t, err, redial.StopAttemptsExhausted)
	is(t, err, syscall.ECONNREFUSED)
	equal(t, "Attempts", stop.Attempts, 3)
	equal(t, "Failure", stop.Failure, redial.FailureNotSent)
	equal(t, "MayHaveRun", stop.MayHaveRun, false)
}

func TestARequestThatCannotBeSentIsRejected(t *testing.T) {
	server := mock.Start(t)
	url := server.Script("a", `[{}]`)
	badHeader := post(url)
	badHeader.Header.Set("X-Expand-Api-Key", "secret\n")
	for _, req := range []*http.Request{badHeader, bodiless("GET", strings.Replace(url, "http", "ftp", 1))} {
		_, err := fetch(newClient(quick), req)
		equal(t, "Attempts", stopOf(t, err, redial.StopRejected).Attempts, 1)
		equal(t, "the key is shown", strings.Contains(err.Error(), "secret"), false)
	}
	server.Arrivals("a", 0)
}

func TestTheErrorOfAnUnknownBaseProvesNothing(t *testing.T) {
	for _, failure := range []error{io.ErrUnexpectedEOF, nil} {
		_, err := fetch(clientOver(roundTripFunc(func(*http.Request) (*http.Response, error) { return nil, failure })), post("/"))
		equal(t, "Failure", stopOf(t, err, redial.StopOutcomeUnknown).Failure, redial.FailureInterrupted)
	}
}

func TestAStatusUnder200LeavesTheOutcomeUnknown(t *testing.T) {
	_, err := fetch(clientOver(roundTripFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: 99}, nil
	})), post("/"))
	stopOf(t, err, redial.StopOutcomeUnknown)
	is(t, err, redial.ErrNotFinal)
}

func TestCancellingAbortsATransfer(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	shutdown, aborted := errors.New("shutting down"), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		cancel(shutdown)
		<-req.Context().Done()
		close(aborted)
	}))
	defer server.Close()
	_, err := fetch(newClient(`{"attempt_timeout_ms": 86400000}`), bodiless("GET", server.URL).WithContext(ctx))
	is(t, err, shutdown)
	stop := stopOf(t, err, redial.StopCancelled)
	equal(t, "MayHaveRun and HasRetryIn", stop.MayHaveRun && stop.HasRetryIn, true)
	<-aborted
}

func TestAnUpgradeIsTheAnswer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(err)
		}
		defer conn.Close()
		io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\n")
		io.Copy(conn, buffered)
	}))
	defer server.Close()
	req := bodiless("GET", server.URL)
	req.Header = http.Header{"Connection": {"upgrade"}, "Upgrade": {"echo"}}
	resp := must(newClient(quick).Do(req))
	defer resp.Body.Close()
	must(io.WriteString(resp.Body.(io.Writer), "hello\n"))
	equal(t, "the echo", must(bufio.NewReader(resp.Body).ReadString('\n')), "hello\n")
}

func TestCheckResponse(t *testing.T) {
	url := mock.Start(t).Script("a", `[{"status": 404}]`)
	client := newClient(quick)
	client.Timeout = time.Hour // It wraps the body.
	_, err := fetch(client, post(url))
	stopOf(t, err, redial.StopRejected)

	_, err = fetch(newClient(`{"rules": [{"status": 404, "action": "done"}]}`), post(url))
	is(t, err, nil)

	if _, err = fetch(http.DefaultClient, post(url)); err == nil {
		t.Error("a 404 from another client passed for an answer")
	}
}

func TestATransportNeedsAnOpenRetrier(t *testing.T) {
	url := mock.Start(t).Script("a", `[{}]`)
	_, err := fetch(redial.NewClient(new(redial.Retrier)), post(url))
	is(t, err, redial.ErrClosed)
	if _, err = fetch(redial.NewClient(nil), post(url)); err == nil || !strings.Contains(err.Error(), "no Retrier") {
		t.Errorf("got %v", err)
	}
}

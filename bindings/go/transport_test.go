package redial_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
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

func TestRetryAfterIsObeyed(t *testing.T) {
	t.Parallel()
	server := mock.Start(t)
	url := server.Script("a", `[
		{"status": 529, "headers": [["Retry-After", "1"]], "body": "{\"_tag\":\"FetchCapacityTimeout\"}"},
		{"body": "at last"}]`)
	var waits []redial.Wait
	transport := &redial.Transport{
		Retrier: newRetrier(`{"hint_spread": 0}`),
		OnWait:  func(_ *http.Request, wait redial.Wait) { waits = append(waits, wait) },
		OnStop:  func(_ *http.Request, stop *redial.Stop) { t.Errorf("stopped: %v", stop) },
	}
	body, err := fetch(transport.Client(), post(url))
	is(t, err, nil)
	equal(t, "the body", body, "at last")

	arrivals := server.Arrivals("a", 2)
	if gap := arrivals[1].AtMillis - arrivals[0].AtMillis; gap < 1000 {
		t.Errorf("came back after %d ms", gap)
	}
	equal(t, "the second body", arrivals[1].Body, "payload")
	equal(t, "the second connection", arrivals[1].Connection, arrivals[0].Connection)
	equal(t, "Retries", must(transport.Retrier.Usage(time.Now())).Retries, 1)
	equal(t, "the waits", len(waits), 1)
}

func TestATagged504IsNotRetried(t *testing.T) {
	server := mock.Start(t)
	url := server.Script("a", `[{"status": 504, "body": "{\"_tag\":\"FetchCaptureTimeout\"}"}]`)
	var heard *redial.Stop
	transport := &redial.Transport{
		Retrier: newRetrier(quick),
		OnStop:  func(_ *http.Request, stop *redial.Stop) { heard = stop },
	}
	_, err := fetch(transport.Client(), bodiless("GET", url))
	stop := stopOf(t, err, redial.StopOutcomeUnknown)
	equal(t, "Tag", stop.Tag, "FetchCaptureTimeout")
	equal(t, "MayHaveRun", stop.MayHaveRun, true)
	equal(t, "the hook's stop", heard, stop)
	server.Arrivals("a", 1)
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

func TestARefusedCertificateIsNotRetried(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.StartTLS()
	defer server.Close()

	_, err := fetch(newClient(quick), bodiless("GET", server.URL))
	equal(t, "Failure", stopOf(t, err, redial.StopRejected).Failure, redial.FailurePermanent)
	equal(t, "the cause is reached", errors.As(err, new(*tls.CertificateVerificationError)), true)
	equal(t, "connections", connections.Load(), 1)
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

func TestTheReadyMadeClientFollowsNoRedirect(t *testing.T) {
	server, other := mock.Start(t), mock.Start(t)
	for _, location := range []string{other.Script("a", `[{}]`), "http://" + refusingAddress(t)} {
		url := server.Script("a", fmt.Sprintf(`[{"status": 303, "headers": [["Location", %q]]}]`, location))
		resp := must(newClient(quick).Do(post(url)))
		resp.Body.Close()
		equal(t, "the status", resp.StatusCode, 303)
		server.Arrivals("a", 1)
	}
	other.Arrivals("a", 0)
}

func TestTheKeyFollowsNoRedirectToAnotherHostInAnyClient(t *testing.T) {
	server, other := mock.Start(t), mock.Start(t)
	client := &http.Client{Transport: &redial.Transport{Retrier: newRetrier(quick)}}
	redirectTo := func(location string) error {
		req := post(server.Script("a", fmt.Sprintf(`[{"status": 307, "headers": [["Location", %q]]}]`, location)))
		req.Header.Set("X-Expand-Api-Key", mock.APIKey)
		_, err := fetch(client, req)
		return err
	}
	is(t, redirectTo(other.Script("b", `[{}]`)), redial.ErrRedirect)
	other.Arrivals("b", 0)
	is(t, redirectTo(server.Script("b", `[{}]`)), nil)
	server.Arrivals("b", 1)
}

func TestARedirectAwayFromHTTPSIsRefused(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		http.Redirect(w, req, "http://"+req.Host, http.StatusFound)
	}))
	defer server.Close()
	_, err := fetch(&http.Client{Transport: clientOver(server.Client().Transport).Transport}, post(server.URL))
	is(t, err, redial.ErrRedirect)
}

func TestAPostA303AndARefusedConnectionIsNotSentAgain(t *testing.T) {
	server, refusing := mock.Start(t), refusingAddress(t)
	url := server.Script("a", `[{"status": 303, "headers": [["Location", "/result"]]}]`)
	var dials atomic.Int32
	base := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			if dials.Add(1) > 1 {
				address = refusing
			}
			return net.Dial(network, address)
		},
	}
	_, err := fetch(&http.Client{Transport: clientOver(base).Transport}, post(url))
	equal(t, "MayHaveRun", stopOf(t, err, redial.StopAttemptsExhausted).MayHaveRun, true)
	server.Arrivals("a", 1)
}

func TestAnErrorBehindA303DoesNotClearThePost(t *testing.T) {
	server := mock.Start(t)
	server.Script("b", `[{"status": 404}]`)
	url := server.Script("a", `[{"status": 303, "headers": [["Location", "/run/b"]]}]`)
	_, err := fetch(&http.Client{Transport: &redial.Transport{Retrier: newRetrier(quick)}}, post(url))
	equal(t, "MayHaveRun", stopOf(t, err, redial.StopRejected).MayHaveRun, true)
	server.Arrivals("a", 1)
}

func TestCancellingEndsAWait(t *testing.T) {
	server := mock.Start(t)
	url := server.Script("a", `[{"status": 503, "headers": [["Retry-After", "86400"]]}]`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	transport := &redial.Transport{
		Retrier: newRetrier(`{"max_wait_ms": 100000000}`),
		OnWait:  func(*http.Request, redial.Wait) { time.AfterFunc(10*time.Millisecond, cancel) },
	}
	_, err := fetch(transport.Client(), post(url).WithContext(ctx))
	is(t, err, context.Canceled)
	equal(t, "MayHaveRun", stopOf(t, err, redial.StopCancelled).MayHaveRun, false)
	server.Arrivals("a", 1)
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

func TestAnAttemptTimesOut(t *testing.T) {
	t.Parallel()
	server := mock.Start(t)
	req := post(server.Script("a", `[{"delay_ms": 86400000}]`))
	_, err := fetch(newClient(quick), withOptions(req, redial.Options{AttemptTimeout: 2 * time.Second}))
	equal(t, "Failure", stopOf(t, err, redial.StopOutcomeUnknown).Failure, redial.FailureTimedOut)
	equal(t, "Timeout", err.(net.Error).Timeout(), true)
	server.Arrivals("a", 1)
}

func TestGoroutinesOnOneClientEarnNo429(t *testing.T) {
	t.Parallel()
	server := mock.Start(t)
	url := server.Script("a", `[{}]`)
	server.Limit("a", `{"requests": 50, "per_ms": 200}`)
	client := newClient(`{"rate_limit": {"requests": 50, "per_ms": 2000}}`)
	together(150, func(int) {
		_, err := fetch(client, post(url))
		equal(t, "the error", err, nil)
	})
	server.Arrivals("a", 150)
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

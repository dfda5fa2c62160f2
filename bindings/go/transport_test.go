package redial_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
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
		equal(t, "it wraps the base's error", errors.Is(err, failure), failure != nil)
	}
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

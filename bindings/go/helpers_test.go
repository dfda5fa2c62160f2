package redial_test

import (
	"errors"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"redial"
)

// quick is the "expand" policy with a backoff of a millisecond, which retries any 408.
const quick = `{"backoff": {"initial_ms": 1, "max_ms": 1}, "rules": [{"status": 408, "action": "retry"}]}`

var noon = time.Date(2026, time.March, 15, 12, 0, 0, 0, time.UTC)

// must is for a step that only sets a test up.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

// stopOf returns the stop in err, which must have this reason.
func stopOf(t testing.TB, err error, reason redial.StopReason) *redial.Stop {
	t.Helper()
	is(t, err, reason)
	var stop *redial.Stop
	if !errors.As(err, &stop) {
		t.Fatalf("%v holds no stop", err)
	}
	return stop
}

func newRetrier(policy string) *redial.Retrier {
	return must(redial.NewRetrier(must(redial.ParsePolicy([]byte(policy)))))
}

// inFlight returns a call whose first attempt is out.
func inFlight(t testing.TB, retrier *redial.Retrier, now time.Time) *redial.Call {
	t.Helper()
	call := must(retrier.NewCall(redial.Options{}, now))
	t.Cleanup(func() { call.Close() })
	equal(t, "the first step", must(call.Poll(now)).Kind, redial.StepSend)
	return call
}

// stepAfter returns what a new call does after this reply.
func stepAfter(t testing.TB, retrier *redial.Retrier, reply redial.Reply) redial.Step {
	t.Helper()
	call := inFlight(t, retrier, noon)
	is(t, call.Handle(1, reply, noon), nil)
	return must(call.Poll(noon))
}

func post(url string) *http.Request {
	return must(http.NewRequest(http.MethodPost, url, strings.NewReader("payload")))
}

func bodiless(method, url string) *http.Request {
	return must(http.NewRequest(method, url, nil))
}

func withOptions(req *http.Request, options redial.Options) *http.Request {
	return req.WithContext(redial.WithOptions(req.Context(), options))
}

// fetch returns the response's body, and the client's error or else the call's stop.
func fetch(client *http.Client, req *http.Request) (string, error) {
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), errors.Join(err, redial.CheckResponse(resp))
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// eventually waits for what another goroutine, or the collector, is about to bring about.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(time.Minute); !holds(); runtime.GC() {
		if time.Now().After(giveUp) {
			t.Fatalf("it never came true that %s", what)
		}
	}
}

// answering is a base transport that gives this status and Retry-After at once.
func answering(status int, seconds string) roundTripFunc {
	return func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: status, Header: http.Header{"Retry-After": {seconds}}}, nil
	}
}

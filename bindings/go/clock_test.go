//go:build go1.25

// These tests run a Transport on the virtual clock of testing/synctest.

package redial_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"redial"
)

func silent(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

func TestWhenACallEnds(t *testing.T) {
	const none = 24 * time.Hour
	for _, test := range []struct {
		name, policy string
		base         roundTripFunc
		context      time.Duration
		option       time.Duration
		reason       redial.StopReason
		after        time.Duration
	}{
		{"hints", `{"hint_spread": 0}`, answering(529, "5"), none, 0, redial.StopAttemptsExhausted, 10 * time.Second},
		{"timeout", `{}`, silent, none, 0, redial.StopOutcomeUnknown, 180 * time.Second},
		{"context", `{}`, silent, time.Minute, 0, redial.StopOutcomeUnknown, time.Minute},
		{"ended context", `{}`, silent, 0, 0, redial.StopDeadline, 0},
		{"wait past the context", `{}`, answering(529, "60"), time.Minute, 0, redial.StopDeadline, 0},
		{"policy under context", `{"deadline_ms": 20000}`, silent, time.Minute, 0, redial.StopOutcomeUnknown, 20 * time.Second},
		{"option over policy", `{"deadline_ms": 20000}`, silent, time.Minute, 30 * time.Second, redial.StopOutcomeUnknown, 30 * time.Second},
		{"context under option", `{}`, answering(529, "60"), time.Minute, time.Hour, redial.StopDeadline, 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), test.context)
				defer cancel()
				transport, start := &redial.Transport{Retrier: newRetrier(test.policy), Base: test.base}, time.Now()
				_, err := fetch(transport.Client(), withOptions(post("/").WithContext(ctx), redial.Options{Deadline: test.option}))
				stopOf(t, err, test.reason)
				equal(t, "the time taken", time.Since(start), test.after)
				if test.after == test.context {
					is(t, err, context.DeadlineExceeded)
				}
			})
		})
	}
}

func TestTheHookHearsOfEachWaitAndTakesNoExtraTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waits []redial.Wait
		transport := &redial.Transport{
			Retrier: newRetrier(`{"hint_spread": 0}`),
			Base:    answering(529, "5"),
			OnWait: func(_ *http.Request, wait redial.Wait) {
				waits = append(waits, wait)
				time.Sleep(time.Second)
			},
		}
		start := time.Now()
		_, err := fetch(transport.Client(), post("/"))
		stopOf(t, err, redial.StopAttemptsExhausted)
		equal(t, "the time taken", time.Since(start), 10*time.Second)
		equal(t, "the waits", fmt.Sprint(waits), "[attempt 2 waits 5s (hint) after 529 attempt 3 waits 5s (hint) after 529]")
	})
}

func TestCancellingLeavesTheQueueAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := &redial.Transport{Retrier: newRetrier(`{"rate_limit": {"requests": 1}}`), Base: answering(200, "")}
		must(fetch(transport.Client(), post("/")))
		ctx, cancel := context.WithCancel(t.Context())
		start := time.Now()
		time.AfterFunc(time.Second, func() {
			equal(t, "Waiting before", must(transport.Retrier.Usage(time.Now())).Waiting, 1)
			cancel()
		})
		_, err := fetch(transport.Client(), post("/").WithContext(ctx))
		stopOf(t, err, redial.StopCancelled)
		equal(t, "the time taken", time.Since(start), time.Second)
		equal(t, "Waiting after", must(transport.Retrier.Usage(time.Now())).Waiting, 0)
	})
}

// dripping is a base transport whose body gives a letter every two seconds, until its context ends.
func dripping(text string) roundTripFunc {
	return func(req *http.Request) (*http.Response, error) {
		reader, writer := io.Pipe()
		go func() {
			for _, letter := range []byte(text) {
				time.Sleep(2 * time.Second)
				writer.Write([]byte{letter})
			}
			<-req.Context().Done()
			writer.CloseWithError(req.Context().Err())
		}()
		return &http.Response{StatusCode: 200, Body: reader}, nil
	}
}

func TestEachReadHasItsOwnTimeAndAPauseBetweenThemHasNone(t *testing.T) {
	for _, idle := range []time.Duration{3 * time.Second, time.Minute, time.Hour} {
		for _, pause := range []time.Duration{0, 59 * time.Second, 2 * time.Hour} {
			synctest.Test(t, func(t *testing.T) {
				policy := fmt.Sprintf(`{"extends": "http", "attempt_timeout_ms": 60000, "body_idle_ms": %d}`, idle.Milliseconds())
				resp := must((&redial.Transport{Retrier: newRetrier(policy), Base: dripping("abc")}).RoundTrip(post("/")))
				defer resp.Body.Close()
				letter := make([]byte, 1)
				for range 3 {
					time.Sleep(pause)
					must(resp.Body.Read(letter))
				}
				time.Sleep(pause)
				start := time.Now()
				_, err := resp.Body.Read(letter)
				is(t, err, context.DeadlineExceeded)
				equal(t, "the error names its timeout", strings.Contains(err.Error(), "body_idle_ms"), true)
				equal(t, "the silence", time.Since(start), idle)
			})
		}
	}
}

func TestTheCallersOwnTimeoutSpansTheBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, start := clientOver(dripping("ab")), time.Now()
		client.Timeout = 7 * time.Second
		body, err := fetch(client, post("/"))
		equal(t, "the body", body, "ab")
		is(t, err, context.DeadlineExceeded)
		equal(t, "it is blamed on redial", strings.Contains(err.Error(), "redial"), false)
		equal(t, "the time taken", time.Since(start), 7*time.Second)
	})
}

func TestATimeoutSaysWhoseItIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := fetch(clientOver(roundTripFunc(silent)), post("/"))
		is(t, err, context.DeadlineExceeded)
		equal(t, "Timeout", err.(net.Error).Timeout(), true)
		equal(t, "the error names it", strings.Contains(err.Error(), "the attempt's timeout of 3m0s"), true)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err = fetch(clientOver(roundTripFunc(silent)), post("/").WithContext(ctx))
		equal(t, "the cause", stopOf(t, err, redial.StopOutcomeUnknown).Err, context.DeadlineExceeded)
	})
}

// oneConnection is net/http over a pipe, to a server that takes so long over each request.
func oneConnection(t *testing.T, work time.Duration) *http.Transport {
	base := &http.Transport{MaxConnsPerHost: 1, DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			for reader := bufio.NewReader(far); ; io.WriteString(far, "HTTP/1.1 204 No Content\r\n\r\n") {
				req, err := http.ReadRequest(reader)
				if err != nil {
					return
				}
				io.Copy(io.Discard, req.Body)
				time.Sleep(work)
			}
		}()
		return near, nil
	}}
	t.Cleanup(base.CloseIdleConnections)
	return base
}

// The wire table has a queue in a bare http.Transport.
func TestAQueueBeneathAnotherBaseIsNotTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := clientOver(adding("X-Signature: 7", oneConnection(t, 100*time.Second)))
		together(20, func(int) {
			_, err := fetch(client, post("http://api.test"))
			equal(t, "the error", err, nil)
		})
	})
}

func TestADialIsNoQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := fetch(clientOver(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			trace := httptrace.ContextClientTrace(req.Context())
			trace.GetConn("api.test:80")
			trace.ConnectStart("tcp", "api.test:80")
			return silent(req)
		})), post("/"))
		equal(t, "Failure", stopOf(t, err, redial.StopAttemptsExhausted).Failure, redial.FailureNotSent)
	})
}

func TestAClientsLongerTimeoutIsNotCutShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := clientOver(oneConnection(t, 10*time.Minute))
		client.Timeout = time.Hour
		_, err := fetch(client, post("http://api.test"))
		is(t, err, nil)
	})
}

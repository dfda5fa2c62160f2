//go:build go1.25

// On the clock of testing/synctest, time passes only while every goroutine sleeps. So a lost wake
// shows as time taken, while the goroutines still race for real.

package redial_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"redial"
)

const oneAtATime = `{"extends": "http", "max_in_flight": 1}`

func TestGoroutinesLoseNoWake(t *testing.T) {
	for _, goroutines := range []int{2, 3, 64} {
		synctest.Test(t, func(t *testing.T) {
			var inFlight, sends atomic.Int32
			transport := &redial.Transport{Retrier: newRetrier(oneAtATime), Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
				equal(t, "calls in flight", inFlight.Add(1), 1)
				defer inFlight.Add(-1)
				sends.Add(1)
				return &http.Response{StatusCode: 200}, nil
			})}
			start, rounds := time.Now(), 20_000/goroutines
			// In each round the last wake has no later one to make up for it.
			for range rounds {
				together(goroutines, func(int) { must(transport.RoundTrip(post("/"))) })
			}
			equal(t, "sends", int(sends.Load()), rounds*goroutines)
			equal(t, "the time taken", time.Since(start), 0)
		})
	}
}

func TestCallersThatGiveUpPassTheirTurnOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := &redial.Transport{Retrier: newRetrier(oneAtATime), Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
			runtime.Gosched()
			return &http.Response{StatusCode: 200}, nil
		})}
		start := time.Now()
		together(2000, func(n int) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if n%2 == 0 {
				go cancel()
			}
			if _, err := transport.RoundTrip(post("/").WithContext(ctx)); err != nil && n%2 != 0 {
				t.Error(err)
			}
		})
		usage := must(transport.Retrier.Usage(time.Now()))
		equal(t, "calls left over", usage.Waiting+usage.InFlight, 0)
		equal(t, "the time taken", time.Since(start), 0)
	})
}

func TestAChangeOfLimitsWakesAWaitingCall(t *testing.T) {
	for name, test := range map[string]struct {
		policy string
		first  roundTripFunc
		change func(*redial.Retrier) error
	}{
		"SetLimits": {`{"rate_limit": {"requests": 1}}`, answering(200, ""), func(r *redial.Retrier) error {
			return r.SetLimits(redial.ExpandPolicy(), time.Now())
		}},
		"LiftPause": {`{"max_attempts": 1, "learn": null}`, answering(429, "50"), (*redial.Retrier).LiftPause},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				retrier, start := newRetrier(test.policy), time.Now()
				must((&redial.Transport{Retrier: retrier, Base: test.first}).RoundTrip(post("/")))
				time.AfterFunc(time.Second, func() { is(t, test.change(retrier), nil) })
				must((&redial.Transport{Retrier: retrier, Base: answering(200, "")}).RoundTrip(post("/")))
				equal(t, "the time taken", time.Since(start), time.Second)
			})
		})
	}
}

func TestAHigherPriorityGoesFirstAndEachWaitIsToldOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		order, waits := make(chan string, 50), new(atomic.Int32)
		transport := &redial.Transport{
			Retrier: newRetrier(`{"extends": "http", "rate_limit": {"requests": 1, "per_ms": 1000}}`),
			Base:    answering(200, ""),
			OnSend:  func(req *http.Request, _ redial.Send) { order <- req.URL.Path },
			OnWait:  func(*http.Request, redial.Wait) { waits.Add(1) },
		}
		together(50, func(n int) {
			time.Sleep(time.Duration(n) * time.Millisecond)
			must(transport.RoundTrip(withOptions(post(fmt.Sprint(n)), redial.Options{Priority: n / 49})))
		})
		equal(t, "the first sends", fmt.Sprintln(<-order, <-order, <-order), "0 49 1\n")
		equal(t, "waits", waits.Load(), 49)
	})
}

func TestABodyHoldsASlotOnlyWhileItIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := &redial.Transport{Retrier: newRetrier(oneAtATime), Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
			reader, writer := io.Pipe()
			time.AfterFunc(10*time.Second, func() { writer.Close() })
			return &http.Response{StatusCode: 200, Body: reader}, nil
		})}
		start := time.Now()
		unread, read := must(transport.RoundTrip(post("/"))), must(transport.RoundTrip(post("/")))
		defer unread.Body.Close()
		equal(t, "the wait behind an unread body", time.Since(start), 0)

		go io.ReadAll(read.Body)
		synctest.Wait()
		equal(t, "InFlight", must(transport.Retrier.Usage(time.Now())).InFlight, 1)
		must(transport.RoundTrip(post("/"))).Body.Close()
		equal(t, "the wait behind a body that is being read", time.Since(start), 10*time.Second)
	})
}

func TestACancelledReadFreesItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := &redial.Transport{Retrier: newRetrier(oneAtATime), Base: dripping("")}
		ctx, cancel := context.WithCancel(t.Context())
		resp := must(transport.RoundTrip(post("/").WithContext(ctx)))
		defer resp.Body.Close()
		time.AfterFunc(time.Second, cancel)
		_, err := io.ReadAll(resp.Body)
		is(t, err, context.Canceled)
		equal(t, "InFlight", must(transport.Retrier.Usage(time.Now())).InFlight, 0)
	})
}

func TestMaxQueueBoundsTheWaitOnItsOwnKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := &redial.Transport{Retrier: newRetrier(`{"rate_limit": {"requests": 1}}`), Base: answering(200, "")}
		call := func(key string, maxQueue time.Duration) error {
			_, err := fetch(transport.Client(), withOptions(post("/"), redial.Options{Key: key, MaxQueue: maxQueue}))
			return err
		}
		is(t, call("ann", redial.NoQueue), nil)
		is(t, call("bob", redial.NoQueue), nil)
		for _, maxQueue := range []time.Duration{redial.NoQueue, time.Second} {
			equal(t, "HeldBy", stopOf(t, call("ann", maxQueue), redial.StopWaitTooLong).HeldBy, redial.WaitRateLimit)
		}
		is(t, call("ann", time.Hour), nil)

		key := must(transport.Retrier.Key("ann"))
		transport.Retrier.Close()
		equal(t, "the key's sends", must(key.Usage(time.Now())).Sends, 2)
	})
}

func TestEventsCarryTheirCallsID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events, statuses := map[uint64][]string{}, []int{503, 200, 400}
		note := func(id uint64, words ...any) { events[id] = append(events[id], fmt.Sprintf("%v", words)) }
		transport := &redial.Transport{
			Retrier: newRetrier(`{"outage": null, "learn": null}`),
			Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
				defer func() { statuses = statuses[1:] }()
				return &http.Response{StatusCode: statuses[0]}, nil
			}),
			OnSend: func(_ *http.Request, e redial.Send) { note(e.CallID, "send", e.Attempt, e.Timeout) },
			OnWait: func(_ *http.Request, e redial.Wait) { note(e.CallID, "wait", e.Attempt, e.Status) },
			OnDone: func(_ *http.Request, e redial.Done) { note(e.CallID, "done", e.Attempts, e.Status) },
			OnStop: func(_ *http.Request, e *redial.Stop) { note(e.CallID, "stop", e.Reason) },
		}
		must(transport.RoundTrip(post("/")))
		second := stopOf(t, redial.CheckResponse(must(transport.RoundTrip(post("/")))), redial.StopRejected).CallID
		equal(t, "the second call", strings.Join(events[second], ""), "[send 1 3m0s][stop rejected]")
		delete(events, second)
		equal(t, "other calls", len(events), 1)
		for _, first := range events {
			equal(t, "the first call", strings.Join(first, ""), "[send 1 3m0s][wait 2 503][send 2 3m0s][done 2 200]")
		}
	})
}

func TestACostIsEstimatedFromTheBodyAndCorrected(t *testing.T) {
	prompt := `{"model": "m", "messages": [{"role": "user", "content": "` + strings.Repeat("word ", 480) + `"}]}`
	for actual, held := range map[int64]bool{900: true, 10: false} {
		synctest.Test(t, func(t *testing.T) {
			transport := &redial.Transport{
				Retrier: newRetrier(`{"extends": "openai", "rate_limit": {"cost": 1000, "per_ms": 60000}}`),
				Base: roundTripFunc(func(req *http.Request) (*http.Response, error) {
					equal(t, "the body is whole", string(must(io.ReadAll(req.Body))), prompt)
					return &http.Response{StatusCode: 200}, nil
				}),
			}
			chat := func(body io.Reader) *http.Response {
				return must(transport.RoundTrip(must(http.NewRequest("POST", "https://api.test/v1/chat/completions", body))))
			}
			start := time.Now()
			charge := redial.ChargeOf(chat(strings.NewReader(prompt)))
			time.AfterFunc(time.Second, func() { is(t, transport.Retrier.CorrectCost(charge, actual, time.Now()), nil) })
			chat(io.NewSectionReader(strings.NewReader(prompt), 0, int64(len(prompt))))
			equal(t, "held for the minute", time.Since(start) >= time.Minute, held)
			equal(t, "woken by the correction", time.Since(start) == time.Second, !held)
			for _, body := range []io.Reader{bytes.NewReader([]byte(prompt)), bytes.NewBufferString(prompt)} {
				equal(t, "it has a cost", redial.ChargeOf(chat(body)) != redial.Charge{}, true)
			}
		})
	}
}

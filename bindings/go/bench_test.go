package redial_test

import (
	"net/http"
	"testing"
	"time"

	"redial"
)

// The replies are those of the Rust benchmarks.
var (
	benchHeader = http.Header{
		"Date":              {"Sun, 15 Mar 2026 12:00:00 GMT"},
		"Content-Type":      {"application/json"},
		"Content-Length":    {"78"},
		"Connection":        {"keep-alive"},
		"X-Expand-Trace-Id": {"4bf92f3577b34da6a3ce929d0e0e4736"},
		"Vary":              {"Origin"},
		"Retry-After":       {"5"},
		"Server":            {"gateway"},
	}
	benchBody = []byte(`{"_tag":"FetchCapacityTimeout","url":"https://example.com","timeoutMs":150000}`)
)

func BenchmarkSuccess(b *testing.B) { benchmarkCall(b, 200) }
func BenchmarkRetry(b *testing.B)   { benchmarkCall(b, 529, 200) }

// benchmarkCall times a whole call, from NewCall to Close, on a virtual clock.
func benchmarkCall(b *testing.B, statuses ...int) {
	retrier, now := newRetrier(`{}`), time.Now()
	for b.Loop() {
		// This stays under 60 a minute, and within the century of a fake clock.
		now = now.Add(2 * time.Second)
		call := must(retrier.NewCall(redial.Options{}, now))
		step := must(call.Poll(now))
		for ; step.Kind == redial.StepSend || step.Kind == redial.StepWait; step = must(call.Poll(now)) {
			if now = now.Add(step.Delay); step.Kind == redial.StepSend {
				reply := redial.Reply{Status: statuses[step.Attempt-1], Header: benchHeader, Body: benchBody}
				if err := call.Handle(step.Attempt, reply, now); err != nil {
					b.Fatal(err)
				}
			}
		}
		if step.Kind != redial.StepDone || step.Attempt != len(statuses) {
			b.Fatalf("ended with %+v", step)
		}
		call.Close()
	}
}

// BenchmarkTransport times all that a Transport adds to a request that succeeds.
func BenchmarkTransport(b *testing.B) {
	transport := &redial.Transport{
		Retrier: newRetrier(`{"rate_limit": {"requests": 200000, "per_ms": 1}}`),
		Base: roundTripFunc(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: 200, Header: benchHeader, Body: new(countedBody)}, nil
		}),
	}
	req := post("/")
	for b.Loop() {
		must(transport.RoundTrip(req)).Body.Close()
	}
}

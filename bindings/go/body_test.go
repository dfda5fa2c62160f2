package redial_test

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"redial"
	"redial/internal/mock"
)

// A countedBody counts how often it is closed.
type countedBody struct {
	io.Reader
	closes int
}

func (b *countedBody) Close() error {
	b.closes++
	return nil
}

func TestAGzippedErrorBodyIsDecidedDecoded(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		w.WriteHeader(http.StatusBadGateway)
		zipped := gzip.NewWriter(w)
		defer zipped.Close()
		io.WriteString(zipped, `{"_tag":"Zipped"}`)
	}))
	defer server.Close()
	for _, byHand := range []bool{false, true} {
		req := bodiless("GET", server.URL)
		if byHand {
			req.Header.Set("Accept-Encoding", "gzip")
		}
		body, err := fetch(newClient(quick), req)
		equal(t, "Tag", stopOf(t, err, redial.StopRejected).Tag, "Zipped")
		equal(t, "the caller's body is still zipped", strings.HasPrefix(body, "\x1f\x8b"), byHand)
	}
}

func TestTheLongestTimeoutNeverRunsOut(t *testing.T) {
	url := mock.Start(t).Script("a", `[{"body": "slow", "drip": {"bytes": 1, "every_ms": 20}}]`)
	body, err := fetch(newClient(quick), withOptions(post(url), redial.Options{AttemptTimeout: math.MaxInt64}))
	is(t, err, nil)
	equal(t, "the body", body, "slow")
}

func TestAFailingGetBodySendsNoEmptyRequest(t *testing.T) {
	server, gone := mock.Start(t), errors.New("the file is gone")
	req := post(server.Script("a", `[{"status": 408}, {}]`))
	req.GetBody = func() (io.ReadCloser, error) { return nil, gone }
	_, err := fetch(newClient(quick), req)
	is(t, err, gone)
	server.Arrivals("a", 1)
}

func TestAStopBeforeAnySendClosesTheRequestsBody(t *testing.T) {
	server, body := mock.Start(t), &countedBody{Reader: strings.NewReader("stream")}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := fetch(newClient(quick), must(http.NewRequestWithContext(ctx, "POST", server.Script("a", `[{}]`), body)))
	equal(t, "Attempts", stopOf(t, err, redial.StopCancelled).Attempts, 0)
	equal(t, "closes", body.closes, 1)
	server.Arrivals("a", 0)
}

func TestEachResponseIsClosedOnceAndEndsItsAttempt(t *testing.T) {
	var bodies []*countedBody
	var contexts []context.Context
	req := post("/")
	_, err := fetch(clientOver(roundTripFunc(func(req *http.Request) (*http.Response, error) {
		body := &countedBody{Reader: strings.NewReader("late")}
		bodies, contexts = append(bodies, body), append(contexts, req.Context())
		return &http.Response{StatusCode: 408, Body: body}, nil
	})), req)
	stopOf(t, err, redial.StopAttemptsExhausted)
	equal(t, "responses", len(bodies), 3)
	for i, body := range bodies {
		equal(t, "closes", body.closes, 1)
		is(t, contexts[i].Err(), context.Canceled)
	}
	equal(t, "the request keeps its GetBody", req.GetBody != nil, true)
}

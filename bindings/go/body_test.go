package redial_test

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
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

func TestTheLastErrorBodyIsReadable(t *testing.T) {
	server := mock.Start(t)
	url := server.Script("a", `[{"status": 408, "body": "1"}, {"status": 408, "body": "2"}, {"status": 408, "body": "3"}]`)
	body, err := fetch(newClient(quick), post(url))
	equal(t, "the body", body, "3")
	equal(t, "the stop's body", string(stopOf(t, err, redial.StopAttemptsExhausted).Body), "3")
	server.Arrivals("a", 3)
}

func TestAMegabyteErrorBodyArrivesWhole(t *testing.T) {
	server := mock.Start(t)
	url := server.Script("a", `[{"status": 408, "body": "{\"_tag\":\"Big\"}", "pad_to": 1048576}]`)
	body, err := fetch(newClient(quick), post(url))
	equal(t, "the length", len(body), 1<<20)
	equal(t, "the text", strings.TrimRight(body, " "), `{"_tag":"Big"}`)
	stop := stopOf(t, err, redial.StopAttemptsExhausted)
	equal(t, "Tag", stop.Tag, "Big")
	equal(t, "the stop's share", len(stop.Body), redial.MaxBody)
	server.Arrivals("a", 3)
}

// The attempts have a day, so it is the peek's own limit that lets these calls end.
func TestAStalledErrorBodyCannotHangTheCall(t *testing.T) {
	t.Parallel()
	server, client := mock.Start(t), newClient(`{"attempt_timeout_ms": 86400000}`)
	t.Run("the status decides", func(t *testing.T) {
		t.Parallel()
		_, err := fetch(client, post(server.Script("a", `[{"status": 408, "pad_to": 100, "stall_after": 0}, {}]`)))
		is(t, err, nil)
		server.Arrivals("a", 2)
	})
	t.Run("the bytes so far decide", func(t *testing.T) {
		t.Parallel()
		url := server.Script("b", `[{"status": 502, "body": "{\"_tag\":\"Stuck\",", "pad_to": 100, "stall_after": 20}]`)
		resp := must(client.Do(bodiless("GET", url)))
		equal(t, "Tag", stopOf(t, redial.CheckResponse(resp), redial.StopRejected).Tag, "Stuck")
		resp.Body.Close()
		server.Arrivals("b", 1)
	})
}

func TestACutErrorBodyGivesItsBytesAndItsError(t *testing.T) {
	url := mock.Start(t).Script("a", `[{"status": 502, "body": "{\"_tag\":\"Cut\",\"url\":1}", "cut_after": 14}]`)
	body, err := fetch(newClient(quick), bodiless("GET", url))
	equal(t, "the body", body, `{"_tag":"Cut",`)
	is(t, err, io.ErrUnexpectedEOF)
	equal(t, "Tag", stopOf(t, err, redial.StopRejected).Tag, "Cut")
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

func TestASuccessStreamsAfterTheCallHasEnded(t *testing.T) {
	returned := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		<-returned
		io.WriteString(w, "later")
	}))
	defer server.Close()
	resp := must(newClient(quick).Do(post(server.URL)))
	defer resp.Body.Close()
	close(returned)
	equal(t, "the body", string(must(io.ReadAll(resp.Body))), "later")
}

func TestABodyThatCannotBeReplayedIsSentOnce(t *testing.T) {
	server := mock.Start(t)
	url := server.Script("a", `[{"status": 408}, {}]`)
	req := must(http.NewRequest("PUT", url, io.MultiReader(strings.NewReader("stream"))))
	_, err := fetch(newClient(quick), withOptions(req, redial.Options{MaxAttempts: 5}))
	stopOf(t, err, redial.StopAttemptsExhausted)
	equal(t, "the body", server.Arrivals("a", 1)[0].Body, "stream")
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

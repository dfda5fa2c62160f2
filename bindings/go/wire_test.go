package redial_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"redial"
	"redial/internal/mock"
)

// tests/wire/README.md describes the table, and the orders that the mock gives a player.
func TestTheWireTable(t *testing.T) {
	server := mock.Start(t)
	names := strings.Fields(string(server.Ask("GET", "/wire/go", "")))
	if len(names) == 0 {
		t.Fatal("the table has no case")
	}
	// Most cases only wait, so more run at once than t.Parallel would allow.
	turns := make(chan struct{}, 16)
	together(len(names), func(i int) {
		turns <- struct{}{}
		defer func() { <-turns }()
		t.Run(names[i], func(t *testing.T) { playCase(t, server.URL+"/wire/go/"+names[i]) })
	})
}

type stopKey struct{}

// orders are the values of each word.
type orders map[string][]string

func (o orders) get(word string) string { return strings.Join(o[word], "") }

func (o orders) count(word string) int {
	count, _ := strconv.Atoi(o.get(word))
	return count
}

func (o orders) millis(word string) time.Duration {
	if o[word] == nil {
		return 0
	}
	ms := millis(o.count(word)) * 1e6
	return ms.option()
}

func playCase(t *testing.T, address string) {
	base, pending := &http.Transport{Protocols: new(http.Protocols), MaxIdleConnsPerHost: 100}, orders{}
	defer base.CloseIdleConnections()
	// The error of a client's own Timeout has no stop, so the hook passes that on.
	transport := &redial.Transport{Base: base, OnStop: func(req *http.Request, stop *redial.Stop) {
		*req.Context().Value(stopKey{}).(*error) = stop
	}}
	client, userAgent := transport.Client(), []string(nil)
	for line := range strings.Lines(askMock(t, "POST", address, "")) {
		switch word, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); word {
		case "policy":
			transport.Retrier = newRetrier(value)
		case "http2":
			base.Protocols.SetUnencryptedHTTP2(true)
		case "client_header":
			transport.Base = adding(value, transport.Base)
		case "follow_none":
			client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		case "cookie_jar":
			client.Jar = must(cookiejar.New(nil))
		case "user_agent":
			userAgent = []string{"User-Agent: " + value}
		case "client_timeout_ms":
			client.Timeout = must(time.ParseDuration(value + "ms"))
		case "max_connections":
			base.MaxConnsPerHost = must(strconv.Atoi(value))
		case "method", "url", "header", "body", "stream", "idempotent", "max_attempts", "attempt_timeout_ms",
			"deadline_ms", "repeat_body", "copies", "at_once", "read_after_ms", "cancel_when":
			pending[word] = append(pending[word], value)
		case "send":
			pending["header"] = append(pending["header"], userAgent...)
			copies, workers := max(pending.count("copies"), 1), max(pending.count("at_once"), 1)
			reports := make([][2]string, copies)
			together(workers, func(worker int) {
				for i := worker; i < copies; i += workers {
					reports[i][0], reports[i][1] = pending.call(t, client)
				}
			})
			for _, report := range reports {
				askMock(t, "POST", value+"?"+report[0], report[1])
			}
			pending = orders{}
		case "verdict":
			askMock(t, "GET", value, "")
			return
		default:
			t.Fatalf("unknown order %q", line)
		}
	}
	t.Fatal("the orders have no verdict")
}

// adding is a base transport that adds a header, as one that signs would.
func adding(line string, base http.RoundTripper) roundTripFunc {
	name, value, _ := strings.Cut(line, ": ")
	return func(req *http.Request) (*http.Response, error) {
		req = req.Clone(req.Context())
		req.Header.Add(name, value)
		return base.RoundTrip(req)
	}
}

func (o orders) request(ctx context.Context) *http.Request {
	var body io.Reader
	if text := strings.Repeat(o.get("body")+o.get("stream"), max(o.count("repeat_body"), 1)); o["body"] != nil {
		body = strings.NewReader(text)
	} else if o["stream"] != nil {
		body = io.MultiReader(strings.NewReader(text))
	}
	req := must(http.NewRequestWithContext(ctx, o.get("method"), o.get("url"), body))
	for _, line := range o["header"] {
		name, value, _ := strings.Cut(line, ": ")
		req.Header.Add(name, value)
	}
	return withOptions(req, redial.Options{
		Idempotency:    map[string]redial.Idempotency{"true": redial.Idempotent, "false": redial.NotIdempotent}[o.get("idempotent")],
		MaxAttempts:    o.count("max_attempts"),
		AttemptTimeout: o.millis("attempt_timeout_ms"),
		Deadline:       o.millis("deadline_ms"),
	})
}

// call makes one call, and returns its report and the body that it got.
func (o orders) call(t *testing.T, client *http.Client) (query, body string) {
	var stopped error
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), stopKey{}, &stopped))
	defer cancel()
	if o["cancel_when"] != nil {
		go func() {
			defer cancel()
			askMock(t, "GET", o.get("cancel_when"), "")
		}()
	}
	report := url.Values{"end": {"done"}}
	resp, err := client.Do(o.request(ctx))
	if err == nil {
		defer resp.Body.Close()
		time.Sleep(o.millis("read_after_ms"))
		bytes, readErr := io.ReadAll(resp.Body)
		body, err = string(bytes), redial.CheckResponse(resp)
		report.Set("status", fmt.Sprint(resp.StatusCode))
		report.Set("should_retry", strings.Join(resp.Header.Values("X-Should-Retry"), ","))
		report.Set("read", readEnd(readErr))
	} else if client.Timeout != 0 {
		err = errors.Join(err, stopped)
	}
	var stop *redial.Stop
	if errors.As(err, &stop) {
		report.Set("end", stop.Reason.String())
		report.Set("attempts", fmt.Sprint(stop.Attempts))
		report.Set("may_have_run", fmt.Sprint(stop.MayHaveRun))
		report.Set("tag", stop.Tag)
		if stop.Failure != 0 {
			report.Set("failure", stop.Failure.String())
		}
		t.Log(err)
	} else if err != nil {
		t.Errorf("an error with no stop: %v", err)
	}
	return report.Encode(), body
}

func readEnd(err error) string {
	switch {
	case err == nil:
		return "whole"
	case errors.Is(err, context.DeadlineExceeded):
		return "timed_out"
	}
	return "broken"
}

func askMock(t *testing.T, method, url, body string) string {
	resp := must(http.DefaultClient.Do(must(http.NewRequest(method, url, strings.NewReader(body)))))
	defer resp.Body.Close()
	text := string(must(io.ReadAll(resp.Body)))
	if resp.StatusCode >= http.StatusBadRequest {
		t.Errorf("%s: %s", resp.Status, text)
	}
	return text
}

package redial_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"redial"
	"redial/internal/mock"
)

// The wire table has the ready-made client's redirects. Most of these are for a client that follows
// them itself.

func ownClient(base http.RoundTripper) *http.Client {
	return &http.Client{Transport: &redial.Transport{Retrier: newRetrier(quick), Base: base}}
}

func redirect(status int, location string) string {
	return fmt.Sprintf(`[{"status": %d, "headers": [["Location", %q]]}]`, status, location)
}

func hasSecret(arrival mock.Arrival) bool {
	return slices.ContainsFunc(arrival.Headers, func(line [2]string) bool { return strings.Contains(line[1], "secret") })
}

func TestAClientsOwnHopsKeepToTheRule(t *testing.T) {
	for _, test := range []struct {
		method    string
		status    int
		elsewhere bool
		arrives   string // as this method
		refusal   redial.StopReason
	}{
		{"GET", 301, false, "GET", 0},
		{"GET", 302, true, "GET", 0},
		{"POST", 303, true, "GET", 0},
		{"POST", 307, false, "POST", 0},
		{"POST", 307, true, "", redial.StopRejected},
		{"POST", 302, false, "", redial.StopOutcomeUnknown},
		{"PUT", 301, false, "", redial.StopOutcomeUnknown},
	} {
		t.Run(fmt.Sprint(test), func(t *testing.T) {
			server := mock.Start(t)
			target := server
			if test.elsewhere {
				target = mock.Start(t)
			}
			req := bodiless(test.method, server.Script("a", redirect(test.status, target.Script("b", `[{}]`)))+"?key=secret")
			req.Header.Set("X-Expand-Api-Key", "secret")
			_, err := fetch(ownClient(adding("X-Signature: secret", http.DefaultTransport)), req)
			server.Arrivals("a", 1)
			if test.refusal != 0 {
				is(t, err, redial.ErrRedirect)
				equal(t, "Status", stopOf(t, err, test.refusal).Status, test.status)
				target.Arrivals("b", 0)
				return
			}
			is(t, err, nil)
			arrival := target.Arrivals("b", 1)[0]
			equal(t, "the method", arrival.Method, test.arrives)
			equal(t, "a secret arrived", hasSecret(arrival), !test.elsewhere)
		})
	}
}

func TestAClientsLaterHopsElsewhereStayStripped(t *testing.T) {
	server, other := mock.Start(t), mock.Start(t)
	url := server.Script("a", redirect(302, other.Script("b", redirect(302, other.Script("c", `[{}]`)))))
	_, err := fetch(ownClient(adding("X-Signature: secret", http.DefaultTransport)), bodiless("GET", url))
	is(t, err, nil)
	equal(t, "a secret arrived", hasSecret(other.Arrivals("c", 1)[0]), false)
}

func TestTheReadyMadeClientObeysCheckRedirect(t *testing.T) {
	server, client := mock.Start(t), newClient(quick)
	url := server.Script("a", redirect(302, server.Script("b", redirect(302, server.Script("c", `[{}]`)))))
	for _, verdict := range []error{http.ErrUseLastResponse, errors.New("too far")} {
		var asked []int
		client.CheckRedirect = func(_ *http.Request, via []*http.Request) error {
			asked = append(asked, len(via))
			return []error{1: nil, 2: verdict}[len(via)]
		}
		_, err := fetch(client, bodiless("GET", url))
		is(t, err, map[bool]error{true: redial.StopRejected, false: verdict}[verdict == http.ErrUseLastResponse])
		equal(t, "the hops that it was asked about", fmt.Sprint(asked), "[1 2]")
	}
	server.Arrivals("c", 0)
}

func TestAJarKeepsEachHostsCookiesForThatHost(t *testing.T) {
	server, client := mock.Start(t), newClient(quick)
	client.Jar = must(cookiejar.New(nil))
	there := strings.Replace(server.Script("b", `[{"headers": [["Set-Cookie", "cdn=1"]]}]`), "127.0.0.1", "localhost", 1)
	url := server.Script("a", fmt.Sprintf(`[{"status": 303, "headers": [["Set-Cookie", "api=secret"], ["Location", %q]]}]`, there))
	for range 2 {
		must(fetch(client, post(url)))
	}
	equal(t, "the API's cookie", slices.Contains(server.Arrivals("a", 2)[1].Headers, [2]string{"cookie", "api=secret"}), true)
	equal(t, "the target's cookie", slices.Contains(server.Arrivals("b", 2)[1].Headers, [2]string{"cookie", "cdn=1"}), true)

	resp := must(client.Post(server.Script("c", redirect(302, url)), "", nil))
	defer resp.Body.Close()
	stopOf(t, redial.CheckResponse(resp), redial.StopOutcomeUnknown)
}

func TestAClientsOwnHopElsewhereHoldsNothing(t *testing.T) {
	server, other := mock.Start(t), mock.Start(t)
	retrier := newRetrier(`{"rules": [{"status": 429, "action": "throttle", "whole_key": true}]}`)
	client := &http.Client{Transport: &redial.Transport{Retrier: retrier}}
	there := other.Script("b", `[{"status": 429, "headers": [["Retry-After", "3600"]]}]`)
	_, err := fetch(client, bodiless("GET", server.Script("a", redirect(302, there))))
	stopOf(t, err, redial.StopWaitTooLong)
	_, err = fetch(client, bodiless("GET", server.Script("c", `[{}]`)))
	is(t, err, nil)
}

func TestAnErrorBehindA303DoesNotClearThePost(t *testing.T) {
	server := mock.Start(t)
	_, err := fetch(ownClient(nil), post(server.Script("a", redirect(303, server.Script("b", `[{"status": 404}]`)))))
	equal(t, "MayHaveRun", stopOf(t, err, redial.StopRejected).MayHaveRun, true)
	server.Arrivals("a", 1)
}

func TestNoClientLeavesHTTPS(t *testing.T) {
	plain := mock.Start(t)
	server := httptest.NewTLSServer(http.RedirectHandler(plain.Script("b", `[{}]`), http.StatusFound))
	defer server.Close()
	base := server.Client().Transport
	for _, client := range []*http.Client{clientOver(base), ownClient(base)} {
		_, err := fetch(client, bodiless("GET", server.URL))
		stopOf(t, err, redial.StopRejected)
	}
	plain.Arrivals("b", 0)
}

func TestAnotherOriginIsReachedThroughElsewhere(t *testing.T) {
	server, other := mock.Start(t), mock.Start(t)
	there := other.Script("b", `[{}]`)
	transport := &redial.Transport{Retrier: newRetrier(quick), Elsewhere: adding("Via: elsewhere", http.DefaultTransport)}
	resp := must(transport.Client().Get(server.Script("a", redirect(302, there))))
	resp.Body.Close()
	equal(t, "the response's URL", resp.Request.URL.String(), there)
	equal(t, "it came that way", slices.Contains(other.Arrivals("b", 1)[0].Headers, [2]string{"via", "elsewhere"}), true)
}

package redial_test

import (
	"fmt"
	"net/http"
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
		{"PUT", 301, false, "", redial.StopRejected}, // The client would make a GET of it.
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

func TestAClientsCheckRedirectIsObeyed(t *testing.T) {
	server, client := mock.Start(t), ownClient(nil)
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	_, err := fetch(client, bodiless("GET", server.Script("a", redirect(302, server.Script("b", `[{}]`)))))
	equal(t, "Status", stopOf(t, err, redial.StopRejected).Status, 302)
	server.Arrivals("b", 0)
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

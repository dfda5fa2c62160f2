package redial_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"redial"
)

func ExampleNewClient() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"_tag":"FetchCaptureTimeout"}`, http.StatusGatewayTimeout)
	}))
	defer server.Close()

	retrier, err := redial.NewRetrier(redial.ExpandPolicy())
	if err != nil {
		log.Fatal(err)
	}
	resp, err := redial.NewClient(retrier).Post(server.URL, "application/json", nil)
	if err == nil {
		defer resp.Body.Close()
		err = redial.CheckResponse(resp)
	}
	var stop *redial.Stop
	if errors.As(err, &stop) {
		fmt.Println(stop.Reason, stop.Tag, stop.Attempts, stop.MayHaveRun)
	}
	// Output: outcome_unknown FetchCaptureTimeout 1 true
}

func ExamplePolicy_Decide() {
	policy, err := redial.ParsePolicy([]byte(`{"extends": "http", "hint_spread": 0}`))
	if err != nil {
		log.Fatal(err)
	}
	reply := redial.Reply{Status: 429, Header: http.Header{"Retry-After": {"7"}}}
	decision, err := policy.Decide(reply, redial.Situation{Attempt: 1, Now: time.Now()})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(decision.Kind, decision.Delay, decision.Reason)
	// Output: wait 7s hint
}

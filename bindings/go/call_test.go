package redial_test

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"redial"
)

func retryAfter(status int, seconds string) redial.Reply {
	return redial.Reply{Status: status, Header: http.Header{"Retry-After": {seconds}}}
}

func TestTheStepsOfAnAttempt(t *testing.T) {
	call := must(newRetrier(`{}`).NewCall(redial.Options{AttemptTimeout: time.Minute}, noon))
	equal(t, "the step", must(call.Poll(noon)), redial.Step{Kind: redial.StepSend, Attempt: 1, Timeout: time.Minute, ShortTimeout: true, BodyIdle: time.Minute})

	call = inFlight(t, newRetrier(`{}`), noon)
	for _, want := range []redial.Step{
		{Elapsed: 149 * time.Second, Delay: time.Second, Phase: redial.PhaseCapture},
		{Elapsed: 150 * time.Second, Delay: 5 * time.Second, Phase: redial.PhaseClassification},
		{Elapsed: 155 * time.Second, Delay: 25 * time.Second, Phase: redial.PhaseDelivery},
	} {
		want.Kind, want.Attempt = redial.StepInFlight, 1
		equal(t, "the step", must(call.Poll(noon.Add(want.Elapsed))), want)
	}
	stop := stopOf(t, must(call.Poll(noon.Add(180*time.Second))).Stop, redial.StopOutcomeUnknown)
	equal(t, "Failure", stop.Failure, redial.FailureTimedOut)
	equal(t, "Timeout", stop.Timeout(), true)
}

func TestARefusedReplyChangesNothing(t *testing.T) {
	call, ok := inFlight(t, newRetrier(`{}`), noon), redial.Reply{Status: 200}
	for _, attempt := range []int{math.MinInt + 1, -1, 0, 2, math.MaxInt} {
		is(t, call.Handle(attempt, ok, noon), redial.ErrNotInFlight)
	}
	for _, status := range []int{math.MinInt + 200, 0, 100} {
		is(t, call.Handle(1, redial.Reply{Status: status}, noon), redial.ErrNotFinal)
	}
	if call.Handle(1, redial.Reply{Failure: 99}, noon) == nil {
		t.Error("an unknown failure was taken")
	}
	is(t, call.Handle(1, ok, noon), nil)
	equal(t, "the step", must(call.Poll(noon)).Kind, redial.StepDone)
}

func TestAHeaderValueCannotPassForAHeader(t *testing.T) {
	reply := redial.Reply{Status: 503, Header: http.Header{"X-Note": {"a\r\nRetry-After: 999"}}}
	equal(t, "the step", stepAfter(t, newRetrier(`{}`), reply).Kind, redial.StepWait)
}

func TestAnEndlessHintDoesNotOverflow(t *testing.T) {
	stop := stepAfter(t, newRetrier(`{}`), retryAfter(503, strings.Repeat("9", 30))).Stop
	equal(t, "RetryIn", stopOf(t, stop, redial.StopWaitTooLong).RetryIn, math.MaxInt64)
}

func TestAStopMatchesItsReasonAlone(t *testing.T) {
	body := []byte(`{"_tag":"Bad\u001b[2J","echo":"secret"}`)
	err := fmt.Errorf("fetch: %w", stepAfter(t, newRetrier(`{}`), redial.Reply{Status: 400, Body: body}).Stop)
	stop := stopOf(t, err, redial.StopRejected)
	equal(t, "another reason matches", errors.Is(err, redial.StopDeadline), false)
	equal(t, "Retryable", stop.Retryable, false)
	equal(t, "Status", stop.Status, 400)
	equal(t, "Tag", stop.Tag, "Bad\x1b[2J")
	for _, text := range []string{fmt.Sprintf("%+v", stop), redial.Printable(stop.Tag)} {
		if !strings.Contains(text, "Bad") || strings.Contains(text, "\x1b") || strings.Contains(text, "secret") {
			t.Errorf("unfit for a log: %q", text)
		}
	}
}

func TestNames(t *testing.T) {
	names := fmt.Sprintln(redial.StepInFlight, redial.WaitRateLimit, redial.PhaseDelivery,
		redial.FailureNotSent, redial.StopCircuitOpen, redial.StepKind(98), redial.StopReason(99))
	equal(t, "the names", names, "in_flight rate_limit delivery not_sent circuit_open 98 99\n")
	equal(t, "dots in the version", strings.Count(redial.Version(), "."), 2)
}

func TestForRequest(t *testing.T) {
	for _, test := range []struct {
		req         http.Request
		given, want redial.Idempotency
	}{
		{req: http.Request{}, want: redial.Idempotent},
		{req: http.Request{Method: "POST"}, want: redial.NotIdempotent},
		{req: http.Request{Method: "\xff"}, want: redial.NotIdempotent},
		{req: http.Request{Method: "POST", Header: http.Header{"X-Idempotency-Key": {"7"}}}, want: redial.Idempotent},
		{req: http.Request{Method: "POST"}, given: redial.Idempotent, want: redial.Idempotent},
		{req: http.Request{Method: "GET"}, given: redial.NotIdempotent, want: redial.NotIdempotent},
	} {
		got := redial.Options{Idempotency: test.given}.ForRequest(&test.req).Idempotency
		equal(t, fmt.Sprintf("%q %v, given %d", test.req.Method, test.req.Header, test.given), got, test.want)
	}
}

func TestABadPolicyNamesItsCause(t *testing.T) {
	errorOf := func(_ *redial.Policy, err error) error { return err }
	for cause, err := range map[string]error{
		"github":       errorOf(redial.BuiltinPolicy("nope")),
		"openai":       errorOf(redial.BuiltinPolicy("expand\x00more")),
		"max_attempts": errorOf(redial.ParsePolicy([]byte(`{"max_attempts": 0}`))),
		"column 10":    errorOf(redial.ParsePolicy([]byte("{\"tag\": \"\xff\"}"))),
		"EOF":          errorOf(redial.ParsePolicy(nil)),
	} {
		is(t, err, redial.ErrPolicy)
		if !strings.Contains(err.Error(), cause) {
			t.Errorf("%q lacks %q", err, cause)
		}
	}
}

func TestDecide(t *testing.T) {
	policy := must(redial.ParsePolicy([]byte(`{"hint_spread": 0}`)))
	decide := func(reply redial.Reply, situation redial.Situation) redial.Decision {
		return must(policy.Decide(reply, situation))
	}
	first := redial.Situation{Attempt: 1, Now: noon}
	equal(t, "200", decide(redial.Reply{Status: 200}, first), redial.Decision{Kind: redial.StepDone})
	equal(t, "429", decide(retryAfter(429, "Sun, 15 Mar 2026 12:00:07 GMT"), first),
		redial.Decision{Kind: redial.StepWait, Delay: 7 * time.Second, Reason: redial.WaitHint, Throttle: true})

	lost := decide(redial.Reply{Failure: redial.FailureInterrupted}, redial.Situation{Attempt: 1, Sent: noon, Now: noon.Add(time.Minute)})
	equal(t, "MayHaveRun", lost.MayHaveRun, true)
	equal(t, "RetryIn", stopOf(t, lost.Stop, redial.StopOutcomeUnknown).RetryIn, 95*time.Second)

	late := redial.Situation{Attempt: 1, Options: redial.Options{Deadline: 2 * time.Minute, MinAttempt: time.Minute}, Started: noon, Now: noon.Add(time.Minute)}
	stopOf(t, decide(redial.Reply{Status: 503}, late).Stop, redial.StopDeadline)

	for _, situation := range []redial.Situation{{Attempt: 2, MayHaveRun: true}, {Attempt: 2, Redirected: 303}} {
		equal(t, "MayHaveRun", decide(redial.Reply{Status: 404}, situation).Stop.MayHaveRun, true)
	}
	_, err := policy.Decide(redial.Reply{Status: 200}, redial.Situation{})
	is(t, err, redial.ErrNotInFlight)
}

func TestDecideDefaultsToTheRealClockAndAFreshSeed(t *testing.T) {
	policy := must(redial.BuiltinPolicy("expand"))
	inADay := time.Now().Add(24 * time.Hour).UTC().Format(http.TimeFormat)
	stop := must(policy.Decide(retryAfter(503, inADay), redial.Situation{Attempt: 1})).Stop
	equal(t, "RetryIn", stopOf(t, stop, redial.StopWaitTooLong).RetryIn.Round(time.Hour), 24*time.Hour)

	varies := func(seed uint64) bool {
		delays := map[time.Duration]bool{}
		for range 5 {
			delays[must(policy.Decide(redial.Reply{Status: 503}, redial.Situation{Attempt: 1, Seed: seed})).Delay] = true
		}
		return len(delays) > 1
	}
	equal(t, "the delay varies with no seed", varies(0), true)
	equal(t, "the delay varies with a seed", varies(7), false)
}

func TestEachBuiltinPolicyHasAConstructor(t *testing.T) {
	constructors := map[string]func() *redial.Policy{
		"anthropic": redial.AnthropicPolicy, "expand": redial.ExpandPolicy, "github": redial.GitHubPolicy,
		"google": redial.GooglePolicy, "http": redial.HTTPPolicy, "openai": redial.OpenAIPolicy, "stripe": redial.StripePolicy,
	}
	equal(t, "policies", len(redial.BuiltinPolicies()), len(constructors))
	for _, name := range redial.BuiltinPolicies() {
		document := must(must(redial.BuiltinPolicy(name)).MarshalJSON())
		equal(t, name, string(must(constructors[name]().MarshalJSON())), string(document))
	}
}

func TestASuccessNeedsItsBodyOnlyWhereARuleAsks(t *testing.T) {
	policy := redial.GitHubPolicy()
	needs := func(path string, status int, body string) bool {
		options := must(redial.Options{}.Describe(policy, redial.Request{Method: "POST", URL: path}))
		header := http.Header{"Content-Type": {"application/json"}}
		return policy.NeedsBody(options, redial.Reply{Status: status, Header: header, Body: []byte(body)})
	}
	equal(t, "an error", needs("/user", 403, ""), true)
	equal(t, "a success", needs("/user", 200, ""), false)
	equal(t, "part of a GraphQL answer", needs("/graphql", 200, `{"errors": [`), true)
	equal(t, "all of it", needs("/graphql", 200, `{"errors": []}`), false)
}

package redial_test

import (
	"strings"
	"testing"
	"time"

	"redial"
)

func TestUsage(t *testing.T) {
	retrier := newRetrier(`{}`)
	is(t, retrier.SetMonthCount(500, noon), nil)
	stepAfter(t, retrier, retryAfter(429, "30"))
	want := redial.Usage{
		Sends: 1, Throttles: 1, PausedFor: 30 * time.Second, HeldBy: redial.WaitPause,
		Room: 59, HasRateLimit: true,
		MonthCount: 501, MonthLimit: 10_000, HasQuota: true,
		Tokens: 100, HasBudget: true,
	}
	equal(t, "paused", must(retrier.Usage(noon)), want)

	is(t, retrier.LiftPause(), nil)
	want.PausedFor, want.HeldBy = 0, 0
	equal(t, "lifted", must(retrier.Usage(noon)), want)
}

func TestUsageWithABreakerAndNoOtherLimit(t *testing.T) {
	retrier := newRetrier(`{"extends": "http", "retry_budget": null, "breaker": {"failures": 1, "open_ms": 30000}}`)
	stepAfter(t, retrier, redial.Reply{Status: 500})
	equal(t, "usage", must(retrier.Usage(noon)), redial.Usage{Sends: 1, MonthCount: 1, BreakerOpenFor: 30 * time.Second})
}

func TestTheLimitHoldsAcrossARestart(t *testing.T) {
	retrier := newRetrier(`{}`)
	for range 60 {
		inFlight(t, retrier, noon)
	}
	saved, later := must(retrier.Save(noon)), noon.Add(30*time.Second)
	call := must(must(redial.RestoreRetrier(nil, saved, later)).NewCall(redial.Options{}, later))
	const wait = 30_600 * time.Millisecond
	equal(t, "the step", must(call.Poll(later)),
		redial.Step{Kind: redial.StepWait, Reason: redial.WaitRateLimit, Delay: wait, Expected: wait, IsNew: true})
}

func TestABadStateNamesItsCause(t *testing.T) {
	for _, test := range []struct {
		saved, cause string
		want         error
	}{
		{"", "EOF", redial.ErrStateDamaged},
		{`{"version": 1}`, "saved_at_ms", redial.ErrStateDamaged},
		{`{"version": 27}`, "27", redial.ErrStateNewer},
	} {
		_, err := redial.RestoreRetrier(nil, []byte(test.saved), noon)
		is(t, err, test.want)
		if !strings.Contains(err.Error(), test.cause) {
			t.Errorf("%q lacks %q", err, test.cause)
		}
	}
}

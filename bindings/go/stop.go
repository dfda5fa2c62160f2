package redial

import (
	"errors"
	"time"

	"redial/internal/abi"
)

// A Stop is the end of a call that was not done. [errors.Is] matches it with its Reason and its Err.
type Stop struct {
	Reason StopReason
	// HeldBy is the limit that would have made the call wait too long, or zero.
	HeldBy WaitReason
	// Retryable says that a deliberate retry makes sense: always, but for StopRejected.
	Retryable bool
	// RetryIn is the least time to leave before one, if HasRetryIn.
	RetryIn    time.Duration
	HasRetryIn bool
	// MayHaveRun says that an attempt may have run on the server, so a retry could do its work twice.
	MayHaveRun bool
	// ForbidsRetry says that a retry loop above must not send it again: redial has, or it may have run.
	ForbidsRetry bool
	// Attempts is how many sends were made.
	Attempts int
	// CallID is that of the call's events.
	CallID uint64

	// Status, Tag and Body are of the last response that any attempt brought, or zero. Body has at
	// most MaxBody bytes. Tag and Body are the server's text: show them through [Printable].
	Status int
	Tag    string
	Body   []byte

	// Failure is how the last attempt failed, or zero.
	Failure Failure
	// Err is set by a [Transport]: the last attempt's own error, or why the request's context ended.
	Err error

	message string
}

// Error returns one sentence that a person can act on. It is safe to log.
func (s *Stop) Error() string {
	if s.Err == nil {
		return s.message
	}
	return s.message + "; cause: " + Printable(s.Err.Error())
}

// Is reports whether target is the stop's Reason.
func (s *Stop) Is(target error) bool { return target == s.Reason }

// Unwrap returns Err.
func (s *Stop) Unwrap() error { return s.Err }

// Timeout reports whether time ran out, for the call or its last attempt. [net/url.Error] asks.
func (s *Stop) Timeout() bool {
	var cause interface{ Timeout() bool }
	return s.Reason == StopDeadline || s.Failure == FailureTimedOut ||
		errors.As(s.Err, &cause) && cause.Timeout()
}

func newStop(stop *abi.Stop) *Stop {
	if stop == nil {
		return nil
	}
	return &Stop{
		Reason:       StopReason(stop.Reason),
		HeldBy:       WaitReason(stop.HeldBy),
		Retryable:    stop.Retryable,
		RetryIn:      duration(stop.RetryInNs),
		HasRetryIn:   stop.HasRetryIn,
		MayHaveRun:   stop.MayHaveRun,
		ForbidsRetry: stop.ForbidsRetry,
		Attempts:     int(stop.Attempts),
		CallID:       stop.CallId,
		Status:       int(stop.Status),
		Tag:          stop.Tag,
		Body:         []byte(stop.Body),
		Failure:      Failure(stop.Failure),
		message:      stop.Message,
	}
}

// A StopReason is why a call stopped. It is an error, so that this works:
//
//	errors.Is(err, redial.StopOutcomeUnknown)
//
// Later releases may add reasons.
type StopReason int32

const (
	// StopRejected means that the same request would fail again.
	StopRejected StopReason = abi.StopRejected
	// StopOutcomeUnknown means that the request may have run. Send it again only on purpose.
	StopOutcomeUnknown StopReason = abi.StopOutcomeUnknown
	// StopAttemptsExhausted means that the most sends allowed have been made.
	StopAttemptsExhausted StopReason = abi.StopAttemptsExhausted
	// StopDeadline means that the call's deadline leaves no time for another attempt.
	StopDeadline StopReason = abi.StopDeadline
	// StopWaitTooLong means that the wait would be longer than max_wait_ms or MaxQueue allows.
	StopWaitTooLong StopReason = abi.StopWaitTooLong
	// StopBudgetExhausted means that the key's retry budget is spent.
	StopBudgetExhausted StopReason = abi.StopBudgetExhausted
	// StopQuotaExhausted means that the month's or the account's allowance is spent.
	StopQuotaExhausted StopReason = abi.StopQuotaExhausted
	// StopCircuitOpen means that the breaker is open.
	StopCircuitOpen StopReason = abi.StopCircuitOpen
	// StopCancelled means that the caller gave up.
	StopCancelled StopReason = abi.StopCancelled
)

// String returns the name in JSON and logs, such as "outcome_unknown".
func (r StopReason) String() string { return nameOf(r, abi.StopReasonName) }

// Error returns the same as String.
func (r StopReason) Error() string { return r.String() }

package redial

// #include <redial.h>
import "C"

import (
	"errors"
	"time"
	"unsafe"
)

// A Stop is the end of a call that was not done. [errors.Is] matches it with its Reason and its Err.
type Stop struct {
	Reason StopReason
	// Retryable says that a deliberate retry makes sense: always, but for StopRejected.
	Retryable bool
	// RetryIn is the least time to leave before one, if HasRetryIn.
	RetryIn    time.Duration
	HasRetryIn bool
	// MayHaveRun says that an attempt may have run on the server, so a retry could do its work twice.
	MayHaveRun bool
	// Attempts is how many sends were made.
	Attempts int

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

func takeStop(stop *C.redial_stop) *Stop {
	defer C.redial_stop_free(stop)
	return &Stop{
		Reason:     StopReason(stop.reason),
		Retryable:  bool(stop.retryable),
		RetryIn:    duration(stop.retry_in_ns),
		HasRetryIn: bool(stop.has_retry_in),
		MayHaveRun: bool(stop.may_have_run),
		Attempts:   int(stop.attempts),
		Status:     int(stop.status),
		Tag:        copyString(stop.tag),
		Body:       C.GoBytes(unsafe.Pointer(stop.body.data), C.int(stop.body.len)),
		Failure:    Failure(stop.failure),
		message:    C.GoString(stop.message),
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
	StopRejected StopReason = C.REDIAL_STOP_REJECTED
	// StopOutcomeUnknown means that the request may have run. Send it again only on purpose.
	StopOutcomeUnknown StopReason = C.REDIAL_STOP_OUTCOME_UNKNOWN
	// StopAttemptsExhausted means that the most sends allowed have been made.
	StopAttemptsExhausted StopReason = C.REDIAL_STOP_ATTEMPTS_EXHAUSTED
	// StopDeadline means that the call's deadline leaves no time for another attempt.
	StopDeadline StopReason = C.REDIAL_STOP_DEADLINE
	// StopWaitTooLong means that the wait would be longer than the policy's max_wait_ms.
	StopWaitTooLong StopReason = C.REDIAL_STOP_WAIT_TOO_LONG
	// StopBudgetExhausted means that the key's retry budget is spent.
	StopBudgetExhausted StopReason = C.REDIAL_STOP_BUDGET_EXHAUSTED
	// StopQuotaExhausted means that the month's or the account's allowance is spent.
	StopQuotaExhausted StopReason = C.REDIAL_STOP_QUOTA_EXHAUSTED
	// StopCircuitOpen means that the breaker is open.
	StopCircuitOpen StopReason = C.REDIAL_STOP_CIRCUIT_OPEN
	// StopCancelled means that the caller gave up.
	StopCancelled StopReason = C.REDIAL_STOP_CANCELLED
)

// String returns the name in JSON and logs, such as "outcome_unknown".
func (r StopReason) String() string {
	return nameOr(C.redial_stop_reason_name(C.redial_stop_reason(r)), int32(r))
}

// Error returns the same as String.
func (r StopReason) Error() string { return r.String() }

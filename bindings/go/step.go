package redial

// #include <redial.h>
import "C"

import (
	"strconv"
	"time"
)

// A Step is what a [Call] says to do next. Fields that don't apply to its Kind are zero.
type Step struct {
	Kind StepKind
	// Attempt is how many sends have been granted: for StepSend and StepInFlight, that attempt's number.
	Attempt int

	// Timeout is the time allowed for a StepSend.
	Timeout time.Duration
	// ShortTimeout says that it would run out before the server's own deadline, and abandon live work.
	ShortTimeout bool

	// Delay is the time until the next poll, for StepWait and StepInFlight.
	Delay time.Duration
	// Reason is why a StepWait waits.
	Reason WaitReason

	// Elapsed is the time since the send, for StepInFlight.
	Elapsed time.Duration
	// Phase is where the server is with it.
	Phase Phase

	// Stop is why the call ended, for StepStop.
	Stop *Stop
}

// A StepKind is what to do.
type StepKind int32

const (
	StepSend     StepKind = C.REDIAL_STEP_SEND      // send the request now, once, and hand in the reply
	StepWait     StepKind = C.REDIAL_STEP_WAIT      // wait for the delay
	StepInFlight StepKind = C.REDIAL_STEP_IN_FLIGHT // an attempt is out; only an event loop sees this
	StepDone     StepKind = C.REDIAL_STEP_DONE      // the last response is the answer
	StepStop     StepKind = C.REDIAL_STEP_STOP      // the call has ended without an answer
)

// String returns a name such as "send".
func (k StepKind) String() string {
	switch k {
	case StepSend:
		return "send"
	case StepWait:
		return "wait"
	case StepInFlight:
		return "in_flight"
	case StepDone:
		return "done"
	case StepStop:
		return "stop"
	}
	return strconv.Itoa(int(k))
}

// A WaitReason is why a call waits. Later releases may add reasons.
type WaitReason int32

const (
	WaitBackoff   WaitReason = C.REDIAL_WAIT_BACKOFF    // before a retry, for the policy's own time
	WaitHint      WaitReason = C.REDIAL_WAIT_HINT       // before a retry, for the time that the server asked
	WaitPause     WaitReason = C.REDIAL_WAIT_PAUSE      // a throttle has paused the whole key
	WaitRateLimit WaitReason = C.REDIAL_WAIT_RATE_LIMIT // for the call's turn under the rate limit
)

// String returns the name in JSON and logs, such as "rate_limit".
func (r WaitReason) String() string {
	return nameOr(C.redial_wait_reason_name(C.redial_wait_reason(r)), int32(r))
}

// A Phase is where the server is with an attempt. It is zero if the policy has no server_deadline.
type Phase int32

// The times are those of the "expand" policy.
const (
	PhaseCapture        Phase = C.REDIAL_PHASE_CAPTURE        // at work, before 150 s
	PhaseClassification Phase = C.REDIAL_PHASE_CLASSIFICATION // from 150 s; a result can still win
	PhaseDelivery       Phase = C.REDIAL_PHASE_DELIVERY       // from 155 s; only the answer's transit is left
)

// String returns the name in JSON and logs, such as "capture".
func (p Phase) String() string {
	return nameOr(C.redial_phase_name(C.redial_phase(p)), int32(p))
}

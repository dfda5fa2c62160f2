package redial

import (
	"strconv"
	"time"

	"redial/internal/abi"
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
	// BodyIdle is how long a read of the answer's body may wait. Timeout ends at the answer's head.
	BodyIdle time.Duration

	// Delay is the time until the next poll, for StepWait and StepInFlight.
	Delay time.Duration
	// Reason is why a StepWait waits.
	Reason WaitReason
	// Expected estimates the whole of a StepWait, which may take several polls.
	Expected time.Duration
	// IsNew says that the wait is not one that an earlier step gave. Log only those.
	IsNew bool

	// Elapsed is the time since the send, for StepInFlight.
	Elapsed time.Duration
	// Phase is where the server is with it.
	Phase Phase

	// HoldsSlot, for StepDone, says that calls in flight are capped. Keep the call until the body's
	// end, and use [Call.Reading].
	HoldsSlot bool
	// Charge is for [Retrier.CorrectCost], after StepDone.
	Charge Charge

	// Stop is why the call ended, for StepStop.
	Stop *Stop
}

func newStep(step *abi.Step, stop *Stop) Step {
	return Step{
		Kind:         StepKind(step.Kind),
		Attempt:      int(step.Attempt),
		Timeout:      duration(step.TimeoutNs),
		ShortTimeout: step.ShortTimeout,
		BodyIdle:     duration(step.BodyIdleNs),
		Delay:        duration(step.DelayNs),
		Reason:       WaitReason(step.WaitReason),
		Expected:     duration(step.ExpectedNs),
		IsNew:        step.IsNew,
		Elapsed:      duration(step.ElapsedNs),
		Phase:        Phase(step.Phase),
		HoldsSlot:    step.HoldsSlot,
		Charge:       Charge{step.Charge},
		Stop:         stop,
	}
}

// A StepKind is what to do.
type StepKind int32

const (
	StepSend     StepKind = abi.StepSend     // send the request now, once, and hand in the reply
	StepWait     StepKind = abi.StepWait     // wait for the delay, or for [Call.Woken]
	StepInFlight StepKind = abi.StepInFlight // an attempt is out; only an event loop sees this
	StepDone     StepKind = abi.StepDone     // the last response is the answer
	StepStop     StepKind = abi.StepStop     // the call has ended without an answer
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
	WaitBackoff   WaitReason = abi.WaitBackoff   // before a retry, for the policy's own time
	WaitHint      WaitReason = abi.WaitHint      // before a retry, for the time that the server asked
	WaitPause     WaitReason = abi.WaitPause     // a throttle has paused the key or the scope
	WaitRateLimit WaitReason = abi.WaitRateLimit // for the call's turn under the rate limit

	WaitConcurrency WaitReason = abi.WaitConcurrency // for a slot under max_in_flight
	WaitLearned     WaitReason = abi.WaitLearned     // under a limit that was learned from refusals
	WaitAdvertised  WaitReason = abi.WaitAdvertised  // under a limit that the server tells of
	WaitOutage      WaitReason = abi.WaitOutage      // for the server to come back
)

// String returns the name in JSON and logs, such as "rate_limit".
func (r WaitReason) String() string { return nameOf(r, abi.WaitReasonName) }

// A Phase is where the server is with an attempt. It is zero if the policy has no server_deadline.
type Phase int32

// The times are those of the "expand" policy.
const (
	PhaseCapture        Phase = abi.PhaseCapture        // at work, before 150 s
	PhaseClassification Phase = abi.PhaseClassification // from 150 s; a result can still win
	PhaseDelivery       Phase = abi.PhaseDelivery       // from 155 s; only the answer's transit is left
)

// String returns the name in JSON and logs, such as "capture".
func (p Phase) String() string { return nameOf(p, abi.PhaseName) }

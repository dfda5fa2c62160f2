package redial

import (
	"cmp"
	"math/rand/v2"
	"time"

	"redial/internal/abi"
)

// A Situation is where a call stands when a reply comes.
type Situation struct {
	Options Options
	// Attempt is the number of the attempt that the reply answers, from 1.
	Attempt int
	// Seed fixes the jitter, for tests. Zero means a fresh one.
	Seed uint64
	// Now is when the reply came. Zero means [time.Now].
	Now time.Time
	// Sent is when the attempt was sent. Zero means Now.
	Sent time.Time
	// Started is when the call started, and its deadline with it. Zero means Sent.
	Started time.Time
	// Redirected is the status of a redirect that the attempt followed, or zero.
	Redirected int
	// MayHaveRun says that an earlier attempt may have run.
	MayHaveRun bool
}

// A Decision is what to do about one reply. Fields that don't apply to its Kind are zero.
type Decision struct {
	// Kind is StepDone, StepWait (and then send again) or StepStop.
	Kind   StepKind
	Delay  time.Duration
	Reason WaitReason
	// Throttle says that other calls on the key should wait the delay out too.
	Throttle bool
	// MayHaveRun says that this attempt, which is not done, may have run on the server.
	MayHaveRun bool
	Stop       *Stop
}

// Decide says what to do about one reply, for a client that has its own loop. It keeps no state,
// so it applies and learns no limit.
//
// Attempt 0 gives [ErrNotInFlight], and a status under 200 [ErrNotFinal].
func (p *Policy) Decide(reply Reply, s Situation) (Decision, error) {
	if s.Now.IsZero() {
		s.Now = time.Now()
	}
	options := s.Options.toCore()
	situation := abi.Situation{
		Attempt:    uint32(saturate(s.Attempt)),
		Seed:       cmp.Or(s.Seed, rand.Uint64()),
		Started:    reading(cmp.Or(s.Started, s.Sent, s.Now)),
		Sent:       reading(cmp.Or(s.Sent, s.Now)),
		Now:        reading(s.Now),
		Redirected: saturate(s.Redirected),
		MayHaveRun: flagIf(s.MayHaveRun, 1),
	}
	var out abi.Decision
	var stop *abi.Stop
	text := borrowText()
	defer text.release()
	err := p.h.use(func(p corePolicy) error {
		if reply.Failure != 0 {
			return check(abi.DecideFailure(p.ptr, &options, &situation, int32(reply.Failure), &out, &stop))
		}
		return check(abi.DecideResponse(p.ptr, &options, &situation, saturate(reply.Status), text.header(reply.Header), reply.head(), &out, &stop))
	})
	return Decision{
		Kind:       StepKind(out.Kind),
		Delay:      duration(out.DelayNs),
		Reason:     WaitReason(out.WaitReason),
		Throttle:   out.Throttle,
		MayHaveRun: out.MayHaveRun,
		Stop:       newStop(stop),
	}, err
}

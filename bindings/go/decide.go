package redial

/*
#cgo noescape redial_decide_response
#cgo nocallback redial_decide_response
#cgo noescape redial_decide_failure
#cgo nocallback redial_decide_failure
#include <redial.h>
*/
import "C"

import (
	"cmp"
	"math/rand/v2"
	"time"
	"unsafe"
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
// so it applies no rate limit, monthly count, pause, budget or breaker.
//
// Attempt 0 gives [ErrNotInFlight], and a status under 200 [ErrNotFinal].
func (p *Policy) Decide(reply Reply, s Situation) (Decision, error) {
	if err := p.h.rlock(); err != nil {
		return Decision{}, err
	}
	defer p.h.runlock()
	if s.Now.IsZero() {
		s.Now = time.Now()
	}
	options := s.Options.toC()
	situation := C.redial_situation{
		size:    C.sizeof_redial_situation,
		attempt: C.uint32_t(saturate(s.Attempt)),
		seed:    C.uint64_t(cmp.Or(s.Seed, rand.Uint64())),
		started: reading(cmp.Or(s.Started, s.Sent, s.Now)),
		sent:    reading(cmp.Or(s.Sent, s.Now)),
		now:     reading(s.Now),
	}
	out := C.redial_decision{size: C.sizeof_redial_decision}
	var stop *C.redial_stop
	var code C.redial_result
	if reply.Failure != 0 {
		code = C.redial_decide_failure(p.h.ptr, &options, &situation,
			C.redial_failure(reply.Failure), &out, &stop)
	} else {
		var buffer headerBuffer
		lines, body := appendHeader(buffer[:0], reply.Header), indexable(reply.Body)
		code = C.redial_decide_response(p.h.ptr, &options, &situation,
			C.int32_t(saturate(reply.Status)), sliceData(lines), C.size_t(len(lines)),
			unsafe.Pointer(&body[0]), C.size_t(len(reply.Body)), &out, &stop)
	}
	if err := check(code); err != nil {
		return Decision{}, err
	}
	decision := Decision{
		Kind:       StepKind(out.kind),
		Delay:      duration(out.delay_ns),
		Reason:     WaitReason(out.wait_reason),
		Throttle:   bool(out.throttle),
		MayHaveRun: bool(out.may_have_run),
	}
	if stop != nil {
		decision.Stop = takeStop(stop)
	}
	return decision, nil
}

package redial

/*
#cgo noescape redial_options_for_request
#cgo nocallback redial_options_for_request
#include <redial.h>
*/
import "C"

import (
	"cmp"
	"net/http"
	"time"
)

// Idempotency says whether sending a request twice is harmless. Only then is it sent again after
// an attempt that may have run.
//
// The zero value leaves it to [Options.ForRequest], which a [Transport] calls. Otherwise it counts
// as NotIdempotent.
type Idempotency int

// What the caller knows of a request.
const (
	Idempotent Idempotency = iota + 1
	NotIdempotent
)

// Options are what one call does differently from its policy. A zero field keeps the policy's
// setting, and a negative duration stands for no time at all.
type Options struct {
	Idempotency    Idempotency
	MaxAttempts    int           // the most sends in all; the first is always allowed
	Deadline       time.Duration // for the whole call from its start, waits included
	AttemptTimeout time.Duration // for each attempt
	MinAttempt     time.Duration // the least of the deadline that a wait must leave
}

// ForRequest returns the options with Idempotency worked out from the request, unless it is set.
//
// GET, HEAD, OPTIONS, PUT and DELETE are idempotent, and so is a request with an Idempotency-Key
// or X-Idempotency-Key that is not blank.
func (o Options) ForRequest(req *http.Request) Options {
	var buffer headerBuffer
	lines := appendHeader(buffer[:0], req.Header)
	method := cmp.Or(req.Method, http.MethodGet)
	options := o.toC()
	// A method that is not UTF-8 is refused, and leaves the flags as they were.
	C.redial_options_for_request(&options,
		stringData(method), C.size_t(len(method)), sliceData(lines), C.size_t(len(lines)))
	o.Idempotency = NotIdempotent
	if options.flags&C.REDIAL_OPTION_IDEMPOTENT != 0 {
		o.Idempotency = Idempotent
	}
	return o
}

// given keeps a duration of zero from being taken for an option that is not set.
func given(d time.Duration) time.Duration {
	return cmp.Or(d, -1)
}

func (o Options) toC() C.redial_options {
	return C.redial_options{
		size: C.sizeof_redial_options,
		flags: flagIf(o.Idempotency == Idempotent, C.REDIAL_OPTION_IDEMPOTENT) |
			flagIf(o.Idempotency == NotIdempotent, C.REDIAL_OPTION_NOT_IDEMPOTENT) |
			flagIf(o.MaxAttempts != 0, C.REDIAL_OPTION_MAX_ATTEMPTS) |
			flagIf(o.Deadline != 0, C.REDIAL_OPTION_DEADLINE) |
			flagIf(o.AttemptTimeout != 0, C.REDIAL_OPTION_ATTEMPT_TIMEOUT) |
			flagIf(o.MinAttempt != 0, C.REDIAL_OPTION_MIN_ATTEMPT),
		max_attempts:       C.uint32_t(saturate(o.MaxAttempts)),
		deadline_ns:        nanos(o.Deadline),
		attempt_timeout_ns: nanos(o.AttemptTimeout),
		min_attempt_ns:     nanos(o.MinAttempt),
	}
}

func flagIf(set bool, flag C.uint32_t) C.uint32_t {
	if set {
		return flag
	}
	return 0
}

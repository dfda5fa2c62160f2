package redial

import (
	"cmp"
	"math"
	"net/http"
	"time"

	"redial/internal/abi"
)

// Idempotency says whether sending a request twice is harmless. Only then is it sent again after
// an attempt that may have run.
//
// The zero value leaves it to [Options.Describe], as a [Transport] does. Otherwise it counts as
// NotIdempotent.
type Idempotency int

// What the caller knows of a request.
const (
	Idempotent Idempotency = iota + 1
	NotIdempotent
)

// Options are what one call does differently from its policy. A zero field keeps the policy's
// setting, and a negative duration or cost stands for none at all.
type Options struct {
	Idempotency    Idempotency
	MaxAttempts    int           // the most sends in all; the first is always allowed
	Deadline       time.Duration // for the whole call from its start, waits included
	AttemptTimeout time.Duration // for each attempt
	MinAttempt     time.Duration // the least of the deadline that a wait must leave
	MaxQueue       time.Duration // the longest wait in the key's queue, in all; see [NoQueue]
	Priority       int           // of calls that wait, the higher goes first
	Cost           int64         // in the unit of a cost limit, such as tokens

	// Key names the API key that the request is sent with, such as a tenant, and Scope what a
	// refusal holds back, in place of the policy's origin or model. Only a hash of each is kept.
	Key, Scope string

	// What Describe found.
	scope, routes uint64
	described     abi.Description
	writeFlag     uint32
}

// NoQueue is the MaxQueue of a call that must be sent now or stop, as a max_queue_ms of 0 is in a
// policy. Past its MaxQueue, a call stops with [StopWaitTooLong] and the limit in HeldBy.
const NoQueue time.Duration = -1

// A Request is what a policy looks at, to tell requests apart.
type Request struct {
	Method string
	URL    string // whole, or only a path
	Header http.Header
	Body   []byte
}

// Describe returns the options with what the policy makes of the request: whether it is
// idempotent, its scope, its estimated cost and which rules fit it. It leaves what is set.
func (o Options) Describe(policy *Policy, req Request) (Options, error) {
	text, core := borrowText(), o.toCore()
	defer text.release()
	err := policy.h.use(func(p corePolicy) error {
		return check(abi.OptionsDescribe(&core, p.ptr, req.Method, req.URL, text.header(req.Header), req.Body))
	})
	if err == nil {
		o.Idempotency, o.scope, o.routes = idempotency(core), core.Scope, core.Routes
		o.described, o.writeFlag = core.Described, core.Flags&abi.OptionWrite
		o.Cost = cmp.Or(o.Cost, int64(min(core.Cost, math.MaxInt64)))
	}
	return o, err
}

// ForRequest returns the options with Idempotency worked out from the request, unless it is set.
// Unlike [Options.Describe], it knows no policy.
//
// GET, HEAD, OPTIONS, PUT and DELETE are idempotent, and so is a request with an Idempotency-Key
// or X-Idempotency-Key that is not blank.
func (o Options) ForRequest(req *http.Request) Options {
	text, core := borrowText(), o.toCore()
	defer text.release()
	// A method that is not UTF-8 is refused, and leaves the flags as they were.
	abi.OptionsForRequest(&core, methodOf(req), text.header(req.Header))
	o.Idempotency = idempotency(core)
	return o
}

func methodOf(req *http.Request) string { return cmp.Or(req.Method, http.MethodGet) }

func idempotency(core abi.Options) Idempotency {
	if core.Flags&abi.OptionIdempotent != 0 {
		return Idempotent
	}
	return NotIdempotent
}

// given keeps a duration of zero from being taken for an option that is not set.
func given(d time.Duration) time.Duration { return cmp.Or(d, -1) }

func (o Options) toCore() abi.Options {
	return abi.Options{
		Flags: o.writeFlag |
			flagIf(o.Idempotency == Idempotent, abi.OptionIdempotent) |
			flagIf(o.Idempotency == NotIdempotent, abi.OptionNotIdempotent) |
			flagIf(o.MaxAttempts != 0, abi.OptionMaxAttempts) |
			flagIf(o.Deadline != 0, abi.OptionDeadline) |
			flagIf(o.AttemptTimeout != 0, abi.OptionAttemptTimeout) |
			flagIf(o.MinAttempt != 0, abi.OptionMinAttempt) |
			flagIf(o.MaxQueue != 0, abi.OptionMaxQueue) |
			flagIf(o.Cost != 0, abi.OptionCost),
		MaxAttempts:      uint32(saturate(o.MaxAttempts)),
		DeadlineNs:       nanos(o.Deadline),
		AttemptTimeoutNs: nanos(o.AttemptTimeout),
		MinAttemptNs:     nanos(o.MinAttempt),
		MaxQueueNs:       nanos(o.MaxQueue),
		Priority:         int32(min(max(o.Priority, math.MinInt32), math.MaxInt32)),
		Cost:             uint64(max(o.Cost, 0)),
		Key:              label(o.Key),
		Scope:            cmp.Or(label(o.Scope), o.scope),
		Routes:           o.routes,
		Described:        o.described,
	}
}

func label(name string) uint64 {
	if name == "" {
		return 0
	}
	return abi.Label(name)
}

package redial

// #include <redial.h>
import "C"

import (
	"math/rand/v2"
	"time"
)

// A Retrier holds what all calls on one API key share: rate limit, monthly count, pause, retry
// budget and breaker. Make one for each key. It is never given the key itself.
type Retrier struct {
	h handle[*C.redial_retrier]
	// The policy's deadline, which a context's may shorten but not lengthen.
	deadline time.Duration
}

// NewRetrier makes a retrier for an idle key. A nil policy means the built-in "expand".
func NewRetrier(policy *Policy) (*Retrier, error) {
	return NewSeededRetrier(policy, rand.Uint64())
}

// NewSeededRetrier is like [NewRetrier], but the seed fixes every jittered wait. It is for tests:
// processes with one seed retry in step.
func NewSeededRetrier(policy *Policy, seed uint64) (*Retrier, error) {
	return makeRetrier(policy, func(policy *C.redial_policy, out **C.redial_retrier) error {
		return check(C.redial_retrier_new(policy, C.uint64_t(seed), out))
	})
}

// RestoreRetrier makes a retrier that goes on from what [Retrier.Save] wrote, under the same policy
// or another. A nil policy means the built-in "expand".
//
// For a document that it can't read, the error wraps [ErrStateDamaged] or [ErrStateNewer].
func RestoreRetrier(policy *Policy, saved []byte, now time.Time) (*Retrier, error) {
	return makeRetrier(policy, func(policy *C.redial_policy, out **C.redial_retrier) error {
		var why C.redial_text
		code := C.redial_retrier_restore(policy, C.uint64_t(rand.Uint64()),
			sliceData(saved), C.size_t(len(saved)), reading(now), out, &why)
		return explain(check(code), &why)
	})
}

func makeRetrier(policy *Policy, create func(*C.redial_policy, **C.redial_retrier) error) (*Retrier, error) {
	if policy == nil {
		var err error
		if policy, err = BuiltinPolicy("expand"); err != nil {
			return nil, err
		}
		defer policy.Close()
	}
	deadline, err := policy.deadline()
	if err != nil {
		return nil, err
	}
	if err := policy.h.rlock(); err != nil {
		return nil, err
	}
	defer policy.h.runlock()
	var ptr *C.redial_retrier
	if err := create(policy.h.ptr, &ptr); err != nil {
		return nil, err
	}
	r := &Retrier{deadline: deadline}
	r.h.own(ptr, freeRetrier)
	return r, nil
}

func freeRetrier(ptr *C.redial_retrier) { C.redial_retrier_free(ptr) }

// Save writes the recent sends, the month's count, the pause and the budget as a JSON document.
func (r *Retrier) Save(now time.Time) ([]byte, error) {
	if err := r.h.rlock(); err != nil {
		return nil, err
	}
	defer r.h.runlock()
	var out C.redial_text
	if err := check(C.redial_retrier_save(r.h.ptr, reading(now), &out)); err != nil {
		return nil, err
	}
	return []byte(takeText(&out)), nil
}

// Usage is a key's counters and limits at one instant.
type Usage struct {
	Sends     uint64 // granted since the retrier was made
	Retries   uint64 // sends that were not a call's first
	Throttles uint64 // replies that were throttles
	Waiting   uint64 // calls in the rate limit's queue

	Room         uint64 // how many sends the rate limit has room for, if HasRateLimit
	HasRateLimit bool

	MonthCount uint64 // sends in this UTC month
	MonthLimit uint64 // the policy's quota.per_month, if HasQuota
	HasQuota   bool

	Tokens    float64 // in the retry budget, if HasBudget
	HasBudget bool

	PausedFor      time.Duration // what is left of the key's pause, or zero
	BreakerOpenFor time.Duration // how long the breaker will stop calls, or zero
}

// Usage reads the key's counters and limits.
func (r *Retrier) Usage(now time.Time) (Usage, error) {
	if err := r.h.rlock(); err != nil {
		return Usage{}, err
	}
	defer r.h.runlock()
	out := C.redial_usage{size: C.sizeof_redial_usage}
	if err := check(C.redial_retrier_usage(r.h.ptr, reading(now), &out)); err != nil {
		return Usage{}, err
	}
	return Usage{
		Sends:          uint64(out.sends),
		Retries:        uint64(out.retries),
		Throttles:      uint64(out.throttles),
		Waiting:        uint64(out.waiting),
		Room:           uint64(out.room),
		HasRateLimit:   bool(out.has_room),
		MonthCount:     uint64(out.month_count),
		MonthLimit:     uint64(out.month_limit),
		HasQuota:       bool(out.has_month_limit),
		Tokens:         float64(out.tokens),
		HasBudget:      bool(out.has_tokens),
		PausedFor:      duration(out.paused_for_ns),
		BreakerOpenFor: duration(out.breaker_open_for_ns),
	}, nil
}

// SetMonthCount sets this month's count, from the API's own usage figures for instance.
func (r *Retrier) SetMonthCount(count uint64, now time.Time) error {
	if err := r.h.rlock(); err != nil {
		return err
	}
	defer r.h.runlock()
	return check(C.redial_retrier_set_month_count(r.h.ptr, C.uint64_t(count), reading(now)))
}

// LiftPause ends the key's pause, after an upgrade of the plan for instance.
func (r *Retrier) LiftPause() error {
	if err := r.h.rlock(); err != nil {
		return err
	}
	defer r.h.runlock()
	return check(C.redial_retrier_lift_pause(r.h.ptr))
}

// Close frees the retrier. Calls that have started go on working. It always returns nil, and may
// be called again.
func (r *Retrier) Close() error {
	r.h.close(freeRetrier)
	return nil
}

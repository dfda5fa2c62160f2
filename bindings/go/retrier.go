package redial

import (
	"math"
	"math/rand/v2"
	"time"

	"redial/internal/abi"
)

// A Retrier holds what all calls on one API key share: its queue, its limits and what has been
// learned of the server's. Make one for each key, or name each call's key in [Options]. It is never
// given the key itself.
type Retrier struct {
	h handle[*coreRetrier]
}

type coreRetrier struct {
	ptr   abi.Retrier
	wakes *wakes

	policy      abi.Policy
	deadline    time.Duration // the policy's, in the manner of Options.Deadline
	readsBodies bool          // the policy reads the body of some requests
}

func (r *coreRetrier) free() {
	abi.PolicyFree(r.policy)
	abi.RetrierFree(r.ptr)
}

func ownRetrier(ptr abi.Retrier, wakes *wakes) *Retrier {
	core := &coreRetrier{ptr: ptr, wakes: wakes}
	abi.RetrierPolicy(ptr, &core.policy)
	if deadline := abi.PolicyDeadlineNs(core.policy); deadline != math.MaxUint64 {
		core.deadline = given(duration(deadline))
	}
	core.readsBodies = abi.PolicyReadsRequestBody(core.policy, "", "")
	r := new(Retrier)
	r.h.own(core)
	return r
}

// NewRetrier makes a retrier for an idle key. A nil policy means the built-in "expand".
func NewRetrier(policy *Policy) (*Retrier, error) {
	return NewSeededRetrier(policy, rand.Uint64())
}

// NewSeededRetrier is like [NewRetrier], but the seed fixes every jittered wait. It is for tests:
// processes with one seed retry in step.
func NewSeededRetrier(policy *Policy, seed uint64) (*Retrier, error) {
	return makeRetrier(policy, func(policy abi.Policy, out *abi.Retrier) error {
		return check(abi.RetrierNew(policy, seed, out))
	})
}

// RestoreRetrier makes a retrier that goes on from what [Retrier.Save] wrote, under the same policy
// or another. A nil policy means the built-in "expand".
//
// For a document that it can't read, the error wraps [ErrStateDamaged] or [ErrStateNewer].
func RestoreRetrier(policy *Policy, saved []byte, now time.Time) (*Retrier, error) {
	return makeRetrier(policy, func(policy abi.Policy, out *abi.Retrier) error {
		var why string
		code := abi.RetrierRestore(policy, rand.Uint64(), string(saved), reading(now), out, &why)
		return explain(check(code), why)
	})
}

func makeRetrier(policy *Policy, create func(abi.Policy, *abi.Retrier) error) (*Retrier, error) {
	if policy == nil {
		policy = ExpandPolicy()
		defer policy.Close()
	}
	var ptr abi.Retrier
	if err := policy.h.use(func(p corePolicy) error { return create(p.ptr, &ptr) }); err != nil {
		return nil, err
	}
	return ownRetrier(ptr, new(wakes)), nil
}

// use runs a function of the core, and wakes the calls that it has let go.
func (r *Retrier) use(function func(abi.Retrier) int32) error {
	return r.h.use(func(r *coreRetrier) error {
		defer r.passOnWakes()
		return check(function(r.ptr))
	})
}

// Key returns the retrier of the calls whose [Options] have this Key, for its usage or its limits.
func (r *Retrier) Key(name string) (*Retrier, error) {
	var key abi.Retrier
	if err := r.use(func(ptr abi.Retrier) int32 { return abi.RetrierKey(ptr, label(name), &key) }); err != nil {
		return nil, err
	}
	return ownRetrier(key, r.h.shared.object.wakes), nil
}

// Save writes what should outlast a restart, such as the recent sends, as a JSON document. Write it
// to a new file and rename that, so that a crash leaves the old one whole.
func (r *Retrier) Save(now time.Time) ([]byte, error) {
	var saved string
	if err := r.use(func(ptr abi.Retrier) int32 { return abi.RetrierSave(ptr, reading(now), &saved) }); err != nil {
		return nil, err
	}
	return []byte(saved), nil
}

// SetLimits takes the rate_limit, max_in_flight and quota of another policy, for waiting calls too.
func (r *Retrier) SetLimits(policy *Policy, now time.Time) error {
	return policy.h.use(func(p corePolicy) error {
		return r.use(func(ptr abi.Retrier) int32 { return abi.RetrierSetLimits(ptr, p.ptr, reading(now)) })
	})
}

// SetMonthCount sets this month's count, from the API's own usage figures for instance.
func (r *Retrier) SetMonthCount(count uint64, now time.Time) error {
	return r.use(func(ptr abi.Retrier) int32 { return abi.RetrierSetMonthCount(ptr, count, reading(now)) })
}

// LiftPause ends the key's pause, after an upgrade of the plan for instance.
func (r *Retrier) LiftPause() error { return r.use(abi.RetrierLiftPause) }

// A Charge is what a call that is done was taken to cost. It is zero if the call had no cost.
type Charge struct{ core abi.Charge }

// CorrectCost replaces a charge with the actual cost, such as the tokens that the response reports.
// Call it once for a charge. With a zero one it does nothing.
func (r *Retrier) CorrectCost(charge Charge, actual int64, now time.Time) error {
	if charge == (Charge{}) {
		return nil
	}
	return r.use(func(ptr abi.Retrier) int32 {
		return abi.RetrierCorrectCost(ptr, &charge.core, uint64(max(actual, 0)), reading(now))
	})
}

// Close frees the retrier. Calls that have started, and the retriers of its keys, go on working.
// It always returns nil, and may be called again.
func (r *Retrier) Close() error {
	r.h.shared.close()
	return nil
}

package redial

import (
	"time"

	"redial/internal/abi"
)

// Usage is a key's counters and limits at one instant. Of several scopes it shows the tightest.
type Usage struct {
	Sends     uint64     // granted since the retrier was made
	Retries   uint64     // sends that were not a call's first
	Throttles uint64     // replies that were throttles
	Waiting   uint64     // calls in the queue
	HeldBy    WaitReason // why the next of them waits, or zero
	InFlight  uint64     // calls that have an attempt out
	Keys      uint64     // named keys that are kept

	Room         uint64 // how many sends the rate limit has room for, if HasRateLimit
	HasRateLimit bool

	MaxInFlight     uint64  // the policy's cap, or zero
	LearnedRate     float64 // sends a second, or zero
	LearnedInFlight uint64  // a cap, or zero

	AdvertisedRemaining uint64 // what is left of the limit that the server tells of, if HasAdvertised
	HasAdvertised       bool

	MonthCount uint64 // sends in this UTC month
	MonthLimit uint64 // the policy's quota.per_month, if HasQuota
	HasQuota   bool

	Tokens    float64 // in the retry budget, if HasBudget
	HasBudget bool

	OutageFor time.Duration // how long the server has been down, if InOutage
	InOutage  bool

	PausedFor      time.Duration // what is left of the key's pause, or zero
	BreakerOpenFor time.Duration // how long the breaker will stop calls, or zero
}

// Usage reads the key's counters and limits.
func (r *Retrier) Usage(now time.Time) (Usage, error) {
	var u abi.Usage
	err := r.use(func(ptr abi.Retrier) int32 { return abi.RetrierUsage(ptr, reading(now), &u) })
	return Usage{
		Sends:               u.Sends,
		Retries:             u.Retries,
		Throttles:           u.Throttles,
		Waiting:             u.Waiting,
		HeldBy:              WaitReason(u.HeldBy),
		InFlight:            u.InFlight,
		Keys:                u.Keys,
		Room:                u.Room,
		HasRateLimit:        u.HasRoom,
		MaxInFlight:         u.MaxInFlight,
		LearnedRate:         u.LearnedRate,
		LearnedInFlight:     u.LearnedInFlight,
		AdvertisedRemaining: u.AdvertisedRemaining,
		HasAdvertised:       u.HasAdvertisedRemaining,
		MonthCount:          u.MonthCount,
		MonthLimit:          u.MonthLimit,
		HasQuota:            u.HasMonthLimit,
		Tokens:              u.Tokens,
		HasBudget:           u.HasTokens,
		OutageFor:           duration(u.OutageForNs),
		InOutage:            u.HasOutageFor,
		PausedFor:           duration(u.PausedForNs),
		BreakerOpenFor:      duration(u.BreakerOpenForNs),
	}, err
}

package redial

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"time"

	"redial/internal/abi"
)

const (
	// MaxBody is the most of a body that redial looks at or keeps, in bytes.
	MaxBody = abi.MaxBody
	// MaxBodyWait is how long a decision waits for a body, in all.
	MaxBodyWait time.Duration = abi.MaxBodyWaitNs
)

// Errors for [errors.Is]. What a function returns may wrap one, to name the cause.
var (
	// ErrClosed is the use of a Policy, Retrier or Call that is closed, or was never made.
	ErrClosed = errors.New("redial: use of a closed policy, retrier or call")
	// ErrPolicy is an unknown or invalid policy.
	ErrPolicy error = result(abi.ErrPolicy)
	// ErrStateDamaged is a saved state that can't be read.
	ErrStateDamaged error = result(abi.ErrStateDamaged)
	// ErrStateNewer is a saved state from a newer release. Don't overwrite it.
	ErrStateNewer error = result(abi.ErrStateNewer)
	// ErrNotInFlight is a reply to an attempt that is unsent, answered, timed out or cancelled.
	ErrNotInFlight error = result(abi.ErrNotInFlight)
	// ErrNotFinal is a response with a status under 200.
	ErrNotFinal error = result(abi.ErrNotFinal)
)

// Version returns the release of redial's core, such as "1.2.3".
func Version() string { return abi.Version() }

// Printable makes a server's text, such as a tag or a body, safe for a terminal or a log. Control
// characters are escaped, and text past 500 characters is cut.
func Printable(text string) (safe string) {
	abi.Printable(text, &safe)
	return safe
}

// A result is a code of the core other than success.
type result int32

func (r result) Error() string { return "redial: " + abi.ResultMessage(int32(r)) }

func check(code int32) error {
	if code == abi.Ok {
		return nil
	}
	return result(code)
}

// An explainedError is one of the package's errors, in the core's more exact words.
type explainedError struct {
	kind error
	text string
}

func (e *explainedError) Error() string { return "redial: " + e.text }
func (e *explainedError) Unwrap() error { return e.kind }

func explain(err error, why string) error {
	if why == "" {
		return err
	}
	return &explainedError{err, why}
}

// origin gives access to the monotonic reading of a time.Time, which only Sub reveals.
var origin = time.Now()

func reading(t time.Time) abi.Now {
	// The core's clock spans 2⁶³ ns. With origin in the middle, a fake clock may be in the past.
	const half = 1 << 62
	since := min(max(t.Sub(origin), -half), half-1)
	return abi.Now{MonotonicNs: uint64(since + half), UnixNs: t.UnixNano()}
}

func duration(nanos uint64) time.Duration { return time.Duration(min(nanos, math.MaxInt64)) }

func nanos(d time.Duration) uint64 { return uint64(max(d, 0)) }

// saturate keeps a number that is out of range from wrapping into range.
func saturate(n int) int32 { return int32(min(max(n, 0), math.MaxInt32)) }

func flagIf(set bool, flag uint32) uint32 {
	if set {
		return flag
	}
	return 0
}

// nameOf returns the core's name for a value, or its number if it has none.
func nameOf[T ~int32](value T, name func(int32) string) string {
	return cmp.Or(name(int32(value)), strconv.Itoa(int(value)))
}

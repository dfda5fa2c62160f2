package redial

import (
	"fmt"
	"strings"
	"time"
)

// A Send is an attempt that a [Transport] is about to make.
type Send struct {
	CallID  uint64 // the same in all events of a call, and in its stop
	Attempt int
	Timeout time.Duration
}

// A Wait is a wait that a [Transport] is about to make. One that goes on for the same reason is not
// told of again.
type Wait struct {
	CallID  uint64
	Attempt int // the attempt that it waits to send
	Reason  WaitReason
	Delay   time.Duration // in a queue, an estimate
	Status  int           // of the last attempt's response, or zero if it brought none
	Tag     string        // of that response; show it through [Printable]
}

// Done is the end of a call that has its answer.
type Done struct {
	CallID   uint64
	Attempts int
	Status   int
}

// String returns one line that is safe to log.
func (w Wait) String() string {
	line := fmt.Sprintf("attempt %d waits %v (%v)", w.Attempt, w.Delay.Round(time.Millisecond), w.Reason)
	if w.Status != 0 {
		line += strings.TrimSuffix(fmt.Sprintf(" after %d %s", w.Status, Printable(w.Tag)), " ")
	}
	return line
}

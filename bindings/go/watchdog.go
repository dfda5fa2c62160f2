package redial

import (
	"sync/atomic"
	"time"
)

// A watchdog times one wait after another. Its timer runs on between them, and is set again only
// once it has fired, since setting it for each read would slow a download.
//
// Its times are since origin. The longest limits wrap them around, so only their differences count.
type watchdog struct {
	timer *time.Timer
	due   atomic.Int64 // when the wait is too long; zero between waits
	armed atomic.Bool  // the timer will fire, and no later than due
}

// start begins the first wait. Each time that the timer fires, alarm must ask overdue.
func (w *watchdog) start(due time.Duration, alarm func()) {
	w.due.Store(int64(due))
	w.armed.Store(true)
	w.timer = time.AfterFunc(due-time.Since(origin), alarm)
}

// watch begins another wait. Call stop first, if its limit is shorter than the last.
func (w *watchdog) watch(limit time.Duration) {
	w.due.Store(int64(time.Since(origin) + limit))
	if !w.armed.Load() {
		w.arm(limit)
	}
}

// rest ends a wait.
func (w *watchdog) rest() { w.due.Store(0) }

func (w *watchdog) overdue() bool {
	w.armed.Store(false)
	due := time.Duration(w.due.Load())
	if left := due - time.Since(origin); due != 0 && left > 0 {
		w.arm(left)
		return false
	}
	return due != 0
}

func (w *watchdog) arm(delay time.Duration) {
	w.armed.Store(true)
	w.timer.Reset(delay)
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.armed.Store(false)
}

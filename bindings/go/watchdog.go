package redial

import (
	"container/heap"
	"sync"
	"time"
)

// A watchdog times out the flights of a family with one timer. A timer for each would wake Go's
// scheduler for every request and every read; this one is set again only when it has run out.
type watchdog struct {
	mu      sync.Mutex
	flights byDueTime
	timer   *time.Timer
	alarm   time.Time // when the timer will fire, or zero
}

// watch times the flight out when it is due, unless it is released first.
func (w *watchdog) watch(f *flight, due time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remove(f)
	f.due = due
	heap.Push(&w.flights, f)
	if w.alarm.IsZero() || due.Before(w.alarm) {
		w.set(due)
	}
}

func (w *watchdog) release(f *flight) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remove(f)
}

func (w *watchdog) remove(f *flight) {
	if f.place < len(w.flights) && w.flights[f.place] == f {
		heap.Remove(&w.flights, f.place)
	}
}

func (w *watchdog) set(alarm time.Time) {
	if w.timer != nil {
		w.timer.Stop()
	}
	w.alarm, w.timer = alarm, time.AfterFunc(time.Until(alarm), w.ring)
}

func (w *watchdog) ring() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for now := time.Now(); len(w.flights) > 0 && !w.flights[0].due.After(now); {
		heap.Pop(&w.flights).(*flight).timeOut()
	}
	if w.alarm = (time.Time{}); len(w.flights) > 0 {
		w.set(w.flights[0].due)
	}
}

// byDueTime is a [heap.Interface] in which each flight knows its place.
type byDueTime []*flight

func (h byDueTime) Len() int           { return len(h) }
func (h byDueTime) Less(i, j int) bool { return h[i].due.Before(h[j].due) }

func (h byDueTime) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *byDueTime) Push(f any) {
	f.(*flight).place = len(*h)
	*h = append(*h, f.(*flight))
}

func (h *byDueTime) Pop() any {
	last := len(*h) - 1
	f := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return f
}

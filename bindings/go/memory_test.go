package redial_test

import (
	"errors"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"redial"
)

// Literals are not in the heap, so they would hide a fault in the passing of pointers.
func TestTextFromTheHeapIsNotRetained(t *testing.T) {
	policy := must(redial.BuiltinPolicy(strings.Clone("expand")))
	call := inFlight(t, must(redial.NewRetrier(policy)), noon)
	// cgo would refuse a void pointer into an object that also holds pointers.
	object := &struct {
		bytes [64]byte
		owner *http.Request
	}{owner: post("/")}
	t.Cleanup(func() { runtime.KeepAlive(object) })
	body := append(object.bytes[:0], `{"_tag":"FetchCapacityTimeout"}`...)
	header := http.Header{
		strings.Clone("Retry-After"): {strings.Repeat("9", 3)},
		strings.Clone("X-Padding"):   {strings.Repeat("x", 100_000)},
	}
	is(t, call.Handle(1, redial.Reply{Status: 529, Header: header, Body: body}, noon), nil)
	clear(body)
	runtime.GC()

	stop := must(call.Poll(noon)).Stop
	call.Close()
	runtime.GC()
	equal(t, "RetryIn", stop.RetryIn, 999*time.Second)
	equal(t, "Tag", stop.Tag, "FetchCapacityTimeout")
	equal(t, "Body", string(stop.Body), `{"_tag":"FetchCapacityTimeout"}`)
}

func TestAForgottenCallLeavesTheQueue(t *testing.T) {
	retrier := newRetrier(`{"rate_limit": {"requests": 1}}`)
	inFlight(t, retrier, noon)
	call := must(retrier.NewCall(redial.Options{}, noon))
	equal(t, "the step", must(call.Poll(noon)).Reason, redial.WaitRateLimit)
	equal(t, "Waiting", must(retrier.Usage(noon)).Waiting, 1)
	runtime.KeepAlive(call)

	eventually(t, "the collector has freed the call", func() bool { return must(retrier.Usage(noon)).Waiting == 0 })
}

func TestACallOutlivesItsRetrierAndPolicy(t *testing.T) {
	policy := must(redial.BuiltinPolicy("expand"))
	retrier := must(redial.NewRetrier(policy))
	calls := []*redial.Call{inFlight(t, retrier, noon), inFlight(t, newRetrier(`{}`), noon)}
	policy.Close()
	retrier.Close()
	runtime.GC()
	for _, call := range calls {
		is(t, call.Handle(1, redial.Reply{Status: 200}, noon), nil)
		equal(t, "the step", must(call.Poll(noon)).Kind, redial.StepDone)
	}
}

func TestWhatIsClosedOrNeverMadeGivesErrClosed(t *testing.T) {
	policy, retrier := must(redial.BuiltinPolicy("http")), newRetrier(`{}`)
	call := inFlight(t, retrier, noon)
	for range 2 {
		is(t, errors.Join(policy.Close(), retrier.Close(), call.Close()), nil)
	}
	errorOf := func(_ any, err error) error { return err }
	for _, policy := range []*redial.Policy{policy, {}} {
		is(t, errorOf(policy.MarshalJSON()), redial.ErrClosed)
		is(t, errorOf(policy.Decide(redial.Reply{Status: 200}, redial.Situation{Attempt: 1})), redial.ErrClosed)
		is(t, errorOf(redial.NewRetrier(policy)), redial.ErrClosed)
	}
	for _, retrier := range []*redial.Retrier{retrier, {}} {
		is(t, errorOf(retrier.NewCall(redial.Options{}, noon)), redial.ErrClosed)
		is(t, errorOf(retrier.Save(noon)), redial.ErrClosed)
		is(t, errorOf(retrier.Usage(noon)), redial.ErrClosed)
		is(t, retrier.SetMonthCount(1, noon), redial.ErrClosed)
		is(t, retrier.LiftPause(), redial.ErrClosed)
	}
	for _, call := range []*redial.Call{call, {}} {
		is(t, errorOf(call.Poll(noon)), redial.ErrClosed)
		is(t, call.Handle(1, redial.Reply{Status: 200}, noon), redial.ErrClosed)
		is(t, call.Cancel(noon), redial.ErrClosed)
		status, _ := call.LastResponse()
		equal(t, "the status", status, 0)
	}
}

// together runs work on so many goroutines, and waits for them.
func together(goroutines int, work func(index int)) {
	var group sync.WaitGroup
	for index := range goroutines {
		group.Add(1)
		go func() {
			defer group.Done()
			work(index)
		}()
	}
	group.Wait()
}

func TestASharedCallGrantsItsSendOnce(t *testing.T) {
	call := must(newRetrier(`{}`).NewCall(redial.Options{}, noon))
	var sends atomic.Int32
	together(8, func(int) {
		if must(call.Poll(noon)).Kind == redial.StepSend {
			sends.Add(1)
		}
	})
	equal(t, "sends", sends.Load(), 1)
}

func TestCloseMayRaceWithUse(t *testing.T) {
	for range 50 {
		retrier := newRetrier(`{}`)
		call := inFlight(t, retrier, noon)
		together(4, func(index int) {
			for n := 0; ; n++ {
				if index == 0 && n == 20 {
					retrier.Close()
					call.Close()
				}
				_, saveErr := retrier.Save(noon)
				if _, err := call.Poll(noon); err != nil {
					equal(t, "the error", err, redial.ErrClosed)
					return
				}
				if saveErr != nil {
					equal(t, "the error", saveErr, redial.ErrClosed)
				}
			}
		})
	}
}

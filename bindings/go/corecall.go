package redial

import (
	"sync"
	"sync/atomic"
	"time"

	"redial/internal/abi"
)

// A coreCall is a call for one goroutine, which must free it. A Call adds a lock and the collector's
// care, which a Transport needs neither of.
type coreCall struct {
	ptr     abi.Call // zero until it starts, and once the core has freed it
	retrier *shared[*coreRetrier]
	token   uint64
	woken   chan struct{} // nil until listen
}

// wakes are shared by a retrier and its keys. The core wakes a call by listing its token, and
// whoever made the change passes those on to the calls' channels.
type wakes struct {
	lastToken atomic.Uint64
	channels  sync.Map // by token
}

// prepareCall returns a call that has yet to start, and must be freed all the same.
func (r *Retrier) prepareCall() (coreCall, error) {
	retrier, err := r.h.acquire()
	if err != nil {
		return coreCall{}, err
	}
	return coreCall{retrier: retrier, token: retrier.object.wakes.lastToken.Add(1)}, nil
}

func (c *coreCall) create(options abi.Options, now time.Time) error {
	options.Token = c.token
	return check(abi.CallNew(c.retrier.object.ptr, &options, reading(now), &c.ptr))
}

// listen gives the call its channel. Any wake before this is lost.
func (c *coreCall) listen() {
	c.woken = make(chan struct{}, 1)
	c.retrier.object.wakes.channels.Store(c.token, c.woken)
}

func (c coreCall) free() {
	if c.woken != nil {
		c.retrier.object.wakes.channels.Delete(c.token)
	}
	if c.ptr != (abi.Call{}) {
		abi.CallFree(c.ptr)
		c.retrier.object.passOnWakes()
	}
	c.retrier.release()
}

func (c *coreCall) poll(now time.Time, step *abi.Step) error {
	select {
	case <-c.woken: // This poll answers it.
	default:
	}
	return c.stepped(abi.CallPoll(c.ptr, reading(now), step), step)
}

// stepped follows each function of the core that gives a step.
func (c *coreCall) stepped(code int32, step *abi.Step) error {
	if step.Woken {
		c.retrier.object.passOnWakes()
	}
	return check(code)
}

func (c *coreCall) stop(step *abi.Step) *Stop {
	var stop *abi.Stop
	if step.Kind == abi.StepStop {
		abi.CallStop(c.ptr, &stop)
	}
	return newStop(stop)
}

func (r *coreRetrier) passOnWakes() {
	var tokens [32]uint64
	for count := len(tokens); count == len(tokens); {
		count = abi.RetrierTakeWoken(r.ptr, tokens[:])
		for _, token := range tokens[:count] {
			if woken, ok := r.wakes.channels.Load(token); ok {
				select {
				case woken.(chan struct{}) <- struct{}{}:
				default:
				}
			}
		}
	}
}

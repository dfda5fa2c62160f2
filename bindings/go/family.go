package redial

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"redial/internal/abi"
)

// A family is what a retrier shares with its keys and all their calls. The last to leave frees it.
//
// The core wakes a call by listing its token. Whoever makes a change passes those on to channels.
type family struct {
	root    abi.Retrier
	members atomic.Int64

	policy      abi.Policy
	deadline    time.Duration // the policy's, in the manner of Options.Deadline
	readsBodies bool          // the policy reads the body of some requests

	lastToken atomic.Uint64
	mu        sync.Mutex
	channels  map[uint64]chan struct{} // by token, for the calls that have had to wait
	unheard   atomic.Uint64            // how many woken tokens had no channel
}

func newFamily(root abi.Retrier) *family {
	f := &family{root: root, channels: map[uint64]chan struct{}{}}
	abi.RetrierPolicy(root, &f.policy)
	if deadline := abi.PolicyDeadlineNs(f.policy); deadline != math.MaxUint64 {
		f.deadline = given(duration(deadline))
	}
	f.readsBodies = abi.PolicyReadsRequestBody(f.policy, "", "")
	return f
}

func (f *family) join() *family {
	f.members.Add(1)
	return f
}

func (f *family) leave() {
	if f.members.Add(-1) == 0 {
		abi.PolicyFree(f.policy)
		abi.RetrierFree(f.root)
	}
}

// listen gives a token its channel. unheard is the count from before the poll that said to wait:
// if it has grown, the call's own wake may be among those that were lost.
func (f *family) listen(token uint64, woken chan struct{}, unheard uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.channels[token] = woken
	if f.unheard.Load() != unheard {
		signal(woken)
	}
}

func (f *family) forget(token uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.channels, token)
}

func (f *family) passOnWakes() {
	var tokens [32]uint64
	for count := len(tokens); count == len(tokens); {
		count = abi.RetrierTakeWoken(f.root, tokens[:])
		for _, token := range tokens[:count] {
			f.wake(token)
		}
	}
}

func (f *family) wake(token uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if woken, ok := f.channels[token]; ok {
		signal(woken)
	} else {
		f.unheard.Add(1)
	}
}

func signal(woken chan struct{}) {
	select {
	case woken <- struct{}{}:
	default:
	}
}

package redial_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"redial"
)

// In the order in which they happen at one instant.
const (
	replyEvent = iota
	cancelEvent
	pollEvent
)

type event struct {
	at     millis
	kind   int
	player *player
}

func (e event) compare(other event) int {
	return cmp.Or(cmp.Compare(e.at, other.at), cmp.Compare(e.kind, other.kind),
		cmp.Compare(e.player.start, other.player.start), cmp.Compare(e.player.index, other.player.index))
}

// A player is one call of a scenario.
type player struct {
	script callScript
	index  int
	start  millis
	call   *redial.Call
	poll   *event // the one that is pending
	woken  <-chan struct{}
	record record
}

// A stage plays a scenario on a virtual clock.
type stage struct {
	agenda  []event
	waiting []*player
}

func (s *stage) add(e event) {
	place, _ := slices.BinarySearchFunc(s.agenda, e, event.compare)
	s.agenda = slices.Insert(s.agenda, place, e)
}

// pollAt gives the call a poll, unless it has an earlier one.
func (s *stage) pollAt(at millis, p *player) {
	if p.poll != nil && p.poll.at <= at {
		return
	}
	if p.poll != nil {
		place, _ := slices.BinarySearchFunc(s.agenda, *p.poll, event.compare)
		s.agenda = slices.Delete(s.agenda, place, place+1)
	}
	p.poll = &event{at, pollEvent, p}
	s.add(*p.poll)
}

func (s *stage) pollTheWoken(at millis) {
	s.waiting = slices.DeleteFunc(s.waiting, func(p *player) bool {
		if len(p.woken) > 0 {
			s.pollAt(at, p)
			p.woken = nil
		}
		return p.woken == nil
	})
}

func (s scenario) play(t *testing.T) (records []record) {
	policy, seed := redial.ExpandPolicy(), uint64(1)
	if s.Policy != nil {
		policy = must(redial.ParsePolicy(s.Policy))
	}
	if s.Seed != nil {
		seed = *s.Seed
	}
	var stage stage
	var players []*player
	for _, script := range s.Calls {
		for n := range max(script.Repeat, 1) {
			p := &player{script: script, index: len(players), start: script.At + script.Every*millis(n)}
			players = append(players, p)
			stage.pollAt(p.start, p)
			if script.CancelAfter != nil {
				stage.add(event{p.start + *script.CancelAfter, cancelEvent, p})
			}
		}
	}
	for retrier := must(redial.NewSeededRetrier(policy, seed)); len(stage.agenda) > 0; {
		e := stage.agenda[0]
		stage.agenda = stage.agenda[1:]
		p, now := e.player, cmp.Or(s.Start, noon).Add(time.Duration(e.at))
		if p.call == nil {
			p.call = must(retrier.NewCall(p.script.options(policy), now))
		}
		if p.record.End == "" {
			p.take(t, e, now, &stage)
			stage.pollTheWoken(e.at)
		}
	}
	for _, p := range players {
		records = append(records, p.record)
	}
	return records
}

func (p *player) take(t *testing.T, e event, now time.Time, stage *stage) {
	switch attempt := len(p.record.Sends); e.kind {
	case replyEvent:
		script := p.script.replyTo(attempt)
		if script.Redirected != 0 {
			is(t, p.call.Redirected(script.Redirected), nil)
		}
		is(t, p.call.Handle(attempt, script.reply(), now), nil)
		stage.pollAt(e.at, p)
		return
	case cancelEvent:
		is(t, p.call.Cancel(now), nil)
	case pollEvent:
		p.poll = nil
	}
	step := must(p.call.Poll(now))
	if step.Kind != redial.StepWait {
		p.woken = nil
	} else if p.woken == nil {
		p.woken, stage.waiting = p.call.Woken(), append(stage.waiting, p)
	}
	switch step.Kind {
	case redial.StepSend:
		after, timeout := p.script.replyTo(step.Attempt).After, millis(step.Timeout)
		p.record.Sends = append(p.record.Sends, send{e.at, timeout})
		if after <= timeout {
			stage.add(event{e.at + after, replyEvent, p})
		} else {
			stage.pollAt(e.at+timeout, p)
		}
	case redial.StepWait, redial.StepInFlight:
		stage.pollAt(e.at+millis(step.Delay), p)
	default:
		p.end(step.Stop, e.at)
	}
}

func (p *player) end(stop *redial.Stop, at millis) {
	defer p.call.Close()
	p.record.End, p.record.Ended = "done", at
	p.record.Status, p.record.Tag = p.call.LastResponse()
	if stop != nil {
		p.record.End, p.record.MayHaveRun = stop.Reason.String(), stop.MayHaveRun
		if stop.HasRetryIn {
			p.record.RetryIn = (*millis)(&stop.RetryIn)
		}
	}
}

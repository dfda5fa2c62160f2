package redial_test

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"redial"
	"redial/internal/mock"
)

func TestScenariosPlayAsInRedialReplay(t *testing.T) {
	files := must(filepath.Glob("../../tests/scenarios/*.jsonl"))
	if len(files) == 0 {
		t.Fatal("found no scenario file")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			scenarios := readLines[scenario](t, must(os.ReadFile(file)))
			replays := readLines[replay](t, must(mock.Command(t, "REDIAL_CLI", "replay", "--json", file).Output()))
			if len(scenarios) != len(replays) {
				t.Fatalf("%d scenarios, but %d replays", len(scenarios), len(replays))
			}
			for i, scenario := range scenarios {
				t.Run(scenario.Name, func(t *testing.T) { compare(t, scenario.play(t), replays[i].Calls) })
			}
		})
	}
}

func compare(t *testing.T, got, want []record) {
	if len(got) != len(want) {
		t.Fatalf("played %d calls, want %d", len(got), len(want))
	}
	for i := range want {
		if got, want := must(json.Marshal(got[i])), must(json.Marshal(want[i])); !bytes.Equal(got, want) {
			t.Fatalf("call %d, in nanoseconds:\n got %s\nwant %s", i+1, got, want)
		}
	}
}

func readLines[T any](t *testing.T, file []byte) (lines []T) {
	for decoder := json.NewDecoder(bytes.NewReader(file)); decoder.More(); {
		var line T
		is(t, decoder.Decode(&line), nil)
		lines = append(lines, line)
	}
	return lines
}

// docs/scenarios.md has the format of these.
type (
	scenario struct {
		Name   string
		Policy json.RawMessage
		Seed   *uint64
		Start  time.Time
		Calls  []callScript
	}
	callScript struct {
		At             millis `json:"at_ms"`
		Repeat         int
		Every          millis `json:"every_ms"`
		Idempotent     bool
		Deadline       *millis `json:"deadline_ms"`
		MaxAttempts    int     `json:"max_attempts"`
		AttemptTimeout *millis `json:"attempt_timeout_ms"`
		CancelAfter    *millis `json:"cancel_after_ms"`
		Replies        []replyScript
	}
	replyScript struct {
		After   millis `json:"after_ms"`
		Status  int
		Headers [][2]string
		Body    string
		BodyHex string `json:"body_hex"`
		Failure string
	}

	replay struct{ Calls []record }
	record struct {
		End        string
		Ended      millis  `json:"end_ms"`
		RetryIn    *millis `json:"retry_in_ms"`
		Status     int
		Tag        string
		MayHaveRun bool   `json:"may_have_run"`
		Sends      []send `json:",omitempty"`
	}
	send struct {
		At      millis `json:"at_ms"`
		Timeout millis `json:"timeout_ms"`
	}
)

// A millis is a duration that files give in milliseconds.
type millis time.Duration

func (m *millis) UnmarshalJSON(text []byte) error {
	number, err := strconv.ParseFloat(string(text), 64)
	whole, fraction := math.Modf(number)
	*m = math.MaxInt64 // as a Duration saturates
	if whole < math.MaxInt64/1_000_000 {
		*m = millis(whole)*1e6 + millis(math.Round(fraction*1e6))
	}
	return err
}

// option returns the duration as Options has it, where zero is "not set".
func (m *millis) option() time.Duration {
	if m == nil {
		return 0
	}
	return cmp.Or(time.Duration(*m), -1)
}

func (c callScript) options() redial.Options {
	options := redial.Options{
		MaxAttempts:    c.MaxAttempts,
		Deadline:       c.Deadline.option(),
		AttemptTimeout: c.AttemptTimeout.option(),
	}
	if c.Idempotent {
		options.Idempotency = redial.Idempotent
	}
	return options
}

func (c callScript) replyTo(attempt int) replyScript {
	return c.Replies[min(attempt, len(c.Replies))-1]
}

func (r replyScript) reply() redial.Reply {
	header := http.Header{}
	for _, line := range r.Headers {
		header[line[0]] = append(header[line[0]], line[1])
	}
	failures := map[string]redial.Failure{
		"not_sent":    redial.FailureNotSent,
		"permanent":   redial.FailurePermanent,
		"timed_out":   redial.FailureTimedOut,
		"interrupted": redial.FailureInterrupted,
	}
	body := append(must(hex.DecodeString(r.BodyHex)), r.Body...)
	return redial.Reply{Status: r.Status, Header: header, Body: body, Failure: failures[r.Failure]}
}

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

type player struct {
	script callScript
	index  int
	start  millis
	call   *redial.Call
	record record
}

func (s scenario) retrier() *redial.Retrier {
	var policy *redial.Policy
	if s.Policy != nil {
		policy = must(redial.ParsePolicy(s.Policy))
	}
	seed := uint64(1)
	if s.Seed != nil {
		seed = *s.Seed
	}
	return must(redial.NewSeededRetrier(policy, seed))
}

func (s scenario) play(t *testing.T) (records []record) {
	var agenda []event
	add := func(e event) {
		place, _ := slices.BinarySearchFunc(agenda, e, event.compare)
		agenda = slices.Insert(agenda, place, e)
	}
	var players []*player
	for _, script := range s.Calls {
		for n := range max(script.Repeat, 1) {
			p := &player{script: script, index: len(players), start: script.At + script.Every*millis(n)}
			players = append(players, p)
			add(event{p.start, pollEvent, p})
			if script.CancelAfter != nil {
				add(event{p.start + *script.CancelAfter, cancelEvent, p})
			}
		}
	}
	for retrier := s.retrier(); len(agenda) > 0; {
		e := agenda[0]
		agenda = agenda[1:]
		p, now := e.player, cmp.Or(s.Start, noon).Add(time.Duration(e.at))
		if p.call == nil {
			p.call = must(retrier.NewCall(p.script.options(), now))
		}
		if p.record.End == "" {
			p.take(t, e, now, add)
		}
	}
	for _, p := range players {
		records = append(records, p.record)
	}
	return records
}

func (p *player) take(t *testing.T, e event, now time.Time, add func(event)) {
	switch attempt := len(p.record.Sends); e.kind {
	case replyEvent:
		is(t, p.call.Handle(attempt, p.script.replyTo(attempt).reply(), now), nil)
		add(event{e.at, pollEvent, p})
		return
	case cancelEvent:
		is(t, p.call.Cancel(now), nil)
	}
	switch step := must(p.call.Poll(now)); step.Kind {
	case redial.StepSend:
		after, timeout := p.script.replyTo(step.Attempt).After, millis(step.Timeout)
		p.record.Sends = append(p.record.Sends, send{e.at, timeout})
		if after <= timeout {
			add(event{e.at + after, replyEvent, p})
		} else {
			add(event{e.at + timeout, pollEvent, p})
		}
	case redial.StepWait, redial.StepInFlight:
		add(event{e.at + millis(step.Delay), pollEvent, p})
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

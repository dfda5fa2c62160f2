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
	"strconv"
	"testing"
	"time"

	"redial"
	"redial/internal/mock"
)

func TestScenariosPlayAsInRedialReplay(t *testing.T) {
	files := must(filepath.Glob(mock.Checkout("tests/scenarios/*.jsonl")))
	if len(files) == 0 {
		t.Fatal("found no scenario file")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			scenarios := readLines[scenario](t, must(os.ReadFile(file)))
			output, err := mock.Command(t, "REDIAL_CLI", "replay", "--json", file).Output()
			equal(t, "the error of redial replay", err, nil)
			replays := readLines[replay](t, output)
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
		Idempotent     *bool
		Deadline       *millis `json:"deadline_ms"`
		MaxAttempts    int     `json:"max_attempts"`
		AttemptTimeout *millis `json:"attempt_timeout_ms"`
		CancelAfter    *millis `json:"cancel_after_ms"`
		MaxQueue       *millis `json:"max_queue_ms"`
		Priority       int
		Cost           *int64
		Method, Path   string
		Scope, Key     string
		RequestBody    string `json:"request_body"`
		Replies        []replyScript
	}
	replyScript struct {
		After      millis `json:"after_ms"`
		Status     int
		Headers    [][2]string
		Body       string
		BodyHex    string `json:"body_hex"`
		Failure    string
		Redirected int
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

func (c callScript) options(policy *redial.Policy) redial.Options {
	options := redial.Options{
		MaxAttempts:    c.MaxAttempts,
		Deadline:       c.Deadline.option(),
		AttemptTimeout: c.AttemptTimeout.option(),
		MaxQueue:       c.MaxQueue.option(),
		Priority:       c.Priority,
		Scope:          c.Scope,
		Key:            c.Key,
	}
	if c.Idempotent != nil {
		options.Idempotency = map[bool]redial.Idempotency{true: redial.Idempotent, false: redial.NotIdempotent}[*c.Idempotent]
	}
	if c.Cost != nil {
		options.Cost = cmp.Or(*c.Cost, -1)
	}
	if c.Method == "" && c.Path == "" {
		return options
	}
	return must(options.Describe(policy, redial.Request{Method: c.Method, URL: c.Path, Body: []byte(c.RequestBody)}))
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

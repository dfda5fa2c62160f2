package redial

import (
	"net/http"

	"redial/internal/abi"
)

// A Reply is what an attempt brought: a response or, if Failure is set, none.
type Reply struct {
	Status int
	Header http.Header
	// Body is the decoded body, or as much of it as could be read. See [Policy.NeedsBody].
	Body    []byte
	Failure Failure
}

func (r Reply) head() []byte { return r.Body[:min(len(r.Body), MaxBody)] }

// A Failure is why an attempt brought no response. The zero value is none.
type Failure int32

const (
	// FailureNotSent needs proof that the server never took the request: DNS, connect, handshake.
	FailureNotSent Failure = abi.FailureNotSent
	// FailurePermanent is a request that can never be sent: a refused certificate, a bad URL.
	FailurePermanent Failure = abi.FailurePermanent
	// FailureTimedOut is an attempt whose timeout ran out.
	FailureTimedOut Failure = abi.FailureTimedOut
	// FailureInterrupted is anything else, and every case of doubt.
	FailureInterrupted Failure = abi.FailureInterrupted
)

// String returns the name in JSON and logs, such as "not_sent".
func (f Failure) String() string { return nameOf(f, abi.FailureName) }

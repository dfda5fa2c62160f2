package redial

// #include <redial.h>
import "C"

import (
	"bytes"
	"net/http"
)

// A Reply is what an attempt brought: a response or, if Failure is set, none.
type Reply struct {
	Status int
	Header http.Header
	// Body is the decoded body, or as much of it as could be read. Only its first MaxBody bytes
	// are looked at, and none under status 400.
	Body    []byte
	Failure Failure
}

// A Failure is why an attempt brought no response. The zero value is none.
type Failure int32

const (
	// FailureNotSent needs proof that the server never took the request: DNS, connect, handshake.
	FailureNotSent Failure = C.REDIAL_FAILURE_NOT_SENT
	// FailurePermanent is a request that can never be sent: a refused certificate, a bad URL.
	FailurePermanent Failure = C.REDIAL_FAILURE_PERMANENT
	// FailureTimedOut is an attempt whose timeout ran out.
	FailureTimedOut Failure = C.REDIAL_FAILURE_TIMED_OUT
	// FailureInterrupted is anything else, and every case of doubt.
	FailureInterrupted Failure = C.REDIAL_FAILURE_INTERRUPTED
)

// String returns the name in JSON and logs, such as "not_sent".
func (f Failure) String() string {
	return nameOr(C.redial_failure_name(C.redial_failure(f)), int32(f))
}

// A headerBuffer on the stack holds all but unusually large headers.
type headerBuffer [4096]byte

// appendHeader writes the lines that the C ABI takes. They hold no pointers for cgo to pin.
func appendHeader(lines []byte, header http.Header) []byte {
	for name, values := range header {
		for _, value := range values {
			longer := append(append(append(lines, name...), ':'), value...)
			// No header on the wire holds a line feed, and one that did could pass for two.
			if bytes.IndexByte(longer[len(lines):], '\n') < 0 {
				lines = append(longer, '\n')
			}
		}
	}
	return lines
}

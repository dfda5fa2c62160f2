// Package expand reads the typed errors of the Expand API.
//
//	var blocked *expand.FetchBlocked
//	if err := expand.CheckResponse(resp); errors.As(err, &blocked) {
//		...
//	}
package expand

import (
	"encoding/json"
	"errors"
	"net/http"

	"redial"
	"redial/internal/abi"
)

// An Error is an error response of the Expand API. Whatever the body is, it has its status and
// text, and its tag if it has one. [errors.As] finds its Kind and its Stop.
type Error struct {
	Status int
	// Tag is the body's _tag, known or not. Show it through [redial.Printable].
	Tag string
	// Text is the body, up to [redial.MaxBody] bytes. Show it through [redial.Printable].
	Text string
	// Kind is a pointer to the type that is named after Tag, such as [*FetchBlocked]. It is nil for
	// an unknown tag, or a body with none.
	Kind error
	// Stop is the end of the call, if the error was read from one. Ask it whether to retry.
	Stop *redial.Stop

	message string
}

// CheckResponse is like [redial.CheckResponse], but its error is an [*Error] that wraps the stop.
func CheckResponse(resp *http.Response) error {
	err := redial.CheckResponse(resp)
	var stop *redial.Stop
	if errors.As(err, &stop) {
		if typed, ok := FromStop(stop); ok {
			return typed
		}
	}
	return err
}

// FromStop returns the error that a call's last attempt brought, if that was an error response.
// After a 529 and then a timeout there is none: "never left the queue" is no longer the news.
func FromStop(stop *redial.Stop) (e *Error, ok bool) {
	if stop.Status < http.StatusBadRequest || stop.Failure != 0 {
		return nil, false
	}
	e = NewError(stop.Status, stop.Body)
	e.Stop = stop
	return e, true
}

// NewError reads a response. Under status 400 its Kind is [*FetchOriginError] or nil. It can't fail.
func NewError(status int, body []byte) *Error {
	body = body[:min(len(body), redial.MaxBody)]
	e := &Error{Status: status, Text: text(body)}
	// These refuse only what is no HTTP status, and then give no text.
	abi.ExpandTag(int32(status), body, &e.Tag)
	abi.ExpandMessage(int32(status), body, &e.message)
	if e.Tag == "" && status == http.StatusTooManyRequests {
		e.Kind = readKind("TooManyRequests", readObject(e.Text))
	} else {
		e.Kind = readKind(e.Tag, readObject(e.Text))
	}
	return e
}

// readObject has the core mend a body's text, which may break off, and then parses it.
func readObject(text string) (fields object) {
	var mended string
	abi.ExpandFields([]byte(text), &mended)
	if json.Unmarshal([]byte(mended), &fields) != nil {
		return nil
	}
	return fields
}

// Error returns one line that is safe to log: the meaning, status and tag, and the server's words.
func (e *Error) Error() string { return e.message }

// Unwrap returns Kind and Stop, where they are not nil.
func (e *Error) Unwrap() []error {
	var wrapped []error
	if e.Kind != nil {
		wrapped = append(wrapped, e.Kind)
	}
	if e.Stop != nil {
		wrapped = append(wrapped, e.Stop)
	}
	return wrapped
}

// Field decodes a top-level field of the body into v, as [json.Unmarshal] does: retryAfterSeconds,
// say, or one that Kind doesn't know yet. It reports false if the field is absent, null, cut off
// or of another type.
func (e *Error) Field(name string, v any) bool {
	field := readObject(e.Text)[name]
	return string(field) != "null" && json.Unmarshal(field, v) == nil
}

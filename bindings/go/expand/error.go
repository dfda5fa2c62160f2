// Package expand reads the typed errors of the Expand API.
//
//	var blocked *expand.FetchBlocked
//	if err := expand.CheckResponse(resp); errors.As(err, &blocked) {
//		...
//	}
package expand

// #cgo pkg-config: redial-static
// #include <redial.h>
import "C"

import (
	"encoding/json"
	"errors"
	"net/http"
	"unsafe"

	"redial"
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

// NewError reads a response of status 400 or more. It can't fail.
func NewError(status int, body []byte) *Error {
	// A copy, since cgo refuses a void pointer into an object that also holds pointers.
	body = append([]byte(nil), body[:min(len(body), redial.MaxBody)]...)
	data, size := unsafe.Pointer(unsafe.SliceData(body)), C.size_t(len(body))
	// These refuse only what is no HTTP status, and then give no text.
	var tag, message C.redial_text
	C.redial_expand_tag(C.int32_t(status), data, size, &tag)
	C.redial_expand_message(C.int32_t(status), data, size, &message)

	e := &Error{Status: status, Tag: takeText(&tag), Text: text(body), message: takeText(&message)}
	if e.Tag == "" && status == http.StatusTooManyRequests {
		e.Kind = readKind("TooManyRequests", readObject(e.Text))
	} else {
		e.Kind = readKind(e.Tag, readObject(e.Text))
	}
	return e
}

// readObject has the C library mend a body's text, which may break off, and then parses it.
func readObject(text string) (fields object) {
	body := []byte(text)
	var mended C.redial_text
	C.redial_expand_fields(unsafe.Pointer(unsafe.SliceData(body)), C.size_t(len(body)), &mended)
	if json.Unmarshal([]byte(takeText(&mended)), &fields) != nil {
		return nil
	}
	return fields
}

func takeText(text *C.redial_text) string {
	defer C.redial_text_free(text)
	return C.GoStringN(text.data, C.int(text.len))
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

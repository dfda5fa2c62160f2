package redial

/*
#cgo pkg-config: redial-static
#cgo noescape redial_printable
#cgo nocallback redial_printable
#cgo noescape redial_text_free
#cgo nocallback redial_text_free
#include <redial.h>
*/
import "C"

import (
	"errors"
	"math"
	"strconv"
	"time"
	"unsafe"
)

// MaxBody is the most of a body that redial looks at or keeps, in bytes.
const MaxBody = C.REDIAL_MAX_BODY

// Errors for [errors.Is]. What a function returns may wrap one, to name the cause.
var (
	// ErrClosed is the use of a Policy, Retrier or Call that is closed, or was never made.
	ErrClosed = errors.New("redial: use of a closed policy, retrier or call")
	// ErrPolicy is an unknown or invalid policy.
	ErrPolicy error = result(C.REDIAL_ERR_POLICY)
	// ErrStateDamaged is a saved state that can't be read.
	ErrStateDamaged error = result(C.REDIAL_ERR_STATE_DAMAGED)
	// ErrStateNewer is a saved state from a newer release. Don't overwrite it.
	ErrStateNewer error = result(C.REDIAL_ERR_STATE_NEWER)
	// ErrNotInFlight is a reply to an attempt that is unsent, answered, timed out or cancelled.
	ErrNotInFlight error = result(C.REDIAL_ERR_NOT_IN_FLIGHT)
	// ErrNotFinal is a response with a status under 200.
	ErrNotFinal error = result(C.REDIAL_ERR_NOT_FINAL)
)

// Version returns the release of the C library that is linked, such as "1.2.3".
func Version() string {
	return C.GoString(C.redial_version())
}

// Printable makes a server's text, such as a tag or a body, safe for a terminal or a log. Control
// characters are escaped, and text past 500 characters is cut.
func Printable(text string) string {
	var out C.redial_text
	C.redial_printable(stringData(text), C.size_t(len(text)), &out)
	return takeText(&out)
}

// A result is a code of the C ABI other than REDIAL_OK.
type result int32

func (r result) Error() string {
	return "redial: " + C.GoString(C.redial_result_message(C.redial_result(r)))
}

func check(code C.redial_result) error {
	if code == C.REDIAL_OK {
		return nil
	}
	return result(code)
}

// An explainedError is one of the package's errors, in the library's more exact words.
type explainedError struct {
	kind error
	text string
}

func (e *explainedError) Error() string { return "redial: " + e.text }
func (e *explainedError) Unwrap() error { return e.kind }

// explain frees the text, and adds it to err.
func explain(err error, text *C.redial_text) error {
	if words := takeText(text); words != "" {
		return &explainedError{err, words}
	}
	return err
}

func takeText(text *C.redial_text) string {
	defer C.redial_text_free(text)
	return C.GoStringN(text.data, C.int(text.len))
}

func copyString(bytes C.redial_bytes) string {
	return C.GoStringN(bytes.data, C.int(bytes.len))
}

func stringData(s string) *C.char {
	return (*C.char)(unsafe.Pointer(unsafe.StringData(s)))
}

func sliceData(b []byte) *C.char {
	return (*C.char)(unsafe.Pointer(unsafe.SliceData(b)))
}

// indexable lets any b go to a void pointer as &b[0]. Written in another way, cgo checks the whole
// object that b is part of, and panics if that holds pointers.
func indexable(b []byte) []byte {
	if len(b) == 0 {
		return placeholder[:]
	}
	return b
}

var placeholder [1]byte

// origin gives access to the monotonic reading of a time.Time, which only Sub reveals.
var origin = time.Now()

func reading(t time.Time) C.redial_now {
	// The library's clock spans 2⁶³ ns. With origin in the middle, a fake clock may be in the past.
	const half = 1 << 62
	since := min(max(t.Sub(origin), -half), half-1)
	return C.redial_now{monotonic_ns: C.uint64_t(since + half), unix_ns: C.int64_t(t.UnixNano())}
}

func duration(nanos C.uint64_t) time.Duration {
	return time.Duration(min(nanos, math.MaxInt64))
}

func nanos(d time.Duration) C.uint64_t {
	return C.uint64_t(max(d, 0))
}

// saturate keeps a number that is out of range from wrapping into range.
func saturate(n int) int32 {
	return int32(min(max(n, 0), math.MaxInt32))
}

// nameOr returns the library's name for a value, or its number if it has none.
func nameOr(name *C.char, value int32) string {
	if name == nil {
		return strconv.Itoa(int(value))
	}
	return C.GoString(name)
}

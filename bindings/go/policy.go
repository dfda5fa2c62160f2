package redial

// #include <stdlib.h>
// #include <redial.h>
import "C"

import (
	"encoding/json"
	"strings"
	"time"
	"unsafe"
)

// A Policy says what replies mean and how long to wait. It never changes.
type Policy struct {
	h handle[*C.redial_policy]
}

// BuiltinPolicies returns the names that [BuiltinPolicy] takes.
func BuiltinPolicies() []string {
	var names []string
	for {
		name := C.redial_policy_builtin_name(C.size_t(len(names)))
		if name.data == nil {
			return names
		}
		names = append(names, copyString(name))
	}
}

// BuiltinPolicy returns the policy of this name, such as "expand" or "http". For an unknown name
// the error wraps [ErrPolicy], and lists the names.
func BuiltinPolicy(name string) (*Policy, error) {
	// C would take a NUL for the name's end.
	cname := C.CString(strings.ReplaceAll(name, "\x00", `\0`))
	defer C.free(unsafe.Pointer(cname))
	var ptr *C.redial_policy
	var why C.redial_text
	if C.redial_policy_builtin(cname, &ptr, &why) != C.REDIAL_OK {
		return nil, explain(ErrPolicy, &why)
	}
	return ownPolicy(ptr), nil
}

// ParsePolicy reads a policy document of at most 1 MiB, such as
//
//	{"extends": "http", "max_attempts": 5}
//
// The error wraps [ErrPolicy], and names the key or the place and what is allowed.
func ParsePolicy(document []byte) (*Policy, error) {
	var ptr *C.redial_policy
	var why C.redial_text
	code := C.redial_policy_from_json(sliceData(document), C.size_t(len(document)), &ptr, &why)
	if code != C.REDIAL_OK {
		return nil, explain(ErrPolicy, &why)
	}
	return ownPolicy(ptr), nil
}

func ownPolicy(ptr *C.redial_policy) *Policy {
	p := new(Policy)
	p.h.own(ptr, freePolicy)
	return p
}

func freePolicy(ptr *C.redial_policy) { C.redial_policy_free(ptr) }

// MarshalJSON writes the policy as a document that inherits nothing.
func (p *Policy) MarshalJSON() ([]byte, error) {
	if err := p.h.rlock(); err != nil {
		return nil, err
	}
	defer p.h.runlock()
	var out C.redial_text
	if err := check(C.redial_policy_to_json(p.h.ptr, &out)); err != nil {
		return nil, err
	}
	return []byte(takeText(&out)), nil
}

// deadline returns the policy's deadline_ms, in the manner of [Options.Deadline].
func (p *Policy) deadline() (time.Duration, error) {
	document, err := p.MarshalJSON()
	if err != nil {
		return 0, err
	}
	var settings struct {
		Millis *float64 `json:"deadline_ms"`
	}
	if err := json.Unmarshal(document, &settings); err != nil || settings.Millis == nil {
		return 0, err
	}
	return given(time.Duration(min(*settings.Millis*float64(time.Millisecond), 1<<62))), nil
}

// Close frees the policy. Retriers that were made from it go on working. It always returns nil,
// and may be called again.
func (p *Policy) Close() error {
	p.h.close(freePolicy)
	return nil
}

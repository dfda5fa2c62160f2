package expand

import (
	"cmp"
	"encoding/json"
	"math"
	"strings"
	"time"
)

// An object holds a JSON object's fields apart, so that a changed or damaged one loses no other.
type object map[string]json.RawMessage

func text(body []byte) string {
	return strings.ToValidUTF8(strings.TrimPrefix(string(body), "\uFEFF"), "\uFFFD")
}

// get returns the field, or zero if it is absent or not a T.
func get[T any](o object, name string) T {
	var value, zero T
	if json.Unmarshal(o[name], &value) != nil {
		return zero
	}
	return value
}

func (o object) text(name string) string {
	return get[string](o, name)
}

// message returns a string, or the message of an object.
func (o object) message(name string) string {
	return cmp.Or(o.text(name), get[object](o, name).text("message"))
}

// count returns a whole number, however it is written: 150000, 150000.0 or 1.5e5.
func (o object) count(name string) int64 {
	number := get[float64](o, name)
	if number < 0 || number >= math.MaxInt64 || number != math.Trunc(number) {
		return 0
	}
	return int64(number)
}

func (o object) millis(name string) time.Duration {
	return time.Duration(min(o.count(name), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

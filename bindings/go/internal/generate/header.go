package main

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// used is the interface: the functions that the binding calls, without their prefix.
const used = `
	version result_message wait_reason_name phase_name failure_name stop_reason_name printable label
	policy_builtin policy_builtin_name policy_from_json policy_to_json policy_free
	policy_deadline_ns policy_reads_request_body policy_needs_body
	options_for_request options_describe decide_response decide_failure
	redirect header_is_harmless
	retrier_new retrier_restore retrier_save retrier_key retrier_usage retrier_take_woken
	retrier_policy retrier_set_limits retrier_set_month_count
	retrier_correct_cost retrier_lift_pause retrier_free
	call_new call_start call_poll call_respond call_handle_response call_handle_failure
	call_redirected call_reading call_cancel call_id call_status call_tag call_stop call_free
	expand_tag expand_message expand_fields`

// A header is what the interface needs of redial.h, which cbindgen keeps regular enough for
// regular expressions.
type header struct {
	constants [][2]string
	handles   []string
	records   []*record
	functions []function
}

type function struct {
	name   string
	params []value
	result value
}

// A record is a struct, with its layout on wasm32.
type record struct {
	name        string
	fields      []value
	growable    bool // it starts with its size, which is not among the fields
	size, align int
}

// A value is a parameter, a result or a field.
type value struct {
	name        string
	kind        kind
	declaration string // as the header has it
	ctype       string // without const and stars
	scalar      scalar
	record      *record
	length      int // of an array
	offset      int // of a field
}

type kind int

const (
	void       kind = iota
	number          // any scalar
	numberOut       // T *
	numbers         // T name[N]
	numbersOut      // T *, and a capacity
	text            // const char *, and a length
	blob            // const void *, and a length
	cString         // const char *
	borrowed        // redial_bytes
	textOut         // redial_text *, which is copied and freed
	handle          // an opaque object
	handleOut       // where one is put
	byValue         // a record
	recordIn        // const T *
	recordOut       // T *, which is read and written
	ownedOut        // T **, which is copied and freed
)

type scalar struct {
	goType string
	size   int // on wasm32
}

var scalars = map[string]scalar{
	"bool": {"bool", 1}, "size_t": {"int", 4}, "double": {"float64", 8},
	"int32_t": {"int32", 4}, "uint32_t": {"uint32", 4}, "int64_t": {"int64", 8}, "uint64_t": {"uint64", 8},
}

var (
	comments     = regexp.MustCompile(`//.*`)
	constants    = regexp.MustCompile(`#define (REDIAL_\w+) (\d+)`)
	aliases      = regexp.MustCompile(`typedef (\w+) (\w+);`)
	structs      = regexp.MustCompile(`typedef struct \{([^}]*)\} (\w+);`)
	prototypes   = regexp.MustCompile(`(?m)^([\w ]+[ *])(redial_\w+)\(([^)]*)\);`)
	declarations = regexp.MustCompile(`^(const )?(\w+) ?(\**)(\w*)(?:\[(\d+)\])?$`)
)

// A parser holds the header's declarations by name.
type parser struct {
	*header
	aliases, structs map[string]string
	seen             map[string]bool
	err              error
}

func parseHeader(code string) (*header, error) {
	code = comments.ReplaceAllString(code, "")
	p := parser{header: new(header), aliases: index(aliases, code), structs: index(structs, code), seen: map[string]bool{}}
	for _, match := range constants.FindAllStringSubmatch(code, -1) {
		p.constants = append(p.constants, [2]string(match[1:]))
	}
	declared := map[string][]string{}
	for _, match := range prototypes.FindAllStringSubmatch(code, -1) {
		declared[match[2]] = match
	}
	for name := range strings.FieldsSeq(used) {
		match := declared["redial_"+name]
		if match == nil {
			return nil, fmt.Errorf("redial.h has no redial_%s", name)
		}
		p.functions = append(p.functions, function{match[2], p.params(match[3]), p.value(match[1], false)})
	}
	return p.header, p.err
}

// index maps the name that each typedef gives to what it stands for.
func index(typedefs *regexp.Regexp, code string) map[string]string {
	found := map[string]string{}
	for _, match := range typedefs.FindAllStringSubmatch(code, -1) {
		found[match[2]] = match[1]
	}
	return found
}

func (p *parser) params(list string) (params []value) {
	for parts := strings.Split(list, ","); len(parts) > 0 && parts[0] != "void"; parts = parts[1:] {
		counted := len(parts) > 1 && strings.Contains(parts[0], "*") && strings.Contains(parts[1], "size_t")
		params = append(params, p.value(parts[0], counted))
		if counted {
			parts = parts[1:]
		}
	}
	return params
}

// value reads one declaration. If it is counted, the next parameter is its length.
func (p *parser) value(declaration string, counted bool) (v value) {
	match := declarations.FindStringSubmatch(strings.TrimSpace(declaration))
	if match == nil {
		p.err = fmt.Errorf("redial.h: can't read %q", declaration)
		return v
	}
	readOnly, stars := match[1] != "", len(match[3])
	v.declaration, v.ctype, v.name = match[0], match[2], match[4]
	v.length, _ = strconv.Atoi(match[5])
	v.scalar = scalars[cmp.Or(p.aliases[v.ctype], v.ctype)]

	switch isScalar := v.scalar.size > 0; {
	case isScalar && counted:
		v.kind = numbersOut
	case isScalar && v.length > 0:
		v.kind = numbers
	case isScalar:
		v.kind = []kind{number, numberOut}[stars]
	case v.ctype == "char" && counted:
		v.kind = text
	case v.ctype == "char":
		v.kind = cString
	case v.ctype == "void":
		v.kind = []kind{void, blob}[stars]
	case v.ctype == "redial_bytes":
		v.kind = borrowed
	case v.ctype == "redial_text":
		v.kind = textOut
	case p.structs[v.ctype] == "":
		v.kind = []kind{1: handle, 2: handleOut}[stars]
		if !p.seen[v.ctype] {
			p.seen[v.ctype], p.handles = true, append(p.handles, v.ctype)
		}
	case readOnly:
		v.kind, v.record = recordIn, p.record(v.ctype)
	default:
		v.kind, v.record = []kind{byValue, recordOut, ownedOut}[stars], p.record(v.ctype)
	}
	return v
}

func (p *parser) record(name string) *record {
	for _, r := range p.records {
		if r.name == name {
			return r
		}
	}
	r := &record{name: name}
	for declaration := range strings.SplitSeq(strings.TrimRight(p.structs[name], "; \r\n"), ";") {
		field := p.value(declaration, false)
		size, align := field.layout()
		field.offset = roundUp(r.size, align)
		r.size, r.align = field.offset+size, max(r.align, align)
		if field.name == "size" {
			r.growable = true
		} else {
			r.fields = append(r.fields, field)
		}
	}
	r.size = roundUp(r.size, r.align)
	p.records = append(p.records, r)
	return r
}

func (v value) layout() (size, align int) {
	switch v.kind {
	case byValue:
		return v.record.size, v.record.align
	case borrowed:
		return 8, 4
	case number, numbers:
		return v.scalar.size * max(v.length, 1), v.scalar.size
	}
	return 4, 4
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

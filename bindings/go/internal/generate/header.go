package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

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
	in, out     bool // the core reads it, or writes it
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
	err              error
}

// parseHeader keeps the constants and functions whose Go names are used.
func parseHeader(code string, used map[string]bool) (*header, error) {
	code = comments.ReplaceAllString(code, "")
	p := parser{header: new(header), aliases: index(aliases, code), structs: index(structs, code)}
	for _, match := range constants.FindAllStringSubmatch(code, -1) {
		if used[exported(match[1])] {
			p.constants = append(p.constants, [2]string(match[1:]))
		}
	}
	for _, match := range prototypes.FindAllStringSubmatch(code, -1) {
		if used[exported(match[2])] {
			p.functions = append(p.functions, function{match[2], p.params(match[3]), p.value(match[1], false)})
		}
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
		param := p.value(parts[0], counted)
		params = append(params, param)
		if r := param.record; r != nil {
			// An output is only written, but for the options, which the core amends.
			out := param.kind == recordOut || param.kind == ownedOut
			r.mark(!out || r.name == "redial_options", out)
		}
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
	case isScalar && stars == 0:
		v.kind = number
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
		if !slices.Contains(p.handles, v.ctype) {
			p.handles = append(p.handles, v.ctype)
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

func (r *record) mark(in, out bool) {
	r.in, r.out = r.in || in, r.out || out
	for _, field := range r.fields {
		if field.record != nil {
			field.record.mark(in, out)
		}
	}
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

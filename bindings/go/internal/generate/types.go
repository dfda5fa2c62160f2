package main

import (
	"fmt"
	"slices"
	"strings"
)

// types writes what the backends share.
func (h *header) types() *source {
	s := new(source)
	s.line("package abi\n\nconst (")
	for _, constant := range h.constants {
		s.line("%s = %s", exported(constant[0]), constant[1])
	}
	s.line(")\n\ntype (")
	for _, name := range h.handles {
		s.line("%s struct{ at address }", exported(name))
	}
	s.line(")")
	for _, r := range h.records {
		s.line("\ntype %s struct {", exported(r.name))
		for _, field := range r.fields {
			s.line("%s %s", exported(field.name), field.goType())
		}
		s.line("}")
	}
	return s
}

// exported turns redial_call_new into CallNew.
func exported(name string) (goName string) {
	for word := range strings.SplitSeq(strings.TrimPrefix(strings.ToLower(name), "redial_"), "_") {
		goName += strings.ToUpper(word[:1]) + word[1:]
	}
	return goName
}

func (v value) goType() string {
	name := exported(v.ctype)
	return map[kind]string{
		number:  v.scalar.goType,
		numbers: fmt.Sprintf("[%d]%s", v.length, v.scalar.goType), numbersOut: "[]" + v.scalar.goType,
		text: "string", cString: "string", borrowed: "string", textOut: "*string", blob: "[]byte",
		handle: name, handleOut: "*" + name,
		byValue: name, recordIn: "*" + name, recordOut: "*" + name, ownedOut: "**" + name,
	}[v.kind]
}

// method writes a method of the record, with a line for each field.
func (s *source) method(r *record, opening string, line func(field value, goField string) string, closing string) {
	s.line("\nfunc (r *%s) %s", exported(r.name), opening)
	for _, field := range r.fields {
		s.line("%s", line(field, "r."+exported(field.name)))
	}
	s.line("%s", closing)
}

// A crossing is how a backend passes one parameter: statements before and after the call, and the
// arguments. In each, $ stands for the parameter's name.
type crossing struct{ before, args, after string }

// wrapper writes a function of the interface. call has a %s for the arguments, and result is the
// expression that makes the Go result of what the call gave, which is in "returned".
func (s *source) wrapper(f function, opening string, cross func(value) crossing, call, result string) {
	var params, before, args, after []string
	for _, param := range f.params {
		c, name := cross(param), strings.NewReplacer("$", param.name)
		params = append(params, param.name+" "+param.goType())
		before, args, after = append(before, name.Replace(c.before)), append(args, name.Replace(c.args)), append(after, name.Replace(c.after))
	}
	call = fmt.Sprintf(call, strings.Join(args, ", "))
	switch {
	case f.result.kind == void:
	case strings.Join(after, "") == "" && !strings.Contains(call, "\n"):
		call = "return " + strings.Replace(result, "returned", call, 1)
	default:
		call, after = "returned := "+call, append(after, "return "+result)
	}
	body := slices.DeleteFunc(slices.Concat([]string{opening}, before, []string{call}, after), func(line string) bool { return line == "" })
	s.line("\nfunc %s(%s) %s {\n%s\n}", exported(f.name), strings.Join(params, ", "), f.result.goType(), strings.Join(body, "\n"))
}

package main

import (
	"cmp"
	"fmt"
	"strings"
)

// cgoBackend writes the interface over the C library. internal/abi/cgo.go has its helpers.
func (h *header) cgoBackend() *source {
	s := new(source)
	s.line("package abi\n\n/*")
	s.line("#include <redial.h>")
	for _, f := range h.functions {
		s.line("#cgo noescape go_%s\n#cgo nocallback go_%[1]s", f.name)
		s.shim(f)
	}
	s.line("*/\nimport \"C\"\n\nimport \"unsafe\"")
	for _, f := range h.functions {
		s.wrapper(f, "", cgoCrossing, "C.go_"+f.name+"(%s)", fromC(f.result, "returned"))
	}
	for _, r := range h.records {
		if r.out {
			s.method(r, "fromC(c *C."+r.name+") {", func(field value, goField string) string {
				if field.kind == byValue {
					return goField + ".fromC(&c." + field.name + ")"
				}
				return goField + " = " + fromC(field, "c."+field.name)
			}, "}")
		}
		if r.in {
			s.method(r, "toC() C."+r.name+" {\nc := "+r.emptyC(), func(field value, goField string) string {
				return "c." + field.name + " = " + toC(field, goField)
			}, "return c\n}")
		}
	}
	return s
}

func (r *record) emptyC() string {
	if r.growable {
		return fmt.Sprintf("C.%s{size: C.sizeof_%[1]s}", r.name)
	}
	return "C." + r.name + "{}"
}

// shim writes a C function that takes handles as numbers, and blobs as chars. At each call, cgo
// would search whatever an opaque or a void pointer leads to for pointers to Go's memory.
func (s *source) shim(f function) {
	var params, args []string
	for _, v := range f.params {
		param, arg := v.declaration, v.name
		switch v.kind {
		case handle:
			param, arg = "uintptr_t "+v.name, "(void *)"+v.name
		case handleOut:
			param, arg = "uintptr_t *"+v.name, "(void *)"+v.name
		case blob:
			param = "const char *" + v.name
		}
		if v.kind == text || v.kind == blob || v.kind == numbersOut {
			param, arg = param+", size_t "+v.name+"_len", arg+", "+v.name+"_len"
		}
		params, args = append(params, param), append(args, arg)
	}
	call := fmt.Sprintf("%s(%s)", f.name, strings.Join(args, ", "))
	if f.result.kind != void {
		call = "return " + call
	}
	s.line("static %s go_%s(%s) { %s; }", f.result.declaration, f.name, cmp.Or(strings.Join(params, ", "), "void"), call)
}

func cgoCrossing(v value) crossing {
	ctype := "C." + v.ctype
	switch v.kind {
	case numbersOut:
		return crossing{args: "(*" + ctype + ")(unsafe.SliceData($)), C.size_t(len($))"}
	case text:
		return crossing{args: "chars($), C.size_t(len($))"}
	case blob:
		return crossing{args: "(*C.char)(unsafe.Pointer(unsafe.SliceData($))), C.size_t(len($))"}
	case cString:
		return crossing{args: `chars($ + "\x00")`}
	case textOut:
		return crossing{"var c_$ C.redial_text", "&c_$", "*$ = takeText(&c_$)"}
	case handle:
		return crossing{args: "$.at"}
	case handleOut:
		return crossing{args: "&$.at"}
	case recordIn:
		return crossing{before: "c_$ := $.toC()", args: "&c_$"}
	case recordOut:
		if !v.record.in {
			return crossing{"c_$ := " + v.record.emptyC(), "&c_$", "$.fromC(&c_$)"}
		}
		return crossing{"c_$ := $.toC()", "&c_$", "$.fromC(&c_$)"}
	case ownedOut:
		take := fmt.Sprintf("if c_$ != nil {\n*$ = new(%s)\n(*$).fromC(c_$)\n%s_free(c_$)\n}", exported(v.ctype), ctype)
		return crossing{"var c_$ *" + ctype, "&c_$", take}
	}
	return crossing{args: toC(v, "$")}
}

func toC(v value, expression string) string {
	switch v.kind {
	case byValue:
		return expression + ".toC()"
	case numbers:
		return fmt.Sprintf("*(*[%d]C.%s)(unsafe.Pointer(&%s))", v.length, v.ctype, expression)
	}
	return "C." + v.ctype + "(" + expression + ")"
}

func fromC(v value, expression string) string {
	switch v.kind {
	case cString:
		return "C.GoString(" + expression + ")"
	case borrowed:
		return "copyBytes(" + expression + ")"
	case numbers:
		return fmt.Sprintf("*(*%s)(unsafe.Pointer(&%s))", v.goType(), expression)
	}
	return v.goType() + "(" + expression + ")"
}

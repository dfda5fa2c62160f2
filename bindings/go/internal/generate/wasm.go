package main

import (
	"fmt"
	"strings"
)

// wasmBackend writes the interface over the translated core. internal/abi/wasm.go has its helpers.
func (h *header) wasmBackend() *source {
	s := new(source)
	s.line("package abi")
	for _, f := range h.functions {
		call, result := "instance.X"+f.name+"(%s)", f.result.goType()+"(returned)"
		switch {
		case f.result.kind == borrowed: // It comes back through a hidden first pointer.
			call, result = "reserve(8)\ninstance.X"+f.name+"(returned, %s)", "loadBytes(returned)"
		case f.result.kind == cString:
			result = "cStringAt(returned)"
		case f.result.ctype == "bool":
			result = "returned != 0"
		}
		s.wrapper(f, "enter()\ndefer leave()", wasmCrossing, call, result)
	}
	for _, r := range h.records {
		each := func(move func(value, string, string) string) func(value, string) string {
			return func(field value, goField string) string { return move(field, goField, fmt.Sprint("at+", field.offset)) }
		}
		if r.out {
			s.method(r, "load(at address) {", each(load), "}")
		}
		if r.in {
			s.method(r, "store(at address) address {", each(store), "return at\n}")
		}
	}
	return s
}

func (r *record) emptyWasm() string {
	if r.growable {
		return fmt.Sprintf("reserveSized(%d)", r.size)
	}
	return fmt.Sprintf("reserve(%d)", r.size)
}

func wasmCrossing(v value) crossing {
	switch v.kind {
	case numbersOut:
		return crossing{fmt.Sprintf("w_$ := reserve(%d*len($))", v.scalar.size), "w_$, int32(len($))", load(v, "$", "w_$")}
	case text, blob:
		return crossing{args: "lend($), int32(len($))"}
	case cString:
		return crossing{args: `lend($ + "\x00")`}
	case textOut:
		return crossing{"w_$ := reserve(8)", "w_$", "*$ = loadBytes(w_$)\ninstance.Xredial_text_free(w_$)"}
	case handle:
		return crossing{args: "$.at"}
	case handleOut:
		return crossing{"w_$ := reserve(4)", "w_$", "$.at = loadInt32(w_$)"}
	case byValue, recordIn: // A struct that is passed by value goes by pointer.
		return crossing{args: "$.store(" + v.record.emptyWasm() + ")"}
	case recordOut:
		if !v.record.in {
			return crossing{"w_$ := " + v.record.emptyWasm(), "w_$", "$.load(w_$)"}
		}
		return crossing{"w_$ := $.store(" + v.record.emptyWasm() + ")", "w_$", "$.load(w_$)"}
	case ownedOut:
		take := "if at := loadInt32(w_$); at != 0 {\n*$ = new(%s)\n(*$).load(at)\ninstance.X%s_free(at)\n}"
		return crossing{"w_$ := reserve(4)", "w_$", fmt.Sprintf(take, exported(v.ctype), v.ctype)}
	}
	return crossing{args: map[string]string{
		"bool": "bit($)", "int": "int32($)", "int32": "$", "uint32": "int32($)", "int64": "$", "uint64": "int64($)", "float64": "$",
	}[v.scalar.goType]}
}

func load(v value, to, at string) string {
	switch v.kind {
	case byValue:
		return fmt.Sprintf("%s.load(%s)", to, at)
	case borrowed:
		return fmt.Sprintf("%s = loadBytes(%s)", to, at)
	case cString:
		return fmt.Sprintf("%s = cStringAt(loadInt32(%s))", to, at)
	case numbers, numbersOut:
		return eachElement(load, v, to, at)
	}
	return fmt.Sprintf("%s = load%s(%s)", to, exported(v.scalar.goType), at)
}

func store(v value, from, at string) string {
	switch v.kind {
	case byValue:
		return fmt.Sprintf("%s.store(%s)", from, at)
	case numbers:
		return eachElement(store, v, from, at)
	}
	return fmt.Sprintf("store%s(%s, %s)", exported(v.scalar.goType), at, from)
}

func eachElement(move func(value, string, string) string, v value, list, at string) string {
	v.kind = number
	return strings.Join([]string{
		"for i := range " + list + " {",
		move(v, list+"[i]", fmt.Sprintf("%s+address(%d*i)", at, v.scalar.size)),
		"}",
	}, "\n")
}

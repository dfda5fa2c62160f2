package abi

/*
#cgo pkg-config: redial-static
#cgo noescape redial_text_free
#cgo nocallback redial_text_free
#include <redial.h>
*/
import "C"

import "unsafe"

type address = unsafe.Pointer

func chars(s string) *C.char {
	return (*C.char)(unsafe.Pointer(unsafe.StringData(s)))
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

func copyBytes(bytes C.redial_bytes) string {
	return C.GoStringN(bytes.data, C.int(bytes.len))
}

func takeText(text *C.redial_text) string {
	defer C.redial_text_free(text)
	return C.GoStringN(text.data, C.int(text.len))
}

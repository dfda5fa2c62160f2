package abi

/*
#cgo pkg-config: redial-static
#cgo noescape redial_text_free
#cgo nocallback redial_text_free
#include <redial.h>
*/
import "C"

import "unsafe"

type address = C.uintptr_t

func chars(s string) *C.char {
	return (*C.char)(unsafe.Pointer(unsafe.StringData(s)))
}

func copyBytes(bytes C.redial_bytes) string {
	return C.GoStringN(bytes.data, C.int(bytes.len))
}

func takeText(text *C.redial_text) string {
	defer C.redial_text_free(text)
	return C.GoStringN(text.data, C.int(text.len))
}

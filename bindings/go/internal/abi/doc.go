// Package abi is the one way to redial's core: the functions of redial.h, with Go's types.
//
// It has two backends. One links the C library through cgo. The other calls the same library,
// compiled to wasm and translated to Go. Both are generated from the header.
//
// Text that comes back is a copy, and nothing that goes in is kept. A handle must be freed.
package abi

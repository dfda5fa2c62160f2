//go:build !cgo

package abi

type address = uintptr

// With the other files left out, this is the build's only error.
var _ int = "this module needs cgo: set CGO_ENABLED=1, or use `make go-package` for a copy that needs none"

//go:build !cgo

package redial

// With the other files left out, this is the build's only error.
var _ int = "redial needs cgo: install a C compiler and set CGO_ENABLED=1"

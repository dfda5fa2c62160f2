//go:build ignore

package abi

import (
	"bytes"
	"encoding/binary"
	"math"
	"sync"

	core "redial/internal/_core"
)

// An address is an offset in the core's memory.
type address = int32

// scratchSize holds the arguments of nearly every call.
const scratchSize = 16 << 10

// The process has one instance of the core, which has one stack, so calls take turns.
var (
	turn     sync.Mutex
	instance *core.Module
	memory   *[]byte

	scratch     address
	scratchUsed int
	spilled     [][2]int32 // the address and size of each argument that did not fit
)

func enter() {
	turn.Lock()
	if instance == nil {
		instance = core.New()
		memory = instance.Xmemory().Slice()
		scratch = instance.Xredial_alloc(scratchSize)
	}
}

func leave() {
	for _, block := range spilled {
		instance.Xredial_dealloc(block[0], block[1])
	}
	scratchUsed, spilled = 0, nil
	turn.Unlock()
}

// reserve returns zeroed memory that lasts until leave, or 0 if there is none, which the core refuses.
func reserve(size int) address {
	if size > math.MaxInt32 {
		return 0
	}
	if size > scratchSize-scratchUsed {
		at := instance.Xredial_alloc(int32(size))
		spilled = append(spilled, [2]int32{at, int32(size)})
		return at
	}
	at := scratch + address(scratchUsed)
	scratchUsed += (size + 7) &^ 7
	clear(from(at)[:size])
	return at
}

// reserveSized is for a struct that starts with its size.
func reserveSized(size int) address {
	at := reserve(size)
	storeInt32(at, int32(size))
	return at
}

func lend[T string | []byte](data T) address {
	at := reserve(len(data))
	if at != 0 {
		copy(from(at), data)
	}
	return at
}

func from(at address) []byte { return (*memory)[uint32(at):] }

func cStringAt(at address) string {
	if at == 0 {
		return ""
	}
	text, _, _ := bytes.Cut(from(at), []byte{0})
	return string(text)
}

// loadBytes copies what a redial_bytes or a redial_text points to.
func loadBytes(at address) string { return string(from(loadInt32(at))[:loadUint32(at+4)]) }

func loadBool(at address) bool       { return from(at)[0] != 0 }
func loadUint32(at address) uint32   { return binary.LittleEndian.Uint32(from(at)) }
func loadUint64(at address) uint64   { return binary.LittleEndian.Uint64(from(at)) }
func loadInt32(at address) int32     { return int32(loadUint32(at)) }
func loadInt64(at address) int64     { return int64(loadUint64(at)) }
func loadFloat64(at address) float64 { return math.Float64frombits(loadUint64(at)) }

func storeBool(at address, v bool)       { from(at)[0] = byte(bit(v)) }
func storeUint32(at address, v uint32)   { binary.LittleEndian.PutUint32(from(at), v) }
func storeUint64(at address, v uint64)   { binary.LittleEndian.PutUint64(from(at), v) }
func storeInt32(at address, v int32)     { storeUint32(at, uint32(v)) }
func storeInt64(at address, v int64)     { storeUint64(at, uint64(v)) }
func storeFloat64(at address, v float64) { storeUint64(at, math.Float64bits(v)) }

func bit(v bool) int32 {
	if v {
		return 1
	}
	return 0
}

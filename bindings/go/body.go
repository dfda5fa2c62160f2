package redial

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A responseBody gives back what was peeked at, and then the rest. Closing it ends its flight.
type responseBody struct {
	flight  *flight
	head    []byte
	pending chan chunk // a read that peek gave up waiting for
	stalled bool       // there was one; unlike pending, Close may look at this during a Read
	err     error      // what follows head, in place of rest
	rest    io.ReadCloser
	slot    *Call // if calls in flight are capped
}

type chunk struct {
	data []byte
	err  error
}

// peek adds one read to head, unless the wait ends first. It reports whether more may come.
func (b *responseBody) peek(length int64, wait time.Duration) (more bool) {
	if length <= 0 { // It is not known.
		length = int64(2*len(b.head) + 4096)
	}
	b.head = slices.Grow(b.head, max(int(min(length, MaxBody))-len(b.head), 1))
	timer := time.NewTimer(wait)
	defer timer.Stop()
	pending, room := make(chan chunk, 1), b.head[len(b.head):cap(b.head)]
	go func() {
		n, err := b.rest.Read(room)
		pending <- chunk{room[:n], err}
	}()
	select {
	case next := <-pending:
		b.head, b.err = b.head[:len(b.head)+len(next.data)], next.err
		return b.err == nil && len(b.head) < MaxBody // The core sees only the decoded length.
	case <-timer.C:
		b.pending, b.stalled = pending, true
		return false
	}
}

func (b *responseBody) Read(p []byte) (n int, err error) {
	if b.slot != nil {
		b.slot.Reading(true, time.Now())
	}
	b.flight.startRead()
	n, err = b.next(p)
	b.flight.endRead(err != nil)

	if b.slot != nil && err == nil {
		b.slot.Reading(false, time.Now())
	} else if b.slot != nil {
		b.slot.Close()
	}
	if err != nil && err != io.EOF {
		err = b.flight.blame(err)
	}
	return n, err
}

func (b *responseBody) next(p []byte) (int, error) {
	if len(b.head) == 0 && b.pending != nil {
		next := <-b.pending
		b.head, b.err, b.pending = next.data, next.err, nil
	}
	if len(b.head) > 0 {
		n := copy(p, b.head)
		b.head = b.head[n:]
		return n, nil
	}
	if b.err != nil {
		return 0, b.err
	}
	return b.rest.Read(p)
}

func (b *responseBody) Close() error {
	if b.slot != nil {
		defer b.slot.Close()
	}
	if b.stalled {
		b.flight.end() // Not every body can be closed while it is being read.
	}
	defer b.flight.end()
	return b.rest.Close()
}

// decoded undoes gzip, which net/http leaves in place if the caller set Accept-Encoding.
func decoded(head []byte, header http.Header) []byte {
	if !strings.EqualFold(header.Get("Content-Encoding"), "gzip") {
		return head
	}
	reader, err := gzip.NewReader(bytes.NewReader(head))
	if err != nil {
		return head
	}
	// An error only marks the end of what can be read.
	plain, _ := io.ReadAll(io.LimitReader(reader, MaxBody))
	return plain
}

//go:build cgo

package redial

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"time"
)

// peekTimeout is how long a decision waits for an error's body. The caller may wait longer.
const peekTimeout = 5 * time.Second

// A responseBody gives back what was peeked at, and then the rest. Closing it ends its attempt.
type responseBody struct {
	head    []byte
	pending chan chunk // a read that peek gave up waiting for
	stalled bool       // there was one; unlike pending, Close may look at this during a Read
	err     error      // what follows head, in place of rest
	rest    io.ReadCloser
	release func()
}

type chunk struct {
	data []byte
	err  error
}

// peek returns the first MaxBody bytes, or those that came before the body ended, failed or stalled.
func (b *responseBody) peek() []byte {
	timer := time.NewTimer(peekTimeout)
	defer timer.Stop()
	buffer := make([]byte, 4096)
	for len(b.head) < MaxBody && b.err == nil {
		pending := make(chan chunk, 1)
		go func() {
			n, err := b.rest.Read(buffer)
			pending <- chunk{buffer[:n], err}
		}()
		select {
		case next := <-pending:
			b.head, b.err = append(b.head, next.data...), next.err
		case <-timer.C:
			b.pending, b.stalled = pending, true
			return b.head
		}
	}
	return b.head
}

func (b *responseBody) Read(p []byte) (int, error) {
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
	if b.stalled {
		b.release() // Not every body can be closed while it is being read.
	}
	defer b.release()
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

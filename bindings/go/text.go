package redial

import (
	"bytes"
	"net/http"
	"net/url"
	"sync"
	"unsafe"
)

// A textBuffer spells out a header for the core, which does not keep it. The text is good until
// the buffer is released. Only an unusually large header is allocated.
type textBuffer [4096]byte

var buffers = sync.Pool{New: func() any { return new(textBuffer) }}

func borrowBuffer() *textBuffer { return buffers.Get().(*textBuffer) }

func (b *textBuffer) release() { buffers.Put(b) }

func (b *textBuffer) header(header http.Header) string {
	lines := b[:0]
	for name, values := range header {
		for _, value := range values {
			longer := append(append(append(lines, name...), ':'), value...)
			// No header on the wire holds a line feed, and one that did could pass for two.
			if bytes.IndexByte(longer[len(lines):], '\n') < 0 {
				lines = append(longer, '\n')
			}
		}
	}
	return unsafe.String(unsafe.SliceData(lines), len(lines))
}

// place returns the part of a URL that the core reads: no user, query or fragment.
func place(u *url.URL) string {
	if u == nil {
		return ""
	}
	return u.Scheme + "://" + u.Host + u.EscapedPath()
}

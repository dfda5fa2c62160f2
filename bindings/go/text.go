package redial

import (
	"net/http"
	"net/url"
	"strings"
	"sync"
	"unsafe"
)

// A textBuffer spells out headers and URLs for the core, which does not keep them. Its strings
// are good until it is released.
type textBuffer struct{ bytes []byte }

var textBuffers = sync.Pool{New: func() any { return &textBuffer{make([]byte, 0, 4096)} }}

func borrowText() *textBuffer { return textBuffers.Get().(*textBuffer) }

func (b *textBuffer) release() {
	b.bytes = b.bytes[:0]
	textBuffers.Put(b)
}

// keep takes the buffer as it has grown, and returns the new part.
func (b *textBuffer) keep(grown []byte) string {
	added := grown[len(b.bytes):]
	b.bytes = grown
	return unsafe.String(unsafe.SliceData(added), len(added))
}

func (b *textBuffer) header(header http.Header) string {
	lines := b.bytes
	for name, values := range header {
		for _, value := range values {
			// No header on the wire holds a line feed, and one that did could pass for two.
			if strings.IndexByte(name, '\n') < 0 && strings.IndexByte(value, '\n') < 0 {
				lines = append(append(append(append(lines, name...), ':'), value...), '\n')
			}
		}
	}
	return b.keep(lines)
}

// url returns the part of a URL that the core reads: no user, query or fragment.
func (b *textBuffer) url(u *url.URL) string {
	if u == nil {
		return ""
	}
	return b.keep(append(append(append(append(b.bytes, u.Scheme...), "://"...), u.Host...), u.EscapedPath()...))
}

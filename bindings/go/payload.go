package redial

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"unsafe"
)

// A payload hands out a request's body for each send, and sees that it is closed once.
type payload struct {
	req      *http.Request
	opened   bool      // req.Body has gone to the base transport, which closes it
	copied   bool      // GetBody has been used, which in some SDKs rewinds and drains req.Body
	rewinder *rewinder // if there is no GetBody, but the body can seek
}

func newPayload(req *http.Request) payload {
	if hasBody(req) && req.GetBody == nil {
		return payload{req: req, rewinder: newRewinder(req.Body)}
	}
	return payload{req: req}
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

func (p *payload) replayable() bool {
	return !hasBody(p.req) || p.req.GetBody != nil || p.rewinder != nil
}

func (p *payload) open() (io.ReadCloser, error) {
	if p.opened || p.copied || p.rewinder != nil {
		return p.reopen()
	}
	p.opened = true
	return p.req.Body, nil
}

func (p *payload) reopen() (io.ReadCloser, error) {
	if p.rewinder != nil {
		return p.rewinder.open()
	}
	return p.req.GetBody()
}

// maxDescribed is the most of a request's body that a policy is given to read.
const maxDescribed = 32 << 20

// bytes returns the start of the body, or as much as can be read without using it up.
func (p *payload) bytes() []byte {
	if !hasBody(p.req) || !p.replayable() {
		return nil
	}
	if whole := inMemory(p.req.Body); whole != nil {
		return whole[:min(len(whole), maxDescribed)]
	}
	p.copied = true
	body, err := p.reopen()
	if err != nil {
		return nil
	}
	defer body.Close()
	start := bytes.NewBuffer(make([]byte, 0, min(max(p.req.ContentLength, 0), maxDescribed)+bytes.MinRead))
	start.ReadFrom(io.LimitReader(body, maxDescribed))
	return start.Bytes()
}

// inMemory returns the bytes of one of the standard readers without copying them, or else nil.
// They must not be changed.
func inMemory(body io.Reader) (whole view) {
	switch reader := unwrapped(body).(type) {
	case *bytes.Buffer:
		return reader.Bytes()
	case *bytes.Reader:
		unread := *reader
		unread.WriteTo(&whole)
	case *strings.Reader:
		unread := *reader
		unread.WriteTo(&whole)
	}
	return whole
}

// A view keeps what is written to it. The standard readers write all that they hold at once.
type view []byte

func (v *view) Write(p []byte) (int, error) {
	*v = p
	return len(p), nil
}

func (v *view) WriteString(s string) (int, error) {
	return v.Write(unsafe.Slice(unsafe.StringData(s), len(s)))
}

func (p *payload) close() {
	if p.rewinder != nil {
		p.rewinder.close()
	} else if !p.opened && p.req.Body != nil {
		p.req.Body.Close()
	}
}

// A rewinder lends a seekable body to one send after another. net/http may go on reading a body
// after its response has come, so each loan cuts off the last, and the last may outlive the call.
type rewinder struct {
	source io.ReadSeeker
	start  int64

	mu       sync.Mutex
	closer   io.Closer // nil once closed
	loan     *loan
	returned bool // the loan is closed
	ended    bool // there will be no other
}

// newRewinder returns nil unless the body can seek.
func newRewinder(body io.ReadCloser) *rewinder {
	source, ok := unwrapped(body).(io.ReadSeeker)
	if !ok {
		return nil
	}
	// On some systems a pipe or a terminal takes a seek, and ignores it.
	if file, ok := source.(fs.File); ok {
		if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
			return nil
		}
	}
	start, err := source.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil
	}
	return &rewinder{source: source, start: start, closer: body, returned: true}
}

// unwrapped looks through the io.NopCloser that http.NewRequest puts around a reader with no Close.
func unwrapped(body io.Reader) io.Reader {
	switch reflect.TypeOf(body) {
	case reflect.TypeOf(io.NopCloser(nil)), reflect.TypeOf(io.NopCloser(new(bytes.Reader))):
		inner, _ := reflect.ValueOf(body).Field(0).Interface().(io.Reader)
		return inner
	}
	return body
}

func (r *rewinder) open() (io.ReadCloser, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.loan, r.returned = nil, true
	if _, err := r.source.Seek(r.start, io.SeekStart); err != nil {
		return nil, err
	}
	r.loan, r.returned = &loan{r}, false
	return r.loan, nil
}

func (r *rewinder) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = true
	r.closeIfUnused()
}

func (r *rewinder) closeIfUnused() {
	if r.ended && r.returned && r.closer != nil {
		r.closer.Close()
		r.closer = nil
	}
}

type loan struct{ from *rewinder }

// Read works after Close too, since HTTP/2 closes a body that it then takes to another connection.
func (l *loan) Read(p []byte) (int, error) {
	r := l.from
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.loan != l {
		return 0, errors.New("redial: the request's body has gone to a later send")
	}
	return r.source.Read(p)
}

func (l *loan) Close() error {
	r := l.from
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.loan == l {
		r.returned = true
		r.closeIfUnused()
	}
	return nil
}

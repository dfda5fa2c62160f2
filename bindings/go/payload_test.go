package redial_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"redial"
	"redial/internal/mock"
)

func openFile(t *testing.T, text string) *os.File {
	path := filepath.Join(t.TempDir(), "upload")
	is(t, os.WriteFile(path, []byte(text), 0o600), nil)
	return must(os.Open(path))
}

func isClosed(file *os.File) bool {
	_, err := file.Stat()
	return err != nil
}

func TestASeekableBodyIsReplayedFromWhereItStood(t *testing.T) {
	file := openFile(t, "skip payload")
	for _, body := range []io.ReadSeeker{file, io.NewSectionReader(strings.NewReader("skip payload"), 0, 12)} {
		server := mock.Start(t)
		must(body.Seek(5, io.SeekStart))
		url := server.Script("a", `[{"status": 408}, {"status": 307, "headers": [["Location", "a"]]}, {}]`)
		_, err := fetch(newClient(quick), must(http.NewRequest("POST", url, body)))
		is(t, err, nil)
		for _, arrival := range server.Arrivals("a", 3) {
			equal(t, "the body", arrival.Body, "payload")
		}
	}
	eventually(t, "the file is closed", func() bool { return isClosed(file) })
}

func TestAPipeIsSentOnce(t *testing.T) {
	server := mock.Start(t)
	reader, writer, err := os.Pipe()
	is(t, err, nil)
	must(writer.WriteString("payload"))
	writer.Close()
	_, err = fetch(newClient(quick), must(http.NewRequest("POST", server.Script("a", `[{"status": 408}, {}]`), reader)))
	stopOf(t, err, redial.StopAttemptsExhausted)
	equal(t, "the body", server.Arrivals("a", 1)[0].Body, "payload")
}

// A server may answer before it has the whole request, and net/http then reads on.
func TestAnEarlierSendCannotTakeALaterOnesBytes(t *testing.T) {
	file := openFile(t, "payload")
	var bodies []io.ReadCloser
	_, err := fetch(clientOver(roundTripFunc(func(req *http.Request) (*http.Response, error) {
		bodies = append(bodies, req.Body)
		return &http.Response{StatusCode: []int{408, 200}[len(bodies)-1]}, nil
	})), must(http.NewRequest("POST", "/", file)))
	is(t, err, nil)

	stale, err := io.ReadAll(bodies[0])
	equal(t, "the first send reads nothing, and fails", len(stale) == 0 && err != nil, true)
	bodies[0].Close()
	equal(t, "the second send's body", string(must(io.ReadAll(bodies[1]))), "payload")
	bodies[1].Close()
	equal(t, "the file is closed", isClosed(file), true)
}

func TestAFileThatIsNeverSentIsClosed(t *testing.T) {
	file := openFile(t, "payload")
	req := withOptions(must(http.NewRequest("POST", "/", file)), redial.Options{Deadline: -time.Second})
	_, err := fetch(newClient(quick), req)
	stopOf(t, err, redial.StopDeadline)
	equal(t, "the file is closed", isClosed(file), true)
}

func TestReadingABodyForItsCostLeavesItWhole(t *testing.T) {
	const prompt = `{"model": "m", "messages": [{"content": "hello"}]}`
	server, shared := mock.Start(t), io.NewSectionReader(strings.NewReader(prompt), 0, int64(len(prompt)))
	server.Script("v1", `[{}]`)
	req := must(http.NewRequest("POST", server.URL+"/v1/chat/completions", shared))
	req.GetBody = func() (io.ReadCloser, error) {
		_, err := shared.Seek(0, io.SeekStart)
		return io.NopCloser(shared), err
	}
	_, err := fetch(newClient(`{"extends": "openai", "max_attempts": 1}`), req)
	is(t, err, nil)
	equal(t, "the body", server.Arrivals("v1", 1)[0].Body, prompt)
}

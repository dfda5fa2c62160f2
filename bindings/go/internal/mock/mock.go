// Package mock runs the redial-mock command for tests. tests/mock/src/lib.rs describes its scripts.
package mock

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// APIKey is the key that the mock's Expand API accepts.
const APIKey = "test-key"

// Command returns the program that the environment variable names.
func Command(t testing.TB, variable string, args ...string) *exec.Cmd {
	t.Helper()
	path := os.Getenv(variable)
	if path == "" {
		t.Fatalf("%s is not set: run `make test-go` at the root of the checkout", variable)
	}
	command := exec.Command(path, args...)
	command.Stderr = os.Stderr
	return command
}

// A Server is a mock on loopback, which lasts until the end of its test.
type Server struct {
	URL string
	t   testing.TB
}

// Start starts a mock.
func Start(t testing.TB) *Server {
	t.Helper()
	command := Command(t, "REDIAL_MOCK")
	stdin, err := command.StdinPipe()
	check(t, err)
	stdout, err := command.StdoutPipe()
	check(t, err)
	check(t, command.Start())
	t.Cleanup(func() {
		stdin.Close()
		check(t, command.Wait())
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	check(t, err)
	return &Server{URL: strings.TrimSpace(line), t: t}
}

// Script sets the steps of name, a JSON list, and returns the URL that plays them.
func (s *Server) Script(name, steps string) string {
	s.t.Helper()
	s.Ask(http.MethodPut, "/script/"+name, steps)
	return s.URL + "/run/" + name
}

// An Arrival is a whole request, as the server saw it.
type Arrival struct {
	Method     string
	Headers    [][2]string
	Body       string
	Connection int
}

// Arrivals returns the requests that have reached name, and fails the test unless there are so many.
func (s *Server) Arrivals(name string, want int) []Arrival {
	s.t.Helper()
	var arrivals []Arrival
	check(s.t, json.Unmarshal(s.Ask(http.MethodGet, "/arrivals/"+name, ""), &arrivals))
	if len(arrivals) != want {
		s.t.Fatalf("%d requests arrived at %q, want %d", len(arrivals), name, want)
	}
	return arrivals
}

// Ask makes a request of the mock with a bare client, and fails the test unless it succeeds.
func (s *Server) Ask(method, path, body string) []byte {
	s.t.Helper()
	req, err := http.NewRequest(method, s.URL+path, strings.NewReader(body))
	check(s.t, err)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	check(s.t, err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	check(s.t, err)
	if resp.StatusCode >= http.StatusBadRequest {
		s.t.Fatalf("%s %s: %s: %s", method, path, resp.Status, answer)
	}
	return answer
}

// Checkout returns the path of a file in redial's checkout.
func Checkout(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("REDIAL_CHECKOUT"), "../.."), name)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

package peers

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"redial"
	"redial/internal/mock"
)

// A load is what each client sends in one turn.
type load struct {
	name, policy     string
	method, path     string
	body             []byte
	headers, origins int
	requests, atOnce int
}

type contender struct {
	name   string
	client *http.Client
}

// contenders share one pool, so that none is luckier in its connections. The first is the measure.
// Every host name leads to the one server.
func contenders(b *testing.B, policy, server string) []contender {
	pool := &http.Transport{MaxIdleConnsPerHost: 1000, IdleConnTimeout: 90 * time.Second}
	pool.DialContext = func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", strings.TrimPrefix(server, "http://"))
	}
	b.Cleanup(pool.CloseIdleConnections)
	// Like redial, it times each attempt. Beneath an SDK, both must be an http.Client.
	retryable := retryablehttp.NewClient()
	retryable.HTTPClient, retryable.Logger = &http.Client{Transport: pool, Timeout: time.Minute}, nil
	transport := &redial.Transport{Retrier: must(redial.NewRetrier(must(redial.BuiltinPolicy(policy)))), Base: pool}
	return []contender{{"bare", &http.Client{Transport: pool}}, {"redial", transport.Client()}, {"retryable", retryable.StandardClient()}}
}

func (c contender) turn(l load) time.Duration {
	header := http.Header{"Authorization": {"Bearer " + mock.APIKey}, "Accept": {"application/json"}}
	for n := len(header); n < l.headers; n++ {
		header.Set(fmt.Sprint("X-Header-", n), "4bf92f3577b34da6a3ce929d0e0e4736")
	}
	var group sync.WaitGroup
	start := time.Now()
	for range l.atOnce {
		group.Go(func() {
			for range l.requests / l.atOnce {
				url := "http://api" + strconv.Itoa(rand.N(max(l.origins, 1))) + ".test" + l.path
				req := must(http.NewRequest(l.method, url, bytes.NewReader(l.body)))
				req.Header = header
				resp := must(c.client.Do(req))
				if size := must(io.Copy(io.Discard, resp.Body)); resp.StatusCode != http.StatusOK || size == 0 {
					panic(fmt.Sprintf("%s got %s, with %d bytes", c.name, resp.Status, size))
				}
				resp.Body.Close()
			}
		})
	}
	group.Wait()
	return time.Since(start)
}

// BenchmarkLoopback has the clients take turns against nginx, each round in another order. A ratio
// is a client's throughput over bare net/http's, as the median over the rounds. CPU time is also
// given over bare's, since a busy machine disturbs it less.
func BenchmarkLoopback(b *testing.B) {
	nginx := strings.Fields(string(mock.Start(b).Ask("POST", "/nginx", "")))[0]
	// nginx would refuse a large prompt, or answer before it had read it.
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		io.Copy(io.Discard, req.Body)
		w.Header().Set("Content-Type", "application/json")
		io.WriteString(w, `{"choices": []}`)
	}))
	defer model.Close()
	small := []byte(`{"url": "https://example.com"}`)
	prompt := func(size int) []byte {
		return fmt.Appendf(nil, `{"model": "m", "messages": [{"role": "user", "content": %q}]}`, strings.Repeat("one line of the text.\n", size/23))
	}
	// A turn of small requests spans several collections, so each client pays for its own garbage.
	for _, l := range []load{
		{"small", "http", "POST", "/small", small, 0, 0, 1500, 1},
		{"small,1000-at-once", "http", "POST", "/small", small, 0, 0, 5000, 1000},
		{"advertised", "http", "POST", "/advertised/small", small, 0, 0, 1500, 1},
		{"advertised,1000-at-once", "http", "POST", "/advertised/small", small, 0, 0, 5000, 1000},
		{"get", "http", "GET", "/small", nil, 0, 0, 1500, 1},
		{"40-headers", "http", "GET", "/small", nil, 40, 0, 1500, 1},
		{"1000-origins", "http", "GET", "/small", nil, 0, 1000, 5000, 1},
		{"download", "http", "GET", "/large", nil, 0, 0, 1, 1},
		{"small-prompt", "openai", "POST", "/v1/chat/completions", prompt(200), 0, 0, 1500, 1},
		{"4-MiB-prompt", "openai", "POST", "/v1/chat/completions", prompt(4 << 20), 0, 0, 20, 1},
	} {
		server := map[string]string{"http": nginx, "openai": model.URL}[l.policy]
		b.Run(l.name, func(b *testing.B) { race(b, l, contenders(b, l.policy, server)) })
	}
}

func race(b *testing.B, l load, clients []contender) {
	allocations := make([]float64, len(clients))
	clients[0].turn(l)
	for i, client := range clients {
		before := mallocs()
		client.turn(l)
		allocations[i] = float64(mallocs()-before) / float64(l.requests)
	}
	ratios := make([][]float64, len(clients))
	cpu := make([]time.Duration, len(clients))
	var bare []float64
	for b.Loop() {
		times := make([]float64, len(clients))
		// In a fixed cycle, each client would always inherit the same one's garbage.
		for _, i := range rand.Perm(len(clients)) {
			before := cpuTime()
			times[i] = clients[i].turn(l).Seconds()
			cpu[i] += cpuTime() - before
		}
		for i := range clients {
			ratios[i] = append(ratios[i], times[0]/times[i])
		}
		bare = append(bare, float64(l.requests)/times[0])
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(bare), "bare-req/s")
	for i := 1; i < len(clients); i++ {
		b.ReportMetric(median(ratios[i]), clients[i].name+"/bare")
		b.ReportMetric(float64(cpu[i])/float64(cpu[0]), clients[i].name+"-cpu")
		b.ReportMetric(allocations[i]-allocations[0], clients[i].name+"-more-allocs")
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func mallocs() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

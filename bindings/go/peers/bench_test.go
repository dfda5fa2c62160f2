package peers

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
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
	method, path     string
	requests, atOnce int
}

type contender struct {
	name string
	do   func(method, url string, body []byte) (*http.Response, error)
}

// contenders share one pool, so that none is luckier in its connections. The first is the measure.
func contenders() []contender {
	pool := &http.Transport{MaxIdleConnsPerHost: 1000, IdleConnTimeout: 90 * time.Second}
	through := func(client *http.Client) func(string, string, []byte) (*http.Response, error) {
		return func(method, url string, body []byte) (*http.Response, error) {
			return client.Do(request(method, url, body))
		}
	}
	retryable := retryablehttp.NewClient()
	retryable.HTTPClient, retryable.Logger = &http.Client{Transport: pool}, nil
	transport := &redial.Transport{Retrier: must(redial.NewRetrier(redial.HTTPPolicy())), Base: pool}
	return []contender{
		{"bare", through(&http.Client{Transport: pool})},
		{"redial", through(transport.Client())},
		// Beneath an SDK it must be an http.Client, as redial is. Its own Do is quicker.
		{"retryable", through(retryable.StandardClient())},
		{"retryable.Do", func(method, url string, body []byte) (*http.Response, error) {
			req := must(retryablehttp.FromRequest(request(method, url, body)))
			return retryable.Do(req)
		}},
	}
}

func request(method, url string, body []byte) *http.Request {
	req := must(http.NewRequest(method, url, bytes.NewReader(body)))
	req.Header.Set("Authorization", "Bearer "+mock.APIKey)
	req.Header.Set("Accept", "application/json")
	return req
}

func (c contender) turn(l load, base string) time.Duration {
	var body []byte
	if l.method == "POST" {
		body = []byte(`{"url": "https://example.com"}`)
	}
	var group sync.WaitGroup
	url, start := base+l.path, time.Now()
	for range l.atOnce {
		group.Go(func() {
			for range l.requests / l.atOnce {
				resp := must(c.do(l.method, url, body))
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
	base := strings.Fields(string(mock.Start(b).Ask("POST", "/nginx", "")))[0]
	for _, limits := range []string{"", "/advertised"} {
		// A turn of small requests spans several collections, so each client pays for its own garbage.
		for _, l := range []load{
			{"GET", "/small", 1500, 1}, {"POST", "/small", 1500, 1},
			{"GET", "/small", 5000, 1000}, {"POST", "/small", 5000, 1000},
			{"GET", "/large", 1, 1},
		} {
			l.path = limits + l.path
			b.Run(fmt.Sprintf("%s%s,%d", l.method, strings.ReplaceAll(l.path, "/", ","), l.atOnce), func(b *testing.B) { race(b, l, base) })
		}
	}
}

func race(b *testing.B, l load, base string) {
	clients := contenders()
	allocations := make([]float64, len(clients))
	clients[0].turn(l, base)
	for i, client := range clients {
		before := mallocs()
		client.turn(l, base)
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
			times[i] = clients[i].turn(l, base).Seconds()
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

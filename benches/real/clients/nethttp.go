// net/http under redial. ../run.py describes the arguments and the output.
package main

import (
	"fmt"
	"io"
	"log"
	"math"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"redial"
)

// A tally sits beneath redial, so it sees every send.
type tally struct {
	hasReply    atomic.Bool
	refusedLate atomic.Int64
}

func (t *tally) RoundTrip(req *http.Request) (*http.Response, error) {
	isLate := t.hasReply.Load()
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err == nil {
		t.hasReply.Store(true)
		if isLate && resp.StatusCode == http.StatusTooManyRequests {
			t.refusedLate.Add(1)
		}
	}
	return resp, err
}

func finishes(client *http.Client, url string) bool {
	resp, err := client.Get(url)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err == nil && resp.StatusCode == http.StatusOK
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: nethttp URL CALLS WORKERS [OTHER_URL]")
	}
	url, calls, workers := os.Args[1], must(strconv.Atoi(os.Args[2])), must(strconv.Atoi(os.Args[3]))
	retrier, sends := must(redial.NewRetrier(must(redial.BuiltinPolicy("http")))), new(tally)
	client := (&redial.Transport{Retrier: retrier, Base: sends}).Client()

	var started, finished atomic.Int64
	var pool sync.WaitGroup
	gate := make(chan struct{}) // The workers start together.
	for range workers {
		pool.Add(1)
		go func() {
			defer pool.Done()
			<-gate
			for started.Add(1) <= int64(calls) {
				if finishes(client, url) {
					finished.Add(1)
				}
			}
		}()
	}
	start := time.Now()
	close(gate)
	crowd := make(chan float64, 1)
	go func() {
		pool.Wait()
		crowd <- time.Since(start).Seconds()
	}()
	slowest := 0.0
	for len(os.Args) > 4 && len(crowd) == 0 {
		time.Sleep(100 * time.Millisecond)
		began := time.Now()
		if !finishes(client, os.Args[4]) {
			slowest = math.Inf(1)
		}
		slowest = max(slowest, time.Since(began).Seconds())
	}
	seconds := <-crowd
	fmt.Println(finished.Load(), sends.refusedLate.Load(), seconds, slowest)
}

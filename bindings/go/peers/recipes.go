// Package peers tries redial with other people's libraries. It is a module of its own, so that the
// binding has no dependencies. This file has the code of docs/go.md, word for word.
package peers

import (
	"context"
	"errors"
	"log"
	"net/http"
	"time"

	"github.com/google/go-github/v93/github"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"redial"
)

func requeueAfter(err error, idempotent bool) (delay time.Duration, ok bool) {
	var stop *redial.Stop
	if !errors.As(err, &stop) || !stop.Retryable || stop.MayHaveRun && !idempotent {
		return 0, false
	}
	return max(stop.RetryIn, time.Minute), true
}

func send(client *http.Client, req *http.Request, tenant string) (*http.Response, error) {
	options := redial.Options{Key: tenant, Priority: 1, MaxAttempts: 5, Deadline: 10 * time.Minute}
	return client.Do(req.WithContext(redial.WithOptions(req.Context(), options)))
}

func newClient(retrier *redial.Retrier, base http.RoundTripper) *http.Client {
	transport := &redial.Transport{
		Retrier: retrier,
		Base:    base, // nil is like http.DefaultTransport, with 10 s for a dial
		OnWait: func(_ *http.Request, wait redial.Wait) {
			log.Print(wait) // attempt 2 waits 5.312s (hint) after 529 FetchCapacityTimeout
		},
		OnStop: func(_ *http.Request, stop *redial.Stop) { log.Print(stop) },
	}
	return transport.Client()
}

// The retrier has redial.OpenAIPolicy().
func newOpenAI(retrier *redial.Retrier) openai.Client {
	return openai.NewClient(option.WithHTTPClient(redial.NewClient(retrier)), option.WithMaxRetries(0))
}

// The retrier has redial.GitHubPolicy(). go-github reads some redirects itself, so it gets the bare Transport.
func newGitHub(retrier *redial.Retrier, options ...github.ClientOptionsFunc) (*github.Client, error) {
	transport := github.WithTransport(&redial.Transport{Retrier: retrier})
	return github.NewClient(append(options, transport, github.WithDisableRateLimitCheck())...)
}

func run(ctx context.Context, retrier *redial.Retrier, send func(timeout time.Duration) redial.Reply) error {
	call, err := retrier.NewCall(redial.Options{}, time.Now())
	if err != nil {
		return err
	}
	defer call.Close()
	for err == nil {
		var step redial.Step
		switch step, err = call.Poll(time.Now()); step.Kind {
		case redial.StepSend:
			reply := send(step.Timeout)
			err = call.Handle(step.Attempt, reply, time.Now())
		case redial.StepWait, redial.StepInFlight:
			select {
			case <-time.After(step.Delay):
			case <-call.Woken():
			case <-ctx.Done():
				err = call.Cancel(time.Now())
			}
		case redial.StepDone:
			return nil
		case redial.StepStop:
			return step.Stop
		}
	}
	return err
}

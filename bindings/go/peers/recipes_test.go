package peers

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-github/v93/github"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"redial"
	"redial/internal/mock"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTheDocsShowTheseRecipes(t *testing.T) {
	recipes := string(must(os.ReadFile("recipes.go")))
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(string(must(os.ReadFile("../../../docs/go.md"))), -1)
	if len(blocks) == 0 {
		t.Fatal("docs/go.md has no code")
	}
	for _, block := range blocks {
		// package-test.sh runs the whole program.
		if code := block[1]; !strings.HasPrefix(code, "package main") && !strings.Contains(recipes, code) {
			t.Errorf("recipes.go lacks:\n%s", code)
		}
	}
}

func at(server *mock.Server) []option.RequestOption {
	return []option.RequestOption{option.WithBaseURL(server.URL + "/v1"), option.WithAPIKey(mock.APIKey)}
}

func prompt(text string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{Model: "m", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(text)}}
}

func TestACrowdThroughOpenAIGoFinishesWithFewRefusals(t *testing.T) {
	const calls = 200
	server, client := mock.Start(t), newOpenAI(must(redial.NewRetrier(redial.OpenAIPolicy())))
	server.Ask("PUT", "/models", `{"minute_ms": 4000, "work_ms": 50}`)
	var group sync.WaitGroup
	for n := range calls {
		group.Go(func() {
			text := fmt.Sprint(n, strings.Repeat(" word", 50+n%5*150))
			if _, err := client.Chat.Completions.New(t.Context(), prompt(text), at(server)...); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	var report struct {
		M struct {
			Accepted int
			Again    int `json:"refused_again"`
		}
	}
	if err := json.Unmarshal(server.Ask("GET", "/models", ""), &report); err != nil || report.M.Accepted != calls || report.M.Again > calls/10 {
		t.Errorf("%+v, %v", report, err)
	}
}

func TestOpenAIGoStreams(t *testing.T) {
	server, client := mock.Start(t), newOpenAI(must(redial.NewRetrier(redial.OpenAIPolicy())))
	server.Ask("PUT", "/models", `{}`)
	stream := client.Chat.Completions.NewStreaming(t.Context(), prompt("hello"), at(server)...)
	defer stream.Close()
	var whole openai.ChatCompletionAccumulator
	for stream.Next() {
		whole.AddChunk(stream.Current())
	}
	if stream.Err() != nil || len(whole.Choices) == 0 || whole.Choices[0].Message.Content == "" {
		t.Errorf("%+v, %v", whole.Choices, stream.Err())
	}
}

func TestOpenAIGoAddsNoSendsEvenWithItsRetriesOn(t *testing.T) {
	for _, test := range []struct{ path, status, arrivals string }{{"chat/completions", "500", "3"}, {"files", "504", "1"}} {
		for _, retries := range []int{0, 2} {
			policy := must(redial.ParsePolicy([]byte(`{"extends": "openai", "backoff": {"initial_ms": 1, "max_ms": 1}}`)))
			server, client := mock.Start(t), newOpenAI(must(redial.NewRetrier(policy)))
			server.Script("v1", `[{"status": `+test.status+`, "body": "{\"error\": {}}"}]`)
			err := client.Post(t.Context(), test.path, prompt("hello"), nil, append(at(server), option.WithMaxRetries(retries))...)

			var apiErr *openai.Error
			if !errors.As(err, &apiErr) || !errors.As(redial.CheckResponse(apiErr.Response), new(*redial.Stop)) {
				t.Errorf("%+v: no stop in %v", test, err)
			}
			if got := strings.TrimSpace(string(server.Ask("GET", "/count/v1", ""))); got != test.arrivals {
				t.Errorf("%+v with %d retries: %s arrived", test, retries, got)
			}
		}
	}
}

func startGitHub(t *testing.T, limits string) (*mock.Server, *github.Client) {
	server := mock.Start(t)
	server.Ask("PUT", "/github", limits)
	retrier := must(redial.NewRetrier(redial.GitHubPolicy()))
	return server, must(newGitHub(retrier, github.WithURLs(&server.URL, &server.URL), github.WithAuthToken("secret")))
}

func TestGoGitHubFollowsARenameAndDownloads(t *testing.T) {
	_, client := startGitHub(t, `{}`)
	if repository, _, err := client.Repositories.Get(t.Context(), "octo", "old"); repository.GetFullName() != "octo/new" {
		t.Errorf("a renamed repository: %v, %v", repository, err)
	}
	if link, _, err := client.Repositories.GetArchiveLink(t.Context(), "octo", "new", github.Tarball, nil, 1); err != nil || link.Path != "/download" {
		t.Errorf("an archive's link: %v, %v", link, err)
	}
	for _, downloader := range []*http.Client{http.DefaultClient, client.Client()} {
		asset, _, err := client.Repositories.DownloadReleaseAsset(t.Context(), "octo", "new", 1, downloader)
		if err != nil {
			t.Fatal(err)
		}
		defer asset.Close()
		if text := string(must(io.ReadAll(asset))); text != "the file" {
			t.Errorf("an asset: %q", text)
		}
	}
}

func TestGoGitHubWaitsForASpentLimitAndEarnsNoRefusal(t *testing.T) {
	server, client := startGitHub(t, `{"core": 2, "window_ms": 2000}`)
	for range 3 {
		if _, _, err := client.Repositories.Get(t.Context(), "octo", "new"); err != nil {
			t.Fatal(err)
		}
	}
	server.Arrivals("github", 3)
}

func TestGoGitHubSearchesWhileTheCoreLimitIsSpent(t *testing.T) {
	_, client := startGitHub(t, `{"core": 1}`)
	_, _, first := client.Repositories.Get(t.Context(), "octo", "new")
	_, _, second := client.Repositories.Get(t.Context(), "octo", "new")
	_, _, search := client.Search.Repositories(t.Context(), "redial", nil)
	if first != nil || second == nil || search != nil {
		t.Errorf("%v; %v; %v", first, second, search)
	}
}

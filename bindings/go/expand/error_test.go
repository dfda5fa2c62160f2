package expand_test

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"redial"
	"redial/expand"
	"redial/internal/mock"
)

func TestEachKindHasItsFields(t *testing.T) {
	for fields, want := range map[string]error{
		`"message":"m","issues":[{"_tag":"Missing","path":["a",1],"message":"i"},7]`: &expand.HttpApiDecodeError{
			Message: "m", Issues: []expand.Issue{{Tag: "Missing", Path: []any{"a", 1.0}, Message: "i"}, {}},
		},
		`"message":"m"`:                                &expand.BadRequest{Message: "m"},
		`"unsupportedFields":["a"]`:                    &expand.BatchedIncludeUnsupported{UnsupportedFields: []string{"a"}},
		`"reason":"InvalidToken","description":"d"`:    &expand.AuthFailed{Reason: expand.InvalidToken, Description: "d"},
		`"reason":"New","description":{"message":"d"}`: &expand.AuthFailed{Reason: "New", Description: "d"},
		`"organizationId":"o","blockedUntil":"b"`:      &expand.AccessBlocked{OrganizationID: "o", BlockedUntil: "b"},
		`"url":"u","blockedType":"b"`:                  &expand.FetchBlocked{URL: "u", BlockedType: "b"},
		`"snapshotId":"s"`:                             &expand.SnapshotNotFound{SnapshotID: "s"},
		`"url":"u","statusCode":410`:                   &expand.FetchOriginHttpError{URL: "u", StatusCode: 410},
		`"existingRunId":"e","reason":"r"`:             &expand.BatchedIdempotencyConflict{ExistingRunID: "e", Reason: "r"},
		`"id":"i","status":"s"`:                        &expand.BatchedCancellationConflict{ID: "i", Status: "s"},
		`"url":"u","limitKind":"k","limitBytes":1,"measuredBytes":2`: &expand.FetchPageTooLarge{
			URL: "u", LimitKind: "k", LimitBytes: 1, MeasuredBytes: 2,
		},
		`"detail":"d"`:                  &expand.TooManyRequests{Detail: "d"},
		`"maxConcurrency":4`:            &expand.FetchConcurrencyLimitExceeded{MaxConcurrency: 4},
		`"url":"u","failureType":"dns"`: &expand.FetchNavigationFailed{URL: "u", FailureType: "dns"},
		`"url":"u","failureType":"oom"`: &expand.FetchCaptureFailed{URL: "u", FailureType: "oom"},
		`"message":"m","requestId":"r","dispatchOutcome":"d"`: &expand.ServiceUnavailable{
			Message: "m", RequestID: "r", DispatchOutcome: "d",
		},
		`"url":"u","timeoutMs":150000`: &expand.FetchCaptureTimeout{URL: "u", Timeout: 150 * time.Second},
		`"url":"u","timeoutMs":1.5e5`:  &expand.FetchCapacityTimeout{URL: "u", Timeout: 150 * time.Second},
		`"new":1`:                      &expand.PayloadTooLarge{},
		`"new":2`:                      &expand.FetchUnsupportedContentType{},
		`"new":3`:                      &expand.FetchVideoUnavailable{},
		`"new":4`:                      &expand.InternalError{},
		`"new":5`:                      &expand.FetchDocumentProcessingUnavailable{},
	} {
		tag := reflect.TypeOf(want).Elem().Name()
		got := expand.NewError(400, fmt.Appendf(nil, `{"_tag":%q,%s}`, tag, fields))
		if !reflect.DeepEqual(got.Kind, want) || want.Error() != tag {
			t.Errorf("got %#v, want %#v", got.Kind, want)
		}
		// The library has words of its own for each tag that it knows.
		if strings.HasPrefix(got.Error(), "the request failed") {
			t.Errorf("the library doesn't know %s", tag)
		}
	}
}

func TestAnyBodyGivesAnError(t *testing.T) {
	const tagged = `{"_tag":"FetchCaptureTimeout",`
	for _, test := range []struct {
		status    int
		body, tag string
		kind      error
	}{
		{502, "", "", nil},
		{502, "<html>\xff\x1b", "", nil},
		{400, `{"_tag":7}`, "", nil},
		{400, `{"_tag":"New\u001b"}`, "New\x1b", nil},
		{400, strings.Repeat("[", 1<<20), "", nil},
		{200, `{"_tag":"InternalError"}`, "", nil},
		{200, `{"_tag":"FetchOriginError","kind":"dns","retryable":true}`, "FetchOriginError", &expand.FetchOriginError{Kind: "dns", Retryable: true}},
		{429, `{"detail":"d"}`, "", &expand.TooManyRequests{Detail: "d"}},
		{504, "\uFEFF\r\n" + tagged + `"url":"u"}`, "FetchCaptureTimeout", &expand.FetchCaptureTimeout{URL: "u"}},
		{504, tagged + `"url":"u","timeoutMs":150`, "FetchCaptureTimeout", &expand.FetchCaptureTimeout{URL: "u"}},
		{504, tagged + `"url":[],"timeoutMs":1}`, "FetchCaptureTimeout", &expand.FetchCaptureTimeout{Timeout: time.Millisecond}},
		{504, tagged + `"url":null,"timeoutMs":-1}`, "FetchCaptureTimeout", &expand.FetchCaptureTimeout{}},
	} {
		got := expand.NewError(test.status, []byte(test.body))
		if got.Status != test.status || got.Tag != test.tag || !reflect.DeepEqual(got.Kind, test.kind) {
			t.Errorf("%.60q: got %d, %q, %#v", test.body, got.Status, got.Tag, got.Kind)
		}
		if text := got.Error(); !strings.Contains(text, fmt.Sprint(test.status)) || strings.Contains(text, "\x1b") {
			t.Errorf("%.60q prints as %q", test.body, text)
		}
	}
}

func TestField(t *testing.T) {
	e := expand.NewError(402, []byte(`{"_tag":"New","credits":3,"plan":null,"cut":12`))
	for name, want := range map[string]bool{"credits": true, "_tag": false, "plan": false, "cut": false, "absent": false} {
		var number int
		if got := e.Field(name, &number); got != want || got && number != 3 {
			t.Errorf("%s: got %v and %d", name, got, number)
		}
	}
}

func TestAnEarlierAttemptsErrorIsNotTheNews(t *testing.T) {
	if e, ok := expand.FromStop(&redial.Stop{Status: 529, Failure: redial.FailureTimedOut}); ok {
		t.Errorf("got %v", e)
	}
}

func TestCheckResponseAgainstTheMock(t *testing.T) {
	server := mock.Start(t)
	retrier, err := redial.NewRetrier(nil)
	if err != nil {
		t.Fatal(err)
	}
	fetch := func(page string) error {
		req, err := http.NewRequest("POST", server.URL+"/v1/fetch", strings.NewReader(`{"url":"https://example.com/`+page+`"}`))
		if err != nil {
			t.Fatal(err)
		}
		req.Header.Set("X-Expand-Api-Key", mock.APIKey)
		resp, err := redial.NewClient(retrier).Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		return expand.CheckResponse(resp)
	}
	if err := fetch("fine"); err != nil {
		t.Errorf("a success gave %v", err)
	}

	var (
		typed   *expand.Error
		timeout *expand.FetchCaptureTimeout
		stop    *redial.Stop
	)
	err = fetch("slow")
	if !errors.As(err, &typed) || !errors.As(err, &timeout) || !errors.As(err, &stop) || !errors.Is(err, redial.StopOutcomeUnknown) {
		t.Fatalf("a 504 gave %#v", err)
	}
	if typed.Status != 504 || timeout.URL != "https://example.com/slow" || !stop.MayHaveRun {
		t.Errorf("got %#v, %#v and %#v", typed, timeout, stop)
	}
	server.Arrivals("v1", 2)
}

package expand

import (
	"cmp"
	"encoding/json"
	"time"
)

// The kinds of [Error], each named after its _tag. A field is zero if it is absent, cut off or of
// another type. Its text is the server's: show it through [redial.Printable].
type (
	// HttpApiDecodeError (400) is a request that does not fit the schema.
	HttpApiDecodeError struct {
		Message string  // the server's explanation
		Issues  []Issue // each fault
	}
	// BadRequest (400) is a request that is refused for another reason.
	BadRequest struct {
		Message string // the server's explanation
	}
	// BatchedIncludeUnsupported (400) is a batch that asks to include what only a single fetch can.
	BatchedIncludeUnsupported struct {
		UnsupportedFields []string // the fields to leave out
	}
	// AuthFailed (401) means that the credentials need fixing.
	AuthFailed struct {
		Reason      AuthReason // what is wrong with them
		Description string     // the server's explanation, whether it came as a string or as {message}
	}
	// AccessBlocked (403) means that the organization is blocked.
	AccessBlocked struct {
		OrganizationID string // the organization
		BlockedUntil   string // when the block ends, as the server wrote it
	}
	// FetchBlocked (403) means that the site refused automated access.
	FetchBlocked struct {
		URL         string // the page that was asked for
		BlockedType string // the kind of block
	}
	// SnapshotNotFound (404) is a snapshot that does not exist.
	SnapshotNotFound struct {
		SnapshotID string // the snapshot that was asked for
	}
	// FetchOriginHttpError (404, 410 or 502) means that the site itself answered with an error.
	FetchOriginHttpError struct {
		URL        string // the page that was asked for
		StatusCode int    // the site's status
	}
	// BatchedIdempotencyConflict (409) means that the idempotency key belongs to another batch.
	BatchedIdempotencyConflict struct {
		ExistingRunID string // that batch
		Reason        string // how the two conflict
	}
	// BatchedCancellationConflict (409) is a batch that can't be cancelled in its present state.
	BatchedCancellationConflict struct {
		ID     string // the batch
		Status string // its state
	}
	// PayloadTooLarge (413) is a request that is too large.
	PayloadTooLarge struct{}
	// FetchPageTooLarge (413) is a page over the capture size limit.
	FetchPageTooLarge struct {
		URL           string // the page that was asked for
		LimitKind     string // which limit
		LimitBytes    int64  // the limit
		MeasuredBytes int64  // the page's size
	}
	// FetchUnsupportedContentType (415) is a page whose content type can't be captured.
	FetchUnsupportedContentType struct{}
	// FetchVideoUnavailable (422) is a video that is unavailable.
	FetchVideoUnavailable struct{}
	// TooManyRequests is a 429 with this tag or with none.
	TooManyRequests struct {
		Detail string // which limit was passed
	}
	// FetchConcurrencyLimitExceeded (429) means that too many fetches are running at once.
	FetchConcurrencyLimitExceeded struct {
		MaxConcurrency int // how many may
	}
	// InternalError (500) is a fault in the API.
	InternalError struct{}
	// FetchNavigationFailed (502) is a page that could not be loaded.
	FetchNavigationFailed struct {
		URL         string // the page that was asked for
		FailureType string // how it failed
	}
	// FetchCaptureFailed (502) is a page that could not be captured.
	FetchCaptureFailed struct {
		URL         string // the page that was asked for
		FailureType string // how it failed
	}
	// ServiceUnavailable (503) means that the API is unavailable.
	ServiceUnavailable struct {
		Message         string // the server's explanation
		RequestID       string // the server's name for the request
		DispatchOutcome string // with "unknown", the work may have run
	}
	// FetchDocumentProcessingUnavailable (503) means that documents can't be processed at present.
	FetchDocumentProcessingUnavailable struct{}
	// FetchCaptureTimeout (504) is no proof that the page is at fault. A retry starts a new capture.
	FetchCaptureTimeout struct {
		URL     string        // the page that was asked for
		Timeout time.Duration // the configured ceiling, not the time that was left
	}
	// FetchCapacityTimeout (529) is a fetch that never left the queue, so a retry is safe.
	FetchCapacityTimeout struct {
		URL     string        // the page that was asked for
		Timeout time.Duration // the configured ceiling, not the time that was left
	}
)

// An AuthReason is why the credentials were refused. The API may add reasons.
type AuthReason string

// The documented reasons.
const (
	InvalidAPIKey  AuthReason = "InvalidApiKey"
	InvalidToken   AuthReason = "InvalidToken"
	InvalidSession AuthReason = "InvalidSession" // it has expired
	InvalidTenant  AuthReason = "InvalidTenant"  // there is no such organization
)

// An Issue is one fault in a request.
type Issue struct {
	Tag     string // the kind of fault, such as "Missing"
	Path    []any  // where in the request it is: strings, numbers or objects
	Message string // what is wrong there
}

func (*HttpApiDecodeError) Error() string            { return "HttpApiDecodeError" }
func (*BadRequest) Error() string                    { return "BadRequest" }
func (*BatchedIncludeUnsupported) Error() string     { return "BatchedIncludeUnsupported" }
func (*AuthFailed) Error() string                    { return "AuthFailed" }
func (*AccessBlocked) Error() string                 { return "AccessBlocked" }
func (*FetchBlocked) Error() string                  { return "FetchBlocked" }
func (*SnapshotNotFound) Error() string              { return "SnapshotNotFound" }
func (*FetchOriginHttpError) Error() string          { return "FetchOriginHttpError" }
func (*BatchedIdempotencyConflict) Error() string    { return "BatchedIdempotencyConflict" }
func (*BatchedCancellationConflict) Error() string   { return "BatchedCancellationConflict" }
func (*PayloadTooLarge) Error() string               { return "PayloadTooLarge" }
func (*FetchPageTooLarge) Error() string             { return "FetchPageTooLarge" }
func (*FetchUnsupportedContentType) Error() string   { return "FetchUnsupportedContentType" }
func (*FetchVideoUnavailable) Error() string         { return "FetchVideoUnavailable" }
func (*TooManyRequests) Error() string               { return "TooManyRequests" }
func (*FetchConcurrencyLimitExceeded) Error() string { return "FetchConcurrencyLimitExceeded" }
func (*InternalError) Error() string                 { return "InternalError" }
func (*FetchNavigationFailed) Error() string         { return "FetchNavigationFailed" }
func (*FetchCaptureFailed) Error() string            { return "FetchCaptureFailed" }
func (*ServiceUnavailable) Error() string            { return "ServiceUnavailable" }
func (*FetchDocumentProcessingUnavailable) Error() string {
	return "FetchDocumentProcessingUnavailable"
}
func (*FetchCaptureTimeout) Error() string  { return "FetchCaptureTimeout" }
func (*FetchCapacityTimeout) Error() string { return "FetchCapacityTimeout" }

func readKind(tag string, o object) error {
	switch tag {
	case "HttpApiDecodeError":
		return &HttpApiDecodeError{Message: o.text("message"), Issues: readIssues(o)}
	case "BadRequest":
		return &BadRequest{Message: o.text("message")}
	case "BatchedIncludeUnsupported":
		return &BatchedIncludeUnsupported{UnsupportedFields: get[[]string](o, "unsupportedFields")}
	case "AuthFailed":
		return &AuthFailed{
			Reason:      AuthReason(o.text("reason")),
			Description: cmp.Or(o.text("description"), get[object](o, "description").text("message")),
		}
	case "AccessBlocked":
		return &AccessBlocked{OrganizationID: o.text("organizationId"), BlockedUntil: o.text("blockedUntil")}
	case "FetchBlocked":
		return &FetchBlocked{URL: o.text("url"), BlockedType: o.text("blockedType")}
	case "SnapshotNotFound":
		return &SnapshotNotFound{SnapshotID: o.text("snapshotId")}
	case "FetchOriginHttpError":
		return &FetchOriginHttpError{URL: o.text("url"), StatusCode: int(o.count("statusCode"))}
	case "BatchedIdempotencyConflict":
		return &BatchedIdempotencyConflict{ExistingRunID: o.text("existingRunId"), Reason: o.text("reason")}
	case "BatchedCancellationConflict":
		return &BatchedCancellationConflict{ID: o.text("id"), Status: o.text("status")}
	case "PayloadTooLarge":
		return &PayloadTooLarge{}
	case "FetchPageTooLarge":
		return &FetchPageTooLarge{
			URL:           o.text("url"),
			LimitKind:     o.text("limitKind"),
			LimitBytes:    o.count("limitBytes"),
			MeasuredBytes: o.count("measuredBytes"),
		}
	case "FetchUnsupportedContentType":
		return &FetchUnsupportedContentType{}
	case "FetchVideoUnavailable":
		return &FetchVideoUnavailable{}
	case "TooManyRequests":
		return &TooManyRequests{Detail: o.text("detail")}
	case "FetchConcurrencyLimitExceeded":
		return &FetchConcurrencyLimitExceeded{MaxConcurrency: int(o.count("maxConcurrency"))}
	case "InternalError":
		return &InternalError{}
	case "FetchNavigationFailed":
		return &FetchNavigationFailed{URL: o.text("url"), FailureType: o.text("failureType")}
	case "FetchCaptureFailed":
		return &FetchCaptureFailed{URL: o.text("url"), FailureType: o.text("failureType")}
	case "ServiceUnavailable":
		return &ServiceUnavailable{
			Message:         o.text("message"),
			RequestID:       o.text("requestId"),
			DispatchOutcome: o.text("dispatchOutcome"),
		}
	case "FetchDocumentProcessingUnavailable":
		return &FetchDocumentProcessingUnavailable{}
	case "FetchCaptureTimeout":
		return &FetchCaptureTimeout{URL: o.text("url"), Timeout: o.millis("timeoutMs")}
	case "FetchCapacityTimeout":
		return &FetchCapacityTimeout{URL: o.text("url"), Timeout: o.millis("timeoutMs")}
	}
	return nil
}

func readIssues(o object) []Issue {
	var issues []Issue
	for _, raw := range get[[]json.RawMessage](o, "issues") {
		issue := readObject(string(raw))
		issues = append(issues, Issue{issue.text("_tag"), get[[]any](issue, "path"), issue.text("message")})
	}
	return issues
}

package expand

import "encoding/json"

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

func (o object) issues(name string) []Issue {
	var issues []Issue
	for _, raw := range get[[]json.RawMessage](o, name) {
		issue := readObject(string(raw))
		issues = append(issues, Issue{issue.text("_tag"), get[[]any](issue, "path"), issue.text("message")})
	}
	return issues
}

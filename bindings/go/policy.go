package redial

import (
	"strings"

	"redial/internal/abi"
)

// A Policy says what replies mean and how long to wait. It never changes.
type Policy struct {
	h handle[corePolicy]
}

type corePolicy struct{ ptr abi.Policy }

func (p corePolicy) free() { abi.PolicyFree(p.ptr) }

// HTTPPolicy returns the built-in policy for any HTTP API.
func HTTPPolicy() *Policy { return builtin("http") }

// AnthropicPolicy returns the built-in policy for Anthropic's API.
func AnthropicPolicy() *Policy { return builtin("anthropic") }

// ExpandPolicy returns the built-in policy for the Expand API.
func ExpandPolicy() *Policy { return builtin("expand") }

// GitHubPolicy returns the built-in policy for GitHub's API.
func GitHubPolicy() *Policy { return builtin("github") }

// GooglePolicy returns the built-in policy for Gemini and Google's other JSON APIs.
func GooglePolicy() *Policy { return builtin("google") }

// OpenAIPolicy returns the built-in policy for OpenAI's API, and those that copy it.
func OpenAIPolicy() *Policy { return builtin("openai") }

// StripePolicy returns the built-in policy for Stripe's API.
func StripePolicy() *Policy { return builtin("stripe") }

func builtin(name string) *Policy {
	policy, err := BuiltinPolicy(name)
	if err != nil {
		panic(err) // The library that was linked is of another release.
	}
	return policy
}

// BuiltinPolicies returns the names that [BuiltinPolicy] takes.
func BuiltinPolicies() (names []string) {
	for {
		name := abi.PolicyBuiltinName(len(names))
		if name == "" {
			return names
		}
		names = append(names, name)
	}
}

// BuiltinPolicy returns the policy of this name, such as "expand" or "http". For an unknown name
// the error wraps [ErrPolicy], and lists the names.
func BuiltinPolicy(name string) (*Policy, error) {
	// The core would take a NUL for the name's end.
	return makePolicy(abi.PolicyBuiltin, strings.ReplaceAll(name, "\x00", `\0`))
}

// ParsePolicy reads a policy document of at most 1 MiB, such as
//
//	{"extends": "http", "max_attempts": 5}
//
// The error wraps [ErrPolicy], and names the key or the place and what is allowed.
func ParsePolicy(document []byte) (*Policy, error) {
	return makePolicy(abi.PolicyFromJson, string(document))
}

func makePolicy(create func(string, *abi.Policy, *string) int32, text string) (*Policy, error) {
	var ptr abi.Policy
	var why string
	if create(text, &ptr, &why) != abi.Ok {
		return nil, explain(ErrPolicy, why)
	}
	p := new(Policy)
	p.h.own(corePolicy{ptr})
	return p, nil
}

// MarshalJSON writes the policy as a document that inherits nothing.
func (p *Policy) MarshalJSON() ([]byte, error) {
	var document string
	err := p.h.use(func(p corePolicy) error { return check(abi.PolicyToJson(p.ptr, &document)) })
	return []byte(document), err
}

// NeedsBody reports whether a decision needs more of the body than the reply has so far. Read on
// while it does, for at most [MaxBodyWait]. The options are the call's, after [Options.Describe].
func (p *Policy) NeedsBody(options Options, reply Reply) (needs bool) {
	text, core := borrowText(), options.toCore()
	defer text.release()
	p.h.use(func(p corePolicy) error {
		needs = abi.PolicyNeedsBody(p.ptr, &core, saturate(reply.Status), text.header(reply.Header), reply.head())
		return nil
	})
	return needs
}

// Close frees the policy. Retriers that were made from it go on working. It always returns nil,
// and may be called again.
func (p *Policy) Close() error {
	p.h.shared.close()
	return nil
}

package redial

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"redial/internal/abi"
)

// ErrRedirect is the refusal of a [Transport] to send what an [http.Client] has made of a redirect,
// because it could lose the request, run it twice, or give away its body or its secrecy.
var ErrRedirect = errors.New("redial: refused a redirect that is not safe to follow")

// A route is the redirects that have led to a request.
type route struct {
	statuses  []int
	elsewhere bool // one of them left the origin
}

// follow returns the next hop, if resp is a redirect that the core's rule allows.
func (r route) follow(req *http.Request, resp *http.Response, idempotent bool) (next *http.Request, onward route, ok bool) {
	if resp.StatusCode/100 != 3 {
		return nil, r, false
	}
	location := resp.Header.Get("Location")
	to, err := req.URL.Parse(location)
	if location == "" || err != nil {
		return nil, r, false
	}
	hop := abi.Redirect(saturate(resp.StatusCode), methodOf(req), idempotent, place(req.URL), place(to), uint32(len(r.statuses)))
	if hop&abi.HopFollow == 0 {
		return nil, r, false
	}
	resp.Request = req
	next = req.WithContext(req.Context())
	next.URL, next.Response = to, resp
	if hop&abi.HopAsGet != 0 {
		next.Method, next.Header = http.MethodGet, copyHeader(req.Header, isNotAboutBody)
		dropBody(next)
	}
	return next, route{append(slices.Clip(r.statuses), resp.StatusCode), r.elsewhere || hop&abi.HopOtherOrigin != 0}, true
}

// retrace holds the hops that an http.Client has made to the same rule.
func retrace(req *http.Request, policy abi.Policy) (route, error) {
	if req.Response == nil || req.Response.Request == nil {
		return route{}, nil
	}
	redirect := *req.Response
	from := redirect.Request
	before, err := retrace(from, policy)
	if err != nil {
		return before, err
	}
	options, err := optionsOf(from).describe(policy, requestOf(from))
	if err != nil {
		return before, err
	}
	next, onward, ok := before.follow(from, &redirect, options.Idempotency == Idempotent)
	if ok && methodOf(next) == methodOf(req) && place(next.URL) == place(req.URL) {
		return onward, nil
	}
	if o, _ := outcomeOf(req.Response); o.stop != nil {
		stop := *o.stop
		stop.Err = ErrRedirect
		return before, &stop
	}
	return before, ErrRedirect
}

// stripped returns as much of a request as another origin may see.
func stripped(req *http.Request) *http.Request {
	req = req.WithContext(req.Context())
	req.Host, req.Header = "", copyHeader(req.Header, abi.HeaderIsHarmless)
	dropBody(req)
	return req
}

func dropBody(req *http.Request) {
	req.Body, req.GetBody, req.ContentLength, req.TransferEncoding, req.Trailer = nil, nil, 0, nil, nil
}

func copyHeader(header http.Header, keep func(name string) bool) http.Header {
	kept := make(http.Header, len(header)+1)
	for name, values := range header {
		if keep(name) {
			kept[name] = slices.Clip(values)
		}
	}
	return kept
}

func everyName(string) bool { return true }

func isNotAboutBody(name string) bool { return !strings.HasPrefix(strings.ToLower(name), "content-") }

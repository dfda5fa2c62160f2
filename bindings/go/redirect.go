package redial

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"

	"redial/internal/abi"
)

// A redirect is followed in one of two ways, and the core's rule decides in both. The transport's
// own client leaves it to the exchange, which follows it within the attempt. Any other http.Client
// follows it itself, and so each hop comes to the transport as a new request, to be checked.

// ErrRedirect is the refusal of a [Transport] to send what an [http.Client] has made of a redirect,
// because it could lose the request, run it twice, or give away its body or its secrecy.
var ErrRedirect = errors.New("redial: refused a redirect that is not safe to follow")

// clientFollows reports whether redirects are left to the http.Client. The transport's own gets
// them once it has a Jar or a CheckRedirect of the caller's, which only it can run as net/http promises.
func clientFollows(own *http.Client) bool {
	return own == nil || own.Jar != nil || reflect.ValueOf(own.CheckRedirect).Pointer() != reflect.ValueOf(checkRedirect).Pointer()
}

// checkRedirect gives the caller a redirect that is not to be followed, in place of an error.
func checkRedirect(req *http.Request, _ []*http.Request) error {
	if _, err := checkHops(req); err != nil {
		return http.ErrUseLastResponse
	}
	return nil
}

// locationOf returns where a response redirects to, or nil.
func locationOf(resp *http.Response, from *url.URL) *url.URL {
	if resp.StatusCode/100 != 3 || resp.Header.Get("Location") == "" {
		return nil
	}
	to, _ := from.Parse(resp.Header.Get("Location"))
	return to
}

// follow makes the next hop that the step orders.
func (x *exchange) follow() {
	next := forHop(x.req, x.step.Hop)
	x.resp.Request = x.hop
	next.URL, next.Response = x.location, x.resp
	x.hop, x.elsewhere = next, x.step.Hop&abi.HopOtherOrigin != 0
}

// forHop returns a copy of the request, with as much of it as goes on a hop of this kind.
func forHop(req *http.Request, hop uint32) *http.Request {
	req = req.WithContext(req.Context())
	req.Header = maps.Clone(req.Header)
	maps.DeleteFunc(req.Header, func(name string, _ []string) bool { return !abi.HopKeepsHeader(hop, name) })
	if hop&abi.HopAsGet != 0 {
		req.Method = http.MethodGet
	}
	if hop&abi.HopOtherOrigin != 0 {
		req.Host = ""
	}
	if hop != 0 {
		req.Body, req.GetBody, req.ContentLength, req.TransferEncoding, req.Trailer = nil, nil, 0, nil, nil
	}
	return req
}

// A clientRoute is the redirects that an http.Client has followed to come to a request.
type clientRoute struct {
	hops      []*http.Request // each has the Response that led to it; the last is the request itself
	elsewhere bool            // one of them left the origin
}

// checkHops asks the core about each redirect that has led to the request.
func checkHops(req *http.Request) (route clientRoute, err error) {
	for hop := req; hop.Response != nil && hop.Response.Request != nil; hop = hop.Response.Request {
		route.hops = slices.Insert(route.hops, 0, hop)
	}
	for index, hop := range route.hops {
		text, from, method := borrowText(), hop.Response.Request, methodOf(hop.Response.Request)
		before, _ := outcomeOf(hop.Response)
		repeatable := optionsOf(from).Idempotency != NotIdempotent && (before.stop == nil || before.stop.Reason != StopOutcomeUnknown)
		allowed := abi.Redirect(saturate(hop.Response.StatusCode), method, repeatable, text.url(from.URL), text.url(hop.URL), uint32(index))
		text.release()
		if allowed&abi.HopAsGet != 0 {
			method = http.MethodGet
		}
		if allowed&abi.HopFollow == 0 || methodOf(hop) != method {
			return route, refusal(before.stop)
		}
		route.elsewhere = route.elsewhere || allowed&abi.HopOtherOrigin != 0
	}
	return route, nil
}

// refusal returns ErrRedirect, in the stop of the call that the redirect ended.
func refusal(ended *Stop) error {
	if ended == nil {
		return ErrRedirect
	}
	stop := *ended
	stop.Err = ErrRedirect
	return &stop
}

// resume tells the core that the attempt goes on from the client's redirects.
func (x *exchange) resume(route clientRoute) {
	text := borrowText()
	defer text.release()
	for _, hop := range route.hops {
		abi.CallOnClientRedirect(x.call.ptr, saturate(hop.Response.StatusCode), text.url(hop.Response.Request.URL), text.url(hop.URL))
	}
	if !route.elsewhere {
		return
	}
	x.hop, x.elsewhere = forHop(x.req, abi.HopOtherOrigin), true
	// Only a Jar knows which cookies are for that host. It can't tell one port from another, though.
	from, to := route.hops[0].Response.Request.URL, x.hop.URL
	if x.client != nil && x.client.Jar != nil && (from.Hostname() != to.Hostname() || from.Port() == to.Port()) {
		for _, cookie := range x.client.Jar.Cookies(to) {
			x.hop.AddCookie(cookie)
		}
	}
}

// withValue returns a copy of the header, with the name set as it is spelled.
func withValue(header http.Header, name, value string) http.Header {
	changed := make(http.Header, len(header)+1)
	maps.Copy(changed, header)
	changed[name] = []string{value}
	return changed
}

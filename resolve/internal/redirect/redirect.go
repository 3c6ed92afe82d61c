// Package redirect is the layer that follows redirects, and keeps credentials
// from following them: https://www.rfc-editor.org/rfc/rfc9110#section-15.4.
package redirect

import (
	"net/http"
	"slices"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
	"github.com/ctxchain/ctxchain/resolve/internal/replay"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const maxRedirects = 10

// A Transport follows the redirects of one registry. It has no state. As with
// http.Client, the Response field of each later request is the redirect that led to it.
type Transport struct {
	Next   http.RoundTripper
	Guards *guard.Policy
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	for redirects := 0; ; redirects++ {
		resp, err := t.Next.RoundTrip(req)
		if err != nil || !isRedirect(resp) {
			return resp, err
		}
		verdict.Discard(resp)
		if redirects == maxRedirects {
			return nil, verdict.Malformed("the registry redirects more often than the limit of 10 redirects")
		}
		if req, err = t.follow(req, resp); err != nil {
			return nil, err
		}
	}
}

func isRedirect(resp *http.Response) bool {
	statuses := []int{http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect}
	return slices.Contains(statuses, resp.StatusCode) && resp.Header.Get("Location") != ""
}

// follow returns the request that resp asks for in place of req.
func (t *Transport) follow(req *http.Request, resp *http.Response) (*http.Request, error) {
	from := resp.Request.URL
	to, err := from.Parse(resp.Header.Get("Location"))
	if err != nil || to.Hostname() == "" || (to.Scheme != "https" && to.Scheme != "http") {
		return nil, verdict.Malformed("the registry redirects to something that is no HTTP URL")
	}
	referral, blocked := t.Guards.Redirect(resp.Request, to, verdict.ReadsBlob(req))
	if blocked != nil {
		return nil, verdict.Guarded(blocked)
	}

	next := req.Clone(referral.Mark(req.Context()))
	to.User = nil
	next.URL, next.Host, next.Response = to, "", resp
	if resp.StatusCode == http.StatusSeeOther && !verdict.IsRead(req) {
		next.Method, next.Body, next.GetBody, next.ContentLength = http.MethodGet, nil, nil, 0
	}
	if !replay.Possible(next) {
		return nil, verdict.Malformed("the registry redirects a request whose body cannot be sent twice")
	}
	if verdict.SameOrigin(from, to) {
		return next, nil
	}
	switch {
	case verdict.IsForToken(req) && !verdict.IsRead(req):
		return nil, verdict.TokenRedirected
	case next.Method != req.Method: // whatever that host answers to a GET, it does not say that the write was made
		return nil, verdict.Plain(verdict.Fail, keychain.Blocked, "the registry answers a write by redirecting to a web page of another host, as a login gateway does")
	}
	// They stay off every later request, even one that comes back to the registry.
	next.Header.Del("Authorization")
	next.Header.Del("Cookie")
	return next, nil
}

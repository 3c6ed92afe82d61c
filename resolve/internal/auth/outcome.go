package auth

import (
	"net/http"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/replay"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// A failedTry is a method that did not work. It has the registry's response, or
// the failure that kept the request from being sent.
type failedTry struct {
	method    *method
	resp      *http.Response
	failure   *verdict.Failure
	deadToken bool // the token was from the cache, so a new one may work
}

func (f failedTry) verdict() verdict.Verdict {
	if f.failure != nil {
		return f.failure.Verdict
	}
	return verdict.Of(f.resp, nil)
}

// weight says how much a try tells about the credential. The higher, the more.
func (h *handshake) weight(f failedTry) int {
	switch {
	case f.method.kind == none, f.deadToken:
		return 0
	case len(h.offered) > 0 && !slices.ContainsFunc(h.offered, f.method.equal): // the registry no longer wants it
		return 1
	}
	switch v := f.verdict(); {
	case v.Refused() && f.method.kind == bearer:
		return 4
	case v.Refused():
		return 3
	case f.failure != nil && v.Next == verdict.NextCredential && !v.Retry: // there is no working token endpoint at that realm
		return 2
	}
	return 5
}

// mostTelling returns the outcome of a handshake in which no method worked.
func (h *handshake) mostTelling() (*http.Response, error) {
	best := h.failed[0]
	for _, f := range h.failed[1:] {
		if h.weight(f) >= h.weight(best) {
			best = f
		}
	}
	if i := slices.IndexFunc(h.failed, func(f failedTry) bool { return f.method.kind == none }); i >= 0 && h.rootIsStricter(h.failed[i], best) {
		best = h.failed[i]
	}
	h.method = best.method
	if h.unusable != nil && best.resp != nil && (h.weight(best) == 0 || best.verdict().Refused()) {
		best = failedTry{failure: h.unusable} // the challenge that we could not answer might have worked
	}
	if h.List && len(h.offered) > 0 && best.verdict().Next == verdict.Done {
		best = failedTry{failure: errCannotAnswer}
	}
	if h.discardFailed(best.resp); best.resp == nil {
		return nil, best.failure
	}
	return best.resp, nil
}

var errCannotAnswer = verdict.Plain(verdict.NextCredential, keychain.Unauthorized, "not sent: the registry asks for a password, and the credential is a token")

// rootIsStricter reports whether only /v2/ has asked for a token, and anonymous
// access gets none. Then the repository's own response stands, unless that is a
// 404 that may hide the repository. After a HEAD, the GET that follows will tell.
func (h *handshake) rootIsStricter(bare, best failedTry) bool {
	if len(h.rootMethods) == 0 || !h.anonymous() || best.failure == nil || best.failure.Retry || best.failure.Next != verdict.NextCredential {
		return false
	}
	v := bare.verdict()
	return h.req.Method == http.MethodHead || v.Reason != keychain.NotFound || v.Next != verdict.NextCredential
}

func (h *handshake) discardFailed(except *http.Response) {
	for _, f := range h.failed {
		if f.resp != except {
			verdict.Discard(f.resp)
		}
	}
}

// answerOtherHost answers the challenge of a host that the registry has
// redirected req to. It does so anonymously, since no credential follows a redirect.
func (t *Transport) answerOtherHost(req *http.Request, resp *http.Response) (*http.Response, error) {
	guest, req := t.asGuest(), req.WithContext(verdict.AsGuest(req.Context()))
	if strings.HasSuffix(resp.Request.URL.Path, req.URL.Path) { // the repository has the same name there
		guest.Scopes = t.Scopes
	}
	offered, unusable := guest.offeredBy(resp)
	switch {
	case len(offered) == 0 && unusable != nil:
		return nil, unusable
	case len(offered) == 0 || offered[0].kind != bearer || !replay.Repeatable(req):
		return resp, nil
	}
	token, failure := guest.requestToken(req, offered[0])
	switch {
	case failure != nil && failure.Next == verdict.NextCredential && !failure.Retry:
		return resp, nil
	case failure != nil:
		return nil, failure.Failure
	}
	t.Secrets.add(token.value())
	again := resp.Request.WithContext(verdict.AsGuest(resp.Request.Context()))
	again.Header = withAuthorization(again.Header, token.header)
	return t.Next.RoundTrip(again)
}

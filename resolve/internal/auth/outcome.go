package auth

import (
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/rank"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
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

// rank says how much a try tells about the credential.
func (h *handshake) rank(f failedTry) rank.Rank {
	switch v := f.verdict(); {
	case f.method.kind == none, f.deadToken:
		return rank.Probe
	case len(h.offered) > 0 && !slices.ContainsFunc(h.offered, f.method.equal):
		return rank.Unsupported
	case v.Refused() && f.method.kind == bearer:
		return rank.LoginRefused
	case v.Refused():
		return rank.BasicRefused
	case f.failure != nil && v.Next == verdict.NextCredential && !v.Retry: // there is no working token endpoint at that realm
		return rank.Unexplained
	}
	return rank.RegistryMayPass
}

// mostTelling returns the outcome of a handshake in which no method worked. Of equal tries, the last counts.
func (h *handshake) mostTelling() (*http.Response, error) {
	slices.Reverse(h.failed)
	best, _ := rank.Best(h.failed, h.rank)
	if i := slices.IndexFunc(h.failed, func(f failedTry) bool { return f.method.kind == none }); i >= 0 && (h.rootIsStricter(h.failed[i], best) || h.wantsNoLogin(h.failed[i], best)) {
		best = h.failed[i]
	}
	h.method = best.method
	if h.unusable != nil && best.resp != nil && (h.rank(best) == rank.Probe || best.verdict().Refused()) {
		best = failedTry{failure: h.unusable} // the challenge that we could not answer might have worked
	}
	if h.List && len(h.offered) > 0 && best.verdict().Next == verdict.Done {
		best = failedTry{failure: errCannotAnswer}
	}
	h.discardFailed(best.resp)
	if best.resp == nil {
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

// wantsNoLogin reports whether a web server forbids the request, and has given the same answer to a login that it never asked for.
func (h *handshake) wantsNoLogin(bare, best failedTry) bool {
	return len(h.offered) == 0 && bare.verdict().Reason == keychain.Blocked && best.resp != nil && bare.resp != nil && best.resp.StatusCode == bare.resp.StatusCode
}

func (h *handshake) discardFailed(except *http.Response) {
	for _, f := range h.failed {
		if f.resp != except {
			verdict.Discard(f.resp)
		}
	}
}

// answerOtherHost answers the challenge of a host that the registry has redirected
// the request to. It does so anonymously, since no credential follows a redirect.
func (h *handshake) answerOtherHost(resp *http.Response) (*http.Response, error) {
	guest := Transport{Next: h.Next, Registry: h.Registry, Credential: &authn.AuthConfig{}, Workload: h.Workload, Tenant: h.Tenant, Secrets: h.Secrets}
	if strings.HasSuffix(resp.Request.URL.Path, h.req.URL.Path) { // the repository has the same name there
		guest.Scopes = h.Scopes
	}
	offered, unusable := guest.offeredBy(resp)
	switch {
	case len(offered) == 0 && unusable != nil:
		return nil, unusable
	case len(offered) == 0 || offered[0].kind != bearer || !replay.Repeatable(h.req):
		return resp, nil
	}
	// The response may be to another call's request, whose context is not ours.
	again := resp.Request.WithContext(guard.ReferralOf(resp.Request).Mark(verdict.AsGuest(h.req.Context())))
	switch got := guest.requestToken(again, offered[0]); {
	case got.token != nil:
		h.Secrets.with(got.token.value)
		return h.send(again, "Bearer "+got.token.value)
	case got.failure.Next != verdict.NextCredential || got.failure.Retry:
		return nil, got.failure
	}
	return resp, nil
}

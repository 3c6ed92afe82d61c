package auth

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/replay"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const (
	// maxTries ends a handshake with a registry that offers something new each time.
	maxTries = 8
	// openLife is how long a ping without a challenge saves the next.
	openLife = 5 * time.Second
)

// A handshake sends one request by one method after another, until the registry
// takes it or nothing is left to try. The methods come, in this order, from:
//
//  1. the cache;
//  2. the challenges of the repository's own response;
//  3. the challenges of /v2/, if the repository gave none that can be used;
//  4. Basic, if /v2/ gave none either, since some registries never ask.
//
// A list that was given without the credential counts as a failure with no challenge.
//
// It belongs to one goroutine, so it has no lock.
type handshake struct {
	*Transport
	req    *http.Request // a copy of the caller's, which is also the first that is sent
	header http.Header   // as the caller gave it
	sent   bool

	queue     []*method
	failed    []failedTry
	offered   []*method        // by the repository or by /v2/
	unusable  *verdict.Failure // why a challenge could not be answered
	firstDone func()           // set while other requests wait for this one's challenge
}

func (h *handshake) run() (*http.Response, error) {
	defer h.releaseOthers()
	for m := h.firstMethod(); m != nil; m = h.nextMethod() {
		authorization, failure := h.authorization(m)
		if failure != nil {
			h.afterTokenFailure(m, failure)
			continue
		}
		resp, err := h.send(authorization)
		if err != nil {
			h.discardFailed(nil)
			return nil, err
		}
		v := verdict.Of(resp, nil)
		mayBePartial := h.List && !h.anonymous() && v.Next == verdict.Done
		if v.Reauthenticate || (m.kind == none && (mayBePartial || isLoginPage(resp))) {
			h.afterRejection(m, resp, v)
			continue
		}

		h.discardFailed(nil)
		if h.method = m; !v.Retry && !v.Refused() {
			h.remember(m)
		}
		if resp.StatusCode == http.StatusUnauthorized { // or else the verdict would be to reauthenticate
			return h.answerOtherHost(h.req, resp)
		}
		return resp, nil
	}
	return h.mostTelling()
}

// send sends the request with this Authorization header, or with none.
func (h *handshake) send(authorization string) (*http.Response, error) {
	out := h.req
	if h.sent { // the layers below may still be reading it
		out = ptr.To(*h.req)
	}
	out.Header, h.sent = withAuthorization(h.header, authorization), true
	h.sentAt = time.Now()
	return h.Next.RoundTrip(out)
}

func (h *handshake) firstMethod() *method {
	switch {
	case h.method != nil:
		return h.method
	case h.Credential.RegistryToken != "":
		return methodRegistryToken
	}
	if h.cached = h.cachedMethod(); h.cached == nil {
		if h.firstDone = h.Registry.awaitFirst(h.req.Context()); h.firstDone == nil {
			h.cached = h.cachedMethod()
		}
	}
	if h.cached != nil && h.canAnswer(h.cached) {
		return h.cached
	}
	if !replay.Repeatable(h.req) { // its body would be gone before the challenge is known
		h.askRoot()
	}
	return cmp.Or(h.nextMethod(), methodNone)
}

// nextMethod returns nil if there is none, or the request cannot be sent again.
func (h *handshake) nextMethod() (m *method) {
	if len(h.queue) > 0 && len(h.failed) < maxTries && replay.Possible(h.req) {
		m, h.queue = h.queue[0], h.queue[1:]
	}
	return m
}

// enqueue adds the methods that are new, and that the credential can answer. Bearer comes before Basic.
func (h *handshake) enqueue(methods ...*method) {
	for _, m := range methods {
		tried := slices.ContainsFunc(h.failed, func(f failedTry) bool { return m.equal(f.method) && !f.deadToken })
		if h.canAnswer(m) && !tried && !slices.ContainsFunc(h.queue, m.equal) {
			h.queue = append(h.queue, m)
		}
	}
	slices.SortStableFunc(h.queue, func(a, b *method) int { return cmp.Compare(b.kind, a.kind) })
}

func (h *handshake) releaseOthers() {
	if h.firstDone != nil {
		h.firstDone()
		h.firstDone = nil
	}
}

// authorization returns the Authorization header for a method.
func (h *handshake) authorization(m *method) (header string, failure *verdict.Failure) {
	if m.kind != none {
		h.releaseOthers()
	}
	switch m.kind {
	case none:
	case basic:
		header = "Basic " + basicValue(h.Credential)
	case registryToken:
		header = "Bearer " + h.Credential.RegistryToken
	case bearer:
		if failure = h.getToken(h.req, m); failure != nil {
			return "", failure
		}
		return h.token.header, nil
	}
	if strings.ContainsFunc(header, unicode.IsControl) {
		return "", errControlCharacter
	}
	return header, nil
}

var errControlCharacter = verdict.Plain(verdict.NextCredential, keychain.Unauthorized, "not sent: the credential holds a control character, such as a line break")

// isLoginPage recognises a web page in place of a manifest, or of the answer to a
// write. That is how a gateway challenges a browser.
func isLoginPage(resp *http.Response) bool {
	forManifest := resp.StatusCode == http.StatusOK && verdict.IsWebPage(resp) && verdict.ReadsManifest(resp.Request)
	return (forManifest && resp.Header.Get("Docker-Content-Digest") == "") || verdict.IsPageForWrite(resp)
}

// afterTokenFailure records why a method gave no header, and queues what to try next.
func (h *handshake) afterTokenFailure(m *method, failure *verdict.Failure) {
	h.failed = append(h.failed, failedTry{method: m, failure: failure})
	if failure.Next != verdict.NextCredential {
		h.forgetMethod() // the realm may have moved, and if it hangs, this call has no time to find out
	}
	switch {
	case h.req.Context().Err() != nil, failure.Err.RetryAfter > 0:
		h.queue = nil
	case len(h.queue) > 0 || slices.ContainsFunc(h.failed, func(f failedTry) bool { return f.resp != nil }):
		if m == h.cached && len(h.offered) == 0 {
			h.askAgain()
		}
	case replay.Repeatable(h.req) || h.Sole: // the repository has not been asked yet, and may want something else
		h.enqueue(methodNone)
	default:
		h.askRoot()
	}
}

// afterRejection records a response that other authentication might change, and queues what to try next.
func (h *handshake) afterRejection(m *method, resp *http.Response, v verdict.Verdict) {
	deadToken := m.kind == bearer && !h.newToken
	h.failed = append(h.failed, failedTry{method: m, resp: resp, deadToken: deadToken})
	if deadToken || (m.kind == bearer && v.Refused()) {
		h.dropToken()
	}

	offered, unusable := h.offeredBy(resp)
	h.offered, h.unusable = append(h.offered, offered...), cmp.Or(h.unusable, unusable)
	if m.kind == none && len(offered) > 0 { // only then: to a request with any header, Harbor offers Basic
		h.cacheMethod(offered[0])
	}
	if deadToken && (len(offered) == 0 || offered[0].kind != bearer) {
		h.enqueue(m)
	}
	h.enqueue(offered...)
	switch {
	case len(h.queue) > 0 || len(h.offered) > 0:
	case m.kind == none:
		h.askRoot()
	case m == h.cached:
		h.askAgain()
	}
}

// askAgain learns the registry's challenge anew, after the cached one has failed.
func (h *handshake) askAgain() {
	if replay.HasBody(h.req) {
		h.askRoot()
	} else {
		h.enqueue(methodNone)
	}
}

// askRoot queues the methods that /v2/ offers, or Basic if it offers none:
// https://github.com/opencontainers/distribution-spec/blob/main/spec.md#determining-support.
func (h *handshake) askRoot() {
	if !h.pinged && time.Now().UnixNano() >= h.Registry.openUntil.Load() {
		h.pinged, h.rootMethods = true, h.ping()
	}
	h.offered = append(h.offered, h.rootMethods...)
	if h.enqueue(h.rootMethods...); len(h.offered) == 0 && h.unusable == nil {
		h.enqueue(methodBasic)
	}
}

func (h *handshake) ping() []*method {
	req := newRequest(h.req.Context(), h.req, http.MethodGet, &url.URL{Host: h.req.URL.Host, Path: h.Registry.PingPath})
	resp, err := h.Next.RoundTrip(req) //nolint:bodyclose // Discard closes it
	if verdict.Of(resp, err).Retry || err != nil {
		if h.List && !h.anonymous() { // otherwise the repository's own response says more
			h.unusable = cmp.Or(h.unusable, h.Explainer().Explain(resp, err))
		}
		if err != nil {
			return nil
		}
	}
	defer verdict.Discard(resp)
	if verdict.LeftOrigin(resp.Request) { // another host's challenge is not the registry's
		return nil
	}
	offered, unusable := h.offeredBy(resp)
	if h.unusable = cmp.Or(h.unusable, unusable); len(offered) == 0 && unusable == nil && !verdict.Of(resp, nil).Retry {
		h.Registry.openUntil.Store(time.Now().Add(openLife).UnixNano())
	}
	for i, m := range offered {
		offered[i] = m.forAnyRepository() // GHCR names a made-up one here
	}
	return offered
}

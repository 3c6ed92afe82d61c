package auth

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/ctxchain/ctxchain/internal/flight"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/replay"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const (
	// maxTries ends a handshake with a registry that offers something new each time.
	maxTries = 8
	// firstPatience is how long the first request to a registry may hold up others.
	firstPatience = time.Second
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
	req *http.Request

	queue    []*method
	failed   []failedTry
	offered  []*method        // by the repository or by /v2/
	unusable *verdict.Failure // why a challenge could not be answered

	resp *http.Response // the outcome, once there is one
	err  error
}

func (h *handshake) run() (*http.Response, error) {
	if !h.Registry.asked.Load() {
		h.askFirst()
	}
	for h.resp == nil && h.err == nil {
		h.step()
	}
	return h.resp, h.err
}

// askFirst lets a burst of requests to a new registry share one challenge. One
// takes its first step, and the others wait until that has filled the cache.
func (h *handshake) askFirst() {
	ctx, cancel := context.WithTimeout(h.req.Context(), min(firstPatience, verdict.TimeLeft(h.req.Context())/2))
	defer cancel()
	step := func() bool {
		if !h.Registry.asked.Load() { // it may have been since run looked
			h.step()
		}
		h.Registry.asked.Store(true)
		return true
	}
	h.Registry.first.Do(ctx, struct{}{}, step, flight.Terms[bool]{
		Serves:   func(bool) bool { return true },
		Patience: func() time.Duration { return firstPatience / 2 }, // its repository may be failing
	})
	h.Registry.asked.Store(true)
}

// step tries the next method, and sets the outcome if there is nothing more to try.
func (h *handshake) step() {
	m := h.nextMethod()
	if m == nil {
		h.resp, h.err = h.mostTelling() //nolint:bodyclose // it is the outcome
		return
	}
	authorization, failure := h.authorization(m)
	if failure != nil {
		h.afterTokenFailure(m, failure)
		return
	}
	resp, err := h.send(h.req, authorization) //nolint:bodyclose // it becomes the outcome, or is read into memory
	v := verdict.Of(resp, err)
	mayBePartial := h.needsLogin() && v.Next == verdict.Done
	switch {
	case err != nil:
		h.err = err
	case v.Reauthenticate, m.kind == none && (mayBePartial || isLoginPage(resp)):
		h.afterRejection(m, resp, v)
		return
	case mayBePartial && verdict.LeftOrigin(resp.Request) && strings.HasPrefix(resp.Request.URL.Path, "/v2/"):
		verdict.Discard(resp)
		h.err = errListRedirected
	case resp.StatusCode == http.StatusUnauthorized && !h.needsLogin(): // another host's, or the verdict would be to reauthenticate
		h.resp, h.err = h.answerOtherHost(resp) //nolint:bodyclose // it is the outcome
	default:
		h.resp = resp
	}
	h.discardFailed(nil)
	h.method = m
	if err == nil && !v.Retry && !v.Refused() {
		h.remember(m)
	}
}

var errListRedirected = verdict.Plain(verdict.NextHost, keychain.Blocked, "the registry redirects the list to another registry, and no credential follows a redirect").
	WithHint("name the repository by that host")

// nextMethod returns nil if there is none, or the request cannot be sent again.
func (h *handshake) nextMethod() *method {
	switch {
	case len(h.failed) > 0:
		return h.dequeue()
	case h.method != nil:
		return h.method
	case h.Credential.RegistryToken != "":
		return methodRegistryToken
	}
	h.cached = h.cachedMethod()
	if h.cached != nil && h.canAnswer(h.cached) {
		return h.cached
	}
	if !replay.Repeatable(h.req) { // its body would be gone before the challenge is known
		h.askRoot()
	}
	return cmp.Or(h.dequeue(), methodNone)
}

func (h *handshake) dequeue() (m *method) {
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

// authorization returns the Authorization header for a method.
func (h *handshake) authorization(m *method) (header string, failure *verdict.Failure) {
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
		return "Bearer " + h.token.value, nil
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
	h.enqueue(h.rootMethods...)
	if len(h.offered) == 0 && h.unusable == nil {
		h.enqueue(methodBasic)
	}
}

func (h *handshake) ping() []*method {
	req := newRequest(h.req.Context(), h.req, http.MethodGet, &url.URL{Host: h.req.URL.Host, Path: h.Registry.PingPath})
	resp, err := h.Next.RoundTrip(req) //nolint:bodyclose // Discard closes it
	if verdict.Of(resp, err).Retry || err != nil {
		if h.needsLogin() { // otherwise the repository's own response says more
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
	h.unusable = cmp.Or(h.unusable, unusable)
	if len(offered) == 0 && unusable == nil && !verdict.Of(resp, nil).Retry {
		h.Registry.openUntil.Store(time.Now().Add(openLife).UnixNano())
	}
	for i, m := range offered {
		offered[i] = m.forAnyRepository() // GHCR names a made-up one here
	}
	return offered
}

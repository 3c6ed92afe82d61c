package auth

import (
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/resolve/internal/challenge"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// A Session authenticates the requests of one pull at one host as a container runtime does: by the
// first challenge alone, with nothing from a cache, and with none of a handshake's further tries.
// The Transports of that pull share it.
type Session struct {
	Rules   node.Rules
	Secrets Secrets

	mu            sync.Mutex // guards the fields below, and is never held across a request
	method        *method    // nil until the registry has been asked
	authorization string
}

func (s *Session) current() (*method, string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.method, s.authorization
}

func (s *Session) set(m *method, authorization string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.method, s.authorization = m, authorization
}

// asRuntime is RoundTrip for a Transport that has a Session.
func (t *Transport) asRuntime(req *http.Request) (*http.Response, error) {
	rules := t.Session.Rules
	if m, _ := t.Session.current(); m == nil && rules.ChallengeFromRoot {
		if failure := t.logInAtRoot(req); failure != nil {
			return nil, failure
		}
	}
	_, sent := t.Session.current() // another layer's request may log in at any time
	resp, err := t.sendInSession(req)
	switch {
	case err != nil, resp.StatusCode != http.StatusUnauthorized, rules.ChallengeFromRoot:
		return resp, err
	case verdict.LeftOrigin(resp.Request):
		return (&handshake{Transport: t, req: req}).answerOtherHost(resp)
	}
	verdict.Discard(resp)
	if failure := t.logIn(req, resp); failure != nil {
		return nil, failure
	}
	if _, after := t.Session.current(); after == sent {
		return resp, nil
	}
	return t.sendInSession(req)
}

func (t *Transport) sendInSession(req *http.Request) (*http.Response, error) {
	m, authorization := t.Session.current()
	t.method = m
	if m == nil {
		t.method = methodNone
	}
	return t.send(req, authorization)
}

// logInAtRoot answers the challenge of /v2/. A runtime goes no further unless that gives 200 or 401.
func (t *Transport) logInAtRoot(onBehalfOf *http.Request) *verdict.Failure {
	resp, err := t.Next.RoundTrip(newRequest(onBehalfOf.Context(), onBehalfOf, http.MethodGet, &url.URL{Host: onBehalfOf.URL.Host, Path: t.Registry.PingPath}))
	if err != nil {
		return t.Explainer().Explain(nil, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusUnauthorized {
		failure := t.Explainer().Explain(resp, nil)
		if failure.Ordinary { // a 404 here says nothing about the image
			failure = verdict.Malformed(t.Session.Rules.Name + " asks for /v2/ first, and " + failure.Err.Message)
		}
		return failure
	}
	verdict.Discard(resp)
	t.Session.set(methodNone, "")
	return t.logIn(onBehalfOf, resp)
}

// logIn gives the session the header that answers the challenge of resp, if the credential can answer it.
func (t *Transport) logIn(req *http.Request, resp *http.Response) *verdict.Failure {
	read := *resp
	read.Header = challenge.AsRuntimesRead(resp.Header)
	offered, unusable := t.offeredBy(&read)
	if !t.Session.Rules.PrefersBearer && hasBasicFirst(read.Header) {
		offered, unusable = []*method{methodBasic}, nil
	}
	if len(offered) == 0 || (offered[0].kind != bearer && unusable != nil) {
		return unusable
	}
	m := offered[0]
	if m.kind == basic {
		if t.hasPassword() {
			t.Session.set(m, "Basic "+basicValue(t.Credential))
		}
		return nil
	}
	got := t.tokenAsRuntime(req, m.forAnyRepository())
	if got.failure != nil {
		return got.failure
	}
	t.Secrets.with(got.token.value)
	t.Session.set(m, "Bearer "+got.token.value)
	return nil
}

func hasBasicFirst(header http.Header) bool {
	challenges, _ := challenge.Parse(header) // offeredBy reports any error
	i := slices.IndexFunc(challenges, func(c challenge.Challenge) bool { return c.Scheme == challenge.Basic || c.Scheme == challenge.Bearer })
	return i >= 0 && challenges[i].Scheme == challenge.Basic
}

func (t *Transport) tokenAsRuntime(req *http.Request, m *method) (got answer) {
	if t.Session.Rules.TokenWithoutHeaders {
		req = req.WithContext(verdict.WithoutHeaders(req.Context()))
	}
	_, password := userAndPassword(t.Credential)
	switch {
	case t.Credential.IdentityToken != "":
		got, _ = t.exchange(req, m, refreshGrant(t.Credential.IdentityToken))
	case password != "" && t.Session.Rules.TokenByPOST:
		got = t.askBy(req, m, byPassword)
	default:
		return t.askBy(req, m, byGET)
	}
	if got.failure != nil && t.Session.Rules.TokenByPOST && slices.Contains(node.TokenFallbacks, got.failure.Status) {
		return t.askBy(req, m, byGET)
	}
	return got
}

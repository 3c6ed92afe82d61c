package auth

import (
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/ctxchain/ctxchain/internal/hint"
	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/keychain"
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
	// The registry has sent a challenge that the runtime knows, or a Bearer one that it passes over.
	challenged, missedBearer bool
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

func (s *Session) noteChallenge(challenged, missedBearer bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.challenged, s.missedBearer = s.challenged || challenged, missedBearer
}

// Explain returns f, unless that is a refusal which is due to how the registry has asked for a login, and not to the login.
func (s *Session) Explain(f *verdict.Failure) *verdict.Failure {
	s.mu.Lock()
	defer s.mu.Unlock()
	var cause, fix string
	switch {
	case !f.Refused():
		return f
	case s.missedBearer:
		cause = "; " + s.Rules.Name + " passes over its Bearer challenge, which is not the first"
		fix = "if the login is right, have the registry send that challenge first, in a header line of its own"
	case s.challenged:
		return f
	case s.Rules.ChallengeFromRoot:
		cause = "; its /v2/ has no challenge, so " + s.Rules.Name + " sends no login"
		fix = "if a login should help, have the registry answer /v2/ with 401 and a WWW-Authenticate header"
	default:
		cause = "; that is no 401 with a challenge, so " + s.Rules.Name + " sends no login"
		fix = "if a login should help, have the registry answer a request that has none with 401 and a WWW-Authenticate header"
	}
	f = f.WithHint(fix)
	f.Err.Message, f.Err.HintKind = f.Err.Message+cause, hint.NodeSetting
	return f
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
			failure = verdict.Malformed(t.Session.Rules.Name + " asks for /v2/ first, and " + failure.Err.Message).WithHint("have the registry, or the proxy in front of it, answer /v2/ with 200 or 401")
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
	if unusable != nil && !slices.ContainsFunc(offered, isBearer) {
		if unusable.Err.Hint == "" {
			return unusable.WithHint("have the registry give its token realm as a whole URL, in quotes")
		}
		return unusable
	}
	all, _ := t.offeredBy(resp)
	t.Session.noteChallenge(len(offered) > 0, slices.ContainsFunc(all, isBearer) && !slices.ContainsFunc(offered, isBearer))
	if len(offered) == 0 {
		return nil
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

func isBearer(m *method) bool { return m.kind == bearer }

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
	f := got.failure
	if f == nil || !t.Session.Rules.TokenByPOST || f.Status < http.StatusBadRequest || f.Reason == keychain.RateLimited {
		return got
	}
	switch again := t.askBy(req, m, byGET); {
	case slices.Contains(node.TokenFallbacks, f.Status):
		return again
	case again.failure == nil: // the runtime has given up, and this only tells the cause
		got.failure = f.WithHint("have the token endpoint take a POST too, or answer one with 404")
		got.failure.Err.Message += ", to the POST by which containerd asks for a token, though a GET works"
		got.failure.Err.HintKind = hint.NodeSetting
	}
	return got
}

// Package auth is the first layer of a request. It answers a registry's
// challenges with one credential, and gets and caches bearer tokens:
// https://distribution.github.io/distribution/spec/auth/token/.
//
// It sends no credential until the registry asks for one, or is known to. So a
// cold request costs one round trip at an open registry, two with Basic and three
// with Bearer; a warm one costs one.
package auth

import (
	"context"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// A Transport authenticates the requests of one call with one credential. They
// come one after another, so it has no lock.
type Transport struct {
	Next     http.RoundTripper
	Registry *Registry
	Load     Load
	// Credential is the zero value, not nil, for anonymous access.
	Credential *authn.AuthConfig
	// Scopes are the access that the requests need.
	Scopes []string
	// Namespace is the registry that a mirror is asked to stand in for, or empty.
	Namespace string
	// Workload is the key of the workload that the call is for, or empty. What
	// the call caches counts against Tenant, which is that workload's namespace.
	Workload, Tenant string
	// Sole means that no other credential will be tried, so a body need not be saved for one.
	Sole bool
	// List means that the registry may show anonymous access less, so its answer counts only if it was sent the credential.
	List bool
	// Secrets gathers the tokens that are sent.
	Secrets *Secrets
	// Session, unless it is nil, takes the place of the handshake and the cache.
	Session *Session

	// The rest is what the call has learnt. Its next request starts from there.
	cached      *method // the method that was taken from the cache, if any
	method      *method // the one that gave the last request's outcome
	pinged      bool
	rootMethods []*method   // what /v2/ offers
	answer                  // the token endpoint's last
	newToken    bool        // its token was issued during this call
	dead        *token      // a cached token that the registry did not take
	only        []tokenForm // set by SwitchTokenForm

	// caller is set in the copy that a token request works with, which may outlive it.
	caller context.Context //nolint:containedctx // only its end is watched
}

// A Load says how long to wait for another call's request, and whether that has failed for want of a turn.
type Load interface {
	Patience(*http.Request) (_ time.Duration, holding bool)
	Held(*http.Request) *verdict.Failure
}

// Secrets are what one call has sent besides its credential, and a server may repeat. A
// token request adds to them while the call goes on, so they have a lock.
type Secrets struct {
	mu   sync.Mutex
	sent []string
}

// with adds secrets, and returns all of them.
func (s *Secrets) with(secrets ...string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent = append(s.sent, secrets...)
	return s.sent
}

// RoundTrip implements http.RoundTripper. It returns the registry's most telling
// response, or the *verdict.Failure that kept it from authenticating.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.Session != nil {
		return t.asRuntime(req)
	}
	h := handshake{Transport: t, req: req}
	resp, err := h.run()
	// A client also quotes a response that is no failure, if it expects another status.
	if err == nil && t.Workload != "" && resp.StatusCode < http.StatusBadRequest && !isContent(req, resp) &&
		t.Registry.Guards.IsOtherPrivateHost(resp.Request) {
		t.Explainer().Censor(resp)
	}
	return resp, err
}

// isContent reports whether resp holds what req asked to read.
func isContent(req *http.Request, resp *http.Response) bool {
	partial := resp.StatusCode == http.StatusPartialContent && req.Header.Get("Range") != ""
	return verdict.IsRead(req) && (resp.StatusCode == http.StatusOK || partial)
}

// UsedToken reports whether the registry wanted a bearer token.
func (t *Transport) UsedToken() bool { return t.method != nil && t.method.kind == bearer }

// Unsent reports whether the last outcome is that of a request without the credential.
func (t *Transport) Unsent() bool {
	return t.method == methodNone || (t.UsedToken() && t.HasToken() && t.token.doubt == verdict.TokenRedirected)
}

// HasToken reports whether the last request for a token gave one.
func (t *Transport) HasToken() bool { return t.token != nil }

// CanSwitchTokenForm reports whether the token endpoint can be asked in a way that has not been tried.
func (t *Transport) CanSwitchTokenForm() bool { return len(t.untried) > 0 }

// SwitchTokenForm makes later requests get their token in that way. A token
// endpoint that takes a password only by POST may refuse a GET, or treat it as
// anonymous. Since that looks just like a wrong password, it is tried last.
func (t *Transport) SwitchTokenForm() { t.only, t.answer = t.untried, answer{} }

// Explainer returns the means to put this Transport's failures into words without its secrets.
func (t *Transport) Explainer() verdict.Explainer {
	c := t.Credential
	_, password := userAndPassword(c)
	x := verdict.Explainer{
		Secrets:   slices.Concat([]string{basicValue(c), password, c.IdentityToken, c.RegistryToken}, t.Secrets.with(), t.Registry.Secrets),
		Scopes:    t.Scopes,
		Anonymous: t.anonymous(),
		Mirror:    t.Registry.Guards.Mirror,
	}
	if password == "" {
		x.Secrets = append(x.Secrets, t.loginForGET())
	}
	if t.Workload != "" { // a tenant's registry must not read our private network through its errors
		x.Unquotable = t.Registry.Guards.IsOtherPrivateHost
	}
	return x
}

func (t *Transport) hasPassword() bool {
	c := t.Credential
	return c.Username != "" || c.Password != "" || c.Auth != ""
}

func (t *Transport) anonymous() bool { return *t.Credential == authn.AuthConfig{} }

// needsLogin reports whether an answer counts only if the registry was sent the credential.
func (t *Transport) needsLogin() bool { return t.List && !t.anonymous() }

// send sends a copy of req with this Authorization header, or with none.
func (t *Transport) send(req *http.Request, authorization string) (*http.Response, error) {
	out := *req
	out.Header = maps.Clone(req.Header)
	if authorization != "" {
		out.Header.Set("Authorization", authorization)
	}
	return t.Next.RoundTrip(&out)
}

// newRequest returns a request of our own, made on behalf of another.
func newRequest(ctx context.Context, onBehalfOf *http.Request, method string, u *url.URL) *http.Request {
	req := &http.Request{Method: method, URL: u, Header: http.Header{"User-Agent": onBehalfOf.Header["User-Agent"]}}
	return req.WithContext(ctx)
}

// basicValue returns the credential as https://www.rfc-editor.org/rfc/rfc7617#section-2 encodes it, or "".
func basicValue(c *authn.AuthConfig) string {
	if c.Username == "" && c.Password == "" {
		return c.Auth
	}
	return base64.StdEncoding.EncodeToString([]byte(c.Username + ":" + c.Password))
}

func userAndPassword(c *authn.AuthConfig) (user, password string) {
	if c.Username != "" || c.Password != "" {
		return c.Username, c.Password
	}
	decoded, _ := base64.StdEncoding.DecodeString(c.Auth) // what is no base64 holds no password
	user, password, _ = strings.Cut(string(decoded), ":")
	return user, password
}

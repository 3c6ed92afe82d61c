package auth

import (
	"net/http"
	"strings"
	"time"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// maxCachedToken keeps a registry that a tenant runs from filling our memory.
const maxCachedToken = 32 << 10

// A token is a bearer token. It is never changed.
type token struct {
	header  string // "Bearer ..."
	renewAt time.Time
	method  *method
	form    tokenForm   // how it was asked for
	untried []tokenForm // how else it could have been
}

func (t *token) value() string { return strings.TrimPrefix(t.header, "Bearer ") }

// getToken sets t.token to a token for m, unless it is one already.
func (t *Transport) getToken(req *http.Request, m *method) *verdict.Failure {
	if t.token != nil && t.token != t.dead && t.token.method.equal(m) {
		return nil
	}
	var failure *tokenFailure
	if t.only != nil { // such a token is cached only once the registry has taken it
		t.token, failure = t.requestToken(req, m)
		t.newToken = true
	} else {
		t.token, t.newToken, failure = t.sharedToken(req, m)
	}
	if failure != nil {
		t.untried = failure.untried
		return failure.Failure
	}
	t.untried, t.secrets = t.token.untried, append(t.secrets, t.token.value())
	return nil
}

// sharedToken returns a cached token or a new one. Concurrent calls with one credential share the request for it.
func (t *Transport) sharedToken(req *http.Request, m *method) (_ *token, isNew bool, _ *tokenFailure) {
	tokens, key, cached := &t.Registry.Cache.tokens, t.tokenKey(m), false
	got, err := tokens.Get(req.Context(), key, t.Tenant,
		func(old *token) bool {
			cached = old != t.dead && time.Now().Before(old.renewAt)
			return cached
		},
		func(*token) (*token, error) {
			got, failure := t.requestToken(req, m)
			if failure != nil {
				return nil, failure
			}
			return got, nil
		})
	if err != nil || len(got.header) > maxCachedToken {
		tokens.Forget(key)
	}
	if err == nil {
		// After one dead token the next counts as new, whoever asked for it, so that the handshake ends.
		return got, !cached || t.dead != nil, nil
	}
	if failure, ok := errs.AsType[*tokenFailure](err); ok {
		return nil, false, failure
	}
	ctx := req.Context()
	return nil, false, &tokenFailure{Failure: verdict.Interrupted(ctx, req.WithContext(verdict.ForToken(ctx)))}
}

// dropToken is for a token that the registry has not taken. A new one stays with
// the call, for a GET that asks for the reason, but serves no other call.
func (t *Transport) dropToken() {
	if t.newToken {
		t.Registry.Cache.tokens.Forget(t.tokenKey(t.token.method))
	} else {
		t.dead = t.token // not forgotten, so that all who find it dead share the request for the next
	}
}

// remember caches how the registry has let a request in.
func (t *Transport) remember(m *method) {
	isNewToken := m.kind == bearer && t.newToken
	if isNewToken {
		t.preferForm(m, t.token.form)
	}
	if isNewToken && t.only != nil && len(t.token.header) <= maxCachedToken {
		t.Registry.Cache.tokens.Put(t.tokenKey(m), t.Tenant, t.token)
	}
	// No header is what is tried first anyway, unless the cache says otherwise.
	if isNewToken || (m != t.cached && (m.kind != none || t.cached != nil)) {
		t.cacheMethod(m)
	}
}

package auth

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// A login is what one credential has learnt about one token endpoint. It exists
// only where there is something to remember. Its fields are atomic.
type login struct {
	preferred atomic.Pointer[tokenForm] // the form whose token the registry last took

	// An endpoint may take each refresh token once, and give the next in its
	// response: https://www.rfc-editor.org/rfc/rfc6749#section-6. Then requests
	// must take turns, and the credential's own refresh token is soon useless.
	rotated  atomic.Pointer[string]
	reusable atomic.Bool   // the endpoint is known to leave the refresh token as it is
	turn     chan struct{} // full while a request uses the refresh token
	turns    atomic.Int64  // how many requests have had their turn
}

// loginKey leaves the Registry out: a refresh token is used up for all who hold it.
func (t *Transport) loginKey(m *method) key {
	c := t.Credential
	return newKey(nil, nil, m.realm, m.service, c.Username, c.Password, c.Auth, c.IdentityToken)
}

func (t *Transport) login(m *method) *login {
	return t.Registry.Cache.logins.Ensure(t.loginKey(m), func() *login { return &login{turn: make(chan struct{}, 1)} })
}

// preferForm makes later token requests begin with this form.
func (t *Transport) preferForm(m *method, form tokenForm) {
	if _, known := t.Registry.Cache.logins.Get(t.loginKey(m)); known || form != t.tokenForms()[0] {
		t.login(m).preferred.Store(&form)
	}
}

func (t *Transport) preferredFirst(m *method, forms []tokenForm) []tokenForm {
	if l, ok := t.Registry.Cache.logins.Get(t.loginKey(m)); ok {
		if preferred := l.preferred.Load(); preferred != nil {
			return slices.Insert(slices.DeleteFunc(forms, func(f tokenForm) bool { return f == *preferred }), 0, *preferred)
		}
	}
	return forms
}

// refresh asks for a token with the newest refresh token. If that is refused,
// it tries the credential's own, which may outlive those that came after it.
func (t *Transport) refresh(req *http.Request, m *method) (got *token, failure *verdict.Failure) {
	l := t.login(m)
	if !l.reusable.Load() && l.awaitTurn(req.Context()) {
		defer func() { <-l.turn }()
	}
	refreshTokens := []string{t.Credential.IdentityToken}
	if rotated := l.rotated.Load(); rotated != nil {
		refreshTokens, t.secrets = slices.Insert(refreshTokens, 0, *rotated), append(t.secrets, *rotated)
	}
	for _, sent := range refreshTokens {
		var next string
		if got, next, failure = t.exchange(req, m, byRefreshToken, refreshGrant(sent)); failure == nil {
			rotates := next != "" && next != sent && len(next) <= maxCachedToken
			if l.reusable.Store(!rotates); rotates {
				l.rotated.Store(&next)
			}
		}
		if failure == nil || !failure.Refused() {
			break
		}
	}
	return got, failure
}

// awaitTurn reports false if ctx ends first, or if the request that has the turn is stuck.
func (l *login) awaitTurn(ctx context.Context) bool {
	ticker := time.NewTicker(tokenPatience)
	defer ticker.Stop()
	for seen := l.turns.Load(); ; seen = l.turns.Load() {
		select {
		case l.turn <- struct{}{}:
			l.turns.Add(1)
			return true
		case <-ctx.Done():
			return false
		case <-ticker.C:
			if l.turns.Load() == seen {
				return false
			}
		}
	}
}

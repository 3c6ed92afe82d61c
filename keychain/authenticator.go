package keychain

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
)

// keepUncached is how long an authenticator reuses a credential that the chain
// does not cache, so that an image's blobs do not cost a fetch each.
const keepUncached = 5 * time.Second

// An authenticator gives the current credential of one source. It never falls
// back to another, because identity must not change in the middle of an upload.
// Only uncached changes, atomically.
type authenticator struct {
	query    query
	source   string
	login    *authn.AuthConfig // the first that it gave, by which it knows a source that has been renamed
	uncached atomic.Pointer[keptCredential]
}

// A keptCredential is a credential that an authenticator reuses until a given time.
type keptCredential struct {
	Credential
	until time.Time
}

var _ authn.ContextAuthenticator = (*authenticator)(nil)

func newAuthenticator(r *record, c Credential) *authenticator {
	a := &authenticator{query: r.query, source: c.Source, login: c.Config}
	a.keepIfUncached(&r.result, c)
	return a
}

func (a *authenticator) keepIfUncached(r *providerResult, c Credential) {
	if r.cached == nil {
		a.uncached.Store(&keptCredential{c, time.Now().Add(keepUncached)})
	}
}

func (a *authenticator) Authorization() (*authn.AuthConfig, error) {
	return a.AuthorizationContext(context.Background())
}

func (a *authenticator) AuthorizationContext(ctx context.Context) (*authn.AuthConfig, error) {
	q := &a.query
	if err := q.view.admit(ctx, q.target, ProviderTimeout); err != nil {
		return nil, err
	}
	if kept := a.uncached.Load(); kept != nil && time.Now().Before(kept.until) {
		return kept.clone().Config, nil
	}
	r, pending := q.get(ctx, a.source)
	if pending != nil {
		var stopped *Error
		if r, _, stopped = q.wait(ctx, pending, time.Time{}); stopped != nil {
			r.failure = stopped
		}
		q.cache.observeLookup(&r, false)
	}
	i := slices.IndexFunc(r.credentials, func(c Credential) bool { return c.Source == a.source })
	if i < 0 {
		i = slices.IndexFunc(r.credentials, func(c Credential) bool { return *c.Config == *a.login })
	}
	if i >= 0 {
		a.keepIfUncached(&r, r.credentials[i])
		return r.credentials[i].clone().Config, nil
	}
	if r.failure != nil {
		return nil, q.explain(r.failure).forLookup(q.target, nil)
	}
	gone := &Error{Reason: Unauthorized, Provider: q.cache.name, Message: a.source + " no longer gives a credential", Hint: "resolve again"}
	return nil, q.explain(gone.ShowToTenant()).forLookup(q.target, r.appendSteps(nil, q.cache.name, false))
}

// Format prints the source, whatever the verb.
func (a *authenticator) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "%s %s", a.query.cache.name, a.source)
}

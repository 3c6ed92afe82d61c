package auth

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/flight"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const (
	// maxCachedToken keeps a registry that a tenant runs from filling our memory.
	maxCachedToken = 32 << 10
	// lingerTime is how long a token request goes on after its caller has left. Each may hold
	// megabytes, so only maxLingering of a namespace's do.
	lingerTime, maxLingering = 30 * time.Second, 8
)

// A token is a bearer token. It is never changed.
type token struct {
	value   string
	renewAt time.Time
	form    tokenForm // how it was asked for
	// doubt, unless it is nil, says why it may be the token of anonymous access, though we have a login.
	doubt *verdict.Failure
}

// An answer is what a token endpoint gave: a token, or why it gave none.
type answer struct {
	token   *token
	failure *verdict.Failure
	from    *method
	untried []tokenForm // how else it could have been asked
	// serves reports whether a failure also stands for a call that has waited for it.
	serves func(context.Context) bool
}

// getToken sets t.token to a token for m, unless it is one already.
func (t *Transport) getToken(req *http.Request, m *method) *verdict.Failure {
	if t.token == nil || t.token == t.dead || !t.from.equal(m) {
		// After one dead token the next counts as new, whoever asked for it, so that the handshake ends.
		t.answer, t.newToken = t.cachedToken(m), t.dead != nil
	}
	if t.token == nil {
		t.answer, t.newToken = t.sharedToken(req, m), true
	}
	if t.token == nil {
		return t.failure
	}
	t.Secrets.with(t.token.value)
	if t.List {
		return t.token.doubt
	}
	return nil
}

// cachedToken returns the zero value unless the cache has a token that is still good.
func (t *Transport) cachedToken(m *method) answer {
	if got, ok := t.Registry.Cache.tokens.Get(t.tokenKey(m)); ok && t.only == nil && got.token != t.dead && time.Now().Before(got.token.renewAt) {
		return got
	}
	return answer{}
}

func (t *Transport) cacheToken(got answer) {
	if size := len(got.token.value); size <= maxCachedToken {
		t.Registry.Cache.tokens.Put(t.tokenKey(got.from), got, bounded.Charge{Owner: t.Tenant, Bytes: size + got.from.size()})
	}
}

// A requestKey names the calls that share a request for a token.
type requestKey struct {
	token Key
	forms int // how many are left after SwitchTokenForm
}

// sharedToken asks for a token. Concurrent calls with one credential share the request.
func (t *Transport) sharedToken(req *http.Request, m *method) answer {
	ctx, leave := context.WithCancel(req.Context())
	defer leave()
	own, req := *t, req.Clone(ctx) // the request may outlive the call
	own.caller = ctx
	load, sample := t.Load, t.tokenRequest(req, m, nil)
	key := requestKey{token: t.tokenKey(m), forms: len(t.only)}
	got, ok := t.Registry.Cache.requests.Do(ctx, key, func() answer { return own.fetchToken(req, m) }, flight.Terms[answer]{
		Serves: func(got answer) bool { return got.token != nil || got.serves(ctx) },
		Patience: func() time.Duration {
			patience, _ := load.Patience(sample)
			return patience
		},
		Outlives: true,
	})
	if !ok {
		got.failure = cmp.Or(load.Held(sample), verdict.NoResponse(sample, &t.Registry.tokenProgress, nil))
	}
	return got
}

// fetchToken gets one token for all the calls that wait for it, and for the cache.
func (t *Transport) fetchToken(req *http.Request, m *method) (got answer) {
	if cached := t.cachedToken(m); cached.token != nil { // another request has just ended
		return cached
	}
	ctx, cancel := t.detach(req.Context(), t.Tenant)
	defer cancel()
	req = req.WithContext(httptrace.WithClientTrace(ctx, t.Registry.tokenProgress.Hooks()))
	if err := <-flight.Catch(func() { got = t.requestToken(req, m) }); err != nil {
		got.failure = t.Explainer().Explain(nil, fmt.Errorf("the transport has failed: %w", err))
	}
	if abandoned := ctx.Err() != nil; got.token == nil {
		got.serves = func(other context.Context) bool {
			return !abandoned && got.failure.Serves(ctx, other, got.failure.Err.RetryAfter)
		}
	} else if t.only == nil { // a token in another form is cached only once the registry has taken it
		t.cacheToken(got)
	}
	return got
}

// detach returns the context for a token request that goes on after its caller has left.
// A token that arrives late still serves later calls, and may come with the only refresh token that works.
// It counts against the limit that share names.
func (t *Transport) detach(parent context.Context, share string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(verdict.Detach(parent))
	stop := context.AfterFunc(t.caller, func() {
		defer cancel()
		if release := t.Registry.Cache.lingering.TryAcquire(share); release != nil {
			defer release()
			select {
			case <-time.After(lingerTime):
			case <-t.Registry.Cache.logins.life.Done():
			case <-ctx.Done():
			}
		}
	})
	return ctx, func() {
		stop()
		cancel()
	}
}

// dropToken is for a token that the registry has not taken. A new one stays with
// the call, for a GET that asks for the reason, but serves no other call.
func (t *Transport) dropToken() {
	if !t.newToken {
		t.dead = t.token // not forgotten, so that all who find it dead share the request for the next
	} else if t.cachedToken(t.from).token == t.token {
		t.Registry.Cache.tokens.Evict(t.tokenKey(t.from))
	}
}

// remember caches how the registry has let a request in.
func (t *Transport) remember(m *method) {
	isNewToken := m.kind == bearer && t.newToken
	if forms := &t.Registry.Cache.logins.forms; isNewToken && t.token.form != t.tokenForms()[0] && t.token.doubt == nil {
		forms.Put(t.loginKey(m), t.token.form, bounded.Charge{Owner: t.Tenant})
	} else if isNewToken {
		forms.Evict(t.loginKey(m))
	}
	if isNewToken && t.only != nil {
		t.cacheToken(t.answer)
	}
	// No header is what is tried first anyway, unless the cache says otherwise.
	if isNewToken || (m != t.cached && (m.kind != none || t.cached != nil)) {
		t.cacheMethod(m)
	}
}

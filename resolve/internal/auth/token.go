package auth

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"strings"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/netfault"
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
	got, isNew, failure := t.sharedToken(req, m)
	if t.token, t.newToken = got, isNew; failure != nil {
		t.untried = failure.untried
		return failure.Failure
	}
	t.untried = got.untried
	t.Secrets.add(got.value())
	return nil
}

// cachedToken returns nil unless the cache has a token that is still good.
func (t *Transport) cachedToken(key key) *token {
	if got, ok := t.Registry.Cache.tokens.Get(key); ok && t.only == nil && got != t.dead && time.Now().Before(got.renewAt) {
		return got
	}
	return nil
}

func (t *Transport) cacheToken(got *token) {
	if len(got.header) <= maxCachedToken {
		t.Registry.Cache.tokens.Put(t.tokenKey(got.method), got, bounded.Charge{Owner: t.Tenant, Bytes: len(got.header) + got.method.size()})
	}
}

// sharedToken returns a cached token or a new one. Concurrent calls with one credential share the request for it.
func (t *Transport) sharedToken(req *http.Request, m *method) (_ *token, isNew bool, _ *tokenFailure) {
	ctx, key := req.Context(), t.tokenKey(m)
	if cached := t.cachedToken(key); cached != nil {
		// After one dead token the next counts as new, whoever asked for it, so that the handshake ends.
		return cached, t.dead != nil, nil
	}
	if t.only != nil {
		key = newKey(t.Registry, nil, string(key.sum[:]), string(t.only))
	}
	for {
		var own *tokenJob
		job, ended := t.Registry.Cache.jobs.Do(ctx, key, tokenPatience, func() *tokenJob {
			own = &tokenJob{Transport: *t, req: req.Clone(ctx), method: m}
			return own
		})
		switch {
		case !ended:
			lost := verdict.NewNoResponse(t.tokenRequest(req, m, nil), &job.progress, ctx.Err())
			return nil, false, &tokenFailure{Failure: t.Explainer().Explain(nil, lost)}
		case job.failure == nil:
			return job.token, true, nil
		case job == own || !job.cutShort || !hasTime(ctx):
			return nil, false, job.failure
		}
	}
}

// hasTime reports whether the deadline is too far off to cut a request's retries short.
func hasTime(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() == nil && (!ok || time.Until(deadline) > tokenPatience)
}

// A tokenJob gets one token for all the calls that wait for it, and for the cache.
type tokenJob struct {
	Transport // a copy of that of the call that began it
	req       *http.Request
	method    *method
	progress  netfault.Progress

	token    *token
	failure  *tokenFailure
	cutShort bool // it might have succeeded, had the call that began it had more time
}

// Run implements flight.Job.
func (j *tokenJob) Run() {
	if j.token = j.cachedToken(j.tokenKey(j.method)); j.token != nil { // another job has just ended
		return
	}
	// No caller can catch a panic or runtime.Goexit of the transport on this goroutine.
	j.failure = &tokenFailure{Failure: verdict.Malformed("the transport has ended the token request's goroutine")}
	defer func() {
		if p := recover(); p != nil {
			j.failure.Failure = j.Explainer().Explain(nil, fmt.Errorf("the transport panics: %v", p))
		}
	}()
	ctx, cancel := j.Registry.Cache.logins.detach(j.req.Context())
	defer cancel()
	j.token, j.failure = j.requestToken(j.req.WithContext(httptrace.WithClientTrace(ctx, j.progress.Hooks())), j.method)
	switch {
	case j.failure != nil:
		j.cutShort = ctx.Err() != nil || (j.failure.Retry && !hasTime(j.req.Context()))
	case j.only == nil: // a token in another form is cached only once the registry has taken it
		j.cacheToken(j.token)
	}
}

// dropToken is for a token that the registry has not taken. A new one stays with
// the call, for a GET that asks for the reason, but serves no other call.
func (t *Transport) dropToken() {
	if t.newToken {
		t.Registry.Cache.tokens.DeleteIf(t.tokenKey(t.token.method), func(cached *token) bool { return cached == t.token })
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
	if isNewToken && t.only != nil {
		t.cacheToken(t.token)
	}
	// No header is what is tried first anyway, unless the cache says otherwise.
	if isNewToken || (m != t.cached && (m.kind != none || t.cached != nil)) {
		t.cacheMethod(m)
	}
}

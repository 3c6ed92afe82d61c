package keychain

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/fair"
	"github.com/ctxchain/ctxchain/internal/flight"
	"github.com/ctxchain/ctxchain/internal/scrub"
)

const (
	minBackoff = time.Second
	maxBackoff = 30 * time.Second
	// recheckGrace is how long past its MaxAge a result is used while its source is down.
	recheckGrace = 30 * time.Second
	// refetchEvery limits how often a registry's refusals make one scope fetch again.
	refetchEvery = 10 * time.Second
)

// A placement says where a provider was added.
type placement int

const (
	inRoot         placement = iota // by New
	inView                          // by With, for the process itself
	inWorkloadView                  // by With, on a workload's view
)

// A providerCache is a provider with its results and its health. Each provider has
// its own, so that tenants who fill one cannot push another's tokens out.
type providerCache struct {
	*core
	provider   Provider
	name       string
	placement  placement
	flights    flight.Background[answer]
	inProgress *fair.Limiter

	mu       sync.Mutex // guards the fields below, and all that changes in an entry, a fetch or a health row
	entries  bounded.Map[entryKey, *entry]
	started  uint64                // counts its fetches
	programs map[int]*fair.Limiter // by Scope.Concurrency
	health
}

func (c *core) newCaches(providers []Provider, where placement) (caches []*providerCache) {
	for _, provider := range providers {
		if provider == nil {
			continue
		}
		p := &providerCache{
			core: c, provider: provider, name: provider.Name(), placement: where,
			inProgress: fair.New(maxFetches, maxNamespaceFetches), programs: map[int]*fair.Limiter{},
		}
		p.entries.Pinned = func(e *entry) bool { return e.running != nil }
		p.rows.Evicted = func(r *healthRow) { p.endOutages(r, Row{State: StateLapsed}, func(*outage) bool { return true }) }
		caches = append(caches, p)
	}
	return caches
}

// An entryKey names the requests that share one cache entry.
type entryKey struct {
	scope    string
	part     string // the name of the deferred source, if it is one's
	workload string // empty for the process's own scopes
	lent     bool   // its results may hold the process's own identity
	shared   bool
}

// A query is one view's question to one source about one target.
type query struct {
	cache    *providerCache
	view     *Chain
	target   authn.Resource
	source   Provider // the cache's provider, or one that it has deferred
	fallback bool     // see Deferred.Fallback
	moved    bool     // see seam.Search
	scope    Scope
	key      entryKey
	panicked *Error // set if Match panicked
}

// newQuery reports false if the source does not serve the request.
func (p *providerCache) newQuery(view *Chain, target authn.Resource, deferred Deferred) (q query, serves bool) {
	defer func() {
		if value := recover(); value != nil {
			q.panicked = &Error{Reason: ProviderUnavailable, Provider: p.name, Message: scrub.Text(fmt.Sprint("panic: ", value))}
			serves = true
		}
	}()
	q = query{cache: p, view: view, target: target, source: p.provider, fallback: deferred.Fallback}
	if deferred.Provider != nil {
		q.source, q.key.part = deferred.Provider, scrub.Line(deferred.Provider.Name())
	}
	scope, serves := q.source.Match(q.newRequest())
	if !serves {
		return q, false
	}
	q.scope, q.key.scope = scope, scope.Key
	q.key.shared, q.key.lent = scope.Shared, scope.Shared || scope.MayBeProcess
	if !scope.Shared {
		q.key.workload = view.workloadKey
	}
	return q, true
}

func (q *query) newRequest() Request {
	return Request{Target: q.target, Workload: q.view.workload, addedForWorkload: q.cache.placement == inWorkloadView}
}

// An answer is what a lookup gets from one source. It has both credentials and a
// failure if a refresh failed and the old credentials still hold.
type answer struct {
	Result
	failure   *Error
	cached    *cachedResult // nil if the result may not be cached
	fromCache bool          // it was fetched before this lookup wanted it
	pending   *pendingFetch // set while the answer has yet to come
}

// whyEmpty returns the failure for which the answer has no credential, or nil.
func (a *answer) whyEmpty() *Error {
	if len(a.Credentials) > 0 {
		return nil
	}
	return cmp.Or(a.failure, a.Incomplete)
}

// An entry is what the chain knows about one scope of one source. It has at most one
// fetch running. Its failure is that of the last fetch, and is nil once one has succeeded.
type entry struct {
	key        entryKey
	owner      string // the namespace that it counts against
	health     string // see Scope.Health
	moved      bool   // see seam.Search
	generation *generation

	cached      *cachedResult
	failure     *Error
	failures    int // how many fetches in a row have failed
	retryAt     time.Time
	refetchedAt time.Time // when a refusal last made it fetch
	running     *fetch
	scopeHealth
}

// namespace is empty for the process's own scopes.
func (e *entry) namespace() string {
	if e.key.shared {
		return ""
	}
	return e.owner
}

// entry returns the query's entry, which is thereby asked for. The caller holds the cache's lock.
func (q *query) entry(now time.Time) *entry {
	p, pending := q.cache, scopeHealth{state: StatePending, since: now}
	e, ok := p.entries.Get(q.key)
	// An invalidated entry stays while it has an abandoned fetch, so that there is never a second.
	if !ok || (e.generation.isOver() && (e.running == nil || !e.running.abandoned)) {
		e = &entry{key: q.key, owner: q.view.workload.Namespace, health: q.scope.Health, moved: q.moved, scopeHealth: pending}
		e.generation = p.generationOf(e.namespace())
		p.entries.Put(q.key, e, bounded.Charge{Owner: e.owner, Bytes: len(q.key.scope)})
	}
	if e.outage != nil && e.outage.over { // another scope has shown that the source works again, or the outage has lapsed
		if e.failure == nil { // so the result is the incomplete one
			e.cached = nil
		}
		e.failure, e.failures, e.scopeHealth = nil, 0, pending
	}
	p.noteAsked(e, now)
	return e
}

// get returns the source's answer, which may be pending. It never waits. If only is
// not empty, it is the Source of the one credential that the caller can use.
func (q *query) get(ctx context.Context, only string) answer {
	if q.panicked != nil {
		return answer{failure: q.panicked}
	}
	q.cache.mu.Lock()
	defer q.cache.mu.Unlock()
	now := time.Now()
	e := q.entry(now)
	a, usable := e.usable(now, only)
	switch {
	case usable:
		q.refreshIfDue(ctx, e, now)
	case e.isBackingOff(now):
		a = answer{failure: e.failureAt(now)}
	default:
		return q.fetch(ctx, e, nil)
	}
	a.fromCache = true
	return a
}

// getNewer is get for a lookup that was refused. With refused, the result that it has
// tried, it wants any other. Without, it wants what is read after it began, when the chain
// had counted readsBefore. It reports false if nothing newer can be had yet.
func (q *query) getNewer(ctx context.Context, refused *cachedResult, readsBefore uint64) (answer, bool) {
	q.cache.mu.Lock()
	defer q.cache.mu.Unlock()
	now := time.Now()
	e := q.entry(now)
	switch a, usable := e.usable(now, ""); {
	case refused == nil && e.isBackingOff(now) && Transient(e.failure):
		return answer{}, false
	case refused == nil:
	case usable && a.cached != refused:
		return a, true
	case e.running != nil:
	case e.isBackingOff(now) || now.Sub(e.refetchedAt) < refetchEvery:
		return answer{}, false
	default:
		e.refetchedAt = now
	}
	return q.fetch(ctx, e, &readsBefore), true
}

// usable returns the cached result, if that can be used without a fetch.
func (e *entry) usable(now time.Time, only string) (answer, bool) {
	cached := e.cached
	if cached == nil || e.generation.isOver() {
		return answer{}, false
	}
	if due(cached.recheckAt, now) {
		refreshing := e.running != nil && e.running.started.Before(cached.recheckAt)
		cannotRecheck := e.failure != nil || refreshing
		if !cannotRecheck || due(cached.recheckAt.Add(recheckGrace), now) {
			return answer{}, false
		}
	}
	a := answer{Result: cached.Result, failure: e.failureAt(now), cached: cached}
	if !due(cached.expires, now) {
		return a, true
	}
	a.Credentials = unexpired(a.Credentials, now)
	return a, slices.ContainsFunc(a.Credentials, func(c Credential) bool { return only == "" || c.Source == only })
}

// failureAt returns the remembered failure, with the backoff that is left as its RetryAfter.
func (e *entry) failureAt(now time.Time) *Error {
	if e.failure == nil {
		return nil
	}
	failure := *e.failure
	failure.RetryAfter = max(e.retryAt.Sub(now), 0)
	return &failure
}

func (e *entry) isBackingOff(now time.Time) bool { return e.failure != nil && now.Before(e.retryAt) }

// refreshIfDue starts a fetch in the background if the cached result is getting old, or the last fetch failed.
func (q *query) refreshIfDue(ctx context.Context, e *entry, now time.Time) {
	wanted := e.failure != nil || due(e.cached.refreshAt, now)
	if wanted && !e.isBackingOff(now) && e.running == nil {
		q.fetch(ctx, e, nil)
	}
}

// storeResult records a successful fetch. previous is the result that was being rechecked, if any.
func (p *providerCache) storeResult(e *entry, result Result, previous *cachedResult) answer {
	e.cached, e.failure, e.failures = newCachedResult(result, previous, time.Now()), nil, 0
	p.noteFetch(e, result, result.Incomplete)
	p.recharge(e)
	if e.cached != nil { // credentials that arrive expired are used only if all of them do
		result = e.cached.Result
	}
	return answer{Result: result, cached: e.cached}
}

// storeFailure records a failed fetch.
func (p *providerCache) storeFailure(e *entry, failure *Error) answer {
	now, wait := time.Now(), min(minBackoff<<min(e.failures, 5), maxBackoff)
	e.failure = failure
	e.failures++
	e.retryAt = now.Add(min(max(jitter(wait, 0.75, 1), minBackoff, failure.RetryAfter), maxBackoff))
	// Keep cached credentials after a temporary failure. Drop them if access was
	// denied, or if the file or secret that they were read from is now broken.
	if c := e.cached; c != nil {
		sourceIsBroken := !Transient(failure) && !c.recheckAt.IsZero()
		if len(c.Credentials) == 0 || failure.Reason == ProviderDenied || sourceIsBroken {
			e.cached = nil
		}
	}
	p.noteFetch(e, Result{}, failure)
	p.recharge(e)
	if a, usable := e.usable(now, ""); usable {
		return a
	}
	return answer{failure: e.failureAt(now)}
}

// recharge counts the texts that an entry now keeps against the cache's bytes.
func (p *providerCache) recharge(e *entry) {
	if present, _ := p.entries.Get(e.key); present != e {
		return
	}
	texts := []string{e.key.scope, e.message}
	if e.cached != nil {
		texts = append(texts, e.cached.Notes...)
		for _, c := range e.cached.Credentials {
			texts = append(append(texts, c.Source, c.Config.Username), c.secrets()...)
		}
	}
	charge := bounded.Charge{Owner: e.owner}
	for _, text := range texts {
		charge.Bytes += len(text)
	}
	p.entries.Put(e.key, e, charge)
}

// A cachedResult is a Result with the times at which it goes stale. It is never changed.
type cachedResult struct {
	Result
	recheckAt time.Time // when its MaxAge has passed; zero if it has none
	refreshAt time.Time // when to fetch its successor; zero if nothing in it expires
	expires   time.Time // when the first of its credentials expires
}

// newCachedResult returns what to cache of r, or nil if nothing may be cached.
func newCachedResult(r Result, previous *cachedResult, now time.Time) *cachedResult {
	cached := &cachedResult{Result: r}
	cached.Credentials = unexpired(r.Credentials, now)
	for _, c := range cached.Credentials {
		if !c.Expires.IsZero() && (cached.expires.IsZero() || c.Expires.Before(cached.expires)) {
			cached.expires = c.Expires
		}
	}
	arrivedExpired := len(cached.Credentials) == 0 && len(r.Credentials) > 0
	hasLifetime := r.MaxAge > 0 || !cached.expires.IsZero()
	if arrivedExpired || !hasLifetime {
		return nil
	}
	if r.MaxAge > 0 {
		cached.recheckAt = now.Add(r.MaxAge)
	}
	switch {
	case cached.expires.IsZero():
	case previous != nil && previous.expires.Equal(cached.expires):
		cached.refreshAt = previous.refreshAt // otherwise each recheck would postpone the refresh
	default:
		cached.refreshAt = now.Add(max(jitter(cached.expires.Sub(now), 0.70, 0.80), minBackoff))
	}
	return cached
}

func unexpired(credentials []Credential, now time.Time) []Credential {
	return slices.DeleteFunc(slices.Clone(credentials), func(c Credential) bool { return due(c.Expires, now) })
}

// due reports whether the time at has come. The zero time never does.
func due(at, now time.Time) bool { return !at.IsZero() && !now.Before(at) }

// jitter returns d times a random factor between low and high.
func jitter(d time.Duration, low, high float64) time.Duration {
	return time.Duration(float64(d) * (low + (high-low)*rand.Float64()))
}

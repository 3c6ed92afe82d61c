package keychain

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// refetchEvery limits how often a registry's refusals make one scope fetch again.
const refetchEvery = 10 * time.Second

// An entry is what the chain knows about one scope of one provider. Warm lookups
// read its atomic fields without a lock.
type entry struct {
	cache      *providerCache
	key        entryKey
	health     string // the Scope's Health
	namespace  string // empty for the process's own scopes
	generation *generation
	state      atomic.Pointer[entryState]
	running    atomic.Pointer[fetch] // nil unless a Fetch is in progress
	lastAsked  atomic.Int64          // in Unix seconds

	mu          sync.Mutex // held to store state or running, and guards refetchedAt
	refetchedAt time.Time
}

// An entryState is the outcome of an entry's fetches so far. It is never changed:
// the entry replaces it as a whole.
type entryState struct {
	cached   *cachedResult
	failure  *Error // of the last fetch
	failures int    // how many fetches in a row have failed
	retryAt  time.Time

	health State
	since  time.Time // when health last changed
	notes  []string  // of an empty result
	outage *outage   // the one that the entry is part of, if any
}

// message returns what Status shows beside the state.
func (s *entryState) message() string {
	if s.failure != nil {
		return s.failure.Message
	}
	return strings.Join(s.notes, "; ")
}

// size returns the bytes of the texts that the state keeps.
func (s *entryState) size() (bytes int) {
	notes := s.notes
	if s.cached != nil {
		notes = s.cached.Notes
		for _, c := range s.cached.Credentials {
			bytes += c.size()
		}
	}
	for _, note := range notes {
		bytes += len(note)
	}
	if s.failure != nil {
		bytes += len(s.failure.Message)
	}
	return bytes
}

// A providerResult is what a lookup gets from one provider. It has both
// credentials and a failure if a refresh failed and the old credentials still hold.
type providerResult struct {
	credentials []Credential
	notes       []string
	deferred    []Deferred
	failure     *Error
	incomplete  *Error        // see Result.Incomplete
	cached      *cachedResult // nil if the result may not be cached
	fromCache   bool          // it was fetched before this lookup wanted it
}

func (r *providerResult) failed() bool { return r.failure != nil && len(r.credentials) == 0 }

// whyEmpty returns the failure for which the result has no credential, or nil.
func (r *providerResult) whyEmpty() *Error {
	if len(r.credentials) > 0 {
		return nil
	}
	return cmp.Or(r.failure, r.incomplete)
}

func newEntry(q *query) *entry {
	e := &entry{cache: q.cache, key: q.key, health: q.health}
	if !q.key.shared {
		e.namespace = q.view.workload.Namespace
	}
	e.generation = q.cache.core.generationOf(e.namespace)
	e.state.Store(&entryState{health: StatePending, since: time.Now()})
	return e
}

// hasAbandonedFetch reports whether a Fetch that ignores its context is still running.
func (e *entry) hasAbandonedFetch() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	f := e.running.Load()
	return f != nil && f.abandoned
}

func (e *entry) sharesRow() bool { return e.health != "" }

func (e *entry) rowKey() rowKey {
	if e.sharesRow() {
		return rowKey{name: e.health, workload: e.key.workload, shared: e.key.shared, lent: e.key.lent}
	}
	return rowKey{e.key.scope, e.key.part, e.key.workload, e.key.shared, e.key.lent}
}

// get returns the provider's result, or else the fetch that will bring it. It
// never waits. A source that is not empty is the one credential that the caller can use.
func (q *query) get(ctx context.Context, source string) (providerResult, *pendingFetch) {
	if q.panicked != nil {
		return providerResult{failure: q.panicked}, nil
	}
	e := q.entry()
	for {
		state, now := e.state.Load(), time.Now()
		if second := now.Unix(); e.lastAsked.Load() != second {
			e.lastAsked.Store(second)
			e.offerAsRepresentative()
		}
		if state.outage != nil && e.leaveOutageIfOver(state, now) {
			continue
		}
		r, usable := e.usable(state, now, source)
		switch {
		case usable:
			e.refreshIfDue(ctx, q, state, now)
		case state.backingOff(now):
			r = providerResult{failure: state.failureAt(now)}
		default:
			if r, pending, ok := e.fetchUnlessChanged(ctx, q, state, now); ok {
				return r, pending
			}
			continue
		}
		r.fromCache = true
		return r, nil
	}
}

// leaveOutageIfOver forgets the entry's failure once another scope has shown that
// the source works again, or the outage has lapsed. It reports whether it is over.
func (e *entry) leaveOutageIfOver(state *entryState, now time.Time) bool {
	if !state.outage.over.Load() {
		state.outage.lastAsked.Store(now.Unix())
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	next := &entryState{health: StatePending, since: now}
	if state.failure != nil { // otherwise the result is the incomplete one
		next.cached = state.cached
	}
	e.state.CompareAndSwap(state, next)
	return true
}

// getNewer is get for a caller whose cached result the registry has refused. It
// reports false if nothing newer can be had yet.
func (q *query) getNewer(ctx context.Context, refused *cachedResult, readsBefore uint64) (providerResult, *pendingFetch, bool) {
	e := q.entry()
	e.mu.Lock()
	defer e.mu.Unlock()
	state, now := e.state.Load(), time.Now()
	if r, usable := e.usable(state, now, ""); usable && r.cached != refused {
		return r, nil, true
	}
	if e.running.Load() == nil {
		if state.backingOff(now) || now.Sub(e.refetchedAt) < refetchEvery {
			return providerResult{}, nil, false
		}
		e.refetchedAt = now
	}
	r, pending := e.joinFetch(ctx, q, q.refusedCall(readsBefore), nil)
	return r, pending, true
}

// getFresh is get for a lookup that is about to fail, and must not do so on what
// was read before it began. It reports false if the source is down.
func (q *query) getFresh(ctx context.Context, readsBefore uint64) (providerResult, *pendingFetch, bool) {
	e := q.entry()
	e.mu.Lock()
	defer e.mu.Unlock()
	if state := e.state.Load(); state.backingOff(time.Now()) && Transient(state.failure) {
		return providerResult{}, nil, false
	}
	r, pending := e.joinFetch(ctx, q, q.refusedCall(readsBefore), nil)
	return r, pending, true
}

func (q *query) refusedCall(readsBefore uint64) fetchCall {
	call := q.fetchCall()
	call.request.Refused, call.readsBefore = true, readsBefore
	return call
}

// usable returns the cached result of state, if that can be used without a fetch.
func (e *entry) usable(state *entryState, now time.Time, source string) (providerResult, bool) {
	cached := state.cached
	if cached == nil || e.generation.isOver() { // an invalidated entry stays while it has an abandoned fetch
		return providerResult{}, false
	}
	if due(cached.recheckAt, now) {
		f := e.running.Load()
		refreshing := f != nil && f.started.Before(cached.recheckAt) // only one fetch runs at a time
		cannotRecheck := state.failure != nil || refreshing
		if !cannotRecheck || due(cached.recheckAt.Add(recheckGrace), now) {
			return providerResult{}, false
		}
	}
	live := cached.unexpired(now)
	if len(live) < len(cached.Credentials) && !slices.ContainsFunc(live, func(c Credential) bool { return source == "" || c.Source == source }) {
		return providerResult{}, false
	}
	return providerResult{credentials: live, notes: cached.Notes, deferred: cached.Deferred, failure: state.failureAt(now), incomplete: cached.Incomplete, cached: cached}, true
}

// failureAt returns the remembered failure, with the backoff that is left as its RetryAfter.
func (s *entryState) failureAt(now time.Time) *Error {
	if s.failure == nil {
		return nil
	}
	e := *s.failure
	e.RetryAfter = max(s.retryAt.Sub(now), 0)
	return &e
}

func (s *entryState) backingOff(now time.Time) bool { return s.failure != nil && now.Before(s.retryAt) }

// refreshIfDue starts a fetch in the background if the cached result is getting old, or the last fetch failed.
func (e *entry) refreshIfDue(ctx context.Context, q *query, state *entryState, now time.Time) {
	wanted := state.failure != nil || due(state.cached.refreshAt, now)
	if wanted && !state.backingOff(now) && e.running.Load() == nil {
		e.fetchUnlessChanged(ctx, q, state, now)
	}
}

// fetchUnlessChanged joins or starts a fetch. It reports false if one has ended since state was read.
func (e *entry) fetchUnlessChanged(ctx context.Context, q *query, state *entryState, now time.Time) (providerResult, *pendingFetch, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.state.Load() != state {
		return providerResult{}, nil, false
	}
	var previous *cachedResult // the provider may confirm a result whose only fault is its age
	if cached := state.cached; cached != nil && due(cached.recheckAt, now) && !due(cached.expires, now) {
		previous = cached
	}
	r, pending := e.joinFetch(ctx, q, q.fetchCall(), previous)
	return r, pending, true
}

// storeResult records a successful fetch. The caller holds e.mu.
func (e *entry) storeResult(result Result, previous *cachedResult, now time.Time) providerResult {
	next := &entryState{cached: newCachedResult(result, previous, now), health: StateReady}
	r := providerResult{credentials: result.Credentials, notes: result.Notes, deferred: result.Deferred, incomplete: result.Incomplete, cached: next.cached}
	switch {
	case len(result.Credentials) == 0:
		next.health, next.notes = StateEmpty, result.Notes
	case next.cached != nil: // credentials that arrive expired are used only if all of them do
		r.credentials = next.cached.Credentials
	}
	e.recordHealth(next, result.Incomplete)
	e.setState(next, now)
	return r
}

// setState replaces the entry's state. The caller holds e.mu.
func (e *entry) setState(next *entryState, now time.Time) {
	if last := e.state.Load(); next.health == last.health {
		now = last.since
	}
	next.since = now
	e.state.Store(next)
	e.offerAsRepresentative()
	if present, _ := e.cache.entries.Peek(e.key); present == e {
		e.cache.entries.Resize(e.key, len(e.key.scope)+next.size())
	}
}

// storeFailure records a failed fetch. The caller holds e.mu.
func (e *entry) storeFailure(failure *Error, now time.Time) providerResult {
	last := e.state.Load()
	next := &entryState{failure: failure, failures: last.failures + 1, health: StateDegraded}
	next.retryAt = now.Add(backoff(next.failures, failure.RetryAfter))
	if !failure.degrades() {
		next.health = StateUnusable
	}
	// Keep cached credentials after a temporary failure. Drop them if access was
	// denied, or if the file or secret that they were read from is now broken.
	if cached := last.cached; cached != nil && len(cached.Credentials) > 0 && failure.Reason != ProviderDenied {
		if Transient(failure) || cached.recheckAt.IsZero() {
			next.cached = cached
		}
	}
	e.recordHealth(next, failure)
	e.setState(next, now)
	if r, usable := e.usable(next, now, ""); usable {
		return r
	}
	return providerResult{failure: next.failureAt(now)}
}

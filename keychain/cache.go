package keychain

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/sync/singleflight"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/scrub"
)

// A placement says where a provider was added.
type placement int

const (
	inRoot         placement = iota // by New
	inView                          // by With, for the process itself
	inWorkloadView                  // by With, on a workload's view
)

// A providerCache is a provider with its cache. Each provider has its own, so
// that tenants who fill one cannot push another's tokens out. Those of its
// fields that mu does not guard are constant, or safe for concurrent use.
type providerCache struct {
	core      *core
	provider  Provider
	name      string
	placement placement

	entries bounded.Map[entryKey, *entry]
	rows    bounded.Map[rowKey, *healthRow]
	fetches singleflight.Group
	gate    gate
	// representative is the shared entry whose state a workload's Status shows.
	representative atomic.Pointer[entry]

	mu          sync.Mutex     // guards the fields below
	fetching    int            // how many fetches are in progress
	fetchingFor map[string]int // the same, by the namespace that began them
	degraded    []*healthRow   // the shared rows that are, the oldest first
}

// An entryKey names the requests that share one cache entry.
type entryKey struct {
	scope    string
	part     string // the name of the deferred source, if it is one's
	workload string // empty for the process's own scopes
	shared   bool
	lent     bool // its results may hold the process's own identity
}

func (c *core) newCaches(providers []Provider, where placement) []*providerCache {
	caches := make([]*providerCache, 0, len(providers))
	for _, provider := range providers {
		if provider == nil {
			continue
		}
		p := &providerCache{core: c, provider: provider, name: provider.Name(), placement: where}
		p.entries.Pinned = func(e *entry) bool { return e.running.Load() != nil }
		p.rows.Evicted = func(r *healthRow) { r.lapse(true) }
		caches = append(caches, p)
	}
	return caches
}

// A query is one view's question to one provider about one target. It is never changed.
type query struct {
	cache    *providerCache
	view     *Chain
	target   authn.Resource
	deferred Provider // asked in place of the cache's own provider, unless it is nil
	key      entryKey
	health   string
	need     Need
	recheck  bool
	fallback bool   // see Deferred.Fallback
	limit    int    // the Scope's Concurrency
	panicked *Error // set if Match panicked
}

// match fills in q's scope, and reports whether the provider serves the request.
func (q *query) match() (serves bool) {
	defer func() {
		if r := recover(); r != nil {
			q.panicked, serves = q.cache.panicFailure(r), true
		}
	}()
	if q.deferred != nil {
		q.key.part = scrub.Line(q.deferred.Name())
	}
	scope, ok := q.provider().Match(q.request())
	if !ok {
		return false
	}
	q.key.lent = scope.Shared || scope.MayBeProcess
	q.key.scope, q.key.shared, q.need, q.health = scope.Key, scope.Shared, scope.Need, scope.Health
	q.recheck, q.limit = scope.Recheck, max(scope.Concurrency, 0)
	if !scope.Shared {
		q.key.workload = q.view.workloadKey
	}
	return true
}

func (q *query) provider() Provider {
	if q.deferred != nil {
		return q.deferred
	}
	return q.cache.provider
}

func (q *query) request() Request {
	return Request{Target: q.target, Workload: q.view.workload, addedForWorkload: q.cache.placement == inWorkloadView}
}

// A fetchCall is what the chain needs to call one provider's Fetch.
type fetchCall struct {
	provider Provider
	request  Request
	// readsBefore is the chain's count of reads when the lookup began. It is set with request.Refused.
	readsBefore uint64
}

func (q *query) fetchCall() fetchCall { return fetchCall{provider: q.provider(), request: q.request()} }

// entry returns the query's entry. It replaces one that has been invalidated.
func (q *query) entry() *entry {
	for {
		charge := bounded.Charge{Owner: q.view.workload.Namespace, Bytes: len(q.key.scope)}
		e := q.cache.entries.Ensure(q.key, charge, func() *entry { return newEntry(q) })
		if !e.generation.isOver() || e.hasAbandonedFetch() {
			return e
		}
		q.cache.entries.DeleteIf(q.key, func(present *entry) bool { return present == e })
	}
}

func (p *providerCache) panicFailure(value any) *Error {
	return &Error{Reason: ProviderUnavailable, Provider: p.name, Message: "panic: " + scrub.Text(fmt.Sprint(value))}
}

// attribute returns a copy of a provider's own error that names the provider, and nothing of one lookup.
func (p *providerCache) attribute(failure *Error) *Error {
	e := *failure
	e.Provider, e.Message = p.name, scrub.Line(failure.message())
	e.Target, e.Trace, e.tenantTrace = "", nil, nil
	return &e
}

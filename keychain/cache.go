package keychain

import (
	"fmt"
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
// that tenants who fill one cannot push another's tokens out. Its fields are
// either constant or safe for concurrent use.
type providerCache struct {
	core      *core
	provider  Provider
	name      string
	placement placement

	entries  bounded.Map[entryKey, *entry]
	fetches  singleflight.Group
	fetching atomic.Int32 // how many fetches are running
}

// An entryKey names the requests that share one cache entry.
type entryKey struct {
	scope    string
	workload string // empty for the process's own scopes
	shared   bool
}

func (c *core) newCaches(providers []Provider, where placement) []*providerCache {
	caches := make([]*providerCache, 0, len(providers))
	for _, provider := range providers {
		if provider == nil {
			continue
		}
		p := &providerCache{core: c, provider: provider, name: provider.Name(), placement: where}
		p.entries.Pinned = func(e *entry) bool { return e.running.Load() != nil }
		p.entries.Evicted = (*entry).lapse
		caches = append(caches, p)
	}
	return caches
}

// A query is one view's question to one provider about one target. It is never changed.
type query struct {
	cache    *providerCache
	view     *Chain
	target   authn.Resource
	key      entryKey
	need     Need
	panicked *Error // set if Match panicked
}

// Why a provider is not asked.
const (
	notServed = "it does not serve this request"
	isolated  = "IsolateWorkloads keeps the process's identity from workloads"
)

// match fills in q's scope. It returns why the provider must not be asked, or "".
func (q *query) match() (notAsked string) {
	defer func() {
		if r := recover(); r != nil {
			q.panicked = q.cache.panicFailure(r)
		}
	}()
	scope, ok := q.cache.provider.Match(q.request())
	switch {
	case !ok:
		return notServed
	case scope.Shared && q.view.Isolated():
		return isolated
	}
	q.key, q.need = entryKey{scope: scope.Key, shared: scope.Shared}, scope.Need
	if !scope.Shared {
		q.key.workload = q.view.workloadKey
	}
	return ""
}

func (q *query) request() Request {
	return Request{Target: q.target, Workload: q.view.workload, addedForWorkload: q.cache.placement == inWorkloadView}
}

func (q *query) entry() *entry {
	return q.cache.entries.Ensure(q.key, func() *entry { return newEntry(q.cache, q.key) })
}

func (p *providerCache) panicFailure(value any) *Error {
	return &Error{Reason: ProviderUnavailable, Provider: p.name, Message: "panic: " + scrub.Text(fmt.Sprint(value))}
}

// attribute returns a copy of a provider's own error that names the provider, and nothing of one lookup.
func (p *providerCache) attribute(failure *Error) *Error {
	e := *failure
	e.Provider, e.Target, e.Trace, e.Message = p.name, "", nil, scrub.Line(failure.message())
	return &e
}

package keychain

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/seam"
)

const (
	defaultTimeout  = 30 * time.Second
	defaultPatience = 500 * time.Millisecond
	// closeGrace is how long Close waits for code that ignores cancellation.
	closeGrace = 2 * time.Second
)

// Options configure a Chain. The zero value is the right default.
type Options struct {
	// FailFast makes the first failure of a matching provider the lookup's
	// result, and skips no slow provider. By default the lookup goes on to the
	// next provider.
	FailFast bool
	// Lenient makes ResolveContext end in authn.Anonymous after any source's
	// failure, so that an authn.NewMultiKeychain goes on to its next keychain.
	Lenient bool
	// IsolateWorkloads lends workloads none of the process's own identities.
	IsolateWorkloads bool
	// WorkloadsMayPush lends the process's own identities for a workload's writes
	// too. By default a resolver lends them for reads only. As an authn.Keychain,
	// and in Try, the chain is not told what a credential is for.
	WorkloadsMayPush bool
	// Allow is asked about every image, before any provider or request. Nil allows every
	// registry. It gets the image's own registry, never a mirror: a host in lower case,
	// with any port but 443, and "index.docker.io" for Docker Hub. If it returns false,
	// the lookup fails as Blocked. It is called concurrently, and must be quick.
	Allow func(w Workload, registry string) bool
	// Timeout limits one Fetch. The default is 30s.
	Timeout time.Duration
	// Patience is how long Try waits for an Optional scope, from the start of
	// its fetch, before it tries what comes next. The default is 500ms.
	Patience time.Duration
	// Reporter is told when one of the process's own rows becomes degraded,
	// fails for a new reason, or stops being degraded. Calls come one at a time,
	// and a slow one delays no lookup.
	Reporter func(Change)
	// Observe is told of each lookup and fetch, and of the digests and requests of
	// a resolver on this chain, for metrics. It is called on the lookup's path and
	// concurrently, so it must be quick.
	Observe func(Event)
	// Logger gets a line for each Change. Nil is silent.
	Logger *slog.Logger
}

// A Chain asks providers for credentials. It is safe for concurrent use, and
// while idle it has no goroutines. For and With return views, which are Chains
// that share its cache and health.
type Chain struct {
	*core  // the only part that changes
	caches []*providerCache
	root   bool // it is no view

	workload    Workload
	workloadKey string // empty for the process itself
	invalid     *Error // why every lookup on this view fails
}

var _ authn.ContextKeychain = (*Chain)(nil)

// A core is what a chain shares with its views.
//
// The lock order is: a providerCache's mutex, then any one of the core's mutex, the
// reportQueue's and a bounded.Map's. No lock is held across I/O or a call of a user's code.
type core struct {
	opts        Options
	life        context.Context //nolint:containedctx // it ends when the chain is closed
	end         context.CancelFunc
	reports     reportQueue
	generations bounded.Map[string, *generation] // by namespace
	// reads counts the reads that any SharedRead has begun. It orders reads and
	// lookups, which a clock cannot: two of them may see the same time.
	reads atomic.Uint64

	mu        sync.Mutex // guards resolvers
	resolvers io.Closer  // see link.Shared
	fetches   sync.Map   // its keys are the *fetch values in progress
}

// New returns a chain that asks the providers in order. It does no I/O.
func New(opts Options, providers ...Provider) *Chain {
	opts.Timeout = cmp.Or(max(opts.Timeout, 0), defaultTimeout)
	opts.Patience = cmp.Or(max(opts.Patience, 0), defaultPatience)
	c := &Chain{root: true, core: &core{opts: opts}}
	c.life, c.end = context.WithCancel(context.Background())
	c.generations.Pinned = func(g *generation) bool { return g.ofProcess }
	c.generations.Evicted = func(g *generation) { g.ended.Store(true) }
	c.caches = c.newCaches(providers, inRoot)
	if opts.Logger != nil {
		c.OnChange(func(change Change) { logChange(opts.Logger, change) })
	}
	if opts.Reporter != nil {
		c.OnChange(opts.Reporter)
	}
	return c
}

// For returns a view that looks up for w. It does no I/O, and shares the chain's
// cache and health. Called on a workload's view, it drops the providers that
// were added to that view.
//
// The view never stands for the process. If w has no Namespace, its lookups are InvalidConfig.
func (c *Chain) For(w Workload) *Chain {
	if w.IsZero() {
		w.ServiceAccount = w.defaultedAccount() // which means the same, and is not the zero value
	}
	w.PullSecrets = slices.Clone(w.PullSecrets)
	caches := c.caches
	for len(caches) > 0 && caches[0].placement == inWorkloadView { // they were put in front
		caches = caches[1:]
	}
	return &Chain{core: c.core, caches: caches, workload: w, workloadKey: w.Key(), invalid: w.validate()}
}

// With returns a view that asks these providers first. Their results are cached for that view alone.
func (c *Chain) With(providers ...Provider) *Chain {
	where := inView
	if !c.workload.IsZero() {
		where = inWorkloadView
	}
	view := *c
	view.root, view.caches = false, append(c.newCaches(providers, where), c.caches...)
	return &view
}

// Workload returns the workload that c looks up for.
func (c *Chain) Workload() Workload {
	w := c.workload
	w.PullSecrets = slices.Clone(w.PullSecrets)
	return w
}

// Format prints the providers' names, whatever the verb, and nothing that they hold.
func (c *Chain) Format(f fmt.State, _ rune) {
	names := make([]string, len(c.caches))
	for i, p := range c.caches {
		names[i] = p.name
	}
	_, _ = fmt.Fprintf(f, "keychain.Chain%v", names)
}

// Close cancels the fetches in progress and waits for them, and for the
// Reporter. Later lookups fail with Canceled. If either is still running after
// two seconds, Close returns an error that names it. On a view it does nothing.
func (c *Chain) Close() error {
	if !c.root {
		return nil
	}
	c.end()
	c.mu.Lock()
	resolvers := c.resolvers
	c.mu.Unlock()
	if resolvers != nil {
		_ = resolvers.Close() // it cannot fail
	}
	for _, p := range c.caches {
		p.lapseOutages() // on a closed chain, this stops their timers
	}

	grace, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	for key := range c.fetches.Range {
		if f := key.(*fetch); !finishes(grace, f.returned) {
			return &Error{Reason: ProviderTimeout, Provider: f.cache.name, Message: "a fetch ignores cancellation and is still running"}
		}
	}
	if drained := c.reports.drained(); drained != nil && !finishes(grace, drained) {
		return fmt.Errorf("keychain: the Reporter has not returned after %s", closeGrace)
	}
	return nil
}

func (c *core) isClosed() bool { return c.life.Err() != nil }

// finishes reports whether done is closed before ctx ends.
func finishes(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

// A generation is the time from one invalidation of a namespace to the next.
// Whatever is cached for the namespace points to the generation in which it was read.
type generation struct {
	ended     atomic.Bool
	serial    uint64 // the place of its start among the chain's reads
	ofProcess bool   // it is never evicted, so that tenants cannot push out the process's tokens
}

func (g *generation) isOver() bool { return g != nil && g.ended.Load() }

// generationOf returns the present generation of a namespace, or of the process for "".
func (c *core) generationOf(namespace string) *generation {
	return c.generations.Ensure(namespace, bounded.Charge{}, func() *generation { return &generation{serial: c.reads.Add(1), ofProcess: namespace == ""} })
}

// Invalidate drops what is cached for a namespace's workloads, remembered failures
// too; "" means the process's own. It covers the chain, all of its views, and what
// their providers keep in a [SharedRead]. A lookup that begins afterwards does not
// use a fetch that began before. It does no I/O, and is cheap enough to call for
// every event of an informer.
func (c *Chain) Invalidate(namespace string) {
	c.generations.Evict(namespace)
	if namespace == "" {
		for _, p := range c.caches {
			p.lapseOutages() // so that the Reporter hears of it now
		}
	}
}

// admit returns why a lookup cannot begin, or nil. late is the Reason to give if the deadline has passed.
func (c *Chain) admit(ctx context.Context, target authn.Resource, late Reason) *Error {
	if failure := c.canBegin(ctx, target, late); failure != nil {
		return failure
	}
	return c.permit(target)
}

// canBegin is the part of admit that does not depend on the workload.
func (c *Chain) canBegin(ctx context.Context, target authn.Resource, late Reason) *Error {
	switch {
	case target == nil:
		return (&Error{Reason: InvalidReference, Message: "the target is nil"}).ShowToTenant()
	case c.isClosed():
		return errClosed().forLookup(target)
	case ctx.Err() != nil:
		return contextFailure(ctx, late, "before the lookup began").forLookup(target)
	}
	return nil
}

// permit returns why the workload may not use the target's registry, or nil. It is the one place that asks Options.Allow.
func (c *Chain) permit(target authn.Resource) *Error {
	if c.invalid != nil {
		return c.invalid.forLookup(target)
	}
	if c.opts.Allow == nil || c.opts.Allow(c.Workload(), regname.Host(target.RegistryStr())) {
		return nil
	}
	const message = "the operator does not allow this registry"
	return &Error{
		Reason: Blocked, Target: target.String(), Message: message,
		Hint:   "use another registry, or have this one added to keychain.Options.Allow",
		Tenant: TenantText{message, "use another registry, or ask the operator to allow this one"},
	}
}

// withheld returns why the process's own identities may not be used in a search, or "" if they may.
func (c *Chain) withheld(search seam.Search) string {
	switch {
	case c.workloadKey == "":
		return ""
	case c.opts.IsolateWorkloads:
		return "IsolateWorkloads keeps the process's identity from workloads"
	case search.OwnConnection:
		return "the process's identity is not sent over a workload's own connection"
	case search.Access == seam.Write && !c.opts.WorkloadsMayPush:
		return "the process's identity is lent to workloads for reads only"
	}
	return ""
}

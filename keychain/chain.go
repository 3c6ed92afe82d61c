package keychain

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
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
	*core  // the only part that changes, under its own lock
	caches []*providerCache
	root   bool // it is no view

	workload    Workload
	workloadKey string
	invalid     *Error // why every lookup on this view fails
}

var (
	_ authn.Keychain        = (*Chain)(nil)
	_ authn.ContextKeychain = (*Chain)(nil)
)

// A core is what a chain shares with its views.
type core struct {
	opts        Options
	closed      chan struct{}
	reports     reportQueue
	generations bounded.Map[string, *generation] // by namespace
	// reads counts the reads that any SharedRead has begun. It orders reads and
	// lookups, which a clock cannot: two of them may see the same time.
	reads atomic.Uint64

	mu        sync.Mutex          // guards the fields below, and is held to close closed
	fetches   map[*fetch]struct{} // those in progress
	resolvers io.Closer           // see link.Shared
}

// New returns a chain that asks the providers in order. It does no I/O.
func New(opts Options, providers ...Provider) *Chain {
	if opts.Timeout <= 0 {
		opts.Timeout = defaultTimeout
	}
	if opts.Patience <= 0 {
		opts.Patience = defaultPatience
	}
	c := &Chain{root: true, core: &core{
		opts:    opts,
		closed:  make(chan struct{}),
		reports: reportQueue{reporter: opts.Reporter, logger: opts.Logger},
		fetches: map[*fetch]struct{}{},
	}}
	c.generations.Pinned = func(g *generation) bool { return g.ofProcess }
	c.generations.Evicted = func(g *generation) { g.ended.Store(true) } // since Invalidate could no longer find it
	c.caches = c.newCaches(providers, inRoot)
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
	c.mu.Lock()
	if !c.isClosed() {
		close(c.closed)
	}
	fetches, resolvers := slices.Collect(maps.Keys(c.fetches)), c.resolvers
	c.mu.Unlock()

	for _, f := range fetches {
		f.cancel()
	}
	if resolvers != nil {
		_ = resolvers.Close() // it cannot fail
	}
	for _, p := range c.caches {
		for row := range p.rows.Values {
			row.lapse(false) // on a closed chain, this stops its timer
		}
	}

	grace, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	for _, f := range fetches {
		if !finishes(grace, f.returned) {
			return &Error{Reason: ProviderTimeout, Provider: f.entry.cache.name, Message: "a fetch ignores cancellation and is still running"}
		}
	}
	if !finishes(grace, c.reports.drained()) {
		return fmt.Errorf("keychain: the Reporter has not returned after %s", closeGrace)
	}
	return nil
}

func (c *core) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}

func finishes(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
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
		return errClosed().forLookup(target, nil)
	case ctx.Err() != nil:
		return contextFailure(ctx, late, "before the lookup began").ShowToTenant().forLookup(target, nil)
	}
	return nil
}

// permit returns why the workload may not use the target's registry, or nil. It is the one place that asks Options.Allow.
func (c *Chain) permit(target authn.Resource) *Error {
	if c.invalid != nil {
		return c.invalid.forLookup(target, nil)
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

// withheld returns why the process's own identities may not be used for this access, or "" if they may.
func (c *Chain) withheld(access seam.Access) string {
	switch {
	case c.workloadKey == "":
		return ""
	case c.opts.IsolateWorkloads:
		return "IsolateWorkloads keeps the process's identity from workloads"
	case access == seam.Write && !c.opts.WorkloadsMayPush:
		return "the process's identity is lent to workloads for reads only"
	}
	return ""
}

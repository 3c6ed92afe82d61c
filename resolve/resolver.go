// Package resolve pins image tags to digests, and gives any go-containerregistry
// call the same authentication.
//
// A [Resolver] speaks the registry protocol with the credentials of a
// [keychain.Chain]. It tries each credential until one is accepted, remembers
// which that was and its bearer token, and keeps the caller's deadline through
// every retry. With [Options.Hosts] it goes through the mirrors that a node would
// use. Its errors are [*keychain.Error] values.
package resolve

import (
	"cmp"
	"context"
	"net/http"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/flight"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/hosts"
	"github.com/ctxchain/ctxchain/resolve/internal/auth"
	"github.com/ctxchain/ctxchain/resolve/internal/content"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

const (
	defaultUserAgent   = "ctxchain"
	defaultTimeout     = 30 * time.Second
	defaultConcurrency = 4
)

// Options configure a Resolver. The zero value is the right default.
type Options struct {
	// Transport carries requests to registries. The default follows the proxy
	// variables, and closing the chain releases its idle connections. An *http.Transport
	// is cloned to leave connections that have gone silent, which no other kind can be.
	Transport http.RoundTripper
	// Wrap is put around each host's transport, for tracing or logging. It sees
	// every request as it goes out, with its credential: retries, redirects and
	// token requests too. Transport itself must be nil or an *http.Transport for a
	// host with TLS settings of its own, since it is cloned.
	Wrap func(http.RoundTripper) http.RoundTripper
	// Hosts gives registries their mirrors, rewrites, blocks and TLS settings. With
	// nil, each image is looked up at its own registry.
	Hosts *hosts.Config
	// UserAgent is sent with every request. Without it, a request through
	// Transport keeps its own, and any other says "ctxchain".
	UserAgent string
	// Skip says which registries hold images that exist only on the node. It gets
	// the host, in lower case. Nil skips ko.local, dev.local and kind.local.
	Skip func(registry string) bool
	// PlainHTTP lists the registries that may be reached without TLS, if they have none. An entry is host,
	// host:port, host:*, *.domain for any port, a CIDR for hosts that are written as addresses, or *. With any
	// other, every lookup is InvalidConfig. Only the first two forms lift a guard. Loopback addresses need not
	// be listed, except for a workload's lookups; * does not cover those, and no pattern covers Docker Hub.
	PlainHTTP []string
	// Timeout limits a call whose ctx has no deadline. The default is 30s. It does
	// not cover sending or receiving a blob, and a registry gets at least 30
	// minutes to commit or mount one.
	Timeout time.Duration
	// Concurrency is how many images DigestAll looks up at once in each registry. The default is 4.
	Concurrency int
}

// A Resolver talks to registries. It is safe for concurrent use. Make one and
// keep it: it holds challenges and tokens. All the resolvers of one chain share
// their connections, so one that is made for a single call leaks none.
type Resolver struct {
	*shared
	chain      *keychain.Chain
	workload   string // the Key of the chain's workload
	tenant     string // its namespace, against which what it caches counts
	skip       func(registry string) bool
	plainHTTP  plainRules
	routes     *route.Table
	connection *ownConnection
	invalid    *keychain.Error // why PlainHTTP cannot be used
}

// shared is what a resolver shares with its views. Its tables, which are bounded, and its
// counter are safe for concurrent use; nothing else in it changes. No table's lock is held while another is taken.
type shared struct {
	opts       Options // with their defaults, except for UserAgent
	pool       *pool
	headHeader http.Header       // of Digest's requests
	base       http.RoundTripper // Options.Transport inside Options.Wrap
	auth       *auth.Cache
	hosts      bounded.Map[hostKey, *host]
	hung       bounded.Map[hungKey, hung]
	pauses     bounded.Map[auth.Key, pause]
	carriers   bounded.Map[*http.Transport, http.RoundTripper] // each of the pool's clones inside Options.Wrap
	views      bounded.Map[viewKey, nodeView]
	traces     bounded.Map[string, lastTrace]

	uploads  bounded.Map[uploadKey, upload]
	requests flight.Group[requestKey, sharedResponse]
	sent     atomic.Uint64 // counts the requests that Digest has sent
}

// New returns a Resolver that takes its credentials from chain, which may be a
// view. With a nil chain it is anonymous. It does no I/O.
func New(chain *keychain.Chain, opts Options) *Resolver {
	s := &shared{opts: opts, headHeader: content.AcceptManifests()}
	s.headHeader.Set("User-Agent", cmp.Or(opts.UserAgent, defaultUserAgent))
	if chain == nil {
		chain = keychain.New(keychain.Options{})
		runtime.AddCleanup(s, func(own *keychain.Chain) { _ = own.Close() }, chain) // it has no fetch to wait for
	}
	s.pool = chain.Link(seam.Key{}).Shared(newPool).(*pool)
	s.carriers.Limit = maxClones
	s.auth = auth.NewCache(s.pool.logins)
	s.opts.Timeout = cmp.Or(max(opts.Timeout, 0), defaultTimeout)
	s.opts.Concurrency = cmp.Or(max(opts.Concurrency, 0), defaultConcurrency)
	if opts.Transport == nil {
		s.opts.Transport = s.pool.standard
	}
	if opts.Wrap == nil {
		s.opts.Wrap = func(t http.RoundTripper) http.RoundTripper { return t }
	}
	s.base = s.pool.sockets.Over(s.opts.Transport, s.opts.Wrap)
	r := &Resolver{shared: s, skip: isNodeLocal}
	return r.With(View{Chain: chain, Skip: opts.Skip, PlainHTTP: opts.PlainHTTP, Hosts: opts.Hosts})
}

func isNodeLocal(registry string) bool {
	return registry == "ko.local" || registry == "dev.local" || registry == "kind.local"
}

// A View overrides settings for some calls. A zero field keeps the resolver's.
type View struct {
	// Chain takes the place of the resolver's. If the resolver looks up for a
	// workload and Chain for none, the view still looks up for that workload.
	Chain *keychain.Chain
	// Skip is like Options.Skip.
	Skip func(registry string) bool
	// PlainHTTP is like Options.PlainHTTP. A list that is empty but not nil allows no host.
	PlainHTTP []string
	// Hosts is like Options.Hosts. Keep a Config for as long as it holds, since the
	// tokens of the hosts that it names belong to it. For no
	// mirrors at all, give what hosts.New returns for no registries.
	Hosts *hosts.Config
	// Connection is one object's own CA, client certificate and proxy. One that is empty but not nil stands for none.
	Connection *Connection
}

// With returns a view that has other settings, for a controller whose configuration
// changes while it runs. It does no I/O, and is cheap enough for each call. The
// view shares the resolver's connections, and the tokens of each host whose settings are the same.
func (r *Resolver) With(v View) *Resolver {
	view := *r
	if v.Chain != nil {
		if v.Chain.Workload().IsZero() && r.workload != "" {
			v.Chain = v.Chain.For(r.chain.Workload())
		}
		w := v.Chain.Workload()
		view.chain, view.workload, view.tenant = v.Chain, w.Key(), w.Namespace
	}
	if v.Skip != nil {
		view.skip = v.Skip
	}
	if v.PlainHTTP != nil {
		view.plainHTTP, view.invalid = parsePlainRules(v.PlainHTTP)
	}
	if v.Connection != nil {
		view.connection = v.Connection.own()
	}
	if v.Hosts != nil {
		view.routes = (*route.Table)(v.Hosts)
	}
	return &view
}

// For returns a view that looks up for w. It does no I/O, and shares the
// resolver's connections and caches. If w has no Namespace, its lookups are InvalidConfig.
func (r *Resolver) For(w keychain.Workload) *Resolver { return r.With(View{Chain: r.chain.For(w)}) }

// withTimeout returns the context of one call, which has a deadline.
func (r *Resolver) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, r.opts.Timeout)
}

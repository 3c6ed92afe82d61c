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
	"net/http"
	"runtime"
	"slices"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/hosts"
	"github.com/ctxchain/ctxchain/resolve/internal/auth"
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
	// variables, and closing the chain releases its idle connections.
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
	// PlainHTTP lists the hosts, as host or host:port, that may be reached without
	// TLS. Loopback addresses need not be listed, except for a workload's lookups.
	PlainHTTP []string
	// Timeout limits a call whose ctx has no deadline. The default is 30s. It does
	// not cover sending or receiving a blob, and a registry gets at least 30
	// minutes to commit or mount one.
	Timeout time.Duration
	// Concurrency is how many images DigestAll looks up at once in each registry. The default is 4.
	Concurrency int
}

// A Resolver talks to registries. It is safe for concurrent use. Make one and
// keep it: it holds connections, challenges and tokens.
type Resolver struct {
	*shared
	chain    *keychain.Chain
	workload string // the Key of the chain's workload
}

// shared is what a resolver shares with its views. Its tables are bounded and
// safe for concurrent use; nothing else in it changes.
type shared struct {
	opts           Options
	manifestHeader http.Header // of Digest's requests; the layers copy it
	routes         *route.Table
	transports     *transportSet
	auth           *auth.Cache
	references     bounded.Map[string, *reference]
	hosts          bounded.Map[hostKey, *host]
	hung           bounded.Map[hungKey, *hung]
	traces         bounded.Map[traceKey, lastTrace]
	uploads        bounded.Map[uploadKey, upload]
}

// New returns a Resolver that takes its credentials from chain, which may be a
// view. With a nil chain it is anonymous. It does no I/O.
func New(chain *keychain.Chain, opts Options) *Resolver {
	if chain == nil {
		chain = keychain.New(keychain.Options{})
	}
	s := &shared{opts: opts, routes: (*route.Table)(opts.Hosts), transports: newTransportSet(opts), auth: auth.NewCache()}
	s.manifestHeader = http.Header{"Accept": {acceptManifests}, "User-Agent": {cmp.Or(opts.UserAgent, defaultUserAgent)}}
	s.references.Limit = maxReferences
	s.opts.Timeout = cmp.Or(max(opts.Timeout, 0), defaultTimeout)
	s.opts.Concurrency = cmp.Or(max(opts.Concurrency, 0), defaultConcurrency)
	s.opts.PlainHTTP = slices.Clone(opts.PlainHTTP)
	for i, host := range s.opts.PlainHTTP {
		s.opts.PlainHTTP[i] = regname.Host(host)
	}
	if opts.Skip == nil {
		s.opts.Skip = isNodeLocal
	}
	if opts.Transport == nil || opts.Hosts != nil {
		// A chain may outlive many resolvers, and must not collect their transports.
		runtime.AddCleanup(s, func(stop func()) { stop() }, chain.AfterClose(s.transports.closeIdleConnections))
	}
	return &Resolver{shared: s, chain: chain, workload: chain.Workload().Key()}
}

// For returns a view that looks up for w. It does no I/O, and shares the
// resolver's connections and caches.
func (r *Resolver) For(w keychain.Workload) *Resolver {
	return &Resolver{shared: r.shared, chain: r.chain.For(w), workload: w.Key()}
}

func isNodeLocal(registry string) bool {
	return registry == "ko.local" || registry == "dev.local" || registry == "kind.local"
}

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
	"io"
	"net/http"
	"runtime"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/internal/seam"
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

// A chainLink is what a resolver uses of its chain beyond the public API. See keychain/link.go.
type chainLink interface {
	Admit(registry authn.Resource) *keychain.Error
	Lends(seam.Access) bool
	Observer() func(keychain.Event)
	Shared(create func() io.Closer) io.Closer
	Search(context.Context, authn.Resource, seam.Access, keychain.Trace, func(context.Context, keychain.Credential) seam.Outcome) (keychain.Trace, *keychain.Error)
}

func linkTo(chain *keychain.Chain) chainLink { return chain.Link(seam.Key{}) }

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
// keep it: it holds challenges and tokens. All the resolvers of one chain share
// their connections, so one that is made for a single call leaks none.
type Resolver struct {
	*shared
	chain     *keychain.Chain
	workload  string                      // the Key of the chain's workload
	tenant    string                      // its namespace, against which what it caches counts
	skip      *func(registry string) bool // a pointer, so that a Resolver stays comparable
	plainHTTP hostList
	routes    *route.Table
}

// shared is what a resolver shares with its views. Its tables are bounded and
// safe for concurrent use; nothing else in it changes.
type shared struct {
	userAgent      string
	timeout        time.Duration
	concurrency    int
	manifestHeader http.Header // of Digest's requests; the layers copy it
	transports     transportSet
	auth           *auth.Cache
	flights        flightSet
	references     bounded.Map[string, *reference]
	hosts          bounded.Map[hostKey, *host]
	hung           bounded.Map[hungKey, *hung]
	pauses         bounded.Map[pauseKey, pause]
	traces         bounded.Map[traceKey, lastTrace]
	uploads        bounded.Map[uploadKey, upload]
}

// New returns a Resolver that takes its credentials from chain, which may be a
// view. With a nil chain it is anonymous. It does no I/O.
func New(chain *keychain.Chain, opts Options) *Resolver {
	s := &shared{
		userAgent:      opts.UserAgent,
		timeout:        cmp.Or(max(opts.Timeout, 0), defaultTimeout),
		concurrency:    cmp.Or(max(opts.Concurrency, 0), defaultConcurrency),
		manifestHeader: http.Header{"Accept": {acceptManifests}, "User-Agent": {cmp.Or(opts.UserAgent, defaultUserAgent)}},
	}
	if chain == nil {
		chain = keychain.New(keychain.Options{})
		runtime.AddCleanup(s, func(own *keychain.Chain) { _ = own.Close() }, chain) // it has no fetch to wait for
	}
	s.transports, s.references.Limit = newTransportSet(chain, opts), maxReferences
	s.auth = auth.NewCache(s.transports.pool.logins)
	r := &Resolver{shared: s, skip: ptr.To(isNodeLocal)}
	return r.With(View{Chain: chain, Skip: opts.Skip, PlainHTTP: opts.PlainHTTP, Hosts: opts.Hosts})
}

func isNodeLocal(registry string) bool {
	return registry == "ko.local" || registry == "dev.local" || registry == "kind.local"
}

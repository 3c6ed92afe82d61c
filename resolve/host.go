package resolve

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/auth"
	"github.com/ctxchain/ctxchain/resolve/internal/connection"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
	"github.com/ctxchain/ctxchain/resolve/internal/redirect"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// A host is the state that the layers keep about one server between calls. Each
// part is safe for concurrent use.
type host struct {
	name       name.Registry
	guards     guard.Policy
	auth       auth.Registry
	connection connection.Transport
	identified bool                      // it is sent a header or a client certificate of the process's
	invalid    *keychain.Error           // why its settings cannot be used
	lastPaused atomic.Pointer[time.Time] // when it last sent a Retry-After
}

// A hostKey keeps workloads apart from the process, since they may not use plain
// HTTP on loopback, nor read every server's text, nor always use its identity.
type hostKey struct {
	name, root  string
	settings    *route.Settings
	plainHTTP   hostList
	blocks      *route.Table // nil unless it blocks anything
	mirror      bool
	forWorkload bool
	lends       bool
}

// host returns the state of an endpoint's server.
func (r *Resolver) host(e route.Endpoint, access seam.Access) *host {
	key := hostKey{
		name: e.Host, root: e.Root, settings: e.Settings, plainHTTP: r.plainHTTP, mirror: e.Mirror, forWorkload: r.workload != "",
		lends: hasIdentity(e.Settings) && linkTo(r.chain).Lends(access),
	}
	if r.routes.Blocks() {
		key.blocks = r.routes
	}
	return r.hosts.Ensure(key, bounded.Charge{Owner: r.tenant, Bytes: len(e.Host)}, func() *host { return r.newHost(key) })
}

func hasIdentity(s *route.Settings) bool { return s.ClientCertificate != nil || len(s.Header) > 0 }

func (r *Resolver) newHost(key hostKey) *host {
	settings, listed := key.settings, key.plainHTTP
	allowsPlain := func(name string) bool {
		if settings.Scheme != route.SchemeDefault && regname.Host(name) == regname.Host(key.name) {
			return settings.Scheme != route.HTTPSOnly || listed.has(name)
		}
		return listed.has(name) || (!key.forWorkload && guard.IsLoopback(name))
	}
	h := new(host)
	h.name, _ = name.NewRegistry(key.name) // it is needed only for a mirror, which package hosts has checked
	h.guards = guard.Policy{
		Registry: key.name, Mirror: key.mirror, AllowsPlain: allowsPlain, BlockedBy: key.blocks.BlockedBy,
		AllowPlainRealm: settings.AllowPlainRealm, AllowPrivateRealm: settings.AllowPrivateRealm, AllowPrivateRedirect: settings.AllowPrivateRedirect,
	}
	h.auth.Cache, h.auth.Guards, h.auth.PingPath = r.auth, &h.guards, key.root+"/"

	c := &h.connection
	c.AllowPlain, c.OnlyPlain = allowsPlain(key.name), settings.Scheme == route.HTTPOnly
	c.Base = r.transports.base
	if c.Next, h.invalid = r.transports.get(settings, false); h.invalid != nil || !key.lends {
		return h
	}
	h.identified = true
	c.Identified, h.invalid = r.transports.get(settings, true)
	c.Header = settings.Header
	for _, values := range settings.Header {
		h.auth.Secrets = append(h.auth.Secrets, values...)
	}
	return h
}

// lowerLayers returns the layers below auth, which repeat requests as repeats says.
func (r *Resolver) lowerLayers(h *host, repeats retry.Transport) http.RoundTripper {
	repeats.Next = &h.connection
	if observe := linkTo(r.chain).Observer(); observe != nil {
		repeats.Next = &observedTransport{repeats.Next, observe, h.guards.Mirror}
	}
	return &redirect.Transport{Guards: &h.guards, Next: &repeats}
}

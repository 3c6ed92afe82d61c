package resolve

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/auth"
	"github.com/ctxchain/ctxchain/resolve/internal/connection"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// A host is the state that the layers keep about one server between calls. Each
// part is safe for concurrent use.
type host struct {
	name       name.Registry
	guards     guard.Policy
	auth       auth.Registry
	connection connection.Transport
	invalid    *keychain.Error // why its settings cannot be used
	via        string          // names the proxy of a Connection, if it is reached through one
	hasPaused  atomic.Bool     // it has ever sent a Retry-After, so a pause is worth the hash of its key
}

// A hostKey keeps workloads apart from the process, since they may not use plain
// HTTP on loopback, nor read every server's text, nor always use its identity.
type hostKey struct {
	name, root  string
	settings    *route.Settings
	plainHTTP   plainRules
	blocks      *route.Table // nil unless it blocks anything
	mirror      bool
	forWorkload bool
	lends       bool
	// With a Connection, each workload has the state to itself.
	connection [sha256.Size]byte
	workload   string
}

// host returns the state of an endpoint's server.
func (r *Resolver) host(e route.Endpoint, access seam.Access) *host {
	key := hostKey{
		name: e.Host, root: e.Root, settings: e.Settings, plainHTTP: r.plainHTTP, mirror: e.Mirror, forWorkload: r.workload != "",
		lends: hasIdentity(e.Settings) && r.lends(e, access),
	}
	if r.routes.Blocks() {
		key.blocks = r.routes
	}
	own, size := r.connectionFor(e), len(e.Host)
	if own != nil {
		key.connection, key.workload, size = own.id, r.workload, size+own.size()
	}
	return r.hosts.Ensure(key, bounded.Charge{Owner: r.tenant, Bytes: size}, func() *host { return r.newHost(key, own) })
}

// connectionFor returns the view's Connection, unless the endpoint is the operator's mirror.
func (r *Resolver) connectionFor(e route.Endpoint) *ownConnection {
	if e.Mirror {
		return nil
	}
	return r.connection
}

// lends reports whether the process's own identities may be sent to an endpoint.
func (r *Resolver) lends(e route.Endpoint, access seam.Access) bool {
	return r.chain.Link(seam.Key{}).Lends(seam.Search{Access: access, OwnConnection: r.connectionFor(e) != nil})
}

// hasIdentity leaves out a login, which the chain lends or withholds.
func hasIdentity(s *route.Settings) bool { return s.ClientCertificates != nil || len(s.Header) > 0 }

func (r *Resolver) newHost(key hostKey, own *ownConnection) *host {
	settings, listed := key.settings, key.plainHTTP
	allowsPlain := func(name string) bool {
		if settings.Scheme != route.SchemeDefault && regname.Host(name) == regname.Host(key.name) {
			return settings.Scheme != route.HTTPSOnly || listed.names(name)
		}
		return listed.names(name) || (!key.forWorkload && guard.IsLoopback(name))
	}
	h := new(host)
	h.name, _ = name.NewRegistry(key.name) // it is needed only for a mirror, which package hosts has checked
	h.guards = guard.Policy{
		Registry: key.name, Mirror: key.mirror, AllowsPlain: allowsPlain, BlockedBy: key.blocks.BlockedBy,
		AllowPlainRealm: settings.AllowPlainRealm, AllowPrivateRealm: settings.AllowPrivateRealm, AllowPrivateRedirect: settings.AllowPrivateRedirect,
	}
	h.auth = auth.Registry{ID: rand.Text(), Cache: r.auth, Guards: &h.guards, PingPath: key.root + "/"}

	c := &h.connection
	c.AllowPlain, c.OnlyPlain = allowsPlain(key.name), settings.Scheme == route.HTTPOnly
	if !c.AllowPlain && listed.covers(key.name) {
		c.AllowPlain, c.PlainGuard = true, guard.ByPattern()
	}
	way := way{settings: settings, own: own, forWorkload: key.forWorkload}
	c.Base = r.opts.Transport
	if own != nil {
		if h.invalid = h.connect(&way); h.invalid != nil {
			return h
		}
	}
	c.Next, h.invalid = r.transportFor(way)
	if h.invalid != nil || !key.lends {
		return h
	}
	way.identified = true
	c.Identified, h.invalid = r.transportFor(way)
	c.Header = settings.Header
	for _, values := range settings.Header {
		h.auth.Secrets = append(h.auth.Secrets, values...)
	}
	return h
}

// connect checks a way's Connection, and fills in what follows from it.
func (h *host) connect(w *way) (failure *keychain.Error) {
	if w.certificates, failure = w.own.check(); failure != nil || w.own.Proxy == nil {
		return failure
	}
	proxy := w.own.Proxy
	h.connection.Base, h.via = &http.Transport{Proxy: http.ProxyURL(proxy)}, fmt.Sprintf(" via %x", w.own.id)
	if password, _ := proxy.User.Password(); password != "" {
		h.auth.Secrets = append(h.auth.Secrets, password)
	}
	if w.forWorkload {
		w.toProxy, failure = h.guards.Proxy(proxy)
	}
	return failure
}

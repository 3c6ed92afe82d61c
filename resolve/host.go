package resolve

import (
	"crypto/rand"
	"slices"
	"strings"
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
	hasPaused  atomic.Bool     // it has ever sent a Retry-After, so a pause is worth the hash of its key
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
		lends: hasIdentity(e.Settings) && r.chain.Link(seam.Key{}).Lends(access),
	}
	if r.routes.Blocks() {
		key.blocks = r.routes
	}
	return r.hosts.Ensure(key, bounded.Charge{Owner: r.tenant, Bytes: len(e.Host)}, func() *host { return r.newHost(key) })
}

// hasIdentity leaves out a login, which the chain lends or withholds.
func hasIdentity(s *route.Settings) bool { return s.ClientCertificates != nil || len(s.Header) > 0 }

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
	h.auth = auth.Registry{ID: rand.Text(), Cache: r.auth, Guards: &h.guards, PingPath: key.root + "/"}

	c := &h.connection
	c.AllowPlain, c.OnlyPlain = allowsPlain(key.name), settings.Scheme == route.HTTPOnly
	c.Base = r.opts.Transport
	c.Next, h.invalid = r.transportFor(settings, false)
	if h.invalid != nil || !key.lends {
		return h
	}
	c.Identified, h.invalid = r.transportFor(settings, true)
	c.Header = settings.Header
	for _, values := range settings.Header {
		h.auth.Secrets = append(h.auth.Secrets, values...)
	}
	return h
}

// A hostList is a set of hosts in one string, so that equal sets make equal keys.
type hostList string

func newHostList(hosts []string) hostList {
	names := make([]string, len(hosts))
	for i, host := range hosts {
		names[i] = "\x00" + regname.Host(host) + "\x00"
	}
	slices.Sort(names)
	return hostList(strings.Join(slices.Compact(names), ""))
}

func (l hostList) has(host string) bool {
	return host != "" && strings.Contains(string(l), "\x00"+regname.Host(host)+"\x00")
}

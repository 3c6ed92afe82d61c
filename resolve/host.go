package resolve

import (
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/regname"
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
	invalid    *keychain.Error           // why its settings cannot be used
	lastPaused atomic.Pointer[time.Time] // when it last sent a Retry-After
}

// A hostKey keeps workloads apart from the process, since they may not use plain
// HTTP on loopback, nor read every server's text, nor always use its identity.
type hostKey struct {
	name, root  string
	settings    *route.Settings
	plainHTTP   hostList
	mirror      bool
	forWorkload bool
	isolated    bool
}

// host returns the state of an endpoint's server.
func (r *Resolver) host(e route.Endpoint) *host {
	key := hostKey{e.Host, e.Root, e.Settings, r.plainHTTP, e.Mirror, r.workload != "", chainAccess.Isolated(r.chain)}
	return r.hosts.Ensure(key, bounded.Charge{Owner: r.tenant, Bytes: len(e.Host)}, func() *host { return r.newHost(key) })
}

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
		Registry: key.name, Mirror: key.mirror, AllowsPlain: allowsPlain,
		AllowPlainRealm: settings.AllowPlainRealm, AllowPrivateRealm: settings.AllowPrivateRealm, AllowPrivateRedirect: settings.AllowPrivateRedirect,
	}
	h.auth.Cache, h.auth.Guards, h.auth.PingPath = r.auth, &h.guards, key.root+"/"

	c := &h.connection
	c.AllowPlain, c.OnlyPlain = allowsPlain(key.name), settings.Scheme == route.HTTPOnly
	if c.Next, h.invalid = r.transports.get(settings, false); h.invalid != nil || key.isolated {
		return h
	}
	c.Identified, h.invalid = r.transports.get(settings, true)
	c.Header = settings.Header
	for _, values := range settings.Header {
		h.auth.Secrets = append(h.auth.Secrets, values...)
	}
	return h
}

// lowerLayers are the layers below auth, which all of one call's clients at one host share.
type lowerLayers struct {
	redirect.Transport
	retry retry.Transport
}

func (r *Resolver) lowerLayers(h *host, schedule retry.Schedule) *lowerLayers {
	l := &lowerLayers{retry: retry.Transport{Schedule: schedule, Next: &h.connection}}
	if observe := chainAccess.Observer(r.chain); observe != nil {
		l.retry.Next = &observedTransport{l.retry.Next, observe, h.guards.Mirror}
	}
	l.Guards, l.Next = &h.guards, &l.retry
	return l
}

package resolve

import (
	"net/http"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"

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
	invalid    *keychain.Error // why its settings cannot be used
}

// A hostKey keeps workloads apart from the process, since they may not use plain
// HTTP on loopback, nor read every server's text, nor always use its identity.
type hostKey struct {
	name, root  string
	settings    *route.Settings
	mirror      bool
	forWorkload bool
}

// host returns the state of an endpoint's server.
func (r *Resolver) host(e route.Endpoint) *host {
	key := hostKey{e.Host, e.Root, e.Settings, e.Mirror, r.workload != ""}
	return r.hosts.Ensure(key, func() *host { return r.newHost(key) })
}

func (r *Resolver) newHost(key hostKey) *host {
	settings, listed := key.settings, r.opts.PlainHTTP
	allowsPlain := func(name string) bool {
		if settings.Scheme != route.SchemeDefault && regname.Host(name) == regname.Host(key.name) {
			return settings.Scheme != route.HTTPSOnly || slices.Contains(listed, regname.Host(name))
		}
		return slices.Contains(listed, regname.Host(name)) || (!key.forWorkload && guard.IsLoopback(name))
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
	if c.Next, h.invalid = r.transports.get(settings, false); h.invalid != nil || r.chain.Isolated() {
		return h
	}
	c.Identified, h.invalid = r.transports.get(settings, true)
	c.Header = settings.Header
	for _, values := range settings.Header {
		h.auth.Secrets = append(h.auth.Secrets, values...)
	}
	return h
}

// layersBelowAuth returns the layers that all of one call's clients share.
func (h *host) layersBelowAuth(schedule retry.Schedule) http.RoundTripper {
	return &redirect.Transport{Guards: &h.guards, Next: &retry.Transport{Schedule: schedule, Next: &h.connection}}
}

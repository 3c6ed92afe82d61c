package resolve

import (
	"slices"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/resolve/internal/auth"
	"github.com/ctxchain/ctxchain/resolve/internal/connection"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
)

// A host is the state that the layers keep about one server between calls. Each
// part is safe for concurrent use.
type host struct {
	guards     guard.Policy
	auth       auth.Registry
	connection connection.Transport
}

// A hostKey keeps workloads apart from the process, since they may not use plain
// HTTP on loopback, nor read every server's text.
type hostKey struct {
	name        string
	forWorkload bool
}

// host returns the state of the server with this name, which may have a port.
func (r *Resolver) host(name string) *host {
	key := hostKey{name, r.workload != ""}
	return r.hosts.Ensure(key, func() *host {
		listed := r.opts.PlainHTTP
		allowsPlain := func(name string) bool {
			return slices.Contains(listed, regname.Host(name)) || (!key.forWorkload && guard.IsLoopback(name))
		}
		h := new(host)
		h.guards = guard.Policy{Registry: name, AllowsPlain: allowsPlain}
		h.auth.Cache, h.auth.Guards, h.auth.PingPath = r.auth, &h.guards, "/v2/"
		h.connection.Next, h.connection.AllowPlain = r.transport, allowsPlain(name)
		return h
	})
}

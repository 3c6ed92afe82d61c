package resolve

import (
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/hosts"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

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
	// connections and tokens of the hosts that it names belong to it. For no
	// mirrors at all, give what hosts.New returns for no registries.
	Hosts *hosts.Config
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
		view.useChain(v.Chain)
	}
	if v.Skip != nil {
		view.skip = ptr.To(v.Skip)
	}
	if v.PlainHTTP != nil {
		view.plainHTTP = newHostList(v.PlainHTTP)
	}
	if v.Hosts != nil {
		view.routes = (*route.Table)(v.Hosts)
	}
	return &view
}

// For returns a view that looks up for w. It does no I/O, and shares the
// resolver's connections and caches. If w has no Namespace, its lookups are InvalidConfig.
func (r *Resolver) For(w keychain.Workload) *Resolver {
	view := *r
	view.useChain(r.chain.For(w))
	return &view
}

func (r *Resolver) useChain(chain *keychain.Chain) {
	w := chain.Workload()
	r.chain, r.workload, r.tenant = chain, w.Key(), w.Namespace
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

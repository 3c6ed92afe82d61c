package resolve

import (
	"cmp"
	"context"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
	"unique"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/auth"
	"github.com/ctxchain/ctxchain/resolve/internal/connection"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// maxClones is how many transports with settings of their own a pool keeps.
const maxClones = 1024

// A pool holds what all the resolvers of one chain share: connections, refresh tokens and what is
// known about each server's load. It has a transport for each set of TLS settings, since a
// connection must never serve a request that it was not made for. It is safe for concurrent use.
type pool struct {
	standard *http.Transport // for resolvers that were given none
	clones   bounded.Map[transportKey, *http.Transport]
	sockets  *connection.Sockets
	logins   *auth.Logins
	load     *retry.Hosts
}

// A transportKey says how a clone differs from its base. Hosts with equal settings share one, and its pool of roots.
type transportKey struct {
	base        *http.Transport
	extraCAs    unique.Handle[string]
	skipVerify  bool
	dialTimeout time.Duration
	identity    *route.Settings // whose client certificate it presents, if any
}

func newPool(life context.Context) io.Closer {
	p := &pool{standard: netfault.NewTransport(), sockets: connection.NewSockets(), logins: auth.NewLogins(life), load: retry.NewHosts()}
	p.clones.Limit, p.clones.Evicted = maxClones, (*http.Transport).CloseIdleConnections
	return p
}

// Close is called when the chain is closed.
func (p *pool) Close() error {
	for _, t := range append(p.clones.Values(), p.standard) {
		t.CloseIdleConnections()
	}
	p.sockets.CloseIdle()
	return nil
}

// transportFor returns the transport for a host's settings, with or without its client certificate.
func (s *shared) transportFor(settings *route.Settings, identified bool) (http.RoundTripper, *keychain.Error) {
	t, canClone := s.opts.Transport.(*http.Transport)
	canClone = canClone && connection.CanChangeTLS(t)
	identified = identified && settings.ClientCertificates != nil
	differs := settings.SkipVerify || settings.ExtraCAs != nil
	switch {
	case (identified || differs) && !canClone:
		return nil, &keychain.Error{
			Reason:  keychain.InvalidConfig,
			Message: "the host has TLS settings of its own, which cannot be applied to resolve.Options.Transport",
			Hint:    "make that an *http.Transport with no TLS dialer, and use Options.Wrap for tracing",
		}
	case !canClone, !identified && !differs && settings.DialTimeout == 0:
		return s.base, nil
	}
	var extraCAs strings.Builder
	for _, text := range settings.ExtraCAs {
		extraCAs.WriteString(text.Value() + "\n")
	}
	t = s.pool.clone(transportKey{base: t, extraCAs: unique.Make(extraCAs.String()), skipVerify: settings.SkipVerify, dialTimeout: settings.DialTimeout})
	if identified {
		t = s.pool.clone(transportKey{base: t, extraCAs: unique.Make(""), identity: settings})
	}
	return s.pool.sockets.Over(t, s.opts.Wrap), nil
}

func (p *pool) clone(key transportKey) *http.Transport {
	return p.clones.Ensure(key, bounded.Charge{}, key.build)
}

func (key transportKey) build() *http.Transport {
	t := connection.Clone(key.base)
	config := t.TLSClientConfig
	if extraCAs := key.extraCAs.Value(); extraCAs != "" {
		system, _ := x509.SystemCertPool() // a machine with no roots of its own can still trust these
		config.RootCAs = cmp.Or(config.RootCAs, system, x509.NewCertPool()).Clone()
		config.RootCAs.AppendCertsFromPEM([]byte(extraCAs))
	}
	config.InsecureSkipVerify = config.InsecureSkipVerify || key.skipVerify
	if key.identity != nil {
		config.GetClientCertificate = key.identity.ClientCertificate
	}
	if dial := t.DialContext; key.dialTimeout > 0 && t.Dial == nil { //nolint:staticcheck // a caller's old dialer must not be bypassed
		if dial == nil {
			dial = new(net.Dialer).DialContext
		}
		t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, key.dialTimeout)
			defer cancel()
			return dial(ctx, network, address)
		}
	}
	return t
}

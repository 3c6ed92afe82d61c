package resolve

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/auth"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// maxClones is how many transports with settings of their own a pool keeps.
const maxClones = 1024

// A pool holds the connections and refresh tokens of all the resolvers of one chain. It has a
// transport for each set of TLS settings, since a connection must never serve a
// request that it was not made for. It is safe for concurrent use.
type pool struct {
	standard *http.Transport // for resolvers that were given none
	clones   bounded.Map[transportKey, *http.Transport]
	logins   *auth.Logins
}

type transportKey struct {
	base       *http.Transport
	settings   *route.Settings
	identified bool // it presents the client certificate
}

func poolOf(chain *keychain.Chain) *pool {
	return linkTo(chain).Shared(func() io.Closer {
		p := &pool{standard: netfault.NewTransport(), logins: auth.NewLogins()}
		p.clones.Limit, p.clones.Evicted = maxClones, (*http.Transport).CloseIdleConnections
		return p
	}).(*pool)
}

// A transportSet gives one resolver its transports. It is never changed.
type transportSet struct {
	pool    *pool
	base    http.RoundTripper
	wrapped http.RoundTripper // base inside wrap
	wrap    func(http.RoundTripper) http.RoundTripper
}

func newTransportSet(chain *keychain.Chain, opts Options) transportSet {
	s := transportSet{pool: poolOf(chain), base: opts.Transport, wrap: opts.Wrap}
	if s.base == nil {
		s.base = s.pool.standard
	}
	if s.wrap == nil {
		s.wrap = func(t http.RoundTripper) http.RoundTripper { return t }
	}
	s.wrapped = showingAlerts(s.base, s.wrap)
	return s
}

// get returns the transport for a host's settings, with or without its client certificate.
func (s *transportSet) get(settings *route.Settings, identified bool) (http.RoundTripper, *keychain.Error) {
	base, canClone := clonable(s.base)
	key := transportKey{base, settings, identified && settings.ClientCertificate != nil}
	needsTLS := key.identified || settings.SkipVerify || settings.RootCAs != nil
	switch {
	case needsTLS && !canClone:
		return nil, &keychain.Error{
			Reason:  keychain.InvalidConfig,
			Message: "the host has TLS settings of its own, which cannot be applied to resolve.Options.Transport",
			Hint:    "make that an *http.Transport with no TLS dialer, and use Options.Wrap for tracing",
		}
	case !canClone, !needsTLS && settings.DialTimeout == 0:
		return s.wrapped, nil
	}
	clone := s.pool.clones.Ensure(key, bounded.Charge{}, func() *http.Transport { return cloneFor(key) })
	return showingAlerts(clone, s.wrap), nil
}

// clonable reports whether t is an *http.Transport whose TLS can be changed in a clone.
func clonable(t http.RoundTripper) (*http.Transport, bool) {
	standard, ok := t.(*http.Transport)
	return standard, ok && standard.DialTLSContext == nil && standard.DialTLS == nil //nolint:staticcheck // the old field still takes effect
}

func cloneFor(key transportKey) *http.Transport {
	t, settings := key.base.Clone(), key.settings
	if t.TLSClientConfig == nil {
		t.TLSClientConfig = &tls.Config{}
	}
	config := t.TLSClientConfig
	// The clone must share neither TLS sessions nor HTTP/2 connections with base.
	config.ClientSessionCache = nil
	if slices.Contains(config.NextProtos, "h2") {
		t.TLSNextProto, t.ForceAttemptHTTP2 = nil, true
	}

	if config.RootCAs == nil {
		config.RootCAs = settings.RootCAs
	} else {
		config.RootCAs = config.RootCAs.Clone()
		for _, ca := range settings.ExtraCAs {
			config.RootCAs.AddCert(ca)
		}
	}
	config.InsecureSkipVerify = config.InsecureSkipVerify || settings.SkipVerify
	if key.identified {
		config.GetClientCertificate = settings.ClientCertificate
	}
	if dial := t.DialContext; settings.DialTimeout > 0 && t.Dial == nil { //nolint:staticcheck // a caller's old dialer must not be bypassed
		if dial == nil {
			dial = new(net.Dialer).DialContext
		}
		t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, settings.DialTimeout)
			defer cancel()
			return dial(ctx, network, address)
		}
	}
	return t
}

// Close is called when the chain is closed.
func (p *pool) Close() error {
	p.logins.Close()
	p.standard.CloseIdleConnections()
	for t := range p.clones.Values {
		t.CloseIdleConnections()
	}
	return nil
}

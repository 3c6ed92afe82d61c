package resolve

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// A transportSet holds a transport for each set of TLS settings, since a
// connection must never serve a request that it was not made for. The
// configuration bounds its size.
type transportSet struct {
	base    http.RoundTripper
	wrapped http.RoundTripper // base inside wrap
	wrap    func(http.RoundTripper) http.RoundTripper

	mu     sync.Mutex // guards the fields below
	clones map[transportKey]http.RoundTripper
	own    []*http.Transport // those that are ours to close
}

type transportKey struct {
	settings   *route.Settings
	identified bool // it presents the client certificate
}

func newTransportSet(opts Options) *transportSet {
	s := &transportSet{base: opts.Transport, wrap: opts.Wrap}
	if s.base == nil {
		own := netfault.NewTransport()
		s.base, s.own = own, []*http.Transport{own}
	}
	if s.wrap == nil {
		s.wrap = func(t http.RoundTripper) http.RoundTripper { return t }
	}
	s.wrapped = s.wrap(s.base)
	return s
}

// get returns the transport for a host's settings, with or without its client certificate.
func (s *transportSet) get(settings *route.Settings, identified bool) (http.RoundTripper, *keychain.Error) {
	key := transportKey{settings, identified && settings.ClientCertificate != nil}
	needsTLS := key.identified || settings.SkipVerify || settings.RootCAs != nil
	base, ok := s.base.(*http.Transport)
	switch canClone := ok && base.DialTLSContext == nil && base.DialTLS == nil; { //nolint:staticcheck // the old field still takes effect
	case needsTLS && !canClone:
		return nil, &keychain.Error{
			Reason:  keychain.InvalidConfig,
			Message: "the host has TLS settings of its own, which cannot be applied to resolve.Options.Transport",
			Hint:    "make that an *http.Transport with no TLS dialer, and use Options.Wrap for tracing",
		}
	case !canClone, !needsTLS && settings.DialTimeout == 0:
		return s.wrapped, nil
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.clones[key] == nil {
		if s.clones == nil {
			s.clones = map[transportKey]http.RoundTripper{}
		}
		clone := cloneWith(base, key)
		s.clones[key], s.own = s.wrap(clone), append(s.own, clone)
	}
	return s.clones[key], nil
}

func cloneWith(base *http.Transport, key transportKey) *http.Transport {
	t, settings := base.Clone(), key.settings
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

func (s *transportSet) closeIdleConnections() {
	s.mu.Lock()
	own := s.own
	s.mu.Unlock()
	for _, t := range own {
		t.CloseIdleConnections()
	}
}

package resolve

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/auth"
	"github.com/ctxchain/ctxchain/resolve/internal/replay"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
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

func newPool(life context.Context) io.Closer {
	p := &pool{standard: netfault.NewTransport(), logins: auth.NewLogins(life)}
	p.clones.Limit, p.clones.Evicted = maxClones, (*http.Transport).CloseIdleConnections
	return p
}

// Close is called when the chain is closed.
func (p *pool) Close() error {
	for _, t := range append(p.clones.Values(), p.standard) {
		t.CloseIdleConnections()
	}
	return nil
}

// transportFor returns the transport for a host's settings, with or without its client certificate.
func (s *shared) transportFor(settings *route.Settings, identified bool) (http.RoundTripper, *keychain.Error) {
	base, canClone := clonable(s.opts.Transport)
	key := transportKey{base, settings, identified && settings.ClientCertificates != nil}
	needsTLS := key.identified || settings.SkipVerify || settings.ExtraCAs != nil
	switch {
	case needsTLS && !canClone:
		return nil, &keychain.Error{
			Reason:  keychain.InvalidConfig,
			Message: "the host has TLS settings of its own, which cannot be applied to resolve.Options.Transport",
			Hint:    "make that an *http.Transport with no TLS dialer, and use Options.Wrap for tracing",
		}
	case !canClone, !needsTLS && settings.DialTimeout == 0:
		return s.base, nil
	}
	clone := s.pool.clones.Ensure(key, bounded.Charge{}, func() *http.Transport { return cloneFor(key) })
	return s.wrap(clone), nil
}

// clonable reports whether t is an *http.Transport whose TLS can be changed in a clone.
func clonable(t http.RoundTripper) (*http.Transport, bool) {
	standard, ok := t.(*http.Transport)
	return standard, ok && standard.DialTLSContext == nil && standard.DialTLS == nil //nolint:staticcheck // the old field still takes effect
}

func cloneFor(key transportKey) *http.Transport {
	t, settings := key.base.Clone(), key.settings
	config := cmp.Or(t.TLSClientConfig, new(tls.Config))
	t.TLSClientConfig = config
	// The clone must share neither TLS sessions nor HTTP/2 connections with base.
	config.ClientSessionCache = nil
	if slices.Contains(config.NextProtos, "h2") {
		t.TLSNextProto, t.ForceAttemptHTTP2 = nil, true
	}

	if settings.ExtraCAs != nil {
		system, _ := x509.SystemCertPool() // a machine with no roots of its own can still trust these
		config.RootCAs = cmp.Or(config.RootCAs, system, x509.NewCertPool()).Clone()
		for _, text := range settings.ExtraCAs {
			config.RootCAs.AppendCertsFromPEM([]byte(text.Value()))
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

// wrap returns t inside Options.Wrap, such that a server's refusal of the client
// certificate is reported as that.
//
// In TLS 1.3 the refusal arrives after the client has finished its handshake.
// HTTP/2 is writing by then, and often reports only that the connection has ended.
// HTTP/1.1 writes once and then reads the alert, so a read without a body is sent once more that way.
func (s *shared) wrap(t http.RoundTripper) http.RoundTripper {
	wrapped := s.opts.Wrap(t)
	standard, ok := clonable(t)
	if !ok {
		return wrapped
	}
	second := sync.OnceValue(func() http.RoundTripper { return s.opts.Wrap(onlyHTTP1(standard)) })
	return netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := wrapped.RoundTrip(req)
		mayHideAlert := err != nil && netfault.MayHideAlert(err) && req.URL.Scheme == "https"
		if mayHideAlert && verdict.IsRead(req) && !replay.HasBody(req) && req.Context().Err() == nil {
			return second().RoundTrip(req)
		}
		return resp, err
	})
}

// onlyHTTP1 returns a clone of t that speaks only HTTP/1.1 and keeps no connection.
func onlyHTTP1(t *http.Transport) *http.Transport {
	t = t.Clone()
	t.DisableKeepAlives, t.TLSNextProto, t.Protocols = true, nil, new(http.Protocols)
	t.Protocols.SetHTTP1(true)
	t.TLSClientConfig = cmp.Or(t.TLSClientConfig, new(tls.Config))
	t.TLSClientConfig.NextProtos = nil
	return t
}

package resolve

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/auth"
	"github.com/ctxchain/ctxchain/resolve/internal/connection"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// maxClones is how many transports with settings of their own a pool keeps.
const maxClones = 256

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
	extraCAs    [sha256.Size]byte
	skipVerify  bool
	dialTimeout time.Duration
	identity    string // names the client certificates of the host's settings, if it presents them
	connection  [sha256.Size]byte
	toProxy     guard.Referral
	forWorkload bool // it is set only with a connection
}

func newPool(life context.Context) io.Closer {
	p := &pool{standard: netfault.NewTransport(), sockets: connection.NewSockets(), logins: auth.NewLogins(life), load: retry.NewHosts()}
	p.clones.Limit, p.clones.Evicted = maxClones, p.sockets.Forget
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

// A way is all that decides by which transport a host is reached.
type way struct {
	settings   *route.Settings
	identified bool // it presents the client certificate of settings

	own          *ownConnection // nil if there is no Connection
	certificates []tls.Certificate
	toProxy      guard.Referral
	forWorkload  bool
}

// transportFor returns what carries the requests of one way. It holds no transport of the pool's, so that the pool's limit holds.
func (r *Resolver) transportFor(w way) (http.RoundTripper, *keychain.Error) {
	s, settings := r.shared, w.settings
	t, canClone := s.opts.Transport.(*http.Transport)
	canClone = canClone && connection.CanChangeTLS(t)
	w.identified = w.identified && settings.ClientCertificates != nil && w.certificates == nil
	differs := w.identified || w.own != nil || settings.SkipVerify || settings.ExtraCAs != nil
	switch {
	case differs && !canClone:
		return nil, &keychain.Error{
			Reason:  keychain.InvalidConfig,
			Message: "the host has TLS settings or a proxy of its own, which cannot be applied to resolve.Options.Transport",
			Hint:    "make that an *http.Transport with no TLS dialer, and use Options.Wrap for tracing",
		}
	case !canClone, !differs && settings.DialTimeout == 0:
		return s.base, nil
	}
	key, charge := transportKey{base: t, extraCAs: sha256.Sum256(w.extraCAs()), skipVerify: settings.SkipVerify, dialTimeout: settings.DialTimeout}, bounded.Charge{}
	if w.identified {
		key.identity = settings.ClientName
	}
	if w.own != nil {
		key.connection, key.toProxy, key.forWorkload, charge = w.own.id, w.toProxy, w.forWorkload, bounded.Charge{Owner: r.tenant, Bytes: w.own.size()}
	}
	return netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		clone := s.pool.clones.Ensure(key, charge, func() *http.Transport { return w.clone(t) })
		return s.carriers.Ensure(clone, charge, func() http.RoundTripper { return s.pool.sockets.Over(clone, s.opts.Wrap) }).RoundTrip(req)
	}), nil
}

func (w way) extraCAs() (text []byte) {
	for _, ca := range w.settings.ExtraCAs {
		text = append(append(text, ca.Value()...), '\n')
	}
	if w.own != nil {
		text = append(text, textfile.Decode(w.own.CA)...)
	}
	return text
}

func (w way) clone(base *http.Transport) *http.Transport {
	t := connection.Clone(base)
	config := t.TLSClientConfig
	if extraCAs := w.extraCAs(); len(extraCAs) > 0 {
		if config.RootCAs != nil {
			config.RootCAs = config.RootCAs.Clone()
		} else if config.RootCAs, _ = x509.SystemCertPool(); config.RootCAs == nil { // a machine with no roots of its own can still trust these
			config.RootCAs = x509.NewCertPool()
		}
		config.RootCAs.AppendCertsFromPEM(extraCAs)
	}
	config.InsecureSkipVerify = config.InsecureSkipVerify || w.settings.SkipVerify
	if limit, dial := w.settings.DialTimeout, dialerOf(t); limit > 0 {
		t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, limit)
			defer cancel()
			return dial(ctx, network, address)
		}
	}
	if w.own != nil {
		w.own.applyTo(t, w.certificates, w.toProxy, w.forWorkload)
	}
	if w.identified {
		config.GetClientCertificate = w.settings.ClientCertificate
	}
	return t
}

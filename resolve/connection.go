package resolve

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
)

// A Connection is one object's own way to reach an image's registry, its token service and its storage,
// as from a Secret that the object names. It never applies to the operator's mirrors. Equal
// Connections share sockets, which close when idle. Printing one, or encoding it as JSON, shows nothing of it.
//
// Whoever picks both the CA and the proxy can read the traffic. So over a workload's Connection, none of the
// process's identities is lent, no token or request is shared with another workload, and the proxy must pass the guards.
type Connection struct {
	// CA holds PEM certificates to trust besides the system's.
	CA []byte `json:"-"`
	// Certificate and Key are a client certificate, in PEM. Key may be empty if Certificate holds both.
	Certificate, Key []byte `json:"-"`
	// Proxy takes the place of the proxy variables. Its scheme is http, https, socks5 or socks5h.
	Proxy *url.URL `json:"-"`
}

// Format prints a placeholder, whatever the verb.
func (Connection) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "[connection]") }

// maxConnection is the most that a Kubernetes Secret holds.
const maxConnection = 1 << 20

// An ownConnection is a view's copy of a Connection. It is never changed.
type ownConnection struct {
	Connection
	id [sha256.Size]byte
}

// own returns nil for a Connection that changes nothing.
func (c *Connection) own() *ownConnection {
	if c.size() == 0 && c.Proxy == nil {
		return nil
	}
	own := &ownConnection{Connection: Connection{CA: bytes.Clone(c.CA), Certificate: bytes.Clone(c.Certificate), Key: bytes.Clone(c.Key)}}
	if c.Proxy != nil {
		own.Proxy = ptr.To(*c.Proxy)
	}
	own.id = sha256.Sum256(fmt.Appendf(nil, "%x %x %x %v", c.CA, c.Certificate, c.Key, c.Proxy))
	return own
}

func (c *Connection) size() int { return len(c.CA) + len(c.Certificate) + len(c.Key) }

// check returns the client certificate, if there is one, or why the Connection cannot be used.
func (c *ownConnection) check() ([]tls.Certificate, *keychain.Error) {
	invalid := func(problem string) ([]tls.Certificate, *keychain.Error) {
		return nil, (&keychain.Error{Reason: keychain.InvalidConfig, Message: problem, Hint: "correct the Secret that it is from"}).ShowToTenant()
	}
	switch {
	case c.size() > maxConnection:
		return invalid("the connection's certificates are larger than the limit of 1 MiB")
	case len(c.CA) > 0 && !x509.NewCertPool().AppendCertsFromPEM(textfile.Decode(c.CA)):
		return invalid("the connection's CA holds no PEM certificate")
	case c.Proxy != nil && (c.Proxy.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, c.Proxy.Scheme)):
		return invalid("the connection's proxy is no URL with a host and the scheme http, https, socks5 or socks5h")
	case len(c.Certificate)+len(c.Key) == 0:
		return nil, nil
	}
	certificate := textfile.Decode(c.Certificate)
	pair, err := tls.X509KeyPair(certificate, slices.Concat(textfile.Decode(c.Key), []byte("\n"), certificate))
	if err != nil {
		return invalid("the connection's client certificate is not PEM with its matching, unencrypted key")
	}
	return []tls.Certificate{pair}, nil
}

// applyTo gives a new transport the client certificate and the proxy. The proxy's address must pass the referral, unless that is zero.
func (c *ownConnection) applyTo(t *http.Transport, certificates []tls.Certificate, toProxy guard.Referral, forWorkload bool) {
	if certificates != nil || forWorkload { // a certificate of Options.Transport's is the process's
		t.TLSClientConfig.Certificates, t.TLSClientConfig.GetClientCertificate = certificates, nil
	}
	if c.Proxy == nil {
		return
	}
	t.Proxy, t.ProxyConnectHeader, t.GetProxyConnectHeader = http.ProxyURL(c.Proxy), nil, nil // those are for the operator's proxy
	if toProxy == (guard.Referral{}) {
		return
	}
	dial := dialerOf(t)
	check := func(address string) error { return toProxy.CheckDialled(c.Proxy.Host, address) }
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(netfault.WithDialCheck(ctx, check), network, address)
		if err != nil {
			return nil, err
		}
		if err := check(conn.RemoteAddr().String()); err != nil { // a caller's own dialer has not asked
			_ = conn.Close()
			return nil, err
		}
		return conn, nil
	}
}

// dialerOf returns the function by which a transport connects.
func dialerOf(t *http.Transport) func(ctx context.Context, network, address string) (net.Conn, error) {
	switch old := t.Dial; { //nolint:staticcheck // a caller's old dialer must not be bypassed
	case t.DialContext != nil:
		return t.DialContext
	case old != nil:
		return func(_ context.Context, network, address string) (net.Conn, error) { return old(network, address) }
	}
	return new(net.Dialer).DialContext
}

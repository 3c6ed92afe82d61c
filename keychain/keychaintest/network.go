package keychaintest

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// metadataAddress is where all three clouds have their metadata service. Here it
// is only a name to route by: connections go to loopback.
const metadataAddress = "169.254.169.254"

// A Network routes real host names to fakes on loopback, and refuses connections
// to every other address. It is safe for concurrent use.
type Network struct {
	ca         *certAuthority
	transport  *http.Transport
	tlsAddr    string         // the TLS listener that the fakes share
	mutualAddr string         // the TLS listener of the fakes that require a client certificate
	plainAddr  string         // the plain HTTP listener that all fakes share
	closed     chan struct{}  // closed by Close
	serving    sync.WaitGroup // counts the goroutines that accept connections

	mu          sync.Mutex // guards the fields below
	routes      []route    // the newest first
	dns         map[string]DNSFault
	httpServers []*http.Server
	addresses   []string // where httpServers listen
	cleanups    []func() // run by Close, the last first
	dir         string   // the temporary directory; "" until it is needed
}

// A route sends the requests for an address and a path prefix to one Server.
type route struct {
	address string // host:port, as a pattern for path.Match
	plain   bool   // served without TLS
	prefix  string // of the URL path
	server  *Server
}

// A DNSFault is a way for a name not to resolve.
type DNSFault int

// The values for SetDNS.
const (
	Resolves   DNSFault = iota // no fault
	NoSuchHost                 // the name does not exist
	NoAnswer                   // the lookup never ends
)

// NewNetwork returns a network with nothing on it. Close it when done.
func NewNetwork() *Network {
	n := &Network{ca: newCertAuthority(), closed: make(chan struct{}), dns: map[string]DNSFault{}}
	n.transport = &http.Transport{
		DialContext:         n.dial,
		TLSClientConfig:     &tls.Config{RootCAs: n.ca.pool, MinVersion: tls.VersionTLS12},
		MaxIdleConns:        256,
		MaxIdleConnsPerHost: 64,
	}
	// Every fake asks for a client certificate, so that a test can see one that went to the wrong host.
	optional := &tls.Config{GetCertificate: n.ca.certificate, MinVersion: tls.VersionTLS12, ClientAuth: tls.RequestClientCert}
	required := optional.Clone()
	required.ClientAuth, required.ClientCAs = tls.RequireAndVerifyClientCert, n.ca.pool
	n.tlsAddr = n.listen(http.HandlerFunc(n.dispatch), optional)
	n.mutualAddr = n.listen(http.HandlerFunc(n.dispatch), required)
	n.plainAddr = n.listen(http.HandlerFunc(n.dispatch), nil)
	return n
}

// Transport returns the HTTP transport that reaches the fakes. It trusts their
// certificates; clone it to change that.
func (n *Network) Transport() *http.Transport { return n.transport }

// CA returns, as PEM, the root certificate that signs the fakes' certificates.
func (n *Network) CA() []byte { return slices.Clone(n.ca.pem) }

// Serve puts a handler of your own on the network. An address is "host" or
// "host:port", and is served with TLS unless it begins with "http://". A "*" in
// the host matches any text. A path after the host is a prefix: where handlers
// share a host, the one with the longest matching prefix gets the request.
func (n *Network) Serve(handler http.Handler, addresses ...string) *Server {
	s := newServer(n, handler)
	for _, address := range addresses {
		n.route(s, address)
	}
	return s
}

func (n *Network) route(s *Server, address string) {
	address, plain := strings.CutPrefix(address, "http://")
	host, prefix, _ := strings.Cut(address, "/")
	n.mu.Lock()
	defer n.mu.Unlock()
	n.routes = slices.Insert(n.routes, 0, route{withPort(host, plain), plain, "/" + prefix, s})
}

func withPort(host string, plain bool) string {
	switch host = strings.ToLower(host); {
	case strings.Contains(host, ":"):
		return host
	case plain:
		return host + ":80"
	}
	return host + ":443"
}

// findRoute returns the route at address whose prefix is the longest match for
// urlPath. If no prefix matches, it returns the newest route at that address.
func (n *Network) findRoute(address, urlPath string) (best route, found bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	matchLength := func(r route) int {
		if strings.HasPrefix(urlPath, r.prefix) {
			return len(r.prefix)
		}
		return 0
	}
	for _, r := range n.routes {
		if ok, _ := path.Match(r.address, address); ok && (!found || matchLength(r) > matchLength(best)) {
			best, found = r, true
		}
	}
	return best, found
}

// dispatch passes a request that arrived at a shared listener to the fake for its
// host.
func (n *Network) dispatch(w http.ResponseWriter, r *http.Request) {
	host := r.Host
	if host == n.plainAddr { // Isolate points the metadata variables at this listener
		host = metadataAddress
	}
	if route, ok := n.findRoute(withPort(host, r.TLS == nil), r.URL.Path); ok {
		route.server.serve(w, r)
		return
	}
	http.NotFound(w, r)
}

// SetDNS makes lookups of host fail. Pass Resolves to make them work again.
func (n *Network) SetDNS(host string, fault DNSFault) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dns[strings.ToLower(host)] = fault
}

// dial connects to the loopback listener that serves address. It simulates DNS
// faults, and never makes a real lookup.
func (n *Network) dial(ctx context.Context, network, address string) (net.Conn, error) {
	address = strings.ToLower(address)
	host, _, _ := net.SplitHostPort(address)
	n.mu.Lock()
	fault, isOwnListener := n.dns[host], slices.Contains(n.addresses, address)
	n.mu.Unlock()

	if fault != Resolves {
		if trace := httptrace.ContextClientTrace(ctx); trace != nil && trace.DNSStart != nil {
			trace.DNSStart(httptrace.DNSStartInfo{Host: host})
		}
		err := &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
		if fault == NoAnswer {
			select {
			case <-ctx.Done():
			case <-n.closed:
			}
			err = &net.DNSError{Err: "i/o timeout", Name: host, IsTimeout: true}
		}
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	switch route, ok := n.findRoute(address, ""); {
	case isOwnListener:
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	case !ok:
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	case route.plain:
		address = n.plainAddr
	case n.requiresClientCertificate(address):
		address = n.mutualAddr
	default:
		address = n.tlsAddr
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil || host == "localhost" {
		return conn, err
	}
	remote, err := netip.ParseAddr(host)
	if err != nil {
		remote = publicAddress
	}
	return routedConn{conn, net.TCPAddrFromAddrPort(netip.AddrPortFrom(remote, 0))}, nil
}

// publicAddress is where every name seems to be. It is reserved for examples: https://www.rfc-editor.org/rfc/rfc5737.
var publicAddress = netip.MustParseAddr("203.0.113.1")

// A routedConn is a connection on loopback that shows the address which its host stands for, since the guards judge that.
type routedConn struct {
	net.Conn
	remote net.Addr
}

func (c routedConn) RemoteAddr() net.Addr { return c.remote }

// listen serves handler on a new loopback port, with TLS if config is not nil, and
// returns its address.
func (n *Network) listen(handler http.Handler, config *tls.Config) string {
	listener := must(new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0"))
	address := listener.Addr().String()
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.httpServers, n.addresses = append(n.httpServers, server), append(n.addresses, address)
	n.serving.Go(func() { _ = server.Serve(listener) }) // returns when the network is closed
	return address
}

// Close stops the fakes, and undoes what the network did to the environment.
func (n *Network) Close() {
	n.mu.Lock()
	select {
	case <-n.closed:
	default:
		close(n.closed)
	}
	httpServers, cleanups := n.httpServers, n.cleanups
	n.httpServers, n.cleanups = nil, nil
	n.mu.Unlock()

	n.transport.CloseIdleConnections()
	for _, server := range httpServers {
		_ = server.Close()
	}
	n.serving.Wait()
	for _, f := range slices.Backward(cleanups) {
		f()
	}
}

func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}

func panicOnError(err error) {
	if err != nil {
		panic("keychaintest: " + err.Error())
	}
}

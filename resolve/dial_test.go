package resolve_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

const blobURL = "https://" + host + "/v2/team/app/blobs/" + sha

// A placedConn is a connection on loopback that claims another address.
type placedConn struct {
	net.Conn
	address string
}

func (c placedConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(c.address)} }

// placing returns the network's transport, with hosts that seem to be at these addresses.
func placing(n *keychaintest.Network, addresses map[string]string) *http.Transport {
	transport := n.Transport().Clone()
	transport.DisableKeepAlives = true
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := n.Transport().DialContext(ctx, network, address)
		if name, _, _ := net.SplitHostPort(address); err == nil && addresses[name] != "" {
			conn = placedConn{conn, addresses[name]}
		}
		return conn, err
	}
	return transport
}

func redirectingTo(target string) http.Handler {
	return http.RedirectHandler(target, http.StatusTemporaryRedirect)
}

func TestGuardsJudgeTheAddressThatIsDialled(t *testing.T) {
	const public, private = "203.0.113.9", "10.1.2.3"
	for name, tt := range map[string]struct {
		registry, scheme, target string
		settings                 hosts.Registry
		allowed                  bool
	}{
		"public":                        {registry: public, scheme: "http", target: "198.51.100.7", allowed: true},
		"loopback":                      {registry: public, scheme: "http", target: "127.0.0.1"},
		"loopback, by TLS":              {registry: public, scheme: "https", target: "::1"},
		"link-local":                    {registry: public, scheme: "http", target: "169.254.169.254"},
		"link-local, whatever is set":   {registry: private, scheme: "https", target: "169.254.169.254", settings: hosts.Registry{AllowPrivateRedirect: true, AllowPrivateRealm: true}},
		"another metadata address":      {registry: private, scheme: "http", target: "100.100.100.200"},
		"private":                       {registry: public, scheme: "http", target: private},
		"shared address space":          {registry: public, scheme: "http", target: "100.64.1.1"},
		"private, by verified TLS":      {registry: public, scheme: "https", target: private, allowed: true},
		"private, by unverified TLS":    {registry: public, scheme: "https", target: private, settings: hosts.Registry{InsecureSkipVerify: true}},
		"private, from private":         {registry: "10.9.9.9", scheme: "http", target: private, allowed: true},
		"loopback, from private":        {registry: private, scheme: "http", target: "127.0.0.1"},
		"private, with the guard off":   {registry: public, scheme: "http", target: private, settings: hosts.Registry{AllowPrivateRedirect: true, AllowPrivateRealm: true}, allowed: true},
		"loopback, through a tunnel":    {registry: "127.0.0.1", scheme: "http", target: "127.0.0.1"},
		"loopback, by TLS and a tunnel": {registry: "127.0.0.1", scheme: "https", target: "127.0.0.1", allowed: true},
	} {
		target := tt.scheme + "://target.example/x"
		for how, answer := range map[string]http.HandlerFunc{
			"redirect": redirectingTo(target).ServeHTTP,
			"realm": func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Authorization") == "" {
					w.Header().Set("WWW-Authenticate", `Bearer realm="`+target+`"`)
					w.WriteHeader(http.StatusUnauthorized)
				}
			},
			"upload": func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Location", target)
				w.WriteHeader(http.StatusAccepted)
			},
		} {
			if how == "upload" && tt.settings.InsecureSkipVerify { // that is not set for the storage
				continue
			}
			t.Run(how+" to "+name, func(t *testing.T) {
				n := rig.Network(t)
				n.Serve(answer, host)
				server := n.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"token": "t"}`) }), strings.TrimPrefix(target, "https://"))
				tt.settings.Name, tt.settings.AllowPlainRealm = host, true
				resolver := resolve.New(rig.Chain(t, keychain.Options{}), resolve.Options{
					Transport: placing(n, map[string]string{host: tt.registry, "target.example": tt.target}), Hosts: hostsInCode(t, tt.settings),
				})
				var err error
				if how == "upload" {
					_, _, err = send(t, resolver, http.MethodPost, "https://"+host+"/v2/team/app/blobs/uploads/", nil)
					rig.NoError(t, err)
					_, _, err = send(t, resolver, http.MethodPut, target+"?digest="+sha, strings.NewReader("layer"))
				} else {
					_, _, err = send(t, resolver, http.MethodGet, blobURL, nil)
				}
				if tt.allowed {
					rig.NoError(t, err)
					return
				}
				rig.Error(t, err, keychain.Blocked, "address")
				rig.Equal(t, "requests that arrived", server.Count(), 0)
			})
		}
	}
}

func TestGuardsOnTheRegistrysOwnName(t *testing.T) {
	n := rig.Network(t)
	addresses := map[string]string{}
	n.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { redirectingTo("http://"+host+"/latest").ServeHTTP(w, r) }), host)
	metadata := n.Serve(http.NotFoundHandler(), "http://"+host)
	transport := placing(n, addresses)
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		defer func() { addresses[host] = "169.254.169.254" }() // its DNS answers otherwise the second time
		return dial(ctx, network, address)
	}
	_, _, err := send(t, resolve.New(rig.Chain(t, keychain.Options{}), resolve.Options{Transport: transport}), http.MethodGet, blobURL, nil)
	rig.Error(t, err, keychain.Blocked, "link-local")
	rig.Equal(t, "requests that arrived", metadata.Count(), 0)
}

// Another request has opened the connection, so nothing is dialled.
func TestGuardsOnAConnectionThatIsOpen(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		n := rig.Network(t)
		var arrived, connections atomic.Int32
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived.Add(1) }))
		server.EnableHTTP2 = http2
		server.StartTLS()
		defer server.Close()
		n.Serve(redirectingTo("https://example.com/admin"), host)

		transport := &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: n.Transport().TLSClientConfig.RootCAs.Clone()}}
		defer transport.CloseIdleConnections()
		transport.TLSClientConfig.RootCAs.AddCert(server.Certificate())
		transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			if address != "example.com:443" {
				return n.Transport().DialContext(ctx, network, address)
			}
			connections.Add(1)
			return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
		}
		for _, base := range []http.RoundTripper{transport, struct{ http.RoundTripper }{transport}} {
			resolver := resolve.New(rig.Chain(t, keychain.Options{}), resolve.Options{Transport: base})
			for range 25 {
				_, _, err := send(t, resolver, http.MethodGet, "https://example.com/v2/app/blobs/"+sha, nil)
				rig.NoError(t, err)
				_, _, err = send(t, resolver, http.MethodGet, blobURL, nil)
				rig.Error(t, err, keychain.Blocked, "loopback", "AllowPrivateRedirect")
			}
		}
		rig.Equal(t, "requests that arrived", arrived.Load(), 50)
		if http2 {
			rig.Equal(t, "connections, which others may be using", connections.Load(), 1)
		}
	}
}

func TestGuardsWhereNobodyListens(t *testing.T) {
	n := rig.Network(t)
	n.Serve(redirectingTo("http://target.example/x"), host)
	transport := n.Transport().Clone()
	defer transport.CloseIdleConnections()
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != "target.example:80" {
			return n.Transport().DialContext(ctx, network, address)
		}
		httptrace.ContextClientTrace(ctx).DNSDone(httptrace.DNSDoneInfo{Addrs: []net.IPAddr{{IP: net.ParseIP("10.1.2.3")}}})
		return nil, syscall.ECONNREFUSED // which would tell a tenant that the port is closed
	}
	_, _, err := send(t, resolve.New(rig.Chain(t, keychain.Options{}), resolve.Options{Transport: transport}), http.MethodGet, blobURL, nil)
	rig.Error(t, err, keychain.Blocked, "private")
}

func TestNamesAreTheProxysToJudge(t *testing.T) {
	n := rig.Network(t)
	proxy, err := url.Parse(n.Proxy().URL()) // it is on loopback
	rig.NoError(t, err)
	transport := n.Transport().Clone()
	defer transport.CloseIdleConnections()
	transport.Proxy = http.ProxyURL(proxy)
	n.Serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), "http://cdn.example")
	for _, base := range []http.RoundTripper{transport, struct{ http.RoundTripper }{transport}} {
		for target, want := range map[string]keychain.Reason{"http://cdn.example/x": "", "http://127.0.0.1/x": keychain.Blocked, "https://10.0.0.1/x": keychain.Blocked} {
			n.Serve(redirectingTo(target), host)
			_, _, err := send(t, resolve.New(rig.Chain(t, keychain.Options{}), resolve.Options{Transport: base}), http.MethodGet, blobURL, nil)
			rig.Equal(t, "the Reason for "+target, keychain.ReasonOf(err), want)
		}
	}
}

func TestWorkloadIsNotQuotedAPrivateServer(t *testing.T) {
	n := rig.Network(t)
	n.Serve(redirectingTo("https://wiki.example/x"), host)
	n.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the merger is on Monday", http.StatusTeapot)
	}), "wiki.example")
	root := resolve.New(rig.Chain(t, keychain.Options{}), resolve.Options{Transport: placing(n, map[string]string{"wiki.example": "10.1.2.3"})})
	rig.Fails(t, root, image, keychain.Blocked, "merger")
	failure := rig.Fails(t, root.For(keychain.Workload{Namespace: "a"}), image, keychain.Blocked, "418")
	wantNone(t, failure.Error(), "merger")
}

// A manifest may give any URL for a foreign layer, and the client asks for that itself.
func TestGuardsOnAURLOutsideTheAPI(t *testing.T) {
	simulate(t, "", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`/layer`, memhttp.Respond(http.StatusOK, "")))
		resolver := s.resolverWith(resolve.Options{PlainHTTP: []string{"10.0.0.7"}})
		for url, want := range map[string]keychain.Reason{
			"http://cdn.example/layer": "", "https://10.0.0.1/layer": "", "http://10.0.0.7/layer": "",
			"http://169.254.169.254/layer": keychain.Blocked, "http://10.0.0.1/layer": keychain.Blocked, "http://localhost:10255/layer": keychain.Blocked,
		} {
			_, _, err := send(t, resolver, http.MethodGet, url, nil)
			rig.Equal(t, "the Reason for "+url, keychain.ReasonOf(err), want)
		}
	})
}

func TestUploadAtAnotherRegistryIsGuarded(t *testing.T) {
	const target = "https://target.example/v2/team/app/blobs/uploads/1"
	n := rig.Network(t)
	n.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", target)
		w.WriteHeader(http.StatusAccepted)
	}), host)
	server := n.Serve(http.NotFoundHandler(), "target.example")
	transport := placing(n, map[string]string{host: "203.0.113.9", "target.example": "127.0.0.1"})
	resolver := resolve.New(rig.Chain(t, keychain.Options{}), resolve.Options{Transport: transport}).For(keychain.Workload{Namespace: "a"})
	_, _, err := send(t, resolver, http.MethodPost, "https://"+host+"/v2/team/app/blobs/uploads/", nil)
	rig.NoError(t, err)
	_, _, err = send(t, resolver, http.MethodPut, target+"?digest="+sha, strings.NewReader("layer"))
	rig.Error(t, err, keychain.Blocked, "loopback")
	rig.Equal(t, "requests at the target", server.Count(), 0)
}

type connWithNoAddress struct{ net.Conn }

func (connWithNoAddress) RemoteAddr() net.Addr { return nil }

func TestConnectionNeedsNoAddress(t *testing.T) {
	n := rig.Network(t)
	n.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Docker-Content-Digest", sha) }), host)
	transport := n.Transport().Clone()
	transport.DisableKeepAlives = true
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := n.Transport().DialContext(ctx, network, address)
		return connWithNoAddress{conn}, err
	}
	rig.Resolves(t, resolve.New(nil, resolve.Options{Transport: transport}), image, sha)
}

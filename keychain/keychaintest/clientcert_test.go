package keychaintest_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// presenting returns a transport on n that presents a certificate from issuer, whatever the server asks for.
func presenting(t *testing.T, n, issuer *keychaintest.Network, name string) *http.Transport {
	pair, err := tls.X509KeyPair(issuer.ClientCertificate(name))
	rig.NoError(t, err)
	transport := n.Transport().Clone()
	transport.TLSClientConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}

func get(t *testing.T, transport http.RoundTripper, url string) error {
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// wantAlert polls because in TLS 1.3 the client may notice the closed connection before it reads the alert.
func wantAlert(t *testing.T, transport http.RoundTripper, url, alert string) {
	t.Helper()
	var err error
	rig.Until(t, "the alert is read", func() bool {
		err = get(t, transport, url)
		return err == nil || strings.Contains(err.Error(), "remote error")
	})
	rig.Contains(t, fmt.Sprint(err), "remote error: tls: "+alert)
}

func presented(s *keychaintest.Server) (names []string) {
	for _, r := range s.Requests() {
		names = append(names, r.ClientCertificate)
	}
	return names
}

var answerOK = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

func TestRequireClientCertificate(t *testing.T) {
	other := keychaintest.NewNetwork()
	defer other.Close()
	for _, host := range []string{"fake.example", "fake.example:5000", "10.0.0.1"} {
		t.Run(host, func(t *testing.T) {
			n := rig.Network(t)
			server, url := n.Serve(answerOK, host), "https://"+host
			server.RequireClientCertificate()
			wantAlert(t, n.Transport(), url, "certificate required")
			wantAlert(t, presenting(t, n, other, "stranger"), url, "unknown certificate authority")
			rig.NoError(t, get(t, presenting(t, n, n, "node-1"), url))
			rig.NoError(t, get(t, presenting(t, n, n, "node-2"), url))
			rig.Equal(t, "presented", presented(server), []string{"node-1", "node-2"})
		})
	}
}

func TestOtherFakesRecordACertificateAndRequireNone(t *testing.T) {
	n := rig.Network(t)
	n.Serve(answerOK, "fake.example:5000", "fake.example").RequireClientCertificate()
	replacement := n.Serve(answerOK, "fake.example")
	rig.NoError(t, get(t, n.Transport(), "https://fake.example"))
	rig.NoError(t, get(t, presenting(t, n, n, "node-1"), "https://fake.example"))
	rig.Equal(t, "presented", presented(replacement), []string{"", "node-1"})
}

func TestRequiredCertificateHoldsOnEveryWayIn(t *testing.T) {
	n := rig.Network(t)
	server := n.Serve(answerOK, "fake.example/private")
	n.Serve(answerOK, "fake.example")
	const private = "https://fake.example/private"
	rig.NoError(t, get(t, n.Transport(), private))
	server.RequireClientCertificate()

	wantAlert(t, n.Transport(), private, "certificate required") // on a connection that was open already
	code, err := status(t.Context(), n, http.MethodGet, server.URL())
	rig.NoError(t, err)
	rig.Equal(t, "the status by plain HTTP", code, http.StatusForbidden)

	proxy, err := url.Parse(n.Proxy().URL())
	rig.NoError(t, err)
	without, with := n.Transport().Clone(), presenting(t, n, n, "node-1")
	without.Proxy, with.Proxy = http.ProxyURL(proxy), http.ProxyURL(proxy)
	wantAlert(t, without, private, "certificate required")
	rig.NoError(t, get(t, with, private))
	rig.Equal(t, "presented", presented(server), []string{"", "node-1"})
}

func TestClientKeyHasTheSecretMark(t *testing.T) {
	_, keyPEM := rig.Network(t).ClientCertificate("node-1")
	rig.Contains(t, string(keyPEM), keychaintest.SecretMark)
}

func ExampleNetwork_ClientCertificate() {
	network := keychaintest.NewNetwork()
	defer network.Close()
	registry := network.Registry("registry.example", keychaintest.RegistryOptions{})
	registry.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
	registry.Push("app:v1")

	registry.RequireClientCertificate()
	certPEM, keyPEM := network.ClientCertificate("node-1")
	config, err := hosts.New(hosts.Registry{
		Name:     "registry.example",
		CertFile: network.WriteFile("client.cert", certPEM),
		KeyFile:  network.WriteFile("client.key", keyPEM),
	})
	if err != nil {
		panic(err)
	}

	ctx := context.Background()
	_, err = resolve.New(nil, resolve.Options{Transport: network.Transport()}).Digest(ctx, "registry.example/app:v1")
	fmt.Println(keychain.ReasonOf(err))

	resolver := resolve.New(nil, resolve.Options{Transport: network.Transport(), Hosts: config})
	_, err = resolver.Digest(ctx, "registry.example/app:v1")
	fmt.Println(err, registry.Requests()[0].ClientCertificate)

	// A rotated certificate is presented on the next connection.
	certPEM, keyPEM = network.ClientCertificate("node-2")
	network.WriteFile("client.cert", certPEM)
	network.WriteFile("client.key", keyPEM)
	registry.SetFault(keychaintest.Fault{Reset: true, Times: 1})
	_, err = resolver.Digest(ctx, "registry.example/app:v1")
	fmt.Println(err, registry.Requests()[registry.Count()-1].ClientCertificate)
	// Output:
	// TLSFailure
	// <nil> node-1
	// <nil> node-2
}

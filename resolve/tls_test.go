package resolve_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
)

func TestEachTLSFailureHasItsOwnHint(t *testing.T) {
	const certified = "example.com" // the name in httptest's certificate
	for name, tt := range map[string]struct {
		registry    string
		server      *tls.Config // nil for plain HTTP
		clockAhead  time.Duration
		cause, hint string
	}{
		"it wants a client certificate":            {registry: certified, server: &tls.Config{ClientAuth: tls.RequireAnyClientCert}, cause: "wants a client certificate", hint: "give a client certificate"},
		"it wants a client certificate by TLS 1.2": {registry: certified, server: &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12}, hint: "client certificate"},
		"its certificate is for another name":      {registry: host, server: &tls.Config{}, cause: "for another name", hint: "a name that is in the certificate"},
		"its certificate has expired":              {registry: certified, server: &tls.Config{}, clockAhead: 200 * 365 * 24 * time.Hour, cause: "expired", hint: "renew"},
		"it offers only an old version":            {registry: certified, server: &tls.Config{MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11}, cause: "TLS version", hint: "TLS 1.2"},
		"it speaks plain HTTP":                     {registry: certified, cause: "plain HTTP", hint: "Options.PlainHTTP"},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewUnstartedServer(http.HandlerFunc(givesDigest))
			server.TLS, server.Config.ErrorLog = tt.server, log.New(io.Discard, "", 0)
			defer server.Close()
			client := &tls.Config{RootCAs: x509.NewCertPool(), Time: func() time.Time { return time.Now().Add(tt.clockAhead) }}
			if tt.server == nil {
				server.Start()
			} else {
				server.StartTLS()
				client.RootCAs.AddCert(server.Certificate())
			}
			transport := &http.Transport{TLSClientConfig: client, DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
			}}
			defer transport.CloseIdleConnections()

			err := rig.Fails(t, resolve.New(nil, resolve.Options{Transport: transport}), tt.registry+"/app:v1", keychain.TLSFailure, tt.cause)
			rig.Contains(t, err.Hint, tt.hint)
			wantNone(t, err.Hint, "private CA")
		})
	}

	// A transport that cannot be cloned leaves only a retry to show the alert.
	simulate(t, "it wants a client certificate, and HTTP2 hides that at first", func(t *testing.T, s *simulation) {
		s.Prepend(
			memhttp.Once(``, memhttp.Fail(errors.New("http2: client conn could not be established"))),
			memhttp.On(``, memhttp.Fail(errors.New("remote error: tls: certificate required"))),
		)
		rig.Fails(t, s.resolver(), image, keychain.TLSFailure, "give a client certificate")
	})
}

// With TLS 1.3 the alert comes after the handshake, and net/http's HTTP/2 client
// loses it in a race. Here it loses every time.
func TestAlertThatHTTP2Hides(t *testing.T) {
	for _, hidden := range []error{
		errors.New("http2: client conn could not be established"),
		errors.New("http2: client conn is closed"),
		&net.OpError{Op: "write", Net: "tcp", Err: syscall.EPIPE},
	} {
		t.Run(hidden.Error(), func(t *testing.T) {
			server := httptest.NewUnstartedServer(http.HandlerFunc(givesDigest))
			server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
			server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
			server.StartTLS()
			defer server.Close()

			var dials atomic.Int32
			transport := &http.Transport{
				TLSClientConfig: &tls.Config{RootCAs: x509.NewCertPool(), NextProtos: []string{"h2", "http/1.1"}},
				DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
					dials.Add(1)
					return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
				},
				TLSNextProto: map[string]func(string, *tls.Conn) http.RoundTripper{"h2": func(_ string, conn *tls.Conn) http.RoundTripper {
					_ = conn.Close()
					return netfault.RoundTripFunc(func(*http.Request) (*http.Response, error) { return nil, hidden })
				}},
			}
			transport.TLSClientConfig.RootCAs.AddCert(server.Certificate())
			defer transport.CloseIdleConnections()

			rig.Fails(t, resolve.New(nil, resolve.Options{Transport: transport}), "example.com/app:v1", keychain.TLSFailure, "it wants a client certificate")
			rig.Equal(t, "connections", dials.Load(), 2)
		})
	}
}

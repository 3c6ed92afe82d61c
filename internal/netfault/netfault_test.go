package netfault_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ctxchain/ctxchain/internal/netfault"
)

// The stages of a request, as a transport reports them.
func unknown(*httptrace.ClientTrace)       {}
func dialing(c *httptrace.ClientTrace)     { c.GetConn("") }
func resolving(c *httptrace.ClientTrace)   { c.GetConn(""); c.DNSStart(httptrace.DNSStartInfo{}) }
func handshaking(c *httptrace.ClientTrace) { c.GetConn(""); c.TLSHandshakeStart() }
func connected(c *httptrace.ClientTrace)   { resolving(c); c.GotConn(httptrace.GotConnInfo{}) }

func TestClassify(t *testing.T) {
	address := &net.TCPAddr{IP: net.IPv4(203, 0, 113, 7), Port: 53124}
	op := func(op string, err error) error {
		return &net.OpError{Op: op, Source: address, Addr: address, Err: err}
	}
	alert := func(text string) error { return &net.OpError{Op: "remote error", Err: errors.New("tls: " + text)} }
	for _, tt := range []struct {
		stage           func(*httptrace.ClientTrace)
		err             error
		kind            netfault.Kind
		text            string
		unsent, passing bool
	}{
		{unknown, op("dial", &net.DNSError{IsNotFound: true}), netfault.DNS, "no such host", true, false},
		{unknown, &net.DNSError{IsTemporary: true}, netfault.DNS, "no answer from DNS", true, true},
		{resolving, context.DeadlineExceeded, netfault.DNS, "no answer from DNS", true, false},
		{dialing, context.DeadlineExceeded, netfault.Unreachable, "no connection in time", true, false},
		{handshaking, context.DeadlineExceeded, netfault.Timeout, "no answer in time", true, true},
		{connected, context.DeadlineExceeded, netfault.Timeout, "no answer in time", false, true},
		{unknown, op("dial", syscall.ECONNREFUSED), netfault.Unreachable, "connection refused", true, false},
		{unknown, op("dial", errors.New("no route to host")), netfault.Unreachable, "no route to host", true, false},
		{connected, op("read", syscall.ECONNRESET), netfault.Broken, "the connection was lost", false, true},
		{handshaking, io.EOF, netfault.Broken, "the connection was lost", true, true},
		{connected, errors.New("stream error: stream ID 7; INTERNAL_ERROR"), netfault.Broken, "the connection was lost", false, true},
		{connected, errors.New("http2: client conn could not be established"), netfault.Broken, "the connection was lost", false, true},
		{dialing, op("proxyconnect", op("dial", syscall.ECONNREFUSED)), netfault.Unreachable, "the proxy failed: connection refused", true, false},
		{dialing, errors.New("Forbidden"), netfault.ProxyDenied, "the proxy refused the connection: Forbidden", true, false},
		{connected, errors.New(`malformed HTTP response "SSH-2.0"`), netfault.Other, "the answer is not HTTP", false, false},
		{unknown, &url.Error{URL: "https://a.test/?signature=1", Err: errors.New("odd\nfault")}, netfault.Other, "odd fault", false, false},
		{unknown, tls.RecordHeaderError{RecordHeader: [5]byte([]byte("HTTP/"))}, netfault.PlainHTTP, "it speaks plain HTTP", true, false},
		{handshaking, tls.RecordHeaderError{}, netfault.Handshake, "it does not speak TLS", true, false},
		{handshaking, &tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}, netfault.Untrusted, "its certificate is signed by an unknown authority", true, false},
		{connected, alert("unknown certificate authority"), netfault.ClientCertificate, "it wants a client certificate that it trusts: unknown certificate authority", false, false},
		{handshaking, alert("handshake failure"), netfault.Handshake, "it rejected the TLS handshake: handshake failure", true, false},
	} {
		ctx, progress := netfault.Watch(t.Context())
		tt.stage(httptrace.ContextClientTrace(ctx))
		if got := progress.Classify(tt.err); got.Kind != tt.kind || got.Text != tt.text || got.Unsent != tt.unsent || got.Passing != tt.passing {
			t.Errorf("%v: got %+v, want %+v", tt.err, *got, tt)
		}
	}
}

func TestWatchKeepsTheCallersHooks(t *testing.T) {
	called := false
	ctx, progress := netfault.Watch(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GetConn: func(string) { called = true }}))
	if dialing(httptrace.ContextClientTrace(ctx)); !called || !progress.Dialing() {
		t.Errorf("the caller's hook ran: %t; ours ran: %t", called, progress.Dialing())
	}
}

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
		for value, want := range map[string]time.Duration{
			"": 0, "soon": 0, "-5": 0, "30": 30 * time.Second, "99999999999": 24 * time.Hour,
			in(time.Minute): time.Minute, in(-time.Minute): 0, in(100 * time.Hour): 24 * time.Hour,
		} {
			if got := netfault.RetryAfter(http.Header{"Retry-After": {value}}); got != want {
				t.Errorf("RetryAfter(%q) = %s, want %s", value, got, want)
			}
		}
	})
}

func TestDialCheckPreventsTheConnection(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	forbidden := errors.New("forbidden")
	req, _ := http.NewRequestWithContext(netfault.WithDialCheck(t.Context(), func(string) error { return forbidden }), http.MethodGet, server.URL, nil)
	if _, err := netfault.NewTransport().RoundTrip(req); !errors.Is(err, forbidden) { //nolint:bodyclose // there is none
		t.Errorf("error = %v", err)
	}
}

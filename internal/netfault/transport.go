package netfault

import (
	"context"
	"io"
	"net"
	"net/http"
	"syscall"
	"time"
)

// NewTransport returns a transport that follows the proxy variables. It is
// built afresh because a program may have replaced http.DefaultTransport.
func NewTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second, ControlContext: checkDial}).DialContext,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 15 * time.Second}, // a dead connection must not be reused for ever
		MaxIdleConns:        100,
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     90 * time.Second,
		TLSHandshakeTimeout: 10 * time.Second,
	}
}

type dialCheckKey struct{}

// WithDialCheck returns a context for whose requests a transport from NewTransport
// connects only to the addresses for which check returns nil.
func WithDialCheck(ctx context.Context, check func(address string) error) context.Context {
	return context.WithValue(ctx, dialCheckKey{}, check)
}

func checkDial(ctx context.Context, _, address string, _ syscall.RawConn) error {
	if check, ok := ctx.Value(dialCheckKey{}).(func(string) error); ok {
		return check(address)
	}
	return nil
}

// RoundTripFunc makes a function an http.RoundTripper.
type RoundTripFunc func(*http.Request) (*http.Response, error)

// RoundTrip calls f.
func (f RoundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// OnClose returns body, such that closing it also calls release.
func OnClose(body io.ReadCloser, release func()) io.ReadCloser { return &releasingBody{body, release} }

type releasingBody struct {
	io.ReadCloser
	release func()
}

func (b *releasingBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

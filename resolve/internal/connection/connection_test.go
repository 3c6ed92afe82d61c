package connection_test

import (
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/connection"
	"github.com/ctxchain/ctxchain/resolve/internal/replay"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const secure, plain = "GET reg.example/v2/ none", "GET http://reg.example/v2/ none"

// ownRequest returns a request for the layer's own host, whose URL has no scheme.
func ownRequest(t *testing.T, method string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(t.Context(), method, "//reg.example/v2/", body)
	rig.NoError(t, err)
	return req
}

func send(layer *connection.Transport, req *http.Request) error {
	resp, err := layer.RoundTrip(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func TestScheme(t *testing.T) {
	for name, tt := range map[string]struct {
		allowPlain, onlyPlain bool
		scheme                string
		tlsErr                error
		want                  []string
	}{
		"plain HTTP is not allowed":           {tlsErr: http.ErrSchemeMismatch, want: []string{secure}},
		"it speaks plain HTTP":                {allowPlain: true, tlsErr: http.ErrSchemeMismatch, want: []string{secure, plain}},
		"nothing listens for TLS":             {allowPlain: true, tlsErr: syscall.ECONNREFUSED, want: []string{secure, plain}},
		"its certificate is bad":              {allowPlain: true, tlsErr: x509.UnknownAuthorityError{}, want: []string{secure}},
		"its name does not resolve":           {allowPlain: true, tlsErr: &net.DNSError{IsNotFound: true}, want: []string{secure}},
		"the connection is lost":              {allowPlain: true, tlsErr: io.EOF, want: []string{secure}},
		"only plain HTTP is configured":       {onlyPlain: true, want: []string{plain}},
		"a URL with a scheme is sent as such": {allowPlain: true, onlyPlain: true, scheme: "https", tlsErr: http.ErrSchemeMismatch, want: []string{secure}},
	} {
		t.Run(name, func(t *testing.T) {
			next, req := memhttp.New(memhttp.On(plain, memhttp.Manifest), memhttp.On(secure, memhttp.Fail(tt.tlsErr))), ownRequest(t, "GET", nil)
			req.URL.Scheme = tt.scheme
			fault := verdict.FaultOf(send(&connection.Transport{Next: next, AllowPlain: tt.allowPlain, OnlyPlain: tt.onlyPlain}, req))
			rig.Equal(t, "requests", next.Take(), tt.want)
			rig.Equal(t, "there was no response", fault.Text != "", tt.want[len(tt.want)-1] == secure)
			rig.Equal(t, "the caller's scheme", req.URL.Scheme, tt.scheme)
		})
	}
}

func TestPlainHTTPIsRememberedUntilTheHostHasTLS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		next := memhttp.New(memhttp.On(plain, memhttp.Manifest))
		layer := &connection.Transport{Next: next, AllowPlain: true}
		sends := func(when string, want ...string) {
			rig.NoError(t, send(layer, ownRequest(t, "GET", nil)))
			rig.Equal(t, when, next.Take(), want)
		}
		sends("at first", secure, plain)
		sends("next", plain)
		time.Sleep(2 * time.Hour)
		sends("much later", secure, plain)
		next.Prepend(memhttp.On(plain, memhttp.Respond(400, "")))
		sends("after a 400 of its own", plain, secure)
		next.Prepend(memhttp.On(secure, memhttp.Manifest))
		sends("once it has TLS", plain, secure)
		sends("from then on", secure)
	})
}

func TestIdentityStaysWithTheHost(t *testing.T) {
	next, identified := memhttp.New(memhttp.On(``, memhttp.Manifest)), memhttp.New(memhttp.On(``, memhttp.Manifest))
	layer := &connection.Transport{Next: next, Identified: identified, Header: http.Header{"Authorization": {"Bearer configured"}}}
	own, answered, redirected := ownRequest(t, "GET", nil), ownRequest(t, "GET", nil), ownRequest(t, "GET", nil)
	answered.Header.Set("Authorization", "Bearer answer")
	redirected.URL.Host, redirected.Response = "cdn.example", &http.Response{Request: own}
	for _, req := range []*http.Request{own, answered, redirected, own.WithContext(verdict.AsGuest(t.Context()))} {
		rig.NoError(t, send(layer, req))
	}
	rig.Equal(t, "with the identity", identified.Take(), []string{"GET reg.example/v2/ bearer:configured", "GET reg.example/v2/ bearer:answer"})
	rig.Equal(t, "without it", next.Take(), []string{"GET cdn.example/v2/ none", secure})
}

func TestEachTryGetsTheWholeBody(t *testing.T) {
	var bodies []string
	layer := &connection.Transport{Next: memhttp.New(memhttp.On(``, func(req *http.Request) (*http.Response, error) {
		body, _ := io.ReadAll(req.Body) // it is in memory
		bodies = append(bodies, string(body))
		return memhttp.Manifest(req)
	}))}
	req := ownRequest(t, "PUT", strings.NewReader("layer"))
	defer replay.Track(req)()
	rig.NoError(t, send(layer, req))
	rig.NoError(t, send(layer, req))
	rig.Equal(t, "bodies", bodies, []string{"layer", "layer"})

	// In a copy, the body comes from another registry, whose failure is the cause.
	req.GetBody = func() (io.ReadCloser, error) {
		return nil, &keychain.Error{Reason: keychain.RateLimited, Message: "429"}
	}
	rig.Error(t, send(layer, req), keychain.RateLimited, "cannot be read again: 429")
}

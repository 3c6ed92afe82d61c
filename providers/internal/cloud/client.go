package cloud

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/scrub"
)

const maxAnswer = 1 << 20

var errTooLarge = errors.New("its answer is larger than the limit of 1 MiB")

// A Client sends the requests of one Fetch. It follows no redirects, and keeps no
// connection after Close. It remembers the secrets in its requests, so that they
// can be removed from any text that a server sends back.
type Client struct {
	base     http.RoundTripper
	own      *http.Transport // the same as base, or nil if base is the caller's
	metadata bool

	mu      sync.Mutex // guards secrets
	secrets []string
}

// NewAPI returns a client for token APIs. A nil transport follows the proxy variables.
func NewAPI(transport http.RoundTripper) *Client {
	if transport != nil {
		return &Client{base: transport}
	}
	own := netfault.NewTransport()
	return &Client{base: own, own: own}
}

// NewMetadata returns a client for a metadata server. A nil transport never uses a proxy.
func NewMetadata(transport http.RoundTripper) *Client {
	c := NewAPI(transport)
	c.metadata = true
	if c.own != nil {
		c.own.Proxy = nil
	}
	return c
}

// Use replaces the transport. Call it before any request.
func (c *Client) Use(transport http.RoundTripper) { c.base, c.own = transport, nil }

// Trust replaces the root certificates of the default transport. Call it before any request.
func (c *Client) Trust(roots *x509.CertPool) {
	if c.own != nil {
		c.own.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
}

// Close closes the client's connections.
func (c *Client) Close() {
	if c.own != nil {
		c.own.CloseIdleConnections()
	}
}

// Limits are the time limits of one request. A zero field sets no limit.
type Limits struct {
	Connect time.Duration // until the connection is made
	Total   time.Duration // until the response has been read
}

// ProbeLimits returns the limits for a request that only finds out whether there is
// a metadata server. A real one is a single hop away, so it accepts a connection
// quickly. The total lets a provider report a silent one within five seconds.
func ProbeLimits() Limits {
	return Limits{Connect: 750 * time.Millisecond, Total: 4800 * time.Millisecond}
}

// Send sends req and reads the response, for as long as req's context allows.
func (c *Client) Send(req *http.Request) Answer { return c.SendWithin(req, Limits{}) }

// SendWithin is like Send, but also gives up at the limits.
func (c *Client) SendWithin(req *http.Request, limits Limits) Answer {
	ctx, cancel := context.WithCancel(req.Context())
	defer cancel()
	ctx, progress := netfault.Watch(ctx)
	if limits.Total > 0 {
		defer time.AfterFunc(limits.Total, cancel).Stop()
	}
	if limits.Connect > 0 {
		defer time.AfterFunc(limits.Connect, func() {
			if progress.Dialing() {
				cancel()
			}
		}).Stop()
	}

	answer, err := c.roundTrip(req.Clone(ctx))
	if err == nil {
		return answer
	}
	if ctx.Err() != nil {
		err = context.DeadlineExceeded
	}
	return Answer{Fault: progress.Classify(err), Final: errors.Is(err, errTooLarge)}
}

func (c *Client) roundTrip(req *http.Request) (Answer, error) {
	req.Close = c.own == nil // Close cannot close the idle connections of a caller's transport
	if err := c.noteSecrets(req); err != nil {
		return Answer{}, err
	}
	resp, err := c.base.RoundTrip(req)
	if err != nil {
		return Answer{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer+1))
	if len(body) > maxAnswer {
		err = errTooLarge
	}
	return Answer{Status: resp.StatusCode, Header: resp.Header, Body: body}, err
}

// noteSecrets remembers the secrets in req's headers and body, since a server may
// repeat them in an error message.
func (c *Client) noteSecrets(req *http.Request) error {
	for _, name := range []string{"Authorization", "X-Amz-Security-Token", "X-Amz-Sso_bearer_token", "X-Aws-Ec2-Metadata-Token", "X-Identity-Header", "Secret"} {
		value := req.Header.Get(name)
		c.Hide(value[strings.LastIndexByte(value, ' ')+1:])
	}
	if req.Body == nil || req.Body == http.NoBody {
		return nil
	}
	body, err := io.ReadAll(req.Body)
	_ = req.Body.Close()
	if err != nil {
		return err
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	var object struct{ RefreshToken, ClientSecret string }
	if json.Unmarshal(body, &object) == nil {
		c.Hide(object.RefreshToken, object.ClientSecret)
		return nil
	}
	form, _ := url.ParseQuery(string(body)) // a body that is not a form has none of these fields
	for _, name := range []string{"access_token", "assertion", "client_assertion", "client_secret", "refresh_token", "subject_token", "TokenCode", "WebIdentityToken"} {
		c.Hide(form.Get(name))
	}
	return nil
}

// Hide adds secrets that Quote and Failure must not show.
func (c *Client) Hide(secrets ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.secrets = append(c.secrets, secrets...)
}

// Quote makes another program's text safe to show. It returns the first line,
// without any secret that c has seen.
func (c *Client) Quote(text string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return scrub.Text(first, c.secrets...)
}

package resolve

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/auth"
	"github.com/ctxchain/ctxchain/resolve/internal/content"
	"github.com/ctxchain/ctxchain/resolve/internal/redirect"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const (
	// shortPause is the longest that Digest waits for a pause that another call was told.
	// Its caller can requeue, and should not have all of its workers asleep.
	shortPause = 2 * time.Second
)

// A client sends the requests of one call to one endpoint, with one credential.
// They go through the layers auth, sharing, redirect, retry, watching and connection.
type client struct {
	auth.Transport
	redirect redirect.Transport
	retry    retry.Transport
	secrets  auth.Secrets

	resolver   *Resolver
	host       *host
	endpoint   route.Endpoint
	repository string // as the image's name has it
	credential keychain.Credential
	sentBefore uint64 // see search

	lent    bool             // the credential is the process's own
	isFirst bool             // no other was tried before it
	failure *verdict.Failure // of its attempt, once that has failed
	served  bool             // its getter has had a successful response
	paused  bool             // that was not sent, because of another call's Retry-After
}

// newClient builds the layers. A client with no schedule of repeats is for a hint alone, and begins no pause.
func (s *search) newClient(e route.Endpoint, h *host, credential keychain.Credential, schedule retry.Schedule, outage *retry.Outage) *client {
	c := &client{resolver: s.Resolver, host: h, endpoint: e, repository: s.op.repo, credential: credential, sentBefore: s.sentBefore}
	c.retry = retry.Transport{
		Next: watching{c}, Hosts: s.pool.load, Schedule: schedule, Outage: outage,
		Tenant: s.tenant, Repository: e.Repository, Login: credential.Config, Observer: s.chain.Link(seam.Key{}), Mirror: e.Mirror, Via: h.via,
	}
	c.redirect = redirect.Transport{Guards: &h.guards, Next: &c.retry}
	c.Transport = auth.Transport{
		Next: &c.redirect, Load: &c.retry, Registry: &h.auth, Credential: credential.Config, Scopes: s.op.at(e, h).scopes(), Namespace: e.Namespace,
		Workload: s.workload, Tenant: s.tenant, Sole: s.only != "", List: s.op.access == seam.List, Secrets: &c.secrets,
	}
	if s.shares {
		c.Next = sharing{c}
	}
	return c
}

// A watching is the layer that sees each try of a request. It tells the observer, and lets other calls obey a Retry-After.
type watching struct{ *client }

// RoundTrip implements http.RoundTripper.
func (c watching) RoundTrip(req *http.Request) (*http.Response, error) {
	began := time.Now()
	resp, err := c.host.connection.RoundTrip(req)
	event := keychain.Event{Kind: keychain.EventRequest, Mirror: c.endpoint.Mirror, Duration: time.Since(began)}
	if err != nil {
		event.Reason = verdict.Of(nil, err).Reason
	} else {
		event.Status = resp.StatusCode
		c.notePause(resp)
	}
	c.resolver.chain.Link(seam.Key{}).Observe(event)
	return resp, err
}

// newRequest returns a request of our own for a part of the endpoint's repository. No layer changes its header.
func (c *client) newRequest(ctx context.Context, method, resource, query string, header http.Header) *http.Request {
	return (&http.Request{Method: method, URL: locate(c.endpoint, resource, query), Header: header}).WithContext(ctx)
}

// getter lets package content read the endpoint's repository.
func (c *client) getter(ctx context.Context) content.Get {
	return func(resource, query string, header http.Header) (*http.Response, *verdict.Failure) {
		header["User-Agent"] = c.resolver.headHeader["User-Agent"]
		return c.succeeded(c.RoundTrip(c.newRequest(ctx, http.MethodGet, resource, query, header)))
	}
}

// succeeded returns a successful response, or else the failure.
func (c *client) succeeded(resp *http.Response, err error) (*http.Response, *verdict.Failure) {
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		return nil, c.Explainer().Explain(resp, err)
	}
	c.served = true
	return resp, nil
}

// locate returns the URL, with no scheme, of a part of the endpoint's repository, such as "/manifests/v1".
func locate(e route.Endpoint, resource, query string) *url.URL {
	u := &url.URL{Host: e.Host, Path: e.Root + "/" + e.Repository + resource, RawQuery: query}
	if e.Repository == "" {
		u.Path = e.Root + resource
	}
	if e.Namespace != "" && !strings.Contains("&"+query, "&ns=") { // https://github.com/containerd/containerd/blob/main/docs/hosts.md
		u.RawQuery = strings.TrimPrefix(query+"&ns="+url.QueryEscape(e.Namespace), "&")
	}
	return u
}

func (c *client) has(credential keychain.Credential) bool {
	return c.credential.Source == credential.Source && *c.credential.Config == *credential.Config
}

// isMoved reports whether the endpoint is a mirror, or has the repository under another name.
func (c *client) isMoved() bool { return c.endpoint.Mirror || c.endpoint.Repository != c.repository }

// speaksForTenant reports whether a tenant may read what the server says to c. It may not if
// the server is the operator's mirror, or is told who the operator is, since it may repeat that.
func (c *client) speaksForTenant() bool {
	return !c.lent && c.host.connection.Identified == nil && !c.isMoved()
}

// A pause is a Retry-After that later calls obey: https://www.rfc-editor.org/rfc/rfc9110#section-10.2.3.
type pause struct {
	until   time.Time
	failure *verdict.Failure
	// tenant and repository are those of the call that was told.
	tenant, repository string
}

// pauseKey names the calls that a Retry-After concerns: those with one credential at
// one host. Where tenants share the credential, or there is none, it concerns
// only one repository, so that no tenant can have the others paused.
func (c *client) pauseKey() auth.Key {
	if c.lent || c.credential.Anonymous() {
		return c.Key(nil, c.host.auth.ID, c.endpoint.Namespace, c.endpoint.Repository)
	}
	return c.Key(nil, c.host.auth.ID)
}

func (c *client) notePause(resp *http.Response) {
	if resp.StatusCode < http.StatusBadRequest || verdict.IsGuest(resp.Request) || c.retry.Schedule == nil {
		return
	}
	if retryAfter := netfault.RetryAfter(resp.Header); retryAfter > 0 && verdict.Of(resp, nil).Retry {
		p := pause{time.Now().Add(min(retryAfter, retry.MaxPause)), c.Explainer().Explain(resp, nil), c.Tenant, c.endpoint.Repository}
		c.host.hasPaused.Store(true)
		c.resolver.pauses.Put(c.pauseKey(), p, bounded.Charge{Owner: c.Tenant, Bytes: len(p.failure.Err.Message) + len(p.repository)})
	}
}

// awaitPause waits out a pause if that is within reason. Otherwise it returns the
// failure that began the pause, with the time that is left as its RetryAfter.
func (c *client) awaitPause(ctx context.Context, patient bool) *verdict.Failure {
	if !c.host.hasPaused.Load() {
		return nil
	}
	p, _ := c.resolver.pauses.Get(c.pauseKey())
	left := time.Until(p.until)
	switch {
	case left <= 0:
		return nil
	case left < verdict.TimeLeft(ctx) && (patient || left <= shortPause):
		if retry.Sleep(ctx, left) {
			return nil
		}
		return verdict.Interrupted(c.newRequest(ctx, http.MethodGet, "/", "", nil))
	}
	failure := p.failure.Copy()
	failure.Err.RetryAfter = left
	if p.tenant != c.Tenant && p.repository != c.endpoint.Repository { // the response may name the other tenant's repository
		failure.Summary = fmt.Sprintf("%d to another request with this credential", failure.Status)
		failure.Err.Message, failure.Err.Err = "the registry answered "+failure.Summary, &transport.Error{StatusCode: failure.Status}
	}
	return failure
}

package resolve

import (
	"context"
	"errors"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/content"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
	"github.com/ctxchain/ctxchain/resolve/internal/replay"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// A call is one request through Transport. It belongs to one goroutine, so it has no lock.
type call struct {
	*Resolver
	req      *http.Request
	op       operation
	kind     resource
	registry bool   // it is a request of the registry API
	pullOnly bool   // it is a request through PullTransport
	openedBy string // the source that opened the upload that it continues, if any
	// referral is set for an upload that the registry has sent to another host.
	referral guard.Referral

	resp       *http.Response // the successful one
	servedBy   route.Endpoint // where that is from
	ordinary   []ordinaryResponse
	usedToken  bool // the registry wanted a bearer token
	turnedAway bool // the registry is there, and has turned a credential away
	passing    bool // a first attempt met a fault that may pass
	stopped    bool // an attempt has ended the search
}

// An ordinaryResponse is a failure such as 404, which the caller may get as it is.
type ordinaryResponse struct {
	*http.Response
	cause   error // the *transport.Error by which the search's error can be matched to it
	byLogin bool
	mirror  bool
}

func (r *Resolver) newCall(req *http.Request, pullOnly bool) *call {
	c := &call{Resolver: r, pullOnly: pullOnly}
	c.op, c.kind, c.registry = classify(req)
	open, _ := r.uploads.Get(r.uploadKey(req.URL))
	c.referral = open.referral
	if open.op.repo != "" {
		c.op, c.kind, c.registry, c.openedBy = open.op, uploadResource, true, open.source
	}
	return c
}

func (c *call) do(ctx context.Context) (*http.Response, *keychain.Error) {
	isPing := c.req.URL.Path == "/v2/"
	switch {
	case c.pullOnly && c.op.access == seam.Write:
		return nil, &keychain.Error{
			Reason: keychain.Blocked, Target: c.op.target().String(), Message: "PullTransport sends no write", Hint: "push through Resolver.Transport",
		}
	case !c.registry:
		return c.doOutsideAPI(ctx)
	case isPing && c.isMoved(route.PullDigest): // the registry may be out of reach, and is not needed
		return c.unauthorized(), nil
	}
	purpose := c.purpose()
	trace, failure := c.search(ctx, c.op, purpose)
	if failure != nil && len(c.ordinary) == 0 && c.mayPrecedePush(trace) {
		push := c.op
		push.action, push.access = transport.PushScope, seam.Write
		if _, second := c.search(ctx, push, route.Direct); second == nil || len(c.ordinary) > 0 || c.stopped {
			failure = second
		}
	}
	switch {
	case failure == nil:
		return c.resp, nil
	case ctx.Err() != nil && failure.Reason != keychain.NotFound:
	case isPing && (c.turnedAway || c.routes != nil): // some of its repositories may have mirrors
		return c.unauthorized(), nil
	default:
		if resp := c.ordinaryFor(failure); resp != nil {
			return resp, nil
		}
	}
	if asNode := c.nodePurpose(); purpose != asNode && c.isMoved(asNode) && c.admit(c.op) == nil {
		failure.Hint = joinHints("if the program only reads, use Resolver.PullTransport, which asks the mirrors for this too", failure.Hint)
	}
	return nil, failure
}

// purpose says which hosts may serve the request. A client may send any read to learn what a
// push must write, and would write nothing if a mirror said that it is there already.
func (c *call) purpose() route.Purpose {
	asNode := c.nodePurpose()
	mayBeStale := asNode == route.ResolveTag && c.routes.BlockedBy(regname.Host(c.op.host()), c.op.repo) == "" // where it is blocked, no push follows
	if !c.pullOnly && asNode != route.List && (c.req.Method == http.MethodHead || mayBeStale) {
		return route.Direct
	}
	return asNode
}

// nodePurpose says which hosts a node would ask.
func (c *call) nodePurpose() route.Purpose {
	name := path.Base(c.req.URL.Path)
	switch {
	case c.op.access == seam.List, c.op.access == seam.Read && c.pullOnly && isReferrersTag(name):
		return route.List
	case c.op.access != seam.Read, c.kind == otherResource, isReferrersTag(name):
		return route.Direct
	case c.kind == blobResource:
		return route.PullBlob
	case strings.Contains(name, ":"):
		return route.PullDigest
	}
	return route.ResolveTag
}

// isReferrersTag recognises the tag that holds the list of an image's referrers, where a registry has no API for that:
// https://github.com/opencontainers/distribution-spec/blob/main/spec.md#referrers-tag-schema.
func isReferrersTag(tag string) bool {
	algorithm, sum, _ := strings.Cut(tag, "-")
	return (algorithm == "sha256" || algorithm == "sha512") && content.IsDigest("sha256:"+sum) // any sum is cut to that length
}

// isMoved reports whether the host settings have a mirror or another name for the repository.
func (c *call) isMoved(purpose route.Purpose) bool {
	endpoints, _ := c.route(c.op, purpose) // a failure comes from the search
	return slices.ContainsFunc(endpoints, func(e route.Endpoint) bool { return e.Mirror || e.Repository != c.op.repo })
}

func (c *call) search(ctx context.Context, op operation, purpose route.Purpose) (keychain.Trace, *keychain.Error) {
	s := search{Resolver: c.Resolver, op: op, purpose: purpose, use: c.attempt, only: c.openedBy, readsManifest: verdict.ReadsManifest(c.req), patient: true}
	return s.run(ctx)
}

// doOutsideAPI sends a request with no credential: for a foreign layer, or an upload that goes straight to storage.
func (c *call) doOutsideAPI(ctx context.Context) (*http.Response, *keychain.Error) {
	isUpload, find := c.referral != guard.Referral{}, c.endpoints
	if isUpload { // the registry that has sent us here has been admitted
		find = c.route
	}
	endpoints, failure := find(c.op, route.Direct) // for its TLS settings, and any block
	if failure != nil {
		return nil, failure
	}
	c.servedBy = endpoints[0]
	h := c.host(endpoints[0], c.op.access)
	if h.invalid != nil {
		return nil, ptr.To(*h.invalid)
	}
	if !isUpload {
		if c.referral, failure = h.guards.Foreign(c.req.URL); failure != nil {
			return nil, failure
		}
	}
	s := search{Resolver: c.Resolver, op: c.op}
	guest := s.newClient(endpoints[0], h, keychain.Credential{Config: &authn.AuthConfig{}}, retry.Patient, new(retry.Outage))
	resp, err := guest.Next.RoundTrip(c.req.WithContext(c.referral.Mark(verdict.AsGuest(ctx))))
	switch v := verdict.Of(resp, err); {
	case err != nil, v.Retry:
		c.passing = v.Retry
		return nil, guest.Explainer().Explain(resp, err).Copy().Err
	case v.Next != verdict.Done:
		guest.Explainer().Censor(resp)
	case isUpload:
		if failure := c.trackUpload(h, "", resp); failure != nil {
			return nil, failure.Err
		}
	}
	return resp, nil
}

// requestAt returns the request for an endpoint. Its URL has no scheme, since the connection layer chooses that.
func (c *call) requestAt(ctx context.Context, e route.Endpoint) *http.Request {
	req, u := c.req.WithContext(ctx), *c.req.URL
	u.Scheme, req.URL = "", &u
	if moved := e.Mirror || e.Root != route.DefaultRoot || e.Repository != c.op.repo || e.Namespace != ""; moved && c.openedBy == "" {
		req.URL, req.Host = locate(e, strings.TrimPrefix(u.Path, path.Join(route.DefaultRoot, c.op.repo)), u.RawQuery), ""
	}
	if e.Mirror {
		req.Header = req.Header.Clone()
		req.Header.Del("Cookie")
	}
	return req
}

// attempt sends the request with one credential.
func (c *call) attempt(ctx context.Context, with *client) *verdict.Failure {
	if !replay.Possible(c.req) {
		return verdict.Plain(verdict.Fail, keychain.Unauthorized, "not sent: the request's body cannot be sent twice")
	}
	resp, err := c.send(with, c.requestAt(ctx, with.endpoint)) //nolint:bodyclose // the caller gets it, or verdict.Of has closed it
	c.usedToken = c.usedToken || with.UsedToken()
	if err == nil && verdict.IsPageForWrite(resp) {
		resp, err = nil, verdict.WebPage()
	}
	if verdict.Of(resp, err).Next == verdict.Done {
		c.resp, c.servedBy = resp, with.endpoint
		if c.kind == uploadResource {
			return c.trackUpload(with.host, with.credential.Source, resp)
		}
		return nil
	}

	explainer := with.Explainer()
	f := explainer.Explain(resp, err)
	c.passing, c.stopped = c.passing || (f.Retry && with.failure == nil), f.Next != verdict.NextCredential
	c.turnedAway = c.turnedAway || with.UsedToken() || f.Refused() || f.Ordinary || f.Reason == keychain.Blocked
	if f.Ordinary && resp != nil {
		explainer.Censor(resp)
		c.ordinary = append(c.ordinary, ordinaryResponse{resp, f.Err.Err, !with.credential.Anonymous(), with.endpoint.Mirror})
	}
	if !replay.Possible(c.req) { // no other credential can be tried, so this is the cause
		f = f.Copy()
		f.Next = verdict.Fail
	}
	return f
}

// send answers a HEAD for a manifest with a GET, where the registry's own HEAD cannot tell.
func (c *call) send(with *client, req *http.Request) (*http.Response, error) {
	if c.kind != manifestResource || c.req.Method != http.MethodHead {
		return with.RoundTrip(req)
	}
	resp, byGET, err := with.headManifest(req)
	if err != nil || !byGET || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	m, failure := content.ReadManifest(resp, "")
	if failure != nil {
		return nil, failure
	}
	resp.Body, resp.ContentLength = http.NoBody, int64(len(m.Body))
	resp.Header.Set("Content-Length", strconv.Itoa(len(m.Body)))
	resp.Header.Set(content.DigestHeader, m.Digest)
	return resp, nil
}

// mayPrecedePush recognises a refused check for what exists. A push begins with
// those, and a registry may show a new repository only to a token that can push.
func (c *call) mayPrecedePush(trace keychain.Trace) bool {
	loginRefused := func(s keychain.Step) bool { return s.Provider != "" && s.Outcome == keychain.OutcomeRefused }
	return !c.pullOnly && c.req.Method == http.MethodHead && c.usedToken && !c.stopped && slices.ContainsFunc(trace, loginRefused)
}

// ordinaryFor returns the response that the caller gets in place of failure, or nil.
func (c *call) ordinaryFor(failure *keychain.Error) *http.Response {
	for _, o := range c.ordinary {
		if cause, _ := errs.AsType[*transport.Error](failure); failure.Provider == "" && errors.Is(o.cause, cause) {
			return o.Response
		}
	}
	// A client that probes, as every push does, goes on after a 404 but not after an error. One that gets a
	// manifest is better served by the error's cause. So is any read if a login that might have seen more could not be tried.
	getsManifest := verdict.ReadsManifest(c.req) && c.req.Method != http.MethodHead
	sourceFailed := failure.Provider != "" && (keychain.Transient(failure) || c.usedToken)
	isSure := !c.passing && !sourceFailed
	for _, o := range c.ordinary {
		stands := o.byLogin
		if verdict.IsRead(c.req) {
			stands = isSure
		}
		if stands && !getsManifest && !o.mirror && !c.stopped {
			return o.Response
		}
	}
	return nil
}

// unauthorized is the response to a ping that failed. It has no challenge, so that
// the caller begins no handshake of its own, and goes on to the repository.
func (c *call) unauthorized() *http.Response {
	c.req.URL.Scheme = "https"
	return &http.Response{
		Status: "401 Unauthorized", StatusCode: http.StatusUnauthorized, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{}, Body: http.NoBody, Request: c.req,
	}
}

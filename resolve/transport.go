package resolve

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/resolve/internal/content"
	"github.com/ctxchain/ctxchain/resolve/internal/replay"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// Transport gives any registry client what Digest has: each credential tried,
// tokens reused, deadlines kept and causes named. For go-containerregistry, pass
// it with remote.WithTransport, and no keychain. crane reads the Docker config
// unless told otherwise, so give it crane.WithAuth(authn.Anonymous) too.
//
// A refusal, a policy's block, 429, 5xx or lost connection is a [*keychain.Error],
// which wraps a *transport.Error if the registry answered. Any other response, 404
// among them, is returned as it is. The scheme of a registry URL is ignored: TLS is
// used unless Options.PlainHTTP allows plain HTTP.
//
// Credentials come from the chain alone, so remote.WithAuth and
// remote.WithAuthFromKeychain have no effect; add such a keychain to the chain with
// [keychain.Adapt]. remote.WithUserAgent and remote.WithRetryStatusCodes have none
// either; use Options.UserAgent.
//
// It is right for any client's reads and writes, since only the registry says what
// exists there. Only a GET by digest, which cannot be stale, goes through the mirrors
// of Options.Hosts. If the registry is blocked, no write can follow, and a GET by tag
// does too. A program that only reads should prefer [Resolver.PullTransport].
//
// A list of tags, repositories or referrers is asked for with the login, even where
// anonymous access would get one. It is not asked for anonymously once a login has been
// refused, or a source that was set up for the registry has failed.
//
// It also works inside another RoundTripper. remote then adds its own ping, and
// retries whose waits ignore ctx, so prefer Options.Wrap for tracing. For the sake
// of that ping, a request for /v2/ that the registry does not let in gets a 401
// without a challenge, in place of an error.
func (r *Resolver) Transport() http.RoundTripper { return r.newTransport(false) }

// PullTransport is [Resolver.Transport] for a program that only reads. It asks the
// mirrors first for all that a node would: manifests and blobs, by tag or by digest,
// with GET or HEAD. Lists go to the registry, or the host that takes its place. It refuses writes as Blocked.
//
// Never push through it. A client that is told that a mirror has the image writes nothing.
func (r *Resolver) PullTransport() http.RoundTripper { return r.newTransport(true) }

func (r *Resolver) newTransport(pullOnly bool) http.RoundTripper {
	roundTrip := func(req *http.Request) (*http.Response, error) { return r.newCall(req, pullOnly).roundTrip(req) }
	// This is the only way to a *transport.Wrapper, which remote leaves as it is. For
	// an anonymous user and no challenge, FromToken adds nothing and cannot fail.
	wrapper, _ := transport.FromToken(name.Registry{}, authn.Anonymous, netfault.RoundTripFunc(roundTrip), &transport.Challenge{}, nil)
	return wrapper
}

// roundTrip gives the call its time, and makes of its outcome what a caller of http.RoundTripper expects.
func (c *call) roundTrip(req *http.Request) (*http.Response, error) {
	limit := startTimeout(req.Context(), c.timeLimit(req))
	c.req = c.prepare(c.referral.Mark(limit), req)
	if _, fixed := req.Context().Deadline(); !fixed && replay.HasBody(req) && (c.kind == blobResource || c.kind == uploadResource) {
		limit.suspendForBody(c.req)
	}
	defer replay.Track(c.req)()

	resp, failure := c.do(c.req.Context())
	if failure != nil {
		defer limit.release()
		if c.passing && c.waitToRestart(limit, failure.RetryAfter) && hasRoomToRestart(req.Context(), 0) {
			return nil, restartable{failure}
		}
		return nil, failure
	}
	c.keepLinks(resp, req.URL)
	resp.Request = withoutCredential(req, resp.Request)
	switch {
	case c.kind == uploadResource:
		keepScheme(resp, req.URL)
	case c.kind == blobResource && resp.StatusCode < http.StatusMultipleChoices:
		limit.stop()
		resp.Body = &blobBody{resp.Body, c}
	}
	resp.Body = netfault.OnClose(resp.Body, limit.release)
	return resp, nil
}

// keepLinks makes a list that another host or name has served lead to its next page by the caller's own URL.
func (c *call) keepLinks(resp *http.Response, asked *url.URL) {
	if c.op.access != seam.List || resp != c.resp || (!c.servedBy.Mirror && c.servedBy.Repository == c.op.repo) {
		return
	}
	if next, _ := content.NextLink(resp); next != nil && sameHost(next, c.servedBy.Host) { // the client reports one that does not parse
		own := url.URL{Scheme: asked.Scheme, Host: asked.Host, Path: asked.Path, RawQuery: next.RawQuery}
		resp.Header.Set("Link", "<"+own.String()+`>; rel="next"`)
	}
}

func (c *call) timeLimit(req *http.Request) time.Duration {
	if deadline, ok := req.Context().Deadline(); ok {
		return time.Until(deadline)
	}
	if query := req.URL.Query(); !verdict.IsRead(req) && (query.Has("digest") || query.Has("mount")) {
		return max(c.opts.Timeout, commitTimeout)
	}
	return c.opts.Timeout
}

// prepare returns our own copy of a caller's request.
func (r *Resolver) prepare(ctx context.Context, req *http.Request) *http.Request {
	own := req.Clone(ctx)
	if own.Header == nil {
		own.Header = http.Header{}
	}
	own.Response, own.URL.User = nil, nil
	own.Header.Del("Authorization")
	own.Header.Set("User-Agent", cmp.Or(r.opts.UserAgent, own.Header.Get("User-Agent"), defaultUserAgent))
	return own
}

// withoutCredential returns the request that a caller finds in its response: its
// own, with the URL that answered, since a relative Location is based on that.
func withoutCredential(callers, sent *http.Request) *http.Request {
	shown := callers.Clone(callers.Context())
	shown.Header.Del("Authorization")
	shown.URL, shown.Body, shown.GetBody = sent.URL, nil, nil
	return shown
}

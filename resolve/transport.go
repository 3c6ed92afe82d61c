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
	"github.com/ctxchain/ctxchain/resolve/internal/replay"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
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
// with GET or HEAD. Lists go to the registry. It refuses writes as Blocked.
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

func (c *call) roundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	var limit *timeout
	if _, ok := ctx.Deadline(); !ok {
		limit = startTimeout(ctx, c.timeLimit(req))
		ctx = limit
	}
	c.req = c.prepare(ctx, req)
	if limit != nil && replay.HasBody(req) && (c.kind == blobResource || c.kind == uploadResource) {
		limit.suspendForBody(c.req)
	}
	defer replay.Track(c.req)()

	resp, failure := c.do(ctx)
	if failure != nil {
		if limit != nil {
			defer limit.release()
		}
		if c.passing && c.waitToRestart(ctx, failure.RetryAfter) && hasRoomToRestart(req.Context(), 0) {
			return nil, restartable{failure}
		}
		return nil, failure
	}
	resp.Request = withoutCredential(req, resp.Request)
	if c.kind == uploadResource {
		keepScheme(resp, req.URL)
	}
	if c.mirrorLimit != nil {
		resp.Body = &receivedBody{resp.Body, c.mirrorLimit}
	}
	if limit != nil {
		if c.kind == blobResource && resp.StatusCode < http.StatusMultipleChoices {
			limit.stop()
		}
		resp.Body = &receivedBody{resp.Body, limit}
	}
	return resp, nil
}

// timeLimit returns the time for a request whose context has no deadline.
func (c *call) timeLimit(req *http.Request) time.Duration {
	if query := req.URL.Query(); !verdict.IsRead(req) && (query.Has("digest") || query.Has("mount")) {
		return max(c.timeout, commitTimeout)
	}
	return c.timeout
}

// prepare returns our own copy of a caller's request.
func (r *Resolver) prepare(ctx context.Context, req *http.Request) *http.Request {
	own := req.Clone(ctx)
	if own.Response = nil; own.Header == nil {
		own.Header = http.Header{}
	}
	own.URL.User = nil
	own.Header.Del("Authorization")
	own.Header.Set("User-Agent", cmp.Or(r.userAgent, own.Header.Get("User-Agent"), defaultUserAgent))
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

// keepScheme gives an upload's next URL at the registry the scheme that the caller
// used. We ignore that scheme, but oras-go refuses a step from HTTPS to plain HTTP.
func keepScheme(resp *http.Response, asked *url.URL) {
	if next, err := resp.Location(); err == nil && next.Host == asked.Host && next.Scheme == "http" && asked.Scheme == "https" {
		next.Scheme = asked.Scheme
		resp.Header.Set("Location", next.String())
	}
}

// A restartable error makes remote start a broken upload anew.
type restartable struct{ error }

func (restartable) Temporary() bool { return true }
func (r restartable) Unwrap() error { return r.error }

// waitToRestart obeys a Retry-After, which remote would not. It reports false if
// that does not fit the deadline, or if the retry layer has obeyed it already.
func (c *call) waitToRestart(ctx context.Context, retryAfter time.Duration) bool {
	return retryAfter == 0 || (!verdict.IsRead(c.req) && hasRoomToRestart(ctx, retryAfter) && retry.Sleep(ctx, retryAfter))
}

// hasRoomToRestart reports whether a pause and remote's own wait before a restart, which ignores ctx, fit the deadline.
func hasRoomToRestart(ctx context.Context, pause time.Duration) bool {
	const longestWait = 3300 * time.Millisecond
	deadline, ok := ctx.Deadline()
	return ctx.Err() == nil && (!ok || time.Until(deadline) > pause+longestWait)
}

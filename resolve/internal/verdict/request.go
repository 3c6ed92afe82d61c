package verdict

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/ctxchain/ctxchain/internal/regname"
)

// A party is the server that a request went to, as messages name it.
type party string

const (
	registry       party = "the registry"
	tokenEndpoint  party = "the registry's token endpoint"
	redirectTarget party = "the host that the registry redirects to"
)

// A mark is the key of a fact that a request's context carries down the layers.
type mark int

const (
	forToken mark = iota
	asGuest
	callersDeadline
	onceOnly
	withoutHeaders
)

// ForToken returns a context that marks its requests as those to a token endpoint.
func ForToken(ctx context.Context) context.Context {
	return context.WithValue(ctx, forToken, true)
}

// IsForToken reports whether req goes to a token endpoint.
func IsForToken(req *http.Request) bool { return req.Context().Value(forToken) != nil }

// OnceOnly returns a context for a token request that uses something up, and so is never sent twice at a time.
func OnceOnly(ctx context.Context) context.Context { return context.WithValue(ctx, onceOnly, true) }

// IsOnceOnly reports whether req was marked by OnceOnly.
func IsOnceOnly(req *http.Request) bool { return req.Context().Value(onceOnly) != nil }

// Detach returns a context for a request that goes on after its caller has left. [TimeLeft] still gives the caller's.
func Detach(ctx context.Context) context.Context {
	return context.WithoutCancel(context.WithValue(ctx, callersDeadline, time.Now().Add(TimeLeft(ctx))))
}

// TimeLeft returns the time within which the caller wants an outcome, and after which no
// request is repeated. It is a year for a caller that has no deadline.
func TimeLeft(ctx context.Context) time.Duration {
	deadline, ok := ctx.Value(callersDeadline).(time.Time)
	if !ok {
		deadline, ok = ctx.Deadline()
	}
	if !ok {
		return 365 * 24 * time.Hour
	}
	return time.Until(deadline)
}

// Ended is ctx.Err, except that it knows a deadline of the resolver's own from any context below that.
func Ended(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

// Serves reports whether one call's verdict stands for another call too. That of a passing fault
// does not if the first call's deadline may have cut its retries short, and the other has more time.
func (v Verdict) Serves(first, other context.Context, retryAfter time.Duration) bool {
	const unhurried, noticeable = 3 * time.Second, 500 * time.Millisecond
	cutShort := v.Retry && TimeLeft(first) <= unhurried+retryAfter
	return !cutShort || TimeLeft(other)-TimeLeft(first) < noticeable || TimeLeft(other) <= retryAfter
}

// AsGuest returns a context for requests that are not the registry's own, and so get none of our identity.
func AsGuest(ctx context.Context) context.Context { return context.WithValue(ctx, asGuest, true) }

// IsGuest reports whether req was marked by AsGuest, or was redirected to another origin.
func IsGuest(req *http.Request) bool {
	return LeftOrigin(req) || req.Context().Value(asGuest) != nil
}

// WithoutHeaders returns a context for requests that get none of the headers that are configured for their host.
func WithoutHeaders(ctx context.Context) context.Context {
	return context.WithValue(ctx, withoutHeaders, true)
}

// IsWithoutHeaders reports whether req was marked by WithoutHeaders.
func IsWithoutHeaders(req *http.Request) bool { return req.Context().Value(withoutHeaders) != nil }

func partyOf(req *http.Request) party {
	switch {
	case IsForToken(req):
		return tokenEndpoint
	case LeftOrigin(req):
		return redirectTarget
	}
	return registry
}

// LeftOrigin reports whether any of the redirects that led to req went to another origin.
func LeftOrigin(req *http.Request) bool {
	for ; req.Response != nil; req = req.Response.Request {
		if !SameOrigin(req.URL, req.Response.Request.URL) {
			return true
		}
	}
	return false
}

// SameOrigin compares scheme, host and port: https://www.rfc-editor.org/rfc/rfc9110#section-4.3.1.
func SameOrigin(a, b *url.URL) bool {
	usualPort := map[string]string{"http": ":80", "https": ":443"}[a.Scheme]
	return a.Scheme == b.Scheme && strings.TrimSuffix(regname.Lower(a.Host), usualPort) == strings.TrimSuffix(regname.Lower(b.Host), usualPort)
}

// beforeRedirects returns the request that began the redirects to req.
func beforeRedirects(req *http.Request) *http.Request {
	for req.Response != nil {
		req = req.Response.Request
	}
	return req
}

// IsRead reports whether req is a GET or a HEAD.
func IsRead(req *http.Request) bool {
	return req.Method == "" || req.Method == http.MethodGet || req.Method == http.MethodHead
}

// ReadsBlob reports whether req, before any redirects, read a blob.
func ReadsBlob(req *http.Request) bool { return reads(req, "/blobs") }

// ReadsManifest reports whether req, before any redirects, read a manifest.
func ReadsManifest(req *http.Request) bool { return reads(req, "/manifests") }

// reads looks at the end of the path, since a repository's name may hold any keyword.
func reads(req *http.Request, keyword string) bool {
	req = beforeRedirects(req)
	path := req.URL.Path
	return IsRead(req) && strings.HasSuffix(path[:max(strings.LastIndexByte(path, '/'), 0)], keyword)
}

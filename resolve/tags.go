package resolve

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/content"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// Tags returns every tag of a repository, once and in the registry's order, or an error. It never returns part of the list.
//
// A mirror holds only some tags, so it asks the registry, or the host that takes its place. It sends the
// login even where anonymous access would get a list, and tries each. A next page on another host gets no
// credential. Past 1,000,000 tags or 20,000 pages it fails as Blocked. A skipped registry has no list, and is NotFound.
func (r *Resolver) Tags(ctx context.Context, repository string) ([]string, error) {
	ref, failure := r.reference(repository)
	switch last := repository[strings.LastIndexByte(repository, '/')+1:]; {
	case failure != nil && failure.Reason == keychain.InvalidReference:
		return nil, failure
	case strings.ContainsAny(last, ":@"):
		failure = &keychain.Error{Reason: keychain.InvalidReference, Message: "it has a tag or a digest", Hint: "name the repository alone"}
		failure.ShowToTenant().Target = scrub.Name(repository)
		return nil, failure
	case failure == nil && ref.image.Skipped:
		failure = (&keychain.Error{Reason: keychain.NotFound, Message: "its registry is skipped, since its images exist only on the node"}).ShowToTenant()
	}
	var tags []string
	if failure == nil {
		tags, failure = r.listTags(ctx, ref.op)
	}
	if failure != nil {
		failure.Target = ref.image.Repository
		return nil, failure
	}
	return tags, nil
}

func (r *Resolver) listTags(ctx context.Context, op operation) (tags []string, failure *keychain.Error) {
	ctx, cancel := r.withTimeout(ctx)
	defer cancel()
	op.access = seam.List
	s := search{Resolver: r, op: op, purpose: route.List}
	s.use = func(ctx context.Context, c *client) (f *verdict.Failure) {
		tags, f = content.AllTags(c.getter(ctx), func(from *http.Response, next *url.URL) (*http.Response, *verdict.Failure) {
			return s.nextPage(ctx, c, from.Request, next)
		})
		if f != nil {
			return c.sayWhatIsMissing(f, "list of tags")
		}
		return nil
	}
	_, failure = s.run(ctx)
	return tags, failure
}

// nextPage follows a list's link. On the endpoint's own host it keeps our scheme, since a registry behind a proxy may not know that.
func (s *search) nextPage(ctx context.Context, c *client, from *http.Request, next *url.URL) (*http.Response, *verdict.Failure) {
	req := (&http.Request{Method: http.MethodGet, URL: next, Header: http.Header{"User-Agent": s.headHeader["User-Agent"]}}).WithContext(ctx)
	if sameHost(next, c.endpoint.Host) {
		next.Scheme, next.Host = "", c.endpoint.Host
		next.RawQuery = locate(c.endpoint, "", next.RawQuery).RawQuery
		return c.succeeded(c.RoundTrip(req))
	}
	referral, blocked := c.host.guards.Redirect(from, next, false)
	if blocked != nil {
		return nil, verdict.Guarded(blocked)
	}
	guest := s.newClient(c.endpoint, c.host, keychain.Credential{Config: &authn.AuthConfig{}}, c.retry.Schedule, c.retry.Outage)
	resp, f := c.succeeded(guest.Next.RoundTrip(req.WithContext(referral.Mark(verdict.AsGuest(ctx)))))
	if f != nil && f.Refused() {
		f = verdict.Plain(verdict.NextHost, keychain.Blocked, "the list's next page is on another host, which wants a login, and no credential follows a link")
	}
	return resp, f
}

// sameHost reports whether a link leads to a host, whichever scheme it has.
func sameHost(link *url.URL, host string) bool {
	if link.Scheme == "http" {
		return regname.Host(strings.TrimSuffix(link.Host, ":80")) == regname.Host(strings.TrimSuffix(host, ":80"))
	}
	return regname.Host(link.Host) == regname.Host(host)
}

package resolve

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// Digest returns the image with the digest that its tag has now. An image that
// is pinned already, or whose registry is skipped, costs no I/O. Digests are
// never cached, since tags move. But lookups of one image with one credential that
// are in flight together share a request, whichever workloads they are for.
func (r *Resolver) Digest(ctx context.Context, image string) (Image, error) {
	observe := chainAccess.Observer(r.chain)
	if observe == nil {
		return r.digest(ctx, image)
	}
	began := time.Now()
	img, err := r.digest(ctx, image)
	observe(digestEvent(img, err, time.Since(began)))
	return img, err
}

func (r *Resolver) digest(ctx context.Context, image string) (Image, error) {
	ref, invalid := r.reference(image)
	if invalid != nil {
		return Image{}, invalid
	}
	img := ref.image
	if img.Skipped = (*r.skip)(ref.op.host()); img.Pinned || img.Skipped {
		return img, nil
	}

	s := search{Resolver: r, op: ref.op, purpose: route.ResolveTag, readsManifest: true}
	if _, ok := ctx.Deadline(); !ok {
		s.deadline = time.Now().Add(r.timeout)
	}
	s.use = func(ctx context.Context, c *client) *verdict.Failure {
		d := r.flights.describe(ctx, c, img.Tag, r.manifestHeader)
		if d.failure != nil {
			return sayWhatIsMissing(d.failure, c.credential, c.endpoint.Repository, fmt.Sprintf("tag %q", img.Tag))
		}
		img.Digest, img.MediaType = d.digest, d.mediaType
		return nil
	}
	result, failure := s.run(ctx)
	if failure != nil {
		failure.Target = ref.name
		return Image{}, failure
	}
	if img.Host, img.Trace = result.host, result.trace; result.limit != nil {
		result.limit.release()
	}
	return img, nil
}

// describe asks for the digest and media type of a tag.
func (c *client) describe(ctx context.Context, tag string, header http.Header) description {
	req := http.Request{Method: http.MethodHead, URL: locate(c.endpoint, "/manifests/"+tag, ""), Header: header}
	resp, byGET, err := c.headManifest(req.WithContext(ctx))
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		return description{failure: c.Explainer().Explain(resp, err)}
	}
	defer resp.Body.Close()
	if !byGET {
		return description{digest: resp.Header.Get(digestHeader), mediaType: mediaType(resp)}
	}
	m, failure := readManifest(resp)
	return description{m.digest, m.mediaType, failure}
}

// sayWhatIsMissing rewords a NotFound, which is easily taken for a problem with the login.
func sayWhatIsMissing(f *verdict.Failure, accepted keychain.Credential, repo, what string) *verdict.Failure {
	if f.Reason != keychain.NotFound {
		return f
	}
	missing := what + ", or no such repository"
	switch transport.ErrorCode(f.Code) {
	case transport.ManifestUnknownErrorCode:
		missing = what
	case transport.NameUnknownErrorCode:
		missing = fmt.Sprintf("repository %q", repo)
	default:
		if f.Summary != "404 Not Found" {
			missing += " (" + f.Summary + ")"
		}
	}
	who := accepted.Source
	if accepted.Anonymous() {
		who = "anonymous access"
	}
	reworded := *f
	reworded.Err = &keychain.Error{
		Reason:  keychain.NotFound,
		Message: fmt.Sprintf("the registry accepted %s, and has no %s", who, missing),
		Hint:    "check the name, and that the image was pushed",
		Err:     f.Err.Err,
	}
	return &reworded
}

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
// is pinned already, or whose registry is skipped, costs no I/O, but must be allowed
// like any other. Digests are never cached, since tags move. Lookups of one image with
// one credential share a request, whichever workloads they are for, but only one that is
// sent after each of them began. So a lookup that begins after a push sees it.
func (r *Resolver) Digest(ctx context.Context, image string) (Image, error) {
	observe := linkTo(r.chain).Observer()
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
		if failure := r.admitUnasked(ref, img.Skipped); failure != nil {
			return Image{}, failure
		}
		return img, nil
	}

	s := search{Resolver: r, op: ref.op, purpose: route.ResolveTag, readsManifest: true}
	if _, ok := ctx.Deadline(); !ok {
		s.deadline = time.Now().Add(r.timeout)
	}
	s.use = func(ctx context.Context, c *client) *verdict.Failure {
		d := r.flights.describe(ctx, c, img.Tag, r.manifestHeader)
		if d.failure != nil {
			return c.sayWhatIsMissing(d.failure, fmt.Sprintf("tag %q", img.Tag))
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

// admitUnasked returns why an image for which no request is needed may not be used, or nil.
func (r *Resolver) admitUnasked(ref *reference, skipped bool) *keychain.Error {
	failure := r.admit(ref.op)
	if failure == nil && !skipped { // the node will pull it, so some host must be allowed to serve it
		_, failure = r.endpoints(ref.op, route.PullDigest)
	}
	if failure != nil {
		failure.Target = ref.name
	}
	return failure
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
	m, failure := readManifest(resp, "")
	return description{m.digest, m.mediaType, failure}
}

// sayWhatIsMissing rewords a NotFound, which is easily taken for a problem with the login.
func (c *client) sayWhatIsMissing(f *verdict.Failure, what string) *verdict.Failure {
	if f.Reason != keychain.NotFound {
		return f
	}
	missing, said := what+", or no such repository", ""
	switch transport.ErrorCode(f.Code) {
	case transport.ManifestUnknownErrorCode:
		missing = what
	case transport.NameUnknownErrorCode:
		missing = fmt.Sprintf("repository %q", c.endpoint.Repository)
	default:
		if f.Summary != "404 Not Found" {
			said = " (" + f.Summary + ")"
		}
	}
	const text = "the registry accepted %s, and has no %s"
	who := c.credential.Source
	if c.credential.Anonymous() || c.Unsent() {
		who = "anonymous access"
	}
	e := &keychain.Error{
		Reason: keychain.NotFound, Message: fmt.Sprintf(text, who, missing+said), Hint: "check the name, and that the image was pushed", Err: f.Err.Err,
	}
	if e = e.ShowToTenant(); !c.speaksForTenant() {
		if c.endpoint.Mirror || c.endpoint.Repository != c.repository { // its name there is the operator's
			missing = what + ", or no such repository"
		}
		e.Tenant.Message = "the registry has no " + missing
	}
	reworded := *f
	reworded.Err = e
	return &reworded
}

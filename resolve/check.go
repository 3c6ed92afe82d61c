package resolve

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"

	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/platform"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// CheckOptions say what Check requires of an image.
type CheckOptions struct {
	// Platform is the node's, such as "linux/arm64", "linux/arm/v7" or
	// "windows/amd64:10.0.20348". As in containerd, a node also takes an image for an
	// older or 32-bit processor of its family. Empty means any platform.
	Platform string
}

// Check says whether a pull would work. It reads the manifest, of a pinned image
// too, and verifies it against its digest; then the platform's entry in an index,
// the config, and the start of one layer. Each part goes through the mirrors and
// credentials as it would for Digest. A skipped image costs no I/O, and passes.
//
// As on a node, only the best entry of each index counts. An image that is not in
// an index must be built for the platform too, although a node would download it.
//
// Its error is like Digest's; the Report has what it learnt either way. A missing
// platform is NotFound, and broken content InvalidImage. Docker Hub counts a check as a pull.
func (r *Resolver) Check(ctx context.Context, image string, opts CheckOptions) (Report, error) {
	ref, invalid := r.reference(image)
	if invalid != nil {
		return Report{Image: Image{Input: invalid.Target}}, invalid // without any password that was typed into it
	}
	c := checker{Resolver: r, ref: ref, report: Report{Image: ref.image}}
	if opts.Platform != "" {
		node, ok := platform.Parse(opts.Platform)
		if !ok {
			message := fmt.Sprintf("%q is not a platform", scrub.Name(opts.Platform))
			return c.report, &keychain.Error{Reason: keychain.InvalidConfig, Target: ref.name, Message: message, Hint: "write it as linux/arm64 or linux/arm/v7"}
		}
		c.node = &node
	}
	if c.report.Image.Skipped = (*r.skip)(ref.op.host()); c.report.Image.Skipped {
		if failure := r.admitUnasked(ref, true); failure != nil {
			return c.report, failure
		}
		return c.report, nil
	}

	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.timeout)
		defer cancel()
	}
	top, failure := c.topManifest(ctx)
	if failure == nil {
		failure = c.checkImage(ctx, top)
	}
	if failure != nil {
		failure.Target = ref.name
		return c.report, failure
	}
	return c.report, nil
}

// A checker is one call of Check. It belongs to one goroutine, so it has no lock.
type checker struct {
	*Resolver
	ref     *reference
	node    *v1.Platform // nil for any
	report  Report
	entries int // how many manifests it has read besides the first
}

// read searches for one part, and adds that to the report.
func (c *checker) read(ctx context.Context, part Part, sum string, use func(context.Context, *client) *verdict.Failure) (found, *keychain.Error) {
	record := Read{Part: part, Digest: sum}
	s := search{Resolver: c.Resolver, op: c.ref.op, purpose: route.PullDigest, use: use, readsManifest: true}
	switch {
	case part == PartConfig, part == PartLayer:
		s.purpose, s.readsManifest = route.PullBlob, false
	case sum == "":
		s.purpose = route.ResolveTag
	}
	s.asked = func(e route.Endpoint, trace keychain.Trace, failure *keychain.Error) {
		result := HostResult{Host: e.Host, Mirror: e.Mirror, Trace: trace}
		if failure != nil {
			result.Reason, result.Message = failure.Reason, failure.Message
		}
		record.Hosts = append(record.Hosts, result)
	}

	result, failure := s.run(ctx)
	if failure == nil && result.limit != nil {
		result.limit.release()
	}
	if accepted, ok := result.trace.Accepted(); ok {
		c.report.Source = accepted.Source
	}
	if failure != nil && part != PartManifest {
		lead := fmt.Sprintf("the manifest was read, but not its %s %s: ", part, sum)
		failure.Message = lead + failure.Message
		failure.Tenant.Message = lead + cmp.Or(failure.Tenant.Message, string(failure.Reason))
	}
	record.OK = failure == nil
	c.report.Reads = append(c.report.Reads, record)
	return result, failure
}

// topManifest reads what the image's name refers to.
func (c *checker) topManifest(ctx context.Context) (m manifest, _ *keychain.Error) {
	img := &c.report.Image
	name, missing := img.Tag, fmt.Sprintf("tag %q", img.Tag)
	if img.Pinned {
		name, missing = img.Digest, "manifest with this digest"
	}
	var lister tagLister
	result, failure := c.read(ctx, PartManifest, img.Digest, func(ctx context.Context, with *client) (f *verdict.Failure) {
		if m, f = with.getManifest(ctx, name, c.manifestHeader); f == nil {
			return nil
		}
		lister.consider(with, f)
		if f = with.sayWhatIsMissing(f, missing); f.Reason == keychain.NotFound && img.Pinned {
			f.Err.Hint = "check the name; a manifest that has lost its tag may have been deleted, so pin the image anew"
			f.Err.Tenant.Hint = f.Err.Hint
		}
		return f
	})
	if img.Trace = result.trace; failure == nil {
		img.Digest, img.MediaType, img.Host, c.report.Reads[0].Digest = m.digest, m.mediaType, result.host, m.digest
	} else if failure.Reason == keychain.NotFound && !img.Pinned {
		c.report.NearTags = lister.near(ctx, c.Resolver, img.Tag, c.manifestHeader.Get("User-Agent"))
	}
	return m, failure
}

// entry reads a manifest that an index lists.
func (c *checker) entry(ctx context.Context, sum v1.Hash) (m manifest, _ *keychain.Error) {
	_, failure := c.read(ctx, PartEntry, sum.String(), func(ctx context.Context, with *client) (f *verdict.Failure) {
		m, f = with.getManifest(ctx, sum.String(), c.manifestHeader)
		return aboutPart(f)
	})
	return m, failure
}

// getManifest reads a manifest by its tag, or by its digest, which it verifies.
func (c *client) getManifest(ctx context.Context, name string, header http.Header) (manifest, *verdict.Failure) {
	resp, failure := c.get(ctx, "/manifests/"+name, "", header)
	if failure != nil {
		return manifest{}, failure
	}
	defer resp.Body.Close()
	if !strings.Contains(name, ":") { // it is a tag
		name = ""
	}
	return readManifest(resp, name)
}

// get returns the successful response to a GET for a part of the endpoint's repository.
func (c *client) get(ctx context.Context, resource, query string, header http.Header) (*http.Response, *verdict.Failure) {
	req := http.Request{Method: http.MethodGet, URL: locate(c.endpoint, resource, query), Header: header}
	resp, err := c.RoundTrip(req.WithContext(ctx))
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		return nil, c.Explainer().Explain(resp, err)
	}
	return resp, nil
}

func hasDigest(content []byte, sum string) bool {
	d := digest.Digest(sum)
	return d.Validate() == nil && d.Algorithm().FromBytes(content) == d
}

// aboutPart gives a failure the hint that is true once the image's manifest has been read.
func aboutPart(f *verdict.Failure) *verdict.Failure {
	if f == nil {
		return nil
	}
	hinted, err := *f, *f.Err
	switch hinted.Err = &err; f.Reason {
	case keychain.Unauthorized:
		err.Hint = "grant the login access to the image's content too; on ECR that is ecr:GetDownloadUrlForLayer"
	case keychain.NotFound:
		err.Hint = "push the image again, since a part of it was deleted or never copied"
	default:
		return f
	}
	err.Tenant.Hint = err.Hint
	return &hinted
}

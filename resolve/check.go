package resolve

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/content"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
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
	ref, failure := r.reference(image)
	c := checker{Resolver: r, ref: ref, report: Report{Image: ref.image}}
	if failure == nil {
		failure = ref.blame(c.check(ctx, opts))
	}
	if failure != nil {
		return c.report, failure
	}
	return c.report, nil
}

// A checker is one call of Check. It finds the parts of an image, and package
// content judges them. It belongs to one goroutine, so it has no lock.
type checker struct {
	*Resolver
	ref    reference
	report Report
}

func (c *checker) check(ctx context.Context, opts CheckOptions) *keychain.Error {
	node, failure := content.ParsePlatform(opts.Platform)
	if failure != nil || c.ref.image.Skipped {
		return failure
	}
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	top, failure := c.topManifest(ctx)
	if failure != nil {
		return failure
	}
	image := content.Image{Node: node}
	image.Read = func(part, sum string, use func(content.Get) *verdict.Failure) *keychain.Error {
		return c.readPart(ctx, Part(part), sum, use)
	}
	failure = image.Check(top)
	c.report.Platforms, c.report.Platform = image.Offered, image.Chosen
	return failure
}

// read searches for one part, and adds that to the report.
func (c *checker) read(ctx context.Context, part Part, sum string, use func(context.Context, *client) *verdict.Failure) (keychain.Trace, *keychain.Error) {
	s := search{Resolver: c.Resolver, op: c.ref.op, purpose: route.PullDigest, use: use, readsManifest: true}
	switch {
	case part == PartConfig, part == PartLayer:
		s.purpose, s.readsManifest = route.PullBlob, false
	case sum == "":
		s.purpose = route.ResolveTag
	}
	trace, failure := s.run(ctx)
	if accepted, ok := trace.Accepted(); ok {
		c.report.Source = accepted.Source
	}
	c.report.Reads = append(c.report.Reads, Read{Part: part, Digest: sum, OK: failure == nil, Hosts: s.turns})
	return trace, failure
}

// topManifest reads what the image's name refers to.
func (c *checker) topManifest(ctx context.Context) (m content.Manifest, failure *keychain.Error) {
	img := &c.report.Image
	missing := fmt.Sprintf("tag %q", img.Tag)
	if img.Pinned {
		missing = "manifest with this digest"
	}
	var lister tagLister
	img.Trace, failure = c.read(ctx, PartManifest, img.Digest, func(ctx context.Context, with *client) (f *verdict.Failure) {
		m, f = content.GetManifest(with.getter(ctx), img.Tag, img.Digest)
		if f == nil {
			img.Digest, img.MediaType, img.Host = m.Digest, m.MediaType, with.endpoint.Host
			return nil
		}
		lister.consider(with, f)
		f = with.sayWhatIsMissing(f, missing)
		if f.Reason == keychain.NotFound && img.Pinned {
			return f.WithHint("check the name; a manifest that has lost its tag may have been deleted, so pin the image anew")
		}
		return f
	})
	c.report.Reads[0].Digest = img.Digest
	if failure != nil && failure.Reason == keychain.NotFound && !img.Pinned && lister.client != nil {
		c.report.NearTags = c.nearTags(ctx, lister.client)
	}
	return m, failure
}

// readPart reads a part that the top manifest leads to. Its failure says so, and has the hint that is true then.
func (c *checker) readPart(ctx context.Context, part Part, sum string, use func(content.Get) *verdict.Failure) *keychain.Error {
	_, failure := c.read(ctx, part, sum, func(ctx context.Context, with *client) *verdict.Failure {
		f := use(with.getter(ctx))
		switch {
		case f != nil && f.Refused():
			return f.WithHint("grant the login access to the image's content too; on ECR that is ecr:GetDownloadUrlForLayer")
		case f != nil && f.Reason == keychain.NotFound:
			return f.WithHint("push the image again, since a part of it was deleted or never copied")
		}
		return f
	})
	if failure != nil {
		lead := fmt.Sprintf("the manifest was read, but not its %s %s: ", part, sum)
		failure.Message = lead + failure.Message
		failure.Tenant.Message = lead + cmp.Or(failure.Tenant.Message, string(failure.Reason))
	}
	return failure
}

// tagListTime is the most time that the search for near tags takes.
const tagListTime = 3 * time.Second

// A tagLister picks the client that lists a repository's tags, of those that were told of a missing one.
type tagLister struct {
	client *client
	sure   bool // the registry showed the repository to the client
}

// consider keeps the client that is the likeliest to be allowed to list.
func (l *tagLister) consider(c *client, f *verdict.Failure) {
	if f.Reason != keychain.NotFound || f.Code == string(transport.NameUnknownErrorCode) {
		return
	}
	if sure := f.Next != verdict.NextCredential; sure || l.client == nil || (!l.sure && l.client.endpoint != c.endpoint) {
		l.client, l.sure = c, sure
	}
}

// nearTags returns the tags that resemble the missing one, as the host and the credential of a client list
// them. It starts no search, so what it is told changes no error and fetches no credential.
func (c *checker) nearTags(ctx context.Context, like *client) []string {
	ctx, cancel := context.WithTimeout(ctx, min(tagListTime, verdict.TimeLeft(ctx)/2))
	defer cancel()
	s := search{Resolver: c.Resolver, op: c.ref.op}
	s.op.access = seam.List
	lister := s.newClient(like.endpoint, like.host, like.credential, nil, new(retry.Outage))
	return content.NearTags(ctx, lister.getter(ctx), c.ref.image.Tag)
}

// A Report is what Check has learnt, whether or not a pull would work. It holds no
// secret. It names all the sources that were tried, so it is for the operator; a
// tenant's condition takes [keychain.TenantMessage] of the error.
type Report struct {
	// Image is what Digest returns, as far as it is known.
	Image Image `json:"image"`
	// Source names the credential that was accepted for the last part that the
	// registry let us ask about, or is "anonymous". It is empty if none was.
	Source string `json:"source,omitempty"`
	// Platforms are those on offer, without attestations.
	Platforms []string `json:"platforms,omitempty"`
	// Platform is the one of them that was checked.
	Platform string `json:"platform,omitempty"`
	// NearTags are a few tags that exist and resemble a missing one, the nearest first.
	NearTags []string `json:"nearTags,omitempty"`
	// Reads are in the order in which they were made.
	Reads []Read `json:"reads,omitempty"`
}

// A Read is the search for one part of an image.
type Read struct {
	Part Part `json:"part"`
	// Digest is empty for a tag that was not found.
	Digest string `json:"digest,omitempty"`
	// OK means that the last of Hosts gave the part.
	OK bool `json:"ok"`
	// Hosts are those that were asked, in order. None was if a policy blocked the read.
	Hosts []HostResult `json:"hosts,omitempty"`
}

// A Part is a kind of thing that a pull reads.
type Part string

// The parts.
const (
	PartManifest Part = "manifest" // the manifest or index that the image's name refers to
	PartEntry    Part = "entry"    // a manifest, or another index, that an index lists
	PartConfig   Part = "config"
	PartLayer    Part = "layer" // of which only the start is read
)

// A HostResult is what became of a read at one host.
type HostResult struct {
	Host   string `json:"host"`
	Mirror bool   `json:"mirror,omitempty"`
	// Trace lists the sources that were tried there.
	Trace keychain.Trace `json:"trace,omitempty"`
	// Reason and Message are empty if the host gave the part.
	Reason  keychain.Reason `json:"reason,omitempty"`
	Message string          `json:"message,omitempty"`
}

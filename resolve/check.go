package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/node"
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

// ErrGuarded is wrapped by the error of a call that one of this library's guards has stopped,
// or one of its limits on a check. A container runtime has none of those, and may go on.
var ErrGuarded = verdict.ErrGuarded

// Check says whether an image is whole, and can be reached with the resolver's credentials and mirrors. It reads the
// manifest, of a pinned image too, and verifies it against its digest; then the platform's entry in an index, the config,
// and the first byte and the size of each layer. A skipped image costs no I/O, and passes.
//
// As on a node, only the best entry of each index counts. An image that is not in
// an index must be built for the platform too, although a node would download it.
// Check finds its way in as Digest does, which a node may not: see [Resolver.CheckOnNode].
//
// Its error is like Digest's; the Report has what it learnt either way. A missing platform is
// NotFound. Broken content, and an artifact such as a Helm chart, is InvalidImage. Docker Hub counts a check as a pull.
func (r *Resolver) Check(ctx context.Context, image string, opts CheckOptions) (Report, error) {
	ref, failure := r.reference(image)
	c := &checker{Resolver: r, ref: ref, report: Report{Image: ref.image}}
	c.find = c.search
	if failure == nil {
		failure = ref.blame(c.check(ctx, opts))
	}
	if failure != nil {
		return c.report, failure
	}
	return c.report, nil
}

// A checker is one check of an image. It finds the parts, and package content judges them.
type checker struct {
	*Resolver
	ref reference
	// find looks for a part. It calls use with one client after another, until that returns nil.
	find    func(ctx context.Context, part Part, sum string, use func(context.Context, *client) *verdict.Failure) ([]HostResult, *keychain.Error)
	began   *route.Endpoint // the one that gave the manifest
	unknown string          // why a node may judge the content otherwise

	mu     sync.Mutex // guards report while layers are read
	report Report
}

func (c *checker) check(ctx context.Context, opts CheckOptions) *keychain.Error {
	platform, failure := content.ParsePlatform(opts.Platform)
	if failure != nil || c.ref.image.Skipped {
		return failure
	}
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	top, failure := c.topManifest(ctx, getManifest)
	if failure != nil {
		c.blameNetworks(ctx, failure)
		return failure
	}
	return c.checkContent(ctx, top, content.Options{Node: platform, Rules: node.Any})
}

// blameNetworks marks a failure of TLS that dockerd would not have. It lets a name go without TLS if that
// leads into a network of insecure-registries. We do not, since whoever forges an answer from DNS could then read a login.
func (c *checker) blameNetworks(ctx context.Context, failure *keychain.Error) {
	if failure.Reason != keychain.TLSFailure || c.routes.Networks() == nil {
		return
	}
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", (&url.URL{Host: failure.Host}).Hostname()) // with none, the failure stands
	for _, network := range c.routes.Networks() {
		if slices.ContainsFunc(addresses, func(a netip.Addr) bool { return network.Range.Contains(a.Unmap()) }) {
			failure.Message += fmt.Sprintf("; dockerd allows that, since the name leads into %s of insecure-registries, which here covers only hosts that are written as addresses", network.Range)
			failure.Err = errors.Join(ErrGuarded, failure.Err)
			return
		}
	}
}

func (c *checker) checkContent(ctx context.Context, top content.Manifest, opts content.Options) *keychain.Error {
	image := content.Image{Options: opts}
	image.Read = func(part, sum string, use func(content.Get) *verdict.Failure) *keychain.Error {
		return c.readPart(ctx, Part(part), sum, use)
	}
	failure := image.Check(top)
	c.report.Platforms, c.report.Platform = image.Offered, image.Chosen
	if c.unknown = image.Doubt; failure == nil {
		c.unknown = image.Unknown
	}
	return failure
}

// search is find for Check. A mirror that only resolves tags serves the whole of a pull that has begun there.
func (c *checker) search(ctx context.Context, part Part, sum string, use func(context.Context, *client) *verdict.Failure) ([]HostResult, *keychain.Error) {
	s := search{Resolver: c.Resolver, op: c.ref.op, purpose: route.PullDigest, use: use, readsManifest: true, also: c.began}
	switch {
	case part == PartConfig, part == PartLayer:
		s.purpose, s.readsManifest = route.PullBlob, false
	case sum == "":
		s.purpose = route.ResolveTag
	}
	_, failure := s.run(ctx)
	return s.turns, failure
}

// read finds one part, and adds that to the report.
func (c *checker) read(ctx context.Context, part Part, sum string, use func(context.Context, *client) *verdict.Failure) *keychain.Error {
	read := Read{Part: part, Digest: sum}
	var failure *keychain.Error
	read.Hosts, failure = c.find(ctx, part, sum, use)
	read.OK = failure == nil
	c.mu.Lock()
	defer c.mu.Unlock()
	if accepted, ok := traceOf(read, failure).Accepted(); ok {
		c.report.Source = accepted.Source
	}
	c.report.Reads = append(c.report.Reads, read)
	return failure
}

// traceOf returns the trace of the host that has served, or that explains the most.
func traceOf(read Read, failure *keychain.Error) keychain.Trace {
	if failure != nil {
		return failure.Trace
	}
	return read.Hosts[len(read.Hosts)-1].Trace
}

func getManifest(ctx context.Context, with *client, img Image) (content.Manifest, *verdict.Failure) {
	return content.GetManifest(with.getter(ctx), img.Tag, img.Digest)
}

// topManifest reads what the image's name refers to.
func (c *checker) topManifest(ctx context.Context, get func(context.Context, *client, Image) (content.Manifest, *verdict.Failure)) (m content.Manifest, failure *keychain.Error) {
	img := &c.report.Image
	missing := fmt.Sprintf("tag %q", img.Tag)
	if img.Pinned {
		missing = "manifest with this digest"
	}
	var lister tagLister
	failure = c.read(ctx, PartManifest, img.Digest, func(ctx context.Context, with *client) (f *verdict.Failure) {
		m, f = get(ctx, with, *img)
		if f == nil {
			img.Digest, img.MediaType, img.Host, c.began = m.Digest, m.MediaType, with.endpoint.Host, &with.endpoint
			return nil
		}
		lister.consider(with, f)
		f = with.sayWhatIsMissing(f, missing)
		if f.Reason == keychain.NotFound && img.Pinned {
			return f.WithHint("check the name; a manifest that has lost its tag may have been deleted, so pin the image anew")
		}
		return f
	})
	c.report.Reads[0].Digest, img.Trace = img.Digest, traceOf(c.report.Reads[0], failure)
	if failure == nil || failure.Reason != keychain.NotFound || img.Pinned || lister.client == nil {
		return m, failure
	}
	var exists bool
	c.report.NearTags, exists = c.nearTags(ctx, lister.client)
	if !exists && lister.client.endpoint.Host == failure.Host { // some registries say MANIFEST_UNKNOWN for a repository that they lack
		f := lister.failure.Copy()
		f.Code = string(transport.NameUnknownErrorCode)
		said := lister.client.sayWhatIsMissing(f, missing).Err
		failure.Message, failure.Tenant = said.Message, said.Tenant
	}
	return m, failure
}

// readPart reads a part that the top manifest leads to. Its failure says so, and has the hint that is true then.
func (c *checker) readPart(ctx context.Context, part Part, sum string, use func(content.Get) *verdict.Failure) *keychain.Error {
	failure := c.read(ctx, part, sum, func(ctx context.Context, with *client) *verdict.Failure {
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
	client  *client
	failure *verdict.Failure // what it was told
	sure    bool             // the registry showed the repository to the client
}

// consider keeps the client that is the likeliest to be allowed to list.
func (l *tagLister) consider(c *client, f *verdict.Failure) {
	if f.Reason != keychain.NotFound || f.Code == string(transport.NameUnknownErrorCode) {
		return
	}
	if sure := f.Next != verdict.NextCredential; sure || l.client == nil || (!l.sure && l.client.endpoint != c.endpoint) {
		l.client, l.failure, l.sure = c, f, sure
	}
}

// nearTags returns the tags that resemble the missing one, as the host and the credential of a client list
// them. It starts no search, so it fetches no credential. It reports false if the repository does not exist.
func (c *checker) nearTags(ctx context.Context, like *client) (near []string, exists bool) {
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
	// Reads are in the order in which they ended. Those of layers overlap.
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
	PartLayer    Part = "layer" // of which only the first byte is read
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

package resolve

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/platform"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const (
	// maxEntries is how many manifests one check reads besides the first.
	maxEntries = 16
	// maxValues bounds the time and memory that parsing takes. An entry or a layer has fewer than ten.
	maxValues = 100_000
	// A report has maxPlatforms at most, and an error names the first few.
	maxPlatforms, platformsInError = 100, 12
)

// checkImage follows the top manifest to the node's image, and checks its blobs.
// See https://github.com/opencontainers/image-spec/blob/main/image-index.md.
func (c *checker) checkImage(ctx context.Context, top manifest) *keychain.Error {
	runs, failure := c.follow(ctx, top, nil)
	if failure == nil && !runs {
		return c.noPlatform()
	}
	return failure
}

// follow checks an image, or the one that an index has for the node. listed is
// m's platform in an index, if it has one. It reports false if the node can run none.
func (c *checker) follow(ctx context.Context, m manifest, listed *v1.Platform) (runs bool, _ *keychain.Error) {
	if bytes.Count(m.body, []byte(",")) >= maxValues {
		return false, malformedContent(fmt.Sprintf("the manifest has more than the limit of %d values", maxValues))
	}
	index, failure := parseIndex(m)
	if failure != nil {
		return false, failure
	}
	if index == nil {
		return c.checkContent(ctx, m, listed)
	}

	// A node reads only the best entry. The others are read to tell what is on
	// offer or, for any platform, because a copy may hold only some of them.
	var missing *keychain.Error
	for i, d := range c.candidates(index) {
		entry, failure := c.fetch(ctx, d)
		if failure == nil {
			runs, failure = c.follow(ctx, entry, d.Platform)
		}
		switch {
		case runs && i > 0 && c.node != nil:
			c.choose(nil)
			message := fmt.Sprintf("the index has an image for %s, but a node takes an earlier entry, which turns out to have none", platform.Name(*c.node))
			return false, notFound(message, "push the index again, with the right platform on each entry")
		case runs:
			return true, nil
		case failure != nil && (c.node != nil || failure.Reason != keychain.NotFound):
			return false, failure
		}
		missing = cmp.Or(missing, failure)
	}
	return false, missing
}

// candidates returns the entries that may serve the node, the best first. It adds the platforms of all to the report.
func (c *checker) candidates(index *v1.IndexManifest) []v1.Descriptor {
	byRank := map[int][]v1.Descriptor{}
	for _, d := range index.Manifests {
		if isAttestation(d) || !isManifest(d.MediaType) {
			continue
		}
		if d.Platform != nil && d.Platform.Architecture == "" {
			d.Platform = nil
		}
		c.offer(d.Platform)
		if rank, ok := c.rank(d.Platform); ok {
			byRank[rank] = append(byRank[rank], d)
		}
	}
	var sorted []v1.Descriptor
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		sorted = append(sorted, byRank[rank]...)
	}
	return sorted
}

func (c *checker) fetch(ctx context.Context, d v1.Descriptor) (manifest, *keychain.Error) {
	if c.entries++; c.entries > maxEntries {
		return manifest{}, malformedContent(fmt.Sprintf("finding the image in its index takes more than the limit of %d manifests", maxEntries))
	}
	if d.Digest.Hex == "" {
		return manifest{}, malformedContent("an entry of the index has no digest")
	}
	m, failure := c.entry(ctx, d.Digest)
	if failure == nil && int64(len(signedPayload(m.body))) != d.Size {
		failure = checkSize(PartEntry, m.body, d)
	}
	return m, failure
}

// checkSize fails where containerd would, with "failed size validation".
func checkSize(part Part, content []byte, d v1.Descriptor) *keychain.Error {
	if int64(len(content)) == d.Size {
		return nil
	}
	return malformedContent(fmt.Sprintf("the %s %s has %d bytes, but is listed with %d", part, d.Digest, len(content), d.Size))
}

// parseIndex returns nil if m is not an index.
func parseIndex(m manifest) (*v1.IndexManifest, *keychain.Error) {
	index, err := v1.ParseIndexManifest(bytes.NewReader(m.body))
	switch declared := types.MediaType(m.mediaType).IsIndex(); {
	case err != nil && declared:
		return nil, malformedContent("the index does not parse: " + scrub.Text(err.Error()))
	case err == nil && (declared || index.Manifests != nil): // some servers give every file one content type
		return index, nil
	}
	return nil, nil
}

// isAttestation follows https://docs.docker.com/build/metadata/attestations/attestation-storage/.
func isAttestation(d v1.Descriptor) bool {
	return d.Annotations["vnd.docker.reference.type"] == "attestation-manifest" || (d.Platform != nil && platform.IsUnknown(*d.Platform))
}

func isManifest(t types.MediaType) bool {
	return t == "" || t.IsIndex() || t.IsImage() || t == types.DockerManifestSchema1 || t == types.DockerManifestSchema1Signed
}

// rank reports whether the node may run an image, and is lowest for the platform
// that it prefers. An image that names no platform comes last.
func (c *checker) rank(p *v1.Platform) (rank int, ok bool) {
	switch {
	case p == nil:
		return math.MaxInt, true
	case c.node == nil:
		return 0, true
	}
	return platform.Rank(*c.node, *p)
}

func (c *checker) offer(p *v1.Platform) {
	if offered := &c.report.Platforms; p != nil && len(*offered) < maxPlatforms && !slices.Contains(*offered, platform.Name(*p)) {
		*offered = append(*offered, platform.Name(*p))
	}
}

func (c *checker) noPlatform() *keychain.Error {
	offered := c.report.Platforms
	if len(offered) == 0 || c.node == nil {
		return notFound("the index lists no image", "push the image again")
	}
	list := strings.Join(offered[:min(len(offered), platformsInError)], ", ")
	if len(offered) > platformsInError {
		list += " and others"
	}
	message := fmt.Sprintf("the image is not built for %s, only for %s", platform.Name(*c.node), list)
	return notFound(message, "build it for that platform, or run it on another node")
}

func notFound(message, hint string) *keychain.Error {
	return (&keychain.Error{Reason: keychain.NotFound, Message: message, Hint: hint}).ShowToTenant()
}

// malformedContent is for content that has its digest, and so is the same at every host.
func malformedContent(message string) *keychain.Error { return verdict.InvalidImage(message).Err }

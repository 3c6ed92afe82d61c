package resolve

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/platform"
)

const (
	// maxEntries is how many manifests one check reads besides the first.
	maxEntries = 16
	// A report has maxPlatforms at most, and an error names the first few.
	maxPlatforms, platformsInError = 100, 12
)

// checkImage follows the top manifest to the node's image, and checks its blobs.
// See https://github.com/opencontainers/image-spec/blob/main/image-index.md.
func (c *checker) checkImage(ctx context.Context, top manifest) *keychain.Error {
	index, failure := parseIndex(top)
	if failure != nil {
		return failure
	}
	if index == nil {
		runs, failure := c.checkContent(ctx, top, nil)
		if failure == nil && !runs {
			return c.noPlatform()
		}
		return failure
	}

	w := indexWalk{checker: c}
	w.collect(ctx, index)
	slices.SortStableFunc(w.images, func(a, b v1.Descriptor) int { return cmp.Compare(c.rank(a.Platform), c.rank(b.Platform)) })
	for _, d := range w.images {
		m, failure := w.fetch(ctx, d)
		var runs bool
		if failure == nil {
			runs, failure = c.checkContent(ctx, m, d.Platform)
		}
		switch {
		case failure == nil && runs:
			return nil
		case failure != nil && (c.node != nil || failure.Reason != keychain.NotFound): // a node tries only its best entry
			return failure
		}
		w.failure = cmp.Or(w.failure, failure) // a copy may hold only some of the platforms
	}
	return cmp.Or(w.failure, c.noPlatform())
}

// An indexWalk finds the images that an index, and those nested in it, have for the node.
type indexWalk struct {
	*checker
	images  []v1.Descriptor
	fetched int
	failure *keychain.Error // the first; it counts only if no image passes
}

func (w *indexWalk) collect(ctx context.Context, index *v1.IndexManifest) {
	for _, d := range index.Manifests {
		if isAttestation(d) || !isManifest(d.MediaType) {
			continue
		}
		if d.Platform != nil && d.Platform.Architecture == "" {
			d.Platform = nil
		}
		w.offer(d.Platform)
		switch {
		case !w.canRun(d.Platform):
		case !d.MediaType.IsIndex():
			w.images = append(w.images, d)
		default:
			m, failure := w.fetch(ctx, d)
			var nested *v1.IndexManifest
			if failure == nil {
				nested, failure = parseIndex(m)
			}
			if w.failure = cmp.Or(w.failure, failure); nested != nil {
				w.collect(ctx, nested)
			}
		}
	}
}

func (w *indexWalk) fetch(ctx context.Context, d v1.Descriptor) (manifest, *keychain.Error) {
	if w.fetched++; w.fetched > maxEntries {
		return manifest{}, malformedContent(fmt.Sprintf("finding the image in its index takes more than the limit of %d manifests", maxEntries))
	}
	if d.Digest.Hex == "" {
		return manifest{}, malformedContent("an entry of the index has no digest")
	}
	return w.entry(ctx, d.Digest)
}

// parseIndex returns nil if m is not an index.
func parseIndex(m manifest) (*v1.IndexManifest, *keychain.Error) {
	index, err := v1.ParseIndexManifest(bytes.NewReader(m.body))
	switch declared := types.MediaType(m.mediaType).IsIndex(); {
	case err != nil && declared:
		return nil, malformedContent("the index does not parse: " + scrub.Text(err.Error()))
	case err != nil, !declared && index.Manifests == nil: // some servers give every file one content type
		return nil, nil
	}
	return index, nil
}

// isAttestation follows https://docs.docker.com/build/metadata/attestations/attestation-storage/.
func isAttestation(d v1.Descriptor) bool {
	return d.Annotations["vnd.docker.reference.type"] == "attestation-manifest" || (d.Platform != nil && platform.IsUnknown(*d.Platform))
}

func isManifest(t types.MediaType) bool {
	return t == "" || t.IsIndex() || t.IsImage() || t == types.DockerManifestSchema1 || t == types.DockerManifestSchema1Signed
}

// rank is lowest for the platform that the node prefers. An entry that names none comes last.
func (c *checker) rank(p *v1.Platform) int {
	if p == nil {
		return math.MaxInt
	}
	if c.node == nil {
		return 0
	}
	rank, _ := platform.Rank(*c.node, *p)
	return rank
}

// canRun is true where the platform is not known.
func (c *checker) canRun(p *v1.Platform) bool {
	if p == nil || c.node == nil {
		return true
	}
	_, ok := platform.Rank(*c.node, *p)
	return ok
}

func (c *checker) offer(p *v1.Platform) {
	if offered := &c.report.Platforms; p != nil && len(*offered) < maxPlatforms && !slices.Contains(*offered, platform.Name(*p)) {
		*offered = append(*offered, platform.Name(*p))
	}
}

func (c *checker) noPlatform() *keychain.Error {
	offered := c.report.Platforms
	if len(offered) == 0 || c.node == nil {
		return &keychain.Error{Reason: keychain.NotFound, Message: "the index lists no image", Hint: "push the image again"}
	}
	list := strings.Join(offered[:min(len(offered), platformsInError)], ", ")
	if len(offered) > platformsInError {
		list += " and others"
	}
	return &keychain.Error{
		Reason:  keychain.NotFound,
		Message: fmt.Sprintf("the image is not built for %s, only for %s", platform.Name(*c.node), list),
		Hint:    "build it for that platform, or run it on another node",
	}
}

// malformedContent is for content that has its digest, and so is the same at every host.
func malformedContent(message string) *keychain.Error {
	return &keychain.Error{Reason: keychain.RegistryUnavailable, Message: message}
}

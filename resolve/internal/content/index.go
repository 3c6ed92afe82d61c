// Package content judges what a registry has sent: whether a manifest has its digest, whether
// an image is whole and runs on a platform, and which tags are near a missing one. It reads
// through the functions that it is given, and knows nothing of hosts or credentials.
package content

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// A Get returns the successful response to a GET for a part of a repository, such as "/manifests/v1".
// It asks one host with one credential.
type Get func(resource, query string, header http.Header) (*http.Response, *verdict.Failure)

// An Image is the check of one image. It belongs to one goroutine, so it has no lock.
type Image struct {
	// Node is the platform that must run it, or nil for any.
	Node *v1.Platform
	// Read searches for an "entry", a "config" or a "layer". It calls use with one Get after another, until that returns nil.
	Read func(part, digest string, use func(Get) *verdict.Failure) *keychain.Error

	// Offered are the platforms that Check has seen, and Chosen is the one that it has checked.
	Offered []string
	Chosen  string
	entries int // how many manifests it has read besides the first
}

const (
	// maxEntries is how many manifests one check reads besides the first.
	maxEntries = 16
	// maxValues bounds the time and memory that parsing takes. An entry or a layer has fewer than ten.
	maxValues = 100_000
	// A report has maxPlatforms at most, and an error names the first few.
	maxPlatforms, platformsInError = 100, 12
)

// Check follows the top Manifest to the node's image, and checks its blobs.
// See https://github.com/opencontainers/image-spec/blob/main/image-index.md.
func (c *Image) Check(top Manifest) *keychain.Error {
	runs, failure := c.follow(top, nil)
	if failure == nil && !runs {
		return c.noPlatform()
	}
	return failure
}

// follow checks an image, or the one that an index has for the node. listed is
// m's platform in an index, if it has one. It reports false if the node can run none.
func (c *Image) follow(m Manifest, listed *v1.Platform) (runs bool, _ *keychain.Error) {
	if bytes.Count(m.Body, []byte(",")) >= maxValues {
		return false, malformedContent(fmt.Sprintf("the manifest has more than the limit of %d values", maxValues))
	}
	index, failure := parseIndex(m)
	if failure != nil {
		return false, failure
	}
	if index == nil {
		return c.checkContent(m, listed)
	}

	// A node reads only the best entry. The others are read to tell what is on
	// offer or, for any platform, because a copy may hold only some of them.
	var missing *keychain.Error
	for i, d := range c.candidates(index) {
		entry, failure := c.fetch(d)
		if failure == nil {
			runs, failure = c.follow(entry, d.Platform)
		}
		switch {
		case runs && i > 0 && c.Node != nil:
			c.Chosen = ""
			message := fmt.Sprintf("the index has an image for %s, but a node takes an earlier entry, which turns out to have none", platformName(c.Node))
			return false, notFound(message, "push the index again, with the right platform on each entry")
		case runs:
			return true, nil
		case failure != nil && (c.Node != nil || failure.Reason != keychain.NotFound):
			return false, failure
		}
		missing = cmp.Or(missing, failure)
	}
	return false, missing
}

// candidates returns the entries that may serve the node, the best first. It adds the platforms of all to the report.
func (c *Image) candidates(index *v1.IndexManifest) []v1.Descriptor {
	var usable []v1.Descriptor
	for _, d := range index.Manifests {
		if isAttestation(d) || !isManifest(d.MediaType) {
			continue
		}
		if d.Platform != nil && d.Platform.Architecture == "" {
			d.Platform = nil
		}
		c.offer(d.Platform)
		if c.rank(d.Platform) >= 0 {
			usable = append(usable, d)
		}
	}
	slices.SortStableFunc(usable, func(a, b v1.Descriptor) int { return cmp.Compare(c.rank(a.Platform), c.rank(b.Platform)) })
	return usable
}

// fetch reads a manifest that an index lists.
func (c *Image) fetch(d v1.Descriptor) (m Manifest, _ *keychain.Error) {
	c.entries++
	switch {
	case c.entries > maxEntries:
		return m, malformedContent(fmt.Sprintf("finding the image in its index takes more than the limit of %d manifests", maxEntries))
	case d.Digest.Hex == "":
		return m, malformedContent("an entry of the index has no digest")
	}
	failure := c.Read("entry", d.Digest.String(), func(get Get) (f *verdict.Failure) {
		m, f = GetManifest(get, "", d.Digest.String())
		return f
	})
	if failure == nil && int64(len(signedPayload(m.Body))) != d.Size {
		failure = checkSize("entry", m.Body, d)
	}
	return m, failure
}

// checkSize fails where containerd would, with "failed size validation".
func checkSize(part string, content []byte, d v1.Descriptor) *keychain.Error {
	if int64(len(content)) == d.Size {
		return nil
	}
	return malformedContent(fmt.Sprintf("the %s %s has %d bytes, but is listed with %d", part, d.Digest, len(content), d.Size))
}

// parseIndex returns nil if m is not an index.
func parseIndex(m Manifest) (*v1.IndexManifest, *keychain.Error) {
	index, err := v1.ParseIndexManifest(bytes.NewReader(m.Body))
	switch declared := types.MediaType(m.MediaType).IsIndex(); {
	case err != nil && declared:
		return nil, malformedContent("the index does not parse: " + scrub.Text(err.Error()))
	case err == nil && (declared || index.Manifests != nil): // some servers give every file one content type
		return index, nil
	}
	return nil, nil
}

// isAttestation follows https://docs.docker.com/build/metadata/attestations/attestation-storage/.
func isAttestation(d v1.Descriptor) bool {
	return d.Annotations["vnd.docker.reference.type"] == "attestation-manifest" || (d.Platform != nil && isUnknown(*d.Platform))
}

func isManifest(t types.MediaType) bool {
	return t == "" || t.IsIndex() || t.IsImage() || t == types.DockerManifestSchema1 || t == types.DockerManifestSchema1Signed
}

// rank is negative if the node cannot run an image, and otherwise lowest for the
// platform that it prefers. An image that names no platform comes last.
func (c *Image) rank(p *v1.Platform) int {
	switch {
	case p == nil:
		return math.MaxInt
	case c.Node == nil:
		return 0
	}
	return rankPlatform(*c.Node, *p)
}

func (c *Image) offer(p *v1.Platform) {
	if p != nil && len(c.Offered) < maxPlatforms && !slices.Contains(c.Offered, platformName(p)) {
		c.Offered = append(c.Offered, platformName(p))
	}
}

func (c *Image) noPlatform() *keychain.Error {
	offered := c.Offered
	if len(offered) == 0 || c.Node == nil {
		return notFound("the index lists no image", "push the image again")
	}
	list := strings.Join(offered[:min(len(offered), platformsInError)], ", ")
	if len(offered) > platformsInError {
		list += " and others"
	}
	message := fmt.Sprintf("the image is not built for %s, only for %s", platformName(c.Node), list)
	return notFound(message, "build it for that platform, or run it on another node")
}

func notFound(message, hint string) *keychain.Error {
	return (&keychain.Error{Reason: keychain.NotFound, Message: message, Hint: hint}).ShowToTenant()
}

// malformedContent is for content that has its digest, and so is the same at every host.
func malformedContent(message string) *keychain.Error { return verdict.InvalidImage(message).Err }

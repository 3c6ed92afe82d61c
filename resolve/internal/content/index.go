// Package content judges what a registry has sent: whether a manifest has its digest, whether
// an image is whole and runs on a platform, and which tags are near a missing one. It reads
// through the functions that it is given, and knows nothing of hosts or credentials.
package content

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// A Get returns the successful response to a GET for a part of a repository, such as "/manifests/v1".
// It asks one host with one credential.
type Get func(resource, query string, header http.Header) (*http.Response, *verdict.Failure)

// Options say what an image must be.
type Options struct {
	// Node is the platform that must run it, or nil for any.
	Node  *v1.Platform
	Rules node.Rules
	// Volume means that it is to be mounted, and not run.
	Volume bool
	// MayPullLocally means that the node's settings are not known, and may turn off the transfer service of Rules.
	MayPullLocally bool
}

// An Image is the check of one image. It belongs to one goroutine, except while it reads layers.
type Image struct {
	Options
	// Read searches for an "entry", a "config" or a "layer". It calls use with one Get after another,
	// until that returns nil. It is called for several layers at once.
	Read func(part, digest string, use func(Get) *verdict.Failure) *keychain.Error

	// Offered are the platforms that Check has seen, and Chosen is the one that it has checked.
	Offered []string
	Chosen  string
	// Unknown, unless it is empty, says what Check could not verify of an image that has passed.
	// Doubt says why the node may take one that has failed.
	Unknown, Doubt string
	entries        int // how many manifests it has read besides the first
	// A server did not state a layer's size, or stated another than the manifest.
	unsized, missized atomic.Bool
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
	if failure := c.checkType(top, nil); failure != nil {
		return failure
	}
	runs, failure := c.follow(top, nil)
	if c.unsized.Load() {
		c.Unknown = "the registry does not state the size of a layer"
	}
	if c.missized.Load() && !c.Rules.ChecksSizes {
		c.Doubt = c.Rules.Name + " goes by a layer's digest and not by its size, and the layer was not downloaded"
	}
	if failure == nil && !runs {
		return c.noPlatform()
	}
	return failure
}

// follow checks an image, or the one that an index has for the node. listed is
// m's platform in an index, if it has one. It reports false if the node can run none.
func (c *Image) follow(m Manifest, listed *v1.Platform) (runs bool, _ *keychain.Error) {
	if bytes.Count(m.Body, []byte(",")) >= maxValues {
		return false, pastLimit(fmt.Sprintf("the manifest has more than the limit of %d values", maxValues))
	}
	index, failure := parseIndex(m)
	if failure != nil {
		return false, failure
	}
	if index == nil {
		return c.checkContent(m, listed)
	}
	if c.entries > 0 && !c.Rules.NestedIndexes {
		return false, malformedContent("the index's entry is another index, which " + c.Rules.Name + " does not follow")
	}

	// A node reads only the best entry. The others are read to tell what is on
	// offer or, for any platform, because a copy may hold only some of them.
	var missing *keychain.Error
	candidates := c.candidates(index)
	for i, d := range candidates {
		if i == 0 && c.Rules.TransferService && c.Node != nil && d.Platform != nil && !c.isForVeryProcessor(d) {
			message := fmt.Sprintf("the image is built for %s, which the transfer service of %s does not pull on %s", platformName(d.Platform), c.Rules.Name, platformName(c.Node))
			return false, c.byTransferService(notFound(message, "build it for that platform, or set use_local_image_pull = true in containerd's config.toml"))
		}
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
			failure = c.checkTwins(candidates[i+1:])
			return failure == nil, failure
		case failure != nil && (c.Node != nil || failure.Reason != keychain.NotFound):
			return false, failure
		}
		missing = cmp.Or(missing, failure)
	}
	return false, missing
}

// candidates returns the entries that may serve the node, the best first. It adds the platforms of all to the report.
func (c *Image) candidates(index *index) []descriptor {
	var usable []descriptor
	for _, d := range index.Manifests {
		if d.isAttestation() || !isManifest(d.MediaType) {
			continue
		}
		if d.Platform != nil && d.Platform.Architecture == "" {
			d.Platform = nil
		}
		c.offer(d.Platform)
		if c.rank(d.Platform) >= 0 && (c.Rules.ArchitectureAliases || !hasAlias(d.Platform)) {
			usable = append(usable, d)
		}
	}
	slices.SortStableFunc(usable, func(a, b descriptor) int { return cmp.Compare(c.rank(a.Platform), c.rank(b.Platform)) })
	return usable
}

// fetch reads a manifest that an index lists.
func (c *Image) fetch(d descriptor) (m Manifest, _ *keychain.Error) {
	c.entries++
	switch {
	case c.entries > maxEntries:
		return m, pastLimit(fmt.Sprintf("finding the image in its index takes more than the limit of %d manifests", maxEntries))
	case !IsDigest(d.Digest):
		return m, malformedContent("the digest of the index's entry does not parse")
	}
	failure := c.Read("entry", d.Digest, func(get Get) (f *verdict.Failure) {
		m, f = GetManifest(get, "", d.Digest)
		return f
	})
	if failure == nil && c.Rules.ChecksSizes && int64(len(signedPayload(m.Body))) != d.Size {
		failure = checkSize("entry", m.Body, d)
	}
	if failure != nil {
		return m, failure
	}
	return m, c.checkType(m, &d)
}

// checkSize fails where containerd would, with "failed size validation".
func checkSize(part string, content []byte, d descriptor) *keychain.Error {
	if int64(len(content)) == d.Size {
		return nil
	}
	return malformedContent(fmt.Sprintf("the %s %s has %d bytes, but is listed with %d", part, d.Digest, len(content), d.Size))
}

// An index is the part of an image index that a pull reads.
type index struct{ Manifests []descriptor }

// parseIndex returns nil if m is not an index.
func parseIndex(m Manifest) (*index, *keychain.Error) {
	index := new(index)
	err := json.Unmarshal(m.Body, index)
	switch declared := types.MediaType(m.MediaType).IsIndex(); {
	case err != nil && declared:
		return nil, malformedContent("the index does not parse: " + scrub.Text(err.Error()))
	case err == nil && (declared || index.Manifests != nil): // some servers give every file one content type
		return index, nil
	}
	return nil, nil
}

// rank is negative if the node cannot run an image, and otherwise lowest for the
// platform that it prefers. An image that names no platform comes last.
func (c *Image) rank(p *v1.Platform) int {
	switch {
	case p == nil:
		return math.MaxInt
	case c.Node == nil:
		return 0
	case !c.Rules.Takes32Bit && cpuOf(*p).architecture != cpuOf(*c.Node).architecture:
		return -1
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

// pastLimit is for content that a runtime may take, and that would cost us too much to check.
func pastLimit(message string) *keychain.Error { return verdict.Guarded(malformedContent(message)).Err }

// malformedContent is for content that has its digest, and so is the same at every host.
func malformedContent(message string) *keychain.Error { return verdict.InvalidImage(message).Err }

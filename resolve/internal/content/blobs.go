package content

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const (
	// maxConfig is the largest config that is read.
	maxConfig = 16 << 20
	// maxLayers is far more than a file system can stack.
	maxLayers = 1000
	// layersAtOnce is how many layers are asked for at a time.
	layersAtOnce = 4
)

// A manifest is the part of an image's manifest that a pull reads.
type manifest struct {
	SchemaVersion int
	MediaType     types.MediaType
	Config        descriptor
	Layers        []descriptor
}

// checkContent reads an image's config and the start of each layer. listed is its
// platform in an index, if it has one. It reports false if the node cannot run the image.
func (c *Image) checkContent(m Manifest, listed *v1.Platform) (runs bool, _ *keychain.Error) {
	var image manifest
	if err := json.Unmarshal(m.Body, &image); err != nil {
		return false, malformedContent("the manifest does not parse: " + scrub.Text(err.Error()))
	}
	var builtFor *v1.Platform
	var failure *keychain.Error
	switch {
	case image.SchemaVersion == 1:
		builtFor, image.Layers = parseSchema1(m.Body)
	case image.Config.Digest == "":
		failure = malformedContent("the manifest names no config")
	default:
		builtFor, failure = c.checkConfig(image)
		failure = cmp.Or(failure, c.checkMixture(types.MediaType(m.ContentType), image))
	}
	if failure != nil {
		c.Chosen = platformName(listed)
		return false, failure
	}
	anyPlatform := listed == nil && c.entries == 0 && (c.Volume || isWasm(builtFor)) // with no index to choose from, a node takes what it is given
	builtFor = cmp.Or(listed, builtFor)
	c.offer(builtFor)
	if c.rank(builtFor) < 0 && !anyPlatform {
		return false, nil
	}
	c.Chosen = platformName(builtFor)
	if image.SchemaVersion == 1 && !c.Rules.Schema1 {
		return false, malformedContent("the manifest is of Docker's schema 1, which " + c.Rules.Name + " does not pull")
	}
	failure = c.checkLayers(image.Layers)
	return failure == nil, failure
}

// checkConfig returns the platform that an image's config names, if it agrees with the layers.
func (c *Image) checkConfig(image manifest) (*v1.Platform, *keychain.Error) {
	d := image.Config
	if !d.MediaType.IsConfig() && c.Volume {
		c.Unknown = "the volume is an artifact and no image, and runtimes differ on which of those they mount"
		return nil, nil
	}
	if !d.MediaType.IsConfig() {
		return nil, notRunnable(fmt.Sprintf("its config has the type %q", scrub.Name(string(d.MediaType))))
	}
	data, failure := c.readConfig(d)
	if failure != nil {
		return nil, failure
	}
	var parsed oci.Image // a runtime decodes all of it, so a wrong date or command fails the pull
	if bytes.Count(data, []byte(",")) >= maxValues {
		return nil, pastLimit(fmt.Sprintf("the config has more than the limit of %d values", maxValues))
	} else if err := json.Unmarshal(data, &parsed); err != nil {
		return nil, malformedContent(fmt.Sprintf("the config %s has its digest, and does not parse: %s", d.Digest, scrub.Text(err.Error())))
	}
	builtFor := &v1.Platform{OS: cmp.Or(parsed.OS, "linux"), Architecture: parsed.Architecture, Variant: parsed.Variant, OSVersion: parsed.OSVersion}
	layers := len(slices.DeleteFunc(slices.Clone(image.Layers), func(layer descriptor) bool { return !layer.isFileSystem() }))
	switch listed := len(parsed.RootFS.DiffIDs); {
	case isWasm(builtFor):
	case layers == 0 && len(image.Layers) > 0:
		return nil, notRunnable(fmt.Sprintf("its layer has the type %q", scrub.Name(string(image.Layers[0].MediaType))))
	case listed != len(image.Layers) && !c.Rules.CountsDiffIDs:
		c.Unknown = fmt.Sprintf("the config has %d diff_ids and the manifest %d layers, which %s refuses in some cases", listed, len(image.Layers), c.Rules.Name)
	case listed != layers:
		return nil, malformedContent(fmt.Sprintf("the config has %d diff_ids, and the manifest %d layers", listed, layers))
	case slices.ContainsFunc(parsed.RootFS.DiffIDs, func(id digest.Digest) bool { return !IsDigest(string(id)) }):
		return nil, malformedContent("one of the config's diff_ids is no digest")
	}
	if builtFor.Architecture == "" || isUnknown(*builtFor) {
		return nil, nil
	}
	return builtFor, nil
}

// isInline reports whether the runtime takes a part from its descriptor.
func (c *Image) isInline(d descriptor) bool {
	return c.Rules.InlineData && len(d.Data) > 0 && hasDigest(d.Data, d.Digest)
}

func notRunnable(why string) *keychain.Error {
	const hint = "name a container image; a chart, a signature or another artifact cannot become a container"
	return verdict.InvalidImage("this is an artifact and no image: " + why).WithHint(hint).Err
}

func (c *Image) readConfig(d descriptor) (data []byte, failure *keychain.Error) {
	switch {
	case d.Size > maxConfig:
		return nil, pastLimit("the config is larger than the limit of 16 MiB")
	case c.isInline(d):
		data = d.Data
	default:
		data, failure = c.readBlob("config", d, true)
	}
	if failure != nil {
		return nil, failure
	}
	return data, checkSize("config", data, d)
}

// checkLayers reads the start of each layer, and returns the failure of the first that has one.
func (c *Image) checkLayers(layers []descriptor) *keychain.Error {
	if len(layers) > maxLayers {
		return pastLimit(fmt.Sprintf("the image has more than the limit of %d layers", maxLayers))
	}
	failures := make([]*keychain.Error, len(layers))
	var failed atomic.Bool
	var readers errgroup.Group
	readers.SetLimit(layersAtOnce)
	for i, layer := range layers {
		if strings.Contains(string(layer.MediaType), "+encrypted") {
			c.Unknown = "the image has encrypted layers, and the node's keys are not known here"
		} else if layer.isFileSystem() && !isUsualLayer(layer.MediaType) && (layer.MediaType != dockerZstd || !c.Rules.DockerZstd) {
			c.Unknown = fmt.Sprintf("a layer has the type %q, which %s does not unpack, except in some releases or setups", scrub.Name(string(layer.MediaType)), c.Rules.Name)
		}
		repeated := slices.ContainsFunc(layers[:i], func(earlier descriptor) bool { return earlier.Digest == layer.Digest && earlier.Size == layer.Size })
		switch {
		case len(layer.URLs) > 0:
			c.Unknown = "a layer is at a URL of its own, which was not read"
		case !repeated && !c.isInline(layer) && !failed.Load():
			readers.Go(func() error {
				if _, failures[i] = c.readBlob("layer", layer, false); failures[i] != nil {
					failed.Store(true)
				}
				return nil
			})
		}
	}
	_ = readers.Wait() // the errors are in failures
	return cmp.Or(failures...)
}

// readBlob reads and verifies a whole blob, or else reads its first byte. It uses
// GET, since a HEAD may need less access and may not be redirected to the storage.
func (c *Image) readBlob(part string, d descriptor, whole bool) (data []byte, _ *keychain.Error) {
	if !IsDigest(d.Digest) {
		return nil, malformedContent("the digest of a " + part + " does not parse")
	}
	failure := c.Read(part, d.Digest, func(get Get) *verdict.Failure {
		header, limit := http.Header{"Accept-Encoding": {"identity"}}, int64(maxConfig)
		if !whole {
			header["Range"], limit = []string{"bytes=0-0"}, 1
		}
		resp, f := get("/blobs/"+d.Digest, "", header)
		if f != nil && !whole && slices.Contains([]int{http.StatusBadRequest, http.StatusRequestedRangeNotSatisfiable, http.StatusNotImplemented}, f.Status) {
			header.Del("Range") // a registry need not support it
			resp, f = get("/blobs/"+d.Digest, "", header)
		}
		if f != nil && f.Status == http.StatusForbidden && keychain.Transient(f.Err) { // the URL is new, so it has not expired
			return f.WithReason(keychain.Blocked).WithHint("check the storage's access rules, and the registry's own access to it")
		}
		if f != nil {
			return f
		}
		defer resp.Body.Close()
		var err error
		data, err = io.ReadAll(io.LimitReader(resp.Body, limit))
		switch size := sizeOfBlob(resp); {
		case err != nil:
			return verdict.NoResponse(resp.Request, new(netfault.Progress), err)
		case verdict.IsWebPage(resp) && bytes.HasPrefix(data, []byte("<")):
			return verdict.WebPage()
		case !whole && size >= 0 && d.Size >= 0 && size != d.Size, whole && size >= 0 && size < d.Size && !hasDigest(data, d.Digest):
			c.missized.Store(!whole)
			return verdict.InvalidImage(fmt.Sprintf("it has %d bytes, but is listed with %d", size, d.Size))
		case len(data) == 0 && !whole && d.Size != 0, whole && !hasDigest(data, d.Digest):
			return verdict.Malformed("its bytes are not those that the manifest describes")
		case !whole && size < 0 && d.Size > 0:
			c.unsized.Store(true)
		}
		return nil
	})
	return data, failure
}

// sizeOfBlob returns the size of the whole blob, or -1 if the response does not state it.
func sizeOfBlob(resp *http.Response) int64 {
	if resp.StatusCode != http.StatusPartialContent {
		return resp.ContentLength
	}
	_, total, _ := strings.Cut(resp.Header.Get("Content-Range"), "/")
	if size, err := strconv.ParseInt(total, 10, 64); err == nil {
		return size
	}
	return -1
}

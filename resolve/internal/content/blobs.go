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

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// maxConfig is the largest config that is read whole. Of a larger one, only the start is.
const maxConfig = 4 << 20

// checkContent reads an image's config and the start of one layer. listed is its
// platform in an index, if it has one. It reports false if the node cannot run the image.
func (c *Image) checkContent(m Manifest, listed *v1.Platform) (runs bool, _ *keychain.Error) {
	image, err := v1.ParseManifest(bytes.NewReader(m.Body))
	if err != nil {
		return false, malformedContent("the manifest does not parse: " + scrub.Text(err.Error()))
	}
	var builtFor *v1.Platform
	switch {
	case image.SchemaVersion == 1:
		builtFor, image.Layers = parseSchema1(m.Body)
	case image.Config.Digest.Hex == "":
		return false, malformedContent("the manifest names no config")
	default:
		var failure *keychain.Error
		if builtFor, failure = c.readConfig(image.Config); failure != nil {
			c.Chosen = platformName(listed)
			return false, failure
		}
	}
	builtFor = cmp.Or(listed, builtFor)
	c.offer(builtFor)
	if c.rank(builtFor) < 0 {
		return false, nil
	}
	c.Chosen = platformName(builtFor)

	// The last layer is the least likely to be shared with images that are in better shape.
	for _, layer := range slices.Backward(image.Layers) {
		if layer.Size != 0 && layer.Digest.Hex != "" && len(layer.URLs) == 0 && layer.MediaType.IsDistributable() {
			_, failure := c.readBlob("layer", layer, false)
			return failure == nil, failure
		}
	}
	return true, nil
}

// readConfig returns the platform that a config names. An artifact's names none.
func (c *Image) readConfig(d v1.Descriptor) (*v1.Platform, *keychain.Error) {
	data := d.Data
	if len(data) == 0 || !hasDigest(data, d.Digest.String()) {
		var failure *keychain.Error
		if data, failure = c.readBlob("config", d, d.Size <= maxConfig); failure != nil {
			return nil, failure
		}
	}
	if failure := checkSize("config", data, d); failure != nil && d.Size <= maxConfig {
		return nil, failure
	}
	if d.MediaType.IsConfig() && d.Size <= maxConfig && !json.Valid(data) {
		return nil, malformedContent(fmt.Sprintf("the config %s has its digest, and does not parse", d.Digest))
	}
	// A config has these fields under the same names. The others are no concern of a pull.
	var p v1.Platform
	if json.Unmarshal(data, &p) == nil && p.Architecture != "" && !isUnknown(p) {
		p.OS = cmp.Or(p.OS, "linux")
		return &p, nil
	}
	return nil, nil
}

// readBlob reads and verifies a whole blob, or else reads its first byte. It uses
// GET, since a HEAD may need less access and may not be redirected to the storage.
func (c *Image) readBlob(part string, d v1.Descriptor, whole bool) (data []byte, _ *keychain.Error) {
	failure := c.Read(part, d.Digest.String(), func(get Get) *verdict.Failure {
		header, limit := http.Header{"Accept-Encoding": {"identity"}}, int64(maxConfig)
		if !whole {
			header["Range"], limit = []string{"bytes=0-0"}, 1
		}
		resp, f := get("/blobs/"+d.Digest.String(), "", header)
		if f != nil && !whole && slices.Contains([]int{http.StatusBadRequest, http.StatusRequestedRangeNotSatisfiable, http.StatusNotImplemented}, f.Status) {
			header.Del("Range") // a registry need not support it
			resp, f = get("/blobs/"+d.Digest.String(), "", header)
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
		case !whole && size >= 0 && d.Size >= 0 && size != d.Size:
			return verdict.InvalidImage(fmt.Sprintf("it has %d bytes, but is listed with %d", size, d.Size))
		case len(data) == 0 && !whole, whole && !hasDigest(data, d.Digest.String()):
			return verdict.Malformed("its bytes are not those that the manifest describes")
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

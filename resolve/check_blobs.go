package resolve

import (
	"bytes"
	"cmp"
	"context"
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
	"github.com/ctxchain/ctxchain/resolve/internal/platform"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// maxConfig is the largest config that is read whole. Of a larger one, only the start is.
const maxConfig = 4 << 20

// checkContent reads an image's config and the start of one layer. listed is its
// platform in an index, if it has one. It reports false if the node cannot run the image.
func (c *checker) checkContent(ctx context.Context, m manifest, listed *v1.Platform) (runs bool, _ *keychain.Error) {
	image, err := v1.ParseManifest(bytes.NewReader(m.body))
	if err != nil {
		return false, malformedContent("the manifest does not parse: " + scrub.Text(err.Error()))
	}
	var builtFor *v1.Platform
	switch {
	case image.SchemaVersion == 1:
		builtFor, image.Layers = parseSchema1(m.body)
	case image.Config.Digest.Hex == "":
		return false, malformedContent("the manifest names no config")
	default:
		var failure *keychain.Error
		if builtFor, failure = c.readConfig(ctx, image.Config); failure != nil {
			c.choose(listed)
			return false, failure
		}
	}
	builtFor = cmp.Or(listed, builtFor)
	c.offer(builtFor)
	if _, ok := c.rank(builtFor); !ok {
		return false, nil
	}
	c.choose(builtFor)

	// The last layer is the least likely to be shared with images that are in better shape.
	for _, layer := range slices.Backward(image.Layers) {
		if layer.Size != 0 && layer.Digest.Hex != "" && len(layer.URLs) == 0 && layer.MediaType.IsDistributable() {
			_, failure := c.readBlob(ctx, PartLayer, layer, false)
			return failure == nil, failure
		}
	}
	return true, nil
}

func (c *checker) choose(p *v1.Platform) {
	if c.report.Platform = ""; p != nil {
		c.report.Platform = platform.Name(*p)
	}
}

// readConfig returns the platform that a config names. An artifact's names none.
func (c *checker) readConfig(ctx context.Context, d v1.Descriptor) (*v1.Platform, *keychain.Error) {
	content := d.Data
	if len(content) == 0 || !hasDigest(content, d.Digest.String()) {
		var failure *keychain.Error
		if content, failure = c.readBlob(ctx, PartConfig, d, d.Size <= maxConfig); failure != nil {
			return nil, failure
		}
	}
	if failure := checkSize(PartConfig, content, d); failure != nil && d.Size <= maxConfig {
		return nil, failure
	}
	if d.MediaType.IsConfig() && d.Size <= maxConfig && !json.Valid(content) {
		return nil, malformedContent(fmt.Sprintf("the config %s has its digest, and does not parse", d.Digest))
	}
	// A config has these fields under the same names. The others are no concern of a pull.
	var p v1.Platform
	if json.Unmarshal(content, &p) == nil && p.Architecture != "" && !platform.IsUnknown(p) {
		p.OS = cmp.Or(p.OS, "linux")
		return &p, nil
	}
	return nil, nil
}

// readBlob reads and verifies a whole blob, or else reads its first byte. It uses
// GET, since a HEAD may need less access and may not be redirected to the storage.
func (c *checker) readBlob(ctx context.Context, part Part, d v1.Descriptor, whole bool) (content []byte, _ *keychain.Error) {
	_, failure := c.read(ctx, part, d.Digest.String(), func(ctx context.Context, with *client) *verdict.Failure {
		header, limit := http.Header{"User-Agent": c.manifestHeader["User-Agent"], "Accept-Encoding": {"identity"}}, int64(maxConfig)
		if !whole {
			header["Range"], limit = []string{"bytes=0-0"}, 1
		}
		resp, f := with.get(ctx, "/blobs/"+d.Digest.String(), "", header)
		if f != nil && !whole && slices.Contains([]int{http.StatusBadRequest, http.StatusRequestedRangeNotSatisfiable, http.StatusNotImplemented}, f.Status) {
			header.Del("Range") // a registry need not support it
			resp, f = with.get(ctx, "/blobs/"+d.Digest.String(), "", header)
		}
		if f != nil {
			return aboutPart(f)
		}
		defer resp.Body.Close()
		var err error
		content, err = io.ReadAll(io.LimitReader(resp.Body, limit))
		return with.judgeBlob(resp, content, err, d, whole)
	})
	return content, failure
}

func (c *client) judgeBlob(resp *http.Response, content []byte, err error, d v1.Descriptor, whole bool) *verdict.Failure {
	size := sizeOfBlob(resp)
	switch {
	case err != nil:
		return c.Explainer().Explain(nil, verdict.NewNoResponse(resp.Request, new(netfault.Progress), err))
	case verdict.IsWebPage(resp) && bytes.HasPrefix(content, []byte("<")):
		return verdict.WebPage()
	case !whole && size >= 0 && d.Size >= 0 && size != d.Size:
		return verdict.InvalidImage(fmt.Sprintf("it has %d bytes, but is listed with %d", size, d.Size))
	case len(content) == 0 && !whole, whole && !hasDigest(content, d.Digest.String()):
		return verdict.Malformed("its bytes are not those that the manifest describes")
	}
	return nil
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

package resolve

import (
	"encoding/base64"
	"encoding/json"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// This file reads Docker's first format of manifest, which CRI-O still pulls and
// go-containerregistry has no parser for. See
// https://github.com/distribution/distribution/blob/v2.8.3/docs/spec/manifest-v2-1.md.

// parseSchema1 returns the platform, if it is stated, and the layers. Their sizes are not known, and are -1.
func parseSchema1(body []byte) (builtFor *v1.Platform, layers []v1.Descriptor) {
	var m struct {
		Architecture string
		FSLayers     []struct{ BlobSum v1.Hash }
	}
	_ = json.Unmarshal(body, &m) // whatever can be read is checked
	for _, layer := range slices.Backward(m.FSLayers) {
		layers = append(layers, v1.Descriptor{Digest: layer.BlobSum, Size: -1})
	}
	if m.Architecture != "" {
		builtFor = &v1.Platform{OS: "linux", Architecture: m.Architecture}
	}
	return builtFor, layers
}

// signedPayload returns a signed manifest without its signatures, which is what its
// digest covers. It returns any other manifest as it is.
func signedPayload(body []byte) []byte {
	var m struct {
		SchemaVersion int
		Signatures    []struct{ Protected string }
	}
	if json.Unmarshal(body, &m) != nil || m.SchemaVersion != 1 || len(m.Signatures) == 0 {
		return body
	}
	var format struct {
		FormatLength uint
		FormatTail   string
	}
	header, _ := base64.RawURLEncoding.DecodeString(m.Signatures[0].Protected) // a broken one gives the wrong digest
	if json.Unmarshal(header, &format) != nil || format.FormatLength > uint(len(body)) {
		return body
	}
	tail, _ := base64.RawURLEncoding.DecodeString(format.FormatTail)
	return slices.Concat(body[:format.FormatLength], tail)
}

package content

import (
	"cmp"
	_ "crypto/sha256" // a digest parses only if its hash is linked
	_ "crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// DigestHeader is where a registry states a manifest's digest.
const DigestHeader = "Docker-Content-Digest"

// AcceptManifests returns the header of a request for a manifest. A registry answers 404
// for an image whose type is not accepted, and some answer 406 without the */*.
func AcceptManifests() http.Header {
	return http.Header{"Accept": {string(types.OCIImageIndex+","+types.OCIManifestSchema1+","+
		types.DockerManifestList+","+types.DockerManifestSchema2+","+
		types.DockerManifestSchema1Signed+","+types.DockerManifestSchema1) + ",*/*"}}
}

// A Manifest is a manifest or an index, with what is known about it.
type Manifest struct {
	Body              []byte
	Digest, MediaType string
	// ContentType and Size are what a response has stated, whatever Body says.
	ContentType string
	Size        int64
}

// Stated returns what the header of a response says about a manifest. Its Digest is empty unless that is a whole one.
func Stated(resp *http.Response) (m Manifest) {
	mediaType, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	m.MediaType = regname.Lower(strings.TrimSpace(mediaType))
	m.ContentType, m.Size = m.MediaType, resp.ContentLength
	if sum := resp.Header.Get(DigestHeader); IsDigest(sum) {
		m.Digest = sum
	}
	return m
}

// GetManifest reads a manifest by its digest, which it verifies, or else by its tag.
func GetManifest(get Get, tag, sum string) (Manifest, *verdict.Failure) {
	resp, failure := get("/manifests/"+cmp.Or(sum, tag), "", AcceptManifests())
	if failure != nil {
		return Manifest{}, failure
	}
	defer resp.Body.Close()
	m, failure := ReadManifest(resp, sum)
	if failure != nil && verdict.IsWebPage(resp) {
		return m, verdict.WebPage()
	}
	return m, failure
}

// ReadManifest takes the manifest of a successful GET, and checks its digest. That is
// asked, if the request named one, and otherwise the one that the registry states.
func ReadManifest(resp *http.Response, asked string) (Manifest, *verdict.Failure) {
	m := Stated(resp)
	m.Body, m.Digest = verdict.Content(resp), cmp.Or(asked, m.Digest)
	var fields struct {
		SchemaVersion int    `json:"schemaVersion"`
		MediaType     string `json:"mediaType"`
	}
	parses := json.Unmarshal(m.Body, &fields) == nil && (fields.SchemaVersion != 0 || strings.HasPrefix(m.MediaType, "application/vnd."))
	m.MediaType = cmp.Or(fields.MediaType, m.MediaType)
	switch {
	case !parses && hasDigest(m.Body, m.Digest):
		return m, verdict.InvalidImage("the manifest has its digest, and does not parse")
	case !parses && verdict.IsWebPage(resp) && resp.Request.Response != nil: // a redirect has led to it, as to a login page
		return m, verdict.WebPage()
	case !parses:
		return m, verdict.Malformed("the registry's response is not a manifest")
	case m.Digest == "":
		m.Digest = digest.FromBytes(m.Body).String()
	case hasDigest(m.Body, m.Digest), hasDigest(signedPayload(m.Body), m.Digest):
	case asked != "":
		return m, verdict.Malformed("the manifest's bytes do not have its digest")
	default:
		return m, verdict.Malformed("the manifest does not have the digest that the registry states")
	}
	return m, nil
}

// IsDigest reports whether s is a whole digest:
// https://github.com/opencontainers/image-spec/blob/main/descriptor.md#digests.
func IsDigest(s string) bool {
	algorithm, sum, _ := strings.Cut(s, ":")
	return (algorithm == "sha256" || algorithm == "sha512") && len(sum) == 2*digest.Algorithm(algorithm).Size() && strings.TrimLeft(sum, "0123456789abcdef") == ""
}

func hasDigest(data []byte, sum string) bool {
	return digest.Digest(sum).Validate() == nil && digest.Digest(sum).Algorithm().FromBytes(data).String() == sum
}

// parseSchema1 reads Docker's first format of manifest, which go-containerregistry has no parser for:
// https://github.com/distribution/distribution/blob/v2.8.3/docs/spec/manifest-v2-1.md.
// It returns the platform, if it is stated, and the layers. Their sizes are not known, and are -1.
func parseSchema1(body []byte) (builtFor *v1.Platform, layers []descriptor) {
	var m struct {
		Architecture string
		FSLayers     []struct{ BlobSum string }
	}
	_ = json.Unmarshal(body, &m) // whatever can be read is checked
	for _, layer := range slices.Backward(m.FSLayers) {
		layers = append(layers, descriptor{Digest: layer.BlobSum, Size: -1})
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

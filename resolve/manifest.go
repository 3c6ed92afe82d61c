package resolve

import (
	"cmp"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/resolve/internal/challenge"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const (
	digestHeader = "Docker-Content-Digest"
	// A registry answers 404 for an image whose type is not accepted, and some answer 406 without the */*.
	acceptManifests = string(types.OCIImageIndex+","+types.OCIManifestSchema1+","+
		types.DockerManifestList+","+types.DockerManifestSchema2+","+
		types.DockerManifestSchema1Signed+","+types.DockerManifestSchema1) + ",*/*"
)

// headManifest sends a HEAD for a manifest, and then a GET if the HEAD cannot
// tell. It reports whether the response is to the GET. See
// https://github.com/opencontainers/distribution-spec/blob/main/spec.md#checking-if-content-exists-in-the-registry.
func (c *client) headManifest(req *http.Request) (resp *http.Response, byGET bool, err error) {
	if resp, err = c.RoundTrip(req); err != nil || !needsGET(req, resp) {
		return resp, false, err
	}
	verdict.Discard(resp)
	get := req.WithContext(req.Context())
	get.Method = http.MethodGet
	resp, err = c.RoundTrip(get)
	return resp, true, err
}

// needsGET reports whether a GET might give what the HEAD did not: the digest,
// a success, or a body with the reason for the failure.
func needsGET(req *http.Request, head *http.Response) bool {
	switch status := head.StatusCode; {
	case status < http.StatusMultipleChoices:
		return !isDigest(head.Header.Get(digestHeader))
	case status == http.StatusNotFound:
		return regname.Host(req.URL.Host) != regname.Hub // which counts each GET as a pull
	case status == http.StatusNotModified, status == http.StatusTooManyRequests, netfault.RetryAfter(head.Header) > 0:
		return false
	}
	challenges, _ := challenge.Parse(head.Header) // the auth layer has reported any error
	return len(challenges) == 0 || challenges[0].Error == ""
}

// A manifest is the body of a successful GET, with what is known about it.
type manifest struct {
	body              []byte
	digest, mediaType string
}

// readManifest takes the manifest of a successful GET, and checks its digest. That is
// asked, if the request named one, and otherwise the one that the registry states.
func readManifest(resp *http.Response, asked string) (manifest, *verdict.Failure) {
	body, failure := verdict.Content(resp)
	if failure != nil {
		return manifest{}, failure
	}
	var fields struct {
		SchemaVersion int    `json:"schemaVersion"`
		MediaType     string `json:"mediaType"`
	}
	sum := sha256.Sum256(body)
	m := manifest{body, "sha256:" + hex.EncodeToString(sum[:]), mediaType(resp)}
	stated := cmp.Or(asked, resp.Header.Get(digestHeader))
	if json.Unmarshal(body, &fields) != nil || (fields.SchemaVersion == 0 && !strings.HasPrefix(m.mediaType, "application/vnd.")) {
		if hasDigest(body, stated) {
			return manifest{}, verdict.InvalidImage("the manifest has its digest, and does not parse")
		}
		return manifest{}, verdict.Malformed("the registry's response is not a manifest")
	}
	if fields.MediaType != "" {
		m.mediaType = fields.MediaType
	}
	switch {
	case stated == m.digest, asked == "" && !isDigest(stated):
	case hasDigest(body, stated), hasDigest(signedPayload(body), stated):
		m.digest = stated
	case asked != "":
		return manifest{}, verdict.Malformed("the manifest's bytes do not have its digest")
	default:
		return manifest{}, verdict.Malformed("the manifest does not have the digest that the registry states")
	}
	return m, nil
}

func mediaType(resp *http.Response) string {
	mediaType, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	return regname.Lower(strings.TrimSpace(mediaType))
}

// isDigest reports whether a registry's header holds a whole digest:
// https://github.com/opencontainers/image-spec/blob/main/descriptor.md#digests.
func isDigest(s string) bool {
	algorithm, sum, _ := strings.Cut(s, ":")
	sized := (algorithm == "sha256" && len(sum) == 2*sha256.Size) || (algorithm == "sha512" && len(sum) == 2*sha512.Size)
	return sized && strings.TrimLeft(sum, "0123456789abcdef") == ""
}

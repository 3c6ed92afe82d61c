package content

import (
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// A descriptor is https://github.com/opencontainers/image-spec/blob/main/descriptor.md. Its Digest is
// checked only where it is used, since one that we cannot parse spoils nothing in another platform's entry.
type descriptor struct {
	MediaType   types.MediaType
	Digest      string
	Size        int64
	Data        []byte
	URLs        []string
	Annotations map[string]string
	Platform    *v1.Platform
}

// isFileSystem reports whether a layer is one that a runtime unpacks.
func (d descriptor) isFileSystem() bool {
	return slices.ContainsFunc([]string{"oci.image.layer.", "docker.image.rootfs.", "erofs.layer."}, func(kind string) bool {
		return strings.HasPrefix(string(d.MediaType), "application/vnd."+kind)
	})
}

// dockerZstd is what BuildKit calls a layer in zstd, unless it is told to use OCI's types.
const dockerZstd = "application/vnd.docker.image.rootfs.diff.tar.zstd"

// isUsualLayer reports whether every runtime unpacks a layer of this type.
func isUsualLayer(t types.MediaType) bool {
	return t.IsLayer() || t == "application/vnd.oci.image.layer.nondistributable.v1.tar+zstd"
}

func isDockers(t types.MediaType) bool {
	return strings.HasPrefix(string(t), "application/vnd.docker.")
}

// isAttestation follows https://docs.docker.com/build/metadata/attestations/attestation-storage/.
func (d descriptor) isAttestation() bool {
	return d.Annotations["vnd.docker.reference.type"] == "attestation-manifest" || (d.Platform != nil && isUnknown(*d.Platform))
}

func isManifest(t types.MediaType) bool { return t == "" || t.IsIndex() || t.IsImage() || isSchema1(t) }

func isSchema1(t types.MediaType) bool {
	return t == types.DockerManifestSchema1 || t == types.DockerManifestSchema1Signed
}

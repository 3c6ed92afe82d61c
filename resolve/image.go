package resolve

import "github.com/ctxchain/ctxchain/keychain"

// An Image is a reference with its digest.
type Image struct {
	// Input is the reference as it was given.
	Input string `json:"input"`
	// Repository has its registry: "index.docker.io/library/nginx". It is the
	// image's own, even if a mirror answered.
	Repository string `json:"repository,omitempty"`
	// Tag is empty if the input had a digest.
	Tag string `json:"tag,omitempty"`
	// Digest is "sha256:...". It is empty for a skipped tag.
	Digest string `json:"digest,omitempty"`
	// MediaType is that of the manifest or index, if the registry was asked.
	MediaType string `json:"mediaType,omitempty"`
	// Host is the host that answered, with any port: the registry, or one of its mirrors.
	Host string `json:"host,omitempty"`
	// Pinned means that the input had a digest already. Only Check verifies it.
	Pinned bool `json:"pinned,omitempty"`
	// Skipped means that Options.Skip says that the image exists only on the node.
	Skipped bool `json:"skipped,omitempty"`
	// Trace lists the sources that were tried at Host.
	Trace keychain.Trace `json:"trace,omitempty"`
}

// String returns "index.docker.io/library/nginx@sha256:...", or the input
// unchanged if that was pinned or skipped.
func (i Image) String() string {
	if i.Pinned || i.Digest == "" {
		return i.Input
	}
	return i.Repository + "@" + i.Digest
}

// Tagged is String with the tag kept: "index.docker.io/library/nginx:1.27@sha256:...".
func (i Image) Tagged() string {
	if i.Pinned || i.Digest == "" {
		return i.Input
	}
	return i.Repository + ":" + i.Tag + "@" + i.Digest
}

package resolve

import (
	"crypto"
	_ "crypto/sha256" // a digest parses only if its hash is linked
	_ "crypto/sha512"
	"strings"
	"unicode"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
)

const maxReference = 4 << 10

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
	// Pinned means that the input had a digest already. It was not checked.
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

func parse(image string) (name.Reference, *keychain.Error) {
	invalid := func(message, hint string) *keychain.Error {
		return &keychain.Error{Reason: keychain.InvalidReference, Target: scrub.Name(image), Message: message, Hint: hint}
	}
	const form = "write it as [registry/]repository[:tag][@digest], with the repository in lower case"
	switch {
	case image == "":
		return nil, invalid("the image name is empty", "")
	case len(image) > maxReference:
		return nil, invalid("the image name is longer than the limit of 4 KiB", "")
	case strings.Contains(image, "://"):
		return nil, invalid("the image name has a URL scheme", form)
	case strings.ContainsFunc(image, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII }):
		return nil, invalid("the image name has white space or a character outside ASCII", form)
	}
	lowered := image
	if host, rest, ok := cutRegistry(image); ok {
		lowered = regname.Lower(host) + "/" + rest
	}
	ref, err := name.ParseReference(lowered)
	if err != nil {
		return nil, invalid("the image name does not parse", form)
	}
	// Such a path would name another repository once it is in a URL.
	for segment := range strings.SplitSeq(ref.Context().RepositoryStr(), "/") {
		if strings.Trim(segment, ".") == "" {
			return nil, invalid("the repository has a path segment that is empty or only dots", form)
		}
	}
	if strings.Trim(ref.Identifier(), ".") == "" {
		return nil, invalid("the tag is only dots", form)
	}
	return ref, nil
}

// cutRegistry reports false for a short name, which has no registry.
func cutRegistry(image string) (host, rest string, ok bool) {
	host, rest, _ = strings.Cut(image, "/")
	return host, rest, rest != "" && (strings.ContainsAny(host, ".:") || strings.EqualFold(host, "localhost"))
}

// checkShortName fails for a name without a registry that the node would not look for on Docker Hub.
func (r *Resolver) checkShortName(image string) *keychain.Error {
	if _, _, full := cutRegistry(image); full {
		return nil
	}
	if err := r.routes.CheckShortName(image[:strings.IndexAny(image+":", ":@")]); err != nil {
		return &keychain.Error{Reason: keychain.InvalidReference, Target: scrub.Name(image), Message: err.Error()}
	}
	return nil
}

// isDigest reports whether a registry's header holds a whole digest:
// https://github.com/opencontainers/image-spec/blob/main/descriptor.md#digests.
func isDigest(s string) bool {
	algorithm, sum, _ := strings.Cut(s, ":")
	sized := (algorithm == "sha256" && len(sum) == 2*crypto.SHA256.Size()) || (algorithm == "sha512" && len(sum) == 2*crypto.SHA512.Size())
	return sized && strings.Trim(sum, "0123456789abcdef") == ""
}

package resolve

import (
	_ "crypto/sha256" // a digest parses only if its hash is linked
	_ "crypto/sha512"
	"strings"
	"unicode"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
)

const (
	maxReference = 4 << 10
	// maxReferences is how many parsed names are kept. Parsing would be a fifth of our share in a warm lookup.
	maxReferences = 256
)

// A reference is an image's name, parsed. It is never changed.
type reference struct {
	image Image  // all of it that the name tells
	name  string // in full, for errors
	op    operation
}

func (r *Resolver) reference(image string) (*reference, *keychain.Error) {
	if ref, ok := r.references.Get(image); ok {
		return ref, nil
	}
	image = strings.Clone(image) // it may be a part of something large
	parsed, invalid := parse(image)
	if invalid == nil {
		invalid = r.checkShortName(image)
	}
	if invalid != nil {
		return nil, invalid
	}
	repo := parsed.Context()
	ref := &reference{
		image: Image{Input: image, Repository: repo.Name(), Tag: parsed.Identifier()},
		name:  parsed.Name(),
		op:    operation{registry: repo.Registry, repo: repo.RepositoryStr(), action: transport.PullScope},
	}
	if _, pinned := parsed.(name.Digest); pinned {
		ref.image.Pinned, ref.image.Digest, ref.image.Tag = true, parsed.Identifier(), ""
	}
	r.references.Put(image, ref)
	return ref, nil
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

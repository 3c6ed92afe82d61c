package resolve

import (
	_ "crypto/sha256" // a digest parses only if its hash is linked
	_ "crypto/sha512"
	"slices"
	"strings"
	"unicode"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
)

const (
	maxReference = 4 << 10
	// maxReferences is how many parsed names are kept. Parsing would be a fifth of our share in a warm lookup.
	maxReferences = 256

	maxPath, maxTag = 255, 128
	pathCharacters  = "abcdefghijklmnopqrstuvwxyz0123456789_-./"
	tagCharacters   = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
)

// A reference is an image's name, parsed. It is never changed.
type reference struct {
	image Image  // all of it that the name tells
	name  string // in full, for errors
	op    operation
	short string // the repository as it was written, if that has no registry
}

// reference parses an image's name. It fails for a short name that the node would not look for on Docker Hub.
func (r *Resolver) reference(image string) (*reference, *keychain.Error) {
	ref, ok := r.references.Get(image)
	if !ok {
		var invalid *keychain.Error
		if ref, invalid = newReference(strings.Clone(image)); invalid != nil { // image may be a part of something large
			return nil, invalid
		}
		r.references.Put(ref.image.Input, ref, bounded.Charge{})
	}
	if ref.short == "" {
		return ref, nil
	}
	if err := r.routes.CheckShortName(ref.short); err != nil {
		return nil, &keychain.Error{
			Reason: keychain.InvalidReference, Target: scrub.Name(image), Message: err.Error(),
			Tenant: keychain.TenantText{Message: "the node would not look for this short name on Docker Hub", Hint: "write the full name, with its registry"},
		}
	}
	return ref, nil
}

// newReference parses by the grammar at https://pkg.go.dev/github.com/distribution/reference,
// and like go-containerregistry lets a path have any of its characters in any place.
// It does not call that library's parser, whose older releases refuse valid names
// such as localhost/a.
func newReference(image string) (*reference, *keychain.Error) {
	invalid := func(message, hint string) (*reference, *keychain.Error) {
		e := &keychain.Error{Reason: keychain.InvalidReference, Target: scrub.Name(image), Message: message, Hint: hint}
		return nil, e.ShowToTenant()
	}
	const form = "write it as [registry/]repository[:tag][@digest], with the repository in lower case"
	switch {
	case image == "":
		return invalid("the image name is empty", "")
	case len(image) > maxReference:
		return invalid("the image name is longer than the limit of 4 KiB", "")
	case strings.Contains(image, "://"):
		return invalid("the image name has a URL scheme", form)
	case strings.ContainsFunc(image, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII }):
		return invalid("the image name has white space or a character outside ASCII", form)
	}

	rest, sum, pinned := strings.Cut(image, "@")
	host, path, full := cutRegistry(rest)
	if !full {
		host, path = "", rest
	}
	path, tag, tagged := strings.Cut(path, ":")
	if !tagged {
		tag = name.DefaultTag
	}
	registry, err := name.NewRegistry(regname.Lower(host))
	onlyDots := func(s string) bool { return strings.Trim(s, ".") == "" }
	switch {
	case err != nil, !isMadeOf(path, pathCharacters, maxPath), !isMadeOf(tag, tagCharacters, maxTag), pinned && digest.Digest(sum).Validate() != nil:
		return invalid("the image name does not parse", form)
	case slices.ContainsFunc(strings.Split(path, "/"), onlyDots): // in a URL, it would name another repository
		return invalid("the repository has a path segment that is empty or only dots", form)
	case !pinned && onlyDots(tag):
		return invalid("the tag is only dots", form)
	}

	repo := registry.Repo(path)
	ref := &reference{
		image: Image{Input: image, Repository: repo.Name(), Tag: tag},
		name:  repo.Name() + ":" + tag,
		op:    operation{registry: registry, repo: repo.RepositoryStr(), action: transport.PullScope},
	}
	if pinned {
		ref.image.Pinned, ref.image.Digest, ref.image.Tag, ref.name = true, sum, "", repo.Name()+"@"+sum
	}
	if !full {
		ref.short = path
	}
	return ref, nil
}

func isMadeOf(s, characters string, most int) bool {
	return s != "" && len(s) <= most && strings.Trim(s, characters) == ""
}

// cutRegistry reports false for a short name, which has no registry.
func cutRegistry(image string) (host, rest string, ok bool) {
	host, rest, _ = strings.Cut(image, "/")
	return host, rest, rest != "" && (strings.ContainsAny(host, ".:") || strings.EqualFold(host, "localhost"))
}

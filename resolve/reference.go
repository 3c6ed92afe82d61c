package resolve

import (
	"strings"
	"unicode"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/content"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

const (
	maxReference   = 4 << 10
	maxPath        = 255
	pathCharacters = "abcdefghijklmnopqrstuvwxyz0123456789_-./"
)

// A reference is an image's name, parsed.
type reference struct {
	image Image // all of it that the name tells
	op    operation
	short string // the repository as it was written, if that has no registry
}

// reference parses an image's name, and fails for a short name that the node would not look for on Docker
// Hub. An image that is pinned or skipped may get no search, so it fails here if it may not be used.
func (r *Resolver) reference(image string) (reference, *keychain.Error) {
	ref, failure := parseReference(image)
	if failure != nil {
		return ref, failure
	}
	if err := r.routes.CheckShortName(ref.short); err != nil && ref.short != "" {
		return ref, &keychain.Error{
			Reason: keychain.InvalidReference, Target: scrub.Name(image), Message: err.Error(),
			Tenant: keychain.TenantText{Message: "the node would not look for this short name on Docker Hub", Hint: "write the full name, with its registry"},
		}
	}
	ref.image.Skipped = r.skip(ref.op.host())
	switch {
	case ref.image.Skipped:
		failure = r.admit(ref.op)
	case ref.image.Pinned: // the node will pull it, so some host must be allowed to serve it
		_, failure = r.endpoints(ref.op, route.PullDigest)
	}
	return ref, ref.blame(failure)
}

// blame makes the image the Target of a failure, which may be nil.
func (ref *reference) blame(failure *keychain.Error) *keychain.Error {
	if failure != nil {
		failure.Target = strings.TrimSuffix(ref.image.Repository+":"+ref.image.Tag, ":") + strings.TrimSuffix("@"+ref.image.Digest, "@")
	}
	return failure
}

// parseReference parses by the grammar at https://pkg.go.dev/github.com/distribution/reference,
// and like go-containerregistry lets a path have any of its characters in any place.
// It does not call that library's parser, whose older releases refuse valid names
// such as localhost/a.
func parseReference(image string) (reference, *keychain.Error) {
	invalid := func(message, hint string) (reference, *keychain.Error) {
		e := &keychain.Error{Reason: keychain.InvalidReference, Target: scrub.Name(image), Message: message, Hint: hint}
		return reference{image: Image{Input: e.Target}}, e.ShowToTenant() // without any password that was typed into it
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
	host, path, _ := strings.Cut(rest, "/")
	full := path != "" && (strings.ContainsAny(host, ".:") || strings.EqualFold(host, "localhost"))
	if !full {
		host, path = "", rest
	}
	path, tag, tagged := strings.Cut(path, ":")
	if !tagged {
		tag = name.DefaultTag
	}
	registry, err := name.NewRegistry(regname.Lower(host))
	isPath := path != "" && len(path) <= maxPath && strings.Trim(path, pathCharacters) == ""
	switch {
	case err != nil, !isPath, !content.IsTag(tag), pinned && digest.Digest(sum).Validate() != nil:
		return invalid("the image name does not parse", form)
	case !route.ValidRepository(path): // in a URL, it would name another repository
		return invalid("the repository has a path segment that is empty or only dots", form)
	case !pinned && strings.Trim(tag, ".") == "":
		return invalid("the tag is only dots", form)
	}

	repo := registry.Repo(path)
	ref := reference{
		image: Image{Input: image, Repository: repo.Name(), Tag: tag, Digest: sum, Pinned: pinned},
		op:    operation{registry: registry, repo: repo.RepositoryStr(), action: transport.PullScope},
	}
	if pinned {
		ref.image.Tag = ""
	}
	if !full {
		ref.short = path
	}
	return ref, nil
}

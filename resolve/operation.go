package resolve

import (
	"net/http"
	"strings"
	"unicode"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/content"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const maxReference = 4 << 10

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
	isPath := path != "" && route.HasRepositoryCharacters(path)
	switch {
	case err != nil, !isPath, !content.IsTag(tag), pinned && digest.Digest(sum).Validate() != nil:
		return invalid("the image name does not parse", form)
	case !route.ValidRepository(path): // in a URL, it would name another repository
		return invalid("the repository has a path segment that is empty or only dots", form)
	case !pinned && strings.Trim(tag, ".") == "":
		return invalid("the tag is only dots", form)
	}

	op := operation{registry: registry, repo: route.Library(registry.RegistryStr(), path), action: transport.PullScope}
	ref := reference{image: Image{Input: image, Repository: op.host() + "/" + op.repo, Tag: tag, Digest: sum, Pinned: pinned}, op: op}
	if pinned {
		ref.image.Tag = ""
	}
	if !full {
		ref.short = path
	}
	return ref, nil
}

// An operation is the access that a request needs.
type operation struct {
	registry name.Registry
	repo     string // empty for the registry as a whole
	action   string
	from     string // the repository that a blob is mounted from
	access   seam.Access
}

func (op operation) host() string { return op.registry.RegistryStr() }

// target is the operation as providers expect it: a name.Repository or a name.Registry.
func (op operation) target() authn.Resource {
	if op.repo == "" {
		return op.registry
	}
	return op.registry.Repo(op.repo)
}

// scopes follows https://distribution.github.io/distribution/spec/auth/scope/.
func (op operation) scopes() []string {
	switch {
	case op.action == transport.CatalogScope:
		return []string{"registry:catalog:*"}
	case op.repo == "":
		return nil
	case op.from != "":
		return []string{"repository:" + op.repo + ":" + op.action, "repository:" + op.from + ":" + transport.PullScope}
	}
	return []string{"repository:" + op.repo + ":" + op.action}
}

// at returns the operation as an endpoint sees it, which is what its credentials
// and tokens are for. A root below /v2/ is a part of the repository's name to the
// server, as in a pull-through cache of ECR or Harbor.
func (op operation) at(e route.Endpoint, h *host) operation {
	if e.Mirror {
		op.registry = h.name
	}
	op.repo = e.Repository
	if op.repo != "" && strings.HasPrefix(e.Root, route.DefaultRoot+"/") {
		op.repo = e.Root[len(route.DefaultRoot)+1:] + "/" + op.repo
	}
	return op
}

// A resource is the kind of thing that a URL names.
type resource int

const (
	otherResource resource = iota
	manifestResource
	blobResource
	uploadResource
)

// classify reads a request of the registry API. It reports false for any other URL.
// See https://github.com/opencontainers/distribution-spec/blob/main/spec.md#endpoints.
func classify(req *http.Request) (operation, resource, bool) {
	registry, err := name.NewRegistry(regname.Lower(req.URL.Host))
	op := operation{registry: registry}
	if !verdict.IsRead(req) {
		op.access = seam.Write
	}
	path, ok := strings.CutPrefix(req.URL.Path, "/v2/")
	if !ok || err != nil {
		return op, blobResource, false
	}
	// A repository's name may hold any of the keywords, so read from the end.
	parts := strings.Split(path, "/")
	kind, n := otherResource, len(parts)
	switch {
	case path == "_catalog":
		op.action, op.access = transport.CatalogScope, max(op.access, seam.List)
		return op, kind, true
	case n >= 4 && parts[n-3] == "blobs" && parts[n-2] == "uploads":
		kind, n = uploadResource, n-1
		op.from, op.access = req.URL.Query().Get("from"), seam.Write
	case n < 3:
		return op, kind, true
	case parts[n-2] == "manifests":
		kind = manifestResource
	case parts[n-2] == "blobs":
		kind = blobResource
	default: // tags and referrers, and whatever else a registry offers
		op.access = max(op.access, seam.List)
	}
	op.repo, op.action = strings.Join(parts[:n-2], "/"), transport.PushScope
	switch {
	case kind == uploadResource:
	case verdict.IsRead(req):
		op.action = transport.PullScope
	case req.Method == http.MethodDelete:
		op.action = transport.DeleteScope
	}
	return op, kind, true
}

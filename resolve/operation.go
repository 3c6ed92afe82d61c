package resolve

import (
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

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
	if op.repo = e.Repository; op.repo != "" && strings.HasPrefix(e.Root, route.DefaultRoot+"/") {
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

package resolve

import (
	"context"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// defaultSettings are those of a host that Options.Hosts does not name.
var defaultSettings route.Settings

// admit returns why the workload may not use the operation's own registry, or nil.
func (r *Resolver) admit(op operation) *keychain.Error { return linkTo(r.chain).Admit(op.target()) }

// endpoints returns the places to ask for an operation, in order.
func (r *Resolver) endpoints(op operation, purpose route.Purpose) ([]route.Endpoint, *keychain.Error) {
	endpoints, err := r.routes.Endpoints(regname.Host(op.host()), op.repo, purpose)
	if err != nil {
		failure := &keychain.Error{Reason: keychain.InvalidConfig, Target: op.target().String(), Message: err.Error()}
		if _, blocked := errs.AsType[*route.BlockedError](err); blocked {
			failure.Reason, failure.Tenant.Message = keychain.Blocked, "the operator's host settings block this request"
		}
		return nil, failure
	}
	if len(endpoints) == 0 {
		return []route.Endpoint{op.direct()}, nil
	}
	return endpoints, nil
}

// direct returns the operation's own registry, with default settings.
func (op operation) direct() route.Endpoint {
	return route.Endpoint{Host: op.host(), Root: route.DefaultRoot, Repository: op.repo, Settings: &defaultSettings}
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

// locate returns the URL, with no scheme, of a part of the endpoint's repository, such as "/manifests/v1".
func locate(e route.Endpoint, resource, query string) *url.URL {
	u := &url.URL{Host: e.Host, Path: e.Root + resource, RawQuery: query}
	if e.Repository != "" {
		u.Path = e.Root + "/" + e.Repository + resource
	}
	if e.Namespace != "" { // https://github.com/containerd/containerd/blob/main/docs/hosts.md
		u.RawQuery = strings.TrimPrefix(query+"&ns="+url.QueryEscape(e.Namespace), "&")
	}
	return u
}

// A configuredLogin is the provider of a login that Options.Hosts has for a host.
// It is the process's own identity, and is lent to workloads as any other is.
type configuredLogin struct {
	login  *authn.AuthConfig
	source string
}

func (configuredLogin) Name() string { return "hosts" }

func (configuredLogin) Match(keychain.Request) (keychain.Scope, bool) {
	return keychain.Scope{Shared: true}, true
}

func (l configuredLogin) Fetch(context.Context, keychain.Request) (keychain.Result, error) {
	return keychain.Result{Credentials: []keychain.Credential{{Config: l.login, Source: l.source}}}, nil
}

// Package static gives logins and tokens that a program holds already, such as
// those from its own flags or configuration.
package static

import (
	"context"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
)

// New returns the provider named "static". A key of logins is a host, such as
// "registry.example:5000", or a host and a path, such as "registry.example/team",
// which covers the repositories at and below that path. All that cover an image
// are tried, the most specific first.
//
// The logins count as the process's own identity, unless the provider is added to
// a workload's view with [keychain.Chain.With]. The error is an InvalidConfig that
// names the key at fault.
func New(logins map[string]authn.AuthConfig) (keychain.Provider, error) {
	file, err := authfile.FromCode(logins)
	if err != nil {
		return nil, &keychain.Error{Reason: keychain.InvalidConfig, Provider: "static", Message: err.Error()}
	}
	return provider{file}, nil
}

type provider struct{ logins *authfile.File }

func (provider) Name() string { return "static" }

func (p provider) Match(req keychain.Request) (keychain.Scope, bool) {
	repo := regname.Of(req.Target)
	return keychain.Scope{Key: repo, Shared: !req.AddedForWorkload(), Health: "logins"}, len(p.logins.Docker(repo)) > 0
}

func (p provider) Fetch(_ context.Context, req keychain.Request) (keychain.Result, error) {
	result := keychain.Result{MaxAge: time.Hour}
	for _, match := range p.logins.Docker(regname.Of(req.Target)) {
		result.Credentials = append(result.Credentials, keychain.Credential{Config: ptr.To(*match.Config), Source: "the login for " + match.Key})
	}
	return result, nil
}

// Package ci gives the logins that a CI job finds in its environment, each for
// its own registry only:
//
//   - $GITHUB_TOKEN for ghcr.io, unless $GITHUB_SERVER_URL names another server than github.com;
//   - $CI_REGISTRY_USER and $CI_REGISTRY_PASSWORD for GitLab's $CI_REGISTRY;
//   - $CI_DEPENDENCY_PROXY_USER and $CI_DEPENDENCY_PROXY_PASSWORD for GitLab's $CI_DEPENDENCY_PROXY_SERVER.
//
// It is not among providers.Default, since a program should not use a token that
// happens to be in its environment unless its author means it to.
package ci

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
)

// New returns the provider named "ci".
func New() keychain.Provider { return provider{} }

type provider struct{}

func (provider) Name() string { return "ci" }

func (provider) Match(req keychain.Request) (keychain.Scope, bool) {
	host := regname.Host(req.Target.RegistryStr())
	return keychain.Scope{Key: host, Shared: true}, len(loginsFor(host)) > 0
}

func (provider) Fetch(_ context.Context, req keychain.Request) (keychain.Result, error) {
	result := keychain.Result{MaxAge: 5 * time.Second}
	for _, l := range loginsFor(regname.Host(req.Target.RegistryStr())) {
		config := &authn.AuthConfig{Username: l.user, Password: os.Getenv(l.passwordVariable)}
		if config.Password == "" {
			result.Notes = append(result.Notes, l.passwordVariable+" is not set")
			continue
		}
		result.Credentials = append(result.Credentials, keychain.Credential{Config: config, Source: l.passwordVariable})
	}
	return result, nil
}

// A login is a user, and the variable that holds its password.
type login struct{ user, passwordVariable string }

func loginsFor(host string) (logins []login) {
	// GitHub Enterprise Server, Gitea and Forgejo set GITHUB_TOKEN too, and it is not for GitHub's eyes.
	if host == "ghcr.io" && authfile.Host(cmp.Or(os.Getenv("GITHUB_SERVER_URL"), "github.com")) == "github.com" {
		logins = append(logins, login{cmp.Or(os.Getenv("GITHUB_ACTOR"), "x-access-token"), "GITHUB_TOKEN"})
	}
	for _, gitLab := range [][2]string{{"CI_REGISTRY", "CI_REGISTRY"}, {"CI_DEPENDENCY_PROXY_SERVER", "CI_DEPENDENCY_PROXY"}} {
		if server, prefix := os.Getenv(gitLab[0]), gitLab[1]; server != "" && authfile.Host(server) == host {
			logins = append(logins, login{cmp.Or(os.Getenv(prefix+"_USER"), "gitlab-ci-token"), prefix + "_PASSWORD"})
		}
	}
	return logins
}

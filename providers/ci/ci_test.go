package ci_test

import (
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/ci"
)

const (
	gitHub = "GITHUB_TOKEN=token GITHUB_ACTOR=actor GITHUB_SERVER_URL=https://github.com"
	gitLab = "CI_REGISTRY=registry.lab.test:5050 CI_REGISTRY_USER=job CI_REGISTRY_PASSWORD=push " +
		"CI_DEPENDENCY_PROXY_SERVER=lab.test:443 CI_DEPENDENCY_PROXY_USER=proxy CI_DEPENDENCY_PROXY_PASSWORD=pull"
)

func job(t *testing.T, variables string) {
	n := rig.Network(t)
	for pair := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(pair, "=")
		n.Setenv(name, value)
	}
}

func TestEachLoginIsForItsOwnHost(t *testing.T) {
	for _, tt := range []struct{ name, variables, repo, want string }{
		{"GitHub Actions", gitHub, "ghcr.io/team/app", "actor:token"},
		{"a token alone", "GITHUB_TOKEN=token", "GHCR.io:443/team/app", "x-access-token:token"},
		{"a host that looks like GitHub's", gitHub, "ghcr.io.other.test/app", ""},
		{"another port", gitHub, "ghcr.io:5000/app", ""},
		{"another server's token", gitHub + " GITHUB_SERVER_URL=https://git.corp.test", "ghcr.io/team/app", ""},
		{"GitLab's registry", gitLab, "registry.lab.test:5050/team/app", "job:push"},
		{"GitLab's dependency proxy", gitLab, "lab.test/team/dependency_proxy/containers/alpine", "proxy:pull"},
		{"GitLab's host on another port", gitLab, "registry.lab.test/team/app", ""},
		{"both at one host", gitLab + " CI_REGISTRY=lab.test", "lab.test/team/app", "job:push proxy:pull"},
		{"a registry that the job has set", gitLab + " CI_REGISTRY=https://index.docker.io/v1/", "nginx", "job:push"},
		{"no registry", gitLab + " CI_REGISTRY=", "nginx", ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			job(t, tt.variables)
			got, _ := rig.Logins(t, rig.Chain(t, keychain.Options{}, ci.New()), tt.repo)
			rig.Equal(t, "logins", strings.Join(got, " "), tt.want)
		})
	}
}

// GitHub Actions puts the token in the environment only if the workflow says so.
func TestMissingTokenIsANote(t *testing.T) {
	job(t, gitHub+" GITHUB_TOKEN=")
	_, err := rig.Logins(t, rig.Chain(t, keychain.Options{}, ci.New()), "ghcr.io/team/app")
	rig.Error(t, err, keychain.Unauthorized, "GITHUB_TOKEN is not set")
}

func TestContract(t *testing.T) {
	job(t, "GITHUB_TOKEN="+keychaintest.SecretMark)
	rig.NoError(t, keychaintest.CheckProvider(ci.New(), rig.Request("ghcr.io/team/app")))
	isolated := rig.Chain(t, keychain.Options{IsolateWorkloads: true}, ci.New()).For(keychain.Workload{Namespace: "a"})
	got, _ := rig.Logins(t, isolated, "ghcr.io/team/app")
	rig.Equal(t, "logins of an isolated workload", got, nil)
}

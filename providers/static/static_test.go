package static_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/static"
)

func Example() {
	logins, err := static.New(map[string]authn.AuthConfig{
		"registry.example":      {Username: "reader", Password: "hunter2"},
		"registry.example/team": {RegistryToken: "token"},
	})
	if err != nil {
		panic(err)
	}
	chain := keychain.New(keychain.Options{}, logins)
	defer chain.Close()

	fmt.Println(chain.Explain(context.Background(), name.MustParseReference("registry.example/team/app").Context()))
	// Output: static the login for registry.example/team: found, static the login for registry.example: found
}

func provider(t *testing.T) keychain.Provider {
	p, err := static.New(map[string]authn.AuthConfig{
		"R.test:443":  {Username: "host", Password: "p"},
		"r.test/team": {IdentityToken: keychaintest.SecretMark},
		"docker.io":   {Username: "hub", Password: "p"},
	})
	rig.NoError(t, err)
	return p
}

func TestMatching(t *testing.T) {
	chain := rig.Chain(t, keychain.Options{}, provider(t))
	for repo, want := range map[string][]string{
		"r.test/team/app":   {"identitytoken:" + keychaintest.SecretMark, "host:p"},
		"r.test/team-b/app": {"host:p"},
		"nginx":             {"hub:p"},
		"r.test:5000/app":   nil,
		"r.test.other/app":  nil,
	} {
		got, _ := rig.Logins(t, chain, repo)
		rig.Equal(t, "logins for "+repo, got, want)
	}
}

func TestContract(t *testing.T) {
	p := provider(t)
	rig.NoError(t, keychaintest.CheckProvider(p, rig.Request("r.test/team/app"), rig.Request("r.test/app")))
	rig.Equal(t, "printing shows a secret", strings.Contains(fmt.Sprintf("%v %+v %#v", p, p, p), keychaintest.SecretMark), false)
}

func TestIsolation(t *testing.T) {
	a, b := keychain.Workload{Namespace: "a"}, keychain.Workload{Namespace: "b"}
	isolated := keychain.Options{IsolateWorkloads: true}
	own := rig.Chain(t, isolated).For(a).With(provider(t))
	for name, tt := range map[string]struct {
		view *keychain.Chain
		want []string
	}{
		"the process's logins":      {rig.Chain(t, isolated, provider(t)).For(a), nil},
		"a workload's own logins":   {own, []string{"host:p"}},
		"another workload's logins": {own.For(b), nil},
	} {
		got, _ := rig.Logins(t, tt.view, "r.test/app")
		rig.Equal(t, name, got, tt.want)
	}
}

func TestBadKeys(t *testing.T) {
	login := authn.AuthConfig{Username: "u", Password: keychaintest.SecretMark}
	for _, key := range []string{"", "r test", "*.r.test", "r.test/app:v1", "https://r.test/team", "u:" + keychaintest.SecretMark + "@r.test"} {
		_, err := static.New(map[string]authn.AuthConfig{key: login})
		rig.Error(t, err, keychain.InvalidConfig, "the key")
	}
	_, err := static.New(map[string]authn.AuthConfig{"r.test": {}})
	rig.Error(t, err, keychain.InvalidConfig, `"r.test" has an empty login`)
}

//go:build !disable_dockerconfig && !disable_pullsecrets

package providers_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/sync/errgroup"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/static"
)

func TestKeychainNamesTheCause(t *testing.T) {
	const dockerFile, registry = ".docker/config.json", "reg.example"
	for name, tt := range map[string]struct {
		file, text, secret string
		api                keychaintest.Fault
		want               keychain.Reason // empty for anonymous access
	}{
		"config.json is cut short":                 {file: dockerFile, text: `{"auths": {`, want: keychain.InvalidConfig},
		"it is, beside a store that has no login":  {file: ".config/containers/auth.json", text: `{"auths": {`, want: keychain.InvalidConfig},
		"Podman's file is too large":               {file: ".config/containers/auth.json", text: strings.Repeat(" ", 16<<20+1), want: keychain.InvalidConfig},
		"this registry's entry is broken":          {file: dockerFile, text: `{"auths": {"reg.example": {"auth": "!"}}}`, want: keychain.InvalidConfig},
		"the store that holds it is not installed": {file: dockerFile, text: `{"credsStore": "gone", "auths": {"reg.example": {}}}`, want: keychain.InvalidConfig},
		"its helper is not installed":              {file: dockerFile, text: `{"credHelpers": {"reg.example": "gone"}}`, want: keychain.InvalidConfig},
		"its helper fails":                         {file: dockerFile, text: `{"credHelpers": {"reg.example": "locked"}}`, want: keychain.ProviderUnavailable},
		"a secret is cut short":                    {secret: `{"auths": {`, want: keychain.InvalidConfig},
		"a secret's read gives 500":                {api: keychaintest.Fault{Status: 500, Path: "/secrets/"}, want: keychain.ProviderUnavailable},
		"a secret's read gives 403":                {api: keychaintest.Fault{Status: 403, Path: "/secrets/"}, want: keychain.InvalidConfig},
		"the ServiceAccount's read gives 403":      {api: keychaintest.Fault{Status: 403, Path: "/serviceaccounts/"}, want: keychain.InvalidConfig},

		"a secret does not exist":             {},
		"a store for others is not installed": {file: dockerFile, text: `{"credsStore": "gone", "auths": {"other.example": {}}}`},
		"a store for others fails":            {file: dockerFile, text: `{"credsStore": "locked"}`},
		"another registry's entry is broken":  {file: dockerFile, text: `{"auths": {"other.example": {"auth": "!"}}}`},
		"so is its entry in a secret":         {secret: `{"auths": {"other.example": {"auth": "!"}}}`},
	} {
		t.Run(name, func(t *testing.T) {
			n, api := rig.Network(t), new(keychaintest.Cluster)
			rig.Script(t, n, "docker-credential-locked", "exit 1")
			rig.Script(t, n, "docker-credential-empty", "echo credentials not found in native keychain; exit 1")
			n.WriteFile(dockerFile, []byte(`{"credsStore": "empty"}`))
			if tt.file != "" {
				n.WriteFile(tt.file, []byte(tt.text))
			}
			if tt.secret != "" {
				api.SetSecret("a", "regcred", cluster.Secret{Type: "kubernetes.io/dockerconfigjson", Data: map[string][]byte{".dockerconfigjson": []byte(tt.secret)}})
			}
			api.SetFault(tt.api)
			view := func(opts keychain.Options, more ...keychain.Provider) *keychain.Chain {
				sources, err := providers.Select(providers.Options{Cluster: api}, "pullsecrets", "dockerconfig")
				rig.NoError(t, err)
				return rig.Chain(t, opts, append(sources, more...)...).For(keychain.Workload{Namespace: "a", PullSecrets: []string{"regcred"}})
			}
			user := func(chain *keychain.Chain) string {
				auth, err := chain.ResolveContext(t.Context(), rig.Repo(registry+"/app"))
				if err != nil || auth == authn.Anonymous {
					return string(keychain.ReasonOf(err))
				}
				config, err := auth.Authorization()
				rig.NoError(t, err)
				return config.Username
			}
			rig.Equal(t, "by default", user(view(keychain.Options{})), string(tt.want))
			rig.Equal(t, "with Lenient", user(view(keychain.Options{Lenient: true})), "")
			later, err := static.New(map[string]authn.AuthConfig{registry: {Username: "later", Password: "p"}})
			rig.NoError(t, err)
			rig.Equal(t, "before a source that has a login", user(view(keychain.Options{}, later)), "later")

			accept := func(context.Context, keychain.Credential) error { return nil }
			rig.NoError(t, view(keychain.Options{}).Try(t.Context(), rig.Repo(registry+"/public"), accept))
			if tt.want != "" {
				strict := view(keychain.Options{FailFast: true})
				rig.Equal(t, "with FailFast", user(strict), string(tt.want))
				rig.Error(t, strict.Try(t.Context(), rig.Repo(registry+"/public"), accept), tt.want)
			}
		})
	}
}

func TestKeychainSeesAMendedSecretAtOnce(t *testing.T) {
	api := new(rig.Cluster)
	sources, err := providers.Select(providers.Options{Cluster: api}, "pullsecrets")
	rig.NoError(t, err)
	view := rig.Chain(t, keychain.Options{}, sources...).For(keychain.Workload{Namespace: "a", PullSecrets: []string{"regcred"}})
	for config, want := range map[string]bool{rig.Auths("reg.example", "u:p"): false, rig.Auths("other.example", "u:p"): true} {
		view.Invalidate("a")
		api.SetSecret("a/regcred", "{")
		_, err := view.Resolve(rig.Repo("reg.example/app"))
		rig.Error(t, err, keychain.InvalidConfig)
		api.SetSecret("a/regcred", config)
		auth, err := view.Resolve(rig.Repo("reg.example/app"))
		rig.NoError(t, err)
		rig.Equal(t, "anonymous", auth == authn.Anonymous, want)
	}
}

// A wrapped is a provider inside another, which makes its own Request.
type wrapped struct{ keychain.Provider }

func (w wrapped) Fetch(ctx context.Context, req keychain.Request) (keychain.Result, error) {
	return w.Provider.Fetch(ctx, keychain.Request{Target: req.Target, Workload: req.Workload, Previous: req.Previous, Refused: req.Refused})
}

func TestWrappingAProviderChangesNothing(t *testing.T) {
	start := func(t *testing.T, opts providers.Options, name string) *keychain.Chain {
		sources, err := providers.Select(opts, name)
		rig.NoError(t, err)
		return rig.Chain(t, keychain.Options{}, wrapped{sources[0]})
	}
	t.Run("a helper still runs after a login that was refused", func(t *testing.T) {
		n := rig.Network(t)
		n.Setenv("DOCKER_AUTH_CONFIG", rig.Auths("reg.example", "old:p"))
		n.WriteFile(".docker/config.json", []byte(`{"credsStore": "h"}`))
		rig.Script(t, n, "docker-credential-h", `echo '{"Username": "helped", "Secret": "p"}'`)
		logins, _ := rig.Logins(t, start(t, providers.Options{}, "dockerconfig"), "reg.example/app")
		rig.Equal(t, "the logins", logins, []string{"old:p", "helped:p"})
	})
	t.Run("a namespace still runs four helpers at a time, and they hold up no public image", func(t *testing.T) {
		n := rig.Network(t)
		n.WriteFile(".docker/config.json", []byte(`{"credsStore": "h"}`))
		log := n.WriteFile("runs", nil)
		rig.Script(t, n, "docker-credential-h", `echo run >> `+log+`; sleep 600`)
		view := start(t, providers.Options{}, "dockerconfig").For(keychain.Workload{Namespace: "a"})
		var lookups errgroup.Group
		for i := range 20 {
			lookups.Go(func() error {
				return view.Try(rig.Within(t, 10*time.Second), rig.Repo(fmt.Sprintf("r%d.example/app", i)), func(context.Context, keychain.Credential) error { return nil })
			})
		}
		rig.NoError(t, lookups.Wait())
		rig.Eventually(t, func() error {
			if runs, _ := os.ReadFile(log); strings.Count(string(runs), "run") != 4 {
				return errors.New("the helper's runs are " + string(runs))
			}
			return nil
		})
	})
	t.Run("Invalidate still drops its secrets", func(t *testing.T) {
		api := new(rig.Cluster)
		view := start(t, providers.Options{Cluster: api}, "pullsecrets").For(keychain.Workload{Namespace: "a", PullSecrets: []string{"regcred"}})
		for _, user := range []string{"old", "new"} {
			api.SetSecret("a/regcred", rig.Auths("reg.example", user+":p"))
			view.Invalidate("a")
			auth, err := view.Resolve(rig.Repo("reg.example/app"))
			rig.NoError(t, err)
			config, err := auth.Authorization()
			rig.NoError(t, err)
			rig.Equal(t, "the user", config.Username, user)
		}
	})
}

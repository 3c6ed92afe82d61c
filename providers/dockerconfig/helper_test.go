//go:build unix

package dockerconfig_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/dockerconfig"
	"github.com/ctxchain/ctxchain/resolve"
)

const echoesServer = `[ "$1" = get ] && printf '{"Username": "%s", "Secret": "p"}' "$(cat)"`

func TestHelperAnswers(t *testing.T) {
	padded := func(size int) string {
		return fmt.Sprintf(`printf '{"Username":"u","Secret":"p"}'; head -c %d /dev/zero | tr '\0' ' '`, size-len(`{"Username":"u","Secret":"p"}`))
	}
	for name, tt := range map[string]struct {
		script string
		logins []string
		reason keychain.Reason
		text   string
	}{
		"a login":              {echoesServer, []string{"reg.example:p"}, keychain.Unauthorized, "helper docker-credential-h: refused"},
		"an identity token":    {`echo '{"Username": "<token>", "Secret": "refresh"}'`, []string{"identitytoken:refresh"}, keychain.Unauthorized, ""},
		"not found":            {`echo '  credentials not found in native keychain '; exit 1`, nil, keychain.Unauthorized, "has no login"},
		"empty fields":         {`echo '{"ServerURL": "", "Username": "", "Secret": ""}'`, nil, keychain.Unauthorized, "has no login"},
		"a failure":            {`echo ` + secret + `; echo ` + secret + ` >&2; exit 3`, nil, keychain.ProviderUnavailable, "docker-credential-h ended with exit status 3"},
		"malformed output":     {`echo '{"Secret": "` + secret + `'`, nil, keychain.InvalidConfig, "printed something unusable"},
		"just under the limit": {padded(1 << 20), []string{"u:p"}, keychain.Unauthorized, ""},
		"just over the limit":  {padded(1<<20 + 1), nil, keychain.InvalidConfig, "limit of 1 MiB"},
		"no end of output":     {`yes ` + secret, nil, keychain.InvalidConfig, "limit of 1 MiB"},
		"a child that stays":   {`sleep 600 & ` + echoesServer, []string{"reg.example:p"}, keychain.Unauthorized, ""},
	} {
		t.Run(name, func(t *testing.T) {
			n := rig.Network(t)
			rig.Script(t, n, "docker-credential-h", tt.script)
			n.WriteFile(config, []byte(`{"auths": {"reg.example": {}}, "credsStore": "h"}`))
			rig.Error(t, wantLogins(t, newChain(t), app, tt.logins...), tt.reason, tt.text)
		})
	}
}

func TestWhichHelper(t *testing.T) {
	n := rig.Network(t)
	rig.Script(t, n, "docker-credential-store", `echo >> "$HOME/runs"; `+echoesServer)
	rig.Script(t, n, "docker-credential-own", `echo '{"Username": "own", "Secret": "p"}'`)
	n.Setenv("DOCKER_AUTH_CONFIG", rig.Auths("inline.example", "inline:p"))
	n.WriteFile(config, []byte(`{"credsStore": "store",
		"credHelpers": {"Own.example": "own", "none.example": "", "gone.example": "gone", "path.example": "../x"},
		"auths": {"none.example": {"auth": "`+b64("file:p")+`"}, "own.example": {"auth": "`+b64("file:p")+`"}}}`))
	chain := newChain(t)
	rig.Error(t, wantLogins(t, chain, "gone.example/app"), keychain.InvalidConfig, "docker-credential-gone cannot be started", "install it")
	rig.Error(t, wantLogins(t, chain, "path.example/app"), keychain.InvalidConfig, "no path")
	_ = wantLogins(t, chain, "own.example/app", "own:p", "file:p")
	_ = wantLogins(t, chain, "none.example/app", "file:p")
	_ = wantLogins(t, chain, "inline.example/app", "inline:p", "inline.example:p")
	_ = wantLogins(t, chain, "nginx", "https://index.docker.io/v1/:p")
	rig.Contains(t, chain.Explain(t.Context(), rig.Repo("redis")).String(), "store: found")
	runs, err := os.ReadFile(filepath.Join(os.Getenv("HOME"), "runs"))
	rig.NoError(t, err)
	rig.Equal(t, "runs of the store, which are one for each host", len(runs), 2)
}

func TestStuckHelper(t *testing.T) {
	for name, opts := range map[string]keychain.Options{"until the timeout": {Timeout: 2 * time.Second}, "until Close": {}} {
		t.Run(name, func(t *testing.T) {
			ps, err := exec.LookPath("ps")
			if err != nil {
				t.Skip("it needs ps")
			}
			n := rig.Network(t)
			rig.Script(t, n, "docker-credential-stuck", `sleep 600 & echo $$ $! > "$HOME/pids"; wait`)
			n.WriteFile(config, []byte(`{"credHelpers": {"reg.example": "stuck"}, "auths": {"other.example": {"auth": "`+b64("u:p")+`"}}}`))
			chain := rig.Chain(t, opts, dockerconfig.New(dockerconfig.Options{}))

			_, err = chain.ResolveContext(rig.Within(t, 100*time.Millisecond), rig.Repo(app))
			rig.Error(t, err, keychain.ProviderTimeout, "dockerconfig")
			rig.Equal(t, "wraps the deadline", errors.Is(err, context.DeadlineExceeded), true)
			_ = wantLogins(t, chain, "other.example/app", "u:p")
			var pids []string
			rig.Until(t, "it has a child", func() bool {
				text, _ := os.ReadFile(filepath.Join(os.Getenv("HOME"), "pids"))
				pids = strings.Fields(string(text))
				return len(pids) == 2
			})

			if opts.Timeout == 0 {
				rig.NoError(t, chain.Close())
			} else {
				rig.Error(t, wantLogins(t, chain, app), keychain.ProviderTimeout)
			}
			for _, pid := range pids {
				rig.Until(t, "process "+pid+" is gone", func() bool {
					state, _ := exec.CommandContext(t.Context(), ps, "-o", "stat=", "-p", pid).Output()
					return len(state) == 0 || state[0] == 'Z' // an orphan stays listed until init collects it
				})
			}
		})
	}
}

func TestPipeIsNotOpened(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.json")
	rig.NoError(t, syscall.Mkfifo(path, 0o600))
	rig.Error(t, wantLogins(t, newChain(t, path), app), keychain.InvalidConfig, "not a regular file")
}

func TestStuckStoreBesideASavedLogin(t *testing.T) {
	n := rig.Network(t)
	rig.Script(t, n, "docker-credential-stuck", `echo >> "$HOME/runs"; sleep 600`)
	n.WriteFile(config, []byte(`{"credsStore": "stuck", "auths": {"reg.example": {"auth": "`+b64("u:p")+`"}}}`))
	chain := newChain(t)
	for range 3 {
		rig.NoError(t, chain.Try(rig.Within(t, 20*time.Second), rig.Repo(app), func(_ context.Context, c keychain.Credential) error {
			rig.Equal(t, "user", c.Config.Username, "u")
			return nil
		}))
	}
	runs, _ := os.ReadFile(filepath.Join(os.Getenv("HOME"), "runs"))
	rig.Equal(t, "runs", len(runs), 1)
}

func TestStoreThatTurnsDownATenantsHost(t *testing.T) {
	n := rig.Network(t)
	rig.Script(t, n, "docker-credential-picky", `exit 1`)
	n.WriteFile(config, []byte(`{"credsStore": "picky", "auths": {"reg.example": {}}}`))
	chain := newChain(t)
	for _, repo := range []string{"theirs.example/app", app} {
		rig.Error(t, wantLogins(t, chain.For(keychain.Workload{Namespace: "a"}), repo), keychain.ProviderUnavailable)
		rig.Equal(t, "degraded after "+repo, chain.Status().Degraded(), repo == app)
	}
}

// resolverWith returns a resolver for a registry that lets only the helper's login pull app, and anyone pull public.
func resolverWith(t *testing.T, helper, file string) (*keychaintest.Network, *keychaintest.Registry, *resolve.Resolver) {
	n := rig.Network(t)
	registry := n.Registry("reg.example", keychaintest.RegistryOptions{})
	registry.AddUser("helped", "p", keychaintest.CanPull)
	registry.Allow(keychaintest.Everyone, "public", keychaintest.CanPull)
	rig.Script(t, n, "docker-credential-h", helper)
	n.WriteFile(config, []byte(file))
	_, resolver := rig.Start(t, n, keychain.Options{Patience: 10 * time.Millisecond}, dockerconfig.New(dockerconfig.Options{}))
	return n, registry, resolver
}

func TestHelperBesideAnOldLogin(t *testing.T) {
	const login = `echo '{"Username": "helped", "Secret": "p"}'`
	t.Run("in the same file, while the helper is slow", func(t *testing.T) {
		_, registry, resolver := resolverWith(t, "sleep 4; "+login, `{"credsStore": "h", "auths": {"reg.example": {"auth": "`+b64("old:p")+`"}}}`)
		rig.Resolves(t, resolver, app, registry.Push("team/app"))
	})
	t.Run("in an earlier source", func(t *testing.T) {
		n, registry, resolver := resolverWith(t, login, `{"credsStore": "h"}`)
		n.Setenv("DOCKER_AUTH_CONFIG", rig.Auths("reg.example", "old:p"))
		rig.Resolves(t, resolver, app, registry.Push("team/app"))
	})
}

func TestHungHelper(t *testing.T) {
	_, registry, resolver := resolverWith(t, "sleep 600", `{"credsStore": "h"}`)
	got := rig.Resolves(t, resolver, "reg.example/public", registry.Push("public"))
	rig.Equal(t, "the trace", got.Trace.String(), "dockerconfig helper docker-credential-h: pending, anonymous: accepted")
	_, err := resolver.Digest(rig.Within(t, 2*time.Second), app)
	rig.Error(t, err, keychain.ProviderTimeout, "helper docker-credential-h")
}

func TestMissingHelperIsOneRow(t *testing.T) {
	n := rig.Network(t)
	n.WriteFile(config, []byte(`{"credsStore": "h"}`))
	chain := newChain(t)
	for i := range 20 {
		rig.Error(t, wantLogins(t, chain, fmt.Sprintf("r%d.example/app", i)), keychain.InvalidConfig)
	}
	rig.Equal(t, "rows", states(chain), []string{"files Empty", "helper docker-credential-h Degraded"})
	rig.Script(t, n, "docker-credential-h", echoesServer)
	_ = wantLogins(t, chain, app, "reg.example:p")
	rig.Equal(t, "rows", states(chain), []string{"files Empty", "helper docker-credential-h Ready"})
}

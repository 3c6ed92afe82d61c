package pullsecrets_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/pullsecrets"
)

func TestRefusalRestsOnAFreshRead(t *testing.T) {
	c := new(keychaintest.Cluster)
	for _, opts := range []keychain.Options{{}, {FailFast: true}} {
		c.DeleteSecret("a", "s")
		view := rig.Chain(t, opts, pullsecrets.New(pullsecrets.Options{Cluster: c})).For(using("s"))
		rig.Error(t, wantUsers(t, view), keychain.Unauthorized, "secret a/s not found")
		c.SetSecret("a", "s", cluster.Secret{Type: "kubernetes.io/dockerconfigjson", Data: map[string][]byte{".dockerconfigjson": []byte("{")}})
		rig.Error(t, wantUsers(t, view), keychain.InvalidConfig)
		c.SetPullSecret("a", "s", "r.test", "first", "p")
		_ = wantUsers(t, view, "first")
		for i := range 3 { // more often than a refusal makes any other provider fetch
			c.SetPullSecret("a", "s", "r.test", fmt.Sprint("user", i), "p")
			logins, _ := rig.Logins(t, view, app)
			rig.Equal(t, "the last login", logins[len(logins)-1], fmt.Sprint("user", i, ":p"))
		}
	}
}

func TestInvalidateWithAProviderInTwoChains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(rig.Cluster)
		c.SetSecret("a/s", rig.Auths("r.test", "old:p"))
		p := pullsecrets.New(pullsecrets.Options{Cluster: c})
		user := func(chain *keychain.Chain) string {
			auth, err := chain.For(using("s")).Resolve(rig.Repo(app))
			rig.NoError(t, err)
			config, err := auth.Authorization()
			rig.NoError(t, err)
			return config.Username
		}
		first, second := rig.Chain(t, keychain.Options{}, p), rig.Chain(t, keychain.Options{}, p)
		rig.Equal(t, "the users", []string{user(first), user(second)}, []string{"old", "old"})
		c.SetSecret("a/s", rig.Auths("r.test", "new:p"))
		second.Invalidate("a")
		rig.Equal(t, "the user", user(second), "new")
	})
}

func TestForbidden(t *testing.T) {
	for path, rule := range map[string]string{"/secrets/": `"get" on "secrets" in namespace a`, "/serviceaccounts/": `"get" on "serviceaccounts" in namespace a`} {
		c := new(keychaintest.Cluster)
		c.SetServiceAccount(cluster.ServiceAccount{Namespace: "a", Name: "default", PullSecrets: []string{"s"}})
		c.SetPullSecret("a", "s", "r.test", "u", "p")
		c.SetFault(keychaintest.Fault{Status: 403, Path: path})
		chain := rig.Chain(t, keychain.Options{}, pullsecrets.New(pullsecrets.Options{Cluster: c}))
		view := chain.For(using())
		err := wantUsers(t, view)
		rig.Error(t, err, keychain.InvalidConfig, rule)
		rig.Equal(t, "how often the rule is named", strings.Count(err.Error(), rule), 1)
		rig.NoError(t, view.Try(t.Context(), rig.Repo("public.test/app"), func(context.Context, keychain.Credential) error { return nil }))
		rig.Equal(t, "the controller is degraded", chain.Status().Degraded(), false)
		c.Heal()
		_ = wantUsers(t, view, "u")
	}
}

func TestBasicAuth(t *testing.T) {
	for _, tt := range []struct{ annotation, value, repo, want string }{
		{"tekton.dev/docker-0", "https://r.test", app, "u:p"},
		{"tekton.dev/docker-12", " https://R.test/v1/\n", app, "u:p"},
		{"tekton.dev/docker-0", "https://r.test/another-team", app, "u:p"},
		{"tekton.dev/docker-0", "https://index.docker.io/v1/", "nginx", "u:p"},
		{"kpack.io/docker", "r.test", app, "u:p"},
		{"build.pivotal.io/docker", "r.test", app, "u:p"},
		{"kpack.io/docker", "other.test", app, ""},
		{"kpack.io/docker", "", "nginx", ""},
		{"tekton.dev/git-0", "https://r.test", app, ""},
		{"kpack.io/git", "https://r.test", app, ""},
	} {
		t.Run(tt.annotation+"="+tt.value, func(t *testing.T) {
			c := new(keychaintest.Cluster)
			c.SetServiceAccount(cluster.ServiceAccount{Namespace: "a", Name: "default", MountSecrets: []string{"s"}})
			c.SetSecret("a", "s", cluster.Secret{
				Type: "kubernetes.io/basic-auth", Annotations: map[string]string{tt.annotation: tt.value, "tekton.dev/git-1": "https://git.test"},
				Data: map[string][]byte{"username": []byte("u"), "password": []byte("p")},
			})
			logins := func(basicAuth bool, w keychain.Workload, repo string) string {
				got, _ := rig.Logins(t, rig.Chain(t, keychain.Options{}, pullsecrets.New(pullsecrets.Options{Cluster: c, BasicAuth: basicAuth})).For(w), repo)
				return strings.Join(got, " ")
			}
			mounted := keychain.Workload{Namespace: "a", UseMountSecrets: true}
			rig.Equal(t, "mounted, and named", []string{logins(true, mounted, tt.repo), logins(true, using("s"), tt.repo)}, []string{tt.want, tt.want})
			rig.Equal(t, "unless asked for", logins(false, mounted, tt.repo)+logins(false, using("s"), tt.repo)+logins(true, using(), tt.repo), "")
			rig.Equal(t, "at the Git server", logins(true, mounted, "git.test/app"), "")
		})
	}
}

func TestSecretOfAnotherNamespace(t *testing.T) {
	c := new(rig.Cluster)
	c.SetSecret("shared/base", rig.Auths("r.test", "base:p"))
	c.SetSecret("shared/admin", rig.Auths("r.test", "admin:p"))
	c.SetSecret("a/own", rig.Auths("r.test", "own:p"))
	c.Before = func(_ context.Context, request string) error {
		if request == "secret shared/admin" {
			t.Error("a secret was read that is not granted")
		}
		return nil
	}
	rig.Error(t, wantUsers(t, newChain(t, c).For(using("shared/base"))), keychain.Unauthorized, "is not the name of a secret in namespace a")

	grants := pullsecrets.GrantFunc(func(w keychain.Workload, namespace, name string) bool {
		return w.Namespace == "a" && namespace == "shared" && strings.HasPrefix(name, "base")
	})
	chain := rig.Chain(t, keychain.Options{}, pullsecrets.New(pullsecrets.Options{Cluster: c, Grants: grants}))
	err := wantUsers(t, chain.For(using("shared/admin", "shared/base/../admin", "shared/base", "a/own")), "base", "own")
	rig.Error(t, err, keychain.Unauthorized, "secret shared/base: refused", "secret shared/admin is in another namespace")
	_ = wantUsers(t, chain.For(keychain.Workload{Namespace: "b", PullSecrets: []string{"shared/base"}}))
}

func TestGrantIsNotSharedBetweenServiceAccounts(t *testing.T) {
	c := new(rig.Cluster)
	c.SetSecret("shared/base", rig.Auths("r.test", "base:p"))
	grants := pullsecrets.GrantFunc(func(w keychain.Workload, _, _ string) bool { return w.ServiceAccount == "builder" })
	chain := rig.Chain(t, keychain.Options{}, pullsecrets.New(pullsecrets.Options{Cluster: c, Grants: grants}))
	w := keychain.Workload{Namespace: "a", ServiceAccount: "builder", SkipServiceAccount: true, PullSecrets: []string{"shared/base"}}
	_ = wantUsers(t, chain.For(w), "base")
	w.ServiceAccount = "other"
	_ = wantUsers(t, chain.For(w))
}

func TestOperatorSecrets(t *testing.T) {
	c := new(rig.Cluster)
	c.SetSecret("system/mirror-robot", rig.Auths("r.test", "operator:p"))
	c.SetSecret("a/own", rig.Auths("r.test", "own:p"))
	opts := pullsecrets.Options{Cluster: c}
	sources := []keychain.Provider{pullsecrets.New(opts), pullsecrets.NewOperator(opts, "system", "mirror-robot", "gone")}

	chain := rig.Chain(t, keychain.Options{}, sources...)
	_ = wantUsers(t, chain, "operator")
	err := wantUsers(t, chain.For(using("own")), "own", "operator")
	rig.Contains(t, err.Error(), "secret system/mirror-robot", "secret system/gone not found")
	if shown := keychain.TenantMessage(err); strings.Contains(shown, "system/") || !strings.Contains(shown, "secret a/own") {
		t.Errorf("the tenant reads: %s", shown)
	}
	_ = wantUsers(t, rig.Chain(t, keychain.Options{IsolateWorkloads: true}, sources...).For(using("own")), "own")
	rig.Error(t, wantUsers(t, rig.Chain(t, keychain.Options{}, pullsecrets.NewOperator(opts, "", "x"))), keychain.InvalidConfig, "no namespace")
}

func TestInterleavedTenantsReadOnce(t *testing.T) {
	c := new(rig.Cluster)
	const tenants = 2000
	for i := range tenants {
		c.SetSecret(fmt.Sprint("t", i, "/s"), rig.Auths("r.test", "u:p"))
	}
	synctest.Test(t, func(t *testing.T) {
		chain := newChain(t, c)
		for image := range 4 {
			for i := range tenants {
				_, err := chain.For(keychain.Workload{Namespace: fmt.Sprint("t", i), PullSecrets: []string{"s"}, SkipServiceAccount: true}).Resolve(rig.Repo(fmt.Sprint(app, image)))
				rig.NoError(t, err)
			}
		}
	})
	rig.Equal(t, "reads", c.Reads.Load(), tenants)
}

func heap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestMemoryOfASharedSecret(t *testing.T) {
	var keys []string
	for i := range 19_000 {
		keys = append(keys, fmt.Sprint("registry-", i, ".test"), "user:password")
	}
	for name, tt := range map[string]struct {
		pairs []string
		limit int
	}{"one password": {[]string{"r.test", "u:" + strings.Repeat("p", 700<<10)}, 5 << 20}, "many keys": {append(keys, "r.test", "u:p"), 12 << 20}} {
		t.Run(name, func(t *testing.T) {
			c := new(rig.Cluster)
			c.SetSecret("a/large", rig.Auths(tt.pairs...))
			chain, before := newChain(t, c), heap()
			var pods sync.WaitGroup
			for i := range 600 {
				pods.Go(func() {
					auth, err := chain.For(keychain.Workload{Namespace: "a", ServiceAccount: fmt.Sprint("pod-", i), PullSecrets: []string{"large"}}).Resolve(rig.Repo(app))
					if fmt.Sprint(auth) != "pullsecrets secret a/large" {
						t.Errorf("pod %d got %v, %v", i, auth, err)
					}
				})
			}
			pods.Wait()
			grown := heap() - before
			t.Logf("600 workloads keep %d KiB", grown>>10)
			if grown > tt.limit {
				t.Error("that is more than one parsed copy")
			}
		})
	}
}

func TestLimitOfAWorkloadsSecrets(t *testing.T) {
	c := new(rig.Cluster)
	var names []string
	large := rig.Auths("r.test", "u:p") + strings.Repeat(" ", 1<<20)
	for i := range 100 {
		names = append(names, fmt.Sprint("s", i))
		c.SetSecret("a/"+names[i], large)
	}
	rig.Error(t, wantUsers(t, newChain(t, c).For(using(names...))), keychain.InvalidConfig, "together are larger than the limit of 16 MiB")
	if reads := c.Reads.Load(); reads > 60 {
		t.Errorf("it went on to make %d reads", reads)
	}
}

func TestLargeBasicAuthSecrets(t *testing.T) {
	c := new(keychaintest.Cluster)
	var names []string
	for i := range 30 {
		names = append(names, fmt.Sprint("s", i))
		c.SetSecret("a", names[i], cluster.Secret{
			Type: "kubernetes.io/basic-auth", Annotations: map[string]string{"kpack.io/docker": "r.test"},
			Data: map[string][]byte{"username": []byte(names[i]), "password": []byte(strings.Repeat("p", 700<<10))},
		})
	}
	chain := rig.Chain(t, keychain.Options{}, pullsecrets.New(pullsecrets.Options{Cluster: c, BasicAuth: true}))
	t.Run("are kept once", func(t *testing.T) {
		before := heap()
		for i := range 20 {
			_, err := chain.For(keychain.Workload{Namespace: "a", ServiceAccount: fmt.Sprint("pod-", i), PullSecrets: names[:1]}).Resolve(rig.Repo(app))
			rig.NoError(t, err)
		}
		if grown := heap() - before; grown > 3<<20 {
			t.Errorf("20 workloads keep %d KiB", grown>>10)
		}
		logins, _ := rig.Logins(t, chain.For(using("s1")), app)
		rig.Equal(t, "the user of another secret", logins[0][:3], "s1:")
	})
	t.Run("count against the limit", func(t *testing.T) {
		logins, err := rig.Logins(t, chain.For(using(names...)), app)
		rig.Equal(t, "logins", len(logins), 0)
		rig.Error(t, err, keychain.InvalidConfig, "together are larger than the limit of 16 MiB")
	})
}

func TestMountSecretsFirst(t *testing.T) {
	c := new(rig.Cluster)
	c.SetSecret("a/pull", rig.Auths(app, "reader:p")) // the longer key, which the kubelet prefers
	c.SetSecret("a/push", rig.Auths("r.test", "writer:p"))
	c.SetAccount("a/default", cluster.ServiceAccount{PullSecrets: []string{"pull"}, MountSecrets: []string{"push"}})
	for first, want := range map[bool][]string{false: {"reader", "writer"}, true: {"writer", "reader"}} {
		chain := rig.Chain(t, keychain.Options{}, pullsecrets.New(pullsecrets.Options{Cluster: c, MountSecretsFirst: first}))
		_ = wantUsers(t, chain.For(keychain.Workload{Namespace: "a", UseMountSecrets: true}), want...)
		_ = wantUsers(t, chain.For(using()), "reader")
	}
}

func TestOperatorNamesSecretsOfAnyNamespace(t *testing.T) {
	c := new(rig.Cluster)
	for _, name := range []string{"system/own", "shared/base", "shared/other"} {
		c.SetSecret(name, rig.Auths("r.test", name+":p"))
	}
	chain := rig.Chain(t, keychain.Options{}, pullsecrets.NewOperator(pullsecrets.Options{Cluster: c}, "system", "own", "shared/base"))
	_ = wantUsers(t, chain, "system/own", "shared/base")
	_ = wantUsers(t, chain.For(using("shared/other")), "system/own", "shared/base")
	_ = wantUsers(t, rig.Chain(t, keychain.Options{}, pullsecrets.NewOperator(pullsecrets.Options{Cluster: c}, "", "shared/base")), "shared/base")
}

package pullsecrets_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/pullsecrets"
)

const (
	app    = "r.test/team/app"
	secret = keychaintest.SecretMark
)

func newChain(t *testing.T, c *rig.Cluster) *keychain.Chain {
	return rig.Chain(t, keychain.Options{}, pullsecrets.New(pullsecrets.Options{Cluster: c}))
}

func using(names ...string) keychain.Workload {
	return keychain.Workload{Namespace: "a", PullSecrets: names}
}

// wantUsers checks who the chain would log in as; every password is "p".
func wantUsers(t *testing.T, chain *keychain.Chain, want ...string) error {
	t.Helper()
	logins, err := rig.Logins(t, chain, app)
	rig.Equal(t, fmt.Sprintf("users (%v)", err), strings.ReplaceAll(strings.Join(logins, " "), ":p", ""), strings.Join(want, " "))
	return err
}

func TestKeys(t *testing.T) {
	for _, tt := range []struct {
		key, repo string
		match     bool
	}{
		{"docker.io", "acme/app", true}, {"https://docker.io/library", "nginx", true}, {"https://index.docker.io/v1/", "nginx", true},
		{"*.docker.io", "nginx", true}, {"*.io", "nginx", true},
		{"R.test:443", app, true}, {"r.test:5000", app, false}, {"r.test", "r.test:5000/app", false}, {"r.tes", app, false},
		{"*.r.test", "a.r.test/app", true}, {"*.r.test", app, false}, {"*.r.test", "a.b.r.test/app", false},
		{"app*.r.test", "app1.r.test/app", true}, {"r.*", app, true}, {"r.*", "r.test:5000/app", false}, {"*.test:5000", "r.test:5000/app", true},
		{"https://r.test/v2/team", app, true}, {"https://r.test/other", app, false}, {"r.test/*", app, false},
		{"r.test:", app, true}, {"*.test:", app, true}, {"r.test/v2/team", app, true}, {"r.test/v2/team", "r.test/v2/team/app", false},
		{"r.test/team", "r.test/team-b/app", true}, {"r.test/team/", "r.test/team-b/app", false}, {"r.test/team/", "r.test/team", true},
	} {
		t.Run(tt.key+" for "+tt.repo, func(t *testing.T) {
			c := new(rig.Cluster)
			c.SetSecret("a/s", rig.Auths(tt.key, "u:p"))
			got, _ := rig.Logins(t, newChain(t, c).For(using("s")), tt.repo)
			rig.Equal(t, "matches", len(got) == 1, tt.match)
		})
	}
}

func TestOrder(t *testing.T) {
	c := new(rig.Cluster)
	c.SetSecret("a/pod", rig.Auths("r.test", "pod:p", "*.test/team", "glob:p", "r.test/team/a", "prefix:p"))
	c.SetTypedSecret("a/account", "kubernetes.io/dockercfg", ".dockercfg", `{"r.test": {"username": "account", "password": "p"}, "r.test/team": {"username": "path", "password": "p"}}`)
	c.SetSecret("a/mounted", rig.Auths("r.test", "mounted:p"))
	c.SetTypedSecret("a/tls", "kubernetes.io/tls", "tls.key", secret)
	c.SetAccount("a/default", cluster.ServiceAccount{PullSecrets: []string{"", "account", "pod"}, MountSecrets: []string{"tls", "mounted"}})
	chain := newChain(t, c)
	for want, change := range map[string]func(*keychain.Workload){
		"path pod account glob prefix":         func(*keychain.Workload) {},
		"path pod account mounted glob prefix": func(w *keychain.Workload) { w.UseMountSecrets = true },
		"pod glob prefix":                      func(w *keychain.Workload) { w.SkipServiceAccount, w.UseMountSecrets = true, true },
		"mounted":                              func(w *keychain.Workload) { w.IgnorePullSecrets, w.UseMountSecrets = true, true },
		"":                                     func(w *keychain.Workload) { w.Namespace = "b" },
	} {
		w := using("pod")
		change(&w)
		rig.Equal(t, "a note on the TLS secret", strings.Contains(wantUsers(t, chain.For(w), want).Error(), "tls"), false)
	}
	before := c.Reads.Load()
	_ = wantUsers(t, chain)
	rig.Equal(t, "reads for the process itself", c.Reads.Load(), before)
}

func TestTroubledSecret(t *testing.T) {
	c := &rig.Cluster{Before: func(_ context.Context, request string) error {
		if request == "secret a/panics" {
			panic("boom")
		}
		return map[string]error{"secret a/forbidden": cluster.ErrForbidden, "secret a/down": errors.New("etcd is down")}[request]
	}}
	c.SetSecret("a/good", rig.Auths("r.test", "good:p"))
	c.SetSecret("b/theirs", rig.Auths("r.test", "theirs:p"))
	c.SetTypedSecret("a/opaque", "Opaque", ".dockerconfigjson", rig.Auths("r.test", "opaque:p"))
	c.SetTypedSecret("a/misfiled", "kubernetes.io/dockerconfigjson", "config.json", "{}")
	c.SetSecret("a/entry", rig.Auths("r.test", secret))
	c.SetSecret("a/elsewhere", rig.Auths("other.test", secret))
	c.SetSecret("a/cut", `{"auths": {"r.test": {"password": "`+secret)
	c.SetSecret("a/huge", strings.Repeat(" ", 16<<20+1))
	chain := newChain(t, c)
	for name, tt := range map[string]struct {
		alone keychain.Reason
		text  string
	}{
		"missing":     {keychain.Unauthorized, "secret a/missing not found"},
		"forbidden":   {keychain.InvalidConfig, `secret a/forbidden is forbidden: grant this process's ServiceAccount "get" on "secrets" in namespace a`},
		"opaque":      {keychain.Unauthorized, "secret a/opaque has type Opaque, and needs type kubernetes.io/dockerconfigjson"},
		"misfiled":    {keychain.Unauthorized, "secret a/misfiled has no .dockerconfigjson"},
		"../b/theirs": {keychain.Unauthorized, "is not the name of a secret in namespace a"},
		"elsewhere":   {keychain.Unauthorized, `secret a/elsewhere: entry "other.test"`},
		"entry":       {keychain.InvalidConfig, `secret a/entry: entry "r.test"`},
		"cut":         {keychain.InvalidConfig, "secret a/cut: JSON is cut off at line 1"},
		"huge":        {keychain.InvalidConfig, "secret a/huge: larger than the limit of 16 MiB"},
		"down":        {keychain.ProviderUnavailable, "reading secret a/down: etcd is down"},
		"panics":      {keychain.ProviderUnavailable, "reading secret a/panics: panic: boom"},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Error(t, wantUsers(t, chain.For(using(name))), tt.alone, tt.text)
			beside := keychain.Unauthorized
			if name == "down" || name == "panics" { // the secret that the API server did not give might have served
				beside = keychain.ProviderUnavailable
			}
			rig.Error(t, wantUsers(t, chain.For(using(name, "good")), "good"), beside, tt.text, "serviceaccount a/default not found")
			rig.Equal(t, "the controller is degraded", chain.Status().Degraded(), false)
		})
	}
}

func TestReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &rig.Cluster{Before: func(context.Context, string) error {
			time.Sleep(time.Second)
			return nil
		}}
		names := strings.Fields("1 2 3 4 5 6 7 8 9 10")
		c.SetSecret("a/10", rig.Auths("r.test", "one:p"))
		view := newChain(t, c).For(using(names...))
		user := func(repo string) string {
			auth, err := view.Resolve(rig.Repo(repo))
			rig.NoError(t, err)
			login, err := auth.Authorization()
			rig.NoError(t, err)
			return login.Username
		}

		began := time.Now()
		rig.Equal(t, "users", []string{user(app), user("r.test/sidecar"), user("nginx")}, []string{"one", "one", ""})
		rig.Equal(t, "time, with the reads in parallel", time.Since(began), time.Second)
		rig.Equal(t, "reads, shared by the images", c.Reads.Load(), 11)

		c.SetSecret("a/10", rig.Auths("r.test", "two:p"))
		time.Sleep(5 * time.Second)
		rig.Equal(t, "after a rotation", user(app), "two")
		c.DeleteSecret("a/10")
		time.Sleep(5 * time.Second)
		rig.Equal(t, "after a deletion", user(app), "")
	})
}

func TestContract(t *testing.T) {
	c := new(rig.Cluster)
	c.SetSecret("a/s", rig.Auths("r.test", "u:"+secret, "https://r.test", "v:"+secret, "bad.test", secret))
	var requests []keychain.Request
	for _, repo := range []string{app, "bad.test/app", "nginx"} {
		requests = append(requests, keychain.Request{Target: rig.Repo(repo), Workload: using("s")}, keychain.Request{Target: rig.Repo(repo), Workload: using()})
	}
	rig.NoError(t, keychaintest.CheckProvider(pullsecrets.New(pullsecrets.Options{Cluster: c}), requests...))
}

func TestFieldsThatTheKubeletIgnores(t *testing.T) {
	c := new(rig.Cluster)
	c.SetSecret("a/s", `{"credHelpers": [], "auths": {"r.test": {"username": "u", "password": "p", "identitytoken": "stale"}}}`)
	_ = wantUsers(t, newChain(t, c).For(using("s")), "identitytoken:stale", "u")
}

func TestAuthenticatorKeepsItsIdentity(t *testing.T) {
	for name, tt := range map[string]struct {
		change func(*rig.Cluster)
		want   string // empty if it has none any more
	}{
		"a secret appears before its own": {func(c *rig.Cluster) { c.SetSecret("a/first", rig.Auths("r.test/team", "other:p")) }, "held"},
		"a key appears before its own":    {func(c *rig.Cluster) { c.SetSecret("a/own", rig.Auths(app, "other:p", "r.test/team", "held:p")) }, "held"},
		"its key is respelt":              {func(c *rig.Cluster) { c.SetSecret("a/own", rig.Auths("*.test", "held:p")) }, "held"},
		"its key goes, and another stays": {func(c *rig.Cluster) { c.SetSecret("a/own", rig.Auths("r.test", "other:p")) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := new(rig.Cluster)
				c.SetSecret("a/own", rig.Auths("r.test/team", "held:p", "r.test", "other:p"))
				auth, err := newChain(t, c).For(using("first", "own")).Resolve(rig.Repo(app))
				rig.NoError(t, err)
				tt.change(c)
				time.Sleep(time.Minute)
				config, err := auth.Authorization()
				if tt.want == "" {
					rig.Error(t, err, keychain.Unauthorized, "no longer gives")
					return
				}
				rig.NoError(t, err)
				rig.Equal(t, "the user", config.Username, tt.want)
			})
		})
	}
}

func TestBrokenSecretIsOneRow(t *testing.T) {
	c := new(rig.Cluster)
	c.SetSecret("a/cut", `{"auths": `)
	c.SetSecret("a/good", rig.Auths("good.test", "u:p"))
	view := newChain(t, c).For(using("cut", "good"))
	for _, repo := range []string{"a.test/app", "b.test/app", "good.test/app"} {
		_, _ = rig.Logins(t, view, repo)
		rig.Equal(t, "rows", len(view.Status().Rows), 1)
		rig.Equal(t, "degraded after "+repo, view.Status().Degraded(), true)
	}
}

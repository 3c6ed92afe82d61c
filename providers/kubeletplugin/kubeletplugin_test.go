package kubeletplugin_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/kubeletplugin"
)

const (
	app    = "a.r.test/team/app"
	secret = keychaintest.SecretMark
	config = `apiVersion: kubelet.config.k8s.io/v1
kind: CredentialProviderConfig
providers:
  - name: p
    apiVersion: credentialprovider.kubelet.k8s.io/v1
    matchImages: ["*.r.test", "docker.io"]
    defaultCacheDuration: 1h
    args: [--user, zoë]
    env:
      - {name: PASSWORD, value: pw}
`
	withToken = config + `    tokenAttributes:
      serviceAccountTokenAudience: registry
      cacheType: ServiceAccount
      requireServiceAccount: true
      requiredServiceAccountAnnotationKeys: [role]
      optionalServiceAccountAnnotationKeys: [tier]
`
)

// responds is a script that answers with the fields given, and a login from its arguments and environment.
func responds(fields string) string {
	return `printf '{"kind": "CredentialProviderResponse", "apiVersion": "credentialprovider.kubelet.k8s.io/%s", ` + fields +
		`, "auth": {"*.r.test": {"username": "%s", "password": "%s"}}}' "${VERSION:-v1}" "$2" "$PASSWORD"`
}

var perRegistry = responds(`"cacheKeyType": "Registry"`)

type node struct {
	*keychaintest.Network
	t       *testing.T
	opts    kubeletplugin.Options
	cluster *rig.Cluster
}

func newNode(t *testing.T, config, script string) *node {
	n := &node{Network: rig.Network(t), t: t, cluster: new(rig.Cluster)}
	n.opts = kubeletplugin.Options{Config: n.WriteFile("config.yaml", []byte(config)), BinDir: filepath.Dir(n.script("p", script)), Cluster: n.cluster}
	return n
}

func (n *node) script(name, body string) string {
	return rig.Script(n.t, n.Network, name, `REQUEST=$(cat); echo "$REQUEST" >> "$HOME/requests"; `+body)
}

func (n *node) load() []keychain.Provider {
	n.t.Helper()
	providers, err := kubeletplugin.Load(n.opts)
	rig.NoError(n.t, err)
	return providers
}

func (n *node) chain() *keychain.Chain { return rig.Chain(n.t, keychain.Options{}, n.load()...) }

type request struct {
	Kind, APIVersion, Image, ServiceAccountToken string
	ServiceAccountAnnotations                    map[string]string
}

func (n *node) requests() (requests []request) {
	data, _ := os.ReadFile(filepath.Join(os.Getenv("HOME"), "requests"))
	for line := range strings.Lines(string(data)) {
		var r request
		rig.NoError(n.t, json.Unmarshal([]byte(line), &r))
		requests = append(requests, r)
	}
	return requests
}

func TestVersions(t *testing.T) {
	for _, version := range []string{"v1", "v1beta1", "v1alpha1"} {
		t.Run(version, func(t *testing.T) {
			n := newNode(t, strings.ReplaceAll(config, "/v1\n", "/"+version+"\n"), "VERSION="+version+"; "+perRegistry)
			chain := n.chain()
			logins, _ := rig.Logins(t, chain, "A.r.test:443/team/app")
			rig.Equal(t, "logins", logins, []string{"zoë:pw"})
			_, err := rig.Logins(t, chain, "nginx")
			rig.Error(t, err, keychain.Unauthorized, "plugin p has no credential for this image")
			chain.Explain(t.Context(), rig.Repo("r.test/unmatched"))
			protocol := "credentialprovider.kubelet.k8s.io/" + version
			rig.Equal(t, "requests", n.requests(), []request{
				{Kind: "CredentialProviderRequest", APIVersion: protocol, Image: app},
				{Kind: "CredentialProviderRequest", APIVersion: protocol, Image: "docker.io/library/nginx"},
			})
		})
	}
}

func TestConfigForms(t *testing.T) {
	n := newNode(t, config, perRegistry)
	for name, data := range rig.AsSaved(config) {
		n.WriteFile("config.yaml", data)
		logins, _ := rig.Logins(t, n.chain(), app)
		rig.Equal(t, "logins with "+name, logins, []string{"zoë:pw"})
	}

	n.script("q", perRegistry)
	n.WriteFile("dir/2.yml", []byte(config))
	n.WriteFile("dir/notes.txt", []byte("not a config"))
	n.opts.Config = filepath.Dir(n.WriteFile("dir/1.json", []byte("{\n\t"+`"kind": "CredentialProviderConfig", "apiVersion": "kubelet.config.k8s.io/v1", "providers": [
		{"name": "q", "apiVersion": "credentialprovider.kubelet.k8s.io/v1", "matchImages": ["q.test"], "defaultCacheDuration": "0s"}]}`)))
	providers := n.load()
	rig.Equal(t, "names", []string{providers[0].Name(), providers[1].Name()}, []string{"q", "p"})

	n.WriteFile("dir/3.yaml", []byte(config))
	_, err := kubeletplugin.Load(n.opts)
	rig.Error(t, err, keychain.InvalidConfig, `3.yaml: providers[0]: name: "p" is there twice`)
	n.opts.Config = n.opts.BinDir
	_, err = kubeletplugin.Load(n.opts)
	rig.Error(t, err, keychain.InvalidConfig, "holds no .json, .yaml or .yml file")
}

func TestBadConfig(t *testing.T) {
	for want, change := range map[string][2]string{
		"kind: ":                              {"kind: CredentialProviderConfig", "kind: Pod"},
		`apiVersion: "kubelet.config`:         {"config.k8s.io/v1", "config.k8s.io/v2"},
		"providers[0]: apiVersion: ":          {"kubelet.k8s.io/v1", "kubelet.k8s.io/v2"},
		`name: "../p"`:                        {"name: p", "name: ../p"},
		`has no executable "gone"`:            {"name: p", "name: gone"},
		"matchImages: there is none":          {`["*.r.test", "docker.io"]`, "[]"},
		`matchImages: "a b"`:                  {"docker.io", "a b"},
		"providers[0]: defaultCacheDuration":  {"1h", "-1h"},
		`providers[0]: unknown field "argv"`:  {"args:", "argv:"},
		`field "env.value" is not a string`:   {"value: pw", "value: 12345"},
		"invalid YAML":                        {"value: pw", "value: *" + secret},
		"at line 4: found character":          {"  - name: p", "\t- name: p"},
		"a field is there twice at line":      {"    args:", "    name: q\n    args:"},
		"tokenAttributes: they need v1":       {"kubelet.k8s.io/v1", "kubelet.k8s.io/v1beta1"},
		"tokenAttributes.serviceAccountToken": {"Audience: registry", `Audience: ""`},
		"tokenAttributes.cacheType":           {"cacheType: ServiceAccount", "cacheType: Pod"},
		"tokenAttributes.requireService":      {"      requireServiceAccount: true\n", ""},
		"tokenAttributes.requiredService":     {"Account: true", "Account: false"},
		"tokenAttributes.optionalService":     {"[tier]", "[role]"},
		"limit of 16 MiB":                     {"providers:", "providers:" + strings.Repeat(" ", 16<<20)},
	} {
		t.Run(want, func(t *testing.T) {
			n := newNode(t, strings.Replace(withToken, change[0], change[1], 1), perRegistry)
			_, err := kubeletplugin.Load(n.opts)
			rig.Error(t, err, keychain.InvalidConfig, n.opts.Config+": ", want)
		})
	}
}

func TestCache(t *testing.T) {
	for fields, want := range map[string]int{
		`"cacheKeyType": "Image"`: 3, `"cacheKeyType": "Registry"`: 2, `"cacheKeyType": "Global"`: 1,
		`"cacheKeyType": "Global", "cacheDuration": "0s"`: 4,
	} {
		t.Run(fields, func(t *testing.T) {
			n := newNode(t, config, responds(fields))
			chain := n.chain()
			for _, repo := range []string{app, app, "a.r.test/other", "b.r.test/app"} {
				rig.Equal(t, "outcome", chain.Explain(t.Context(), rig.Repo(repo))[0].Outcome, keychain.OutcomeFound)
			}
			rig.Equal(t, "runs", len(n.requests()), want)
		})
	}
	t.Run("durations", func(t *testing.T) {
		for fields, want := range map[string]time.Duration{`"cacheKeyType": "Image"`: time.Hour, `"cacheKeyType": "Image", "cacheDuration": "5m"`: 5 * time.Minute} {
			result, err := newNode(t, config, responds(fields)).load()[0].Fetch(t.Context(), rig.Request(app))
			rig.NoError(t, err)
			rig.Equal(t, "MaxAge", result.MaxAge.Round(time.Minute), want)
		}
	})
	t.Run("a host's images wait for one process", func(t *testing.T) {
		n := newNode(t, config, "sleep 0.3; "+perRegistry)
		chain := n.chain()
		var callers sync.WaitGroup
		for i := range 50 {
			callers.Go(func() { chain.Explain(t.Context(), rig.Repo(fmt.Sprintf("a.r.test/app%d", i))) })
		}
		callers.Wait()
		rig.Equal(t, "runs", len(n.requests()), 1)
	})
	t.Run("a refusal runs it again", func(t *testing.T) {
		n := newNode(t, config, perRegistry)
		chain := n.chain()
		chain.Explain(t.Context(), rig.Repo(app))
		n.script("p", "PASSWORD=rotated; "+perRegistry)
		logins, _ := rig.Logins(t, chain, app)
		rig.Equal(t, "logins", logins, []string{"zoë:pw", "zoë:rotated"})
	})
}

func TestBadPlugin(t *testing.T) {
	for want, tt := range map[string]struct {
		script string
		reason keychain.Reason
	}{
		"exit status 1":     {"echo " + secret + "; echo " + secret + " >&2; exit 1", keychain.ProviderUnavailable},
		"no answer in time": {"sleep 600 & wait", keychain.ProviderTimeout},
		"limit of 1 MiB":    {"yes " + secret, keychain.InvalidConfig},
		"invalid JSON":      {"echo " + secret, keychain.InvalidConfig},
		"unknown field":     {responds(`"` + secret + `": 1`), keychain.InvalidConfig},
		"cacheKeyType":      {responds(`"cacheKeyType": "` + secret + `"`), keychain.InvalidConfig},
		"cacheDuration":     {responds(`"cacheKeyType": "Image", "cacheDuration": "` + secret + `"`), keychain.InvalidConfig},
		"apiVersion is not": {"VERSION=v1beta1; " + perRegistry, keychain.InvalidConfig},
	} {
		t.Run(want, func(t *testing.T) {
			_, err := newNode(t, config, tt.script).load()[0].Fetch(rig.Within(t, 2*time.Second), rig.Request(app))
			rig.Error(t, err, tt.reason, "plugin p", want)
		})
	}
}

func TestOutputLimit(t *testing.T) {
	for size, want := range map[int]keychain.Reason{1 << 20: "", 1<<20 + 1: keychain.InvalidConfig} {
		script := fmt.Sprintf(`{ %s; tr '\0' ' ' </dev/zero; } | head -c %d`, perRegistry, size)
		_, err := newNode(t, config, script).load()[0].Fetch(t.Context(), rig.Request(app))
		rig.Equal(t, fmt.Sprint("the reason at ", size), keychain.ReasonOf(err), want)
	}
}

func TestHostThatATenantMadeUp(t *testing.T) {
	chain := newNode(t, config, "exit 1").chain()
	for _, repo := range []string{"made-up.r.test/app", "nginx"} {
		_, err := rig.Logins(t, chain.For(keychain.Workload{Namespace: "a"}), repo)
		rig.Error(t, err, keychain.ProviderUnavailable)
		rig.Equal(t, "degraded after "+repo, chain.Status().Degraded(), repo == "nginx")
	}
}

func TestTokenAttributes(t *testing.T) {
	a, b := keychain.Workload{Namespace: "a"}, keychain.Workload{Namespace: "b"}
	const echoesToken = `PASSWORD=$(echo "$REQUEST" | sed 's/.*"serviceAccountToken":"\([^"]*\)".*/\1/'); `
	fetch := func(t *testing.T, p keychain.Provider, w keychain.Workload) (keychain.Result, error) {
		return p.Fetch(t.Context(), keychain.Request{Target: rig.Repo(app), Workload: w})
	}
	t.Run("each workload has its own answer, until its ServiceAccount changes", func(t *testing.T) {
		n := newNode(t, withToken, responds(`"cacheKeyType": "Global"`))
		p := n.load()[0]
		n.cluster.Annotate("b/default", "role", "one")
		for runs, change := range []func(){
			func() { n.cluster.Annotate("a/default", "role", "one", "tier", "gold", "unrelated", "x") },
			func() { n.cluster.Annotate("a/default", "role", "one") },
			func() {
				n.cluster.SetAccount("a/default", cluster.ServiceAccount{UID: "new", Annotations: map[string]string{"role": "one"}})
			},
			func() { a = b },
		} {
			change()
			for range 2 {
				result, err := fetch(t, p, a)
				rig.NoError(t, err)
				rig.Equal(t, "MaxAge", result.MaxAge, 20*time.Second)
			}
			rig.Equal(t, "runs", len(n.requests()), runs+1)
		}
		first := n.requests()[0]
		rig.Equal(t, "annotations", first.ServiceAccountAnnotations, map[string]string{"role": "one", "tier": "gold"})
		rig.Contains(t, first.ServiceAccountToken, secret)
	})
	t.Run("it is not run without what it requires", func(t *testing.T) {
		n := newNode(t, withToken, perRegistry)
		n.cluster.Annotate("b/default")
		chain := n.chain()
		rig.Contains(t, chain.Explain(t.Context(), rig.Repo(app)).String(), "not asked")
		rig.Contains(t, chain.For(b).Explain(t.Context(), rig.Repo(app)).String(), "serviceaccount b/default has no annotation role")
		rig.Contains(t, chain.For(keychain.Workload{Namespace: "c"}).Explain(t.Context(), rig.Repo(app)).String(), "serviceaccount c/default not found")
		rig.Equal(t, "runs", len(n.requests()), 0)
	})
	t.Run("its failure lets no other identity stand in", func(t *testing.T) {
		_, rest, _ := strings.Cut(config, "name: p")
		n := newNode(t, withToken+"  - name: node"+rest, "exit 1")
		n.script("node", perRegistry)
		n.cluster.Annotate("b/default", "role", "one")
		logins, err := rig.Logins(t, n.chain().For(b), app)
		rig.Error(t, err, keychain.ProviderUnavailable)
		rig.Equal(t, "logins", logins, nil)
	})
	t.Run("the token is a password only with cacheType Token", func(t *testing.T) {
		n := newNode(t, withToken, echoesToken+perRegistry)
		n.cluster.Annotate("b/default", "role", "one")
		_, err := fetch(t, n.load()[0], b)
		rig.Error(t, err, keychain.InvalidConfig, "needs cacheType Token")
		n.WriteFile("config.yaml", []byte(strings.Replace(withToken, "cacheType: ServiceAccount", "cacheType: Token", 1)))
		result, err := fetch(t, n.load()[0], b)
		rig.NoError(t, err)
		rig.Equal(t, "password", result.Credentials[0].Config.Password, n.requests()[1].ServiceAccountToken)
	})
}

func TestContract(t *testing.T) {
	rig.NoError(t, keychaintest.CheckProvider(newNode(t, config, "PASSWORD="+secret+"; "+perRegistry).load()[0], rig.Request(app), rig.Request("nginx")))
}

func ExampleLoad() {
	_, err := kubeletplugin.Load(kubeletplugin.Options{Config: "testdata/config.yaml", BinDir: "testdata"})
	fmt.Println(err)
	// Output: InvalidConfig: testdata/config.yaml: providers[0]: defaultCacheDuration: it is not a duration of zero or more, such as "12h"
}

func TestScriptThatReadsALine(t *testing.T) {
	n := newNode(t, config, "")
	rig.Script(t, n.Network, "p", "set -e; read -r request; "+perRegistry)
	logins, err := rig.Logins(t, n.chain(), app)
	rig.Equal(t, fmt.Sprintf("logins (%v)", err), logins, []string{"zoë:pw"})
}

// Kubernetes 1.33 has tokenAttributes, but no cacheType.
func TestConfigurationWithoutCacheType(t *testing.T) {
	n := newNode(t, strings.Replace(withToken, "      cacheType: ServiceAccount\n", "", 1),
		`PASSWORD=$(echo "$REQUEST" | sed 's/.*"serviceAccountToken":"\([^"]*\)".*/\1/'); `+perRegistry)
	chain := n.chain()
	var all []string
	for _, namespace := range []string{"a", "b"} {
		n.cluster.Annotate(namespace+"/default", "role", "r")
		for _, repo := range []string{app, app + "2"} {
			logins, _ := rig.Logins(t, chain.For(keychain.Workload{Namespace: namespace}), repo)
			all = append(all, logins...)
		}
	}
	rig.Equal(t, "logins", len(all), 4)
	rig.Equal(t, "the tenants have the same token", all[0] == all[2], false)
}

func TestBrokenPluginIsOneRow(t *testing.T) {
	chain := newNode(t, config, "exit 1").chain()
	for i := range 10 {
		_, err := rig.Logins(t, chain, fmt.Sprintf("r%d.r.test/app", i))
		rig.Error(t, err, keychain.ProviderUnavailable)
	}
	rig.Equal(t, "rows", len(chain.Status().Rows), 1)
	rig.Equal(t, "degraded", chain.Status().Degraded(), true)
}

func TestInvalidate(t *testing.T) {
	n := newNode(t, strings.Replace(withToken, "requireServiceAccount: true\n      requiredServiceAccountAnnotationKeys: [role]", "requireServiceAccount: false", 1), perRegistry)
	n.cluster.Annotate("a/default")
	chain := n.chain()
	runsAfter := func(namespace string) int {
		chain.Invalidate(namespace)
		before := len(n.requests())
		for _, view := range []*keychain.Chain{chain, chain.For(keychain.Workload{Namespace: "a"})} {
			_, err := view.Resolve(rig.Repo(app))
			rig.NoError(t, err)
		}
		return len(n.requests()) - before
	}
	rig.Equal(t, "runs at first, and after each invalidation", []int{runsAfter("b"), runsAfter("b"), runsAfter("a"), runsAfter("")}, []int{2, 0, 1, 1})
}

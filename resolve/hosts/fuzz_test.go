package hosts

import (
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// checkSpec fails if a configuration that was accepted yields an endpoint that makes no sound URL.
func checkSpec(t *testing.T, spec route.Spec) {
	table := route.New(spec)
	_ = table.CheckShortName("app")
	for _, registry := range []string{regname.Hub, "r.test", "a.r.test:5000", "10.0.0.1"} {
		for purpose := route.ResolveTag; purpose <= route.Direct; purpose <<= 1 {
			endpoints, _ := table.Endpoints(registry, "team/app", purpose)
			for _, e := range endpoints {
				u, err := url.Parse((&url.URL{Scheme: "https", Host: e.Host, Path: e.Root + "/" + e.Repository}).String())
				if err != nil || u.Host != e.Host || u.Path != path.Clean(e.Root+"/"+e.Repository) || !route.ValidRepository(e.Repository) || e.Settings == nil {
					t.Errorf("%s gives %v", registry, e)
				}
				if purpose == route.Direct && (e.Mirror || e.Repository != "team/app" || len(endpoints) != 1) {
					t.Errorf("a push to %s goes to %v", registry, endpoints)
				}
			}
		}
	}
}

func FuzzHostsFile(f *testing.F) {
	f.Add([]byte("server = 'https://r.test'\ndial_timeout = '1s'\n[host.'http://m.test:5000/a']\ncapabilities = ['pull', 'resolve']\n" +
		"override_path = true\nskip_verify = true\n[host.'http://m.test:5000/a'.header]\nx = ['1', '2']"))
	f.Add([]byte("ca = ['a.crt']\nclient = [['c', 'k'], 'p']"))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		if targets, err := parseHostsFile(data, dir); err == nil {
			checkSpec(t, route.Spec{Files: []route.Layer{{Default: &route.Rule{Targets: targets}}}})
		}
	})
}

func FuzzRegistriesConf(f *testing.F) {
	f.Add([]byte("unqualified-search-registries = ['r.test']\n[aliases]\napp = 'r.test/app'\n[[registry]]\nprefix = 'r.test/team'\n" +
		"location = 'l.test/a'\n[[registry.mirror]]\nlocation = 'm.test:443'\ninsecure = true\npull-from-mirror = 'all'"))
	f.Add([]byte("registry = [{prefix = '*.r.test', blocked = true, mirror = [{location = 'm.test'}]}]"))
	f.Add([]byte("[registries.block]\nregistries = ['r.test']"))
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzzFile(t, data, func(path string) Options { return Options{RegistriesConf: path} })
	})
}

func FuzzRegistriesYAML(f *testing.F) {
	f.Add([]byte("mirrors:\n  '*': &m\n    endpoint: ['http://m.test/a', 'localhost:5000']\n    rewrite: {'^team/(.*)': 'b/$1'}\n  docker.io: *m\n" +
		"configs:\n  m.test:\n    auth: {auth: dTpw}\n  '*':\n    tls: {insecure_skip_verify: true}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzzFile(t, data, func(path string) Options { return Options{RegistriesYAML: path} })
	})
}

func FuzzDockerDaemon(f *testing.F) {
	f.Add([]byte(`{"registry-mirrors": ["https://m.test/a"], "insecure-registries": ["http://r.test", "10.0.0.0/8", "::1"]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzzFile(t, data, func(path string) Options { return Options{DockerDaemon: path} })
	})
}

func FuzzContainerdConfig(f *testing.F) {
	f.Add([]byte("version = 2\n[plugins.'io.containerd.grpc.v1.cri'.registry]\nheaders = {a = ['b']}\nmirrors.'r.test'.endpoint = ['http://m.test/a']\n" +
		"configs.'m.test'.auth = {username = 'u', password = 'p'}\nauths.'https://r.test' = {auth = 'dTpw'}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzzFile(t, data, func(path string) Options { return Options{ContainerdConfig: path} })
	})
}

// fuzzFile checks what a file gives to a lookup, and to each runtime.
func fuzzFile(t *testing.T, data []byte, name func(path string) Options) {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := Load(name(path))
	if err != nil {
		return
	}
	table := (*route.Table)(config)
	checkSpec(t, table.Spec())
	for _, rules := range slices.Concat(node.RulesOf("containerd"), node.RulesOf("cri-o")) {
		checkSpec(t, table.View(rules, "r.test", "team/app").Spec)
	}
}

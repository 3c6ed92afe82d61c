package hosts_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"unique"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/resolve/hosts"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// numbered repeats a text, with each # replaced by the number of the repeat.
func numbered(count int, text string) string {
	var all strings.Builder
	for i := range count {
		all.WriteString(strings.ReplaceAll(text, "#", fmt.Sprint(i)))
	}
	return all.String()
}

func TestLimitsOfHostFiles(t *testing.T) {
	const (
		conf, toml, yaml = "registries.conf", "containerd/r.test/hosts.toml", "registries.yaml"
		rewrites         = "mirrors:\n  r.test:\n    endpoint: [m.test]\n    rewrite:\n"
	)
	for name, tt := range map[string]struct{ path, content, limit string }{
		"20 rewrites in 16 KiB":    {yaml, rewrites + numbered(20, "      '#"+strings.Repeat("a{1000}", 110)+"': x\n"), "500,000 steps"},
		"classes in repeats":       {yaml, rewrites + numbered(200, "      '^#\\pL{900}$': x\n"), "500,000 steps"},
		"a long rewrite":           {yaml, rewrites + "      ? " + strings.Repeat(`\pL`, 1<<20) + "\n      : x\n", "1 KiB"},
		"100,000 aliases":          {yaml, "a: &a {endpoint: [m.test], rewrite: {'^(.*)$': 'x/$1'}}\nmirrors:\n" + numbered(100_000, "  r#.test: *a\n"), "10,000 mirrors"},
		"aliases of a long URL":    {yaml, "a: &a {endpoint: [m.test/" + strings.Repeat("x", 1<<20) + "]}\nmirrors:\n" + numbered(5000, "  r#.test: *a\n"), "16 MiB"},
		"a long YAML list":         {yaml, "a: [" + strings.Repeat("a,", 7<<20) + "]", "300,000"},
		"a dotted key of 4 MiB":    {toml, "header" + strings.Repeat(".a", 2<<20) + " = 1", "300,000"},
		"a shorter one":            {toml, "header" + strings.Repeat(".a", 200_000) + " = 1", "32 parts"},
		"tables in tables":         {conf, "a = " + strings.Repeat("{a=", 5000) + "1" + strings.Repeat("}", 5000), "32 parts"},
		"200,000 keys":             {conf, numbered(200_000, "a# = 1\n"), "10,000 different keys"},
		"as many in one table":     {conf, "a = {" + numbered(100_000, "a# = 1,") + "}", "10,000 different keys"},
		"a long TOML list":         {conf, "a = [" + strings.Repeat("1,", 7<<20) + "]", "300,000"},
		"a million mirrors of Hub": {"daemon.json", `{"registry-mirrors": [` + strings.Repeat(`"http://a",`, 1<<20) + `"http://a"]}`, "300,000"},

		"10,000 registries, as OpenShift writes them": {conf, numbered(10_000, `[[registry]]
  prefix = ""
  location = "registry.redhat.io/openshift4/ose-#"
  [[registry.mirror]]
    location = "mirror.corp.example:5000/openshift4/ose-#"
    pull-from-mirror = "digest-only"
`), ""},
		"5,000 short names":            {conf, "[aliases]\n" + numbered(5000, `"app#" = "r.test/team/app#"`+"\n"), ""},
		"5,000 mirrors with a rewrite": {yaml, "a: &a {endpoint: [m.test], rewrite: {'^rancher/(.*)': 'proxy/rancher/$1'}}\nmirrors:\n" + numbered(5000, "  r#.test: *a\n"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := files{tt.path: tt.content}.load(t)
			runtime.ReadMemStats(&after)
			if tt.limit == "" {
				must(t, err)
			} else {
				rig.Contains(t, fmt.Sprint(err), tt.path, "limit", tt.limit)
			}
			if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 256 {
				t.Errorf("it has allocated %d MiB", allocated)
			}
		})
	}
}

func TestRegistriesShareOneFileOfAuthorities(t *testing.T) {
	bundle := files{"ca.crt": strings.Repeat(certA, 150), "registries.yaml": "configs:\n" + numbered(1000, "  r#.test: {tls: {ca_file: ca.crt}}\n")}
	cfg, err := bundle.load(t)
	must(t, err)
	authorities := func(cfg *hosts.Config, name string) unique.Handle[string] {
		found, err := endpoints(cfg, name, route.ResolveTag)
		must(t, err)
		return found[0].ExtraCAs[0]
	}
	rig.Equal(t, "the first and the last have one copy", authorities(cfg, "r0.test/app") == authorities(cfg, "r999.test/app"), true)
}

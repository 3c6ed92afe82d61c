package hosts_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

func TestRegistriesConf(t *testing.T) {
	const toOtherPort = " to that port of another host; to allow it, add a [[registry]] table whose prefix has the port"
	conf := func(text string) files { return files{"registries.conf": text} }
	run(t, []scenario{
		{name: "mirrors, then the location", files: conf(`
			credential-helpers = ["x"]
			[[registry]]
			prefix = "r.test/team/"
			location = "l.test/moved"
			insecure = true
			[[registry.mirror]]
			location = "a.test:5000/cache/"
			[[registry.mirror]]
			location = "b.test:443"
			insecure = true
			namespace-proxy = "up.test"`),
			want: lookups{
				"r.test/team/app": "a.test:5000/v2/cache/app {https} | b.test:443/v2/app?ns=up.test {https-then-http skip-verify} | " +
					"l.test/v2/moved/app {https-then-http skip-verify}",
				"direct r.test/team/app": "r.test/v2/team/app",
				"r.test/team":            `registries.conf rewrites r.test/team to "b.test:443/", which is not a valid repository`,
				"r.test/team-b/app":      "",
			}},
		{name: "only the longest prefix counts", files: conf(`registry = [
			{prefix = "docker.io", location = "hub.test"},
			{prefix = "docker.io/library", location = "official.test"},
			{prefix = "docker.io/library/app", location = "one.test/renamed"},
			{prefix = "docker.io/library/app", location = "second.test/ignored"},
			{prefix = "docker.io/library/tagged:1", location = "never.test/tagged:1"},
			{prefix = "index.docker.io", location = "unusual.test"},
			{prefix = "back.test", location = "docker.io"}]`),
			want: lookups{
				"docker.io/a/b":            "hub.test/v2/a/b {https}",
				"docker.io/library/tagged": "official.test/v2/tagged {https}",
				"docker.io/library/app":    "one.test/v2/renamed {https}",
				"back.test/app":            "index.docker.io/v2/library/app {https}",
			}},
		{name: "wildcards", files: conf(`registry = [
			{prefix = "*.corp.test", insecure = true, mirror = [{location = "m.test"}]},
			{prefix = "*.eu.corp.test", location = "eu.test/all"},
			{prefix = "a.corp.test", location = "tie.test"},
			{prefix = "b.Corp.test:443", location = "tie.test"},
			{prefix = "c.corp.test/app", location = "longer.test/app"},
			{prefix = "ab.corp.test", location = "exact.test"},
			{prefix = "*.docker.io", blocked = true}]`),
			want: lookups{
				"x.y.corp.test/app":      "m.test/v2/app {https} | x.y.corp.test/v2/app {https-then-http skip-verify}",
				"direct x.corp.test/app": "x.corp.test/v2/app {https-then-http skip-verify}",
				"x.eu.corp.test/app":     "eu.test/v2/all/app {https}",
				"a.corp.test/app":        "m.test/v2/app {https} | a.corp.test/v2/app {https-then-http skip-verify}",
				"b.corp.test/app":        "m.test/v2/app {https} | b.corp.test/v2/app {https-then-http skip-verify}",
				"c.corp.test/app":        "longer.test/v2/app {https}",
				"ab.corp.test/app":       "exact.test/v2/app {https}",
				"corp.test/app":          "",
				"docker.io/a/b":          "",
			}},
		{name: "an image's port is never put on another host", files: conf(`registry = [
			{location = "r.test", mirror = [{location = "m.test", insecure = true}, {location = "m.test:8443/cache"}]},
			{location = "r.test:5001", mirror = [{location = "m.test"}]},
			{prefix = "*.corp.test", insecure = true, mirror = [{location = "m.test"}]},
			{prefix = "moved.test", location = "l.test", insecure = true, mirror = [{location = "m.test"}]},
			{prefix = "*.moved.test", location = "l.test/all"},
			{location = "bad.test", blocked = true, mirror = [{location = "m.test"}]}]`),
			want: lookups{
				"r.test:5000/app":            "r.test:5000/v2/app",
				"blob r.test:5000/app":       "r.test:5000/v2/app",
				"r.test:5001/app":            "m.test/v2/app {https} | r.test:5001/v2/app",
				"x.corp.test:5000/app":       "x.corp.test:5000/v2/app {https-then-http skip-verify}",
				"moved.test:5000/app":        "registries.conf would move moved.test:5000/app" + toOtherPort,
				"x.moved.test:5000/app":      "registries.conf would move x.moved.test:5000/app" + toOtherPort,
				"direct moved.test:5000/app": "moved.test:5000/v2/app",
				"bad.test:5000/app":          "bad.test:5000/app is blocked by registries.conf",
			}},
		{name: "mirrors that are not for the image's port hide no catch-all", files: files{
			"registries.conf":                `registry = [{location = "r.test", mirror = [{location = "m.test"}]}]`,
			"containerd/_default/hosts.toml": "[host.'any.test']"},
			want: lookups{
				"r.test/app":      "m.test/v2/app {https} | r.test/v2/app",
				"r.test:5000/app": "any.test/v2/app?ns=r.test:5000 {https} | r.test:5000/v2/app",
			}},
		{name: "an endpoint that is listed twice is given once", files: conf(`registry = [
			{location = "r.test", insecure = true, mirror = [{location = "r.test", insecure = true}]},
			{prefix = "q.test", location = "l.test", mirror = [{location = "l.test"}, {location = "m.test"}, {location = "M.test:443"}]}]`),
			want: lookups{
				"r.test/app": "r.test/v2/app {https-then-http skip-verify}",
				"q.test/app": "l.test/v2/app {https} | m.test/v2/app {https}",
			}},
		{name: "tags and digests", files: conf(`registry = [
			{location = "r.test", mirror = [{location = "d.test", pull-from-mirror = "digest-only"}, {location = "t.test", pull-from-mirror = "tag-only"}]},
			{location = "q.test", mirror-by-digest-only = true, mirror = [{location = "d.test"}]}]`),
			want: lookups{
				"r.test/app":        "t.test/v2/app {https} | r.test/v2/app",
				"digest r.test/app": "d.test/v2/app {https} | r.test/v2/app",
				"blob r.test/app":   "d.test/v2/app {https} | t.test/v2/app {https} | r.test/v2/app",
				"q.test/app":        "q.test/v2/app",
				"digest q.test/app": "d.test/v2/app {https} | q.test/v2/app",
			}},
		{name: "a block is checked for each rewritten name", files: conf(`registry = [
			{location = "bad.test", blocked = true},
			{location = "bad.test/allowed"},
			{location = "r.test", blocked = true, mirror = [{location = "bad.test"}, {location = "m.test"}]},
			{prefix = "moved.test", location = "l.test", blocked = true}]`),
			want: lookups{
				"bad.test/app":          "bad.test/app is blocked by registries.conf",
				"bad.test:5000/app":     "bad.test:5000/app is blocked by registries.conf",
				"bad.test./app":         "bad.test./app is blocked by registries.conf",
				"direct bad.test":       "bad.test is blocked by registries.conf",
				"bad.test/allowed/app":  "bad.test/v2/allowed/app",
				"r.test/app":            "m.test/v2/app {https}",
				"direct r.test/app":     "r.test/app is blocked by registries.conf",
				"moved.test/app":        "l.test/v2/app {https}",
				"direct moved.test/app": "moved.test/app is blocked by registries.conf",
			}},
		{name: "a later drop-in replaces a whole table", files: files{
			"registries.conf":                 `registry = [{location = "r.test", blocked = true}, {location = "q.test", insecure = true}]`,
			"registries.conf.d/10.conf":       `registry = [{location = "r.test", mirror = [{location = "ten.test"}]}]`,
			"registries.conf.d/20.conf":       `registry = [{location = "r.test", mirror = [{location = "twenty.test"}]}]`,
			"registries.conf.d/30.conf.bak":   "broken",
			"registries.conf.d/d.conf/1.conf": "broken"},
			want: lookups{"r.test/app": "twenty.test/v2/app {https} | r.test/v2/app", "q.test/app": "q.test/v2/app {https-then-http skip-verify}"}},
		{name: "drop-ins alone", files: files{"registries.conf.d/1.conf": `registry = [{location = "r.test", blocked = true}]`},
			want: lookups{"r.test/app": "r.test/app is blocked by registries.conf.d/1.conf"}},
		{name: "version 1", files: conf("[registries.insecure]\nregistries = ['q.test', 'r.test']\n[registries.block]\nregistries = ['r.test']"),
			want: lookups{"q.test/app": "q.test/v2/app {https-then-http skip-verify}", "r.test/app": "r.test/app is blocked by registries.conf"}},
	})
}

func TestBlockedErrorNamesItsFile(t *testing.T) {
	cfg, err := files{"registries.conf": `registry = [{location = "r.test", blocked = true}]`}.load(t)
	must(t, err)
	_, err = endpoints(cfg, "r.test/app", route.ResolveTag)
	if blocked, ok := errs.AsType[route.BlockedError](err); !ok || blocked.Error() != "r.test/app is blocked by registries.conf" {
		t.Errorf("got %#v", err)
	}
}

func TestShortNames(t *testing.T) {
	const aliases = `aliases = {app = "docker.io/app", "a/b" = "docker.io/a/b", other = "docker.io/team/other", ubi = "r.test/ubi"}`
	const search = "unqualified-search-registries = "
	for _, tt := range []struct{ main, dropIn, name, want string }{
		{"", "", "app", ""},
		{search + `["docker.io"]`, "", "app", ""},
		{search + `["docker.io", "r.test"]`, "", "app", `registries.conf has the short name "app" looked for in docker.io, r.test; write the full name`},
		{search + `["r.test"]`, search + "[]", "app", ""},
		{search + `["r.test"]`, aliases, "app", ""},
		{search + `["r.test"]`, aliases, "a/b", ""},
		{search + `["r.test"]`, aliases, "library/app", "looked for in r.test"},
		{aliases, "", "ubi", "write the full name, r.test/ubi"},
		{aliases, "", "other", "write the full name, docker.io/team/other"},
		{aliases, `aliases = {ubi = ""}`, "ubi", ""},
		{"[registries.search]\nregistries = ['r.test']", "", "app", "looked for in r.test"},
	} {
		cfg, err := files{"registries.conf": tt.main, "registries.conf.d/1.conf": tt.dropIn}.load(t)
		must(t, err)
		err = (*route.Table)(cfg).CheckShortName(tt.name)
		if (err == nil) != (tt.want == "") || !strings.Contains(fmt.Sprint(err), tt.want) {
			t.Errorf("%+v: got %v", tt, err)
		}
	}
}

func TestRegistriesConfErrors(t *testing.T) {
	const table = "[[registry]]\nlocation = 'r.test'\n"
	const mirror = "[[registry.mirror]]\nlocation = 'm.test'\n"
	refused(t, "registries.conf", map[string]string{
		table + "insecure = yes":                                                       "line 3, column 12: invalid TOML",
		table + "blocked = 'true'":                                                     "line 3, column 11: a value has the wrong type",
		table + "[[registry]]\nprefix = 'q.test'":                                      "[[registry]] number 2: location: missing",
		"[[registry]]\nlocation = 'https://u:" + secret + "@r'":                        "location: has a URL scheme",
		table + "prefix = '*.test/path'":                                               "prefix: a wildcard must be",
		table + "pull-from-mirror = 'all'":                                             "only a mirror may have it",
		table + "[[registry.mirror]]":                                                  "mirror number 1: location: not of the form",
		table + mirror + "pull-from-mirror = 'some'":                                   "not all, digest-only or tag-only",
		table + "mirror-by-digest-only = true\n" + mirror + "pull-from-mirror = 'all'": "together with mirror-by-digest-only",
		table + table + "insecure = true":                                              "number 2: insecure or blocked differs from number 1",
		table + "[registries.block]\nregistries = ['a.b']":                             "cannot be mixed",
		"short-name-mode = 'x'":                                                        "short-name-mode: not",
		"unqualified-search-registries = ['r.test/a']":                                 "unqualified-search-registries[0]: not",
		"aliases = {a = 'team/app'}":                                                   `aliases."a": not a registry and a repository`,
	})
	refused(t, "registries.conf.d/1.conf", map[string]string{"=": "line 1"})
}

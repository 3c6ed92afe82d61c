package hosts_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

func TestContainerd(t *testing.T) {
	const file = "containerd/r.test/hosts.toml"
	run(t, []scenario{
		{name: "hosts keep the file's order, and the registry comes last", files: files{"containerd/docker.io/hosts.toml": `
			unknown = 1
			[host."https://z.test"]
			[host."http://a.test:5000"]
			[host."httpcache.test".header]
			x = "1"
			[host."https://z.test".header]
			y = "2"`},
			want: lookups{
				"docker.io/library/app": "z.test/v2/library/app?ns=docker.io {https headers=1} | a.test:5000/v2/library/app?ns=docker.io {http} | " +
					"httpcache.test/v2/library/app?ns=docker.io {https headers=1} | index.docker.io/v2/library/app",
				"direct docker.io/library/app": "index.docker.io/v2/library/app",
				"other.test/app":               "",
			}},
		{name: "server replaces the registry for reads only", files: files{file: `server = "m.test"` + "\nskip_verify = true"},
			want: lookups{"r.test/app": "m.test/v2/app?ns=r.test {https skip-verify}", "direct r.test/app": "r.test/v2/app"}},
		{name: "Docker Hub's API host is Docker Hub", files: files{"containerd/docker.io/hosts.toml": `server = "https://registry-1.docker.io"`},
			want: lookups{"docker.io/a/b": "index.docker.io/v2/a/b {https}"}},
		{name: "Docker Hub as a mirror is not asked for its official image of the same name", files: files{
			file:              "[host.'https://registry-1.docker.io']",
			"registries.yaml": "mirrors: {q.test: {endpoint: ['https://registry-1.docker.io']}}"},
			want: lookups{
				"r.test/app": "index.docker.io/v2/app?ns=r.test {https} | r.test/v2/app",
				"q.test/app": "index.docker.io/v2/app?ns=q.test {https} | q.test/v2/app",
			}},
		{name: "a tag needs pull and resolve", files: files{file: `
			capabilities = ["push"]
			[host."pull.test"]
			capabilities = ["PULL", "referrers"]
			[host."resolve.test"]
			capabilities = ["resolve", "push"]`},
			want: lookups{
				"r.test/app":        "r.test/v2/app",
				"digest r.test/app": "pull.test/v2/app?ns=r.test {https} | r.test/v2/app",
				"blob r.test/app":   "pull.test/v2/app?ns=r.test {https} | r.test/v2/app",
			}},
		{name: "no capable host", files: files{file: "server = 'm.test'\ncapabilities = ['pull']"},
			want: lookups{"r.test/app": file + " gives no host the capabilities for this request to r.test/app"}},
		{name: "paths", files: files{file: `
			[host."a.test/cache/"]
			[host."b.test/x/../v2/"]
			[host."c.test/v2/project/"]
			override_path = true
			[host."d.test"]
			override_path = true`},
			want: lookups{"r.test/app": "a.test/cache/v2/app?ns=r.test {https} | b.test/v2/app?ns=r.test {https} | " +
				"c.test/v2/project/app?ns=r.test {https} | d.test/app?ns=r.test {https} | r.test/v2/app"}},
		{name: "a path is unescaped, since the resolver escapes it", files: files{
			file:              "[host.'a.test/my%20cache']\n[host.'b.test/v2/a%2Fb']\noverride_path = true",
			"registries.yaml": "mirrors: {q.test: {endpoint: ['https://a.test/my%20cache']}}",
			"daemon.json":     `{"registry-mirrors": ["https://a.test/my%20cache"]}`},
			want: lookups{
				"r.test/app":    "a.test/my cache/v2/app?ns=r.test {https} | b.test/v2/a/b/app?ns=r.test {https} | r.test/v2/app",
				"q.test/app":    "a.test/my cache/app?ns=q.test {https} | q.test/v2/app",
				"docker.io/a/b": "a.test/my cache/v2/a/b {https} | index.docker.io/v2/a/b",
			}},
		{name: "TLS keys on an http URL try TLS first", files: files{file: `
			[host."http://a.test"]
			skip_verify = false
			[host."http://b.test:80"]
			skip_verify = true
			[host."http://c.test:443"]
			dial_timeout = "250ms"`},
			want: lookups{"r.test/app": "a.test/v2/app?ns=r.test {https-then-http} | b.test:80/v2/app?ns=r.test {http skip-verify} | " +
				"c.test:443/v2/app?ns=r.test {http dial=250ms} | r.test/v2/app"}},
		{name: "certificates in each form are never inherited", files: files{
			"containerd/r.test/a.crt": certA, "containerd/r.test/a.key": keyA, "containerd/b.pem": certB + keyB,
			file: `
			ca = "a.crt"
			client = "../b.pem"
			[host."a.test"]
			ca = ["a.crt", "../b.pem"]
			client = [["a.crt", "a.key"], ["../b.pem", ""], "../b.pem"]
			[host."b.test"]`},
			want: lookups{
				"r.test/app": "a.test/v2/app?ns=r.test {https cas=2 client-certificate} | b.test/v2/app?ns=r.test {https} | " +
					"r.test/v2/app {cas=1 client-certificate}",
				"direct r.test": "r.test/v2/ {cas=1 client-certificate}",
			}},
		{name: "pushes use the registry's own table", files: files{file: "[host.'m.test']\n[host.'http://r.test/api']"},
			want: lookups{"direct r.test/app": "r.test/api/v2/app {http}"}},
		{name: "an inline host is dropped", files: files{file: "[host]\n'm.test' = {skip_verify = true}"},
			want: lookups{"r.test/app": "r.test/v2/app"}},
		{name: "directory names", files: files{
			"containerd/r.test_5000_/hosts.toml":    "server = 'underscores.test'",
			"containerd/r.test:5000/hosts.toml":     "server = 'colon.test'",
			"containerd/[::1]:5000/hosts.toml":      "server = 'six.test'",
			"containerd/q.test:443/hosts.toml":      "server = 'port.test'",
			"containerd/docker.io/hosts.toml":       "server = 'usual.test'",
			"containerd/index.docker.io/hosts.toml": "server = 'unusual.test'",
			"containerd/lost+found/hosts.toml":      "broken",
			"containerd/README":                     "text"},
			want: lookups{
				"r.test:5000/app": "underscores.test/v2/app?ns=r.test:5000 {https}",
				"[::1]:5000/app":  "six.test/v2/app?ns=[::1]:5000 {https}",
				"q.test/app":      "port.test/v2/app?ns=q.test {https}",
				"docker.io/a/b":   "usual.test/v2/a/b?ns=docker.io {https}",
				"r.test/app":      "",
				"q.test:5000/app": "",
			}},
		{name: "a directory without hosts.toml turns _default off", files: files{
			"containerd/_default/hosts.toml": "[host.'m.test']",
			"containerd/empty.test/":         "",
			"containerd/r.test/ca.crt":       certA, "containerd/r.test/c.cert": certB + keyB, "containerd/r.test/lone.key": keyA, file: "",
			"containerd/loose.test/ca.crt": certA, "containerd/loose.test/hosts.toml": "# Nothing is set here."},
			want: lookups{
				"other.test/app": "m.test/v2/app?ns=other.test {https} | other.test/v2/app",
				"empty.test/app": "empty.test/v2/app",
				"r.test/app":     "r.test/v2/app {cas=1 client-certificate}",
				"loose.test/app": "loose.test/v2/app",
			}},
		{name: "the first root that has a registry wins", files: files{
			file: "server = 'first.test'", "containerd2/r.test/hosts.toml": "server = 'second.test'", "containerd2/_default/hosts.toml": "server = 'any.test'"},
			want: lookups{"r.test/app": "first.test/v2/app?ns=r.test {https}", "q.test/app": "any.test/v2/app?ns=q.test {https}"}},
		{name: "_default hides later roots", files: files{"containerd/_default/": "", "containerd2/r.test/hosts.toml": "server = 'second.test'"},
			want: lookups{"r.test/app": "r.test/v2/app"}},
		{name: "_default gives its identity only to the hosts that it names", files: files{"containerd/_default/c.pem": certA + keyA, "containerd/_default/hosts.toml": `
			ca = "c.pem"
			client = "c.pem"
			header = {authorization = "top"}
			[host."m.test"]
			client = "c.pem"
			header = {authorization = "mirror"}`},
			want: lookups{
				"tenant.test/app":        "m.test/v2/app?ns=tenant.test {https client-certificate headers=1} | tenant.test/v2/app {cas=1}",
				"direct tenant.test/app": "tenant.test/v2/app {cas=1}",
			}},
		{name: "nor do _default's loose certificates reach a tenant's host", files: files{"containerd/_default/c.cert": certA + keyA},
			want: lookups{"tenant.test/app": "tenant.test/v2/app"}},
	})
}

func TestContainerdHeaders(t *testing.T) {
	cfg, err := files{"containerd/r.test/hosts.toml": "[header]\nx-one = 'a'\nX-TWO = ['b', 'c']"}.load(t)
	must(t, err)
	found, err := endpoints(cfg, "r.test/app", route.ResolveTag)
	must(t, err)
	if diff := cmp.Diff(http.Header{"X-One": {"a"}, "X-Two": {"b", "c"}}, found[0].Header); diff != "" {
		t.Error(diff)
	}
}

func TestContainerdErrors(t *testing.T) {
	refused(t, "containerd/r.test/hosts.toml", map[string]string{
		"\n[header]\nauthorization = " + secret:                         "line 3, column 17: invalid TOML",
		"\nskip_verify = '" + secret + "'":                              "line 2, column 15: a value has the wrong type",
		"[host.a]\n[host.a]":                                            "line 2, column 2: a key or table is defined twice",
		"host = 'a'":                                                    "line 1",
		"a = " + strings.Repeat("[", 1<<18):                             "invalid TOML",
		"server = 'ftp://u:" + secret + "@m.test'":                      "server: not an http or https URL",
		"[host.'https://u:" + secret + "@m test?token=" + secret + "']": `host."[redacted]@m test": not an http`,
		"[host.'']":                               `host."": not an http`,
		"[host.m]\ncapabilities = ['pull', 'x']":  `host."m".capabilities[1]: not pull`,
		"ca = 1":                                  "ca: not a path",
		"ca = 'missing.crt'":                      "ca: containerd/r.test/missing.crt: ",
		"ca = 'hosts.toml'":                       "holds no PEM certificate",
		"client = [['a', 'b', 'c']]":              "client: not a path",
		"client = ['hosts.toml', 'key']":          `write [["certificate", "key"]]`,
		"header = {a = 1}":                        `header: "a": not a string`,
		`header = {a = "` + secret + `\n"}`:       "control character",
		"header = {'Bearer " + secret + "' = ''}": "not a valid header name",
		"dial_timeout = '5'":                      "dial_timeout: not a duration",
	})
	if _, err := (files{"containerd/hosts.toml": ""}).load(t); err == nil || !strings.Contains(err.Error(), "must be in a directory below") {
		t.Errorf("a hosts.toml at the top: %v", err)
	}
}

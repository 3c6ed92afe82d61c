package hosts_test

import (
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/resolve/hosts"
)

func TestCode(t *testing.T) {
	const blocked = " is blocked by the program's own configuration"
	onDisk := files{
		"containerd/r.test/hosts.toml": "server = 'https://r.test'\nca = 'a.pem'\nclient = 'a.pem'\n[host.'file.test']",
		"containerd/r.test/a.pem":      certA + keyA,
		"registries.conf":              `registry = [{location = "bad.test", blocked = true}]`,
		"b.crt":                        certB, "b.key": keyB,
	}
	run(t, []scenario{
		{name: "mirrors", code: []hosts.Registry{{Name: "docker.io", Mirrors: []hosts.Mirror{
			{URL: "https://a.test/hub/", UseRegistryCredentials: true}, {URL: "http://b.test:5000", DigestOnly: true}}}},
			want: lookups{
				"docker.io/a/b": "a.test/v2/hub/a/b?ns=docker.io {https registry-credentials} | index.docker.io/v2/a/b",
				"digest docker.io/a/b": "a.test/v2/hub/a/b?ns=docker.io {https registry-credentials} | " +
					"b.test:5000/v2/a/b?ns=docker.io {http} | index.docker.io/v2/a/b",
			}},
		{name: "locations", code: []hosts.Registry{
			{Name: "r.test/team", Location: "team.test/moved"}, {Name: "r.test", Location: "replaced.test"}, {Name: "R.test:443", Location: "l.test"},
			{Name: "*.corp.test", Location: "corp.test"}, {Name: "plain.test", Location: "http://plain.test"},
			{Name: "back.test", Location: "docker.io"}},
			want: lookups{
				"r.test/app":            "l.test/v2/app",
				"r.test/team/app":       "team.test/v2/moved/app",
				"direct r.test/app":     "r.test/v2/app",
				"r.test:5000/app":       "",
				"back.test/app":         "index.docker.io/v2/library/app",
				"a.corp.test:5000/app":  "corp.test/v2/app",
				"direct plain.test/app": "plain.test/v2/app {http}",
			}},
		{name: "settings keep a file's mirrors, and stay with their own host", files: onDisk, code: []hosts.Registry{
			{Name: "r.test", CA: []byte(certB), AllowPlainRealm: true}, {Name: "r.test", AllowPrivateRealm: true},
			{Name: "file.test", CAFile: "b.crt", CertFile: "b.crt", KeyFile: "b.key", AllowPrivateRedirect: true},
			{Name: "q.test", InsecureSkipVerify: true}, {Name: "q.test/team", AllowPlainRealm: true}},
			want: lookups{
				"r.test/app": "file.test/v2/app?ns=r.test {https cas=1 client-certificate private-redirect} | " +
					"r.test/v2/app {https cas=2 client-certificate plain-realm private-realm}",
				"q.test/app":      "q.test/v2/app {skip-verify}",
				"q.test/team/app": "q.test/v2/team/app {skip-verify plain-realm}",
				"q.test:5000/app": "",
			}},
		{name: "mirrors replace a file's, but not its TLS settings or its blocks", files: onDisk, code: []hosts.Registry{
			{Name: "r.test", Mirrors: []hosts.Mirror{{URL: "code.test"}, {URL: "bad.test"}}}, {Name: "bad.test", AllowPlainRealm: true}},
			want: lookups{
				"r.test/app":   "code.test/v2/app?ns=r.test | r.test/v2/app {https cas=1 client-certificate}",
				"bad.test/app": "bad.test/app is blocked by registries.conf",
			}},
		{name: "blocks", files: onDisk, code: []hosts.Registry{
			{Name: "r.test", Blocked: true}, {Name: "*.corp.test", Blocked: true}, {Name: "q.test:5000", Blocked: true},
			{Name: "a.corp.test/team", Mirrors: []hosts.Mirror{{URL: "m.test"}}}},
			want: lookups{
				"r.test/app":           "file.test/v2/app?ns=r.test {https}",
				"direct r.test/app":    "r.test/app" + blocked,
				"r.test:0443/app":      "r.test:0443/app" + blocked,
				"q.test.:05000/app":    "q.test.:05000/app" + blocked,
				"a.corp.test:5000/app": "a.corp.test:5000/app" + blocked,
				"a.corp.test/team/app": "m.test/v2/app?ns=a.corp.test",
				"r.test:5000/app":      "",
			}},
	})
}

func TestCodeClientCertificateWins(t *testing.T) {
	cfg, err := files{"certs/r.test/c.cert": certA + keyA, "b.pem": certB + keyB}.load(t)
	must(t, err)
	cfg, err = cfg.With(hosts.Registry{Name: "r.test", CertFile: "b.pem"})
	must(t, err)
	if got := offered(t, cfg); got != "b" {
		t.Errorf("got %q", got)
	}
}

func TestWithLeavesItsReceiverAlone(t *testing.T) {
	first, err := (*hosts.Config)(nil).With(hosts.Registry{Name: "r.test/a", Location: "l.test/a", AllowPlainRealm: true, Blocked: true})
	must(t, err)
	second, err := first.With(hosts.Registry{Name: "r.test/b", Location: "l.test/b", AllowPlainRealm: true, Blocked: true})
	must(t, err)
	lookups{"r.test/a": "l.test/v2/a", "r.test/b": ""}.check(t, first)
	lookups{"r.test/a": "l.test/v2/a", "r.test/b": "l.test/v2/b"}.check(t, second)
}

func TestCodeErrors(t *testing.T) {
	for want, registry := range map[string]hosts.Registry{
		`registry "": Name: not of the form`:     {},
		"Name: has a URL scheme":                 {Name: "https://u:" + secret + "@r.test"},
		"Name: a wildcard must be":               {Name: "*.test:5000"},
		"Mirrors[0].URL: not an http":            {Name: "r.test", Mirrors: []hosts.Mirror{{}}},
		"Location: the URL may have no user":     {Name: "r.test", Location: "u:" + secret + "@m.test"},
		"leave out /v2":                          {Name: "r.test", Location: "https://m.test/v2/"},
		"not a valid repository name":            {Name: "r.test", Location: "m.test/app:1"},
		"CA: holds no PEM certificate":           {Name: "r.test", CA: []byte(secret)},
		"CAFile: missing: ":                      {Name: "r.test", CAFile: "missing"},
		"KeyFile: set without CertFile":          {Name: "r.test", KeyFile: "key"},
		"certificate needs a Name without a wil": {Name: "*.test", CertFile: "cert"},
	} {
		if _, err := hosts.New(registry); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

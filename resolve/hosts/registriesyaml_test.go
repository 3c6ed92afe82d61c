package hosts_test

import (
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

func TestRegistriesYAML(t *testing.T) {
	yaml := func(text string) files { return files{"registries.yaml": text, "a.crt": certA, "a.key": keyA} }
	run(t, []scenario{
		{name: "an empty file", files: yaml("# Nothing is set here.\n"), want: lookups{"r.test/app": ""}},
		{name: "endpoints, then the registry", files: yaml(`
unknown: 1
auths: {a.test: {username: unused}}
mirrors:
  docker.io:
    endpoint:
      - a.test
      - https://a.test/
      - https://b.test/v2/project
      - localhost:5000
      - 127.0.0.1:443
      - https://registry-1.docker.io`),
			want: lookups{"docker.io/a/b": "a.test/v2/a/b?ns=docker.io {https} | b.test/v2/project/a/b?ns=docker.io {https} | " +
				"localhost:5000/v2/a/b?ns=docker.io {http} | 127.0.0.1/v2/a/b?ns=docker.io {https} | index.docker.io/v2/a/b"}},
		{name: "a plain HTTP registry", files: yaml(`mirrors: {"r.test:5000": {endpoint: ["http://r.test:5000"]}}`),
			want: lookups{"r.test:5000/app": "r.test:5000/v2/app {http} | r.test:5000/v2/app", "direct r.test:5000/app": "r.test:5000/v2/app {http}"}},
		{name: "one rewrite applies, the longest first, and only to mirrors", files: yaml(`
mirrors:
  r.test:
    endpoint: [m.test]
    rewrite:
      "^(.*)": "all/$1"
      "^team/(.*)": "teams/$1"
      "^broken/(.*)": "../$1"`),
			want: lookups{
				"r.test/app":        "m.test/v2/all/app?ns=r.test {https} | r.test/v2/app",
				"r.test/team/app":   "m.test/v2/teams/app?ns=r.test {https} | r.test/v2/team/app",
				"r.test/broken/app": `registries.yaml rewrites r.test/broken/app to "m.test/../app", which is not a valid repository`,
			}},
		{name: "configs follow the host that is contacted", files: yaml(`
mirrors:
  r.test: {endpoint: [m.test, "http://n.test:5000"]}
configs:
  m.test:
    auth: {username: u, password: p}
    tls: {ca_file: a.crt, cert_file: a.crt, key_file: a.key}
  n.test:5000:
    tls: {insecure_skip_verify: true}
  registry-1.docker.io:
    auth: {identity_token: t}
  https://never.test:
    auth: {username: u}`),
			want: lookups{
				"r.test/app": "m.test/v2/app?ns=r.test {https cas=1 client-certificate login} | " +
					"n.test:5000/v2/app?ns=r.test {https-then-http skip-verify} | r.test/v2/app",
				"direct m.test/app": "m.test/v2/app {cas=1 client-certificate login}",
				"docker.io/a/b":     "index.docker.io/v2/a/b {login}",
				"never.test/app":    "",
			}},
		{name: "the catch-all gives its identity only to listed endpoints", files: yaml(`
mirrors:
  "*": {endpoint: [any.test]}
  r.test: {endpoint: [m.test, own.test]}
  bare.test:
configs:
  "*":
    auth: {username: u, password: p}
    tls: {insecure_skip_verify: true, cert_file: a.crt, key_file: a.key}
  own.test:
    tls: {ca_file: a.crt}
  exempt.test:`),
			want: lookups{
				"tenant.test/app":        "any.test/v2/app?ns=tenant.test {https skip-verify client-certificate login} | tenant.test/v2/app {skip-verify}",
				"direct tenant.test/app": "tenant.test/v2/app {skip-verify}",
				"r.test/app": "m.test/v2/app?ns=r.test {https skip-verify client-certificate login} | " +
					"own.test/v2/app?ns=r.test {https cas=1} | r.test/v2/app {skip-verify}",
				"bare.test/app":   "any.test/v2/app?ns=bare.test {https skip-verify client-certificate login} | bare.test/v2/app {skip-verify}",
				"exempt.test/app": "any.test/v2/app?ns=exempt.test {https skip-verify client-certificate login} | exempt.test/v2/app",
				"own.test/app":    "own.test/v2/app {cas=1}",
			}},
	})
}

func TestRegistriesYAMLLogins(t *testing.T) {
	for auth, want := range map[string]authn.AuthConfig{
		`{username: 1e3, password: 012345}`:   {Username: "1e3", Password: "012345"},
		`{username: no, password: "p "}`:      {Username: "no", Password: "p "},
		`{auth: dTpwOnE=}`:                    {Username: "u", Password: "p:q"},
		`{identity_token: t, auth: dTpwOnE=}`: {IdentityToken: "t"},
	} {
		cfg, err := files{"registries.yaml": "configs: {r.test: {auth: " + auth + "}}"}.load(t)
		must(t, err)
		found, err := endpoints(cfg, "r.test/app", route.ResolveTag)
		must(t, err)
		if e := found[0]; *e.Login != want || e.LoginSource != "registries.yaml (r.test)" {
			t.Errorf("%s: got %+v from %s", auth, *e.Login, e.LoginSource)
		}
	}
}

func TestRegistriesYAMLErrors(t *testing.T) {
	refused(t, "registries.yaml", map[string]string{
		"configs:\n  r.test:\n    auth: " + secret:                 "line 3: a value has the wrong type",
		"configs:\n\tr.test:":                                      "line 2: invalid YAML",
		"mirrors:\n  *:\n":                                         "invalid YAML",
		"configs: {r.test: {auth: {password: *" + secret + "}}}":   "put quotes round",
		"configs: {r.test: {auth: {auth: " + secret + "}}}":        `configs."r.test".auth.auth: not the base64`,
		"configs: {r.test: {tls: {cert_file: a}}}":                 "must be set together",
		"configs: {r.test: {tls: {ca_file: a}}}":                   `configs."r.test".tls.ca_file: a: `,
		"mirrors: {r.test: {endpoint: ['u:" + secret + "@m:x']}}":  `mirrors."r.test".endpoint[0]: not an http`,
		"mirrors: {r.test: {endpoint: [m], rewrite: {'(a': 'b'}}}": `mirrors."r.test".rewrite: the key "(a" is not`,
	})
}

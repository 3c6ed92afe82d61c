package hosts_test

import "testing"

func TestDockerDaemon(t *testing.T) {
	daemon := func(text string) files { return files{"daemon.json": text} }
	run(t, []scenario{
		{name: "an empty file", files: daemon("\uFEFF\n"), want: lookups{"docker.io/a/b": ""}},
		{name: "mirrors serve Docker Hub only", files: daemon(`{
			"log-opts": {"max-size": "1m"},
			"registry-mirrors": ["https://a.test/", "https://a.test", "http://b.test:5000/cache", "https://c.test"],
			"insecure-registries": ["c.test", "docker.io"]}`),
			want: lookups{
				"docker.io/a/b":        "a.test/v2/a/b {https} | b.test:5000/cache/v2/a/b {http} | c.test/v2/a/b {https skip-verify} | index.docker.io/v2/a/b",
				"direct docker.io/a/b": "index.docker.io/v2/a/b",
				"r.test/app":           "",
			}},
		{name: "insecure hosts and networks", files: daemon(`{"insecure-registries": ["HTTP://r.test:5000", "10.1.2.3/16", "fd00::/8", "127.0.0.0/8", "fe00::1"]}`),
			want: lookups{
				"r.test:5000/app":     "r.test:5000/v2/app {https-then-http skip-verify}",
				"direct 10.1.0.9/app": "10.1.0.9/v2/app {https-then-http skip-verify}",
				"[fd00::1]:5000/app":  "[fd00::1]:5000/v2/app {https-then-http skip-verify}",
				"[fe00::1]/app":       "[fe00::1]/v2/app {https-then-http skip-verify}",
				"r.test/app":          "",
				"10.2.0.9/app":        "",
				"localhost/app":       "",
			}},
	})
}

func TestDockerDaemonErrors(t *testing.T) {
	refused(t, "daemon.json", map[string]string{
		"{\n" + secret:                                              "invalid JSON at line 2",
		`{"registry-mirrors": "m.test"}`:                            `field "registry-mirrors" is not a list`,
		`{"registry-mirrors": ["m.test"]}`:                          "registry-mirrors[0]: not an http or https URL",
		`{"registry-mirrors": ["https://u:` + secret + `@m.test"]}`: "may have no user",
		`{"insecure-registries": ["a.test", "*.test"]}`:             "insecure-registries[1]: not a host",
	})
}

package hosts_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/resolve/hosts"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

func TestSeveralFiles(t *testing.T) {
	run(t, []scenario{
		{name: "the first file that lists a mirror decides", files: files{
			"containerd/a.test/hosts.toml": "[host.'toml.test']",
			"containerd/docker.io/ca.crt":  certA,
			"registries.yaml":              "mirrors: {a.test: {endpoint: [yaml.test]}, b.test: {endpoint: [yaml.test]}}",
			"registries.conf": `registry = [
				{location = "b.test", insecure = true, mirror = [{location = "conf.test"}]},
				{location = "docker.io/team", mirror = [{location = "conf.test"}]}]`,
			"daemon.json": `{"registry-mirrors": ["https://json.test"]}`},
			want: lookups{
				"a.test/app":         "toml.test/v2/app?ns=a.test {https} | a.test/v2/app",
				"b.test/app":         "yaml.test/v2/app?ns=b.test {https} | b.test/v2/app {https-then-http skip-verify}",
				"docker.io/team/app": "conf.test/v2/app {https} | index.docker.io/v2/team/app {cas=1}",
				"docker.io/a/b":      "json.test/v2/a/b {https} | index.docker.io/v2/a/b {cas=1}",
			}},
		{name: "a catch-all yields to any file that lists a mirror, and every block holds", files: files{
			"containerd/_default/hosts.toml": "[host.'any.test']",
			"containerd/c.test/hosts.toml":   "server = 'bad.test'",
			"registries.conf":                `registry = [{prefix = "a.test", location = "conf.test"}, {location = "bad.test", blocked = true}]`},
			want: lookups{
				"a.test/app":   "conf.test/v2/app {https}",
				"bad.test/app": "any.test/v2/app?ns=bad.test {https}",
				"c.test/app":   "c.test/app is blocked by registries.conf",
			}},
		{name: "a host's settings add up", files: files{
			"containerd/r.test/hosts.toml": "[host.'m.test']\nca = 'a.pem'",
			"containerd/r.test/a.pem":      certA,
			"certs/m.test/ca.crt":          certA + certB,
			"registries.yaml":              "configs: {m.test: {auth: {username: u}}}"},
			want: lookups{"r.test/app": "m.test/v2/app?ns=r.test {https cas=2 login} | r.test/v2/app"}},
	})
}

func TestMissingPathIsAnError(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	for _, opts := range []hosts.Options{
		{Containerd: []string{missing}}, {RegistriesConf: missing}, {RegistriesYAML: missing}, {DockerDaemon: missing}, {CertDirs: []string{missing}},
	} {
		if _, err := hosts.Load(opts); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), missing) {
			t.Errorf("%+v: got %v", opts, err)
		}
	}
}

func TestNothingIsReadUnlessNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	files{"daemon.json": "broken", ".d/1.conf": "broken", "r.test/hosts.toml": "broken", "r.test/c.key": ""}.write(t, ".")
	cfg, err := hosts.Load(hosts.Options{Containerd: []string{""}, CertDirs: []string{""}})
	must(t, err)
	lookups{"r.test/app": ""}.check(t, cfg)
}

// project lays files out in dir as the kubelet does for a ConfigMap or a Secret.
func project(t *testing.T, dir, version string, content files) {
	t.Helper()
	content.write(t, filepath.Join(dir, version))
	if err := os.Symlink(version, filepath.Join(dir, "..data_tmp")); err != nil {
		t.Skipf("no symbolic links here: %v", err)
	}
	must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	for path := range content {
		top, _, _ := strings.Cut(path, "/")
		if err := os.Symlink(filepath.Join("..data", top), filepath.Join(dir, top)); !errors.Is(err, fs.ErrExist) {
			must(t, err)
		}
	}
}

func TestMountedVolumes(t *testing.T) {
	t.Chdir(t.TempDir())
	const before, after = "..2026_01_02_03_04_05.1", "..2026_01_02_04_04_05.2"
	project(t, "containerd", before, files{"gone.test/hosts.toml": "server = 'old.test'"})
	project(t, "containerd", after, files{"q.test_5000_/hosts.toml": "server = 'm.test'", "_default/hosts.toml": "skip_verify = true"})
	project(t, "registries.conf.d", before, files{"1.conf": `registry = [{location = "bad.test", blocked = true}]`})
	project(t, "certs/r.test", before, files{"ca.crt": certA, "c.cert": certA, "c.key": keyA})
	cfg, err := hosts.Load(present())
	must(t, err)
	lookups{
		"q.test:5000/app": "m.test/v2/app?ns=q.test:5000 {https}",
		"gone.test/app":   "gone.test/v2/app {skip-verify}",
		"bad.test/app":    "bad.test/app is blocked by registries.conf.d/1.conf",
		"r.test/app":      "r.test/v2/app {cas=1 skip-verify client-certificate}",
	}.check(t, cfg)

	project(t, "certs/r.test", after, files{"ca.crt": certA, "c.cert": certB, "c.key": keyB})
	if got := offered(t, cfg); got != "b" {
		t.Errorf("after the rotation: got %q", got)
	}
}

func TestPrintingShowsNoSecret(t *testing.T) {
	cfg, err := files{
		"containerd/r.test/hosts.toml":   "header = {authorization = '" + secret + "'}",
		"containerd/_default/hosts.toml": "server = 'https://u:" + secret + "@m.test'\nheader = {authorization = '" + secret + "'}",
		"registries.yaml":                "configs: {r.test: {auth: {username: u, password: " + secret + "}}}",
	}.load(t)
	must(t, err)
	found, err := endpoints(cfg, "r.test/app", route.ResolveTag)
	must(t, err)
	e := found[0]
	if e.Login.Password != secret || e.Header.Get("Authorization") != secret {
		t.Fatal("the secrets were not loaded")
	}
	for _, value := range []any{cfg, *cfg, struct{ cfg *hosts.Config }{cfg}, found, e, &e, e.Settings, *e.Settings} {
		encoded, err := json.Marshal(value)
		must(t, err)
		text := string(encoded)
		for verb := range strings.FieldsSeq("%v %+v %#v %s %q %x %d %t") {
			text += fmt.Sprintf(verb, value)
		}
		if strings.Contains(text, secret) || strings.Contains(text, fmt.Sprintf("%x", secret)) || strings.Contains(text, "PANIC") {
			t.Errorf("%T: %s", value, text)
		}
	}
}

func TestTenantsCannotMultiplySettings(t *testing.T) {
	cfg, err := files{
		"containerd/_default/hosts.toml": "skip_verify = true\n[host.'m.test']",
		"registries.conf":                `registry = [{prefix = "*.corp.test", insecure = true}]`,
		"daemon.json":                    `{"insecure-registries": ["10.0.0.0/8"]}`,
	}.load(t)
	must(t, err)
	cfg, err = cfg.With(hosts.Registry{Name: "*.corp.test", AllowPrivateRealm: true})
	must(t, err)
	distinct := map[*route.Settings]bool{}
	for i := range 200 {
		for _, format := range []string{"h%d.test/app", "h%d.corp.test/app", "10.0.0.%d/app"} {
			found, err := endpoints(cfg, fmt.Sprintf(format, i), route.ResolveTag)
			must(t, err)
			for _, e := range found {
				distinct[e.Settings] = true
			}
		}
	}
	if len(distinct) != 4 {
		t.Errorf("got %d settings, want the mirror's and one for each kind of host", len(distinct))
	}
}

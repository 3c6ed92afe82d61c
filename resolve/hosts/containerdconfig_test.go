package hosts_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	configV2 = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.registry]\n"
	configV3 = "version = 3\n[plugins.'io.containerd.cri.v1.images'.registry]\n"
	toMirror = "[host.'https://m.test']"
	mirrored = "m.test/v2/app?ns=r.test {https} | r.test/v2/app"
)

func TestContainerdConfig(t *testing.T) {
	list := strings.Join([]string{"missing", "a", "b"}, string(filepath.ListSeparator))
	run(t, []scenario{
		{name: "a list of directories", files: files{
			"config.toml": configV2 + "config_path = '" + list + "'", "a/r.test/hosts.toml": toMirror, "b/r.test/hosts.toml": "server = 'http://r.test'", "b/s.test/hosts.toml": "server = 'http://s.test'",
		}, want: lookups{"r.test/app": mirrored, "s.test/app": "s.test/v2/app {http}"}},
		{name: "version 3", files: files{"config.toml": configV3 + "config_path = 'a'", "a/r.test/hosts.toml": toMirror}, want: lookups{"r.test/app": mirrored}},
		{name: "imports add up, and may go round", files: files{
			"config.toml":   "imports = ['conf.d/*.toml', 'none/*.toml']\n" + configV2 + "mirrors.'r.test'.endpoint = ['m.test']",
			"conf.d/1.toml": "imports = ['../config.toml']\n" + configV2 + "mirrors.'s.test'.endpoint = ['http://s.test']",
		}, want: lookups{"r.test/app": mirrored, "s.test/app": "s.test/v2/app {http}", "direct s.test/app": "s.test/v2/app {http}"}},
		{name: "inline mirrors, logins and headers", files: files{"config.toml": configV2 + `headers.x-team = ['a']
mirrors.'*'.endpoint = ['https://m.test/cache']
mirrors.'own.test'.endpoint = []
configs.'m.test' = {auth = {username = 'u', password = 'p'}, tls = {insecure_skip_verify = true}}
auths.'https://own.test' = {identitytoken = 't'}`}, want: lookups{
			"tenant.test/app": "m.test/cache/app?ns=tenant.test {https skip-verify headers=1 login} | tenant.test/v2/app", "own.test/app": "own.test/v2/app {headers=1 login}",
		}},
	})
}

func TestContainerdConfigErrors(t *testing.T) {
	refused(t, "config.toml", map[string]string{
		configV2 + "configs.a.auth.password = " + secret:           "line 3",
		configV2 + "config_path = 'a'\nmirrors.a.endpoint = []":    "cannot be set together with config_path",
		configV3 + "mirrors.a.endpoint = ['ftp://" + secret + "']": `registry.mirrors."a".endpoint[0]: not an http`,
		configV3 + "configs.a.auth.auth = '" + secret + "'":        "not the base64",
	})
	if _, err := (files{"config.toml": "imports = ['gone.toml']"}).load(t); err == nil || !strings.HasPrefix(err.Error(), "gone.toml: ") {
		t.Errorf("a missing import: %v", err)
	}
}

func TestOneOddFileSpoilsNoOtherRegistry(t *testing.T) {
	run(t, []scenario{
		{name: "Spegel's", files: files{"containerd/_default/hosts.toml": "server = 'https://*'\n[host.'http://10.0.0.1:30020']", "containerd/r.test/hosts.toml": toMirror},
			want: lookups{"r.test/app": mirrored, "s.test/app": "10.0.0.1:30020/v2/app?ns=s.test {http}"}},
		{name: "a broken one", files: files{"containerd/s.test/hosts.toml": "\n[host", "containerd/r.test/hosts.toml": toMirror}, want: lookups{
			"r.test/app": mirrored, "t.test/app": "", "s.test/app": "containerd/s.test/hosts.toml: line 2, column 5: invalid TOML", "direct s.test/app": "containerd/s.test/hosts.toml: line 2, column 5: invalid TOML",
		}},
		{name: "a broken one, alone in config_path", files: files{"config.toml": configV3 + "config_path = 'a'", "a/s.test/hosts.toml": "\n[host"}, want: lookups{
			"t.test/app": "", "s.test/app": "a/s.test/hosts.toml: line 2, column 5: invalid TOML",
		}},
		{name: "a rewrite that leaves two slashes", files: files{"registries.yaml": "mirrors: {r.test: {endpoint: [m.test], rewrite: {'^team(.*)': 'copy/$1'}}}"},
			want: lookups{"r.test/team/app": "m.test/v2/copy/app?ns=r.test {https} | r.test/v2/team/app"}},
	})
}

func TestFiles(t *testing.T) {
	config, err := files{
		"config.toml": "imports = ['more.toml']\n" + configV3 + "config_path = 'a'", "more.toml": "", "a/r.test/hosts.toml": toMirror, "registries.conf.d/1.conf": "", "certs/r.test/ca.crt": certA,
	}.load(t)
	must(t, err)
	if diff := cmp.Diff("config.toml more.toml a/r.test/hosts.toml registries.conf.d/1.conf certs/r.test", filepath.ToSlash(strings.Join(config.Files(), " "))); diff != "" {
		t.Error(diff)
	}
}

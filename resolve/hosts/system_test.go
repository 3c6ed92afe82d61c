package hosts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSystemOptions(t *testing.T) {
	for _, tt := range []struct {
		name, files string
		want        Options
	}{
		{"nothing", "", Options{}},
		{"Docker", "etc/docker/daemon.json home/docker/daemon.json etc/docker/certs.d/r.test/ca.crt",
			Options{DockerDaemon: "etc/docker/daemon.json", CertDirs: []string{"etc/docker/certs.d"}}},
		{"containerd", "etc/containerd/certs.d/x etc/docker/certs.d/r.test/hosts.toml etc/rancher/rke2/registries.yaml", Options{
			Containerd: []string{"etc/containerd/certs.d", "etc/docker/certs.d"}, CertDirs: []string{"etc/docker/certs.d"}, RegistriesYAML: "etc/rancher/rke2/registries.yaml"}},
		{"containerd with a config", "etc/containerd/certs.d/x etc/containerd/config.toml", Options{ContainerdConfig: "etc/containerd/config.toml"}},
		{"Podman", "home/containers/registries.conf etc/containers/registries.conf home/containers/certs.d/x etc/containers/certs.d/x",
			Options{RegistriesConf: "home/containers/registries.conf", CertDirs: []string{"home/containers/certs.d", "etc/containers/certs.d"}}},
		{"only drop-ins", "etc/containers/registries.conf.d/1.conf", Options{RegistriesConf: "etc/containers/registries.conf"}},
		{"the variable", "named.conf etc/containers/registries.conf", Options{RegistriesConf: "named.conf"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			for path := range strings.FieldsSeq(tt.files) {
				if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
					t.Fatal(err)
				}
				if err := os.WriteFile(path, nil, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			samePath := cmp.Comparer(func(a, b string) bool { return filepath.ToSlash(a) == filepath.ToSlash(b) })
			if diff := cmp.Diff(tt.want, systemOptions(".", "home", "named.conf"), samePath); diff != "" {
				t.Error(diff)
			}
		})
	}
}

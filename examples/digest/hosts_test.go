//go:build !disable_dockerconfig && !disable_gcp && !disable_aws

package main

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

const (
	mirrorTOML = `[host."https://mirror.example"]`
	mirrorConf = "[[registry]]\nlocation = 'docker.io'\nmirror = [{location = 'mirror.example'}]"
	mirrorNote = "digest: nginx:1: answered by the mirror mirror.example\n"
)

// addHub adds Docker Hub and a mirror of it. It returns the mirror, and what digest prints for nginx:1.
func (m *machine) addHub() (mirror *keychaintest.Registry, line string) {
	hub := m.Registry("*.docker.io", keychaintest.RegistryOptions{})
	mirror = m.Registry("mirror.example", keychaintest.RegistryOptions{})
	hub.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
	mirror.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
	mirror.Mirror(hub, "")
	return mirror, "index.docker.io/library/nginx@" + hub.Push("library/nginx:1") + "\n"
}

// hostDir writes a file as dir/host/name, and returns the path of dir.
func (m *machine) hostDir(dir, host, name string, data []byte) string {
	return filepath.Dir(filepath.Dir(m.WriteFile(dir+"/"+host+"/"+name, data)))
}

// prints runs digest, trusting the fakes, and compares all of its output.
func (m *machine) prints(wantStdout, wantStderr string, args ...string) {
	m.t.Helper()
	if stdout, stderr := m.run(0, append([]string{"-ca-file", m.caFile}, args...)...); stdout != wantStdout || stderr != wantStderr {
		m.t.Errorf("digest %s printed %q and %q, want %q and %q", args, stdout, stderr, wantStdout, wantStderr)
	}
}

func TestEachKindOfFileNamesAMirror(t *testing.T) {
	m := newMachine(t)
	_, line := m.addHub()
	for flag, path := range map[string]string{
		"-hosts-dir":       m.hostDir("a path, with a comma", "docker.io", "hosts.toml", []byte(mirrorTOML)),
		"-registries-conf": m.WriteFile("registries.conf", []byte(mirrorConf)),
		"-registries-yaml": m.WriteFile("registries.yaml", []byte(`mirrors: {docker.io: {endpoint: ["https://mirror.example"]}}`)),
		"-daemon-json":     m.WriteFile("daemon.json", []byte(`{"registry-mirrors": ["https://mirror.example"]}`)),
	} {
		m.prints(line, mirrorNote, flag, path, "nginx:1")
	}
}

func TestOnlyAMirrorIsMentioned(t *testing.T) {
	m := newMachine(t)
	mirror, line := m.addHub()
	dir := m.hostDir("containerd", "docker.io", "hosts.toml", []byte("server = 'https://registry-1.docker.io'\n"+mirrorTOML))
	m.prints(line, "", "nginx:1")
	m.prints(m.pinned+"\n"+line+"ko.local/app\n", mirrorNote, "-hosts-dir", dir, "reg.example/app:v1", "nginx:1", "ko.local/app")
	m.hostDir("containerd", "reg.example", "hosts.toml", []byte("server = 'https://reg.example:443'"))
	m.prints(m.pinned+"\n"+strings.Replace(m.pinned, "/", ":443/", 1)+"\n", "", "-hosts-dir", dir, "reg.example/app:v1", "reg.example:443/app:v1")

	stdout, _ := m.run(0, "-ca-file", m.caFile, "-hosts-dir", dir, "-json", "nginx:1")
	m.want(stdout, `"host":"mirror.example"`, `"image":"`+strings.TrimSpace(line)+`"`)

	mirror.SetFault(keychaintest.Fault{Status: http.StatusNotFound})
	m.prints(line, "", "-hosts-dir", dir, "nginx:1")
}

func TestDirectoriesMayBeRepeated(t *testing.T) {
	m := newMachine(t)
	mirror, line := m.addHub()
	mirror.Mirror(m.registry, "")
	mirror.RequireClientCertificate()
	certPEM, keyPEM := m.ClientCertificate("laptop")
	m.hostDir("certs-1", "mirror.example", "client.cert", certPEM)
	m.hostDir("certs-1", "mirror.example", "client.key", keyPEM)

	stdout, stderr := m.run(0,
		"-hosts-dir", m.hostDir("hosts-1", "docker.io", "hosts.toml", []byte(mirrorTOML)),
		"-hosts-dir", m.hostDir("hosts-2", "reg.example", "hosts.toml", []byte(mirrorTOML)),
		"-certs-dir", m.hostDir("certs-1", "mirror.example", "ca.crt", m.CA()),
		"-certs-dir", m.hostDir("certs-2", "index.docker.io", "ca.crt", m.CA()),
		"nginx:1", "reg.example/app:v1")
	m.want(stdout, strings.TrimSpace(line), m.pinned)
	m.want(stderr, strings.TrimSpace(mirrorNote), "reg.example/app:v1: answered by the mirror mirror.example")
	if got := mirror.Requests()[0].ClientCertificate; got != "laptop" {
		t.Errorf("the mirror saw the client certificate %q", got)
	}
}

func TestSystemHosts(t *testing.T) {
	m := newMachine(t)
	m.Setenv("CONTAINERS_REGISTRIES_CONF", "")
	if usual := hosts.SystemOptions(); usual.Containerd != nil || usual.RegistriesYAML != "" || usual.DockerDaemon != "" {
		t.Skipf("this machine's own files would be read too: %+v", usual)
	}
	_, line := m.addHub()
	m.WriteFile(".config/containers/registries.conf", []byte(mirrorConf))
	m.prints(line, "", "nginx:1")
	m.prints(line, mirrorNote, "-system-hosts", "nginx:1")
	m.prints(line, "", "-system-hosts", "-registries-conf", m.WriteFile("empty.conf", nil), "nginx:1")

	// The usual directory has the right authority, and the first directory with a host is the one that counts.
	m.hostDir(".config/containers/certs.d", "reg.example", "ca.crt", m.CA())
	other := keychaintest.NewNetwork()
	defer other.Close()
	m.run(0, "-system-hosts", "-certs-dir", m.hostDir("unrelated", "other.example", "ca.crt", other.CA()), "reg.example/app:v1")
	_, stderr := m.run(1, "-system-hosts", "-certs-dir", m.hostDir("wrong", "reg.example", "ca.crt", other.CA()), "reg.example/app:v1")
	m.want(stderr, "TLSFailure")
}

func TestExplainShowsALoginFromRegistriesYAML(t *testing.T) {
	m := newMachine(t)
	m.WriteFile(".docker/config.json", nil)
	file := m.WriteFile("registries.yaml", []byte(`configs: {reg.example: {auth: {username: ci, password: `+keychaintest.SecretMark+`}}}`))
	_, stderr := m.run(0, "-ca-file", m.caFile, "-registries-yaml", file, "-explain", "reg.example/app:v1")
	m.want(stderr, "DETAIL hosts ", "registries.yaml (reg.example) accepted")
}

func TestBadHostFilesStopBeforeAnyRequest(t *testing.T) {
	m := newMachine(t)
	missing, broken := filepath.Join(t.TempDir(), "missing"), m.WriteFile("broken", []byte("{["))
	for _, args := range [][2]string{
		{"-hosts-dir", missing}, {"-certs-dir", missing}, {"-registries-conf", missing}, {"-registries-yaml", missing}, {"-daemon-json", missing},
		{"-hosts-dir", m.hostDir("hosts", "reg.example", "hosts.toml", []byte("{["))},
		{"-registries-conf", broken}, {"-registries-yaml", broken}, {"-daemon-json", broken},
	} {
		_, stderr := m.run(2, args[0], args[1], "reg.example/app:v1")
		m.want(stderr, args[1])
	}
	if n := m.proxy.Count(); n != 0 {
		t.Errorf("%d requests were sent", n)
	}
}

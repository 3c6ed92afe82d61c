package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
)

// A volume is a directory that is laid out and updated as the kubelet does for a ConfigMap.
type volume struct {
	t   *testing.T
	dir string
}

func newVolume(t *testing.T, files map[string]string) volume {
	v := volume{t, t.TempDir()}
	v.update(files)
	return v
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	for name, text := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
}

// swap is the first step of an update: it points ..data at a new version, and returns the name of that.
func (v volume) swap(files map[string]string) string {
	version, err := os.MkdirTemp(v.dir, "..version")
	check(v.t, err)
	writeFiles(v.t, version, files)
	check(v.t, os.Symlink(filepath.Base(version), filepath.Join(v.dir, "..data_tmp")))
	check(v.t, os.Rename(filepath.Join(v.dir, "..data_tmp"), filepath.Join(v.dir, "..data")))
	return filepath.Base(version)
}

func (v volume) update(files map[string]string) {
	keep := map[string]bool{"..data": true, v.swap(files): true}
	for name := range files {
		top, _, _ := strings.Cut(name, "/")
		if keep[top] = true; existing(v.dir, top) == "" {
			check(v.t, os.Symlink(filepath.Join("..data", top), filepath.Join(v.dir, top)))
		}
	}
	entries, err := os.ReadDir(v.dir)
	check(v.t, err)
	for _, entry := range entries {
		if !keep[entry.Name()] {
			check(v.t, os.RemoveAll(filepath.Join(v.dir, entry.Name())))
		}
	}
}

func publicRegistry(network *keychaintest.Network, host string) *keychaintest.Registry {
	registry := network.Registry(host, keychaintest.RegistryOptions{})
	registry.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
	return registry
}

// A fixture has Docker Hub and two mirrors of it, a.example and b.example.
type fixture struct {
	*reloader
	t       *testing.T
	network *keychaintest.Network
	mirrorA *keychaintest.Registry
	logs    strings.Builder
	open    atomic.Int32 // connections that the resolvers have not closed
}

const hub = "index.docker.io"

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, network: keychaintest.NewNetwork()}
	t.Cleanup(f.network.Close)
	upstream := publicRegistry(f.network, "*.docker.io")
	upstream.Push("library/app:v1")
	f.mirrorA = publicRegistry(f.network, "a.example")
	f.mirrorA.Mirror(upstream, "")
	publicRegistry(f.network, "b.example").Mirror(upstream, "")
	return f
}

type countedConn struct {
	net.Conn
	uncount func()
}

func (c countedConn) Close() error {
	c.uncount()
	return c.Conn.Close()
}

func (f *fixture) start(dir string) (err error) {
	transport := f.network.Transport().Clone()
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := f.network.Transport().DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		f.open.Add(1)
		return countedConn{conn, sync.OnceFunc(func() { f.open.Add(-1) })}, nil
	}
	chain := keychain.New(keychain.Options{})
	f.t.Cleanup(func() { check(f.t, chain.Close()) })
	f.reloader, err = newReloader(dir, chain, resolve.Options{Transport: transport}, slog.New(slog.NewTextHandler(&f.logs, nil)))
	return err
}

// wantHost checks which host answers a workload's lookup.
func (f *fixture) wantHost(want string) {
	f.t.Helper()
	image, err := f.current.Load().For(keychain.Workload{Namespace: namespace}).Digest(f.t.Context(), "app:v1")
	check(f.t, err)
	if image.Host != want {
		f.t.Fatalf("%s answered, want %s; the log:\n%s", image.Host, want, &f.logs)
	}
}

func mirroredBy(host string) map[string]string {
	return map[string]string{"containerd/docker.io/hosts.toml": `[host."https://` + host + `"]`}
}

func TestEachKindOfFileIsTakenUpAndDropped(t *testing.T) {
	const conf = "[[registry]]\nlocation = 'docker.io'\nmirror = [{location = 'a.example'}]"
	for name, text := range map[string]string{
		"containerd/docker.io/hosts.toml": `[host."https://a.example"]`,
		"registries.conf":                 conf,
		"registries.conf.d/hub.conf":      conf,
		"registries.yaml":                 `mirrors: {docker.io: {endpoint: ["https://a.example"]}}`,
		"daemon.json":                     `{"registry-mirrors": ["https://a.example"]}`,
	} {
		t.Run(name, func(t *testing.T) {
			f, v := newFixture(t), newVolume(t, nil)
			check(t, f.start(v.dir))
			f.wantHost(hub)
			v.update(map[string]string{name: text})
			f.poll()
			f.wantHost("a.example")
			v.update(nil)
			f.poll()
			f.wantHost(hub)
		})
	}
}

func TestAVolumeInMidUpdateIsReadWhole(t *testing.T) {
	f, v := newFixture(t), newVolume(t, mirroredBy("a.example"))
	check(t, f.start(v.dir))
	v.swap(map[string]string{"daemon.json": `{"registry-mirrors": ["https://b.example"]}`})
	f.poll()
	f.wantHost("b.example")
}

func TestAPlainDirectoryIsFollowedToo(t *testing.T) {
	f, dir := newFixture(t), t.TempDir()
	writeFiles(t, dir, mirroredBy("a.example"))
	check(t, f.start(dir))
	f.wantHost("a.example")
	writeFiles(t, dir, mirroredBy("b.example"))
	f.poll()
	f.wantHost("b.example")
}

func TestWithoutADirectoryNothingIsRead(t *testing.T) {
	f, dir := newFixture(t), t.TempDir()
	writeFiles(t, dir, mirroredBy("a.example"))
	t.Chdir(dir)
	check(t, f.start(""))
	check(t, f.Start(t.Context()))
	f.wantHost(hub)
}

func TestUnchangedFilesKeepTheResolver(t *testing.T) {
	f, v := newFixture(t), newVolume(t, mirroredBy("a.example"))
	check(t, f.start(v.dir))
	first := f.current.Load()
	f.poll()
	v.update(mirroredBy("a.example"))
	f.poll()
	if f.current.Load() != first {
		t.Errorf("the resolver was replaced; the log:\n%s", &f.logs)
	}
}

func TestBrokenFilesKeepTheLastGoodConfiguration(t *testing.T) {
	for _, tt := range []struct{ name, file, text, want string }{
		{"bad TOML", "containerd/docker.io/hosts.toml", "[host.", "docker.io/hosts.toml: line 1"},
		{"bad TOML beside a good file", "containerd/quay.io/hosts.toml", "[host.", "quay.io/hosts.toml: line 1"},
		{"bad YAML with a password", "registries.yaml", "configs: {a.example: {auth: {password: " + keychaintest.SecretMark, "registries.yaml: line 1"},
		{"a key without its path", "hosts.toml", `[host."https://b.example"]`, "hosts.toml would be ignored"},
		{"a key with the wrong path", "certs.d/docker.io/hosts.toml", `[host."https://b.example"]`, "certs.d/docker.io/hosts.toml would be ignored"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			broken := map[string]string{"containerd/docker.io/hosts.toml": `[host."https://b.example"]`}
			broken[tt.file] = tt.text
			f, v := newFixture(t), newVolume(t, broken)
			if err := f.start(v.dir); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Fatalf("the error at start is %v, want one with %q", err, tt.want)
			}

			v.update(mirroredBy("a.example"))
			check(t, f.start(v.dir))
			for i, good := range []string{"a.example", "b.example"} {
				v.update(mirroredBy(good))
				f.poll()
				v.update(broken)
				f.poll()
				f.poll()
				f.wantHost(good)
				if logs := f.logs.String(); strings.Count(logs, tt.want) != i+1 || strings.Contains(logs, keychaintest.SecretMark) {
					t.Fatalf("want %q once for each time that the file broke, and no secret, in:\n%s", tt.want, logs)
				}
			}
		})
	}
}

func TestAMissingDirectoryIsAnError(t *testing.T) {
	f, v := newFixture(t), newVolume(t, mirroredBy("a.example"))
	check(t, f.start(v.dir))
	check(t, os.RemoveAll(v.dir))
	f.poll()
	f.wantHost("a.example")
	if err := f.start(v.dir); err == nil {
		t.Error("the controller would start without its directory")
	}
}

func TestRotatingACertificateLeaksNoConnection(t *testing.T) {
	f, v := newFixture(t), newVolume(t, nil)
	f.mirrorA.RequireClientCertificate()
	check(t, f.start(v.dir))
	f.wantHost(hub)
	for _, name := range []string{"first", "second", "third"} {
		certPEM, keyPEM := f.network.ClientCertificate(name)
		files := mirroredBy("a.example")
		files["certs.d/a.example/client.cert"], files["certs.d/a.example/client.key"] = string(certPEM), string(keyPEM)
		v.update(files)
		f.poll()
		eventually(t, func() string { return fmt.Sprintf("(%d open)", f.open.Load()) }, "(0 open)")

		f.wantHost("a.example")
		if got := f.mirrorA.Requests()[f.mirrorA.Count()-1].ClientCertificate; got != name {
			t.Errorf("the mirror saw the certificate %q, want %q", got, name)
		}
	}
}

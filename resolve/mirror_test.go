package resolve_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

const mirrorHost = "mirror.example"

// hostsInCode returns a Config of the registries.
func hostsInCode(t *testing.T, registries ...hosts.Registry) *hosts.Config {
	t.Helper()
	cfg, err := hosts.New(registries...)
	rig.NoError(t, err)
	return cfg
}

// mirroredAt returns a Config that gives the world's registry these mirrors.
func mirroredAt(t *testing.T, urls ...string) *hosts.Config {
	t.Helper()
	registry := hosts.Registry{Name: host}
	for _, url := range urls {
		registry.Mirrors = append(registry.Mirrors, hosts.Mirror{URL: url})
	}
	return hostsInCode(t, registry)
}

// hostsFile loads one file. Its name says which format it has.
func (w *world) hostsFile(t *testing.T, file, text string) *hosts.Config {
	t.Helper()
	var opts hosts.Options
	switch path := w.WriteFile(file, []byte(text)); filepath.Base(file) {
	case "hosts.toml":
		opts.Containerd = []string{filepath.Dir(filepath.Dir(path))}
	case "registries.conf":
		opts.RegistriesConf = path
	case "registries.yaml":
		opts.RegistriesYAML = path
	case "daemon.json":
		opts.DockerDaemon = path
	}
	cfg, err := hosts.Load(opts)
	rig.NoError(t, err)
	return cfg
}

// useHosts replaces the world's resolver with one that has these settings.
func (w *world) useHosts(cfg *hosts.Config) {
	w.root = resolve.New(w.chain, resolve.Options{Transport: w.Transport(), Hosts: cfg})
}

// openMirror adds a registry that anyone may pull from.
func (w *world) openMirror(address string) *keychaintest.Registry {
	address, plain := strings.CutPrefix(address, "http://")
	mirror := w.Registry(address, keychaintest.RegistryOptions{PlainHTTP: plain})
	mirror.Allow(keychaintest.Everyone, "*", keychaintest.CanPull|keychaintest.CanPush)
	return mirror
}

// aliceAt is a workload whose secret has alice's login for these keys alone.
func (w *world) aliceAt(keys ...string) *resolve.Resolver {
	var pairs []string
	for _, key := range keys {
		pairs = append(pairs, key, "alice:"+password)
	}
	w.cluster.SetSecret("a/alice", rig.Auths(pairs...))
	return w.root.For(keychain.Workload{Namespace: "a", PullSecrets: []string{"alice"}})
}

func TestMirrorsAreAskedInOrder(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	first, second := w.openMirror("first.example"), w.openMirror("http://10.0.0.1:5000")
	w.useHosts(mirroredAt(t, "first.example", "http://10.0.0.1:5000"))

	rig.Equal(t, "the host", rig.Resolves(t, w.aliceAt(host), image, w.digest).Host, host)
	before := w.registry.Count()

	// The operator chose the mirror, so a workload too may use plain HTTP and a private address.
	digest := second.Push("team/app:v1")
	got := rig.Resolves(t, w.aliceAt(host), image, digest)
	rig.Equal(t, "the host", got.Host, "10.0.0.1:5000")
	rig.Equal(t, "the name", got.String(), host+"/team/app@"+digest)

	rig.Equal(t, "the host", rig.Resolves(t, w.aliceAt(host), image, first.Push("team/app:v1")).Host, "first.example")
	rig.Equal(t, "requests to the registry", w.registry.Count(), before)
}

func TestMirrorURLs(t *testing.T) {
	for _, tt := range []struct{ name, file, text, image, want string }{
		{"containerd", "certs.d/docker.io/hosts.toml", `[host."https://mirror.example/a"]`, "nginx", "/a/v2/library/nginx/manifests/latest?ns=docker.io"},
		{
			"override_path", "certs.d/_default/hosts.toml", "[host.\"https://mirror.example/v2/a\"]\noverride_path = true",
			"reg.example:5000/app:1", "/v2/a/app/manifests/1?ns=reg.example%3A5000",
		},
		{"server", "certs.d/reg.example/hosts.toml", `server = "https://mirror.example"`, image, "/v2/team/app/manifests/v1?ns=reg.example"},
		{
			"registries.conf", "registries.conf", "[[registry]]\nprefix = \"reg.example/team\"\nlocation = \"mirror.example/copy\"",
			image, "/v2/copy/app/manifests/v1?",
		},
		{
			"k3s", "registries.yaml", `{mirrors: {reg.example: {endpoint: [mirror.example], rewrite: {"^team/(.*)": "copy/$1"}}}}`,
			image, "/v2/copy/app/manifests/v1?ns=reg.example",
		},
		{"Docker", "daemon.json", `{"registry-mirrors": ["https://mirror.example"]}`, "nginx:1", "/v2/library/nginx/manifests/1?"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			mirror := w.serve(mirrorHost, func(rw http.ResponseWriter, _ *http.Request) { rw.Header().Set("Docker-Content-Digest", sha) })
			w.useHosts(w.hostsFile(t, tt.file, tt.text))
			rig.Resolves(t, w.root, tt.image, sha)
			rig.Equal(t, "requests", mirror.Count(), 1)
			rig.Equal(t, "the URL", mirror.Requests()[0].Path+"?"+mirror.Requests()[0].Query, tt.want)
		})
	}
}

func TestBlockedRegistry(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	mirror := w.openMirror(mirrorHost)
	w.useHosts(hostsInCode(t, hosts.Registry{Name: host, Blocked: true}))
	for _, spelling := range []string{image, "REG.example:443/team/app:v1", "reg.example./team/app:v1"} {
		rig.Fails(t, w.alice(), spelling, keychain.Blocked, "blocked")
	}
	_, err := remote.Head(ref, through(w.alice()))
	rig.Error(t, err, keychain.Blocked)

	// Its mirrors still serve, but cannot take a push.
	w.useHosts(w.hostsFile(t, "registries.conf", fmt.Sprintf("[[registry]]\nlocation = %q\nblocked = true\n[[registry.mirror]]\nlocation = %q", host, mirrorHost)))
	rig.Resolves(t, w.alice(), image, mirror.Push("team/app:v1"))
	rig.Fails(t, w.alice(), host+"/team/app:v2", keychain.NotFound, mirrorHost)
	img, _ := randomImage(t)
	rig.Error(t, remote.Write(ref, img, through(w.alice())), keychain.Blocked, "registries.conf")
	rig.Equal(t, "requests to the registry", w.registry.Count(), 0)
}

func TestShortNameIsNeverGuessed(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	hub := w.openMirror("index.docker.io")
	digest := hub.Push("library/nginx:1")
	w.useHosts(w.hostsFile(t, "registries.conf", "unqualified-search-registries = [\"docker.io\"]\n[aliases]\nfedora = \"reg.example/fedora\""))
	rig.Fails(t, w.root, "fedora:40", keychain.InvalidReference, "reg.example/fedora")
	rig.Equal(t, "requests", hub.Count(), 0)
	rig.Resolves(t, w.root, "nginx:1", digest)

	w.useHosts(w.hostsFile(t, "registries.conf", `unqualified-search-registries = ["reg.example", "docker.io"]`))
	rig.Fails(t, w.root, "nginx:1", keychain.InvalidReference, "full name")
	rig.Resolves(t, w.root, "docker.io/nginx:1", digest)
}

func TestPullTransportReadsThroughAMirror(t *testing.T) {
	for _, wrapped := range []bool{false, true} {
		t.Run(fmt.Sprint("wrapped=", wrapped), func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			digest := w.openMirror(mirrorHost).Push("copy/team/app:v1")
			w.SetDNS(host, keychaintest.NoSuchHost)
			w.useHosts(mirroredAt(t, mirrorHost+"/copy"))
			transport := w.alice().PullTransport()
			if wrapped {
				transport = struct{ http.RoundTripper }{transport}
			}
			img, err := remote.Image(ref, remote.WithTransport(transport))
			rig.NoError(t, err)
			rig.NoError(t, validate.Image(img, validate.Fast))
			got, err := img.Digest()
			rig.NoError(t, err)
			rig.Equal(t, "the digest", got.String(), digest)
		})
	}
}

func TestDigestOnlyMirror(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	stale := w.openMirror(mirrorHost).Push("team/app:v1")
	w.useHosts(hostsInCode(t, hosts.Registry{Name: host, Mirrors: []hosts.Mirror{{URL: mirrorHost, DigestOnly: true}}}))
	rig.Resolves(t, w.alice(), image, w.digest)
	for reference, want := range map[name.Reference]string{ref: w.digest, ref.Context().Digest(stale): stale, ref.Context().Digest(w.digest): w.digest} {
		got, err := remote.Get(reference, remote.WithTransport(w.alice().PullTransport()))
		rig.NoError(t, err)
		rig.Equal(t, "the digest of "+reference.String(), got.Digest.String(), want)
	}
}

func TestPlainMirrorMustBeDeclared(t *testing.T) {
	const relocated = "[[registry]]\nprefix = \"reg.example\"\nlocation = \"mirror.example:5000\"\n"
	w := newWorld(t, keychaintest.RegistryOptions{})
	mirror := w.openMirror("http://mirror.example:5000")
	w.useHosts(w.hostsFile(t, "registries.conf", relocated))
	rig.Fails(t, w.alice(), image, keychain.TLSFailure, "where it is configured")
	rig.Equal(t, "requests", mirror.Count(), 0)

	w.useHosts(w.hostsFile(t, "registries.conf", relocated+"insecure = true"))
	rig.Resolves(t, w.alice(), image, mirror.Push("team/app:v1"))
}

// A file may list the registry among its own mirrors, perhaps under another path.
func TestHostsAfterTheRegistryAreAsked(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	digest := w.openMirror(mirrorHost).Push("team/app:v2")
	w.useHosts(w.hostsFile(t, "certs.d/"+host+"/hosts.toml", "server = \"https://mirror.example\"\n[host.\"https://reg.example\"]"))
	rig.Equal(t, "the host", rig.Resolves(t, w.aliceAt(host), image, w.digest).Host, host)
	rig.Equal(t, "the host", rig.Resolves(t, w.aliceAt(host), host+"/team/app:v2", digest).Host, mirrorHost)
}

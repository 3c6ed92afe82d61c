package resolve_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/pullsecrets"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// privateMirror adds a mirror that only alice may pull from, and returns the digest of its copy of the image.
func (w *world) privateMirror(opts keychaintest.RegistryOptions) (*keychaintest.Registry, string) {
	mirror := w.Registry(mirrorHost, opts)
	mirror.AddUser("alice", password, keychaintest.CanPull)
	return mirror, mirror.Push("team/app:v1")
}

// isolateWorkloads replaces the world's chain with one that keeps the process's identities from workloads.
func (w *world) isolateWorkloads(t *testing.T) {
	w.chain = rig.Chain(t, keychain.Options{IsolateWorkloads: true}, pullsecrets.New(pullsecrets.Options{Cluster: w.cluster}))
}

func gotAlicesLogin(s *keychaintest.Server) bool {
	login := "Basic " + base64.StdEncoding.EncodeToString([]byte("alice:"+password))
	return slices.ContainsFunc(s.Requests(), func(r keychaintest.Request) bool { return r.Header.Get("Authorization") == login })
}

// keysSent returns the distinct values of the header X-Key that a server has seen.
func keysSent(s *keychaintest.Server) (keys []string) {
	for _, r := range s.Requests() {
		keys = append(keys, r.Header.Get("X-Key"))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func TestMirrorGetsItsOwnCredentials(t *testing.T) {
	for name, opts := range map[string]keychaintest.RegistryOptions{"bearer": {}, "basic": {Basic: true}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, opts)
			mirror, digest := w.privateMirror(opts)
			w.useHosts(mirroredAt(t, mirrorHost))
			rig.Resolves(t, w.aliceAt(host), image, w.digest)
			rig.Equal(t, "the mirror got the registry's login", gotAlicesLogin(mirror.Server), false)

			w.isolateWorkloads(t) // a new chain, which reads the secret again
			w.useHosts(mirroredAt(t, mirrorHost))
			rig.Resolves(t, w.aliceAt(mirrorHost), image, digest)
		})
	}
}

func TestRegistryNeverGetsAMirrorsCredentials(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	w.privateMirror(keychaintest.RegistryOptions{})
	w.useHosts(mirroredAt(t, mirrorHost))
	rig.Fails(t, w.aliceAt(mirrorHost), host+"/team/app:v2", keychain.Unauthorized, "at "+mirrorHost+": ")
	rig.Equal(t, "the registry got the mirror's login", gotAlicesLogin(w.registry.Server), false)
}

// A pull-through cache of ECR or Harbor has the upstream's name in the path, and a secret may be for that path.
func TestMirrorCredentialsFollowItsPath(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	mirror := w.Registry(mirrorHost, keychaintest.RegistryOptions{})
	mirror.AddUser("alice", password, keychaintest.CanPull)
	w.useHosts(w.hostsFile(t, "certs.d/"+host+"/hosts.toml", "[host.\"https://mirror.example/v2/cache\"]\noverride_path = true"))
	rig.Resolves(t, w.aliceAt(mirrorHost+"/cache"), image, mirror.Push("cache/team/app:v1"))
}

func TestUseRegistryCredentials(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	other := w.Registry("other.example", keychaintest.RegistryOptions{})
	_, digest := w.privateMirror(keychaintest.RegistryOptions{})
	w.useHosts(hostsInCode(t, hosts.Registry{Name: host, Mirrors: []hosts.Mirror{{URL: "other.example"}, {URL: mirrorHost, UseRegistryCredentials: true}}}))
	rig.Resolves(t, w.aliceAt(host), image, digest)
	rig.Equal(t, "the other mirror got the login", gotAlicesLogin(other.Server), false)

	// The token that alice got serves no other tenant.
	w.cluster.Annotate("b/default")
	rig.Fails(t, w.root.For(keychain.Workload{Namespace: "b"}), image, keychain.Unauthorized)
}

func TestConfiguredLogin(t *testing.T) {
	const file = `{mirrors: {"*": {endpoint: [mirror.example]}}, configs: {%q: {auth: {username: alice, password: %s}}}}`
	for _, key := range []string{mirrorHost, "*"} {
		t.Run("for "+key, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			_, digest := w.privateMirror(keychaintest.RegistryOptions{})
			cfg := w.hostsFile(t, "registries.yaml", fmt.Sprintf(file, key, password))
			w.useHosts(cfg)
			rig.Contains(t, rig.Resolves(t, w.root, image, digest).Trace.String(), "registries.yaml")
			rig.Resolves(t, w.root.For(w.with()), image, digest)

			// A tenant chooses the registry in the image's name.
			rig.Fails(t, w.root.For(w.with()), host+"/team/app:v2", keychain.Unauthorized)
			rig.Equal(t, "the registry got the login", gotAlicesLogin(w.registry.Server), false)

			w.isolateWorkloads(t)
			w.useHosts(cfg)
			rig.Resolves(t, w.root, image, digest)
			rig.Fails(t, w.root.For(w.with()), image, keychain.Unauthorized)
			rig.Resolves(t, w.root, image, digest)
		})
	}
}

func TestConfiguredLoginsStayApart(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	mirror := w.Registry(mirrorHost, keychaintest.RegistryOptions{})
	mirror.AddUser("bob", "bob-"+password, keychaintest.CanPull)
	w.useHosts(w.hostsFile(t, "registries.yaml", fmt.Sprintf(`
mirrors: {reg.example: {endpoint: [mirror.example]}}
configs:
  mirror.example: {auth: {username: bob, password: bob-%s}}
  reg.example: {auth: {username: alice, password: %[1]s}}
`, password)))
	rig.Resolves(t, w.root, image, w.digest)
	rig.Resolves(t, w.root, image, mirror.Push("team/app:v1"))
	rig.Equal(t, "the mirror got the registry's login", gotAlicesLogin(mirror.Server), false)
}

func TestConfiguredHeader(t *testing.T) {
	const key = keychaintest.SecretMark + "-key"
	start := func(t *testing.T, isolated bool) *world {
		w := newWorld(t, keychaintest.RegistryOptions{})
		if isolated {
			w.isolateWorkloads(t)
		}
		w.useHosts(w.hostsFile(t, "certs.d/_default/hosts.toml", fmt.Sprintf(`
header = {X-Key = %q}
[host."https://mirror.example"]
header = {X-Key = %[1]q}`, key)))
		return w
	}

	t.Run("goes to the mirror and its token endpoint, and not to the registry that a catch-all matched", func(t *testing.T) {
		w := start(t, false)
		mirror := w.openMirror(mirrorHost)
		rig.Resolves(t, w.aliceAt(host), image, w.digest)
		rig.Contains(t, strings.Join(seen(mirror.Server, 0), " "), "/token")
		rig.Equal(t, "keys at the mirror", keysSent(mirror.Server), []string{key})
		rig.Equal(t, "keys at the registry", keysSent(w.registry.Server), []string{""})
	})
	t.Run("follows no redirect", func(t *testing.T) {
		w := start(t, false)
		storage := w.openMirror("storage.example")
		w.serve(mirrorHost, func(rw http.ResponseWriter, r *http.Request) {
			http.Redirect(rw, r, "https://storage.example"+r.URL.Path, http.StatusTemporaryRedirect)
		})
		rig.Resolves(t, w.root, image, storage.Push("team/app:v1"))
		rig.Equal(t, "keys at the redirect's target", keysSent(storage.Server), []string{""})
	})
	t.Run("stays out of errors", func(t *testing.T) {
		w := start(t, false)
		w.serve(mirrorHost, func(rw http.ResponseWriter, r *http.Request) {
			http.Error(rw, "the key "+r.Header.Get("X-Key")+" has expired", http.StatusForbidden)
		})
		rig.Fails(t, w.root, image, keychain.Unauthorized, "has expired")
	})
	t.Run("is withheld from isolated workloads, and so is the token that it got", func(t *testing.T) {
		w := start(t, true)
		w.Serve(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Path == "/token" && r.Header.Get("X-Key") == key:
				fmt.Fprint(rw, `{"token": "good"}`)
			case r.Header.Get("Authorization") == "Bearer good":
				rw.Header().Set("Docker-Content-Digest", sha)
			default:
				rw.Header().Set("WWW-Authenticate", `Bearer realm="https://mirror.example/token"`)
				rw.WriteHeader(http.StatusUnauthorized)
			}
		}), mirrorHost)
		rig.Resolves(t, w.root, image, sha)
		rig.Fails(t, w.root.For(w.with()), image, keychain.Unauthorized)
	})
}

func TestWorkloadCannotReadAPrivateMirrorsText(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	w.serve("10.0.0.1", func(rw http.ResponseWriter, _ *http.Request) {
		http.Error(rw, "internal matters", http.StatusForbidden)
	})
	w.useHosts(mirroredAt(t, "10.0.0.1"))
	rig.Fails(t, w.root, image, keychain.Unauthorized, "internal matters")
	if e := rig.Fails(t, w.root.For(w.with()), image, keychain.Unauthorized, "403"); strings.Contains(e.Error(), "internal matters") {
		t.Fatal(e.Error())
	}
}

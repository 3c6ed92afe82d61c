package resolve_test

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"slices"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// withClientCertificate returns the settings that present a new certificate to a host.
func (w *world) withClientCertificate(address, commonName string) hosts.Registry {
	cert, key := w.ClientCertificate(commonName)
	return hosts.Registry{Name: address, CertFile: w.WriteFile("client.cert", cert), KeyFile: w.WriteFile("client.key", key)}
}

// certificatesSent returns the distinct names in the client certificates that a server has seen.
func certificatesSent(s *keychaintest.Server) (names []string) {
	for _, r := range s.Requests() {
		names = append(names, r.ClientCertificate)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func TestTrustIsForOneHost(t *testing.T) {
	for name, settings := range map[string]func(*world) hosts.Registry{
		"a CA":            func(w *world) hosts.Registry { return hosts.Registry{Name: mirrorHost, CA: w.CA()} },
		"no verification": func(*world) hosts.Registry { return hosts.Registry{Name: mirrorHost, InsecureSkipVerify: true} },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			digest := w.openMirror(mirrorHost).Push("team/app:v1")
			distrustful := w.Transport().Clone()
			distrustful.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
			r := resolve.New(w.chain, resolve.Options{Transport: distrustful, Hosts: hostsInCode(t, settings(w))})

			rig.Resolves(t, r, mirrorHost+"/team/app:v1", digest)
			rig.Fails(t, r, image, keychain.TLSFailure)
		})
	}
}

func TestClientCertificate(t *testing.T) {
	const mirrored = mirrorHost + "/team/app:v1"

	t.Run("goes to its own host alone", func(t *testing.T) {
		w := newWorld(t, keychaintest.RegistryOptions{})
		mirror := w.openMirror(mirrorHost)
		mirror.RequireClientCertificate()
		w.useHosts(hostsInCode(t, hosts.Registry{Name: host, Mirrors: []hosts.Mirror{{URL: mirrorHost}}}, w.withClientCertificate(mirrorHost, "node")))
		rig.Resolves(t, w.aliceAt(host), image, w.digest)
		rig.Equal(t, "certificates at the mirror", certificatesSent(mirror.Server), []string{"node"})
		rig.Equal(t, "certificates at the registry", certificatesSent(w.registry.Server), []string{""})
	})
	t.Run("follows no redirect", func(t *testing.T) {
		w := newWorld(t, keychaintest.RegistryOptions{})
		storage := w.openMirror("storage.example")
		w.serve(mirrorHost, func(rw http.ResponseWriter, r *http.Request) {
			http.Redirect(rw, r, "https://storage.example"+r.URL.Path, http.StatusTemporaryRedirect)
		}).RequireClientCertificate()
		w.useHosts(hostsInCode(t, w.withClientCertificate(mirrorHost, "node")))
		rig.Resolves(t, w.root, mirrored, storage.Push("team/app:v1"))
		rig.Equal(t, "certificates at the redirect's target", certificatesSent(storage.Server), []string{""})
	})
	t.Run("is withheld from isolated workloads, and so is the connection that it opened", func(t *testing.T) {
		w := newWorld(t, keychaintest.RegistryOptions{})
		mirror := w.openMirror(mirrorHost)
		mirror.RequireClientCertificate()
		digest := mirror.Push("team/app:v1")
		w.isolateWorkloads(t)
		w.useHosts(hostsInCode(t, w.withClientCertificate(mirrorHost, "node")))
		rig.Resolves(t, w.root, mirrored, digest)
		rig.Fails(t, w.root.For(w.with()), mirrored, keychain.TLSFailure, "client certificate")
		rig.Resolves(t, w.root, mirrored, digest)
	})
}

func TestTLSSettingsNeedATransportThatCanBeCloned(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	digest := w.openMirror(mirrorHost).Push("team/app:v1")
	opaque := struct{ http.RoundTripper }{w.Transport()}
	r := resolve.New(w.chain, resolve.Options{Transport: opaque, Hosts: hostsInCode(t, hosts.Registry{Name: host, CA: w.CA()})})
	rig.Fails(t, r, image, keychain.InvalidConfig, "Options.Wrap")
	rig.Equal(t, "requests to the registry", w.registry.Count(), 0)
	rig.Resolves(t, r, mirrorHost+"/team/app:v1", digest)
}

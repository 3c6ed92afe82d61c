package resolve_test

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

func TestWrapSeesEachRequestAsItGoesOut(t *testing.T) {
	for name, call := range map[string]func(*testing.T, *resolve.Resolver){
		"Digest": func(t *testing.T, r *resolve.Resolver) { rig.Resolves(t, r, image, memhttp.Digest) },
		"Transport": func(t *testing.T, r *resolve.Resolver) {
			_, err := remote.Head(ref, through(r))
			rig.NoError(t, err)
		},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			s.redirectManifests("https://cdn.example")
			s.Prepend(memhttp.Once(`/token`, memhttp.Respond(503, "")))
			var wrapped []string
			call(t, s.resolverWith(resolve.Options{Wrap: func(next http.RoundTripper) http.RoundTripper {
				return netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
					wrapped = append(wrapped, req.URL.Scheme+" "+memhttp.Summary(req))
					return next.RoundTrip(req)
				})
			}}, goodLogin))
			rig.Equal(t, "what Wrap saw", wrapped, []string{
				"https HEAD reg.example/v2/team/app/manifests/v1 none",
				"https GET reg.example/token basic:good",
				"https GET reg.example/token basic:good",
				"https HEAD reg.example/v2/team/app/manifests/v1 bearer:good",
				"https HEAD cdn.example/storage none",
			})
			rig.Equal(t, "requests sent", len(s.Take()), len(wrapped))
		})
	}
}

func TestRegistriesWithTheSameAuthoritiesShareOnePool(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	var registries []hosts.Registry
	for i := range 20 {
		registries = append(registries, hosts.Registry{Name: fmt.Sprint("r", i, ".example"), CA: w.CA()})
	}
	pools := map[*x509.CertPool]bool{}
	resolver := resolve.New(w.chain, resolve.Options{Transport: w.Transport(), Hosts: hostsInCode(t, registries...), Wrap: func(next http.RoundTripper) http.RoundTripper {
		pools[next.(*http.Transport).TLSClientConfig.RootCAs] = true
		return next
	}})
	for _, registry := range registries {
		rig.Fails(t, resolver, registry.Name+"/app", keychain.RegistryUnavailable, "connection refused")
	}
	rig.Equal(t, "pools, with that of the transport itself", len(pools), 2)
}

package resolve_test

import (
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// What one lookup has learnt must not reach a lookup that differs in its upstream registry or its password.
func TestWhatIsSharedKeepsLookupsApart(t *testing.T) {
	cacheOfBoth := func(t *testing.T) resolve.Options {
		return resolve.Options{Hosts: hostsInCode(t, hosts.Registry{Name: "*.example", Mirrors: []hosts.Mirror{{URL: "cache.example"}}})}
	}
	byUpstream := func(a, b memhttp.Responder) memhttp.Rule {
		return memhttp.On(`cache.example/v2/`, func(req *http.Request) (*http.Response, error) {
			if req.URL.Query().Get("ns") == "a.example" {
				return a(req)
			}
			return b(req)
		})
	}
	other := memhttp.Respond(http.StatusOK, "", "Docker-Content-Digest", sha)

	simulate(t, "two upstreams of one mirror share no request", func(t *testing.T, s *simulation) {
		s.Prepend(byUpstream(memhttp.After(100*time.Millisecond, memhttp.Manifest), memhttp.After(100*time.Millisecond, other)))
		resolver := s.resolverWith(cacheOfBoth(t))
		var pods sync.WaitGroup
		for range 10 {
			for image, want := range map[string]string{"a.example/app:v1": memhttp.Digest, "b.example/app:v1": sha} {
				pods.Go(func() {
					if got, err := resolver.Digest(t.Context(), image); err != nil || got.Digest != want {
						t.Errorf("%s got %s, %v", image, got.Digest, err)
					}
				})
			}
		}
		pods.Wait()
	})
	simulate(t, "a mirror that hangs for one upstream still serves another", func(t *testing.T, s *simulation) {
		s.Prepend(byUpstream(memhttp.Hang, other))
		resolver := s.resolverWith(cacheOfBoth(t), goodLogin)
		rig.Resolves(t, resolver, "a.example/app:v1", memhttp.Digest)
		rig.Resolves(t, resolver, "b.example/app:v1", sha)
	})
	simulate(t, "a guess at a password does not pause its user", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.Once(`/token basic:good`, memhttp.Respond(http.StatusTooManyRequests, "", "Retry-After", "50")))
		root := resolve.New(s.chain, resolve.Options{Transport: s.Transport})
		rig.Fails(t, root.For(s.workload("a", authn.AuthConfig{Username: "good", Password: "a guess"})), image, keychain.RateLimited)
		rig.Resolves(t, root.For(s.workload("b", goodLogin)), image, memhttp.Digest)
	})
}

package resolve_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/resolve"
)

// rotateRefreshTokens makes the token endpoint take each of r0, r1 and so on once,
// and give the next after a delay. It counts the refresh tokens that it refuses.
func (s *simulation) rotateRefreshTokens(delay time.Duration) (refused *atomic.Int32) {
	var current atomic.Int32
	refused = new(atomic.Int32)
	s.Prepend(memhttp.On(`/token refresh:`, func(req *http.Request) (*http.Response, error) {
		n := current.Load()
		if req.PostForm.Get("refresh_token") != fmt.Sprint("r", n) || !current.CompareAndSwap(n, n+1) {
			refused.Add(1)
			return memhttp.Respond(400, `{"error":"invalid_grant"}`)(req)
		}
		return memhttp.After(delay, memhttp.Token("good", "refresh_token", fmt.Sprint("r", n+1)))(req)
	}))
	return refused
}

func TestRefreshTokenThatServesOnce(t *testing.T) {
	first := authn.AuthConfig{IdentityToken: "r0"}
	// Each lookup has a repository of its own, and so needs a token of its own.
	lookUpAtOnce := func(t *testing.T, resolvers []*resolve.Resolver, each int) {
		var lookups sync.WaitGroup
		for i := range each * len(resolvers) {
			lookups.Go(func() {
				if _, err := resolvers[i%len(resolvers)].Digest(t.Context(), fmt.Sprintf("%s/app%d:v1", host, i)); err != nil {
					t.Error(err)
				}
			})
		}
		lookups.Wait()
	}

	simulate(t, "one lookup after another", func(t *testing.T, s *simulation) {
		refused, resolver := s.rotateRefreshTokens(0), s.resolver(first)
		for range 3 {
			rig.Resolves(t, resolver, image, memhttp.Digest)
			time.Sleep(time.Hour)
		}
		rig.Equal(t, "refresh tokens used twice", refused.Load(), 0)
	})
	simulate(t, "concurrent lookups of two workloads that share it", func(t *testing.T, s *simulation) {
		refused, resolver := s.rotateRefreshTokens(200*time.Millisecond), s.resolver(first)
		lookUpAtOnce(t, []*resolve.Resolver{resolver, resolver.For(s.workload("b", first))}, 20)
		rig.Equal(t, "refresh tokens used twice", refused.Load(), 0)
	})
	simulate(t, "concurrent lookups at a slow token endpoint", func(t *testing.T, s *simulation) {
		s.rotateRefreshTokens(4 * time.Second)
		lookUpAtOnce(t, []*resolve.Resolver{s.resolver(first)}, 4)
	})
	simulate(t, "a request that never arrives holds up no other", func(t *testing.T, s *simulation) {
		s.rotateRefreshTokens(0)
		s.Prepend(memhttp.Once(`/token refresh:`, memhttp.Hang))
		resolver := s.resolver(first)
		go resolver.DigestAll(rig.Within(t, time.Hour), []string{host + "/stuck:v1"})
		time.Sleep(time.Second)
		lookUpAtOnce(t, []*resolve.Resolver{resolver}, 4)
	})
}

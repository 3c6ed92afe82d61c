package resolve_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
)

func TestLookupAfterAPushSeesIt(t *testing.T) {
	for before, answer := range map[string]memhttp.Responder{
		"an older digest": memhttp.Respond(http.StatusOK, "", "Docker-Content-Digest", sha),
		"a redirect":      memhttp.Redirect("https://cdn.example/old"),
		"no such tag":     memhttp.Error(http.StatusNotFound, "MANIFEST_UNKNOWN", ""),
		"no access":       memhttp.Error(http.StatusForbidden, "DENIED", "no such repository"),
	} {
		// The push comes at each stage of the earlier lookup, and once on the same tick of the clock.
		for wait := time.Duration(0); wait < 500*time.Millisecond; wait += 50 * time.Millisecond {
			simulate(t, fmt.Sprint(before, " ", wait), func(t *testing.T, s *simulation) {
				var pushed atomic.Bool
				s.Prepend(
					memhttp.On(`cdn.example`, memhttp.After(100*time.Millisecond, memhttp.Respond(http.StatusOK, "", "Docker-Content-Digest", sha))),
					memhttp.On(goodManifest, func(req *http.Request) (*http.Response, error) {
						if pushed.Load() {
							return memhttp.After(200*time.Millisecond, memhttp.Manifest)(req)
						}
						return memhttp.After(200*time.Millisecond, answer)(req)
					}))
				resolver := s.resolver(goodLogin)
				var earlier sync.WaitGroup
				defer earlier.Wait()
				earlier.Go(func() { _, _ = resolver.Digest(t.Context(), image) })
				time.Sleep(wait)
				synctest.Wait()
				pushed.Store(true)
				rig.Resolves(t, resolver, image, memhttp.Digest)
			})
		}
	}
}

func TestRolloutCostsAHandfulOfRequests(t *testing.T) {
	simulate(t, "200 pods within 200 ms", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(goodManifest, memhttp.After(50*time.Millisecond, memhttp.Manifest)))
		resolver := s.resolver(goodLogin)
		var pods sync.WaitGroup
		for range 200 {
			pods.Go(func() {
				if _, err := resolver.Digest(t.Context(), image); err != nil {
					t.Error(err)
				}
			})
			time.Sleep(time.Millisecond)
		}
		pods.Wait()
		if requests := s.Take(); len(requests) > 7 { // the challenge, the token, and one for each round trip
			t.Errorf("the requests were %q", requests)
		}
	})
}

func TestNoCallerLosesAnothersToken(t *testing.T) {
	tokenRequests := func(s *simulation) int { return strings.Count(strings.Join(s.Take(), "\n"), "/token ") }
	slow := memhttp.On(`/token `, memhttp.After(600*time.Millisecond, memhttp.Token("good")))
	hurry := func(t *testing.T, r *resolve.Resolver, image string) {
		t.Helper()
		_, err := r.Digest(rig.Within(t, 200*time.Millisecond), image)
		rig.Error(t, err, keychain.RegistryUnavailable, "token endpoint: no answer in time")
	}
	simulate(t, "by a deadline beside a patient lookup", func(t *testing.T, s *simulation) {
		s.Prepend(slow)
		resolver := s.resolver(goodLogin)
		go func() { _, _ = resolver.Digest(t.Context(), image) }()
		time.Sleep(100 * time.Millisecond)
		hurry(t, resolver, host+"/team/app:v2")
		time.Sleep(time.Second)
		rig.Resolves(t, resolver, image, memhttp.Digest)
		rig.Equal(t, "token requests", tokenRequests(s), 1)
	})
	simulate(t, "where every lookup is too hurried for the token", func(t *testing.T, s *simulation) {
		s.Prepend(slow)
		resolver := s.resolver(goodLogin)
		hurry(t, resolver, image)
		hurry(t, resolver, image)
		time.Sleep(time.Second)
		_, err := resolver.Digest(rig.Within(t, 200*time.Millisecond), image)
		rig.NoError(t, err)
		rig.Equal(t, "token requests", tokenRequests(s), 1)
	})
	simulate(t, "by giving up early on an outage", func(t *testing.T, s *simulation) {
		end := time.Now().Add(2 * time.Second)
		s.Prepend(memhttp.On(`/token `, func(req *http.Request) (*http.Response, error) {
			if time.Now().Before(end) {
				return memhttp.Respond(http.StatusServiceUnavailable, "")(req)
			}
			return memhttp.Token("good")(req)
		}))
		resolver := s.resolver(goodLogin)
		go func() { _, _ = resolver.Digest(rig.Within(t, time.Second), host+"/team/app:v2") }()
		synctest.Wait()
		rig.Resolves(t, resolver, image, memhttp.Digest)
	})

	first := authn.AuthConfig{IdentityToken: "r0"}
	simulate(t, "by leaving while a refresh token is exchanged", func(t *testing.T, s *simulation) {
		refused, resolver := s.rotateRefreshTokens(600*time.Millisecond), s.resolver(first)
		hurry(t, resolver, image)
		rig.Resolves(t, resolver, host+"/team/other:v1", memhttp.Digest)
		rig.Equal(t, "refresh tokens used twice", refused.Load(), 0)
	})
	simulate(t, "by dropping its resolver", func(t *testing.T, s *simulation) {
		s.rotateRefreshTokens(0)
		for range 3 {
			rig.Resolves(t, s.resolver(first), image, memhttp.Digest)
		}
	})
	simulate(t, "and a transport that panics fails only its lookups", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`/token `, func(*http.Request) (*http.Response, error) { panic("boom") }))
		rig.Fails(t, s.resolver(goodLogin), image, keychain.RegistryUnavailable, "boom")
	})
}

func TestBrokenContentIsNotTransient(t *testing.T) {
	for problem, body := range map[string]string{
		"an index that is cut short":   `{"schemaVersion": 2, "manifests": [`,
		"an index of the wrong shape":  `{"schemaVersion": 2, "manifests": 7}`,
		"a manifest that is too large": `{"schemaVersion": 2}` + strings.Repeat(" ", 4<<20),
		"a config that is not JSON": fmt.Sprintf(`{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json", "config":
			{"mediaType": "application/vnd.oci.image.config.v1+json", "size": 1, "data": "ew==", "digest": "sha256:%x"}}`, sha256.Sum256([]byte("{"))),
	} {
		simulate(t, problem, func(t *testing.T, s *simulation) {
			sum := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(body)))
			s.Prepend(memhttp.On(goodManifest, memhttp.Respond(http.StatusOK, body, "Content-Type", ociIndex, "Docker-Content-Digest", sum)))
			for _, image := range []string{image, host + "/team/app@" + sum} {
				_, err := s.resolver(goodLogin).Check(t.Context(), image, resolve.CheckOptions{})
				rig.Error(t, err, keychain.InvalidImage, "push the image again")
				rig.Equal(t, "transient", keychain.Transient(err), false)
			}
		})
	}
}

func TestNoCallerSuffersForAnothersRequest(t *testing.T) {
	within := func(t *testing.T, r *resolve.Resolver, tag string, d time.Duration) error {
		_, err := r.Digest(rig.Within(t, d), host+"/team/app:"+tag)
		return err
	}
	simulate(t, "for a token, which is stuck", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.Once(`/token `, memhttp.Hang))
		resolver := s.resolver(goodLogin)
		rig.Error(t, within(t, resolver, "a", 200*time.Millisecond), keychain.RegistryUnavailable)
		rig.NoError(t, within(t, resolver, "b", time.Second))
	})
	simulate(t, "for a token, which is stuck, though no caller has the time to wait", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.Once(`/token `, memhttp.Hang))
		resolver := s.resolver(goodLogin)
		rig.Error(t, within(t, resolver, "a", 200*time.Millisecond), keychain.RegistryUnavailable)
		time.Sleep(3 * time.Second)
		rig.NoError(t, within(t, resolver, "b", 200*time.Millisecond))
	})
	simulate(t, "for a token, which had no time for a retry", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.Once(`/token `, memhttp.After(300*time.Millisecond, memhttp.Respond(503, ""))), memhttp.On(` bearer:anonymous$`, memhttp.Manifest))
		resolver := s.resolver()
		go func() { _ = within(t, resolver, "a", 200*time.Millisecond) }()
		time.Sleep(100 * time.Millisecond)
		rig.NoError(t, within(t, resolver, "b", 3*time.Second))
	})
	simulate(t, "for a manifest, which is stuck", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.Once(goodManifest, memhttp.Hang), memhttp.Once(goodManifest, memhttp.Hang))
		resolver := s.resolver(goodLogin)
		var failed atomic.Int32
		var pods sync.WaitGroup
		for range 20 {
			pods.Go(func() {
				if within(t, resolver, "v1", 10*time.Second) != nil {
					failed.Add(1)
				}
			})
		}
		pods.Wait()
		rig.Equal(t, "lookups that failed, one for each stuck request", failed.Load(), 2)
	})
	simulate(t, "for a manifest, which is slow", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(goodManifest, memhttp.After(800*time.Millisecond, memhttp.Manifest)))
		resolver := s.resolver(goodLogin)
		for range 2 {
			go func() { _ = within(t, resolver, "v1", time.Minute) }()
			synctest.Wait()
		}
		rig.NoError(t, within(t, resolver, "v1", time.Second))
	})
}

func TestTokenRequestsOutliveTheirCallersWithinLimits(t *testing.T) {
	simulate(t, "8 of a namespace's, for 30 s", func(t *testing.T, s *simulation) {
		var open atomic.Int32
		s.Prepend(memhttp.On(`/token `, func(req *http.Request) (*http.Response, error) {
			open.Add(1)
			defer open.Add(-1)
			return memhttp.Hang(req)
		}))
		resolver := s.resolver(goodLogin)
		for i := range 20 {
			ctx, cancel := context.WithCancel(rig.Within(t, time.Hour))
			time.AfterFunc(100*time.Millisecond, cancel)
			_, err := resolver.Digest(ctx, fmt.Sprint(host, "/team/app-", i))
			rig.Error(t, err, keychain.Canceled)
		}
		synctest.Wait()
		rig.Equal(t, "requests that go on", open.Load(), 8)
		time.Sleep(31 * time.Second)
		rig.Equal(t, "requests that go on later", open.Load(), 0)
	})
}

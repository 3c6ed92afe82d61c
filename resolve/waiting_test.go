package resolve_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
)

// A timedLookup begins at a time, and has a time limit.
type timedLookup struct {
	repository string
	at, limit  time.Duration
	mayFail    bool
}

func runLookups(t *testing.T, r *resolve.Resolver, lookups ...timedLookup) {
	var all sync.WaitGroup
	for _, l := range lookups {
		all.Go(func() {
			time.Sleep(l.at)
			if _, err := r.Digest(rig.Within(t, l.limit), host+"/"+l.repository); err != nil && !l.mayFail {
				t.Errorf("%+v: %v", l, err)
			}
		})
	}
	all.Wait()
}

func TestWaitingForAnotherCostsNoLookupItsResult(t *testing.T) {
	const ms, long = time.Millisecond, 30 * time.Second
	rotating := authn.AuthConfig{IdentityToken: "r0"}

	simulate(t, "refresh tokens stay in turn after a slow request", func(t *testing.T, s *simulation) {
		refused := s.rotateRefreshTokens(400 * ms)
		s.Prepend(memhttp.Once(`/token refresh:`, memhttp.After(3500*ms, memhttp.Respond(http.StatusNotFound, ""))))
		lookups := []timedLookup{{"slow", 0, long, true}, {"late", 3700 * ms, long, false}}
		for i := range 4 {
			lookups = append(lookups, timedLookup{fmt.Sprint("app-", i), 10 * ms, long, false})
		}
		runLookups(t, s.resolver(rotating), lookups...)
		rig.Equal(t, "refresh tokens used twice", refused.Load(), 0)
	})
	simulate(t, "a refresh that hangs holds up the others once", func(t *testing.T, s *simulation) {
		s.rotateRefreshTokens(400 * ms)
		s.Prepend(memhttp.Once(`/token refresh:`, memhttp.Hang))
		runLookups(t, s.resolver(rotating), timedLookup{"hangs", 0, time.Second, true}, timedLookup{"app", 10 * time.Second, time.Second, false})
	})
	simulate(t, "a refresh is not lost among many abandoned lookups", func(t *testing.T, s *simulation) {
		refused := s.rotateRefreshTokens(600 * ms)
		lookups := []timedLookup{{"in-flight", 0, 300 * ms, true}, {"later", 20 * time.Second, long, false}}
		for i := range 20 {
			lookups = append(lookups, timedLookup{fmt.Sprint("app-", i), 10 * ms, 100 * ms, true})
		}
		runLookups(t, s.resolver(rotating), lookups...)
		rig.Equal(t, "refresh tokens used twice", refused.Load(), 0)
	})
	simulate(t, "a host's first request hangs", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`/hangs/`, memhttp.Hang))
		runLookups(t, s.resolver(goodLogin), timedLookup{"hangs", 0, 5 * time.Second, true}, timedLookup{"app", 10 * ms, 900 * ms, false})
	})

	simulate(t, "a shared request hangs, and fails only the lookup that has sent it", func(t *testing.T, s *simulation) {
		resolver := s.resolver(goodLogin)
		s.Prepend(memhttp.On(goodManifest, memhttp.After(50*ms, memhttp.Manifest)))
		rig.Resolves(t, resolver, image, memhttp.Digest)
		s.Prepend(memhttp.Once(`HEAD`, memhttp.After(50*ms, memhttp.Manifest)), memhttp.Once(`HEAD`, memhttp.Hang))
		var lookups crowd
		for range 3 {
			lookups.start(resolver, image, 2*time.Second)
			time.Sleep(10 * ms)
		}
		failures, _ := lookups.wait(time.Time{})
		rig.Equal(t, "failures", len(failures), 1)
	})

	// In each of these a first lookup is in flight, and two more share the next request.
	for name, tt := range map[string]struct {
		batch            memhttp.Responder
		leader, follower time.Duration
	}{
		"a Retry-After fits only the follower's time": {memhttp.Respond(http.StatusTooManyRequests, "", "Retry-After", "8"), 5 * time.Second, long},
		"the batch's request is slow":                 {memhttp.After(1500*ms, memhttp.Manifest), 1900 * ms, 2 * time.Second},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			resolver := s.resolver(goodLogin)
			rig.Resolves(t, resolver, host+"/app", memhttp.Digest)
			s.Prepend(memhttp.Once(`HEAD`, memhttp.After(400*ms, memhttp.Manifest)), memhttp.Once(`HEAD`, tt.batch), memhttp.On(`HEAD`, memhttp.After(800*ms, memhttp.Manifest)))
			runLookups(t, resolver, timedLookup{"app", 0, long, false}, timedLookup{"app", 10 * ms, tt.leader, true}, timedLookup{"app", 20 * ms, tt.follower, false})
		})
	}
}

func TestSharedResponseIsEachLookupsOwn(t *testing.T) {
	simulate(t, "for the race detector to judge", func(t *testing.T, s *simulation) {
		s.Prepend(
			memhttp.On(`10\.0\.0\.1/`, memhttp.After(10*time.Millisecond, memhttp.Redirect("https://10.0.0.2/x"))),
			memhttp.On(`10\.0\.0\.2/`, memhttp.Respond(http.StatusNoContent, "", "Content-Length", "0")))
		resolver := s.resolver()
		var pods sync.WaitGroup
		for range 30 {
			pods.Go(func() {
				if _, err := resolver.Digest(t.Context(), "10.0.0.1/app"); keychain.ReasonOf(err) != keychain.RegistryUnavailable {
					t.Errorf("got %v", err)
				}
			})
		}
		pods.Wait()
	})
}

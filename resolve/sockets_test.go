package resolve_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
)

// A wired is a simulation whose requests travel on connections.
type wired struct {
	*simulation
	*memhttp.Wire
	resolver *resolve.Resolver
	sent     atomic.Int64 // requests, with those whose connection was refused
}

// overBothProtocols runs a subtest by HTTP/1.1 and by HTTP/2.
func overBothProtocols(t *testing.T, name string, test func(*testing.T, *wired)) {
	t.Helper()
	overWire(t, name+", HTTP 1.1", false, test)
	overWire(t, name+", HTTP 2", true, test)
}

func overWire(t *testing.T, name string, http2 bool, test func(*testing.T, *wired)) {
	t.Helper()
	simulate(t, name, func(t *testing.T, s *simulation) {
		w := &wired{simulation: s, Wire: memhttp.NewWire(t, s.Transport, roundTrip, http2)}
		w.resolver = w.as(goodLogin)
		test(t, w)
	})
}

func (w *wired) as(login authn.AuthConfig) *resolve.Resolver {
	count := func(next http.RoundTripper) http.RoundTripper {
		return netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			w.sent.Add(1)
			return next.RoundTrip(req)
		})
	}
	return resolve.New(w.chain, resolve.Options{Transport: w.Wire.Transport, Wrap: count}).For(w.workload("a", login))
}

func TestBurstAtTwentyConnections(t *testing.T) {
	// Each connection takes two round trips to open, and the first gets the challenge before the others begin.
	// HTTP/2 could send all at once, but the window takes four round trips to open, and 250 streams fill a connection.
	for http2, least := range map[bool]time.Duration{false: (3 + 2 + 50) * roundTrip, true: (3 + 4 + 2 + 2) * roundTrip} {
		overWire(t, fmt.Sprint("HTTP 2 is ", http2), http2, func(t *testing.T, w *wired) {
			w.MaxConnections.Store(20)
			burst(t, []*resolve.Resolver{w.resolver}, least)
			atMost(t, "requests, with the connections that were refused", len(w.Take())+int(w.Refused.Load()), 1501)
		})
	}
}

func TestRolloutOpensOneConnectionToEachHost(t *testing.T) {
	overWire(t, "5,000 pods, 500 images and 40 hosts", true, func(t *testing.T, w *wired) {
		for _, round := range []struct {
			name            string
			least, requests int64
		}{{"cold", 5, 1040}, {"after idling", 4, 1000}} {
			var pods crowd
			for i := range 5000 {
				pods.start(w.resolver, fmt.Sprint("reg", i%500%40, ".example/app-", i%500), 30*time.Second)
			}
			pods.succeeds(t, time.Time{}, time.Duration(round.least)*roundTrip)
			atMost(t, "requests, "+round.name, w.sent.Swap(0), round.requests*11/10)
			rig.Equal(t, "connections, "+round.name, w.Dials.Swap(0), 40)
			time.Sleep(time.Hour)
		}
	})
}

func TestDeadConnectionsAreLeft(t *testing.T) {
	for name, breakThem := range map[string]func(*memhttp.Wire){"silent": (*memhttp.Wire).Silence, "503 from an old address": (*memhttp.Wire).Fail} {
		// warmUp leaves several connections open, and breaks them.
		warmUp := func(t *testing.T, w *wired) {
			var lookups crowd
			for i := range 16 {
				lookups.start(w.resolver, app(i), 10*time.Second)
			}
			lookups.succeeds(t, time.Time{}, time.Second)
			breakThem(w.Wire)
			w.Dials.Store(0)
		}
		overBothProtocols(t, name+", under load", func(t *testing.T, w *wired) {
			warmUp(t, w)
			var lookups crowd
			for i := range 300 {
				lookups.start(w.resolver, app(i%40), 10*time.Second)
				time.Sleep(100 * time.Millisecond)
			}
			lookups.succeeds(t, time.Time{}, 5*time.Second)
			lookups.succeeds(t, time.Now().Add(-20*time.Second), 2*roundTrip)
			atMost(t, "new connections", w.Dials.Load(), 16)
		})
		overBothProtocols(t, name+", for a lookup alone", func(t *testing.T, w *wired) {
			warmUp(t, w)
			var lookup crowd
			lookup.start(w.resolver, app(100), 10*time.Second)
			lookup.succeeds(t, time.Time{}, 5*time.Second)
		})
		overBothProtocols(t, name+", for lookups that all have little time", func(t *testing.T, w *wired) {
			warmUp(t, w)
			var lookups crowd
			for range 20 {
				lookups.start(w.resolver, app(0), 400*time.Millisecond)
				time.Sleep(500 * time.Millisecond)
			}
			lookups.succeeds(t, time.Now().Add(-7*time.Second), 4*roundTrip)
		})
	}
	overBothProtocols(t, "silent, for a refresh token that can be used once", func(t *testing.T, w *wired) {
		usedTwice, resolver := w.rotateRefreshTokens(0), w.as(authn.AuthConfig{IdentityToken: "r0"})
		rig.Resolves(t, resolver, app(0), memhttp.Digest)
		w.Silence()
		time.Sleep(10 * time.Second)
		var lookup crowd
		lookup.start(resolver, app(1), 10*time.Second)
		lookup.succeeds(t, time.Time{}, 3*time.Second)
		rig.Equal(t, "refresh tokens used twice", usedTwice.Load(), 0)
	})
}

func TestSlowServerIsNoDeadConnection(t *testing.T) {
	overBothProtocols(t, "so it gets one copy at a time", func(t *testing.T, w *wired) {
		var lookups crowd
		for range 2 {
			for i := range 10 {
				lookups.start(w.resolver, app(i), 10*time.Second)
			}
			lookups.succeeds(t, time.Time{}, 4*time.Second)
			w.Prepend(memhttp.On(goodManifest, memhttp.After(3*time.Second, memhttp.Manifest)))
		}
		atMost(t, "requests, of which 31 are needed and 41 would copy each", w.sent.Load(), 38)
	})
	overBothProtocols(t, "and no refresh token twice", func(t *testing.T, w *wired) {
		usedTwice, resolver := w.rotateRefreshTokens(2500*time.Millisecond), w.as(authn.AuthConfig{IdentityToken: "r0"})
		for i := range 3 {
			rig.Resolves(t, resolver, app(i), memhttp.Digest)
		}
		rig.Equal(t, "refresh tokens used twice", usedTwice.Load(), 0)
	})
	overBothProtocols(t, "and Close releases the connections of the copies", func(t *testing.T, w *wired) {
		w.Prepend(memhttp.On(goodManifest, memhttp.After(2500*time.Millisecond, memhttp.Manifest)))
		for i := range 20 {
			rig.Resolves(t, w.resolver, app(i), memhttp.Digest)
		}
		time.Sleep(time.Second)
		rig.NoError(t, w.chain.Close())
		w.Wire.Transport.CloseIdleConnections()
		time.Sleep(time.Second)
		rig.Equal(t, "open connections", w.Open(), 0)
	})
}

func TestConnectionsThatAreLeftUseUpNoLimit(t *testing.T) {
	overWire(t, "after one repository's 500", false, func(t *testing.T, w *wired) {
		w.MaxConnections.Store(16)
		w.Prepend(memhttp.On(`/broken/`, memhttp.Respond(http.StatusInternalServerError, "")))
		for range 2 {
			var lookups crowd
			for i := range 100 {
				lookups.start(w.resolver, app(i), 10*time.Second)
			}
			lookups.succeeds(t, time.Time{}, 5*time.Second)
			rig.Fails(t, w.resolver, host+"/broken:v1", keychain.RegistryUnavailable)
		}
	})
}

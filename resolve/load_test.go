package resolve_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/time/rate"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
)

// All times in these tests are on the fake clock.
const roundTrip = 50 * time.Millisecond

func app(i int) string { return fmt.Sprint(host, "/team/app-", i, ":v1") }

// A crowd runs lookups side by side, and keeps what became of each.
type crowd struct {
	running sync.WaitGroup
	mu      sync.Mutex // guards ended
	ended   []ending
}

type ending struct {
	began time.Time
	took  time.Duration
	err   error
}

func (c *crowd) start(r *resolve.Resolver, image string, limit time.Duration) {
	c.running.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		began := time.Now()
		_, err := r.Digest(ctx, image)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.ended = append(c.ended, ending{began, time.Since(began), err})
	})
}

// wait returns the errors and the longest time of the lookups that began at since, or later.
func (c *crowd) wait(since time.Time) (failures []error, longest time.Duration) {
	c.running.Wait()
	for _, e := range c.ended {
		if e.began.Before(since) {
			continue
		}
		longest = max(longest, e.took)
		if e.err != nil {
			failures = append(failures, e.err)
		}
	}
	return failures, longest
}

// succeeds fails the test if a lookup that began at since or later has failed, or has taken longer than limit.
func (c *crowd) succeeds(t *testing.T, since time.Time, limit time.Duration) {
	t.Helper()
	failures, longest := c.wait(since)
	if len(failures) > 0 {
		t.Errorf("%d lookups have failed, such as: %v", len(failures), failures[0])
	}
	atMost(t, "the longest lookup", longest, limit)
}

func atMost[N int | int64 | time.Duration](t *testing.T, what string, got, limit N) {
	t.Helper()
	if got > limit {
		t.Errorf("%s: %v, want %v at most", what, got, limit)
	} else {
		t.Logf("%s: %v, of %v at most", what, got, limit)
	}
}

// A gate is in front of a simulation's registries, half a round trip away. It counts the
// requests for each host, and answers those for which turnAway gives a status.
type gate struct {
	s        *simulation
	inFlight atomic.Int64
	mu       sync.Mutex // guards the fields below
	turnAway func(*http.Request) int
	requests map[string]int
}

func (s *simulation) gate(turnAway func(*http.Request) int) *gate {
	return &gate{s: s, turnAway: turnAway, requests: map[string]int{}}
}

// refused, in place of a status, refuses the connection.
const refused = -1

func (g *gate) RoundTrip(req *http.Request) (*http.Response, error) {
	g.mu.Lock()
	g.requests[req.URL.Host]++
	status := g.turnAway(req)
	if status == 0 {
		g.inFlight.Add(1)
		defer g.inFlight.Add(-1)
	}
	g.mu.Unlock()
	return memhttp.After(roundTrip, func(req *http.Request) (*http.Response, error) {
		switch status {
		case 0:
			return g.s.RoundTrip(req)
		case refused:
			return memhttp.New().RoundTrip(req)
		}
		return memhttp.New(memhttp.On(``, memhttp.Respond(status, ""))).RoundTrip(req)
	})(req)
}

func (g *gate) set(turnAway func(*http.Request) int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.turnAway, g.requests = turnAway, map[string]int{}
}

func (g *gate) count(host string) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.requests[host]
}

func always(status int) func(*http.Request) int { return func(*http.Request) int { return status } }

// perSecond answers 429 to all that a token bucket has no room for.
func perSecond(requests rate.Limit, burst int) func(*http.Request) int {
	bucket := rate.NewLimiter(requests, burst)
	return func(*http.Request) int { return map[bool]int{false: http.StatusTooManyRequests}[bucket.Allow()] }
}

// tenants returns a view for each of so many namespaces, all with the good login.
func (s *simulation) tenants(n int, opts resolve.Options) (views []*resolve.Resolver) {
	root := resolve.New(s.chain, opts)
	for i := range n {
		views = append(views, root.For(s.workload(fmt.Sprint("team-", i), goodLogin)))
	}
	return views
}

func TestOutageIsNotMultiplied(t *testing.T) {
	for name, tt := range map[string]struct {
		status, namespaces int
		cold, mirror       bool
	}{
		"503": {503, 1, false, false}, "429": {429, 1, false, false}, "refused connections": {refused, 1, false, false},
		"500, from the start": {500, 1, true, false}, "503, at a mirror too": {503, 1, false, true}, "429, for 300 namespaces": {429, 300, false, false},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			g := s.gate(always(0))
			opts := resolve.Options{Transport: g}
			if tt.mirror {
				opts.Hosts = mirroredAt(t, "mirror.example")
			}
			views := s.tenants(tt.namespaces, opts)
			var lookups crowd
			load := func(count int) {
				for i := range count {
					lookups.start(views[i%len(views)], app(i%500), 30*time.Second)
					time.Sleep(10 * time.Millisecond)
				}
			}
			if !tt.cold {
				load(500)
			}
			g.set(always(tt.status))
			load(3000)
			atMost(t, "requests at the registry", g.count(host), 3600)
			atMost(t, "requests at the mirror", g.count("mirror.example"), 3600)
			g.set(always(0))
			over := time.Now()
			load(400)
			lookups.succeeds(t, over.Add(2*time.Second), time.Second)
		})
	}
}

func TestLookupAloneOutlastsAShortOutage(t *testing.T) {
	for _, status := range []int{503, 429, refused} {
		simulate(t, fmt.Sprint(status), func(t *testing.T, s *simulation) {
			g := s.gate(always(0))
			resolver := s.tenants(1, resolve.Options{Transport: g})[0]
			rig.Resolves(t, resolver, app(0), memhttp.Digest)
			g.set(always(status))
			time.AfterFunc(2*time.Second, func() { g.set(always(0)) })
			rig.Resolves(t, resolver, app(1), memhttp.Digest)
		})
	}
	simulate(t, "and is not paced, so that its error is the same each time", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(``, memhttp.Respond(http.StatusTooManyRequests, "")))
		resolver, texts := s.resolver(goodLogin), map[string]bool{}
		for range 5 {
			_, err := resolver.Digest(rig.Within(t, 300*time.Millisecond), image)
			texts[fmt.Sprint(err)] = true
		}
		rig.Equal(t, "different texts", len(texts), 1)
	})
	simulate(t, "and an address where nobody has ever answered fails at once", func(t *testing.T, s *simulation) {
		g := s.gate(always(refused))
		rig.Fails(t, s.tenants(1, resolve.Options{Transport: g})[0], image, keychain.RegistryUnavailable, "connection refused")
		rig.Equal(t, "requests", g.count(host), 1)
	})
}

// burst looks up 500 images at once, which takes 1,001 requests at least. None may fail.
func burst(t *testing.T, views []*resolve.Resolver, least time.Duration) {
	t.Helper()
	var lookups crowd
	for i := range 500 {
		lookups.start(views[i%len(views)], app(i), 4*least+10*time.Second)
	}
	lookups.succeeds(t, time.Time{}, least*13/10)
}

func TestBurstAtALimitedRegistry(t *testing.T) {
	for name, tt := range map[string]struct {
		limit func(*gate) func(*http.Request) int
		least time.Duration
	}{
		"100 a second":                   {func(*gate) func(*http.Request) int { return perSecond(100, 10) }, 10 * time.Second},
		"100 a second, and 100 at once":  {func(*gate) func(*http.Request) int { return perSecond(100, 100) }, 9 * time.Second},
		"100 a second, and none at once": {func(*gate) func(*http.Request) int { return perSecond(100, 1) }, 10 * time.Second},
		"20 a second":                    {func(*gate) func(*http.Request) int { return perSecond(20, 5) }, 50 * time.Second},
		"100 in each second of the clock": {func(*gate) func(*http.Request) int {
			counts := map[int64]int{}
			return func(*http.Request) int {
				counts[time.Now().Unix()]++
				return map[bool]int{true: http.StatusTooManyRequests}[counts[time.Now().Unix()] > 100]
			}
		}, 10 * time.Second},
		"100 in any second": {func(*gate) func(*http.Request) int {
			var taken []time.Time
			return func(*http.Request) int {
				if len(taken) >= 100 && time.Since(taken[len(taken)-100]) < time.Second {
					return http.StatusTooManyRequests
				}
				taken = append(taken, time.Now())
				return 0
			}
		}, 10 * time.Second},
		"20 in flight": {func(g *gate) func(*http.Request) int {
			return func(*http.Request) int {
				return map[bool]int{true: http.StatusServiceUnavailable}[g.inFlight.Load() >= 20]
			}
		}, 51 * roundTrip},
	} {
		for _, namespaces := range []int{1, 500} {
			simulate(t, fmt.Sprint(name, ", in ", namespaces), func(t *testing.T, s *simulation) {
				g := s.gate(nil)
				g.set(tt.limit(g))
				burst(t, s.tenants(namespaces, resolve.Options{Transport: g}), tt.least)
				atMost(t, "requests", g.count(host), 1501)
			})
		}
	}
	simulate(t, "4 a second", func(t *testing.T, s *simulation) {
		resolver := s.tenants(1, resolve.Options{Transport: s.gate(perSecond(4, 2))})[0]
		var lookups crowd
		for i := range 20 {
			lookups.start(resolver, app(i), time.Minute)
		}
		lookups.succeeds(t, time.Time{}, 13*time.Second)
	})
	simulate(t, "with a Retry-After", func(t *testing.T, s *simulation) {
		g := s.gate(perSecond(100, 100))
		told := netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			resp, err := g.RoundTrip(req)
			if err == nil && resp.StatusCode == http.StatusTooManyRequests {
				resp.Header.Set("Retry-After", "1")
			}
			return resp, err
		})
		burst(t, s.tenants(1, resolve.Options{Transport: told}), 10*time.Second)
		atMost(t, "requests", g.count(host), 1501)
	})
	simulate(t, "and a host that shows no limit is hardly slowed", func(t *testing.T, s *simulation) {
		g := s.gate(always(0))
		burst(t, s.tenants(1, resolve.Options{Transport: g}), 5*roundTrip) // of which the window takes two
		rig.Equal(t, "requests", g.count(host), 1001)
	})
}

func TestLookupSaysThatItWaitedForItsTurn(t *testing.T) {
	simulate(t, "and those that are under way end first", func(t *testing.T, s *simulation) {
		var waits, vain atomic.Int64
		chain := rig.Chain(t, keychain.Options{Observe: func(e keychain.Event) {
			if e.Kind == keychain.EventTurn {
				map[bool]*atomic.Int64{true: &waits, false: &vain}[e.Reason == ""].Add(1)
			}
		}}, keychain.Adapt("login", login{Username: "good", Password: memhttp.Password}))
		resolver := resolve.New(chain, resolve.Options{Transport: s.gate(perSecond(100, 10))})
		var lookups crowd
		for i := range 2000 {
			lookups.start(resolver, app(i/2), 5*time.Second)
		}
		failures, _ := lookups.wait(time.Time{})
		atMost(t, "failures, of which 1,500 cannot be helped", len(failures), 1700)
		untold := slices.DeleteFunc(failures, func(err error) bool {
			text := keychain.TenantMessage(err)
			return keychain.ReasonOf(err) == keychain.RateLimited && strings.Contains(text, "while waiting for its turn") && strings.Contains(text, "its last answer was 429")
		})
		atMost(t, "failures that do not say so, since their requests had been sent", len(untold), 30)
		if waits.Load() < 300 || vain.Load() == 0 {
			t.Errorf("the observer was told of %d waits, and of %d in vain", waits.Load(), vain.Load())
		}
	})
}

func TestNobodySuffersForAnothersLoad(t *testing.T) {
	// flood looks up 100 images a second for 10 s. From the third second on, quiet looks up one in each half second, within limit.
	flood := func(t *testing.T, loud, quiet *resolve.Resolver, image func(int) string, limit time.Duration) {
		t.Helper()
		var louder, quieter crowd
		for i := range 1000 {
			louder.start(loud, image(i), 30*time.Second)
			if i >= 200 && i%50 == 0 {
				quieter.start(quiet, app(5000+i), 30*time.Second)
			}
			time.Sleep(10 * time.Millisecond)
		}
		quieter.succeeds(t, time.Time{}, limit)
		louder.wait(time.Time{})
	}
	const alone = 3 * roundTrip // with the challenge

	simulate(t, "a namespace that floods a limited registry", func(t *testing.T, s *simulation) {
		views := s.tenants(2, resolve.Options{Transport: s.gate(perSecond(50, 5))})
		flood(t, views[0], views[1], app, 2*time.Second)
	})
	simulate(t, "nor for an image that the flood has queued", func(t *testing.T, s *simulation) {
		views := s.tenants(2, resolve.Options{Transport: s.gate(perSecond(50, 5))})
		flood(t, views[0], views[1], func(i int) string { return app(5000 + i) }, 2*time.Second)
	})
	simulate(t, "a credential that gets 429", func(t *testing.T, s *simulation) {
		root := resolve.New(s.chain, resolve.Options{Transport: s.gate(func(req *http.Request) int {
			return map[bool]int{true: http.StatusTooManyRequests}[!strings.HasSuffix(memhttp.Summary(req), ":good") && req.Header.Get("Authorization") != ""]
		})})
		flood(t, root.For(s.workload("a", otherLogin)), root.For(s.workload("a2", goodLogin)), app, alone)
	})
	simulate(t, "a credential that gets 429, in the same namespace", func(t *testing.T, s *simulation) {
		root := resolve.New(s.chain, resolve.Options{Transport: s.gate(func(req *http.Request) int {
			return map[bool]int{true: http.StatusTooManyRequests}[strings.HasSuffix(memhttp.Summary(req), ":other")]
		})})
		w := s.workload("a", otherLogin, goodLogin)
		first, second := w, w
		first.PullSecrets, second.PullSecrets = w.PullSecrets[:1], w.PullSecrets[1:]
		flood(t, root.For(first), root.For(second), app, alone)
		var both crowd
		both.start(root.For(w), image, 30*time.Second)
		both.succeeds(t, time.Time{}, 12*time.Second)
	})
	simulate(t, "a credential that gets 429, and that 100 namespaces have", func(t *testing.T, s *simulation) {
		root := resolve.New(s.chain, resolve.Options{Transport: s.gate(func(req *http.Request) int {
			return map[bool]int{true: http.StatusTooManyRequests}[strings.HasSuffix(memhttp.Summary(req), ":other")]
		})})
		var limited, newcomers crowd
		for i := range 500 {
			limited.start(root.For(s.workload(fmt.Sprint("team-", i%100), otherLogin)), app(i), 30*time.Second)
			if i >= 100 && i%50 == 0 {
				newcomers.start(root.For(s.workload(fmt.Sprint("new-", i), goodLogin)), app(5000+i), 30*time.Second)
			}
			time.Sleep(20 * time.Millisecond)
		}
		newcomers.succeeds(t, time.Time{}, alone)
		limited.wait(time.Time{})
	})
	for _, status := range []int{500, 503, 429} {
		simulate(t, fmt.Sprint("repositories that always give ", status), func(t *testing.T, s *simulation) {
			resolver := s.tenants(1, resolve.Options{Transport: s.gate(func(req *http.Request) int {
				return map[bool]int{true: status}[strings.Contains(req.URL.Path, "/broken")]
			})})[0]
			rig.Resolves(t, resolver, image, memhttp.Digest)
			flood(t, resolver, resolver, func(i int) string { return fmt.Sprint(host, "/broken-", i%5, ":v", i) }, alone)
		})
	}
	simulate(t, "one that does so from the first request", func(t *testing.T, s *simulation) {
		resolver := s.tenants(1, resolve.Options{Transport: s.gate(func(req *http.Request) int {
			return map[bool]int{true: http.StatusInternalServerError}[strings.Contains(req.URL.Path, "/broken")]
		})})[0]
		var broken, others crowd
		for i := range 500 {
			broken.start(resolver, fmt.Sprint(host, "/broken:v", i), 30*time.Second)
			time.Sleep(10 * time.Millisecond)
			others.start(resolver, app(i), 30*time.Second)
		}
		others.succeeds(t, time.Time{}, time.Second+alone)
		others.succeeds(t, time.Now().Add(-4*time.Second), 2*roundTrip)
		broken.wait(time.Time{})
	})
	simulate(t, "a namespace whose requests hang", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`/hangs`, memhttp.Hang))
		views := s.tenants(2, resolve.Options{Transport: s.gate(always(0))})
		flood(t, views[0], views[1], func(i int) string { return fmt.Sprint(host, "/hangs:v", i) }, 500*time.Millisecond)
	})
}

func TestTokensThatAreGivenHideNoOutage(t *testing.T) {
	// manifests turns away the requests for a manifest whose summary has this ending.
	manifests := func(status int, at, ending string) func(*http.Request) int {
		return func(req *http.Request) int {
			matches := req.URL.Host == at && strings.Contains(req.URL.Path, "/manifests/") && strings.HasSuffix(memhttp.Summary(req), ending)
			return map[bool]int{true: status}[matches]
		}
	}
	for _, every := range []time.Duration{500 * time.Millisecond, 100 * time.Millisecond} {
		load := func(t *testing.T, r *resolve.Resolver, limit time.Duration) {
			var lookups crowd
			for i := range 200 {
				lookups.start(r, app(i), 30*time.Second)
				time.Sleep(every)
			}
			lookups.succeeds(t, time.Time{}, limit)
		}
		simulate(t, fmt.Sprint("so the next credential has time, with a lookup every ", every), func(t *testing.T, s *simulation) {
			g := s.gate(manifests(http.StatusTooManyRequests, host, ":other"))
			load(t, resolve.New(s.chain, resolve.Options{Transport: g}).For(s.workload("a", otherLogin, goodLogin)), 20*time.Second)
		})
		simulate(t, fmt.Sprint("nor does a mirror keep it from the registry, with a lookup every ", every), func(t *testing.T, s *simulation) {
			g := s.gate(manifests(http.StatusServiceUnavailable, "mirror.example", ":good"))
			load(t, s.tenants(1, resolve.Options{Transport: g, Hosts: mirroredAt(t, "mirror.example")})[0], 3*time.Second)
		})
	}
}

func TestAnothersQueueIsNotOurs(t *testing.T) {
	// beside returns the resolver of a tenant whose neighbour has a long queue for a repository that gets 429.
	beside := func(t *testing.T, s *simulation) *resolve.Resolver {
		views := s.tenants(2, resolve.Options{Transport: s.gate(func(req *http.Request) int {
			return map[bool]int{true: http.StatusTooManyRequests}[strings.Contains(req.URL.Path, "/broken")]
		})})
		rig.Resolves(t, views[1], app(0), memhttp.Digest)
		var loud crowd
		for i := range 100 {
			loud.start(views[0], fmt.Sprint(host, "/broken:v", i), 30*time.Second)
		}
		t.Cleanup(func() { loud.wait(time.Time{}) })
		time.Sleep(time.Second)
		return views[1]
	}
	simulate(t, "so a stuck request is still left", func(t *testing.T, s *simulation) {
		resolver := beside(t, s)
		s.Prepend(memhttp.Once(`app-1/manifests`, memhttp.Hang))
		var lookups crowd
		lookups.start(resolver, app(1), 30*time.Second)
		time.Sleep(4 * roundTrip)
		later := time.Now()
		lookups.start(resolver, app(1), 5*time.Second)
		lookups.succeeds(t, later, 3*roundTrip)
	})
	simulate(t, "and is not blamed for a hang", func(t *testing.T, s *simulation) {
		resolver := beside(t, s)
		s.Prepend(memhttp.On(`/token `, memhttp.Hang))
		_, err := resolver.Digest(rig.Within(t, 2*time.Second), app(1))
		rig.Error(t, err, keychain.RegistryUnavailable, "token endpoint: no answer in time")
	})
}

func TestOwnTimeoutIsNoCancellation(t *testing.T) {
	simulate(t, "at a mirror whose token endpoint hangs", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`mirror.example/token`, memhttp.Hang))
		got := rig.Resolves(t, s.resolverWith(resolve.Options{Hosts: mirroredAt(t, "mirror.example")}, goodLogin), image, memhttp.Digest)
		rig.Equal(t, "the host that has answered", got.Host, host)
	})
	simulate(t, "through Transport", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`/token`, memhttp.Hang))
		_, err := remote.Head(ref, through(s.resolver(goodLogin)))
		rig.Error(t, err, keychain.RegistryUnavailable, "no answer in time")
	})
}

func TestPatientLookupTakesItsOwnTime(t *testing.T) {
	simulate(t, "beside hurried ones", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(goodManifest, memhttp.After(300*time.Millisecond, memhttp.Manifest)))
		resolver := s.resolver(goodLogin)
		var hurried, patient crowd
		for i := range 200 {
			hurried.start(resolver, image, 200*time.Millisecond)
			if i%20 == 3 {
				patient.start(resolver, image, 30*time.Second)
			}
			time.Sleep(50 * time.Millisecond)
		}
		patient.succeeds(t, time.Time{}, 300*time.Millisecond)
		hurried.wait(time.Time{})
	})
	for name, stuck := range map[string]string{"a manifest": `app-1/manifests`, "a token": `/token `} {
		simulate(t, "beside a stuck request for "+name, func(t *testing.T, s *simulation) {
			resolver := s.tenants(1, resolve.Options{Transport: s.gate(always(0))})[0]
			rig.Resolves(t, resolver, app(0), memhttp.Digest)
			s.Prepend(memhttp.Once(stuck, memhttp.After(25*time.Second, memhttp.Respond(http.StatusBadGateway, ""))))
			var lookups crowd
			lookups.start(resolver, app(1), 30*time.Second)
			time.Sleep(roundTrip + time.Millisecond)
			later := time.Now()
			for range 200 {
				lookups.start(resolver, app(1), 30*time.Second)
				time.Sleep(20 * time.Millisecond)
			}
			lookups.succeeds(t, later, 4*roundTrip)
		})
	}
	simulate(t, "at a mirror for which another had no time", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`mirror.example`, memhttp.After(150*time.Millisecond, memhttp.Manifest)))
		resolver := s.resolverWith(resolve.Options{Hosts: mirroredAt(t, "mirror.example")}, goodLogin)
		for _, tt := range []struct {
			limit time.Duration
			host  string
		}{{250 * time.Millisecond, host}, {30 * time.Second, "mirror.example"}, {250 * time.Millisecond, host}, {400 * time.Millisecond, "mirror.example"}} {
			got, err := resolver.Digest(rig.Within(t, tt.limit), image)
			rig.NoError(t, err)
			rig.Equal(t, fmt.Sprint("the host that answers within ", tt.limit), got.Host, tt.host)
		}
	})
	simulate(t, "past a mirror that hangs, though another had no time for the registry", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`mirror.example`, memhttp.Hang), memhttp.On(goodManifest, memhttp.After(150*time.Millisecond, memhttp.Manifest)))
		resolver := s.resolverWith(resolve.Options{Hosts: mirroredAt(t, "mirror.example")}, goodLogin)
		rig.Resolves(t, resolver, image, memhttp.Digest)
		_, err := resolver.Digest(rig.Within(t, 250*time.Millisecond), image)
		rig.Error(t, err, keychain.RegistryUnavailable)
		var patient crowd
		patient.start(resolver, image, 30*time.Second)
		patient.succeeds(t, time.Time{}, 150*time.Millisecond)
	})
}

func TestInvalidateStarvesNoLookup(t *testing.T) {
	for name, tt := range map[string]struct {
		login authn.AuthConfig
		want  keychain.Reason
	}{"that works": {goodLogin, ""}, "that is refused": {staleLogin, keychain.Unauthorized}} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			s.cluster.Before = func(context.Context, string) error {
				time.Sleep(500 * time.Millisecond)
				return nil
			}
			resolver := s.resolver(tt.login)
			var lookups crowd
			for i := range 1200 {
				if i%2 == 0 {
					s.chain.Invalidate("a")
				}
				lookups.start(resolver, app(i%10), 10*time.Second)
				time.Sleep(25 * time.Millisecond)
			}
			_, longest := lookups.wait(time.Time{})
			atMost(t, "the longest lookup, in reads of the source", int64(longest/(500*time.Millisecond)), 5)
			for _, e := range lookups.ended {
				rig.Equal(t, "the reason", keychain.ReasonOf(e.err), tt.want)
			}
		})
	}
}

func TestRetryAfterDateCountsFromTheResponse(t *testing.T) {
	simulate(t, "with our clock an hour behind", func(t *testing.T, s *simulation) {
		at := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
		s.Prepend(memhttp.Once(goodManifest, memhttp.Respond(http.StatusTooManyRequests, "", "Date", at(time.Hour), "Retry-After", at(time.Hour+2*time.Second))))
		began := time.Now()
		rig.Resolves(t, s.resolver(goodLogin), image, memhttp.Digest)
		rig.Equal(t, "the wait", time.Since(began), 2*time.Second)
	})
}

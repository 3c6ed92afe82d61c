//go:build unix && !disable_aws && !disable_gcp && !disable_azure && !disable_pullsecrets && !disable_dockerconfig

package providers_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/kubeletplugin"
	"github.com/ctxchain/ctxchain/resolve"
)

const (
	hostile = "hostile"
	// registryLatency is that of a registry in the same region.
	registryLatency = 10 * time.Millisecond
	// A hostile tenant has this many lookups in progress, each followed by a pause.
	hostileCallers, hostilePause = 64, 250 * time.Millisecond
)

// hostileRegistries answers for the hostile tenant's own hosts, and leaves the others to next.
func hostileRegistries(next http.RoundTripper) http.RoundTripper {
	hugeToken := memhttp.Respond(http.StatusOK, `{"token": "`+strings.Repeat("t", 512<<10)+`"}`)
	return netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		respond := memhttp.ChallengeBearer
		switch host := req.URL.Host; {
		case !strings.HasSuffix(host, ".hostile"):
			return next.RoundTrip(req)
		case strings.HasPrefix(host, "hangs"):
			respond = memhttp.Hang
		case strings.HasPrefix(host, "throttles"):
			respond = memhttp.Respond(http.StatusTooManyRequests, "", "Retry-After", "30")
		case req.URL.Path == "/token":
			respond = hugeToken
		case req.Header.Get("Authorization") != "":
			respond = memhttp.Manifest
		}
		return memhttp.New(memhttp.On(``, respond)).RoundTrip(req)
	})
}

// addHostileSecrets stores secrets of 1 MiB, some with one password and some with many keys, and returns their names.
func (f *fleet) addHostileSecrets() (names []string) {
	for i := range 12 {
		pairs := []string{"*.hostile", fmt.Sprint(i, ":", strings.Repeat("p", 760<<10))}
		if i%6 == 0 {
			pairs = nil
			for key := range 25_000 {
				pairs = append(pairs, fmt.Sprint("h", key, ".hostile"), fmt.Sprint(i, ":p"))
			}
		}
		names = append(names, fmt.Sprint("large-", i))
		f.cluster.SetSecret(hostile+"/"+names[i], rig.Auths(pairs...))
	}
	return names
}

// attack makes the hostile tenant's lookups until ctx ends, and returns how many they were.
func attack(ctx context.Context, resolver *resolve.Resolver, secrets []string) int64 {
	var callers sync.WaitGroup
	var count atomic.Int64
	for i := range uint64(hostileCallers) {
		callers.Go(func() {
			for random := rand.New(rand.NewPCG(*soakSeed, i)); ctx.Err() == nil; time.Sleep(hostilePause) {
				w := keychain.Workload{Namespace: hostile, ServiceAccount: fmt.Sprint("pod-", random.Uint32())}
				if random.IntN(4) == 0 {
					w.PullSecrets = []string{pick(random, secrets)}
				}
				host := pick(random, []string{"hangs.hostile", "throttles.hostile", "tokens.hostile", fmt.Sprint("h", random.Uint32(), ".hostile"), fmt.Sprint("h", random.Uint32(), ".plugin.hostile")})
				lookup, cancel := context.WithTimeout(ctx, time.Second)
				_, _ = resolver.For(w).Digest(lookup, fmt.Sprint(host, "/app-", random.Uint32()))
				cancel()
				count.Add(1)
			}
		})
	}
	callers.Wait()
	return count.Load()
}

// p99 has the fleet's tenants look up their images for a while, and returns the 99th percentile of their times.
func (f *fleet) p99(t *testing.T, resolver *resolve.Resolver, duration time.Duration) time.Duration {
	times := make([][]time.Duration, 8)
	var callers sync.WaitGroup
	end := time.Now().Add(duration)
	for i := range times {
		callers.Go(func() {
			for random := rand.New(rand.NewPCG(*soakSeed, uint64(i))); time.Now().Before(end) && !t.Failed(); time.Sleep(registryLatency) {
				who, began := pick(random, f.tenants), time.Now()
				if err := lookUp(t.Context(), resolver, who, who, t.Errorf); err != nil {
					t.Errorf("%s: %v", who.name, err)
				}
				times[i] = append(times[i], time.Since(began))
			}
		})
	}
	callers.Wait()
	all := slices.Sorted(slices.Values(slices.Concat(times...)))
	if len(all) == 0 {
		t.FailNow()
	}
	return all[len(all)*99/100]
}

// The times are only logged, since they depend on the machine.
func TestSoakWithAHostileTenant(t *testing.T) {
	f := newFleet(t, 200)
	secrets := f.addHostileSecrets()
	binary := rig.Script(t, f.Network, "p", `sleep 1; echo '{"kind": "CredentialProviderResponse", "apiVersion": "credentialprovider.kubelet.k8s.io/v1", "cacheKeyType": "Registry"}'`)
	plugins, err := kubeletplugin.Load(kubeletplugin.Options{BinDir: filepath.Dir(binary), Config: f.WriteFile("plugins.yaml", []byte(`{kind: CredentialProviderConfig,
  apiVersion: kubelet.config.k8s.io/v1, providers: [{name: p, apiVersion: credentialprovider.kubelet.k8s.io/v1, matchImages: ["*.plugin.hostile"], defaultCacheDuration: 1h}]}`))})
	rig.NoError(t, err)
	chain := rig.Chain(t, keychain.Options{}, append(plugins, f.tenantProviders()...)...)
	resolver := resolve.New(chain, resolve.Options{Transport: hostileRegistries(f.Transport())})
	for _, who := range f.tenants {
		rig.NoError(t, lookUp(t.Context(), resolver, who, who, t.Errorf))
	}
	for _, registry := range f.registries {
		registry.SetFault(keychaintest.Fault{Delay: registryLatency})
	}

	period := *soakTime / 5
	alone := f.p99(t, resolver, period)
	t.Logf("without the hostile tenant: p99 %v, heap %d MiB", alone.Round(100*time.Microsecond), liveHeap()>>20)
	ctx, stop := context.WithCancel(t.Context())
	attacks := make(chan int64)
	go func() { attacks <- attack(ctx, resolver, secrets) }()
	for range 4 {
		beside, heap := f.p99(t, resolver, period), liveHeap()>>20
		t.Logf("beside it: p99 %v (%.2f times), heap %d MiB", beside.Round(100*time.Microsecond), float64(beside)/float64(alone), heap)
		if heap >= 128 {
			t.Error("that is 128 MiB or more")
		}
	}
	stop()
	t.Logf("the hostile tenant made %d lookups", <-attacks)
	rig.Equal(t, "the controller is degraded", chain.Status().Degraded(), false)
}

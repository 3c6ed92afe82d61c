//go:build unix && !disable_aws && !disable_gcp && !disable_azure && !disable_pullsecrets && !disable_dockerconfig

package providers_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/goleak"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/keychain/prom"
	"github.com/ctxchain/ctxchain/providers/kubeletplugin"
	"github.com/ctxchain/ctxchain/resolve"
)

var (
	soakTime = flag.Duration("soak", 5*time.Second, "how long TestSoak disturbs the fakes")
	soakSeed = flag.Uint64("soak.seed", 1, "the seed of TestSoak's choices")
)

const (
	// lateness is what a busy machine may add to a deadline. Every fault lasts longer than that, at times.
	lateness = 2 * time.Second
	// recovery is the longest backoff, after the longest that a fetch can still hang.
	fetchTimeout = 5 * time.Second
	recovery     = 30*time.Second + fetchTimeout
)

// indiscreet is the mood of a program that fails, and prints a secret.
const indiscreet = "echo " + keychaintest.SecretMark + "; exit 1"

// A secretSpy reports a secret in what is written to it.
type secretSpy struct{ t *testing.T }

func (s secretSpy) Write(p []byte) (int, error) {
	if i := bytes.Index(p, []byte(keychaintest.SecretMark)); i >= 0 {
		s.t.Errorf("a secret is in %s", p[max(i-500, 0):i])
	}
	return len(p), nil
}

// addPrograms adds a credential helper and a kubelet plugin, which do what setMood was last told.
func (f *fleet) addPrograms(t *testing.T) (own []tenant, plugins []keychain.Provider, setMood func(string)) {
	setMood = func(command string) {
		rig.NoError(t, os.Rename(f.WriteFile("mood.new", []byte(command)), filepath.Join(os.Getenv("HOME"), "mood")))
	}
	setMood(indiscreet)
	const login = `"username": "node", "%s": "` + keychaintest.SecretMark + `"`
	rig.Script(t, f.Network, "docker-credential-h", `. "$HOME/mood"; echo '{`+fmt.Sprintf(login, "secret")+`}'`)
	f.WriteFile(".docker/config.json", []byte(`{"credHelpers": {"helper.example": "h"}}`))
	binary := rig.Script(t, f.Network, "p", `. "$HOME/mood"; echo '{"kind": "CredentialProviderResponse", "apiVersion": "credentialprovider.kubelet.k8s.io/v1",
		"cacheKeyType": "Registry", "auth": {"plugin.example": {`+fmt.Sprintf(login, "password")+`}}}'`)
	plugins, err := kubeletplugin.Load(kubeletplugin.Options{BinDir: filepath.Dir(binary), Config: f.WriteFile("plugins.yaml", []byte(`{kind: CredentialProviderConfig,
  apiVersion: kubelet.config.k8s.io/v1, providers: [{name: p, apiVersion: credentialprovider.kubelet.k8s.io/v1, matchImages: [plugin.example], defaultCacheDuration: 200ms}]}`))})
	rig.NoError(t, err)
	for _, host := range []string{"helper.example", "plugin.example"} {
		f.registries[host] = f.Registry(host, keychaintest.RegistryOptions{Basic: true})
		f.registries[host].AddUser("node", keychaintest.SecretMark, keychaintest.CanPull)
	}
	for _, host := range []string{"helper.example", "plugin.example", ecrHost, gcpHost, acrHost} {
		own = append(own, tenant{host: host, digest: f.registries[host].Push("own/app:v1")})
	}
	return own, plugins, setMood
}

func TestSoak(t *testing.T) {
	heap := liveHeap()
	t.Run("goroutines and processes end with the chain", func(t *testing.T) {
		f := newFleet(t, 2000)
		own, plugins, setMood := f.addPrograms(t)
		for _, issuer := range f.issuers() {
			issuer.SetTokenLifetime(3 * time.Second)
		}
		goroutines := goleak.IgnoreCurrent()
		soak(t, f, own, plugins, setMood)

		f.Transport().CloseIdleConnections()
		goleak.VerifyNone(t, goroutines)
		if _, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); !errors.Is(err, syscall.ECHILD) {
			t.Errorf("a child process is left: %v", err)
		}
	})
	// Only now, since the fakes keep a record of their last requests.
	grown := liveHeap() - heap
	t.Logf("the heap has grown by %d KiB", grown>>10)
	if grown > 4<<20 {
		t.Error("that is more than 4 MiB")
	}
}

func soak(t *testing.T, f *fleet, own []tenant, plugins []keychain.Provider, setMood func(string)) {
	spy, collector, metrics := secretSpy{t}, prom.New(), prometheus.NewRegistry()
	chain := keychain.New(keychain.Options{IsolateWorkloads: true, Timeout: fetchTimeout, Observe: collector.Observe, Logger: slog.New(slog.NewJSONHandler(spy, nil))},
		append(plugins, f.tenantProviders()...)...)
	defer func() { rig.NoError(t, chain.Close()) }()
	collector.Watch(chain)
	metrics.MustRegister(collector)
	resolver := resolve.New(chain, resolve.Options{Transport: f.watched(t.Errorf)})

	var outcomes sync.Map // a reason to its count
	call := func(ctx context.Context, who, owner tenant) error {
		err := lookUp(ctx, resolver, who, owner, t.Errorf)
		count, _ := outcomes.LoadOrStore(keychain.ReasonOf(err), new(atomic.Int64))
		count.(*atomic.Int64).Add(1)
		return err
	}
	var callers sync.WaitGroup
	end := time.Now().Add(*soakTime)
	for i := range uint64(32) {
		callers.Go(func() {
			for random := rand.New(rand.NewPCG(*soakSeed, i+1)); time.Now().Before(end) && !t.Failed(); time.Sleep(5 * time.Millisecond) {
				who := pick(random, pick(random, [][]tenant{f.tenants, f.tenants[:40], own}))
				owner := pick(random, []tenant{who, who, who, pick(random, f.tenants)})
				if who.name == "" {
					owner = who // the process may pull everything
				}
				limit := time.Duration(random.Int64N(int64(time.Second)))
				ctx, cancel := context.WithTimeout(t.Context(), limit)
				if random.IntN(5) == 0 {
					limit /= 50
					time.AfterFunc(limit, cancel)
				}
				began := time.Now()
				err := call(ctx, who, owner)
				if over := time.Since(began) - limit; over > lateness {
					t.Errorf("a call outlived its context by %s: %v", over, err)
				}
				cancel()
			}
		})
	}
	for random := rand.New(rand.NewPCG(*soakSeed, 0)); time.Now().Before(end) && !t.Failed(); {
		time.Sleep(50 * time.Millisecond)
		if f.disturb(random); random.IntN(4) > 0 {
			continue
		}
		setMood(pick(random, []string{"", "", "sleep 600 & wait", indiscreet}))
		rig.NoError(t, json.NewEncoder(spy).Encode([]keychain.Status{chain.Status(), chain.For(pick(random, f.tenants[:40]).workload()).Status()}))
		page := httptest.NewRecorder()
		promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), "GET", "/", nil))
		rig.Equal(t, "a tenant is in the metrics", tenantName.MatchString(page.Body.String()), false)
		_, _ = page.Body.WriteTo(spy)
	}
	callers.Wait()

	f.heal()
	setMood("")
	healed := time.Now()
	for _, who := range append(own, f.tenants[:200]...) {
		for began := time.Now(); !t.Failed(); began = time.Now() {
			err := call(t.Context(), who, who)
			if err == nil {
				break
			}
			if began.Sub(healed) > recovery {
				t.Errorf("not recovered after %s: %v", recovery, err)
			}
			time.Sleep(100 * time.Millisecond)
		}
	}
	t.Logf("recovered in %s", time.Since(healed).Round(time.Millisecond))
	for reason, count := range outcomes.Range {
		t.Logf("%8d %s", count.(*atomic.Int64).Load(), cmp.Or(reason.(keychain.Reason), "resolved"))
	}
}

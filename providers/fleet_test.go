//go:build unix && !disable_aws && !disable_gcp && !disable_azure && !disable_pullsecrets && !disable_dockerconfig

package providers_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
)

const secretHost = "reg.example"

// A fleet is many tenants. Each alone may pull one image: with a pull secret, or with its identity in one of the clouds.
type fleet struct {
	*clouds
	tenants      []tenant
	clusterFault atomic.Pointer[keychaintest.Fault]
	rotating     sync.Mutex
}

// A tenant with no name is the process itself.
type tenant struct {
	name, host, digest string
}

func (t tenant) image() string { return t.host + "/" + cmp.Or(t.name, "own") + "/app:v1" }

func (t tenant) workload() keychain.Workload {
	return keychain.Workload{Namespace: t.name, PullSecrets: []string{"regcred"}} // one name in every namespace
}

func newFleet(t *testing.T, size int) *fleet {
	f := &fleet{clouds: newClouds(t)}
	f.registries[secretHost] = f.Registry(secretHost, keychaintest.RegistryOptions{})
	for i := range size {
		next := tenant{name: fmt.Sprint("tenant", i), host: []string{secretHost, ecrHost, gcpHost, acrHost}[i%4]}
		if next.host == secretHost {
			f.registries[secretHost].Allow(next.name, next.name+"/app", keychaintest.CanPull)
			next.digest = f.registries[secretHost].Push(next.name + "/app:v1")
			f.rotate(next, 0)
		} else {
			next.digest = f.enrol(next.host, next.name)
		}
		f.tenants = append(f.tenants, next)
	}
	f.cluster.Before = func(ctx context.Context, _ string) error {
		for fault := f.clusterFault.Load(); fault != nil; fault = f.clusterFault.Load() {
			if !fault.Hang {
				return errors.New("the API server is unwell")
			}
			select {
			case <-time.After(20 * time.Millisecond):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	}
	return f
}

func (f *fleet) rotate(t tenant, version uint64) {
	f.rotating.Lock()
	defer f.rotating.Unlock()
	password := fmt.Sprint(keychaintest.SecretMark, t.name, "-", version%2)
	f.registries[secretHost].AddUser(t.name, password, 0)
	f.cluster.SetSecret(t.name+"/regcred", rig.Auths(secretHost, t.name+":"+password))
}

func (f *fleet) issuers() []*keychaintest.Issuer {
	return []*keychaintest.Issuer{f.aws.Issuer, f.google.Issuer, f.azure.Issuer, f.registries[secretHost].Issuer, f.registries[gcpHost].Issuer, f.registries[acrHost].Issuer}
}

func (f *fleet) servers() []*keychaintest.Server {
	return append(f.endpoints(), f.registries[secretHost].Server, f.registries[ecrHost].Server, f.registries[gcpHost].Server, f.registries[acrHost].Server)
}

// disturb does one random thing to the fleet.
func (f *fleet) disturb(random *rand.Rand) {
	faults := []keychaintest.Fault{
		{Hang: true}, {Reset: true}, {Delay: 50 * time.Millisecond}, {Status: 429, RetryAfter: time.Second},
		{Status: 401}, {Status: 403}, {Status: 500}, {Status: 503, Times: 3},
	}
	fault, server := pick(random, faults), pick(random, f.servers())
	switch n := random.IntN(20); {
	case n < 3:
		server.SetFault(fault)
	case n < 13:
		server.Heal()
		f.clusterFault.Store(nil)
	case n < 14:
		f.clusterFault.Store(&fault)
	case n < 16:
		pick(random, f.issuers()).RevokeTokens()
	default:
		f.rotate(f.tenants[random.IntN(len(f.tenants)/4)*4], random.Uint64())
	}
}

func (f *fleet) heal() {
	f.clusterFault.Store(nil)
	for _, server := range f.servers() {
		server.Heal()
	}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// A caller is the tenant on whose behalf a request is made, and since when.
type caller struct {
	tenant
	began time.Time
}

type callerKey struct{}

var tenantName = regexp.MustCompile(`tenant\d+`)

// watched is a transport for the resolver, which reports each credential that is another tenant's or has expired.
func (f *fleet) watched(report func(string, ...any)) http.RoundTripper {
	return netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		who := req.Context().Value(callerKey{}).(caller)
		user, secret, isBasic := req.BasicAuth()
		if !isBasic {
			secret = req.Header.Get("Authorization")
		}
		var claims struct {
			Sub string
			Exp float64
		}
		if parts := strings.Split(secret, "."); len(parts) == 3 {
			payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
			_ = json.Unmarshal(payload, &claims)
		}
		if owner := tenantName.FindString(user + " " + claims.Sub); owner != "" && owner != who.name {
			report("%s's credential was sent for %s", owner, who.name)
		}
		// A lifetime is told in whole seconds, and counted from the arrival of the answer.
		if late := who.began.Sub(time.UnixMilli(int64(claims.Exp * 1000))); claims.Exp != 0 && late > 2*time.Second {
			report("a credential was sent for %s that had expired %s before the lookup", who.name, late)
		}
		return f.Transport().RoundTrip(req)
	})
}

// lookUp has who look up owner's image, and reports a result that it should not have got.
func lookUp(ctx context.Context, resolver *resolve.Resolver, who, owner tenant, report func(string, ...any)) error {
	if who.name != "" {
		resolver = resolver.For(who.workload())
	}
	image, err := resolver.Digest(context.WithValue(ctx, callerKey{}, caller{who, time.Now()}), owner.image())
	if err == nil && (who != owner || image.Digest != owner.digest) {
		report("%s got %s for %s", who.name, image, owner.image())
	}
	if err != nil && keychain.ReasonOf(err) == "" {
		report("an error has no reason: %v", err)
	}
	asJSON, _ := json.Marshal([]any{image, err})
	shown := fmt.Sprintf("%+v %+v %s", image.Trace, err, asJSON)
	if strings.Contains(shown, keychaintest.SecretMark) {
		report("a secret is in %s", shown)
	}
	for _, named := range tenantName.FindAllString(shown, -1) {
		if named != who.name && named != owner.name {
			report("%s is told of %s: %s", who.name, named, shown)
		}
	}
	return err
}

// A seed repeats a run's choices, though not the order in which its goroutines run.
func TestNoTenantGetsAnothers(t *testing.T) {
	f := newFleet(t, 12)
	var resolved atomic.Int32
	run := func(t *testing.T, random *rand.Rand) {
		chain := keychain.New(keychain.Options{IsolateWorkloads: true}, f.tenantProviders()...)
		defer chain.Close()
		defer f.heal()
		resolver := resolve.New(chain, resolve.Options{Transport: f.watched(t.Errorf)})
		some := func(most int) (tenants []tenant) {
			for range 1 + random.IntN(most) {
				tenants = append(tenants, pick(random, f.tenants))
			}
			return tenants
		}
		for range 2 { // cold, then warm
			var callers sync.WaitGroup
			ctx, cancel := context.WithTimeout(t.Context(), 80*time.Millisecond)
			for _, owner := range some(4) {
				for _, who := range append(some(3), owner) {
					callers.Go(func() {
						if lookUp(ctx, resolver, who, owner, t.Errorf) == nil {
							resolved.Add(1)
						}
					})
				}
				f.disturb(random)
			}
			callers.Wait()
			cancel()
		}
	}
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { run(t, rand.New(rand.NewPCG(seed, 0))) })
	}
	if resolved.Load() == 0 {
		t.Error("no lookup succeeded, so nothing was shown")
	}
}

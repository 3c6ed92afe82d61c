package prom_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/prom"
)

type sealed struct{}

func (sealed) Resolve(authn.Resource) (authn.Authenticator, error) { return nil, errors.New("sealed") }

func TestMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := prom.New()
		chain := keychain.New(keychain.Options{Observe: metrics.Observe}, keychain.Adapt("vault", sealed{}), keychain.Adapt("none", authn.NewMultiKeychain()))
		defer chain.Close()
		metrics.Watch(chain)
		for _, host := range []string{"a.test", "a.test", "b.test"} {
			registry, _ := name.NewRegistry(host)
			chain.For(keychain.Workload{Namespace: "tenant"}).Explain(t.Context(), registry)
		}

		const want = `
# HELP ctxchain_cache_hits_total Lookups that needed no fetch.
# TYPE ctxchain_cache_hits_total counter
ctxchain_cache_hits_total{provider="none"} 1
ctxchain_cache_hits_total{provider="vault"} 1
# HELP ctxchain_degraded Whether any scope of a credential provider is degraded.
# TYPE ctxchain_degraded gauge
ctxchain_degraded{provider="none"} 0
ctxchain_degraded{provider="vault"} 1
# HELP ctxchain_fetch_failures_total Fetches that failed.
# TYPE ctxchain_fetch_failures_total counter
ctxchain_fetch_failures_total{provider="vault",reason="ProviderUnavailable"} 2
# HELP ctxchain_lookups_total Times that a credential provider's answer was wanted.
# TYPE ctxchain_lookups_total counter
ctxchain_lookups_total{provider="none"} 3
ctxchain_lookups_total{provider="vault"} 3
`
		if err := testutil.CollectAndCompare(metrics, strings.NewReader(want),
			"ctxchain_cache_hits_total", "ctxchain_degraded", "ctxchain_fetch_failures_total", "ctxchain_lookups_total"); err != nil {
			t.Error(err)
		}
		if got := testutil.CollectAndCount(metrics, "ctxchain_fetch_duration_seconds"); got != 2 {
			t.Errorf("%d histograms, want one for each provider", got)
		}
		if problems, err := testutil.CollectAndLint(metrics); len(problems) > 0 || err != nil {
			t.Errorf("lint: %v, %v", problems, err)
		}
	})
}

func TestResolverMetrics(t *testing.T) {
	metrics := prom.New()
	for status := range 1000 { // a tenant's registry chooses it
		metrics.Observe(keychain.Event{Kind: keychain.EventRequest, Status: status})
	}
	for _, e := range []keychain.Event{
		{Kind: keychain.EventRequest, Reason: keychain.DNSFailure, Mirror: true},
		{Kind: keychain.EventDigest, Provider: "ecr", Mirror: true},
		{Kind: keychain.EventDigest, Cached: true},
		{Kind: keychain.EventTurn},
		{Kind: keychain.EventTurn, Reason: keychain.RateLimited},
		{Kind: keychain.EventDigest, Provider: "ecr", Reason: keychain.ProviderDenied},
	} {
		metrics.Observe(e)
	}
	const want = `
# HELP ctxchain_digest_failures_total Lookups of an image that failed.
# TYPE ctxchain_digest_failures_total counter
ctxchain_digest_failures_total{provider="ecr",reason="ProviderDenied"} 1
# HELP ctxchain_registry_request_failures_total Requests to a registry that got no response.
# TYPE ctxchain_registry_request_failures_total counter
ctxchain_registry_request_failures_total{mirror="true",reason="DNSFailure"} 1
`
	if err := testutil.CollectAndCompare(metrics, strings.NewReader(want), "ctxchain_digest_failures_total", "ctxchain_registry_request_failures_total"); err != nil {
		t.Error(err)
	}
	for metric, want := range map[string]int{"ctxchain_digest_duration_seconds": 3, "ctxchain_registry_request_duration_seconds": 11, "ctxchain_registry_wait_duration_seconds": 2} {
		if got := testutil.CollectAndCount(metrics, metric); got != want {
			t.Errorf("%s has %d series, want %d", metric, got, want)
		}
	}
	if problems, err := testutil.CollectAndLint(metrics); len(problems) > 0 || err != nil {
		t.Errorf("lint: %v, %v", problems, err)
	}
}

func Example() {
	metrics := prom.New()
	chain := keychain.New(keychain.Options{Observe: metrics.Observe}, keychain.Adapt("vault", sealed{}))
	defer chain.Close()
	metrics.Watch(chain)
	prometheus.NewRegistry().MustRegister(metrics)

	_, _ = chain.Resolve(name.MustParseReference("registry.example/app").Context())
	fmt.Println(testutil.CollectAndCount(metrics, "ctxchain_fetch_failures_total"))
	// Output: 1
}

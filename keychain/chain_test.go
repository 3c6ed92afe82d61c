package keychain_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/ctxchain/ctxchain/keychain"
)

func perWorkload() *stub {
	p := newStub("secrets", keychain.Normal, func(ctx context.Context, req keychain.Request) (keychain.Result, error) {
		return after(time.Second, gives(time.Hour, "secret="+req.Workload.Namespace+strings.Join(req.Workload.PullSecrets, "+")))(ctx, req)
	})
	p.scope.Shared = false
	return p
}

func TestTenants(t *testing.T) {
	run(t, "neither a fetch nor its answer serves another workload", func(t *testing.T) {
		p := perWorkload()
		chain := newChain(t, keychain.Options{}, p)
		go chain.For(teamA).Explain(t.Context(), app)
		p.wantFetches(t, 1)
		wantPassword(t, chain.For(teamB), "b")
		wantPassword(t, chain.For(teamA), "a")
		wantPassword(t, chain.For(keychain.Workload{Namespace: "a", ServiceAccount: "default"}), "a")
		p.wantFetches(t, 2)
	})
	run(t, "a Shared scope serves all, but not with IsolateWorkloads", func(t *testing.T) {
		p := newStub("cloud", keychain.Required, gives(time.Hour, "ours"))
		chain := newChain(t, keychain.Options{}, p)
		wantPassword(t, chain.For(teamA), "ours")
		wantPassword(t, chain.For(teamB), "ours")
		p.wantFetches(t, 1)

		isolating := newChain(t, keychain.Options{IsolateWorkloads: true}, p, perWorkload())
		wantPassword(t, isolating, "ours")
		wantPassword(t, isolating.For(teamA).With(p), "a")
		wantError(t, accepting("ours").try(t, isolating.For(teamA), "a", ""), keychain.Unauthorized, "cloud: not asked (IsolateWorkloads")
	})
	run(t, "For drops what was added to a workload's view, and no more", func(t *testing.T) {
		given := func(name string) *stub { return newStub(name, keychain.Normal, gives(time.Hour, name)) }
		view := newChain(t, keychain.Options{}, given("root")).With(given("all")).For(teamA).With(given("a1")).With(given("a2"))
		noError(t, accepting("").try(t, view, "a2", "a1", "all", "root", ""))
		noError(t, accepting("").try(t, view.For(teamB), "all", "root", ""))
	})
	run(t, "two views' providers share nothing, though they have one name and key", func(t *testing.T) {
		view := newChain(t, keychain.Options{}).For(teamA)
		wantPassword(t, view.With(newStub("p", keychain.Normal, gives(time.Hour, "one"))), "one")
		wantPassword(t, view.With(newStub("p", keychain.Normal, gives(time.Hour, "two"))), "two")
	})
	run(t, "a view keeps its own copy of the workload", func(t *testing.T) {
		secrets := []string{"1"}
		view := newChain(t, keychain.Options{}, perWorkload()).For(keychain.Workload{Namespace: "a", PullSecrets: secrets})
		secrets[0], view.Workload().PullSecrets[0] = "2", "3"
		wantPassword(t, view, "a1")
	})
	run(t, "a cache holds 10,000 entries, and churn in one spares another", func(t *testing.T) {
		churned, cloud := newStub("churned", keychain.Normal, gives(time.Hour)), newStub("cloud", keychain.Normal, gives(time.Hour, "token"))
		churned.perHost, cloud.only = true, "r.test"
		chain := newChain(t, keychain.Options{}, churned, cloud)
		wantPassword(t, chain, "token")
		for i := range 10_500 {
			registry, _ := name.NewRegistry(fmt.Sprintf("h%d.test", i))
			_, err := chain.Resolve(registry)
			noError(t, err)
			if i == 9_998 {
				equal(t, "rows just at the limit", len(chain.Status().Rows), 10_000+1)
			}
		}
		equal(t, "rows past the limit", len(chain.Status().Rows), 10_000+1)
		wantPassword(t, chain, "token")
		cloud.wantFetches(t, 1)
	})
}

func TestWorkloadKeysDiffer(t *testing.T) {
	seen := map[string]keychain.Workload{}
	for _, w := range []keychain.Workload{
		{}, {Namespace: "a"}, {Namespace: "ab"}, {Namespace: "a", ServiceAccount: "b"},
		{Namespace: "a", PullSecrets: []string{"b", "c"}}, {Namespace: "a", PullSecrets: []string{"c", "b"}},
		{Namespace: "a", PullSecrets: []string{"b,c"}}, {Namespace: "a", PullSecrets: []string{"b,1:c"}},
		{Namespace: "a", SkipServiceAccount: true, PullSecrets: []string{"default"}},
		{Namespace: "a", SkipServiceAccount: true}, {Namespace: "a", UseMountSecrets: true}, {Namespace: "a", IgnorePullSecrets: true},
	} {
		if other, ok := seen[w.Key()]; ok {
			t.Errorf("%+v and %+v have one key", w, other)
		}
		seen[w.Key()] = w
	}
}

func TestBadInput(t *testing.T) {
	for want, w := range map[string]keychain.Workload{
		"has no Namespace":      {PullSecrets: []string{"regcred"}},
		`Namespace "a/b"`:       {Namespace: "a/b"},
		`ServiceAccount "../x"`: {Namespace: "a", ServiceAccount: "../x"},
	} {
		run(t, want, func(t *testing.T) {
			view := newChain(t, keychain.Options{}, newStub("p", keychain.Normal, gives(time.Hour, "ours"))).For(w)
			wantError(t, accepting("ours").try(t, view), keychain.InvalidConfig, want)
			_, err := view.Resolve(app)
			wantError(t, err, keychain.InvalidConfig, want)
			equal(t, "Explain", view.Explain(t.Context(), app)[0].Reason, keychain.InvalidConfig)
		})
	}
	run(t, "a nil target", func(t *testing.T) {
		_, err := newChain(t, keychain.Options{}).Resolve(nil)
		wantError(t, err, keychain.InvalidReference)
	})
}

func TestExplain(t *testing.T) {
	run(t, "it shows every provider, past failures and hangs", func(t *testing.T) {
		elsewhere := newStub("elsewhere", keychain.Normal, hangs)
		elsewhere.only = "other.test"
		chain := newChain(t, keychain.Options{FailFast: true},
			newStub("hung", keychain.Optional, hangs), newStub("broken", keychain.Required, fails(keychain.ProviderDenied)), elsewhere,
			newStub("bare", keychain.Normal, gives(time.Hour)), newStub("full", keychain.Normal, gives(time.Hour, "one", "two")))
		equal(t, "the trace", chain.Explain(within(t, time.Second), app), keychain.Trace{
			{Provider: "hung", Outcome: keychain.OutcomeFailed, Reason: keychain.ProviderTimeout, Message: "the deadline passed while waiting for its answer"},
			{Provider: "broken", Outcome: keychain.OutcomeFailed, Reason: keychain.ProviderDenied, Message: "it broke"},
			{Provider: "elsewhere", Outcome: keychain.OutcomeNotAsked, Message: "it does not serve this request"},
			{Provider: "bare", Outcome: keychain.OutcomeEmpty},
			{Provider: "full", Source: "one", Outcome: keychain.OutcomeFound},
			{Provider: "full", Source: "two", Outcome: keychain.OutcomeFound},
		})
	})
}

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

// oneSource returns a chain whose provider has a scope for each host, and one row for all.
func oneSource(t *testing.T, fetch fetchFunc) (*stub, *keychain.Chain, func() []string) {
	opts, changes := reporting()
	p := newStub("cloud", keychain.Normal, fetch)
	p.perHost, p.scope.Health = true, "identity"
	return p, newChain(t, opts, p), changes
}

func askFor(t *testing.T, chain *keychain.Chain, hosts ...string) keychain.Trace {
	var trace keychain.Trace
	for _, host := range hosts {
		registry, err := name.NewRegistry(host)
		noError(t, err)
		trace = chain.Explain(t.Context(), registry)
	}
	return trace
}

func rowsOf(chain *keychain.Chain) string {
	var rows []string
	for _, row := range chain.Status().Rows {
		rows = append(rows, row.Scope+" "+string(row.State))
	}
	return strings.Join(rows, ", ")
}

// failsFor fails for the hosts that begin with "bad", and otherwise leaves it to others.
func failsFor(failure keychain.Error, others fetchFunc) fetchFunc {
	return func(ctx context.Context, req keychain.Request) (keychain.Result, error) {
		if strings.HasPrefix(req.Target.RegistryStr(), "bad") {
			return keychain.Result{}, &failure
		}
		return others(ctx, req)
	}
}

func TestSharedRow(t *testing.T) {
	works := gives(time.Second, "one")
	specific := keychain.Error{Reason: keychain.ProviderUnavailable, Message: "it is down", ScopeSpecific: true}

	run(t, "a broken source is one row and one report, and one lookup ends it for all", func(t *testing.T) {
		p, chain, changes := oneSource(t, fails(keychain.InvalidConfig))
		for i := range 500 {
			askFor(t, chain, fmt.Sprintf("r%d.test", i))
		}
		equal(t, "rows", rowsOf(chain), "identity Degraded")
		equal(t, "changes", changes(), []string{"Degraded InvalidConfig"})

		p.set(works)
		askFor(t, chain, "new.test")
		equal(t, "rows", rowsOf(chain), "identity Ready")
		equal(t, "changes", changes(), []string{"Ready"})
		equal(t, "a scope that was backing off", askFor(t, chain, "r7.test")[0].Outcome, keychain.OutcomeFound)
	})
	run(t, "the failure of one scope outlasts the success of others", func(t *testing.T) {
		p, chain, changes := oneSource(t, failsFor(specific, works))
		for i := range 100 {
			askFor(t, chain, "bad1.test", "bad2.test", "good.test", fmt.Sprintf("new%d.test", i))
			equal(t, "rows", rowsOf(chain), "identity Degraded")
			time.Sleep(time.Second)
		}
		p.set(works)
		time.Sleep(30 * time.Second)
		askFor(t, chain, "bad2.test")
		equal(t, "changes", changes(), []string{"Degraded ProviderUnavailable", "Ready"})
		equal(t, "Since", chain.Status().Rows[0].Since, time.Now())
	})
	run(t, "and lapses once only they are asked for", func(t *testing.T) {
		_, chain, changes := oneSource(t, failsFor(specific, works))
		askFor(t, chain, "bad.test")
		time.Sleep(24*time.Hour - time.Minute)
		keepAsking(t, chain, 6*time.Minute)
		equal(t, "rows", rowsOf(chain), "identity Ready")
		equal(t, "changes", changes(), []string{"Degraded ProviderUnavailable", "Lapsed"})
	})
	run(t, "a failure that its target caused has a row of its own, and neither begins nor ends an outage", func(t *testing.T) {
		mismatch := keychain.Error{Reason: keychain.PartitionMismatch}
		p, chain, changes := oneSource(t, failsFor(mismatch, works))
		askFor(t, chain, "good.test", "bad1.test")
		equal(t, "rows", rowsOf(chain), "bad1.test Unusable, identity Ready")
		p.set(failsFor(mismatch, fails(keychain.ProviderDenied)))
		askFor(t, chain, "other.test", "bad2.test")
		equal(t, "changes", changes(), []string{"Degraded ProviderDenied"})
	})
	run(t, "a tenant's lookup does not end an outage that the process found", func(t *testing.T) {
		_, chain, changes := oneSource(t, func(_ context.Context, req keychain.Request) (keychain.Result, error) {
			failure := specific
			failure.TargetCaused = !req.Workload.IsZero()
			return keychain.Result{}, &failure
		})
		for _, view := range []*keychain.Chain{chain, chain.For(teamA), chain, chain.For(teamA)} {
			askFor(t, view, "r.test")
			equal(t, "rows", rowsOf(chain), "identity Degraded")
			time.Sleep(time.Minute)
		}
		equal(t, "changes", changes(), []string{"Degraded ProviderUnavailable"})
	})
	run(t, "a scope that the rest of a broken source serves does not end its outage", func(t *testing.T) {
		broken := keychain.Error{Reason: keychain.InvalidConfig}
		_, chain, _ := oneSource(t, failsFor(broken, func(context.Context, keychain.Request) (keychain.Result, error) {
			return keychain.Result{Credentials: []keychain.Credential{login("one")}, Incomplete: &broken}, nil
		}))
		askFor(t, chain, "bad.test", "good.test")
		equal(t, "rows", rowsOf(chain), "identity Degraded")
	})
	run(t, "it is Ready if any scope is, whichever came last", func(t *testing.T) {
		p, chain, _ := oneSource(t, works)
		askFor(t, chain, "a.test")
		p.set(gives(time.Second))
		askFor(t, chain, "b.test")
		equal(t, "rows", rowsOf(chain), "identity Ready")
	})
	run(t, "workloads have rows of their own", func(t *testing.T) {
		p, chain, changes := oneSource(t, fails(keychain.InvalidConfig))
		p.scope.Shared = false
		askFor(t, chain.For(teamA), "r.test")
		p.set(works)
		askFor(t, chain.For(teamB), "r.test")
		equal(t, "rows", []string{rowsOf(chain), rowsOf(chain.For(teamA)), rowsOf(chain.For(teamB))}, []string{"", "identity Degraded", "identity Ready"})
		equal(t, "changes", changes(), nil)
	})
}

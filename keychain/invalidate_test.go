package keychain_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ctxchain/ctxchain/keychain"
)

// ownStub returns a stub whose results are each workload's own.
func ownStub(fetch fetchFunc) *stub { return &stub{name: "secrets", fetch: fetch} }

func TestInvalidate(t *testing.T) {
	run(t, "it drops one namespace's results, and no other's", func(t *testing.T) {
		own, process := ownStub(gives(time.Hour, "old")), newStub("cloud", keychain.Normal, gives(time.Hour, "cloud"))
		chain := newChain(t, keychain.Options{}, own, process)
		a, b := chain.For(teamA), chain.For(teamB)
		noError(t, accepting("cloud").try(t, a, "old", "cloud"))
		wantPassword(t, b, "old")
		own.set(gives(time.Hour, "new"))
		chain.Invalidate("a")
		wantPassword(t, a, "new")
		wantPassword(t, b, "old")
		noError(t, accepting("cloud").try(t, chain.For(keychain.Workload{Namespace: "a", ServiceAccount: "other"}), "new", "cloud"))
		process.wantFetches(t, 1)
	})
	run(t, "it drops a remembered failure, and the Reporter hears that it is over", func(t *testing.T) {
		var states []keychain.State
		p := newStub("cloud", keychain.Required, fails(keychain.ProviderUnavailable))
		chain := newChain(t, keychain.Options{Reporter: func(c keychain.Change) { states = append(states, c.State) }}, p)
		_, err := password(t.Context(), chain)
		wantError(t, err, keychain.ProviderUnavailable)
		p.set(gives(time.Hour, "mended"))
		chain.Invalidate("a")
		equal(t, "degraded after a tenant's invalidation", chain.Status().Degraded(), true)
		chain.Invalidate("")
		takes(t, 0, func() { wantPassword(t, chain, "mended") })
		synctest.Wait()
		equal(t, "the states reported", states, []keychain.State{keychain.StateDegraded, keychain.StateLapsed})
	})
	run(t, "a later lookup does not use a fetch that began before", func(t *testing.T) {
		p := ownStub(after(time.Second, gives(time.Hour, "old")))
		view := newChain(t, keychain.Options{}, p).For(teamA)
		go func() { _, _ = password(context.Background(), view) }()
		synctest.Wait()
		p.set(gives(time.Hour, "new"))
		view.Invalidate("a")
		wantPassword(t, view, "new")
		time.Sleep(2 * time.Second)
		wantPassword(t, view, "new")
	})
	run(t, "it drops a result whose refresh ignores its context", func(t *testing.T) {
		p := ownStub(issues(time.Hour, "revoked"))
		view := newChain(t, keychain.Options{}, p).For(teamA)
		wantPassword(t, view, "revoked")
		release := make(chan struct{})
		defer close(release)
		p.set(func(context.Context, keychain.Request) (keychain.Result, error) {
			<-release
			return keychain.Result{}, nil
		})
		time.Sleep(50 * time.Minute)
		wantPassword(t, view, "revoked")
		time.Sleep(time.Minute)
		view.Invalidate("a")
		wantFailure(t, view, keychain.ProviderTimeout)
		p.wantFetches(t, 2)
	})
	run(t, "an Authenticator that is held gives the new credential", func(t *testing.T) {
		p := ownStub(gives(time.Hour, "secret=old"))
		view := newChain(t, keychain.Options{}, p).For(teamA)
		auth, err := view.Resolve(app)
		noError(t, err)
		p.set(gives(time.Hour, "secret=new"))
		view.Invalidate("a")
		config, err := auth.Authorization()
		noError(t, err)
		equal(t, "the password", config.Password, "new")
	})
}

func TestOnChange(t *testing.T) {
	run(t, "a listener hears of changes until it stops", func(t *testing.T) {
		p := newStub("cloud", keychain.Normal, fails(keychain.ProviderUnavailable))
		chain := newChain(t, keychain.Options{}, p)
		var heard []keychain.Reason
		stop := chain.For(teamA).OnChange(func(c keychain.Change) { heard = append(heard, c.Reason) })
		wantFailure(t, chain, keychain.ProviderUnavailable)
		synctest.Wait()
		stop()
		p.set(gives(time.Hour, "mended"))
		time.Sleep(time.Minute)
		wantPassword(t, chain, "mended")
		synctest.Wait()
		equal(t, "what was heard", heard, []keychain.Reason{keychain.ProviderUnavailable})
	})
}

func TestManyNamespaces(t *testing.T) {
	run(t, "do not push out the process's token", func(t *testing.T) {
		cloud := newStub("cloud", keychain.Normal, gives(time.Hour, "cloud"))
		chain := newChain(t, keychain.Options{}, ownStub(gives(time.Hour)), cloud)
		for i := range 10_100 {
			wantPassword(t, chain.For(keychain.Workload{Namespace: fmt.Sprint("tenant-", i)}), "cloud")
		}
		cloud.wantFetches(t, 1)
	})
}

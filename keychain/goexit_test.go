package keychain_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ctxchain/ctxchain/keychain"
)

// A fake that calls t.Fatal ends its goroutine by runtime.Goexit.
func TestGoexit(t *testing.T) {
	exits := func(context.Context, keychain.Request) (keychain.Result, error) {
		runtime.Goexit()
		return keychain.Result{}, nil
	}
	run(t, "in Fetch, it is the provider's failure at once", func(t *testing.T) {
		p := newStub("p", keychain.Normal, exits)
		chain := newChain(t, keychain.Options{}, p, newStub("q", keychain.Normal, gives(time.Hour, "two")))
		for range 2 {
			takes(t, 0, func() {
				equal(t, "the provider", wantError(t, accepting().try(t, chain, "two", ""), keychain.ProviderUnavailable, "Goexit").Provider, "p")
			})
			time.Sleep(time.Minute)
		}
		p.set(gives(time.Hour, "one"))
		wantPassword(t, chain, "one")
	})
	run(t, "in a background refresh, the old credential still serves", func(t *testing.T) {
		p := newStub("p", keychain.Normal, issues(time.Hour, "one"))
		chain := newChain(t, keychain.Options{}, p)
		wantPassword(t, chain, "one")
		p.set(exits)
		time.Sleep(55 * time.Minute)
		wantPassword(t, chain, "one")
		p.wantFetches(t, 2)
		wantPassword(t, chain, "one")
	})
	run(t, "in the Reporter, later changes are still delivered", func(t *testing.T) {
		var reported []string
		release := make(chan struct{})
		chain := newChain(t, keychain.Options{Reporter: func(c keychain.Change) {
			<-release
			reported = append(reported, c.Provider)
			runtime.Goexit()
		}}, newStub("p", keychain.Normal, fails(keychain.ProviderDenied)), newStub("q", keychain.Normal, fails(keychain.ProviderDenied)))
		wantFailure(t, chain, keychain.ProviderDenied)
		close(release)
		synctest.Wait()
		equal(t, "reported", reported, []string{"p", "q"})
		takes(t, 0, func() { noError(t, chain.Close()) })
	})
}

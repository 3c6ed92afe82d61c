package keychain_test

import (
	"context"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/keychain"
)

// withHelper returns a provider that has the logins "first" and "last", and a deferred helper between them.
func withHelper(fetch fetchFunc) (files, helper *stub) {
	helper = newStub("helper h", keychain.Normal, fetch)
	return newStub("files", keychain.Normal, func(ctx context.Context, req keychain.Request) (keychain.Result, error) {
		result, err := gives(time.Hour, "first", "last")(ctx, req)
		result.Deferred = []keychain.Deferred{{Provider: helper, Before: "last"}, {}}
		return result, err
	}), helper
}

func onlyHelper(helper *stub) *stub {
	return newStub("files", keychain.Normal, func(context.Context, keychain.Request) (keychain.Result, error) {
		return keychain.Result{MaxAge: time.Hour, Deferred: []keychain.Deferred{{Provider: helper}}}, nil
	})
}

func TestDeferred(t *testing.T) {
	run(t, "it is asked in its turn, and only then", func(t *testing.T) {
		files, helper := withHelper(gives(time.Hour, "helped"))
		chain := newChain(t, keychain.Options{}, files, newStub("next", keychain.Normal, gives(time.Hour, "next")))
		noError(t, accepting("first").try(t, chain, "first"))
		wantPassword(t, chain, "first")
		helper.wantFetches(t, 0)
		noError(t, accepting("next").try(t, chain, "first", "helped", "last", "next"))
		noError(t, accepting("helped").try(t, chain, "first", "helped"))
		helper.wantFetches(t, 1)
	})
	run(t, "a slow one never loses to a login that is refused", func(t *testing.T) {
		files, _ := withHelper(after(4*time.Second, gives(time.Hour, "helped")))
		takes(t, 4*time.Second, func() {
			noError(t, accepting("helped").try(t, newChain(t, keychain.Options{}, files), "first", "last", "", "helped"))
		})
	})
	run(t, "a hung one holds up no public image, and is named for a private one", func(t *testing.T) {
		chain := newChain(t, keychain.Options{}, onlyHelper(newStub("helper h", keychain.Normal, hangs)))
		takes(t, 500*time.Millisecond, func() { noError(t, accepting("").try(t, chain, "")) })
		wantError(t, chain.Try(within(t, time.Second), app, accepting().attempt), keychain.ProviderTimeout, "files: the deadline passed while waiting for helper h")
	})
	run(t, "ResolveContext waits for it, and its Authenticator stays with it", func(t *testing.T) {
		helper := newStub("helper h", keychain.Normal, after(4*time.Second, gives(time.Second, "helped=one")))
		auth, err := newChain(t, keychain.Options{}, onlyHelper(helper)).ResolveContext(within(t, 5*time.Second), app)
		noError(t, err)
		helper.set(gives(time.Second, "helped=two"))
		time.Sleep(time.Second)
		config, err := auth.Authorization()
		noError(t, err)
		equal(t, "the password", config.Password, "two")
	})
	run(t, "a refused one is fetched again", func(t *testing.T) {
		helper := newStub("helper h", keychain.Normal, gives(time.Hour, "helped=old"))
		chain := newChain(t, keychain.Options{}, onlyHelper(helper))
		wantPassword(t, chain, "old")
		helper.set(gives(time.Hour, "helped=new"))
		noError(t, accepting("new").try(t, chain, "old", "new"))
	})
	run(t, "with FailFast its failure is the result, unless its provider has more", func(t *testing.T) {
		files, helper := withHelper(fails(keychain.ProviderUnavailable))
		noError(t, accepting("last").try(t, newChain(t, keychain.Options{FailFast: true}, files), "first", "last"))
		wantError(t, accepting("").try(t, newChain(t, keychain.Options{FailFast: true}, onlyHelper(helper))), keychain.ProviderUnavailable)
	})
	run(t, "Explain lists it", func(t *testing.T) {
		chain := newChain(t, keychain.Options{}, onlyHelper(newStub("helper h", keychain.Normal, after(time.Second, gives(time.Hour, "helped")))))
		equal(t, "the trace", chain.Explain(t.Context(), app).String(), "files helped: found")
	})
}

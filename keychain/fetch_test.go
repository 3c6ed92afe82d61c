package keychain_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/keychain"
)

func TestNoSurpriseIO(t *testing.T) {
	run(t, "making a chain and its views fetches nothing", func(t *testing.T) {
		p := newStub("p", keychain.Normal, gives(time.Minute, "one"))
		newChain(t, keychain.Options{}, p, nil).For(teamA).With(p).Status()
		p.wantFetches(t, 0)
	})
	run(t, "providers are asked only until a credential is accepted", func(t *testing.T) {
		elsewhere := newStub("elsewhere", keychain.Normal, gives(time.Minute, "zero"))
		elsewhere.only = "other.test"
		later := newStub("later", keychain.Normal, gives(time.Minute, "two"))
		chain := newChain(t, keychain.Options{}, elsewhere, newStub("first", keychain.Normal, gives(time.Minute, "one")), later)
		noError(t, accepting("one").try(t, chain, "one"))
		wantPassword(t, chain, "one")
		elsewhere.wantFetches(t, 0)
		later.wantFetches(t, 0)
	})
}

type contextKey struct{}

func TestOneFetch(t *testing.T) {
	run(t, "concurrent requests share it", func(t *testing.T) {
		p := newStub("p", keychain.Normal, after(time.Second, gives(0, "one")))
		chain := newChain(t, keychain.Options{}, p)
		var callers sync.WaitGroup
		for range 200 {
			callers.Go(func() {
				if got, err := password(t.Context(), chain); got != "one" {
					t.Errorf("password = %q, %v", got, err)
				}
			})
		}
		callers.Wait()
		p.wantFetches(t, 1)
	})
	run(t, "it keeps the first caller's values, outlives that caller and fills the cache", func(t *testing.T) {
		p := newStub("p", keychain.Normal, after(5*time.Second, func(ctx context.Context, req keychain.Request) (keychain.Result, error) {
			return gives(time.Minute, ctx.Value(contextKey{}).(string))(ctx, req)
		}))
		chain := newChain(t, keychain.Options{}, p)
		takes(t, time.Second, func() {
			_, err := password(context.WithValue(within(t, time.Second), contextKey{}, "first"), chain)
			e := wantError(t, err, keychain.ProviderTimeout, "r.test/team/app: p: ")
			equal(t, "wraps the deadline, names the provider", errors.Is(err, context.DeadlineExceeded) && e.Provider == "p", true)
		})
		time.Sleep(10 * time.Second)
		takes(t, 0, func() { wantPassword(t, chain, "first") })
		p.wantFetches(t, 1)
	})
	run(t, "a cancelled caller gets Canceled", func(t *testing.T) {
		chain := newChain(t, keychain.Options{}, newStub("p", keychain.Normal, hangs))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		err := chain.Try(ctx, app, accepting("").attempt)
		wantError(t, err, keychain.Canceled, "p: ")
		equal(t, "wraps ctx.Err()", errors.Is(err, context.Canceled), true)
	})
	run(t, "it ends at the chain's Timeout", func(t *testing.T) {
		chain := newChain(t, keychain.Options{Timeout: 3 * time.Second}, newStub("p", keychain.Required, hangs))
		takes(t, 3*time.Second, func() {
			_, err := chain.Resolve(app)
			wantError(t, err, keychain.ProviderTimeout, "within 3s")
		})
	})
	run(t, "a hung scope delays no other", func(t *testing.T) {
		p := newStub("p", keychain.Normal, func(ctx context.Context, req keychain.Request) (keychain.Result, error) {
			if req.Workload.Namespace == "a" {
				return hangs(ctx, req)
			}
			return gives(time.Minute, "b")(ctx, req)
		})
		p.scope.Shared = false
		chain := newChain(t, keychain.Options{}, p)
		go chain.For(teamA).Explain(t.Context(), app)
		synctest.Wait()
		takes(t, 0, func() { wantPassword(t, chain.For(teamB), "b") })
	})
	run(t, "a panic is the provider's failure", func(t *testing.T) {
		p := newStub("p", keychain.Normal, func(context.Context, keychain.Request) (keychain.Result, error) { panic("boom") })
		chain := newChain(t, keychain.Options{}, p, panicsInMatch{p}, newStub("q", keychain.Normal, gives(time.Minute, "two")))
		wantError(t, accepting().try(t, chain, "two", ""), keychain.ProviderUnavailable, "p: panic: boom", "panic: bang")
		wantPassword(t, chain, "two")
	})
}

type panicsInMatch struct{ keychain.Provider }

func (panicsInMatch) Match(keychain.Request) (keychain.Scope, bool) { panic("bang") }

// A stuckKeychain ignores every context until it is released.
type stuckKeychain struct {
	release chan struct{}
	calls   atomic.Int32
}

func (k *stuckKeychain) Resolve(authn.Resource) (authn.Authenticator, error) {
	k.calls.Add(1)
	<-k.release
	return &authn.Basic{Username: "user", Password: "late"}, nil
}

type keychainFunc func() (authn.Authenticator, error)

func (f keychainFunc) Resolve(authn.Resource) (authn.Authenticator, error) { return f() }

func TestAdapt(t *testing.T) {
	run(t, "a keychain that ignores ctx costs one goroutine, and its late answer is used", func(t *testing.T) {
		stuck := &stuckKeychain{release: make(chan struct{})}
		chain := newChain(t, keychain.Options{}, keychain.Adapt("legacy", stuck))
		for range 100 {
			wantError(t, chain.Try(within(t, time.Second), app, accepting().attempt), keychain.ProviderTimeout, "legacy")
			time.Sleep(10 * time.Second)
		}
		_, err := chain.Resolve(app) // it returns even with no deadline
		wantError(t, err, keychain.ProviderTimeout, "legacy")
		equal(t, "calls", stuck.calls.Load(), 1)
		equal(t, "degraded", chain.Status().Degraded(), true)
		close(stuck.release)
		synctest.Wait()
		wantPassword(t, chain, "late")
	})
	run(t, "its error is kept", func(t *testing.T) {
		cause := errors.New("vault is sealed")
		chain := newChain(t, keychain.Options{}, keychain.Adapt("vault", keychainFunc(func() (authn.Authenticator, error) { return nil, cause })))
		err := accepting().try(t, chain, "")
		wantError(t, err, keychain.ProviderUnavailable, "vault: vault is sealed")
		equal(t, "wraps the cause", errors.Is(err, cause), true)
	})
	run(t, "anonymous is an empty answer, and nil is InvalidConfig", func(t *testing.T) {
		chain := newChain(t, keychain.Options{}, keychain.Adapt("none", authn.NewMultiKeychain()), keychain.Adapt("nil", nil))
		wantError(t, accepting().try(t, chain, ""), keychain.InvalidConfig, "none: empty")
	})
	run(t, "it is the process's identity, unless it is given to a workload's view", func(t *testing.T) {
		adapted := keychain.Adapt("k", keychainFunc(func() (authn.Authenticator, error) { return &authn.Basic{Password: "one"}, nil }))
		view := newChain(t, keychain.Options{IsolateWorkloads: true}, adapted).For(teamA)
		wantPassword(t, view, "")
		wantPassword(t, view.With(adapted), "one")
	})
}

func TestClose(t *testing.T) {
	run(t, "it releases callers, waits for fetches, and fails later lookups", func(t *testing.T) {
		var ended atomic.Bool
		chain := keychain.New(keychain.Options{})
		view := chain.For(teamA).With(newStub("p", keychain.Normal, func(ctx context.Context, req keychain.Request) (keychain.Result, error) {
			defer ended.Store(true)
			defer time.Sleep(time.Second)
			return hangs(ctx, req)
		}))
		waiter := make(chan error, 1)
		go func() { waiter <- view.Try(t.Context(), app, accepting("").attempt) }()
		synctest.Wait()
		takes(t, time.Second, func() { noError(t, chain.Close()) })
		equal(t, "the fetch has ended", ended.Load(), true)
		wantError(t, <-waiter, keychain.Canceled, "closed")
		_, err := chain.Resolve(app)
		wantError(t, err, keychain.Canceled, "closed")
		noError(t, chain.Close())
	})
	run(t, "it names a fetch that will not end", func(t *testing.T) {
		stuck := &stuckKeychain{release: make(chan struct{})}
		defer close(stuck.release)
		chain := keychain.New(keychain.Options{}, keychain.Adapt("legacy", stuck))
		chain.Explain(within(t, time.Second), app)
		takes(t, 2*time.Second, func() { wantError(t, chain.Close(), keychain.ProviderTimeout, "legacy") })
	})
	run(t, "on a view it does nothing", func(t *testing.T) {
		chain := newChain(t, keychain.Options{}, newStub("p", keychain.Normal, gives(time.Minute, "one")))
		noError(t, errors.Join(chain.For(teamA).Close(), chain.For(keychain.Workload{}).Close(), chain.With().Close()))
		wantPassword(t, chain, "one")
	})
}

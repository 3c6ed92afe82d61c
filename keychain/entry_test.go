package keychain_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/keychain"
)

func TestFreshness(t *testing.T) {
	warm := func(t *testing.T, fetch fetchFunc) (*stub, *keychain.Chain) {
		t.Helper()
		p := newStub("p", keychain.Required, fetch)
		chain := newChain(t, keychain.Options{}, p)
		wantPassword(t, chain, "old")
		return p, chain
	}
	run(t, "a refresh comes at three quarters of a life, in the background", func(t *testing.T) {
		p, chain := warm(t, issues(100*time.Minute, "token=old"))
		p.set(after(time.Second, issues(100*time.Minute, "token=new")))
		time.Sleep(69 * time.Minute)
		wantPassword(t, chain, "old")
		time.Sleep(12 * time.Minute)
		p.wantFetches(t, 1) // an idle chain does nothing
		takes(t, 0, func() { wantPassword(t, chain, "old") })
		time.Sleep(2 * time.Second)
		wantPassword(t, chain, "new")
		p.wantFetches(t, 2)
	})
	run(t, "if it fails the old one serves until it expires, and never after", func(t *testing.T) {
		p, chain := warm(t, issues(100*time.Minute, "old"))
		p.set(fails(keychain.ProviderUnavailable))
		for range 99 {
			time.Sleep(time.Minute)
			wantPassword(t, chain, "old")
		}
		equal(t, "degraded", chain.Status().Degraded(), true)
		time.Sleep(time.Minute)
		_, err := password(t.Context(), chain)
		wantError(t, err, keychain.ProviderUnavailable)
		wantError(t, accepting("old").try(t, chain, ""), keychain.ProviderUnavailable)
	})
	for name, fetch := range map[string]fetchFunc{"an empty result": gives(time.Minute), "ProviderDenied": fails(keychain.ProviderDenied)} {
		run(t, name+" drops it at once", func(t *testing.T) {
			p, chain := warm(t, issues(100*time.Minute, "old"))
			p.set(fetch)
			time.Sleep(81 * time.Minute)
			chain.Explain(t.Context(), app)
			p.wantFetches(t, 2)
			noError(t, accepting("old", "").try(t, chain, ""))
		})
	}
	for name, fetch := range map[string]fetchFunc{"one that arrives expired": issues(-time.Hour, "old"), "one with no MaxAge or Expires": gives(0, "old")} {
		run(t, name+" is used and not kept", func(t *testing.T) {
			p, chain := warm(t, fetch)
			noError(t, accepting("old").try(t, chain, "old"))
			p.wantFetches(t, 2)
		})
	}
	run(t, "after MaxAge the caller waits for a recheck, which is given Previous", func(t *testing.T) {
		p, chain := warm(t, gives(5*time.Second, "secret=old"))
		p.set(after(time.Second, gives(5*time.Second, "secret=new")))
		time.Sleep(4 * time.Second)
		wantPassword(t, chain, "old")
		time.Sleep(time.Second)
		wantPassword(t, chain, "new")
		equal(t, "Previous", p.seen()[1].Previous.Credentials[0].Config.Password, "old")
	})
	run(t, "rechecks do not put off the refresh", func(t *testing.T) {
		exchanges := 0
		_, chain := warm(t, func(ctx context.Context, req keychain.Request) (keychain.Result, error) {
			if req.Previous.Version != "" {
				return req.Previous, nil
			}
			exchanges++
			result, err := issues(100*time.Minute, []string{"token=old", "token=new"}[exchanges-1])(ctx, req)
			result.MaxAge, result.Version = 20*time.Second, "v1"
			return result, err
		})
		for range 82 {
			time.Sleep(time.Minute)
			chain.Explain(t.Context(), app)
		}
		wantPassword(t, chain, "new")
	})
	run(t, "a secret outlives its source's outage by 30s", func(t *testing.T) {
		p, chain := warm(t, gives(5*time.Second, "old"))
		p.set(fails(keychain.ProviderUnavailable))
		time.Sleep(34 * time.Second)
		wantPassword(t, chain, "old")
		time.Sleep(time.Second)
		_, err := password(t.Context(), chain)
		wantError(t, err, keychain.ProviderUnavailable)
	})
	run(t, "but not word that it is broken", func(t *testing.T) {
		p, chain := warm(t, gives(5*time.Second, "old"))
		p.set(fails(keychain.InvalidConfig))
		time.Sleep(5 * time.Second)
		_, err := password(t.Context(), chain)
		wantError(t, err, keychain.InvalidConfig)
	})
}

func TestBackoff(t *testing.T) {
	run(t, "it grows from 1s to 30s, and recovery needs no restart", func(t *testing.T) {
		p := newStub("p", keychain.Required, fails(keychain.ProviderUnavailable))
		chain := newChain(t, keychain.Options{}, p)
		for i, seconds := range []int{1, 2, 4, 8, 16, 30, 30, 30} {
			most := time.Duration(seconds) * time.Second
			_, err := chain.Resolve(app)
			wait := wantError(t, err, keychain.ProviderUnavailable).RetryAfter
			if wait > most || wait < max(most*3/4, time.Second) {
				t.Fatalf("backoff %d = %s, want up to %s", i, wait, most)
			}
			time.Sleep(wait - time.Millisecond)
			chain.Explain(t.Context(), app)
			p.wantFetches(t, i+1)
			time.Sleep(time.Millisecond)
		}
		p.set(gives(time.Minute, "one"))
		wantPassword(t, chain, "one")
	})
	for asked, want := range map[time.Duration]time.Duration{7 * time.Second: 7 * time.Second, time.Hour: 30 * time.Second} {
		run(t, "a provider's RetryAfter of "+asked.String(), func(t *testing.T) {
			chain := newChain(t, keychain.Options{}, newStub("p", keychain.Required, func(context.Context, keychain.Request) (keychain.Result, error) {
				return keychain.Result{}, &keychain.Error{Reason: keychain.ProviderThrottled, RetryAfter: asked}
			}))
			_, err := chain.Resolve(app)
			equal(t, "RetryAfter", wantError(t, err, keychain.ProviderThrottled).RetryAfter, want)
		})
	}
}

func TestAuthenticator(t *testing.T) {
	hold := func(t *testing.T, p *stub, later ...keychain.Provider) authn.Authenticator {
		t.Helper()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel() // it must not keep this
		auth, err := newChain(t, keychain.Options{}, append([]keychain.Provider{p}, later...)...).ResolveContext(ctx, app)
		noError(t, err)
		return auth
	}
	want := func(t *testing.T, auth authn.Authenticator, password string) {
		t.Helper()
		config, err := auth.Authorization()
		noError(t, err)
		equal(t, "password", config.Password, password)
		config.Password = "scribbled on"
	}
	run(t, "held for days, it is current", func(t *testing.T) {
		p := newStub("p", keychain.Optional, issues(time.Hour, "token=old"))
		auth := hold(t, p)
		p.set(issues(time.Hour, "token=new"))
		time.Sleep(72 * time.Hour)
		want(t, auth, "new")
	})
	for name, fetch := range map[string]fetchFunc{"cached": issues(time.Hour, "one"), "uncached": gives(0, "one")} {
		run(t, "each blob costs no fetch of a credential that is "+name, func(t *testing.T) {
			p := newStub("p", keychain.Normal, fetch)
			auth := hold(t, p)
			for range 100 {
				want(t, auth, "one")
			}
			p.wantFetches(t, 1)
		})
	}
	run(t, "it keeps to its source, and fails rather than change identity", func(t *testing.T) {
		p := newStub("p", keychain.Normal, gives(time.Second, "mine"))
		auth := hold(t, p, newStub("q", keychain.Normal, gives(time.Second, "mine=another's")))
		p.set(gives(time.Second, "newcomer", "mine"))
		time.Sleep(time.Second)
		want(t, auth, "mine")
		p.set(gives(time.Second, "newcomer"))
		time.Sleep(time.Second)
		_, err := auth.Authorization()
		wantError(t, err, keychain.Unauthorized, "mine no longer")
	})
	run(t, "with its token expired it gives the refresh error, within the deadline", func(t *testing.T) {
		p := newStub("p", keychain.Optional, issues(time.Hour, "dead"))
		auth := hold(t, p)
		p.set(after(5*time.Second, fails(keychain.ProviderThrottled)))
		time.Sleep(time.Hour)
		takes(t, time.Second, func() {
			_, err := authn.Authorization(within(t, time.Second), auth)
			equal(t, "wraps the deadline", errors.Is(err, context.DeadlineExceeded), true)
		})
		_, err := auth.Authorization()
		wantError(t, err, keychain.ProviderThrottled)
	})
}

func TestFailedRefetchHealsByItself(t *testing.T) {
	run(t, "though its old token is good for hours", func(t *testing.T) {
		p := newStub("p", keychain.Required, issues(12*time.Hour, "token"))
		chain := newChain(t, keychain.Options{}, p)
		wantPassword(t, chain, "token")
		p.set(fails(keychain.ProviderThrottled))
		wantError(t, accepting().try(t, chain, "token", ""), keychain.ProviderThrottled)
		p.set(issues(12*time.Hour, "token"))
		keepAsking(t, chain, 3*time.Second)
		equal(t, "degraded", chain.Status().Degraded(), false)
	})
}

func TestHungRefreshDelaysNobody(t *testing.T) {
	run(t, "though rechecks fall due meanwhile", func(t *testing.T) {
		p := newStub("p", keychain.Required, func(ctx context.Context, req keychain.Request) (keychain.Result, error) {
			result, err := issues(time.Hour, "token")(ctx, req)
			result.MaxAge, result.Version = 20*time.Second, "v1"
			return result, err
		})
		chain := newChain(t, keychain.Options{}, p)
		wantPassword(t, chain, "token")
		p.set(func(ctx context.Context, req keychain.Request) (keychain.Result, error) {
			if req.Previous.Version != "" {
				return req.Previous, nil
			}
			return hangs(ctx, req)
		})
		for range 3590 {
			time.Sleep(time.Second)
			takes(t, 0, func() { wantPassword(t, chain, "token") })
		}
	})
}

func TestExpiryDuringARecheck(t *testing.T) {
	run(t, "the dead token is not taken for one that arrived expired", func(t *testing.T) {
		tokens := []string{"token=old", "token=new"}
		chain := newChain(t, keychain.Options{}, newStub("p", keychain.Required, func(ctx context.Context, req keychain.Request) (keychain.Result, error) {
			if req.Previous.Version != "" {
				time.Sleep(2 * time.Second)
				return req.Previous, nil
			}
			result, err := issues(time.Hour, tokens[0])(ctx, req)
			tokens, result.MaxAge, result.Version = tokens[1:], 20*time.Second, "v1"
			return result, err
		}))
		wantPassword(t, chain, "old")
		time.Sleep(time.Hour - time.Second)
		noError(t, accepting("new").try(t, chain, "new"))
	})
}

// The monotonic clock stops while a laptop sleeps, and a credential's life does not.
func TestExpiryGoesByTheWallClock(t *testing.T) {
	chain := newChain(t, keychain.Options{}, newStub("p", keychain.Normal, issues(time.Hour, "a")))
	noError(t, chain.Try(t.Context(), app, func(_ context.Context, c keychain.Credential) error {
		equal(t, "Expires", c.Expires.String(), c.Expires.Round(0).String())
		equal(t, "it expires", c.Expires.IsZero(), false)
		return nil
	}))
}

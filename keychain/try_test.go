package keychain_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/rank"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
)

const patience = 500 * time.Millisecond

func TestTry(t *testing.T) {
	run(t, "each credential in order, anonymous last", func(t *testing.T) {
		chain := newChain(t, keychain.Options{},
			newStub("p", keychain.Normal, gives(time.Minute, "one", "two")), newStub("q", keychain.Optional, gives(time.Minute, "three")))
		noError(t, accepting("").try(t, chain, "one", "two", "three", ""))
	})
	for status, movesOn := range map[int]bool{401: true, 403: true, 400: false, 404: false, 429: false, 500: false} {
		run(t, "a transport.Error with "+http.StatusText(status), func(t *testing.T) {
			chain := newChain(t, keychain.Options{}, newStub("p", keychain.Normal, gives(time.Minute, "one")))
			answer := &transport.Error{StatusCode: status}
			err := chain.Try(t.Context(), app, func(_ context.Context, c keychain.Credential) error {
				if c.Anonymous() {
					return nil
				}
				return answer
			})
			equal(t, "moved on", err == nil, movesOn)
			equal(t, "ended with the error", errors.Is(err, answer), !movesOn)
		})
	}
	run(t, "an attempt cannot change the cache", func(t *testing.T) {
		chain := newChain(t, keychain.Options{}, newStub("p", keychain.Normal, gives(time.Minute, "one")))
		noError(t, chain.Try(t.Context(), app, func(_ context.Context, c keychain.Credential) error {
			c.Config.Password = "changed"
			return nil
		}))
		wantPassword(t, chain, "one")
	})
	run(t, "a provider's sloppy sources are made usable", func(t *testing.T) {
		chain := newChain(t, keychain.Options{}, newStub("p", keychain.Normal, func(context.Context, keychain.Request) (keychain.Result, error) {
			return keychain.Result{Credentials: []keychain.Credential{{}, login("=one"), login("=two")}}, nil
		}))
		wantError(t, accepting().try(t, chain, "one", "two", ""), keychain.Unauthorized, "p p: refused", "p p #2: refused")
	})
	run(t, "a credential that expires before its turn is not shown", func(t *testing.T) {
		chain := newChain(t, keychain.Options{}, newStub("p", keychain.Normal, func(context.Context, keychain.Request) (keychain.Result, error) {
			brief := login("two")
			brief.Expires = time.Now().Add(time.Second)
			return keychain.Result{Credentials: []keychain.Credential{login("one"), brief}}, nil
		}))
		r := accepting("")
		noError(t, chain.Try(t.Context(), app, func(ctx context.Context, c keychain.Credential) error {
			time.Sleep(2 * time.Second)
			return r.attempt(ctx, c)
		}))
		equal(t, "shown", r.shown, []string{"one", ""})
	})
}

// search makes the resolver's call. An error of attempt is a refusal, unless it is an *Error.
func search(ctx context.Context, chain *keychain.Chain, earlier keychain.Trace, attempt func(context.Context, keychain.Credential) error) (keychain.Trace, error) {
	trace, failure := chain.Link(seam.Key{}).Search(ctx, app, seam.Search{}, earlier, func(c keychain.Credential, _ bool) seam.Outcome {
		err := attempt(ctx, c)
		if err == nil || keychain.ReasonOf(err) != "" {
			return seam.Outcome{Err: err}
		}
		return seam.Outcome{Err: &keychain.Error{Reason: keychain.Unauthorized, Message: "denied"}, Summary: err.Error(), Next: seam.Refused, Rank: rank.LoginRefused}
	})
	if failure != nil {
		return trace, failure
	}
	return trace, nil
}

func TestSearchWithAnEarlierTrace(t *testing.T) {
	step := func(t *testing.T, chain *keychain.Chain, earlier keychain.Trace, r *registry, want ...string) keychain.Trace {
		t.Helper()
		trace, _ := search(t.Context(), chain, earlier, r.attempt)
		equal(t, "passwords shown", r.shown, want)
		return trace
	}
	run(t, "what was refused is held back until it is needed", func(t *testing.T) {
		p := newStub("p", keychain.Normal, gives(time.Hour, "one", "two"))
		chain := newChain(t, keychain.Options{}, p)
		first := step(t, chain, nil, accepting("two"), "one", "two")
		equal(t, "the trace", step(t, chain, first, accepting("two"), "two"), first)
		p.wantFetches(t, 1)
		step(t, chain, first, accepting("one", ""), "two", "one")
	})
	run(t, "and still comes before anonymous when the accepted source has gone", func(t *testing.T) {
		p := newStub("p", keychain.Normal, gives(time.Second, "one", "two"))
		chain := newChain(t, keychain.Options{}, p)
		first := step(t, chain, nil, accepting("two"), "one", "two")
		p.set(gives(time.Second, "one"))
		time.Sleep(time.Second)
		step(t, chain, first, accepting("two", ""), "one", "")
	})
	run(t, "a new source ahead of the accepted one is tried", func(t *testing.T) {
		p := newStub("p", keychain.Normal, gives(time.Second, "stale"))
		chain := newChain(t, keychain.Options{}, p)
		first := step(t, chain, nil, accepting(""), "stale", "")
		step(t, chain, first, accepting(""), "")
		p.set(gives(time.Second, "stale", "new"))
		time.Sleep(time.Second)
		step(t, chain, first, accepting("new", ""), "new")
	})
}

func TestRefusalFetchesAgain(t *testing.T) {
	run(t, "and retries what has changed", func(t *testing.T) {
		p := newStub("p", keychain.Normal, gives(time.Hour, "fixed", "token=old"))
		chain := newChain(t, keychain.Options{}, p)
		wantPassword(t, chain, "fixed")
		p.set(gives(time.Hour, "fixed", "token=new"))
		noError(t, accepting("new").try(t, chain, "fixed", "old", "new"))
		equal(t, "the second fetch", p.seen()[1].Refused && p.seen()[1].Previous.Credentials == nil, true)
	})
	run(t, "not an answer that is new, and then once in 10s", func(t *testing.T) {
		p := newStub("p", keychain.Normal, gives(time.Hour, "one"))
		chain := newChain(t, keychain.Options{}, p)
		for _, fetches := range []int{1, 2, 2, 2, 2, 3} {
			wantError(t, accepting().try(t, chain, "one", ""), keychain.Unauthorized)
			p.wantFetches(t, fetches)
			time.Sleep(3 * time.Second)
		}
	})
	run(t, "while the old answer serves other callers", func(t *testing.T) {
		p := newStub("p", keychain.Normal, gives(time.Hour, "token=old"))
		chain := newChain(t, keychain.Options{}, p)
		wantPassword(t, chain, "old")
		p.set(after(5*time.Second, gives(time.Hour, "token=new")))
		done := make(chan error)
		go func() { done <- chain.Try(t.Context(), app, accepting("new").attempt) }()
		p.wantFetches(t, 2)
		takes(t, 0, func() { wantPassword(t, chain, "old") })
		noError(t, <-done)
	})
	run(t, "and its failure is the cause, each time", func(t *testing.T) {
		p := newStub("p", keychain.Normal, issues(time.Hour, "revoked"))
		chain := newChain(t, keychain.Options{}, p)
		wantPassword(t, chain, "revoked")
		p.set(fails(keychain.ProviderUnavailable))
		first := wantError(t, accepting().try(t, chain, "revoked", ""), keychain.ProviderUnavailable)
		equal(t, "the text", accepting().try(t, chain, "revoked", "").Error(), first.Error())
	})
}

func TestWaiting(t *testing.T) {
	run(t, "a public image passes a hung Optional scope, and later ones do not wait", func(t *testing.T) {
		chain := newChain(t, keychain.Options{}, newStub("cloud", keychain.Optional, hangs))
		takes(t, patience, func() { noError(t, accepting("").try(t, chain, "")) })
		for range 200 { // through several failures and retries
			takes(t, 0, func() { noError(t, accepting("").try(t, chain, "")) })
			time.Sleep(time.Second)
		}
	})
	run(t, "a slow but healthy one still wins", func(t *testing.T) {
		chain := newChain(t, keychain.Options{},
			newStub("cloud", keychain.Optional, after(4*time.Second, gives(time.Minute, "slow"))), newStub("q", keychain.Normal, gives(time.Minute, "later")))
		takes(t, 4*time.Second, func() { noError(t, accepting("slow").try(t, chain, "later", "", "slow")) })
	})
	for answer, fetch := range map[string]fetchFunc{"a credential": gives(time.Minute, "slow"), "nothing": gives(time.Minute)} {
		run(t, "past it only success is final, when it then gives "+answer, func(t *testing.T) {
			chain := newChain(t, keychain.Options{}, newStub("cloud", keychain.Optional, after(2*time.Second, fetch)))
			hidden := &transport.Error{StatusCode: http.StatusNotFound}
			takes(t, 2*time.Second, func() {
				err := chain.Try(t.Context(), app, func(_ context.Context, c keychain.Credential) error {
					if c.Anonymous() {
						return hidden
					}
					return nil
				})
				equal(t, "the 404 stands", errors.Is(err, hidden), answer == "nothing")
			})
		})
	}
	run(t, "a private image waits for it until the deadline", func(t *testing.T) {
		chain := newChain(t, keychain.Options{}, newStub("cloud", keychain.Optional, hangs))
		takes(t, 5*time.Second, func() {
			err := chain.Try(within(t, 5*time.Second), app, accepting().attempt)
			wantError(t, err, keychain.ProviderTimeout, "cloud: ", "anonymous: refused")
			equal(t, "wraps the deadline", errors.Is(err, context.DeadlineExceeded), true)
		})
	})
	for name, need := range map[string]keychain.Need{"Normal": keychain.Normal, "Required": keychain.Required} {
		run(t, name+" is never skipped", func(t *testing.T) {
			chain := newChain(t, keychain.Options{}, newStub("p", need, after(20*time.Second, gives(0, "slow"))))
			noError(t, accepting("slow", "").try(t, chain, "slow"))
			got, err := password(within(t, 25*time.Second), chain)
			noError(t, err)
			equal(t, "password", got, "slow")
		})
	}
	run(t, "ResolveContext waits half the time left, or Patience after a failure", func(t *testing.T) {
		chain := newChain(t, keychain.Options{}, newStub("cloud", keychain.Optional, hangs))
		for _, wait := range []time.Duration{5 * time.Second, patience} {
			takes(t, wait, func() {
				auth, err := chain.ResolveContext(within(t, 10*time.Second), app)
				noError(t, err)
				equal(t, "is authn.Anonymous", auth == authn.Anonymous, true)
			})
			time.Sleep(time.Minute)
		}
	})
}

func TestModes(t *testing.T) {
	broken := func(need keychain.Need) (*stub, *stub) {
		return newStub("broken", need, fails(keychain.ProviderDenied)), newStub("later", keychain.Normal, gives(time.Minute, "two"))
	}
	run(t, "a failure is passed over, and is the cause of a refusal", func(t *testing.T) {
		first, later := broken(keychain.Normal)
		chain := newChain(t, keychain.Options{}, first, later)
		wantPassword(t, chain, "two")
		noError(t, accepting("").try(t, chain, "two", ""))
		wantError(t, accepting().try(t, chain, "two", ""), keychain.ProviderDenied, "broken: it broke", "hint: mend it")
	})
	run(t, "after a Required failure of the process's, a later login is used", func(t *testing.T) {
		first, later := broken(keychain.Required)
		chain := newChain(t, keychain.Options{}, first, later)
		noError(t, accepting("two").try(t, chain, "two"))
		wantPassword(t, chain, "two")
	})
	run(t, "after one of a workload's own, the process's logins are not", func(t *testing.T) {
		first, later := broken(keychain.Required)
		first.scope.Shared = false
		chain := newChain(t, keychain.Options{}, newStub("files", keychain.Normal, fails(keychain.InvalidConfig)), first, later).For(teamA)
		noError(t, accepting("", "two").try(t, chain, ""))
		wantError(t, accepting("two").try(t, chain, ""), keychain.ProviderDenied)
		_, err := chain.Resolve(app)
		wantError(t, err, keychain.ProviderDenied, "files: failed (InvalidConfig")
		later.wantFetches(t, 0)
	})
	run(t, "FailFast skips no provider, and gives a remembered failure at once", func(t *testing.T) {
		chain := newChain(t, keychain.Options{FailFast: true}, newStub("cloud", keychain.Optional, hangs))
		takes(t, 30*time.Second, func() { wantError(t, accepting("").try(t, chain), keychain.ProviderTimeout) })
		takes(t, 0, func() {
			wantError(t, accepting("").try(t, chain), keychain.ProviderTimeout)
			_, err := chain.Resolve(app)
			wantError(t, err, keychain.ProviderTimeout)
		})
	})
	run(t, "having no identity, or being excluded, stops nothing even with FailFast", func(t *testing.T) {
		absent := newStub("absent", keychain.Required, func(context.Context, keychain.Request) (keychain.Result, error) {
			return keychain.Result{MaxAge: time.Minute, Notes: []string{"not on this cloud"}}, nil
		})
		chain := newChain(t, keychain.Options{FailFast: true}, absent, newStub("excluded", keychain.Normal, fails(keychain.ProviderExcluded)))
		noError(t, accepting("").try(t, chain, ""))
		wantPassword(t, chain, "")
		wantError(t, accepting().try(t, chain, ""), keychain.ProviderExcluded, "absent: empty (not on this cloud)")
		absent.wantFetches(t, 1)
		equal(t, "degraded", chain.Status().Degraded(), false)
	})
}

func TestComingBack(t *testing.T) {
	hidden := &keychain.Error{Reason: keychain.NotFound, Message: "no such tag"}
	run(t, "a 404 makes it try what it held back", func(t *testing.T) {
		chain := newChain(t, keychain.Options{}, newStub("p", keychain.Normal, gives(time.Hour, "one")))
		earlier, _ := search(t.Context(), chain, nil, accepting("").attempt)
		_, err := search(t.Context(), chain, earlier, func(_ context.Context, c keychain.Credential) error {
			if c.Anonymous() {
				return hidden
			}
			return nil
		})
		noError(t, err)
	})
	run(t, "once a provider is known to hang, the registry's error stands steadily", func(t *testing.T) {
		chain := newChain(t, keychain.Options{}, newStub("cloud", keychain.Optional, hangs))
		chain.Explain(t.Context(), app)
		for range 50 {
			trace, err := search(within(t, 10*time.Second), chain, nil, func(context.Context, keychain.Credential) error { return hidden })
			wantError(t, err, keychain.NotFound)
			equal(t, "the trace", trace.String(), "cloud: failed (ProviderTimeout: no answer within 30s), anonymous: accepted")
			time.Sleep(7 * time.Second)
		}
	})
	run(t, "a credential that has expired by then is fetched again, and awaited", func(t *testing.T) {
		chain := newChain(t, keychain.Options{}, newStub("cloud", keychain.Optional, after(time.Second, issues(time.Second, "brief"))))
		noError(t, chain.Try(t.Context(), app, func(ctx context.Context, c keychain.Credential) error {
			if c.Anonymous() {
				time.Sleep(5 * time.Second)
			}
			return accepting("brief").attempt(ctx, c)
		}))
	})
}

func TestCredentialLimit(t *testing.T) {
	for given, note := range map[int]string{100: "", 101: "limit of 100"} {
		run(t, strconv.Itoa(given), func(t *testing.T) {
			chain := newChain(t, keychain.Options{}, newStub("p", keychain.Normal, gives(time.Hour, slices.Repeat([]string{"same"}, given)...)))
			trace := chain.Explain(t.Context(), app)
			equal(t, "credentials", len(trace), 100)
			equal(t, "the note", strings.Contains(trace.String(), "limit of 100"), note != "")
		})
	}
}

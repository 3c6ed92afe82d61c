package keychain_test

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ctxchain/ctxchain/keychain"
)

// reporting returns options whose Reporter's calls can be taken as "State Reason".
func reporting() (keychain.Options, func() []string) {
	changes := make(chan string, 100)
	opts := keychain.Options{Reporter: func(c keychain.Change) { changes <- strings.TrimSpace(string(c.State) + " " + string(c.Reason)) }}
	return opts, func() (got []string) {
		for synctest.Wait(); len(changes) > 0; {
			got = append(got, <-changes)
		}
		return got
	}
}

func keepAsking(t *testing.T, chain *keychain.Chain, d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second) {
		chain.Explain(t.Context(), app)
	}
}

func TestHealth(t *testing.T) {
	run(t, "a row tells state, cause, since when and the next retry", func(t *testing.T) {
		p := newStub("cloud", keychain.Optional, fails(keychain.ProviderDenied))
		p.scope.Key = "us-east-1"
		chain, began := newChain(t, keychain.Options{}, p), time.Now()
		wantPassword(t, chain, "")
		equal(t, "rows", chain.Status().Rows, []keychain.Row{{
			Provider: "cloud", Scope: "us-east-1", State: keychain.StateDegraded, Reason: keychain.ProviderDenied,
			Message: "it broke", Hint: "mend it", Since: began, NextRetry: began.Add(time.Second),
		}})
		keepAsking(t, chain, time.Minute)
		equal(t, "Since", chain.Status().Rows[0].Since, began)
	})
	run(t, "the Reporter and the log get changes, not lookups", func(t *testing.T) {
		opts, changes := reporting()
		var log bytes.Buffer
		opts.Logger = slog.New(slog.NewTextHandler(&log, nil))
		p := newStub("cloud", keychain.Optional, nil)
		chain := newChain(t, opts, p)
		for _, fetch := range []fetchFunc{gives(time.Second, "one"), fails(keychain.ProviderUnavailable), fails(keychain.ProviderDenied), gives(time.Second, "one")} {
			p.set(fetch)
			keepAsking(t, chain, 10*time.Minute)
		}
		equal(t, "changes", changes(), []string{"Degraded ProviderUnavailable", "Degraded ProviderDenied", "Ready"})
		equal(t, "log lines", strings.Count(log.String(), "provider=cloud"), 3)
		equal(t, "degraded", chain.Status().Degraded(), false)
	})
	run(t, "a row that nobody asks for lapses", func(t *testing.T) {
		opts, changes := reporting()
		chain := newChain(t, opts, newStub("cloud", keychain.Optional, fails(keychain.ProviderUnavailable)))
		wantPassword(t, chain, "")
		time.Sleep(24*time.Hour - time.Second)
		equal(t, "degraded", chain.Status().Degraded(), true)
		time.Sleep(time.Second)
		synctest.Wait()
		equal(t, "rows", len(chain.Status().Rows), 0)
		wantPassword(t, chain, "")
		equal(t, "changes", changes(), []string{"Degraded ProviderUnavailable", "Lapsed", "Degraded ProviderUnavailable"})
	})
	run(t, "a workload's failure shows in its own view alone", func(t *testing.T) {
		opts, changes := reporting()
		p := newStub("secrets", keychain.Normal, fails(keychain.InvalidConfig))
		p.scope.Shared = false
		chain := newChain(t, opts, p, newStub("cloud", keychain.Optional, gives(time.Hour)))
		wantFailure(t, chain.For(teamA), keychain.InvalidConfig)
		equal(t, "degraded: root, a, b", []bool{chain.Status().Degraded(), chain.For(teamA).Status().Degraded(), chain.For(teamB).Status().Degraded()}, []bool{false, true, false})
		equal(t, "rows of a", len(chain.For(teamA).Status().Rows), 2)
		equal(t, "changes", changes(), nil)
	})
	for name, failure := range map[string]*keychain.Error{
		"PartitionMismatch": {Reason: keychain.PartitionMismatch},
		"TargetCaused":      {Reason: keychain.ProviderDenied, TargetCaused: true},
	} {
		run(t, name+" degrades nothing", func(t *testing.T) {
			opts, changes := reporting()
			chain := newChain(t, opts, newStub("cloud", keychain.Required, func(context.Context, keychain.Request) (keychain.Result, error) {
				return keychain.Result{}, failure
			}))
			wantError(t, accepting().try(t, chain.For(teamA), ""), failure.Reason)
			equal(t, "state", chain.Status().Rows[0].State, keychain.StateUnusable)
			equal(t, "changes", changes(), nil)
		})
	}
	run(t, "a slow Reporter delays no lookup, is called one at a time, and may use the chain", func(t *testing.T) {
		var chain *keychain.Chain
		release, calls := make(chan struct{}), make(chan keychain.State, 10)
		p := newStub("cloud", keychain.Normal, fails(keychain.ProviderUnavailable))
		chain = newChain(t, keychain.Options{Reporter: func(c keychain.Change) {
			chain.Status()
			calls <- c.State
			<-release
		}}, p)
		takes(t, time.Second, func() {
			wantFailure(t, chain, keychain.ProviderUnavailable)
			p.set(gives(time.Hour, "one"))
			time.Sleep(time.Second)
			wantPassword(t, chain, "one")
		})
		synctest.Wait()
		equal(t, "calls begun", len(calls), 1)
		close(release)
		equal(t, "order", []keychain.State{<-calls, <-calls}, []keychain.State{keychain.StateDegraded, keychain.StateReady})
	})
}

func TestStatusHandler(t *testing.T) {
	run(t, "it serves JSON, to GET only", func(t *testing.T) {
		chain := newChain(t, keychain.Options{}, newStub("cloud", keychain.Optional, fails(keychain.ProviderDenied)))
		serve := func(method string) *httptest.ResponseRecorder {
			recorder := httptest.NewRecorder()
			chain.StatusHandler().ServeHTTP(recorder, httptest.NewRequestWithContext(t.Context(), method, "/", nil))
			return recorder
		}
		equal(t, "idle", serve(http.MethodGet).Body.String(), `{"degraded":false,"rows":[]}`+"\n")
		wantPassword(t, chain, "")
		const want = `{"degraded":true,"rows":[{"provider":"cloud","state":"Degraded","reason":"ProviderDenied","message":"it broke","hint":"mend it","since":"`
		equal(t, "degraded", serve(http.MethodGet).Body.String()[:len(want)], want)
		equal(t, "POST", serve(http.MethodPost).Code, http.StatusMethodNotAllowed)
	})
}

func TestObserve(t *testing.T) {
	run(t, "it gets each lookup and fetch", func(t *testing.T) {
		var events []keychain.Event
		chain := newChain(t, keychain.Options{Observe: func(e keychain.Event) { events = append(events, e) }},
			newStub("p", keychain.Normal, fails(keychain.ProviderDenied)), newStub("q", keychain.Normal, after(time.Millisecond, gives(time.Hour, "one"))))
		wantPassword(t, chain, "one")
		wantPassword(t, chain, "one")
		equal(t, "events", events, []keychain.Event{
			{Kind: keychain.EventFetch, Provider: "p", Reason: keychain.ProviderDenied},
			{Kind: keychain.EventLookup, Provider: "p", Reason: keychain.ProviderDenied},
			{Kind: keychain.EventFetch, Provider: "q", Duration: time.Millisecond},
			{Kind: keychain.EventLookup, Provider: "q"},
			{Kind: keychain.EventLookup, Provider: "p", Reason: keychain.ProviderDenied, Cached: true},
			{Kind: keychain.EventLookup, Provider: "q", Cached: true},
		})
	})
}

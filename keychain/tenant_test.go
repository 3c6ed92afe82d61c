package keychain_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/ctxchain/ctxchain/keychain"
)

func madeUp(i int) name.Repository {
	return name.MustParseReference("r.test/team/app").Context().Repo(fmt.Sprint("made-up-", i))
}

func hostNumber(i int) name.Registry {
	registry, _ := name.NewRegistry(fmt.Sprint("host", i, ".test"))
	return registry
}

func TestAllow(t *testing.T) {
	run(t, "a refusal asks no provider", func(t *testing.T) {
		p := newStub("cloud", keychain.Normal, gives(time.Hour, "cloud"))
		var asked []string
		chain := newChain(t, keychain.Options{Allow: func(w keychain.Workload, registry string) bool {
			asked = append(asked, w.Namespace+" "+registry)
			return w.Namespace == "a"
		}}, p)
		b := chain.For(teamB)
		_, err := b.Resolve(name.MustParseReference("R.test:443/app").Context())
		wantError(t, err, keychain.Blocked, "keychain.Options.Allow")
		_, err = b.Resolve(name.MustParseReference("docker.io/nginx").Context())
		equal(t, "transient", keychain.Transient(err), false)
		equal(t, "what Allow was asked", asked, []string{"b r.test", "b index.docker.io"})
		wantError(t, accepting("").try(t, b), keychain.Blocked)
		b.Explain(t.Context(), app)
		p.wantFetches(t, 0)
		wantPassword(t, chain.For(teamA), "cloud")
	})
	run(t, "an Authenticator that is held obeys a later refusal", func(t *testing.T) {
		allowed := true
		chain := newChain(t, keychain.Options{Allow: func(keychain.Workload, string) bool { return allowed }}, newStub("cloud", keychain.Normal, gives(time.Hour, "cloud")))
		auth, err := chain.Resolve(app)
		noError(t, err)
		allowed = false
		_, err = auth.Authorization()
		wantError(t, err, keychain.Blocked)
	})
}

func TestNoNamespaceUsesUpALimit(t *testing.T) {
	run(t, "of programs", func(t *testing.T) {
		var running, most atomic.Int32
		p := newStub("plugin", keychain.Normal, func(ctx context.Context, req keychain.Request) (keychain.Result, error) {
			most.Store(max(most.Load(), running.Add(1)))
			defer running.Add(-1)
			return after(time.Second, gives(time.Hour, "plugin"))(ctx, req)
		})
		p.perHost, p.scope.Concurrency = true, 8
		chain := newChain(t, keychain.Options{}, p)
		var flood sync.WaitGroup
		var throttled atomic.Int32
		for i := range 1000 {
			flood.Go(func() {
				if err := chain.For(teamA).Try(t.Context(), hostNumber(i), accepting("plugin").attempt); keychain.ReasonOf(err) == keychain.ProviderThrottled {
					throttled.Add(1)
				}
			})
		}
		synctest.Wait()
		equal(t, "fetches of the flood", running.Load(), 4)
		takes(t, time.Second, func() { wantPassword(t, chain.For(teamB), "plugin") })
		takes(t, time.Second, func() { // though the flood has asked for it too, and waits far back in its own queue
			noError(t, chain.For(teamB).Try(t.Context(), hostNumber(firstNotFetched(p)), accepting("plugin").attempt))
		})
		flood.Wait()
		if most.Load() > 8 || throttled.Load() < 800 || chain.Status().Degraded() {
			t.Errorf("%d ran at once, %d were throttled, and the status is %+v", most.Load(), throttled.Load(), chain.Status())
		}
	})
	run(t, "of fetches", func(t *testing.T) {
		p := ownStub(func(ctx context.Context, req keychain.Request) (keychain.Result, error) {
			if req.Workload.Namespace == "a" {
				return hangs(ctx, req)
			}
			return gives(time.Hour, "secret")(ctx, req)
		})
		chain := newChain(t, keychain.Options{FailFast: true}, p)
		flood := func(i int) error {
			_, err := chain.For(keychain.Workload{Namespace: "a", PullSecrets: []string{fmt.Sprint(i)}}).Resolve(app)
			return err
		}
		for i := range 3000 {
			go func() { _ = flood(i) }()
		}
		p.wantFetches(t, 2500)
		wantError(t, flood(-1), keychain.ProviderThrottled, "2,500")
		takes(t, 0, func() { wantPassword(t, chain.For(teamB), "secret") })
	})
}

// firstNotFetched returns the highest number of a host that p has not been asked for.
func firstNotFetched(p *stub) int {
	fetched := map[string]bool{}
	for _, req := range p.seen() {
		fetched[req.Target.RegistryStr()] = true
	}
	i := 999
	for fetched[hostNumber(i).RegistryStr()] {
		i--
	}
	return i
}

func TestTenantSeesNothingOfOthers(t *testing.T) {
	const role, path = "arn:aws:iam::111122223333:role/controller", "/home/operator/.docker/config.json"
	hidden := func(t *testing.T, text string) {
		t.Helper()
		for _, part := range []string{"111122223333", "/home/operator", "config.json", "made-up", "secret b/"} {
			if strings.Contains(text, part) {
				t.Errorf("a tenant is shown %q in:\n%s", part, text)
			}
		}
	}
	own := ownStub(func(ctx context.Context, req keychain.Request) (keychain.Result, error) {
		return gives(time.Hour, "secret "+req.Workload.Namespace+"/regcred=own")(ctx, req)
	})
	for name, fetch := range map[string]fetchFunc{
		"a broken source": func(context.Context, keychain.Request) (keychain.Result, error) {
			return keychain.Result{}, &keychain.Error{Reason: keychain.InvalidConfig, Message: path + " is broken", Hint: "mend " + role}
		},
		"a refused source": gives(time.Hour, role+"=operator"),
		"an empty source": func(context.Context, keychain.Request) (keychain.Result, error) {
			return keychain.Result{MaxAge: time.Hour, Notes: []string{path + " is a directory"}}, nil
		},
	} {
		run(t, name, func(t *testing.T) {
			chain := newChain(t, keychain.Options{}, own, byRepository{newStub("operator", keychain.Normal, fetch)})
			refuse := func(_ context.Context, c keychain.Credential) error {
				return keychain.Refused(errors.New(c.Source + " may not pull"))
			}
			_ = chain.For(teamB).Try(t.Context(), madeUp(1), refuse)
			err := fmt.Errorf("pinning: %w", chain.For(teamA).Try(t.Context(), app, refuse))

			shown := keychain.TenantMessage(err)
			hidden(t, shown)
			for _, part := range []string{string(keychain.ReasonOf(err)), "secret a/regcred", "operator"} {
				equal(t, part+" is in "+shown, strings.Contains(shown, part), true)
			}
			equal(t, "the operator's log has the whole story", strings.Contains(err.Error(), role) || strings.Contains(err.Error(), path), true)

			status := chain.For(teamA).Status()
			hidden(t, fmt.Sprintf("%+v", status))
			equal(t, "the rows", len(status.Rows), 2)
			equal(t, "degraded", status.Degraded(), chain.Status().Degraded())
		})
	}
}

func TestTenantSeesNoPath(t *testing.T) {
	run(t, "of a source of its own that could not be renewed", func(t *testing.T) {
		p := ownStub(gives(time.Second, "plugin"))
		view := newChain(t, keychain.Options{}, p).For(teamA)
		wantPassword(t, view, "plugin")
		p.set(func(context.Context, keychain.Request) (keychain.Result, error) {
			return keychain.Result{}, &keychain.Error{Reason: keychain.ProviderUnavailable, Message: "running /opt/operator/plugin failed"}
		})
		time.Sleep(2 * time.Second)
		err := accepting().try(t, view, "plugin", "")
		wantError(t, err, keychain.ProviderUnavailable, "/opt/operator")
		if shown := keychain.TenantMessage(err); strings.Contains(shown, "/opt/operator") {
			t.Errorf("the tenant reads: %s", shown)
		}
	})
}

// A byRepository gives each repository a scope, as a plugin does.
type byRepository struct{ *stub }

func (p byRepository) Match(req keychain.Request) (keychain.Scope, bool) {
	return keychain.Scope{Key: req.Target.String(), Shared: true}, true
}

func BenchmarkTenantStatus(b *testing.B) {
	for _, tenants := range []int{100, 10_000} {
		b.Run(fmt.Sprint(tenants, " tenants"), func(b *testing.B) {
			chain := keychain.New(keychain.Options{}, ownStub(gives(time.Hour, "own")), byRepository{newStub("operator", keychain.Normal, gives(time.Hour))})
			defer chain.Close()
			for i := range tenants {
				chain.For(keychain.Workload{Namespace: fmt.Sprint("tenant-", i)}).Explain(b.Context(), madeUp(i))
			}
			view := chain.For(keychain.Workload{Namespace: "tenant-7"})
			for b.Loop() {
				view.Status()
			}
		})
	}
}

func TestCancelledTenantIsNotToldTheOperatorsHelper(t *testing.T) {
	run(t, "while it waits for that", func(t *testing.T) {
		helper := newStub("helper /opt/private", keychain.Normal, hangs)
		file := newStub("file", keychain.Normal, func(context.Context, keychain.Request) (keychain.Result, error) {
			return keychain.Result{Deferred: []keychain.Deferred{{Provider: helper}}}, nil
		})
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		_, err := newChain(t, keychain.Options{}, file).For(keychain.Workload{Namespace: "a"}).ResolveContext(ctx, app)
		wantError(t, err, keychain.Canceled, "/opt/private")
		equal(t, "the tenant's text has the path", strings.Contains(keychain.TenantMessage(err), "/opt/private"), false)
	})
}

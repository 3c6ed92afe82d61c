package keychain_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"go.uber.org/goleak"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/keychain"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	app   = name.MustParseReference("r.test/team/app").Context()
	teamA = keychain.Workload{Namespace: "a"}
	teamB = keychain.Workload{Namespace: "b"}
)

type fetchFunc func(context.Context, keychain.Request) (keychain.Result, error)

// A stub is a provider whose Fetch a test can swap, and whose requests it can see.
type stub struct {
	name  string
	scope keychain.Scope
	// perHost keys the scope by registry.
	perHost bool
	// only, if set, is the one registry that it matches.
	only string

	mu       sync.Mutex
	fetch    fetchFunc
	requests []keychain.Request
}

func newStub(name string, need keychain.Need, fetch fetchFunc) *stub {
	return &stub{name: name, scope: keychain.Scope{Shared: true, Need: need}, fetch: fetch}
}

func (s *stub) Name() string { return s.name }

func (s *stub) Match(req keychain.Request) (keychain.Scope, bool) {
	scope := s.scope
	if s.perHost {
		scope.Key = req.Target.RegistryStr()
	}
	return scope, s.only == "" || s.only == req.Target.RegistryStr()
}

func (s *stub) Fetch(ctx context.Context, req keychain.Request) (keychain.Result, error) {
	s.mu.Lock()
	fetch := s.fetch
	s.requests = append(s.requests, req)
	s.mu.Unlock()
	return fetch(ctx, req)
}

func (s *stub) set(fetch fetchFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fetch = fetch
}

func (s *stub) seen() []keychain.Request {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *stub) wantFetches(t *testing.T, want int) {
	t.Helper()
	if got := len(s.seen()); got != want {
		t.Fatalf("%s fetched %d times, want %d", s.name, got, want)
	}
}

// login takes "source" or "source=password"; the password is the source unless given.
func login(spec string) keychain.Credential {
	source, password, ok := strings.Cut(spec, "=")
	if !ok {
		password = source
	}
	return keychain.Credential{Source: source, Config: &authn.AuthConfig{Username: "user", Password: password}}
}

func gives(maxAge time.Duration, specs ...string) fetchFunc {
	return func(context.Context, keychain.Request) (keychain.Result, error) {
		result := keychain.Result{MaxAge: maxAge}
		for _, spec := range specs {
			result.Credentials = append(result.Credentials, login(spec))
		}
		return result, nil
	}
}

func issues(life time.Duration, spec string) fetchFunc {
	return func(context.Context, keychain.Request) (keychain.Result, error) {
		c := login(spec)
		c.Expires = time.Now().Add(life)
		return keychain.Result{Credentials: []keychain.Credential{c}}, nil
	}
}

func fails(reason keychain.Reason) fetchFunc {
	return func(context.Context, keychain.Request) (keychain.Result, error) {
		return keychain.Result{}, &keychain.Error{Reason: reason, Message: "it broke", Hint: "mend it"}
	}
}

func hangs(ctx context.Context, _ keychain.Request) (keychain.Result, error) {
	<-ctx.Done()
	return keychain.Result{}, ctx.Err()
}

func after(d time.Duration, fetch fetchFunc) fetchFunc {
	return func(ctx context.Context, req keychain.Request) (keychain.Result, error) {
		select {
		case <-time.After(d):
			return fetch(ctx, req)
		case <-ctx.Done():
			return keychain.Result{}, ctx.Err()
		}
	}
}

// run is a subtest on a fake clock.
func run(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func newChain(t *testing.T, opts keychain.Options, providers ...keychain.Provider) *keychain.Chain {
	t.Helper()
	chain := keychain.New(opts, providers...)
	t.Cleanup(func() {
		if err := chain.Close(); err != nil {
			t.Error(err)
		}
	})
	return chain
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// password is what ResolveContext gives: "" for anonymous.
func password(ctx context.Context, chain *keychain.Chain) (string, error) {
	auth, err := chain.ResolveContext(ctx, app)
	if err != nil {
		return "", err
	}
	config, err := authn.Authorization(ctx, auth)
	if err != nil {
		return "", err
	}
	return config.Password, nil
}

func wantPassword(t *testing.T, chain *keychain.Chain, want string) {
	t.Helper()
	if got, err := password(t.Context(), chain); got != want || err != nil {
		t.Fatalf("password = %q, %v; want %q", got, err, want)
	}
}

func wantFailure(t *testing.T, chain *keychain.Chain, want keychain.Reason) {
	t.Helper()
	_, err := password(t.Context(), chain)
	wantError(t, err, want)
}

// A registry accepts some passwords ("" is anonymous), and records all that it is shown.
type registry struct {
	accepts []string
	shown   []string
}

func accepting(passwords ...string) *registry { return &registry{accepts: passwords} }

func (r *registry) attempt(_ context.Context, c keychain.Credential) error {
	r.shown = append(r.shown, c.Config.Password)
	if slices.Contains(r.accepts, c.Config.Password) {
		return nil
	}
	return keychain.Refused(errors.New("401"))
}

// try runs Try, and checks the passwords that the registry is shown.
func (r *registry) try(t *testing.T, chain *keychain.Chain, want ...string) error {
	t.Helper()
	r.shown = nil
	err := chain.Try(within(t, time.Minute), app, r.attempt)
	equal(t, "passwords shown", r.shown, want)
	return err
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func wantError(t *testing.T, err error, reason keychain.Reason, texts ...string) keychain.Error {
	t.Helper()
	e, ok := errs.AsType[*keychain.Error](err)
	if !ok || e.Reason != reason {
		t.Fatalf("error = %v, want %s", err, reason)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("error = %v, want %q in it", err, text)
		}
	}
	return *e
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// takes checks how much of the fake clock f uses.
func takes(t *testing.T, want time.Duration, f func()) {
	t.Helper()
	began := time.Now()
	f()
	equal(t, "time taken", time.Since(began), want)
}

package keychain_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

// vault gives the process a short-lived login for one registry.
type vault struct {
	issue func(context.Context) (password string, expires time.Time, err error)
}

func (vault) Name() string { return "vault" }

func (vault) Match(req keychain.Request) (keychain.Scope, bool) {
	// One login serves every repository and every workload.
	return keychain.Scope{Shared: true}, req.Target.RegistryStr() == "registry.example"
}

func (v vault) Fetch(ctx context.Context, _ keychain.Request) (keychain.Result, error) {
	password, expires, err := v.issue(ctx)
	if err != nil {
		return keychain.Result{}, &keychain.Error{Reason: keychain.ProviderUnavailable, Message: "Vault gave no login", Hint: "check that it is unsealed", Err: err}
	}
	return keychain.Result{Credentials: []keychain.Credential{{
		Config:  &authn.AuthConfig{Username: "ci", Password: password},
		Source:  "role ci",
		Expires: expires,
	}}}, nil
}

// A provider only fetches. The chain adds the cache, refresh, backoff and deadlines.
func ExampleProvider() {
	fetches := 0
	chain := keychain.New(keychain.Options{}, vault{func(context.Context) (string, time.Time, error) {
		fetches++
		return "short-lived", time.Now().Add(time.Hour), nil
	}})
	defer chain.Close()

	repo := name.MustParseReference("registry.example/team/app").Context()
	for range 3 {
		fmt.Println(chain.Explain(context.Background(), repo))
	}
	fmt.Println("fetches:", fetches)

	sealed := vault{func(context.Context) (string, time.Time, error) { return "", time.Time{}, errors.New("sealed") }}
	fmt.Println("problems:", keychaintest.CheckProvider(sealed, keychain.Request{Target: repo}))
	// Output:
	// vault role ci: found
	// vault role ci: found
	// vault role ci: found
	// fetches: 1
	// problems: <nil>
}

func ExampleChain_Try() {
	chain := keychain.New(keychain.Options{}, vault{func(context.Context) (string, time.Time, error) {
		return "", time.Time{}, errors.New("sealed")
	}})
	defer chain.Close()

	repo := name.MustParseReference("registry.example/team/app").Context()
	err := chain.Try(context.Background(), repo, func(_ context.Context, c keychain.Credential) error {
		if c.Anonymous() {
			return keychain.Refused(errors.New("401 Unauthorized"))
		}
		return nil
	})
	fmt.Println(err)
	fmt.Println("transient:", keychain.Transient(err), "degraded:", chain.Status().Degraded())
	// Output:
	// ProviderUnavailable: registry.example/team/app: vault: Vault gave no login; tried: vault: failed, anonymous: refused (401 Unauthorized); hint: check that it is unsealed
	// transient: true degraded: true
}

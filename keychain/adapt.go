package keychain

import (
	"context"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
)

// adaptedMaxAge is short because a keychain does not say when its credentials expire.
const adaptedMaxAge = 5 * time.Second

// Adapt makes a provider of any keychain. Its results are cached for five seconds.
// A keychain that ignores ctx delays no caller past its deadline, and costs one
// goroutine per target at most.
//
// The keychain counts as the process's own identity, unless it is added to a
// workload's view with [Chain.With].
func Adapt(name string, kc authn.Keychain) Provider {
	return adapter{name: name, keychain: &kc}
}

// An adapter is the Provider that Adapt returns.
type adapter struct {
	name     string
	keychain *authn.Keychain // a pointer, so that printing the provider cannot show what it holds
}

func (a adapter) Name() string { return a.name }

func (a adapter) Match(req Request) (Scope, bool) {
	// The key is not normalised: a foreign keychain may tell apart spellings that we take for one registry.
	return Scope{Key: req.Target.String(), Shared: !req.addedForWorkload}, true
}

func (a adapter) Fetch(ctx context.Context, req Request) (Result, error) {
	if *a.keychain == nil {
		return Result{}, &Error{Reason: InvalidConfig, Message: "Adapt was given a nil keychain"}
	}
	auth, err := authn.Resolve(ctx, *a.keychain, req.Target)
	if err != nil {
		return Result{}, err
	}
	result := Result{MaxAge: adaptedMaxAge}
	if auth == nil || auth == authn.Anonymous {
		return result, nil
	}
	config, err := authn.Authorization(ctx, auth)
	if err != nil {
		return Result{}, err
	}
	if c := (Credential{Config: config, Source: "keychain " + a.name}); !c.Anonymous() {
		result.Credentials = []Credential{c}
	}
	return result, nil
}

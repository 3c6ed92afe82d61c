package keychain

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/ptr"
)

// A Provider is one source of credentials. It needs no cache, retry loop or
// goroutine of its own, and must be safe for concurrent use. If several of its
// scopes depend on one upstream read, see [SharedRead].
type Provider interface {
	// Name identifies the provider in errors, status and metrics.
	Name() string
	// Match says, without I/O, whether the provider serves the request and which
	// requests share its result.
	Match(Request) (Scope, bool)
	// Fetch returns when ctx ends. Finding nothing is an empty Result; a failure
	// is an *Error with a Reason.
	Fetch(context.Context, Request) (Result, error)
}

// A Request asks for the credentials to one registry or repository.
type Request struct {
	Target   authn.Resource
	Workload Workload

	// Previous is set, in Fetch, to the cached result if that is only being
	// rechecked because its MaxAge has passed. Fetch may return it.
	Previous Result
	// Refused is set, in Fetch, if the registry has just refused the cached
	// result. Fetch should then bypass any cache between it and its source.
	Refused bool

	// addedForWorkload means that the provider was added to the workload's own view.
	addedForWorkload bool
}

// AddedForWorkload reports whether the provider was added to a workload's own view,
// with [Chain.With]. What it was given there is that workload's, and so is not Shared.
func (r Request) AddedForWorkload() bool { return r.addedForWorkload }

// A Scope says which requests share a result, and how much that result matters.
type Scope struct {
	// Key is equal for requests that share a result: a region for ECR, a host for ACR.
	Key string
	// Shared marks the process's own identity. Unless it is set, the chain keys
	// the result by workload too.
	Shared bool
	// MayBeProcess marks a scope that is kept for each workload, but whose result may be
	// the process's own identity, as when a program falls back on its environment.
	// It is withheld from a workload, and from a tenant's text, as a Shared one is.
	MayBeProcess bool
	Need         Need
	// Health, unless it is empty, names the source that this scope depends on, such
	// as "identity". Scopes with the same Health have one row in Status, so a broken
	// source is reported once. The first of them to succeed again ends the failure
	// for all, unless that is ScopeSpecific.
	Health string
	// Recheck is for a source that users mend and then retry at once, as they do a
	// pull secret. Before Try fails with a refusal, it fetches the scope again, with
	// Request.Refused set, whatever is cached. Such a Fetch must be cheap: see
	// Reading.RereadEvery.
	Recheck bool
	// Concurrency, unless it is zero, is for a Fetch that is costly, as one that runs
	// a program is. It waits until fewer than this many of the provider's are running,
	// and fewer than half as many for its namespace. After Options.Timeout without a
	// turn, its lookups get ProviderThrottled, which degrades nothing.
	Concurrency int
}

// Need says how a lookup treats a provider that is slow or failing.
type Need int

const (
	// Normal is waited for. If it fails, the next provider is asked. Pull secrets
	// and Docker config are Normal.
	Normal Need = iota
	// Optional may be skipped while it is slow. The process's identity at a
	// registry that has public images is Optional.
	Optional
	// Required is waited for, and its failure explains more than another's. If it is a
	// workload's own and fails, the process's identities do not stand in for it.
	// Private ECR and a workload's own identity are Required.
	Required
)

// A Result is what a provider found.
type Result struct {
	// Credentials are in the order to try them. Those past the first 100 are left out.
	Credentials []Credential
	// MaxAge is how long the result is used before it is rechecked. A result
	// with neither a MaxAge nor a credential that Expires is not cached. While
	// a recheck fails for a transient reason, the result is used for 30s more.
	MaxAge time.Duration
	// Version lets Fetch see that Request.Previous still holds. It must hold no secret.
	Version string
	// Notes are shown in traces and errors: "secret team-a/old not found". A tenant
	// reads the Notes and Sources of its own scopes.
	Notes []string
	// Incomplete is set if a part of the source could not be read, so that
	// Credentials may lack some. If no credential works, it is the lookup's error,
	// provided that it is transient or that the provider had none to try.
	Incomplete *Error
	// Deferred are further sources, in order, that are too slow or costly to ask before
	// their turn. A provider that wraps another must pass them on.
	Deferred []Deferred
}

// A Deferred is a source that a provider has found, such as a credential helper
// that a file names. The chain asks it only when the credentials before it have
// been refused, and caches its result like any provider's.
//
// Try skips it while it is slow, even if its Need is Normal, and comes back to it
// if nothing else works. ResolveContext waits for it.
type Deferred struct {
	// Provider's Name is what errors call the source: "helper docker-credential-pass".
	// Two with the same Name and Scope must be interchangeable.
	Provider Provider
	// Before is the Source of the credential that it comes before. Without one it comes last.
	Before string
	// Fallback marks a source that is asked about every registry, and was not set up for this
	// one. Like that of an Optional scope, its failure does not stand in the way of anonymous access.
	Fallback bool
}

// A Credential is one way to log in. Printing it, or encoding it as JSON, shows no secret.
type Credential struct {
	// Config is a pointer, so that printing an enclosing struct cannot show it.
	// In the Credential that Try hands out it is never nil.
	Config *authn.AuthConfig `json:"-"`
	// Source says where it is from: "secret team-a/regcred". It is safe to log,
	// unique in a Result, and stable across fetches.
	Source string `json:"source"`
	// Expires is zero if the credential is not known to expire.
	Expires time.Time `json:"expires,omitzero"`
}

// Anonymous reports whether c holds no login.
func (c Credential) Anonymous() bool {
	return c.Config == nil || *c.Config == authn.AuthConfig{}
}

// Format prints the Source, whatever the verb.
func (c Credential) Format(f fmt.State, _ rune) {
	_, _ = io.WriteString(f, c.Source)
}

// clone returns a copy through which the original cannot be changed.
func (c Credential) clone() Credential {
	c.Config = ptr.To(*c.Config)
	return c
}

func (c Credential) secrets() []string {
	return []string{c.Config.Password, c.Config.Auth, c.Config.IdentityToken, c.Config.RegistryToken}
}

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
	config, err := authn.Authorization(ctx, cmp.Or(auth, authn.Anonymous))
	if err != nil {
		return Result{}, err
	}
	found := []Credential{{Config: config, Source: "keychain " + a.name}}
	return Result{Credentials: slices.DeleteFunc(found, Credential.Anonymous), MaxAge: adaptedMaxAge}, nil
}

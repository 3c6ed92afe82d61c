package keychain

import (
	"context"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
)

// A Provider is one source of credentials. It needs no cache, retry loop or
// goroutine of its own, and must be safe for concurrent use.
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

// A Scope says which requests share a result, and how much that result matters.
type Scope struct {
	// Key is equal for requests that share a result: a region for ECR, a host for ACR.
	Key string
	// Shared marks the process's own identity. Unless it is set, the chain keys
	// the result by workload too.
	Shared bool
	Need   Need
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
	// Required is waited for. If it fails, no later provider is asked. Private
	// ECR and a workload's own identity are Required.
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
	// Notes are shown in traces and errors: "secret team-a/old not found".
	Notes []string
	// Incomplete is set if a part of the source could not be read, so that
	// Credentials may lack some. If it is transient and no credential works, it is
	// the lookup's error.
	Incomplete *Error
}

package keychain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/errs"
)

// An Error is a failed lookup or fetch. Its text is one line: the Reason and the
// cause, each source tried and what became of it, then a hint.
//
// A provider sets Reason, Message and, where it can, Hint. Their text must hold
// no secret, and nothing that changes from one try to the next.
type Error struct {
	Reason Reason `json:"reason"`
	// Provider is the provider that failed, if one did.
	Provider string `json:"provider,omitempty"`
	// Target is the image, repository or registry that was looked up.
	Target string `json:"target,omitempty"`
	// Host is the registry or mirror at which it failed, if a resolver has asked one.
	Host string `json:"-"`
	// Source is what Message and Hint speak of, where that is one credential or one program.
	Source  string `json:"-"`
	Message string `json:"message"`
	// Hint says what to change, where that is known.
	Hint string `json:"hint,omitempty"`
	// HintKind identifies some of this library's own hints, so that package cli can word them for a tool's users.
	HintKind string `json:"-"`
	// RetryAfter is how long to wait before trying again, or zero if that is not known.
	RetryAfter time.Duration `json:"-"`
	Trace      Trace         `json:"trace,omitempty"`
	// Tenant is what [TenantError] gives in place of Message and Hint. If it is not set, a
	// tenant is told only to ask the operator. It is ignored for the process's own identities.
	Tenant TenantText `json:"-"`

	// TargetCaused is set by a provider that works, but not for this target, as
	// when one registry rejects its token. Since tenants choose targets, such a
	// failure degrades nothing.
	TargetCaused bool `json:"-"`
	// ScopeSpecific is set for a failure that the other scopes of its Scope.Health
	// may not have, as when one region is down. Their success then does not end it.
	ScopeSpecific bool `json:"-"`
	// Err is the cause, for errors.Is and errors.As. It is printed only in place
	// of an empty Message.
	Err error `json:"-"`

	tenantTrace Trace // what a tenant may know of Trace
}

// Error returns the cause, the sources tried and the hint, and says each thing once.
func (e *Error) Error() string {
	parts := []string{string(e.Reason), e.Target, e.Provider, e.message()}
	text := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
	if tried := e.Trace.besides(e); len(tried) > 0 {
		text += "; tried: " + tried.String()
	}
	if e.Hint != "" {
		text += "; hint: " + e.Hint
	}
	return text
}

func (e *Error) message() string {
	if e.Message == "" && e.Err != nil {
		return e.Err.Error()
	}
	return e.Message
}

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

// GoString keeps %#v from printing the fields of Err.
func (e *Error) GoString() string { return fmt.Sprintf("keychain.Error(%q)", e.Error()) }

// MarshalJSON gives RetryAfter as "retryAfterSeconds", and leaves out the cause.
func (e *Error) MarshalJSON() ([]byte, error) {
	type fields Error
	return json.Marshal(struct {
		*fields
		RetryAfter float64 `json:"retryAfterSeconds,omitempty"`
	}{(*fields)(e), math.Ceil(e.RetryAfter.Seconds())})
}

// degrades reports whether the failure says something about the provider's health.
func (e *Error) degrades() bool {
	return !e.TargetCaused && e.Reason != PartitionMismatch && e.Reason != ProviderExcluded && e.Reason != Canceled
}

// forLookup returns a copy of a failure, which may be shared, for one lookup.
func (e *Error) forLookup(target authn.Resource) *Error {
	own := *e
	own.Target = target.String()
	return &own
}

// contextFailure returns the error for a caller whose ctx ended. reason is used if its deadline passed.
func contextFailure(ctx context.Context, reason Reason, when string) *Error {
	e := &Error{Reason: Canceled, Message: "cancelled " + when, Err: ctx.Err()}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		e.Reason, e.Message = reason, "the deadline passed "+when
	}
	return e.ShowToTenant()
}

func errClosed() *Error {
	return (&Error{Reason: Canceled, Message: "the chain is closed", Err: context.Canceled}).ShowToTenant()
}

// A Reason is the root cause of a failure, in a form fit for a Kubernetes condition.
type Reason string

// Reasons for which somebody must act first.
const (
	// InvalidReference means that the image name does not parse.
	InvalidReference Reason = "InvalidReference"
	// NotFound means that the registry let us in and has no such tag or repository.
	NotFound Reason = "NotFound"
	// Unauthorized means that the registry refused everything we had, and no provider failed.
	Unauthorized Reason = "Unauthorized"
	// TLSFailure means that the registry cannot be trusted, wants a client
	// certificate, or speaks plain HTTP where that is not allowed.
	TLSFailure Reason = "TLSFailure"
	// ProviderDenied means that a credential source refused our identity.
	ProviderDenied Reason = "ProviderDenied"
	// InvalidImage means that content has its digest, and is malformed or not an image that a node can run.
	InvalidImage Reason = "InvalidImage"
	// InvalidConfig means that a file, secret, variable, helper or Workload is broken.
	InvalidConfig Reason = "InvalidConfig"
	// PartitionMismatch means that identity and registry are in different clouds or partitions.
	PartitionMismatch Reason = "PartitionMismatch"
	// ProviderExcluded means that the provider for this host was left out by a build tag.
	ProviderExcluded Reason = "ProviderExcluded"
	// Blocked means that a policy forbids the request: one of this library's
	// guards, a rule of the registry, or a proxy or web filter on the way.
	Blocked Reason = "Blocked"
	// Canceled means that the caller cancelled, or the chain is closed.
	Canceled Reason = "Canceled"
)

// Reasons that may pass by themselves.
const (
	// RateLimited means that the registry said 429.
	RateLimited Reason = "RateLimited"
	// DNSFailure means that the registry's name does not resolve.
	DNSFailure Reason = "DNSFailure"
	// RegistryUnavailable means that the registry cannot be reached, or gave
	// 5xx, a malformed response or none in time.
	RegistryUnavailable Reason = "RegistryUnavailable"
	// ProviderTimeout means that a credential source hung.
	ProviderTimeout Reason = "ProviderTimeout"
	// ProviderUnavailable means that a credential source could not be reached, or broke.
	ProviderUnavailable Reason = "ProviderUnavailable"
	// ProviderThrottled means that a credential source throttled us.
	ProviderThrottled Reason = "ProviderThrottled"
)

// ReasonOf returns the Reason of the first [*Error] in err's tree. It also knows a
// cancelled context and go-containerregistry's [*transport.Error]. For any other
// error, and for nil, it returns "".
func ReasonOf(err error) Reason {
	if failures := failuresIn(err); len(failures) > 0 {
		return failures[0].Reason
	}
	if errors.Is(err, context.Canceled) {
		return Canceled
	}
	response, ok := errs.AsType[*transport.Error](err)
	if !ok {
		return ""
	}
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return Unauthorized
	case status == http.StatusNotFound:
		return NotFound
	case status == http.StatusTooManyRequests:
		return RateLimited
	case status >= http.StatusInternalServerError:
		return RegistryUnavailable
	}
	return ""
}

// failuresIn returns the outermost Errors in err's tree.
func failuresIn(err error) (failures []*Error) {
	var parts []error
	switch e := err.(type) { //nolint:errorlint // this is the walk through the tree
	case *Error:
		if e != nil {
			return []*Error{e}
		}
	case interface{ Unwrap() error }:
		return failuresIn(e.Unwrap())
	case interface{ Unwrap() []error }:
		parts = e.Unwrap()
	case interface{ Errors() []error }: // apimachinery's Aggregate, which errors.As does not enter
		parts = e.Errors()
	}
	for _, part := range parts {
		failures = append(failures, failuresIn(part)...)
	}
	return failures
}

// Transient reports whether err may pass by itself. False means that somebody
// must act first: back off further, but don't give up.
func Transient(err error) bool {
	switch ReasonOf(err) {
	case RateLimited, DNSFailure, RegistryUnavailable, ProviderTimeout, ProviderUnavailable, ProviderThrottled:
		return true
	case "":
		return errors.Is(err, context.DeadlineExceeded)
	default:
		return false
	}
}

package keychain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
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
	Target  string `json:"target,omitempty"`
	Message string `json:"message"`
	// Hint says what to change, where that is known.
	Hint string `json:"hint,omitempty"`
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
	var b strings.Builder
	parts := []string{string(e.Reason), e.Target, e.Provider, e.message()}
	b.WriteString(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": "))
	if tried := e.Trace.besides(e); len(tried) > 0 {
		b.WriteString("; tried: " + tried.String())
	}
	if e.Hint != "" {
		b.WriteString("; hint: " + e.Hint)
	}
	return b.String()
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
func (e *Error) forLookup(target authn.Resource, trace Trace) *Error {
	own := *e
	own.Target, own.Trace, own.tenantTrace = target.String(), trace, nil
	return &own
}

// contextFailure returns the error for a caller whose ctx ended. reason is used if its deadline passed.
func contextFailure(ctx context.Context, reason Reason, when string) *Error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return &Error{Reason: reason, Message: "the deadline passed " + when, Err: ctx.Err()}
	}
	return &Error{Reason: Canceled, Message: "cancelled " + when, Err: ctx.Err()}
}

func errClosed() *Error {
	return (&Error{Reason: Canceled, Message: "the chain is closed", Err: context.Canceled}).ShowToTenant()
}

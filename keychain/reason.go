package keychain

import (
	"context"
	"errors"
	"net/http"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/errs"
)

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

package verdict

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/internal/rank"
	"github.com/ctxchain/ctxchain/keychain"
)

// A Failure is a verdict with its explanation. Its texts hold no secret. It may
// be shared between lookups, so it is never changed.
//
// If it quotes a response, Err.Tenant has no Message. Whether a tenant may read the
// server's words depends on whose credential they were said to, which only the search knows.
type Failure struct {
	Verdict
	// Err is the error of the lookup, if this failure proves the most telling.
	Err *keychain.Error
	// Summary is the short form that stands beside a source in a trace.
	Summary string
	// Status and Code are the HTTP status and the error code of the response, if there was one.
	Status int
	Code   string
	// Fault is set for a request that got no response.
	Fault    *netfault.Fault
	to       party
	hostname string
}

// Rank says how well the failure of one credential explains that none worked.
func (f *Failure) Rank(anonymous bool) rank.Rank {
	blamesRequest := f.Status >= http.StatusMultipleChoices && f.Status < statusClientClosed && !f.Retry
	switch {
	case f.Refused() && anonymous:
		return rank.AnonymousRefused
	case f.Refused():
		return rank.LoginRefused
	case f.Reason == keychain.RegistryUnavailable && blamesRequest:
		return rank.Unexplained
	case keychain.Transient(f.Err):
		return rank.RegistryMayPass
	case anonymous:
		return rank.AnonymousTurnedAway
	case f.Reason == keychain.Blocked:
		return rank.LoginBlocked
	}
	return rank.LoginTurnedAway
}

// Copy returns a copy of f and of its Err, which the caller may change.
func (f *Failure) Copy() *Failure {
	own := *f
	own.Err = ptr.To(*f.Err)
	return &own
}

// WithHint returns a copy of f with a hint that anybody may read.
func (f *Failure) WithHint(text string) *Failure {
	f = f.Copy()
	advice{text: text}.give(f.Err)
	return f
}

// WithReason returns a copy of f with another Reason.
func (f *Failure) WithReason(reason keychain.Reason) *Failure {
	f = f.Copy()
	f.Reason, f.Err.Reason = reason, reason
	return f
}

// Error returns the text of Err.
func (f *Failure) Error() string { return f.Err.Error() }

// Unwrap returns Err.
func (f *Failure) Unwrap() error { return f.Err }

// New returns a failure that a layer has found for itself.
func New(next Next, err *keychain.Error) *Failure {
	return &Failure{Verdict: Verdict{Next: next, Reason: err.Reason}, Err: err, Summary: err.Message}
}

// ErrGuarded is the cause of a failure that is due to a guard or a limit which a container runtime does not have.
var ErrGuarded = errors.New("stopped by one of the library's own guards or limits")

// Guarded returns the failure for a refusal by such a guard or limit.
func Guarded(refusal *keychain.Error) *Failure {
	own := *refusal
	own.Err = ErrGuarded
	return New(NextHost, &own)
}

// Plain returns a failure whose message is in fixed words, so that anybody may read it.
func Plain(next Next, reason keychain.Reason, message string) *Failure {
	return New(next, (&keychain.Error{Reason: reason, Message: message}).ShowToTenant())
}

// Malformed returns the failure for a response that breaks the protocol, or one of our limits.
func Malformed(message string) *Failure {
	return Plain(NextHost, keychain.RegistryUnavailable, message)
}

// InvalidImage returns the failure for content that is broken at every host, and will be until it is pushed again.
func InvalidImage(message string) *Failure {
	return Plain(NextHost, keychain.InvalidImage, message).WithHint("build and push the image again")
}

// WebPage returns the failure for a success that has come from something other than the registry.
func WebPage() *Failure {
	f := Plain(NextHost, keychain.Blocked, "a web page answered in its place")
	checkProxy.give(f.Err)
	return f
}

// NoResponse returns the failure of a request that err has ended, at the stage that progress has
// recorded. If the request's context has ended, that is the cause, and err may be nil.
func NoResponse(req *http.Request, progress *netfault.Progress, err error) *Failure {
	ended := Ended(req.Context())
	if errors.Is(ended, context.Canceled) {
		f := Plain(Fail, keychain.Canceled, "cancelled while waiting for "+string(partyOf(req)))
		f.Err.Err = ended
		return f
	}
	f := Failure{Fault: progress.Classify(cmp.Or(ended, err)), to: partyOf(req), hostname: req.URL.Hostname()}
	f.Verdict = Verdict{Next: NextHost, Reason: keychain.RegistryUnavailable, Retry: f.Fault.Passing && ended == nil}
	switch kind := f.Fault.Kind; {
	case kind == netfault.DNS:
		f.Reason = keychain.DNSFailure
	case kind == netfault.ProxyDenied:
		f.Reason = keychain.Blocked
	case kind.IsTLS():
		f.Reason = keychain.TLSFailure
	}
	return Explainer{}.explainFault(f)
}

// Interrupted returns the failure for a wait, on behalf of req, that the end of its context has cut short.
func Interrupted(req *http.Request) *Failure { return NoResponse(req, new(netfault.Progress), nil) }

// NoTurn returns the failure of a request that has waited for its turn at a host in vain. status is
// that of the host's last rejection. If that had none, fault is its kind, or Other if there has been none.
func NoTurn(req *http.Request, status int, fault netfault.Kind) *Failure {
	next, reason, last := NextHost, keychain.RegistryUnavailable, "it has yet to answer the requests before it"
	switch {
	case status != 0:
		next, last = NextCredential, "its last answer was "+summarize(status, transport.Diagnostic{})
	case fault != netfault.Other:
		last = "at the last try, " + fault.String()
	}
	if req.Context().Err() != nil {
		next = NextHost
	}
	if status == http.StatusTooManyRequests {
		reason = keychain.RateLimited
	}
	f := Plain(next, reason, "the request ran out of time while waiting for its turn at "+string(partyOf(req))+"; "+last)
	f.Retry, f.Err.Err = true, Ended(req.Context())
	return f
}

// FaultOf returns the fault of a layer's error, or the zero value if the request did get a response.
func FaultOf(err error) netfault.Fault {
	if f, ok := errs.AsType[*Failure](err); ok && f.Fault != nil {
		return *f.Fault
	}
	return netfault.Fault{}
}

// TokenRedirected is the failure of a token request that has gone to another host without its credential, or would have.
var TokenRedirected = Guarded(Plain(NextHost, keychain.Blocked, "the registry's token endpoint redirects to another host, and the credential may not follow").Err).
	WithHint("make the registry name that host as its realm")

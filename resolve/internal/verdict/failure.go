package verdict

import (
	"context"
	"errors"
	"net/http"

	"github.com/ctxchain/ctxchain/internal/netfault"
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
}

// Error returns the text of Err.
func (f *Failure) Error() string { return f.Err.Error() }

// Unwrap returns Err.
func (f *Failure) Unwrap() error { return f.Err }

// New returns a failure that a layer has found for itself.
func New(next Next, err *keychain.Error) *Failure {
	return &Failure{Verdict: Verdict{Next: next, Reason: err.Reason}, Err: err, Summary: err.Message}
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
	e := &keychain.Error{Reason: keychain.InvalidImage, Message: message, Hint: "build and push the image again"}
	return New(NextHost, e.ShowToTenant())
}

// WebPage returns the failure for a success that has come from something other than the registry.
func WebPage() *Failure {
	f := Plain(NextHost, keychain.Blocked, "a web page answered in its place")
	f.Err.Hint, f.Err.Tenant.Hint = proxyHint, askOperator
	return f
}

// Interrupted returns the failure for a wait, on behalf of req, that the end of ctx has cut short.
func Interrupted(ctx context.Context, req *http.Request) *Failure {
	return interrupted(ctx.Err(), partyOf(req))
}

func interrupted(ended error, waitedFor party) *Failure {
	f := Plain(Fail, keychain.Canceled, "cancelled while waiting for "+string(waitedFor))
	if errors.Is(ended, context.DeadlineExceeded) {
		f = Plain(NextHost, keychain.RegistryUnavailable, string(waitedFor)+": no answer in time")
	}
	f.Err.Err = ended
	return f
}

// A NoResponse is the error for a request that got no response. An [Explainer] makes a Failure of it.
type NoResponse struct {
	Fault    *netfault.Fault
	ended    error // the context's
	to       party
	hostname string
}

// NewNoResponse describes err, which ended req at the stage that progress has recorded.
func NewNoResponse(req *http.Request, progress *netfault.Progress, err error) *NoResponse {
	ended := req.Context().Err()
	if ended != nil {
		err = ended
	}
	return &NoResponse{Fault: progress.Classify(err), ended: ended, to: partyOf(req), hostname: req.URL.Hostname()}
}

// Error returns the text of the fault.
func (n *NoResponse) Error() string { return n.Fault.Text }

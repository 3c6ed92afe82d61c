package cloud

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/program"
)

// Failure explains why a call to service gave no token for identity. It never
// quotes the body of a successful response, which may hold one.
func (c *Client) Failure(failed *Failed, service, identity string) *keychain.Error {
	service += ", asked for " + identity + ","
	switch {
	case failed.TimedOut:
		return &keychain.Error{Reason: keychain.ProviderTimeout, Message: service + " failed: no answer in time", Err: failed.Err}
	case failed.Fault != nil:
		e := &keychain.Error{Reason: keychain.ProviderUnavailable, Message: service + " failed: " + c.Quote(failed.Fault.Text), Hint: c.faultHint(failed.Fault), Err: failed.Fault}
		if failed.Silent() {
			e.Reason = keychain.ProviderTimeout
		}
		return e
	case failed.OK() || !failed.Made():
		return &keychain.Error{Reason: keychain.ProviderUnavailable, Message: service + " gave an answer that holds no usable token"}
	}
	return c.statusFailure(failed.Answer, service)
}

// Unsent reports whether the SDK gave up by itself before any request. That
// points to a wrong setting or file, which only Err describes.
func (f *Failed) Unsent() bool { return !f.Made() && !f.TimedOut }

func (c *Client) statusFailure(a Answer, service string) *keychain.Error {
	e := &keychain.Error{Reason: keychain.ProviderUnavailable, Message: fmt.Sprintf("%s answered %d", service, a.Status), RetryAfter: netfault.RetryAfter(a.Header)}
	code, message := a.Problem()
	if detail := strings.Trim(c.Quote(code)+": "+c.Quote(message), ": "); detail != "" {
		e.Message += " " + detail
	}
	switch {
	case a.Status == http.StatusTooManyRequests, strings.Contains(code, "Throttl"), code == "RequestLimitExceeded", code == "TooManyRequestsException", code == "slow_down":
		e.Reason, e.Hint = keychain.ProviderThrottled, "if it lasts, look for other clients that use up this identity's quota"
	case a.Status == http.StatusBadRequest, a.Status == http.StatusUnauthorized, a.Status == http.StatusForbidden:
		e.Reason = keychain.ProviderDenied
	default:
		e.Hint = "if it lasts, check the service's status and any endpoint variable that is set"
	}
	return e
}

func (c *Client) faultHint(fault *netfault.Fault) string {
	switch {
	case fault.Kind == netfault.Untrusted, fault.Kind == netfault.IssuerMissing:
		return "if a proxy inspects TLS, trust its CA through SSL_CERT_FILE"
	case c.metadata:
		return "check that the node's metadata service runs, and that no network policy blocks it"
	}
	return "check that this process can reach it, and the proxy variables"
}

// Advise sets the hint of e if it is a ProviderDenied failure, and returns e.
func Advise(e *keychain.Error, hint string) *keychain.Error {
	if e.Reason == keychain.ProviderDenied {
		e.Hint = hint
	}
	return e
}

// Invalid returns an InvalidConfig failure.
func Invalid(message, hint string) *keychain.Error {
	return &keychain.Error{Reason: keychain.InvalidConfig, Message: message, Hint: hint}
}

// ProgramFailure is program.Failure for a program that gives the identity. It is not
// told which registry is wanted, so its failure concerns them all.
func ProgramFailure(name string, err error, byHand string) *keychain.Error {
	e := program.Failure(name, err, byHand)
	e.ScopeSpecific = false
	return e
}

// Foreign explains an error from code that did not run through Call, such as a
// credential that the program passed in. ended is the error of the context that
// the code was given. An err that is a keychain.Error already is returned as it is.
func Foreign(ended error, what string, err error) *keychain.Error {
	if typed, ok := errs.AsType[*keychain.Error](err); ok {
		return typed
	}
	if ended != nil {
		return &keychain.Error{Reason: keychain.ProviderTimeout, Message: what + " gave no answer in time", Err: ended}
	}
	text := err.Error()
	if end := strings.IndexAny(text, "\n{"); end >= 0 { // SDKs go on to quote whole responses
		text, err = text[:end], nil
	}
	return &keychain.Error{Reason: keychain.ProviderUnavailable, Message: what + " failed: " + scrub.Text(text), Err: err}
}

// Rejected explains an error response that a service gave to a credential that
// the program passed in.
func Rejected(service, identity string, status int, body []byte) *keychain.Error {
	failure := new(Client).Failure(&Failed{Answer: Answer{Status: status, Body: body}}, service, identity)
	return Advise(failure, "check the identity that the program passes in")
}

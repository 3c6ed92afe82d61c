package cloud

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
)

// OK reports whether the request succeeded.
func (a Answer) OK() bool { return a.Status >= 200 && a.Status < 300 }

// Made reports whether there was a request.
func (a Answer) Made() bool { return a.Status != 0 || a.Fault != nil }

// Unreachable reports whether no connection was made.
func (a Answer) Unreachable() bool {
	return a.Fault != nil && (a.Fault.Kind == netfault.Unreachable || a.Fault.Kind == netfault.DNS)
}

// Silent reports whether a connection was made, and no answer came in time.
func (a Answer) Silent() bool { return a.Fault != nil && a.Fault.Kind == netfault.Timeout }

// Passing reports whether the status is one of a server in trouble, whoever it is.
func (a Answer) Passing() bool {
	return a.Status >= http.StatusInternalServerError || a.Status == http.StatusTooManyRequests
}

// Problem returns the service's own error code and message, in any of the clouds' formats.
func (a Answer) Problem() (code, message string) { return netfault.Problem(a.Body) }

// Quote makes another program's text safe to show: its first line, without any secret that c has seen.
func (c *Client) Quote(text string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return scrub.Text(first, c.secrets...)
}

// Failure explains the last answer. After a successful one, it says that the
// answer was of no use; it never quotes that.
func (c *Client) Failure(service, identity string) *keychain.Error {
	a := c.Last()
	if identity != "" {
		service += ", asked for " + identity + ","
	}
	e := &keychain.Error{Reason: keychain.ProviderUnavailable}
	if a.Fault != nil {
		e.Message, e.Err = service+" failed: "+c.Quote(a.Fault.Text), a.Fault
		e.Hint = c.faultHint(a.Fault)
		if a.Silent() {
			e.Reason = keychain.ProviderTimeout
		}
		return e
	}
	if a.OK() || !a.Made() {
		e.Message = service + " gave an answer that holds no usable token"
		return e
	}

	code, message := a.Problem()
	e.Message = fmt.Sprintf("%s answered %d", service, a.Status)
	if detail := strings.Trim(c.Quote(code)+": "+c.Quote(message), ": "); detail != "" {
		e.Message += " " + detail
	}
	e.RetryAfter = netfault.RetryAfter(a.Header)
	switch {
	case a.Status == http.StatusTooManyRequests, strings.Contains(code, "Throttl"), code == "RequestLimitExceeded", code == "TooManyRequestsException":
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
	case fault.Kind == netfault.Untrusted:
		return "if a proxy inspects TLS, trust its CA through SSL_CERT_FILE"
	case c.metadata:
		return "check that the node's metadata service runs, and that no network policy blocks it"
	}
	return "check that this process can reach it, and the proxy variables"
}

// Advise sets the hint of a failure that is the service's refusal.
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

// Foreign explains an error of code that the caller supplied, unless that did so itself.
func Foreign(ended error, what string, err error) *keychain.Error {
	if typed, ok := errors.AsType[*keychain.Error](err); ok {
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

// Rejected explains a failure status that code of the caller's got from a service.
func Rejected(service, identity string, status int, body []byte) *keychain.Error {
	c := &Client{last: Answer{Status: status, Body: body}}
	return Advise(c.Failure(service, identity), "check the identity that the program passes in")
}

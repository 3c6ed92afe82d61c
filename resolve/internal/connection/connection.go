// Package connection is the last layer of a request. For one host, it chooses
// between HTTPS and plain HTTP, adds the client certificate and headers that are
// configured, lets the guards see the address, and names the stage at which a request failed.
package connection

import (
	"maps"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
	"github.com/ctxchain/ctxchain/resolve/internal/replay"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// plainLife is how long a host that has no TLS is remembered as such.
const plainLife = time.Hour

// A Transport sends the requests for one host. A URL without a scheme is the
// host's own, and gets the scheme that works for it. Any other URL is sent as it
// is. The only field that changes is atomic.
type Transport struct {
	Next http.RoundTripper
	// Base is the transport at the bottom of Next, which says whether a request goes through a proxy.
	Base http.RoundTripper
	// AllowPlain lets the host be asked by plain HTTP if it does not speak TLS.
	// With OnlyPlain, TLS is not tried.
	AllowPlain, OnlyPlain bool
	// PlainGuard, unless it is zero, says at which addresses AllowPlain holds.
	PlainGuard guard.Referral
	// Identified, unless it is nil, takes the place of Next and presents a client
	// certificate. It and Header are for the host and its token endpoint, and
	// follow no redirect to another origin.
	Identified http.RoundTripper
	Header     http.Header // in canonical form

	plainUntil atomic.Int64 // in Unix seconds
}

// RoundTrip implements http.RoundTripper. Its error is a *verdict.Failure.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	switch {
	case req.URL.Scheme != "":
		return t.send(req, req.URL.Scheme)
	case t.OnlyPlain:
		return t.send(req, "http")
	case !t.AllowPlain:
		return t.send(req, "https")
	case time.Now().Unix() < t.plainUntil.Load():
		return t.sendPlainFirst(req)
	}
	resp, err := t.send(req, "https")
	if !lacksTLS(err) || req.Context().Err() != nil || !replay.Possible(req) {
		return resp, err
	}
	if resp, err = t.send(req, "http"); err == nil {
		t.plainUntil.Store(time.Now().Add(plainLife).Unix())
	}
	return resp, err
}

// sendPlainFirst notices a host that has taken up TLS: that drops the
// connection, or answers 400.
func (t *Transport) sendPlainFirst(req *http.Request) (*http.Response, error) {
	resp, err := t.send(req, "http")
	if (err == nil && resp.StatusCode != http.StatusBadRequest) || req.Context().Err() != nil || !replay.Possible(req) {
		return resp, err
	}
	secure, secureErr := t.send(req, "https")
	if lacksTLS(secureErr) {
		return resp, err
	}
	verdict.Discard(resp)
	t.plainUntil.Store(0)
	return secure, secureErr
}

// lacksTLS reports whether a request by HTTPS found nobody who speaks TLS. A bad
// certificate does not count: plain HTTP would hand the credential to whoever forged it.
func lacksTLS(err error) bool {
	fault := verdict.FaultOf(err)
	return fault.Kind == netfault.PlainHTTP || (fault.Unsent && fault.Kind != netfault.DNS && !fault.Kind.IsTLS())
}

func (t *Transport) send(req *http.Request, scheme string) (*http.Response, error) {
	out := ptr.To(*req)
	out.URL = ptr.To(*req.URL)
	out.URL.Scheme = scheme
	var err error
	if out.Body, err = replay.Body(req); err != nil {
		return nil, unreadableBody(err)
	}
	if scheme == "http" && req.URL.Scheme == "" && t.PlainGuard != (guard.Referral{}) {
		if refusal := t.PlainGuard.CheckSpelling(out.URL); refusal != nil {
			return nil, verdict.Guarded(refusal)
		}
		out = out.WithContext(t.PlainGuard.Mark(out.Context()))
	}
	dial := guard.Watch(out, t.Base)
	resp, err := t.withIdentity(out)
	if err == nil && resp.Body == nil {
		resp.Body = http.NoBody
	}
	if refusal := dial.End(resp, err); refusal != nil {
		return nil, verdict.Guarded(refusal)
	}
	if err != nil {
		return nil, verdict.NoResponse(req, &dial.Progress, err)
	}
	resp.Request = out
	return resp, nil
}

func (t *Transport) withIdentity(req *http.Request) (*http.Response, error) {
	if t.Identified == nil || verdict.IsGuest(req) {
		return t.Next.RoundTrip(req)
	}
	out := req.Clone(req.Context())
	if !verdict.IsWithoutHeaders(req) {
		maps.Copy(out.Header, t.Header)
	}
	if answer := req.Header.Get("Authorization"); answer != "" { // to a challenge; as in containerd, it wins over a configured one
		out.Header.Set("Authorization", answer)
	}
	return t.Identified.RoundTrip(out)
}

// unreadableBody keeps the Reason of a body that is itself read from a registry, as in a copy.
func unreadableBody(err error) error {
	e := &keychain.Error{Reason: keychain.InvalidConfig, Message: "the request's body cannot be read again", Err: err}
	if cause, ok := errs.AsType[*keychain.Error](err); ok {
		e.Reason, e.Message = cause.Reason, e.Message+": "+cause.Message
	}
	return verdict.New(verdict.Fail, e)
}

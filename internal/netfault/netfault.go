// Package netfault says what went wrong with an HTTP request, in words that do
// not change from one try to the next.
package netfault

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/scrub"
)

// A Kind is a class of failure.
type Kind int

// The kinds of failure. Those from Untrusted on are failures of TLS.
const (
	Other       Kind = iota
	DNS              // the name does not resolve
	Unreachable      // no connection was made
	Broken           // the connection was lost
	Timeout          // a connection was made, but no response came
	ProxyDenied      // the proxy refused to connect, or cannot be spoken to

	Untrusted         // no trusted authority has signed the certificate
	IssuerMissing     // the same, where the server has sent that certificate alone, and its issuer is likely to be an intermediate
	WrongName         // the certificate is for another name
	Expired           // the certificate has expired, or is not yet valid
	ClientCertificate // the server wants a client certificate, or rejects ours
	OldVersion        // the server offers only an old version of TLS
	Handshake         // the handshake failed for another reason
	PlainHTTP         // the server answered the handshake with HTTP
)

// IsTLS reports whether k is a failure of TLS.
func (k Kind) IsTLS() bool { return k >= Untrusted }

// String describes k in fixed words. Unlike a Fault's Text, they cannot name an address, a proxy or a certificate.
func (k Kind) String() string {
	return [...]string{
		Other:             "the request failed",
		DNS:               "its name does not resolve",
		Unreachable:       "it cannot be reached",
		Broken:            "the connection was lost",
		Timeout:           "no answer in time",
		ProxyDenied:       "a proxy refused the connection",
		Untrusted:         "its certificate is not trusted",
		IssuerMissing:     "its certificate chain is incomplete",
		WrongName:         "its certificate is for another name",
		Expired:           "its certificate has expired or is not yet valid",
		ClientCertificate: "it wants a client certificate that it trusts",
		OldVersion:        "it offers no TLS version that this client accepts",
		Handshake:         "the TLS handshake failed",
		PlainHTTP:         "it speaks plain HTTP",
	}[k]
}

// A Fault is a request that got no response.
type Fault struct {
	Kind Kind
	Text string
	// Unsent means that no connection became ready, so the server has not seen the request.
	Unsent bool
	// Passing means that the same request may well succeed a moment later.
	Passing bool
	err     error
}

// Error returns Text.
func (f *Fault) Error() string { return f.Text }

// Unwrap returns the transport's error.
func (f *Fault) Unwrap() error { return f.err }

// Classify describes err, which ended the watched request.
func (p *Progress) Classify(err error) *Fault {
	if withURL, ok := errs.AsType[*url.Error](err); ok {
		err = withURL.Err // the URL's query may be a signature
	}
	kind, text := p.describe(err)
	proxy := strings.TrimSpace("the proxy " + p.Proxy)
	switch op, isOp := errs.AsType[*net.OpError](err); {
	case kind == ProxyDenied:
		text = fmt.Sprintf("%s refused the connection%s: %s", proxy, strings.TrimSuffix(" to "+scrub.Name(p.Target), " to "), text)
	case !isOp || op.Op != "proxyconnect":
	case kind == PlainHTTP:
		kind, text = ProxyDenied, proxy+" speaks plain HTTP, and its URL begins with https://"
	case kind.IsTLS():
		kind, text = ProxyDenied, proxy+" failed: "+text
	default:
		kind, text = Unreachable, proxy+" failed: "+text
	}
	dns, isDNS := errs.AsType[*net.DNSError](err)
	fault := &Fault{
		Kind: kind, Text: text, err: err,
		Unsent:  kind == DNS || kind == Unreachable || kind == PlainHTTP || p.connecting.Load(),
		Passing: kind == Broken || kind == Timeout || (isDNS && dns.Temporary()),
	}
	if kind == Broken {
		fault.err = nil // go-containerregistry answers these causes with waits that ignore ctx
	}
	return fault
}

func (p *Progress) describe(err error) (Kind, string) {
	if dns, ok := errs.AsType[*net.DNSError](err); ok {
		if dns.IsNotFound {
			return DNS, "no such host"
		}
		return DNS, "no answer from DNS"
	}
	if kind, text := describeTLS(err); kind != Other {
		return kind, text
	}
	netErr, isNet := errs.AsType[net.Error](err)
	timedOut := errors.Is(err, context.DeadlineExceeded) || (isNet && netErr.Timeout())
	op, isOp := errs.AsType[*net.OpError](err)
	dial := isOp && op.Op == "dial"
	switch text := err.Error(); {
	case timedOut && p.resolving.Load():
		return DNS, "no answer from DNS"
	case timedOut && (dial || p.Dialing()):
		return Unreachable, "no connection in time"
	case timedOut:
		return Timeout, "no answer in time"
	case errors.Is(err, syscall.ECONNREFUSED):
		return Unreachable, "connection refused"
	case dial:
		return Unreachable, scrub.Text(op.Err.Error()) // without the address, which DNS may rotate
	case isOp, lostConnection(err):
		return Broken, "the connection was lost"
	case p.connecting.Load() && (text == http.StatusText(http.StatusForbidden) || text == http.StatusText(http.StatusProxyAuthRequired)):
		// Of a proxy's response to CONNECT, net/http returns only the text of the status.
		return ProxyDenied, text
	case strings.Contains(text, "malformed"): // the rest quotes what the server sent
		return Other, "the answer is not HTTP"
	}
	return Other, scrub.Text(err.Error())
}

func lostConnection(err error) bool {
	causes := []error{io.EOF, io.ErrUnexpectedEOF, net.ErrClosed, syscall.ECONNRESET, syscall.EPIPE}
	known := slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
	// net/http does not export these errors.
	return known || mentions(err, "stream error", "GOAWAY", "connection lost", "server closed idle connection") || MayHideAlert(err)
}

// MayHideAlert reports whether err is for a connection that ended before a request
// was written. net/http then drops the TLS alert that says why, if there was one.
func MayHideAlert(err error) bool {
	op, isOp := errs.AsType[*net.OpError](err)
	return (isOp && op.Op == "write") || mentions(err, "client conn could not be established", "client conn is closed")
}

func mentions(err error, texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(err.Error(), text) })
}

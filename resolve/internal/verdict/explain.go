package verdict

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/hint"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/challenge"
)

// maxQuote is how much of a server's own text an error keeps.
const maxQuote = 240

// An Explainer puts failed requests into words. It is the one place where the
// text of a registry, or of a server that it sends us to, is cleaned.
type Explainer struct {
	// Secrets are all that the server may have been sent, and so may repeat.
	Secrets []string
	// Scopes are those that the request needed.
	Scopes []string
	// Anonymous means that the request was made without a login.
	Anonymous bool
	// Mirror means that the request went to a mirror, for which some hints differ.
	Mirror bool
	// Unquotable, unless it is nil, reports whether the response to a request must stay out of errors.
	Unquotable func(*http.Request) bool
}

// Explain returns the failure for what a layer's RoundTrip returned, which must be no success.
func (x Explainer) Explain(resp *http.Response, err error) *Failure {
	switch failure, isFailure := errs.AsType[*Failure](err); {
	case isFailure && failure.Fault != nil: // the layer that found it knew neither the secrets nor the host's role
		return x.explainFault(*failure)
	case isFailure:
		return failure
	case err != nil:
		return New(NextHost, &keychain.Error{Reason: keychain.RegistryUnavailable, Message: scrub.Text(err.Error(), x.Secrets...)})
	}

	f := &Failure{Verdict: Of(resp, nil), Status: resp.StatusCode}
	if f.Next == Done { // a status below 400 that the caller cannot use
		f.Verdict = Verdict{Next: NextHost, Reason: keychain.RegistryUnavailable}
	}
	body, from := bodyOf(resp), partyOf(resp.Request)
	said, lacks := x.quote(resp, body)
	f.Code, f.Summary = string(said.Code), summarize(resp.StatusCode, said)
	f.Err = &keychain.Error{
		Reason:     f.Reason,
		Message:    string(from) + " answered " + f.Summary,
		RetryAfter: netfault.RetryAfter(resp.Header),
		Err:        responseError(resp, said),
	}
	if from != registry && !f.Refused() {
		f.Summary = f.Err.Message
	}

	switch status := resp.StatusCode; {
	case f.Refused() && lacks != "" && !x.Anonymous:
		f.Summary = "the login was accepted, but lacks the scope " + lacks
		f.Err.Message = f.Summary
		advice{text: "check the name, or grant it"}.give(f.Err)
	case f.Refused():
		f.Err.Message = "denied (" + f.Summary + ")"
		if status != http.StatusForbidden || said.Message == "" { // a 403 with a message may have any cause, and tells it
			advice{kind: hint.CheckLogin, text: "check the name and the login"}.give(f.Err)
		}
	case f.Reason == keychain.TLSFailure:
		faultAdvice[netfault.ClientCertificate].give(f.Err)
	case body.isPage && f.Reason == keychain.Blocked && strings.HasPrefix(body.title, strconv.Itoa(status)):
		advice{text: "a web server forbids this, and asks for no login; check which addresses its rules let in"}.give(f.Err)
	case status == http.StatusProxyAuthRequired, body.isPage && f.Reason == keychain.Blocked:
		checkProxy.give(f.Err)
	case from == redirectTarget && f.Reason == keychain.Blocked && (isRefusal(resp, body) || hidesFromGuests(resp, body)):
		f.Err.Message += ", and no credential follows a redirect"
		advice{text: "name the image by that host"}.give(f.Err)
		f.Summary = f.Err.Message
	}
	return f
}

// quote returns the server's own reason, cleaned, and the scope that it says a token lacks.
func (x Explainer) quote(resp *http.Response, body *heldBody) (said transport.Diagnostic, lacks string) {
	if x.Unquotable != nil && x.Unquotable(resp.Request) {
		return said, ""
	}
	said.Code, said.Message = transport.ErrorCode(scrub.Clip(x.clean(body.code), 64)), x.clean(body.message)
	switch {
	case body.title != "":
		said.Message = fmt.Sprintf("from a web page titled %q", x.clean(body.title))
	case body.isPage && resp.StatusCode < statusClientClosed:
		said.Message = "from a web page"
	}
	challenges, _ := challenge.Parse(resp.Header) // the auth layer has reported any error
	for _, c := range challenges {
		said.Message = cmp.Or(said.Message, x.clean(c.ErrorDescription))
		if c.Error == "insufficient_scope" { // https://www.rfc-editor.org/rfc/rfc6750#section-3.1
			lacks = cmp.Or(x.clean(strings.Join(c.MissingScopes(x.Scopes), " ")), strings.Join(x.Scopes, " "))
		}
	}
	return said, lacks
}

func (x Explainer) clean(text string) string {
	if text == "" { // a tenant's secrets may be megabytes, and scrub would copy them several times
		return ""
	}
	return scrub.Clip(scrub.Text(text, x.Secrets...), maxQuote)
}

// summarize gives the status and the server's reason, without the parts that only repeat the status.
func summarize(status int, said transport.Diagnostic) string {
	number, phrase := strconv.Itoa(status), http.StatusText(status)
	stock := strings.ToLower(number + " " + phrase)
	switch status {
	case http.StatusUnauthorized:
		stock += " authentication required"
	case http.StatusNotFound:
		stock += " 404 page not found"
	}
	var words []string
	for _, text := range []string{string(said.Code), said.Message} {
		if !strings.Contains(stock, strings.ToLower(text)) {
			words = append(words, text)
		}
	}
	return strings.TrimSpace(number + " " + cmp.Or(strings.Join(words, ": "), phrase))
}

// responseError returns the error by which go-containerregistry's callers know a response.
func responseError(resp *http.Response, said transport.Diagnostic) *transport.Error {
	u := resp.Request.URL
	e := &transport.Error{
		StatusCode: resp.StatusCode,
		Request:    &http.Request{Method: resp.Request.Method, URL: &url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}},
	}
	if said.Code != "" || said.Message != "" {
		e.Errors = []transport.Diagnostic{said}
	}
	return e
}

// Censor replaces the body of a response that is passed on to the caller, if that
// must not be quoted as it is. Clients put unexpected bodies into their errors.
func (x Explainer) Censor(resp *http.Response) {
	body := bodyOf(resp)
	unquotable := x.Unquotable != nil && x.Unquotable(resp.Request)
	if !unquotable && !scrub.Reveals(string(body.data), x.Secrets...) {
		return
	}
	said, _ := x.quote(resp, body)
	data, _ := json.Marshal(map[string][]transport.Diagnostic{"errors": responseError(resp, said).Errors}) // it holds only strings
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(data)), int64(len(data))
	resp.Header = resp.Header.Clone()
	resp.Header.Del("Content-Length")
}

// explainFault puts the Fault of f into words.
func (x Explainer) explainFault(f Failure) *Failure {
	fault := *f.Fault
	if fault.Kind == netfault.Other { // every other text is our own
		fault.Text = x.clean(fault.Text)
	}
	e := &keychain.Error{Reason: f.Reason, Message: string(f.to) + ": " + fault.Text, Err: &fault}
	e.Tenant.Message = string(f.to) + ": " + fault.Kind.String()
	switch {
	case fault.Kind == netfault.DNS && f.to == registry:
		e.Message = "the registry's name does not resolve: " + fault.Text
		if !x.Mirror {
			e.Hint = "check the name; if the image is only on the node, add its registry to the skip list, resolve.Options.Skip"
			e.HintKind, e.Tenant.Hint = hint.Skip, "check the name"
		}
	case fault.Kind == netfault.DNS:
		e.Message = fmt.Sprintf("the name of %s, %s, does not resolve: %s", f.to, scrub.Name(f.hostname), fault.Text)
	case fault.Kind == netfault.PlainHTTP && f.to == registry && x.Mirror:
		advice{text: "if the mirror is meant to have no TLS, say so where it is configured", forOperator: true}.give(e)
	case fault.Kind != netfault.PlainHTTP || f.to == registry: // PlainHTTP changes no URL that a server gives us
		faultAdvice[fault.Kind].give(e)
	}
	f.Err, f.Summary = e, e.Message
	return &f
}

// An advice is a hint, with its kind if it has one.
type advice struct {
	kind, text  string
	forOperator bool // it is about the program's own settings, which a tenant cannot change
}

func (a advice) give(e *keychain.Error) {
	e.HintKind, e.Hint, e.Tenant.Hint = a.kind, a.text, a.text
	if a.forOperator {
		e.Tenant.Hint = "ask the operator, whose log has more"
	}
}

// checkProxy is for a response that seems to come from something between us and the registry.
var checkProxy = advice{"", "a proxy or web filter may be in the way; check its rules and the proxy variables", true}

var faultAdvice = map[netfault.Kind]advice{
	netfault.ProxyDenied:       {"", "check the proxy's rules, and its login in the proxy variables", true},
	netfault.Untrusted:         {hint.TrustCA, "if it uses a private CA, trust that through resolve.Options.Hosts or SSL_CERT_FILE", true},
	netfault.IssuerMissing:     {"", "have the server send its intermediate certificate too; if a private root has signed it, trust that", false},
	netfault.WrongName:         {"", "use a name that is in the certificate, or have one issued for this name", false},
	netfault.Expired:           {"", "renew the certificate, or correct this machine's clock", false},
	netfault.ClientCertificate: {hint.ClientCertificate, "give a client certificate for this host in resolve.Options.Hosts", true},
	netfault.OldVersion:        {"", "enable TLS 1.2 or later on the server", false},
	netfault.Handshake:         {"", "check the port, and whether the server wants a client certificate or an old cipher suite", false},
	netfault.PlainHTTP:         {hint.PlainHTTP, "if the registry is meant to have no TLS, list it in resolve.Options.PlainHTTP", true},
}

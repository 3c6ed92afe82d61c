// Package verdict says what the outcome of a request means, and puts a failure
// into words. Every layer and the search ask [Of], so they cannot disagree.
package verdict

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
)

// A Next is what the search does after a request, once the layers have done what they can.
type Next int

// The search's moves.
const (
	Done           Next = iota // use the response
	NextCredential             // another credential could change the outcome
	NextHost                   // no other credential could, but a mirror or the registry behind it might
	Fail                       // nothing could
)

// A Verdict is what the outcome of one request means. The zero value is success.
type Verdict struct {
	Next   Next
	Reason keychain.Reason
	// Retry means that the same request may succeed in a moment.
	Retry bool
	// Reauthenticate means that the same credential may succeed with a new token or by another scheme.
	Reauthenticate bool
	// Ordinary marks a status that a registry client knows how to handle, such as
	// 404. Resolver.Transport returns that as a response, not as an error.
	Ordinary bool
}

// Refused reports whether the server rejected the credential, or the lack of one.
func (v Verdict) Refused() bool { return v.Reason == keychain.Unauthorized }

// statusClientClosed is nginx's status for a request that was cut off.
const statusClientClosed = 499

// Of returns the verdict on what a layer's RoundTrip returned. It reads the body
// of a failed response into memory, so that needs no closing.
func Of(resp *http.Response, err error) Verdict {
	if err != nil {
		return Explainer{}.Explain(nil, err).Verdict
	}
	status := resp.StatusCode
	if status < http.StatusBadRequest {
		return Verdict{}
	}
	req, body := resp.Request, bodyOf(resp)
	from := partyOf(req)
	v := Verdict{Next: NextCredential, Reauthenticate: from == registry && mayBeAboutAuth(resp, body)}
	switch {
	case status == http.StatusTooManyRequests:
		v.Reason, v.Retry = keychain.RateLimited, true
	case status == http.StatusRequestTimeout, status >= statusClientClosed:
		v.Reason, v.Retry, v.Ordinary = keychain.RegistryUnavailable, status != http.StatusNotImplemented, status == http.StatusNotImplemented
	case status == http.StatusBadRequest && strings.Contains(body.title, "SSL certificate"): // nginx asks for one after the handshake
		v.Reason, v.Next = keychain.TLSFailure, NextHost
	case isPolicy(resp, body):
		v.Reason = keychain.Blocked
	case isRefusal(resp, body) && from != redirectTarget:
		v.Reason = keychain.Unauthorized
	case status == http.StatusForbidden && from == redirectTarget && !ReadsManifest(req) && !isDenial(body): // a signed URL that has expired
		v.Reason, v.Next = keychain.RegistryUnavailable, NextHost
	case isRefusal(resp, body), from == redirectTarget && hidesFromGuests(resp, body): // it wants the credential, which we keep from it
		v.Reason = keychain.Blocked
	case from == tokenEndpoint:
		v.Reason = keychain.RegistryUnavailable
	case status == http.StatusNotFound, status == http.StatusGone:
		v.Reason, v.Ordinary = keychain.NotFound, true
		if !mayHide(resp, body) {
			v.Next = NextHost
		}
	case isAboutContent(body):
		v.Reason, v.Next, v.Ordinary = keychain.InvalidReference, Fail, true
	case status == http.StatusBadRequest && !body.explains(), status == http.StatusMisdirectedRequest, status == http.StatusTooEarly:
		v.Reason, v.Ordinary = keychain.RegistryUnavailable, true
	default:
		v.Reason, v.Ordinary = keychain.Blocked, true
	}

	if v.Retry && !v.Reauthenticate {
		// With another credential the request would be just the same, or would not wait as it was told to.
		unauthenticated := from == registry && req.Header.Get("Authorization") == ""
		if unauthenticated || (status != http.StatusTooManyRequests && netfault.RetryAfter(resp.Header) > 0) {
			v.Next = NextHost
		}
	}
	return v
}

func isRefusal(resp *http.Response, body *heldBody) bool {
	switch req := resp.Request; {
	case resp.StatusCode != http.StatusBadRequest:
		return resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden
	case isDenial(body):
		return true
	case IsForToken(req): // https://www.rfc-editor.org/rfc/rfc6749#section-5.2
		return req.Method == http.MethodPost || body.explains()
	}
	// ECR gives a bare 400 for a token that has expired, or is from another region.
	_, isECR := cloudhost.ECR(regname.Host(resp.Request.URL.Host))
	return isECR && body.code == ""
}

// isDenial reports whether the body has one of a registry's codes for a refusal.
func isDenial(body *heldBody) bool {
	return body.code == string(transport.DeniedErrorCode) || body.code == string(transport.UnauthorizedErrorCode)
}

// isPolicy recognises a rule of the registry, a proxy or a web filter.
func isPolicy(resp *http.Response, body *heldBody) bool {
	switch resp.StatusCode {
	case http.StatusPaymentRequired, http.StatusProxyAuthRequired, http.StatusUnavailableForLegalReasons:
		return true
	case http.StatusPreconditionFailed: // Harbor's status for a vulnerable or unsigned image
		header := resp.Request.Header
		return header.Get("If-Match")+header.Get("If-None-Match")+header.Get("If-Unmodified-Since") == ""
	case http.StatusForbidden: // a web server's stock page is its way to refuse a login, but not to ask for one
		unasked := partyOf(resp.Request) == registry && resp.Request.Header.Get("Authorization")+resp.Header.Get("WWW-Authenticate") == ""
		return body.isPage && (unasked || !strings.HasPrefix(body.title, strconv.Itoa(http.StatusForbidden)))
	}
	return false
}

// mayHide reports whether a 404 may be the registry's way to hide a repository from this credential.
func mayHide(resp *http.Response, body *heldBody) bool {
	namesWhatIsMissing := strings.HasSuffix(body.code, "_UNKNOWN") && body.code != string(transport.NameUnknownErrorCode)
	return !namesWhatIsMissing && !ReadsBlob(resp.Request) && regname.Host(beforeRedirects(resp.Request).URL.Host) != regname.Hub
}

// hidesFromGuests recognises the 404 of a registry that we were redirected to, and could not log in to.
func hidesFromGuests(resp *http.Response, body *heldBody) bool {
	challenged := resp.Request.Header.Get("Authorization") != ""
	withheld := beforeRedirects(resp.Request).Header.Get("Authorization") != "" && body.code == string(transport.NameUnknownErrorCode)
	return resp.StatusCode == http.StatusNotFound && mayHide(resp, body) && (challenged || withheld)
}

// isAboutContent reports whether the registry finds fault with a name, or with what was uploaded.
func isAboutContent(body *heldBody) bool {
	subject, _, _ := strings.Cut(body.code, "_")
	return slices.Contains([]string{"NAME", "TAG", "BLOB", "DIGEST", "MANIFEST", "SIZE"}, subject)
}

// mayBeAboutAuth reports whether a registry may have failed a request for a dead
// token, or for the lack of one. Registries say that with nearly any status.
func mayBeAboutAuth(resp *http.Response, body *heldBody) bool {
	req := resp.Request
	authenticated := req.Header.Get("Authorization") != ""
	leftToGET := authenticated && req.Method == http.MethodHead && ReadsManifest(req) && resp.Header.Get("WWW-Authenticate") == ""
	switch resp.StatusCode {
	case http.StatusUnauthorized:
		return true
	case http.StatusForbidden:
		return !leftToGET
	case http.StatusNotFound:
		return !authenticated || (!leftToGET && mayHide(resp, body))
	case http.StatusTooManyRequests:
		return !authenticated && netfault.RetryAfter(resp.Header) == 0
	case http.StatusInternalServerError: // a write may have taken effect
		return IsRead(req) && netfault.RetryAfter(resp.Header) == 0
	case http.StatusMethodNotAllowed, http.StatusRequestTimeout, http.StatusRequestedRangeNotSatisfiable:
		return false
	}
	return resp.StatusCode < statusClientClosed && !isAboutContent(body)
}

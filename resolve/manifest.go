package resolve

import (
	"context"
	"fmt"
	"net/http"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/challenge"
	"github.com/ctxchain/ctxchain/resolve/internal/content"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// describe asks for the digest and media type of a tag.
func (c *client) describe(ctx context.Context, tag string) (content.Manifest, *verdict.Failure) {
	resp, byGET, err := c.headManifest(c.newRequest(ctx, http.MethodHead, "/manifests/"+tag, "", c.resolver.headHeader))
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		return content.Manifest{}, c.Explainer().Explain(resp, err)
	}
	defer resp.Body.Close()
	if byGET {
		return content.ReadManifest(resp, "")
	}
	return content.Stated(resp), nil
}

// headManifest sends a HEAD for a manifest, and then a GET if the HEAD cannot
// tell. It reports whether the response is to the GET. See
// https://github.com/opencontainers/distribution-spec/blob/main/spec.md#checking-if-content-exists-in-the-registry.
func (c *client) headManifest(req *http.Request) (resp *http.Response, byGET bool, err error) {
	resp, err = c.RoundTrip(req)
	if err != nil || !needsGET(req, resp) {
		return resp, false, err
	}
	verdict.Discard(resp)
	get := req.WithContext(req.Context())
	get.Method = http.MethodGet
	resp, err = c.RoundTrip(get)
	return resp, true, err
}

// needsGET reports whether a GET might give what the HEAD did not: the digest,
// a success, or a body with the reason for the failure.
func needsGET(req *http.Request, head *http.Response) bool {
	switch status := head.StatusCode; {
	case status < http.StatusMultipleChoices:
		return !content.IsDigest(head.Header.Get(content.DigestHeader))
	case status == http.StatusNotFound:
		return regname.Host(req.URL.Host) != regname.Hub // which counts each GET as a pull
	case status == http.StatusNotModified, status == http.StatusTooManyRequests, netfault.RetryAfter(head.Header) > 0:
		return false
	}
	challenges, _ := challenge.Parse(head.Header) // the auth layer has reported any error
	return len(challenges) == 0 || challenges[0].Error == ""
}

// sayWhatIsMissing rewords a NotFound, which is easily taken for a problem with the login.
func (c *client) sayWhatIsMissing(f *verdict.Failure, what string) *verdict.Failure {
	if f.Reason != keychain.NotFound {
		return f
	}
	missing, said := what+", or no such repository", ""
	switch transport.ErrorCode(f.Code) {
	case transport.ManifestUnknownErrorCode:
		missing = what
	case transport.NameUnknownErrorCode:
		missing = fmt.Sprintf("repository %q", c.endpoint.Repository)
	default:
		if f.Summary != "404 Not Found" {
			said = " (" + f.Summary + ")"
		}
	}
	who := c.credential.Source
	if c.credential.Anonymous() || c.Unsent() {
		who = "anonymous access"
	}
	reworded := *f
	reworded.Err = (&keychain.Error{
		Reason: keychain.NotFound, Message: fmt.Sprintf("the registry accepted %s, and has no %s", who, missing+said),
		Source: who, Hint: "check the name, and that the image was pushed", Err: f.Err.Err,
	}).ShowToTenant()
	switch {
	case c.isMoved(): // its name there is the operator's
		reworded.Err.Tenant.Message = "the registry has no " + what + ", or no such repository"
	case !c.speaksForTenant():
		reworded.Err.Tenant.Message = "the registry has no " + missing
	}
	return &reworded
}

package verdict_test

import (
	"context"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const manifestURL = "https://reg.example/v2/app/manifests/v1"

func anonymous(ctx context.Context, method, url string) *http.Request {
	return httptest.NewRequestWithContext(ctx, method, url, nil)
}

func withToken(method, url string) *http.Request {
	req := anonymous(context.Background(), method, url)
	req.Header.Set("Authorization", "Bearer t")
	return req
}

func redirected(from *http.Request) *http.Request {
	req := anonymous(from.Context(), from.Method, "https://cdn.example/storage")
	req.Response = &http.Response{Request: from}
	return req
}

// flags lists the fields of a verdict that are true.
func flags(v verdict.Verdict) string {
	var words []string
	for i, set := range []bool{v.Retry, v.Reauthenticate, v.Ordinary} {
		if set {
			words = append(words, []string{"retry", "reauthenticate", "ordinary"}[i])
		}
	}
	return strings.Join(words, " ")
}

func TestOfResponse(t *testing.T) {
	const (
		credential, host        = verdict.NextCredential, verdict.NextHost
		refused, unavailable    = keychain.Unauthorized, keychain.RegistryUnavailable
		blocked, notFound, page = keychain.Blocked, keychain.NotFound, "<html><title>"
	)
	var (
		manifest, bare = withToken("GET", manifestURL), anonymous(t.Context(), "GET", manifestURL)
		blob, put      = withToken("GET", "https://reg.example/v2/app/blobs/sha256:1"), withToken("PUT", manifestURL)
		token          = anonymous(verdict.ForToken(t.Context()), "POST", "https://auth.example/token")
		status         = func(status int) memhttp.Responder { return memhttp.Respond(status, "") }
	)
	for name, tt := range map[string]struct {
		req     *http.Request
		respond memhttp.Responder
		next    verdict.Next
		reason  keychain.Reason
		flags   string
	}{
		"200":                              {manifest, status(200), verdict.Done, "", ""},
		"304":                              {manifest, status(304), verdict.Done, "", ""},
		"401":                              {manifest, status(401), credential, refused, "reauthenticate"},
		"403":                              {manifest, status(403), credential, refused, "reauthenticate"},
		"403 to a HEAD is left to the GET": {withToken("HEAD", manifestURL), status(403), credential, refused, ""},
		"403 from a web server":            {manifest, memhttp.Respond(403, page+"403 Forbidden</title>"), credential, refused, "reauthenticate"},
		"403 from a web filter":            {manifest, memhttp.Respond(403, page+"Blocked</title>"), credential, blocked, "reauthenticate"},
		"412":                              {manifest, status(412), credential, blocked, "reauthenticate"},
		"a bare 400":                       {manifest, status(400), credential, unavailable, "reauthenticate ordinary"},
		"a bare 400 from ECR":              {withToken("GET", "https://111122223333.dkr.ecr.us-east-1.amazonaws.com/v2/a/manifests/1"), status(400), credential, refused, "reauthenticate"},
		"400 DENIED":                       {manifest, memhttp.Error(400, "DENIED", ""), credential, refused, "reauthenticate"},
		"400 for the content":              {put, memhttp.Error(400, "MANIFEST_INVALID", ""), verdict.Fail, keychain.InvalidReference, "ordinary"},
		"400 for a client certificate":     {manifest, memhttp.Respond(400, page+"400 No required SSL certificate was sent</title>"), host, keychain.TLSFailure, "reauthenticate"},
		"404 that may hide a repository":   {manifest, memhttp.Error(404, "NAME_UNKNOWN", ""), credential, notFound, "reauthenticate ordinary"},
		"404 for a tag":                    {manifest, memhttp.Error(404, "MANIFEST_UNKNOWN", ""), host, notFound, "ordinary"},
		"404 for a blob":                   {blob, status(404), host, notFound, "ordinary"},
		"404 from Docker Hub":              {withToken("GET", "https://index.docker.io/v2/a/manifests/1"), status(404), host, notFound, "ordinary"},
		"429":                              {manifest, status(429), credential, keychain.RateLimited, "retry"},
		"500 may be for a dead token":      {manifest, status(500), credential, unavailable, "retry reauthenticate"},
		"500 to a write":                   {put, status(500), credential, unavailable, "retry"},
		"501":                              {manifest, status(501), credential, unavailable, "ordinary"},
		"503 before any credential":        {bare, status(503), host, unavailable, "retry"},
		"503 with Retry-After":             {manifest, memhttp.Respond(503, "", "Retry-After", "5"), host, unavailable, "retry"},
		"the token endpoint's 400":         {token, status(400), credential, refused, ""},
		"the token endpoint's 404":         {token, status(404), credential, unavailable, ""},
		"the token endpoint's 500":         {token, status(500), credential, unavailable, "retry"},
		"another host's 401":               {redirected(manifest), status(401), credential, blocked, ""},
		"a signed URL's 403":               {redirected(blob), status(403), host, unavailable, ""},
	} {
		t.Run(name, func(t *testing.T) {
			resp, err := memhttp.New(memhttp.On(``, tt.respond)).RoundTrip(tt.req)
			rig.NoError(t, err)
			defer resp.Body.Close()
			v := verdict.Of(resp, nil)
			rig.Equal(t, "Next", v.Next, tt.next)
			rig.Equal(t, "Reason and flags", []string{string(v.Reason), flags(v)}, []string{string(tt.reason), tt.flags})
			_, err = io.ReadAll(resp.Body)
			rig.NoError(t, err)
			rig.Equal(t, "the verdict once the body has been read", verdict.Of(resp, nil), v)
		})
	}
}

func TestOfNoResponse(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	live, late := anonymous(t.Context(), "GET", manifestURL), anonymous(rig.Within(t, 0), "GET", manifestURL)
	for name, tt := range map[string]struct {
		req  *http.Request
		err  error
		want verdict.Verdict
	}{
		"a lost connection":    {live, io.EOF, verdict.Verdict{Next: verdict.NextHost, Reason: keychain.RegistryUnavailable, Retry: true}},
		"a refused connection": {live, syscall.ECONNREFUSED, verdict.Verdict{Next: verdict.NextHost, Reason: keychain.RegistryUnavailable}},
		"no such host":         {live, &net.DNSError{IsNotFound: true}, verdict.Verdict{Next: verdict.NextHost, Reason: keychain.DNSFailure}},
		"a bad certificate":    {live, x509.UnknownAuthorityError{}, verdict.Verdict{Next: verdict.NextHost, Reason: keychain.TLSFailure}},
		"the deadline":         {late, io.EOF, verdict.Verdict{Next: verdict.NextHost, Reason: keychain.RegistryUnavailable}},
		"cancellation":         {anonymous(cancelled, "GET", manifestURL), io.EOF, verdict.Verdict{Next: verdict.Fail, Reason: keychain.Canceled}},
	} {
		lost := verdict.NoResponse(tt.req, new(netfault.Progress), tt.err)
		rig.Equal(t, name, verdict.Of(nil, lost), tt.want)
		rig.Equal(t, name+", once it is explained", verdict.Of(nil, verdict.Explainer{}.Explain(nil, lost)), tt.want)
	}
}

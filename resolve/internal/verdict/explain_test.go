package verdict_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

func TestExplainSaysEachThingOnce(t *testing.T) {
	manifest, token := withToken("GET", manifestURL), anonymous(verdict.ForToken(t.Context()), "GET", "https://auth.example/token")
	for _, tt := range []struct {
		req     *http.Request
		respond memhttp.Responder
		want    string
	}{
		{manifest, memhttp.Error(401, "UNAUTHORIZED", "authentication required"), "denied (401 Unauthorized)"},
		{manifest, memhttp.Respond(404, "404 page not found\n"), "the registry answered 404 Not Found"},
		{manifest, memhttp.Error(429, "TOOMANYREQUESTS", "slow down"), "the registry answered 429 TOOMANYREQUESTS: slow down"},
		{manifest, memhttp.Respond(401, "", "WWW-Authenticate", `Bearer error_description="revoked"`), "denied (401 revoked)"},
		{manifest, memhttp.Respond(401, "", "WWW-Authenticate", `Bearer error=insufficient_scope,scope="a:b:c"`), "the login was accepted, but lacks the scope a:b:c"},
		{manifest, memhttp.Respond(500, strings.Repeat("x", 1000)), "the registry answered 500 " + strings.Repeat("x", 237) + "..."},
		{manifest, memhttp.Respond(500, "\x1f\x8b\xff"), "the registry answered 500 Internal Server Error"},
		{token, memhttp.Respond(503, "\ufeff"+`{"message":"upgrading"}`), "the registry's token endpoint answered 503 upgrading"},
		{redirected(manifest), memhttp.Respond(503, ""), "the host that the registry redirects to answered 503 Service Unavailable"},
	} {
		resp, err := memhttp.New(memhttp.On(``, tt.respond)).RoundTrip(tt.req)
		rig.Equal(t, "the message", verdict.Explainer{}.Explain(resp, err).Err.Message, tt.want)
		rig.NoError(t, resp.Body.Close())
	}
}

func TestCensor(t *testing.T) {
	const body = `no repository for zqXk9Q7`
	for name, tt := range map[string]struct {
		explainer verdict.Explainer
		want      string
	}{
		"a harmless body stays":       {verdict.Explainer{Secrets: []string{"another"}}, body},
		"a secret is hidden":          {verdict.Explainer{Secrets: []string{"zqXk9Q7"}}, `{"errors":[{"code":"","message":"no repository for [redacted]"}]}`},
		"an unquotable host is muted": {verdict.Explainer{Unquotable: func(*http.Request) bool { return true }}, `{"errors":null}`},
	} {
		resp, err := memhttp.New(memhttp.On(``, memhttp.Respond(404, body))).RoundTrip(withToken("GET", manifestURL))
		rig.NoError(t, err)
		tt.explainer.Censor(resp)
		got, err := io.ReadAll(resp.Body)
		rig.NoError(t, err)
		rig.NoError(t, resp.Body.Close())
		rig.Equal(t, name, string(got), tt.want)
		rig.Equal(t, "ContentLength", resp.ContentLength, int64(len(got)))
	}
}

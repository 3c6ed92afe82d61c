package redirect_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
	"github.com/ctxchain/ctxchain/resolve/internal/redirect"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

func TestRoundTrip(t *testing.T) {
	to := memhttp.Redirect
	status := func(status int) memhttp.Responder { return memhttp.Respond(status, "", "Location", "/end") }
	oneShot := func(req *http.Request) *http.Request {
		req.GetBody = nil
		return req
	}
	forToken := func(req *http.Request) *http.Request { return req.WithContext(verdict.ForToken(req.Context())) }
	for name, tt := range map[string]struct {
		request string // a method and a path
		change  func(*http.Request) *http.Request
		respond memhttp.Responder
		then    []string // the requests that follow
		reason  keychain.Reason
	}{
		"the same origin gets the credential":      {request: "GET /a/start", respond: to("end"), then: []string{"GET reg.example/a/end bearer:t"}},
		"its name may be written differently":      {request: "GET /start", respond: to("https://REG.example:443/end"), then: []string{"GET REG.example:443/end bearer:t"}},
		"another host does not":                    {request: "GET /start", respond: to("//cdn.example/end"), then: []string{"GET cdn.example/end none"}},
		"nor does the registry after another host": {request: "GET /start", respond: to("//cdn.example/back"), then: []string{"GET cdn.example/back none", "GET reg.example/end none"}},
		"a login in the Location is dropped":       {request: "GET /start", respond: to("//u:p@cdn.example/end"), then: []string{"GET cdn.example/end none"}},
		"a blob may come by plain HTTP":            {request: "GET /v2/a/blobs/start", respond: to("http://reg.example/end"), then: []string{"GET http://reg.example/end none"}},
		"a manifest may not":                       {request: "GET /v2/a/manifests/start", respond: to("http://reg.example/end"), reason: keychain.Blocked},
		"301 keeps a write":                        {request: "PUT /start", respond: status(301), then: []string{"PUT reg.example/end bearer:t"}},
		"303 makes a GET of a write":               {request: "PUT /start", change: oneShot, respond: status(303), then: []string{"GET reg.example/end bearer:t"}},
		"303 keeps a HEAD":                         {request: "HEAD /start", respond: status(303), then: []string{"HEAD reg.example/end bearer:t"}},
		"the Location of 202 is not followed":      {request: "POST /start", respond: status(202)},
		"308 without a Location is not followed":   {request: "PUT /start", respond: memhttp.Respond(308, "")},
		"a body that cannot be sent twice":         {request: "PUT /start", change: oneShot, respond: to("/end"), reason: keychain.RegistryUnavailable},
		"a token form stays at its origin":         {request: "POST /start", change: forToken, respond: to("//cdn.example/end"), reason: keychain.Blocked},
		"a Location that does not parse":           {request: "GET /start", respond: to("https://%zz"), reason: keychain.RegistryUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			next := memhttp.New(memhttp.On(`/start`, tt.respond), memhttp.On(`/back`, to("https://reg.example/end")), memhttp.On(`/end`, memhttp.Manifest))
			method, path, _ := strings.Cut(tt.request, " ")
			var body io.Reader
			if method == http.MethodPut || method == http.MethodPost {
				body = strings.NewReader("body")
			}
			req, err := http.NewRequestWithContext(t.Context(), method, "https://reg.example"+path, body)
			rig.NoError(t, err)
			if req.Header = (http.Header{"Authorization": {"Bearer t"}, "Cookie": {"c=1"}}); tt.change != nil {
				req = tt.change(req)
			}

			resp, err := (&redirect.Transport{Next: next, Guards: &guard.Policy{Registry: "reg.example"}}).RoundTrip(req)
			rig.Equal(t, "the reason", keychain.ReasonOf(err), tt.reason)
			rig.Equal(t, "later requests", strings.Join(next.Take()[1:], ", "), strings.Join(tt.then, ", "))
			rig.Equal(t, "the caller's headers", len(req.Header), 2)
			if err == nil {
				defer resp.Body.Close()
				last := resp.Request
				rig.Equal(t, "the cookie goes where the credential goes", last.Header.Get("Cookie") != "", last.Header.Get("Authorization") != "")
				rig.Equal(t, "the login in the URL", last.URL.User.String(), "")
			}
		})
	}
}

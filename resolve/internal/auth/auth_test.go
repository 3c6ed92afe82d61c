package auth_test

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/resolve/internal/auth"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
	"github.com/ctxchain/ctxchain/resolve/internal/replay"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

var good = authn.AuthConfig{Username: "good", Password: memhttp.Password}

// A server is a registry with bearer tokens, and what the layer remembers about it.
type server struct {
	*memhttp.Transport
	state *auth.Registry
}

func newServer(rules ...memhttp.Rule) server {
	s := server{memhttp.New(memhttp.TokenRegistry(memhttp.Manifest)...), &auth.Registry{ID: "r", Cache: auth.NewCache(auth.NewLogins(context.Background())), Guards: &guard.Policy{Registry: "r"}, PingPath: "/v2/"}}
	s.Prepend(rules...)
	return s
}

// call returns the layer for one call.
func (s server) call(credential authn.AuthConfig) *auth.Transport {
	return &auth.Transport{Load: &retry.Transport{Hosts: retry.NewHosts()}, Next: s, Registry: s.state, Credential: &credential, Scopes: []string{"repository:a:pull"}, Secrets: new(auth.Secrets)}
}

// send gets a manifest, or puts one if there is a body. It returns the requests
// that the server saw, and last the Reason of the outcome or "ok".
func (s server) send(t *testing.T, layer *auth.Transport, body io.Reader) string {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://r/v2/a/manifests/1", body)
	rig.NoError(t, err)
	if body != nil {
		req.Method = http.MethodPut
	}
	defer replay.Track(req)()
	resp, err := layer.RoundTrip(req)
	if err == nil {
		defer resp.Body.Close()
	}
	outcome := cmp.Or(string(verdict.Of(resp, err).Reason), "ok")
	return strings.NewReplacer(" r/v2/a/manifests/1", "", " r/", " /").Replace(strings.Join(append(s.Take(), outcome), ", "))
}

func TestHandshake(t *testing.T) {
	type rules = []memhttp.Rule
	on, open := memhttp.On, memhttp.Respond(200, "")
	for name, tt := range map[string]struct {
		credential authn.AuthConfig
		rules      rules
		want       string
	}{
		"an open registry gets no credential": {good, rules{on(``, memhttp.Manifest)}, "GET none, ok"},
		"Basic":                               {good, memhttp.BasicRegistry(memhttp.Manifest), "GET none, GET basic:good, ok"},
		"Basic, from the auth field":          {authn.AuthConfig{Auth: "Z29vZDpwdw=="}, memhttp.BasicRegistry(memhttp.Manifest), "GET none, GET basic:good, ok"},
		"Basic, with no login":                {authn.AuthConfig{}, memhttp.BasicRegistry(memhttp.Manifest), "GET none, Unauthorized"},
		"Bearer":                              {good, nil, "GET none, GET /token basic:good, GET bearer:good, ok"},
		"Bearer, with no login":               {authn.AuthConfig{}, nil, "GET none, GET /token none, GET bearer:anonymous, Unauthorized"},
		"a wrong password is sent once":       {authn.AuthConfig{Username: "good", Password: "x"}, nil, "GET none, GET /token basic:good, Unauthorized"},
		"a registry token":                    {authn.AuthConfig{RegistryToken: "good"}, nil, "GET bearer:good, ok"},
		"an identity token":                   {authn.AuthConfig{IdentityToken: "r0"}, rules{on(`refresh:`, memhttp.Token("good"))}, "GET none, POST /token refresh:r0, GET bearer:good, ok"},
		"the root is asked for a challenge":   {good, rules{on(`manifests/1 none`, memhttp.Respond(404, ""))}, "GET none, GET /v2/ none, GET /token basic:good, GET bearer:good, ok"},
		"Basic is tried where nothing asks":   {good, rules{on(`/v2/ `, open), on(`basic:`, memhttp.Manifest), on(``, memhttp.Respond(403, ""))}, "GET none, GET /v2/ none, GET basic:good, ok"},
		"a refused realm gets nothing":        {good, rules{on(``, memhttp.Challenge(`Bearer realm="http://r/token"`))}, "GET none, GET /v2/ none, Blocked"},
		"Retry-After ends the handshake":      {good, rules{on(`/token`, memhttp.Respond(429, "", "Retry-After", "9"))}, "GET none, GET /token basic:good, RateLimited"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(tt.rules...)
			rig.Equal(t, "the exchange", s.send(t, s.call(tt.credential), nil), tt.want)
		})
	}
}

func TestBodyThatCanBeReadOnceWaitsForItsToken(t *testing.T) {
	s := newServer()
	rig.Equal(t, "the exchange", s.send(t, s.call(good), io.MultiReader()), "GET /v2/ none, GET /token basic:good, PUT bearer:good, ok")
}

func TestEndlessChallengesEnd(t *testing.T) {
	service := "s"
	s := newServer(memhttp.On(`/manifests/`, func(req *http.Request) (*http.Response, error) {
		if service += "s"; len(service) > 20 {
			t.Fatal("the handshake does not end")
		}
		return memhttp.Challenge(`Bearer realm="https://r/token",service=` + service)(req)
	}))
	rig.Contains(t, s.send(t, s.call(good), nil), "bearer:good, Unauthorized")
}

func TestOtherTokenFormIsTriedOnRequestAndThenPreferred(t *testing.T) {
	s := newServer(memhttp.On(`GET r/token`, memhttp.Respond(401, "")))
	layer := s.call(good)
	rig.Equal(t, "at first", s.send(t, layer, nil), "GET none, GET /token basic:good, Unauthorized")
	rig.Equal(t, "another form is left", layer.CanSwitchTokenForm(), true)
	layer.SwitchTokenForm()
	rig.Equal(t, "after the switch", s.send(t, layer, nil), "POST /token password:good, GET bearer:good, ok")
	layer = s.call(good)
	layer.Scopes = []string{"repository:b:pull"}
	rig.Equal(t, "another repository", s.send(t, layer, nil), "POST /token password:good, GET bearer:good, ok")
}

func TestTokenRequest(t *testing.T) {
	var got []url.Values
	s := newServer(
		memhttp.On(`/token`, func(req *http.Request) (*http.Response, error) {
			got = append(got, req.URL.Query(), req.PostForm)
			return memhttp.Respond(405, "")(req)
		}),
		memhttp.On(``, memhttp.Challenge(`Bearer realm="https://r/token?tenant=1",service="s",scope="repository:a:pull extra"`)),
	)
	s.send(t, s.call(good), nil)
	rig.Equal(t, "the query and form of the GET, then of the POST", got, []url.Values{
		{"tenant": {"1"}, "service": {"s"}, "scope": {"extra", "repository:a:pull"}},
		{},
		{"tenant": {"1"}},
		{"grant_type": {"password"}, "username": {"good"}, "password": {memhttp.Password}, "client_id": {"ctxchain"}, "service": {"s"}, "scope": {"extra repository:a:pull"}},
	})
}

func TestTokenIsCached(t *testing.T) {
	const warm, renewed = "GET bearer:good, ok", "GET /token basic:good, GET bearer:good, ok"
	for name, tt := range map[string]struct {
		expiresIn string
		pause     time.Duration
		change    func(*auth.Transport)
		want      string
	}{
		"for most of a minute":     {pause: 40 * time.Second, want: warm},
		"not until it expires":     {pause: 55 * time.Second, want: renewed},
		"for as long as it says":   {expiresIn: "3600", pause: 40 * time.Minute, want: warm},
		"not for ever":             {expiresIn: "1e30", pause: 24 * time.Hour, want: renewed},
		"not for another scope":    {change: func(l *auth.Transport) { l.Scopes = []string{"repository:a:push"} }, want: renewed},
		"not for another password": {change: func(l *auth.Transport) { l.Credential.Password = "x" }, want: renewed},
		"not for another upstream": {change: func(l *auth.Transport) { l.Namespace = "docker.io" }, want: "GET none, " + renewed},
		"not for other host settings": {change: func(l *auth.Transport) {
			l.Registry = &auth.Registry{ID: "other", Cache: l.Registry.Cache, Guards: l.Registry.Guards}
		}, want: "GET none, " + renewed},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newServer(memhttp.On(`/token`, memhttp.Token("good", "expires_in", tt.expiresIn)))
				s.send(t, s.call(good), nil)
				time.Sleep(tt.pause)
				layer := s.call(good)
				if tt.change != nil {
					tt.change(layer)
				}
				rig.Equal(t, "the second call", s.send(t, layer, nil), tt.want)
			})
		})
	}
}

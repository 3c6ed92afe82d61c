package resolve_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
)

func TestServersReasonReachesTheError(t *testing.T) {
	const (
		billing    = "the project has no billing account"
		vulnerable = "images with critical vulnerabilities cannot be pulled"
		project    = "the API is disabled in project 1048576123456"
		filterPage = "<!DOCTYPE html>\n<html><head><title>Site blocked &amp; logged</title></head><body>Ask your administrator.</body></html>"
	)
	admitted := func(respond memhttp.Responder) memhttp.Rule { return memhttp.On(`bearer:good`, respond) }
	lacksScope := `Bearer ` + ownRealm + `,scope="repository:team/app:pull",error="insufficient_scope"`
	for name, tt := range map[string]struct {
		rule   memhttp.Rule
		reason keychain.Reason
		texts  []string
	}{
		"403, whose reason only a GET gives":   {admitted(memhttp.Error(403, "DENIED", billing)), keychain.Unauthorized, []string{billing}},
		"403 in plain text":                    {admitted(memhttp.Respond(403, billing+"\n")), keychain.Unauthorized, []string{billing}},
		"403 with a list of strings":           {admitted(memhttp.Respond(403, `{"errors":["`+billing+`"]}`)), keychain.Unauthorized, []string{billing}},
		"403 from the token endpoint":          {memhttp.On(`/token \w+:good`, memhttp.Error(403, "DENIED", billing)), keychain.Unauthorized, []string{billing}},
		"402":                                  {admitted(memhttp.Error(402, "DENIED", billing)), keychain.Blocked, []string{billing}},
		"412":                                  {admitted(memhttp.Error(412, "PROJECTPOLICYVIOLATION", vulnerable)), keychain.Blocked, []string{vulnerable}},
		"451":                                  {admitted(memhttp.Respond(451, "not in your country")), keychain.Blocked, []string{"not in your country"}},
		"a web filter":                         {memhttp.On(``, memhttp.Respond(403, filterPage, "Content-Type", "text/html")), keychain.Blocked, []string{"web page", "Site blocked & logged"}},
		"a web filter at the token endpoint":   {memhttp.On(`/token`, memhttp.Respond(403, filterPage)), keychain.Blocked, []string{"web page", "Site blocked & logged"}},
		"a web filter with a byte order mark":  {memhttp.On(``, memhttp.Respond(403, "\ufeff"+filterPage, "Content-Type", "text/html")), keychain.Blocked, []string{"web page", "Site blocked & logged"}},
		"insufficient_scope":                   {admitted(memhttp.Challenge(lacksScope)), keychain.Unauthorized, []string{"login was accepted", "repository:team/app:pull"}},
		"insufficient_scope with 403":          {admitted(memhttp.Respond(403, "", "WWW-Authenticate", lacksScope)), keychain.Unauthorized, []string{"login was accepted", "repository:team/app:pull"}},
		"a project number of 13 digits":        {admitted(memhttp.Error(403, "DENIED", project)), keychain.Unauthorized, []string{project}},
		"characters that reverse or hide text": {admitted(memhttp.Error(403, "DENIED", "no \u202eacc\u2066ess\u200b here")), keychain.Unauthorized, []string{"no access here"}},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			s.Prepend(tt.rule)
			resolver := s.resolver(goodLogin)
			cold := rig.Fails(t, resolver, image, tt.reason, tt.texts...)
			rig.Equal(t, "transient", keychain.Transient(&cold), false)
			rig.Equal(t, "the second text", ptr.To(rig.Fails(t, resolver, image, tt.reason)).Error(), cold.Error())
			_, err := remote.Get(ref, through(resolver))
			rig.Error(t, err, tt.reason, tt.texts...)
		})
	}
}

func TestTypicalRefusalIsShort(t *testing.T) {
	denied := memhttp.Error(403, "DENIED", "access to the resource is denied")
	for name, tt := range map[string]struct {
		logins []authn.AuthConfig
		rules  []memhttp.Rule
		cause  string
	}{
		"no login":                  {cause: "no credential was found"},
		"a wrong password":          {logins: []authn.AuthConfig{staleLogin}, cause: "authentication failed"},
		"a wrong password by Basic": {[]authn.AuthConfig{staleLogin}, memhttp.BasicRegistry(memhttp.Manifest), "401"},
		"a login without access":    {logins: []authn.AuthConfig{otherLogin}, cause: "401"},
		"a 403 with a message":      {[]authn.AuthConfig{otherLogin}, []memhttp.Rule{memhttp.On(`bearer:`, denied)}, "resource is denied"},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			s.Prepend(tt.rules...)
			text := ptr.To(rig.Fails(t, s.resolver(tt.logins...), image, keychain.Unauthorized)).Error()
			if len(text) > 200 || strings.Count(text, host) != 1 || strings.Count(text, tt.cause) != 1 {
				t.Errorf("want at most 200 characters, with %q and %q once each; got %d:\n%s", host, tt.cause, len(text), text)
			}
		})
	}
}

func TestRepeatedPasswordIsHidden(t *testing.T) {
	const secret = `zq"Xk\vw/Jq<zV&xk 9Q7é`
	asJSON := func(s string) string {
		text, _ := json.Marshal(s) // it is a string
		return string(text)
	}
	spellings := map[string]string{
		"quoted": strconv.QuoteToASCII(secret), "escaped for a URL": url.QueryEscape(secret), "escaped for HTML": html.EscapeString(secret),
		"escaped twice": asJSON(asJSON(secret)), "cut short": secret[:12] + "...", "cut by our own limit": strings.Repeat("a ", 112) + secret,
	}
	places := map[string]func(string) memhttp.Responder{
		"a message":  func(s string) memhttp.Responder { return memhttp.Error(403, "DENIED", "bad login "+s) },
		"plain text": func(s string) memhttp.Responder { return memhttp.Respond(500, "bad login "+s) },
		"a 404":      func(s string) memhttp.Responder { return memhttp.Error(404, "OOPS", "bad login "+s) },
		"a page": func(s string) memhttp.Responder {
			return memhttp.Respond(403, "<html><title>bad login "+html.EscapeString(s)+"</title>")
		},
		"a challenge": func(s string) memhttp.Responder {
			return memhttp.Respond(401, "", "WWW-Authenticate", "Basic error_description="+strconv.Quote("bad login "+s))
		},
		"a lost reply": func(s string) memhttp.Responder { return memhttp.Fail(errors.New("bad login " + s)) },
	}
	for place, respond := range places {
		simulate(t, "in "+place, func(t *testing.T, s *simulation) {
			s.Prepend(memhttp.BasicRegistry(memhttp.Manifest)...)
			for how, spelling := range spellings {
				s.Prepend(memhttp.On(`basic:`, respond(spelling)))
				resolver := s.resolver(authn.AuthConfig{Username: "good", Password: secret})
				_, digestErr := resolver.Digest(t.Context(), image)
				_, remoteErr := remote.Get(ref, through(resolver))
				rig.Contains(t, fmt.Sprint(digestErr), "bad login")
				text := fmt.Sprintf("%s: %v %+v %v", how, digestErr, errors.Unwrap(digestErr), remoteErr)
				wantNone(t, text, "zq", "Xk", "vw", "Jq", "zV", "9Q7")
			}
		})
	}
}

func TestChallengeLimit(t *testing.T) {
	const usable = "Bearer " + ownRealm
	simulate(t, "just under it", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`/v2/.* none`, memhttp.Challenge(usable+strings.Repeat(",", 64<<10-len(usable)))))
		rig.Resolves(t, s.resolver(goodLogin), image, memhttp.Digest)
	})
	simulate(t, "8 MiB", func(t *testing.T, s *simulation) {
		lines := []string{usable}
		for range 8 << 10 {
			lines = append(lines, strings.Repeat("a,", 512))
		}
		s.Prepend(memhttp.On(`/v2/.* none`, memhttp.Challenge(lines...)))
		rig.Fails(t, s.resolver(goodLogin), image, keychain.RegistryUnavailable, "limit of 64 KiB")
		wantNone(t, strings.Join(s.Take(), "\n"), "/token")
	})
}

func TestUnreadSecretMakesARefusalTransient(t *testing.T) {
	for name, unread := range map[string]string{"only one secret cannot be read": "secret a/s2", "then nothing can be read": ""} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			down := "secret a/s2"
			s.cluster.Before = func(_ context.Context, request string) error {
				if strings.HasPrefix(request, down) {
					return errors.New("connection refused")
				}
				return nil
			}
			resolver := s.resolver(otherLogin, goodLogin)
			s.Prepend(memhttp.Once(`bearer:other`, memhttp.Manifest))
			rig.Resolves(t, resolver, image, memhttp.Digest) // which caches the first secret
			down = unread
			for range 3 {
				err := rig.Fails(t, resolver, image, keychain.ProviderUnavailable, "API server")
				rig.Equal(t, "transient", keychain.Transient(&err), true)
				time.Sleep(6 * time.Second)
			}
		})
	}
}

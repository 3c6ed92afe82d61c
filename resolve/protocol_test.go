package resolve_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
)

const ownRealm = `realm="https://reg.example/token"`

func TestSearchMovesOnToTheNextLogin(t *testing.T) {
	for name, first := range map[string]memhttp.Rule{
		"the repository is 404 NAME_UNKNOWN": memhttp.On(`bearer:other`, memhttp.Error(404, "NAME_UNKNOWN", "no such repository")),
		"the repository is a plain 404":      memhttp.On(`bearer:other`, memhttp.Respond(404, "")),
		"the repository is 400":              memhttp.On(`bearer:other`, memhttp.Respond(400, "")),
		"the repository is 403":              memhttp.On(`bearer:other`, memhttp.Error(403, "DENIED", "not a member")),
		"the repository is 500":              memhttp.On(`bearer:other`, memhttp.Respond(500, "")),
		"the login's quota is used up":       memhttp.On(`bearer:other`, memhttp.Respond(429, "", "Retry-After", "3600")),
		"the token endpoint answers 400":     memhttp.On(`/token \w+:other`, memhttp.Respond(400, "")),
		"the token endpoint answers 404":     memhttp.On(`/token \w+:other`, memhttp.Respond(404, "")),
		"the token endpoint answers 500":     memhttp.On(`/token \w+:other`, memhttp.Respond(500, "")),
		"the token endpoint gives no token":  memhttp.On(`/token \w+:other`, memhttp.Respond(200, "{}")),
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			s.Prepend(first)
			resolver := s.resolver(otherLogin, goodLogin)
			accepted, _ := rig.Resolves(t, resolver, image, memhttp.Digest).Trace.Accepted()
			rig.Equal(t, "the accepted source", accepted.Source, "secret a/s2")
			s.Take()
			rig.Resolves(t, resolver, image, memhttp.Digest)
			rig.Equal(t, "a warm lookup", s.Take(), []string{"HEAD reg.example/v2/team/app/manifests/v1 bearer:good"})
		})
	}
}

func TestTokenEndpointsThatTakeOneForm(t *testing.T) {
	both := authn.AuthConfig{Username: "good", Password: memhttp.Password, IdentityToken: "r0"}
	for name, tt := range map[string]struct {
		login authn.AuthConfig
		rule  memhttp.Rule
	}{
		"an identity token and a password, and POST is 405": {both, memhttp.On(`POST .*/token`, memhttp.Respond(405, ""))},
		"an identity token and a password, and POST is 404": {both, memhttp.On(`POST .*/token`, memhttp.Respond(404, ""))},
		"a password beside an identity token that is stale": {both, memhttp.On(`refresh:`, memhttp.Respond(400, `{"error":"invalid_grant"}`))},
		"only the password grant, and GET is 405":           {goodLogin, memhttp.On(`GET .*/token`, memhttp.Respond(405, ""))},
		"only the password grant, and GET is 404":           {goodLogin, memhttp.On(`GET .*/token`, memhttp.Respond(404, ""))},
		"only the password grant, and GET is 401":           {goodLogin, memhttp.On(`GET .*/token`, memhttp.Respond(401, ""))},
		"only the password grant, and GET is anonymous":     {goodLogin, memhttp.On(`GET .*/token`, memhttp.Token("anonymous"))},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			s.Prepend(tt.rule)
			resolver := s.resolver(tt.login)
			// The pull secret offers its password alone too, and that must not be what works.
			accepted, _ := rig.Resolves(t, resolver, image, memhttp.Digest).Trace.Accepted()
			rig.Equal(t, "the accepted source", accepted.Source, "secret a/s1")
			s.Take()
			rig.Resolves(t, resolver, host+"/team/other:v1", memhttp.Digest)
			rig.Equal(t, "requests for another repository, now that the form is known", len(s.Take()), 2)
		})
	}
}

func TestDeadTokenIsReplacedWithinTheCall(t *testing.T) {
	for _, status := range []int{400, 401, 403, 404, 500} {
		simulate(t, "the registry answers it with "+http.StatusText(status), func(t *testing.T, s *simulation) {
			resolver := s.resolver(goodLogin)
			rig.Resolves(t, resolver, image, memhttp.Digest)
			s.Prepend(
				memhttp.On(`bearer:good$`, memhttp.Respond(status, "")),
				memhttp.On(`/token basic:good`, memhttp.Token("good-by-the-new-key")),
				memhttp.On(`bearer:good-by-the-new-key`, memhttp.Manifest),
			)
			rig.Resolves(t, resolver, image, memhttp.Digest)
			s.Take()
			rig.Resolves(t, resolver, image, memhttp.Digest)
			rig.Equal(t, "warm requests", len(s.Take()), 1)
		})
	}
}

func TestRegistriesWithQuirks(t *testing.T) {
	on := memhttp.On
	wantsAnyType := func(req *http.Request) (*http.Response, error) {
		if !strings.Contains(req.Header.Get("Accept"), "*/*") {
			return memhttp.Respond(406, "")(req)
		}
		return memhttp.Manifest(req)
	}
	for name, rules := range map[string][]memhttp.Rule{
		"the root is 404":                             {on(`/v2/ `, memhttp.Respond(404, ""))},
		"the root is open":                            {on(`/v2/ `, memhttp.Respond(200, "{}"))},
		"the root is 500":                             {on(`/v2/ `, memhttp.Respond(500, ""))},
		"the root names another realm":                {on(`/v2/ `, memhttp.Challenge(`Bearer realm="https://reg.example/nowhere"`))},
		"only the root challenges, and the rest 404s": {on(`/manifests/.* none`, memhttp.Respond(404, ""))},
		"only the root challenges, and the rest 403s": {on(`/manifests/.* none`, memhttp.Respond(403, ""))},
		"only the root challenges, and the rest 401s": {on(`/manifests/.* none`, memhttp.Challenge())},
		"two headers, Basic first":                    {on(`/v2/.* (none|basic)`, memhttp.Challenge(`Basic realm="r"`, "Bearer "+ownRealm))},
		"one header, Basic first":                     {on(`/v2/.* (none|basic)`, memhttp.Challenge(`Basic realm="a, b", Bearer `+ownRealm))},
		"an unknown scheme first":                     {on(`/v2/.* none`, memhttp.Challenge("Negotiate YII=", "Bearer "+ownRealm))},
		"an empty scope before the realm":             {on(`/v2/.* none`, memhttp.Challenge(`Bearer scope="",`+ownRealm))},
		"two realms, of which the second works":       {on(`/v2/.* none`, memhttp.Challenge(`Bearer realm="https://reg.example/nowhere"`, "Bearer "+ownRealm))},
		"Bearer is offered, and only Basic works":     {on(`/v2/.* basic:good`, memhttp.Manifest), on(`/v2/`, memhttp.Challenge("Bearer "+ownRealm, `Basic realm="r"`))},
		"HEAD is 403":                                 {on(`HEAD .* bearer`, memhttp.Respond(403, ""))},
		"HEAD is 403 even without a token":            {on(`HEAD `, memhttp.Respond(403, ""))},
		"HEAD is 400":                                 {on(`HEAD `, memhttp.Respond(400, ""))},
		"HEAD is 501":                                 {on(`HEAD `, memhttp.Respond(501, ""))},
		"406 unless any type is accepted":             {on(`/manifests/.* bearer:good`, wantsAnyType)},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			s.Prepend(rules...)
			resolver := s.resolver(goodLogin)
			for _, image := range []string{image, image, host + "/team/other:v1"} {
				rig.Resolves(t, resolver, image, memhttp.Digest)
			}
		})
	}
}

func TestChallengeChangesBetweenLookups(t *testing.T) {
	const refused = `Bearer realm="http://auth.example/token"`
	for name, rules := range map[string][]memhttp.Rule{
		"to Basic":                        memhttp.BasicRegistry(memhttp.Manifest),
		"to Basic, and the realm is down": append([]memhttp.Rule{memhttp.On(`/token`, memhttp.After(time.Second, memhttp.Respond(503, "")))}, memhttp.BasicRegistry(memhttp.Manifest)...),
		"to none":                         {memhttp.On(`/manifests/.* none`, memhttp.Manifest), memhttp.On(``, memhttp.Respond(400, ""))},
		"to another realm": {
			memhttp.On(`auth.example/token basic:good`, memhttp.Token("moved")), memhttp.On(`bearer:moved`, memhttp.Manifest),
			memhttp.On(`/token`, memhttp.Respond(404, "")), memhttp.On(``, memhttp.Challenge(`Bearer realm="https://auth.example/token"`)),
		},
	} {
		for when, pause := range map[string]time.Duration{"while the token is cached": 0, "after the token has expired": time.Hour} {
			simulate(t, name+", "+when, func(t *testing.T, s *simulation) {
				resolver := s.resolver(goodLogin)
				rig.Resolves(t, resolver, image, memhttp.Digest)
				time.Sleep(pause)
				s.Prepend(rules...)
				rig.Resolves(t, resolver, image, memhttp.Digest)
				rig.Resolves(t, resolver, host+"/team/other:v1", memhttp.Digest)
			})
		}
	}
	simulate(t, "a refused realm that is named once costs no lookup, cold or warm", func(t *testing.T, s *simulation) {
		resolver := s.resolver(goodLogin)
		for range 2 {
			s.Prepend(memhttp.Once(`/manifests/`, memhttp.Challenge(refused)))
			rig.Resolves(t, resolver, image, memhttp.Digest)
		}
		wantNone(t, strings.Join(s.Take(), "\n"), "http://")
	})
	simulate(t, "one repository's refused realm does not replace the good one", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`/v2/odd/`, memhttp.Challenge(refused)))
		resolver := s.resolver(goodLogin)
		rig.Resolves(t, resolver, image, memhttp.Digest)
		rig.Fails(t, resolver, host+"/odd:v1", keychain.Blocked)
		s.Take()
		rig.Resolves(t, resolver, image, memhttp.Digest)
		rig.Resolves(t, resolver, host+"/team/other:v1", memhttp.Digest)
		rig.Equal(t, "requests for a warm lookup and a new repository", len(s.Take()), 1+2)
	})
}

func TestRequestsPerLookup(t *testing.T) {
	for name, tt := range map[string]struct {
		rules               []memhttp.Rule
		cold, another, warm int
	}{
		"open":   {[]memhttp.Rule{memhttp.On(``, memhttp.Manifest)}, 1, 1, 1},
		"Basic":  {memhttp.BasicRegistry(memhttp.Manifest), 2, 1, 1},
		"Bearer": {nil, 3, 2, 1},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			s.Prepend(tt.rules...)
			resolver := s.resolver(goodLogin)
			var got []int
			for _, image := range []string{image, host + "/team/other:v1", host + "/team/app:v2"} {
				rig.Resolves(t, resolver, image, memhttp.Digest)
				got = append(got, len(s.Take()))
			}
			rig.Equal(t, "cold, another repository, warm", got, []int{tt.cold, tt.another, tt.warm})
		})
	}
}

package resolve_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
)

// A cloud is the process's identity at a registry that has public images. It gives the good login after a delay.
type cloud time.Duration

func (cloud) Name() string { return "cloud" }

func (cloud) Match(keychain.Request) (keychain.Scope, bool) {
	return keychain.Scope{Shared: true, Need: keychain.Optional}, true
}

func (c cloud) Fetch(ctx context.Context, _ keychain.Request) (keychain.Result, error) {
	select {
	case <-time.After(time.Duration(c)):
		return keychain.Result{Credentials: []keychain.Credential{{Config: &goodLogin}}, MaxAge: time.Hour}, nil
	case <-ctx.Done():
		return keychain.Result{}, ctx.Err()
	}
}

func TestListsAreAskedForWithTheLogin(t *testing.T) {
	const lists = `/(tags/list|_catalog|referrers/\S+)`
	for _, path := range []string{"team/app/tags/list", "_catalog", "team/app/referrers/" + sha} {
		// Only /v2/ challenges. The list shows anonymous access a part.
		run := func(name string, test func(*testing.T, *simulation, func(*resolve.Resolver) string)) {
			simulate(t, path[:8]+"/"+name, func(t *testing.T, s *simulation) {
				s.Prepend(
					memhttp.On(lists+` (bearer|basic):good$`, memhttp.Respond(http.StatusOK, "whole")),
					memhttp.On(lists+` (none|bearer:anonymous)$`, memhttp.Respond(http.StatusOK, "part")),
					memhttp.On(`/manifests/\S+ (none|bearer:anonymous)$`, memhttp.Manifest))
				test(t, s, func(r *resolve.Resolver) string {
					_, body, err := send(t, r, http.MethodGet, "https://"+host+"/v2/"+path, nil)
					return body + string(keychain.ReasonOf(err))
				})
			})
		}
		run("cold and warm", func(t *testing.T, s *simulation, list func(*resolve.Resolver) string) {
			resolver := s.resolver(goodLogin)
			rig.Resolves(t, resolver, image, memhttp.Digest) // which needs no login
			rig.Equal(t, "the list", list(resolver), "whole")
			s.Take()
			rig.Equal(t, "the list", list(resolver), "whole")
			rig.Equal(t, "warm requests", len(s.Take()), 1)
			rig.Equal(t, "the list of a workload with no login", list(resolver.For(s.workload("b"))), "part")
			rig.Equal(t, "the list after that", list(resolver), "whole")
		})
		run("by Basic, where nothing challenges", func(t *testing.T, s *simulation, list func(*resolve.Resolver) string) {
			s.Prepend(memhttp.On(`/v2/ `, memhttp.Respond(http.StatusOK, "")))
			rig.Equal(t, "the list", list(s.resolver(goodLogin)), "whole")
		})
		run("with a later login", func(t *testing.T, s *simulation, list func(*resolve.Resolver) string) {
			rig.Equal(t, "the list", list(s.resolver(staleLogin, goodLogin)), "whole")
		})
		run("not anonymously after a refusal", func(t *testing.T, s *simulation, list func(*resolve.Resolver) string) {
			s.Prepend(memhttp.On(`/manifests/\S+ none$`, memhttp.ChallengeBearer))
			resolver := s.resolver(staleLogin)
			rig.Resolves(t, resolver, image, memhttp.Digest) // so it is remembered that anonymous access works
			rig.Equal(t, "the list", list(resolver), "Unauthorized")
		})
		run("not anonymously after a source has failed", func(t *testing.T, s *simulation, list func(*resolve.Resolver) string) {
			s.cluster.Before = func(context.Context, string) error { return errors.New("etcd is down") }
			rig.Equal(t, "the list", list(s.resolver(goodLogin)), "ProviderUnavailable")
		})
		run("not anonymously while the challenge or the token cannot be had", func(t *testing.T, s *simulation, list func(*resolve.Resolver) string) {
			for _, down := range []string{`/token basic:|/token password:`, `/v2/ `} {
				s.Prepend(memhttp.On(down, memhttp.Respond(http.StatusServiceUnavailable, "")))
				rig.Equal(t, "the list", list(s.resolver(goodLogin)), "RegistryUnavailable")
			}
		})
		run("not anonymously for a login that cannot be sent", func(t *testing.T, s *simulation, list func(*resolve.Resolver) string) {
			s.Prepend(memhttp.On(`/v2/ `, memhttp.Challenge(`Basic realm="r"`)))
			rig.Equal(t, "the list", list(s.resolver(authn.AuthConfig{IdentityToken: "token"})), "Unauthorized")
		})
		run("a slow cloud is awaited, and a hung one passed over", func(t *testing.T, s *simulation, list func(*resolve.Resolver) string) {
			for delay, want := range map[time.Duration]string{3 * time.Second: "whole", time.Hour: "part"} {
				chain := rig.Chain(t, keychain.Options{}, cloud(delay))
				rig.Equal(t, "the list", list(resolve.New(chain, resolve.Options{Transport: s.Transport})), want)
			}
		})
	}
}

func TestOnlyACredentialThatWasSentIsAccepted(t *testing.T) {
	simulate(t, "for a public image", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`/manifests/\S+ none$`, memhttp.Manifest))
		got := rig.Resolves(t, s.resolver(staleLogin), image, memhttp.Digest)
		rig.Equal(t, "the trace", got.Trace.String(), "pullsecrets secret a/s1: found, anonymous: accepted")
	})
	for _, code := range []string{"MANIFEST_UNKNOWN", "NAME_UNKNOWN"} {
		simulate(t, "for "+code, func(t *testing.T, s *simulation) {
			s.Prepend(memhttp.On(`/v2/ `, memhttp.Respond(http.StatusOK, "")), memhttp.On(`/manifests/`, memhttp.Error(http.StatusNotFound, code, "")))
			failure := rig.Fails(t, s.resolver(authn.AuthConfig{IdentityToken: "token"}), image, keychain.NotFound, "accepted anonymous access")
			accepted, _ := failure.Trace.Accepted()
			rig.Equal(t, "the source that was accepted", accepted.Source, "anonymous")
		})
	}
}

func TestHeadIsNotToldOfAbsenceWhileASourceIsDown(t *testing.T) {
	simulate(t, "", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`/manifests/\S+ bearer:anonymous$`, memhttp.Error(http.StatusNotFound, "NAME_UNKNOWN", "")))
		s.cluster.Before = func(context.Context, string) error { return errors.New("etcd is down") }
		_, _, err := send(t, s.resolver(goodLogin), http.MethodHead, "https://"+host+"/v2/team/app/manifests/v1", nil)
		rig.Error(t, err, keychain.ProviderUnavailable, "etcd is down")
	})
}

func TestListThatTheLoginMayNotHaveReachedFails(t *testing.T) {
	type rules = []memhttp.Rule
	for name, tt := range map[string]struct {
		login authn.AuthConfig
		rules rules
		want  keychain.Reason
	}{
		"the realm redirects to another host": {goodLogin, rules{memhttp.On(`reg.example/token `, memhttp.Redirect("https://auth.example/token"))}, keychain.Blocked},
		"the list is redirected to another registry": {goodLogin, rules{
			memhttp.On(` reg.example/v2/team/app/tags/list `, memhttp.Redirect("https://eu.example/v2/team/app/tags/list")),
		}, keychain.Blocked},
		"the refresh token is refused, and a GET is taken for anonymous": {authn.AuthConfig{IdentityToken: "old"}, rules{
			memhttp.On(`^POST .*/token `, memhttp.Error(401, "UNAUTHORIZED", "expired")), memhttp.On(`^GET .*/token `, memhttp.Token("anonymous")),
		}, keychain.Unauthorized},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			s.Prepend(
				memhttp.On(`tags/list (bearer|basic):good$`, memhttp.Respond(200, `{"tags": ["public", "private"]}`)),
				memhttp.On(`tags/list (none|bearer:anonymous)$`, memhttp.Respond(200, `{"tags": ["public"]}`)),
				memhttp.On(`/manifests/\S+ bearer:anonymous$`, memhttp.Manifest))
			s.Prepend(tt.rules...)
			resolver := s.resolver(tt.login)
			if tt.want == keychain.Unauthorized { // the token of a read must not serve a list either
				rig.Resolves(t, resolver, image, memhttp.Digest)
			}
			_, err := remote.List(rig.Repo(host+"/team/app"), through(resolver))
			rig.Error(t, err, tt.want)
		})
	}
}

func TestNotFoundIsNoAnswerWhileALoginIsInDoubt(t *testing.T) {
	for status, want := range map[int]keychain.Reason{503: keychain.RegistryUnavailable, 429: keychain.RateLimited} {
		simulate(t, fmt.Sprint("the login that can see it gets ", status), func(t *testing.T, s *simulation) {
			s.Prepend(memhttp.On(`/team/app/\S+ bearer:other$`, memhttp.Error(404, "NAME_UNKNOWN", "")), memhttp.On(`/team/app/\S+ bearer:good$`, memhttp.Respond(status, "")))
			resolver := s.resolver(otherLogin, goodLogin)
			_, err := remote.Referrers(rig.Repo(host+"/team/app").Digest(memhttp.Digest), through(resolver))
			rig.Error(t, err, want)
			_, err = remote.Head(ref, through(resolver))
			rig.Error(t, err, want)
		})
	}
	simulate(t, "its secret is broken", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`/manifests/\S+ bearer:anonymous$`, memhttp.Error(404, "NAME_UNKNOWN", "")))
		resolver := s.resolver(goodLogin)
		s.cluster.SetSecret("a/s1", `{"auths":`)
		_, err := remote.Head(ref, through(resolver))
		rig.Error(t, err, keychain.InvalidConfig, "secret a/s1")
	})
}

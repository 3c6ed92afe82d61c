package resolve_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// nameRealm makes every registry send clients to a realm.
func (s *simulation) nameRealm(origin string) {
	s.Prepend(memhttp.On(`/v2/.* (none|bearer:anonymous)`, memhttp.Challenge(`Bearer realm="`+origin+`/token"`)))
}

// redirectManifests makes every registry send those whom it lets in to storage.
func (s *simulation) redirectManifests(origin string) {
	s.Prepend(memhttp.On(`/manifests/.* bearer:good`, memhttp.Redirect(origin+"/storage")), memhttp.On(`/storage none`, memhttp.Manifest))
}

// wantOnlyRequestsTo fails the test for a request to any other host.
func (s *simulation) wantOnlyRequestsTo(t *testing.T, registry string) {
	t.Helper()
	for _, request := range s.Take() {
		rig.Contains(t, request, " "+registry+"/")
	}
}

func withSettings(t *testing.T, registry hosts.Registry) resolve.Options {
	config, err := hosts.New(registry)
	rig.NoError(t, err)
	return resolve.Options{Hosts: config}
}

func TestGuardNamesTheSettingThatLiftsIt(t *testing.T) {
	realm, redirect := (*simulation).nameRealm, (*simulation).redirectManifests
	only := func(setting string, allow bool) hosts.Registry {
		return hosts.Registry{
			Name:                 host,
			AllowPlainRealm:      (setting == "AllowPlainRealm") == allow,
			AllowPrivateRealm:    (setting == "AllowPrivateRealm") == allow,
			AllowPrivateRedirect: (setting == "AllowPrivateRedirect") == allow,
		}
	}
	for name, tt := range map[string]struct {
		sendTo          func(*simulation, string)
		origin, setting string
	}{
		"a plain HTTP realm":                   {realm, "http://auth.example", "AllowPlainRealm"},
		"a plain HTTP realm at the registry":   {realm, "http://" + host, "AllowPlainRealm"},
		"a private realm":                      {realm, "https://10.20.30.41", "AllowPrivateRealm"},
		"a private realm with wide dots":       {realm, "https://10。20。30。41", "AllowPrivateRealm"},
		"a private realm with wide digits":     {realm, "https://１０.20.30.41", "AllowPrivateRealm"},
		"a redirect to a private address":      {redirect, "https://192.168.1.1:8443", "AllowPrivateRedirect"},
		"a redirect to a private IPv6 address": {redirect, "https://[fd12::1]", "AllowPrivateRedirect"},
		"a redirect to localhost":              {redirect, "https://localhost", "AllowPrivateRedirect"},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			tt.sendTo(s, tt.origin)
			for _, opts := range []resolve.Options{{}, withSettings(t, only(tt.setting, false))} {
				err := rig.Fails(t, s.resolverWith(opts, goodLogin), image, keychain.Blocked, tt.setting)
				rig.Equal(t, "transient", keychain.Transient(&err), false)
				s.wantOnlyRequestsTo(t, host)
			}
			lifted := s.resolverWith(withSettings(t, only(tt.setting, true)), goodLogin)
			rig.Resolves(t, lifted, image, memhttp.Digest)
			rig.Fails(t, lifted, "another.example/app:v1", keychain.Blocked, tt.setting)
		})
	}
}

func TestWhereARegistryMaySendUs(t *testing.T) {
	for _, tt := range []struct {
		registry, target string
		allowed          bool
	}{
		{"10.20.30.40", "10.20.30.41", true},
		{"10.20.30.40", "storage.example", true},
		{"127.0.0.1", "localhost:9000", true},
		{"10.20.30.40", "localhost", false},
		{"10.20.30.40", "127.0.0.1", false},
		{"10.20.30.40", "169.254.1.1", false},
		{"127.0.0.1", "169.254.1.1", false},
	} {
		for how, sendTo := range map[string]func(*simulation, string){"names the realm": (*simulation).nameRealm, "redirects to": (*simulation).redirectManifests} {
			simulate(t, tt.registry+" "+how+" "+tt.target, func(t *testing.T, s *simulation) {
				sendTo(s, "https://"+tt.target)
				if tt.allowed {
					rig.Resolves(t, s.resolver(goodLogin), tt.registry+"/app:v1", memhttp.Digest)
					return
				}
				rig.Fails(t, s.resolver(goodLogin), tt.registry+"/app:v1", keychain.Blocked)
				s.wantOnlyRequestsTo(t, tt.registry)
			})
		}
	}
	simulate(t, "no setting allows a link-local address", func(t *testing.T, s *simulation) {
		s.redirectManifests("https://169.254.1.1")
		opts := withSettings(t, hosts.Registry{Name: host, AllowPlainRealm: true, AllowPrivateRealm: true, AllowPrivateRedirect: true})
		rig.Equal(t, "the hint", rig.Fails(t, s.resolverWith(opts, goodLogin), image, keychain.Blocked, "link-local").Hint, "")
		s.wantOnlyRequestsTo(t, host)
	})
	simulate(t, "a public host in between lifts no guard", func(t *testing.T, s *simulation) {
		s.redirectManifests("https://cdn.example")
		s.Prepend(memhttp.On(`cdn.example`, memhttp.Redirect("https://10.20.30.41/storage")))
		rig.Fails(t, s.resolver(goodLogin), image, keychain.Blocked, "AllowPrivateRedirect")
		wantNone(t, strings.Join(s.Take(), "\n"), "10.20.30.41")
	})
}

func TestWorkloadReadsNoOtherPrivateHost(t *testing.T) {
	const registry, text = "10.20.30.40", "the payroll database"
	ref := name.MustParseReference(registry + "/app:v1")
	for name, respond := range map[string]memhttp.Responder{
		"a refusal":      memhttp.Error(403, "DENIED", text),
		"an error code":  memhttp.Error(400, text, ""),
		"a 404":          memhttp.Respond(404, text),
		"a 500":          memhttp.Respond(500, text),
		"a 202":          memhttp.Respond(202, text),
		"a 300":          memhttp.Respond(300, text),
		"a page's title": memhttp.Respond(403, "<html><title>"+text+"</title>"),
		"a challenge":    memhttp.Challenge(`Basic error="insufficient_scope",scope="` + text + `",error_description="` + text + `"`),
	} {
		for how, sendTo := range map[string]func(*simulation, string){"a realm": (*simulation).nameRealm, "a redirect": (*simulation).redirectManifests} {
			simulate(t, name+" from "+how, func(t *testing.T, s *simulation) {
				for _, other := range []string{"10.20.30.41", registry + ":8500"} {
					sendTo(s, "https://"+other)
					s.Prepend(memhttp.On(other, respond))
					resolver := s.resolver(goodLogin)
					_, digestErr := resolver.Digest(t.Context(), ref.String())
					_, remoteErr := remote.Get(ref, through(resolver))
					rig.Contains(t, strings.Join(s.Take(), "\n"), other)
					rig.Equal(t, "both failed", digestErr != nil && remoteErr != nil, true)
					wantNone(t, fmt.Sprint(digestErr, errors.Unwrap(digestErr), remoteErr), "payroll")
				}
			})
		}
	}
	simulate(t, "the registry's own text is quoted", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`bearer:good`, memhttp.Error(403, "DENIED", text)))
		rig.Fails(t, s.resolver(goodLogin), ref.String(), keychain.Unauthorized, text)
	})
	simulate(t, "the process's own error quotes any host, and is not passed on to a workload", func(t *testing.T, s *simulation) {
		s.nameRealm("https://10.20.30.41")
		s.Prepend(memhttp.On(`/token`, memhttp.Respond(500, text)))
		process := resolve.New(s.chain, resolve.Options{Transport: s.Transport})
		rig.Fails(t, process, ref.String(), keychain.RegistryUnavailable, text)
		err := rig.Fails(t, process.For(s.workload("a")), ref.String(), keychain.RegistryUnavailable)
		wantNone(t, err.Error(), "payroll")
	})
}

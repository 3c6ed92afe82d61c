package resolve_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

// challenging replaces the registry with one that sends the challenge until it gets "Bearer good".
func (w *world) challenging(challenge string) *keychaintest.Server {
	return w.Serve(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer good" {
			rw.Header().Set("Docker-Content-Digest", sha)
			return
		}
		rw.Header().Set("WWW-Authenticate", challenge)
		rw.WriteHeader(http.StatusUnauthorized)
	}), host)
}

func TestTokensAreRenewed(t *testing.T) {
	t.Run("when revoked", func(t *testing.T) {
		w := newWorld(t, keychaintest.RegistryOptions{})
		rig.Resolves(t, w.alice(), image, w.digest)
		w.registry.RevokeTokens()
		rig.Resolves(t, w.alice(), image, w.digest)
		rig.Equal(t, "requests", seen(w.registry.Server, 3), []string{"HEAD /v2/team/app/manifests/v1", "GET /token", "HEAD /v2/team/app/manifests/v1"})
	})
	t.Run("before they expire", func(t *testing.T) {
		w := newWorld(t, keychaintest.RegistryOptions{})
		w.registry.SetTokenLifetime(time.Second)
		rig.Resolves(t, w.alice(), image, w.digest)
		before := w.registry.Count()
		time.Sleep(time.Second)
		rig.Resolves(t, w.alice(), image, w.digest)
		rig.Equal(t, "the first request", seen(w.registry.Server, before)[0], "GET /token")
	})
	t.Run("when access is granted", func(t *testing.T) {
		w := newWorld(t, keychaintest.RegistryOptions{})
		rig.Fails(t, w.root, image, keychain.Unauthorized)
		w.registry.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
		rig.Resolves(t, w.root, image, w.digest)
	})
}

func TestRegistryChangesItsAuth(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{Basic: true})
	for _, basic := range []bool{true, false, true} {
		registry := w.Registry(host, keychaintest.RegistryOptions{Basic: basic})
		registry.AddUser("alice", password, keychaintest.CanPull)
		digest := registry.Push("team/app:v1")
		rig.Resolves(t, w.alice(), image, digest)
	}
}

func TestKindsOfCredential(t *testing.T) {
	with := func(w *world, entry string) keychain.Workload {
		w.cluster.SetSecret("a/s", fmt.Sprintf(`{"auths": {%q: %s}}`, host, entry))
		return keychain.Workload{Namespace: "a", PullSecrets: []string{"s"}}
	}
	t.Run("an identity token beside an empty password takes the refresh grant", func(t *testing.T) {
		w := newWorld(t, keychaintest.RegistryOptions{})
		rig.Resolves(t, w.root.For(with(w, `{"auth": "YWxpY2U6", "identitytoken": "`+password+`"}`)), image, w.digest)
		rig.Equal(t, "the token request", seen(w.registry.Server, 1)[0], "POST /token")
	})
	t.Run("OAuth's 400 for one is a refusal", func(t *testing.T) {
		w := newWorld(t, keychaintest.RegistryOptions{})
		w.registry.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
		w.registry.SetFault(keychaintest.Fault{Method: http.MethodPost, Status: 400})
		rig.Resolves(t, w.root.For(with(w, `{"identitytoken": "stale"}`)), image, w.digest)
	})
	t.Run("a registry token is sent as it is", func(t *testing.T) {
		w := newWorld(t, keychaintest.RegistryOptions{})
		w.challenging(`Bearer realm="https://auth.example/token"`)
		rig.Resolves(t, w.root.For(with(w, `{"registrytoken": "good"}`)), image, sha)
	})
	bothAuths(t, func(t *testing.T, w *world) {
		w.registry.AddUser("token-as-user", "", keychaintest.CanPull)
		rig.Resolves(t, w.root.For(with(w, `{"username": "token-as-user"}`)), image, w.digest)
		rig.Fails(t, w.root.For(w.with("alice:"+password+"\n")), image, keychain.Unauthorized, "trailing newline")
	})
}

func TestTokenEndpoint(t *testing.T) {
	padded := func(size int) string {
		const text = `{"access_token": "good"}`
		return text + strings.Repeat(" ", size-len(text))
	}
	for name, tt := range map[string]struct {
		status int
		body   string
		reason keychain.Reason
		text   string
	}{
		"just under the limit":   {200, padded(1 << 20), "", ""},
		"just over the limit":    {200, padded(1<<20 + 1), keychain.RegistryUnavailable, "limit of 1 MiB"},
		"expires_in as a string": {200, `{"token": "good", "expires_in": "300"}`, "", ""},
		"no token":               {200, `{"refresh_token": "` + password + `"}`, keychain.RegistryUnavailable, "holds no token"},
		"404":                    {404, ``, keychain.RegistryUnavailable, "token endpoint answered 404"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			w.challenging(`Bearer realm="https://auth.example/token",service="s"`)
			w.Serve(http.NotFoundHandler(), "auth.example").SetFault(keychaintest.Fault{Status: tt.status, Body: tt.body})
			if tt.reason == "" {
				rig.Resolves(t, w.alice(), image, sha)
			} else {
				rig.Fails(t, w.alice(), image, tt.reason, tt.text)
			}
		})
	}
	t.Run("it echoes the credential", func(t *testing.T) {
		w := newWorld(t, keychaintest.RegistryOptions{})
		w.challenging(`Bearer realm="https://auth.example/token"`)
		w.Serve(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			_, pw, _ := r.BasicAuth()
			rw.WriteHeader(http.StatusForbidden)
			fmt.Fprintf(rw, `{"errors": [{"code": "DENIED", "message": "bad %s in %s, request id: %d", "detail": %[1]q}]}`, pw, r.Header.Get("Authorization"), time.Now().UnixNano())
		}), "auth.example")
		rig.Fails(t, w.alice(), image, keychain.Unauthorized, "DENIED: bad [redacted] in Basic [redacted])")
	})
	t.Run("it wants a scope of its own", func(t *testing.T) {
		w := newWorld(t, keychaintest.RegistryOptions{})
		registry := w.challenging(`Bearer realm="https://auth.example/token",scope="aws"`)
		w.Serve(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(rw, map[bool]string{true: `{"token": "good"}`, false: `{"token": "weak"}`}[slices.Contains(r.URL.Query()["scope"], "aws")])
		}), "auth.example")
		rig.Resolves(t, w.alice(), image, sha)
		before := registry.Count()
		rig.Resolves(t, w.alice(), image, sha)
		rig.Equal(t, "warm requests", registry.Count()-before, 1)
	})
}

func TestBadRealms(t *testing.T) {
	for realm, reason := range map[string]keychain.Reason{
		"http://auth.example/token": keychain.Blocked, "https://10.0.0.1/token": keychain.Blocked, "https://10。0。0。1/token": keychain.Blocked,
		"ftp://auth.example": keychain.RegistryUnavailable, "": keychain.RegistryUnavailable,
	} {
		t.Run(realm, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			w.challenging(fmt.Sprintf("Bearer realm=%q", realm))
			target := w.Serve(http.NotFoundHandler(), "http://auth.example", "10.0.0.1")
			rig.Fails(t, w.alice(), image, reason, "realm")
			rig.Equal(t, "requests to the realm", target.Count(), 0)
		})
	}
}

func TestRealmOfOneRepositoryIsNotAnothers(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	w.serve(host, func(rw http.ResponseWriter, r *http.Request) {
		owner := strings.Split(r.URL.Path, "/")[2]
		if r.Header.Get("Authorization") == "Bearer "+owner {
			givesDigest(rw, r)
			return
		}
		rw.Header().Set("WWW-Authenticate", `Bearer realm="https://auth.example/`+owner+`"`)
		rw.WriteHeader(http.StatusUnauthorized)
	})
	realms := w.Serve(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { fmt.Fprintf(rw, `{"token": %q}`, r.URL.Path[1:]) }), "auth.example")
	for _, owner := range []string{"ann", "bob", "ann"} {
		rig.Resolves(t, w.root.For(w.with(owner+":pw")), host+"/"+owner+":1", sha)
	}
	rig.Equal(t, "token requests", seen(realms, 0), []string{"GET /ann", "GET /bob"})
}

func TestUnsendableCredentialSpoilsNoOther(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	workload := w.with("junk:x", "alice:"+password)
	w.cluster.SetSecret("a/junk", `{"auths": {"reg.example": {"registrytoken": "line\nbreak"}}}`)
	rig.Contains(t, rig.Resolves(t, w.root.For(workload), image, w.digest).Trace.String(), "control character")
}

func TestStuckRequestHoldsUpNoOther(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	w.registry.SetFault(keychaintest.Fault{Hang: true, Times: 1})
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	go w.root.DigestAll(ctx, []string{image})
	rig.Until(t, "its ping hangs", func() bool { return w.registry.Count() == 1 })
	rig.Resolves(t, w.alice(), image, w.digest)
}

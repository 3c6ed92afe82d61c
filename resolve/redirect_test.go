package resolve_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

func givesDigest(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Docker-Content-Digest", sha)
}

func redirectsTo(target string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, target, http.StatusTemporaryRedirect)
	}
}

func needsBasic(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, _, ok := r.BasicAuth(); ok {
			next(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="r"`)
		w.WriteHeader(http.StatusUnauthorized)
	}
}

func TestNoCredentialFollowsARedirect(t *testing.T) {
	for _, other := range []string{"cdn.example", "sub." + host, host + ":8443"} {
		t.Run(other, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			origin := w.serve(host, needsBasic(redirectsTo("https://"+other+"/m")))
			elsewhere := w.serve(other, givesDigest)
			rig.Resolves(t, w.alice(), image, sha)
			rig.Contains(t, origin.Requests()[1].Header.Get("Authorization"), "Basic ")
			noCredentialReached(t, elsewhere)
		})
	}
	t.Run("another host's challenge is answered anonymously", func(t *testing.T) {
		w := newWorld(t, keychaintest.RegistryOptions{})
		w.Serve(redirectsTo("https://mirror.example/v2/team/app/manifests/v1"), host)
		mirror := w.Registry("mirror.example", keychaintest.RegistryOptions{})
		mirror.AddUser("alice", password, keychaintest.CanPull)
		digest := mirror.Push("team/app:v1")
		rig.Fails(t, w.alice(), image, keychain.Blocked, "no credential follows")
		mirror.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
		rig.Resolves(t, w.alice(), image, digest)
	})
	t.Run("nor one of the token endpoint", func(t *testing.T) {
		w := newWorld(t, keychaintest.RegistryOptions{})
		w.Serve(redirectsTo("https://cdn.example/token"), host+"/token")
		elsewhere := w.Serve(http.NotFoundHandler(), "cdn.example")
		w.cluster.SetSecret("a/s", `{"auths": {"reg.example": {"identitytoken": "`+password+`"}}}`)
		rig.Fails(t, w.root.For(keychain.Workload{Namespace: "a", PullSecrets: []string{"s"}}), image, keychain.Blocked, "may not follow")
		rig.Equal(t, "requests with the form", elsewhere.Count(), 0)
		rig.Fails(t, w.alice(), image, keychain.Blocked)
		noCredentialReached(t, elsewhere)
	})
}

func TestRedirectLimit(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	w.serve(host, func(rw http.ResponseWriter, r *http.Request) {
		if left, _ := strconv.Atoi(r.URL.Path[len("/v2/app/manifests/"):]); left > 0 {
			redirectsTo(fmt.Sprint(left-1))(rw, r)
			return
		}
		givesDigest(rw, r)
	})
	rig.Resolves(t, w.alice(), host+"/app:10", sha)
	rig.Fails(t, w.alice(), host+"/app:11", keychain.RegistryUnavailable, "limit of 10 redirects")
}

func TestRefusedRedirects(t *testing.T) {
	for target, reason := range map[string]keychain.Reason{
		"https://10.0.0.1/m": keychain.Blocked, "https://0xa.1/m": keychain.Blocked, "https://[::ffff:10.0.0.1]/m": keychain.Blocked,
		"https://localhost/m": keychain.Blocked, "https://169.254.169.254/m": keychain.Blocked, "https://10。0。0。1/m": keychain.Blocked,
		"file:///m": keychain.RegistryUnavailable, "http://cdn.example/m": keychain.Blocked, "http://" + host + "/m": keychain.Blocked,
	} {
		if _, err := url.Parse(target); err != nil { // some releases of Go 1.25 refuse an IPv4 address that is mapped to IPv6
			reason = keychain.RegistryUnavailable
		}
		t.Run(target, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			w.serve(host, redirectsTo(target))
			elsewhere := w.Serve(http.HandlerFunc(givesDigest), "10.0.0.1", "localhost", "169.254.169.254", "http://cdn.example", "http://"+host)
			rig.Fails(t, w.alice(), image, reason, "redirects to")
			rig.Equal(t, "requests", elsewhere.Count(), 0)
		})
	}
}

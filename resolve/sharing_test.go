package resolve_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/static"
	"github.com/ctxchain/ctxchain/resolve"
)

const goodManifest = `/manifests/.* bearer:good$`

func TestLookupsShareARequest(t *testing.T) {
	slow := memhttp.On(goodManifest, memhttp.After(time.Second, memhttp.Manifest))
	simulate(t, "in a rollout, across workloads", func(t *testing.T, s *simulation) {
		s.Prepend(slow)
		root := resolve.New(s.chain, resolve.Options{Transport: s.Transport})
		var pods sync.WaitGroup
		for i := range 200 {
			pod := root.For(s.workload(fmt.Sprint("team-", i), goodLogin))
			pods.Go(func() {
				if got, err := pod.Digest(t.Context(), image); err != nil || got.Digest != memhttp.Digest || got.Trace[0].Source != fmt.Sprint("secret team-", i, "/s1") {
					t.Errorf("pod %d got %+v, %v", i, got, err)
				}
			})
		}
		pods.Wait()
		rig.Equal(t, "requests, of which the last is for the pods that began as the third was sent", len(s.Take()), 4)
		rig.Resolves(t, root.For(s.workload("late", goodLogin)), image, memhttp.Digest)
		rig.Equal(t, "requests of a later lookup, since tags move", len(s.Take()), 1)
	})
	simulate(t, "never with another credential", func(t *testing.T, s *simulation) {
		s.Prepend(slow)
		root := resolve.New(s.chain, resolve.Options{Transport: s.Transport})
		go func() { _, _ = root.For(s.workload("a", goodLogin)).Digest(t.Context(), image) }()
		synctest.Wait()
		rig.Fails(t, root.For(s.workload("b", authn.AuthConfig{Username: "good", Password: "a guess"})), image, keychain.Unauthorized)
		rig.Fails(t, root.For(s.workload("c")), image, keychain.Unauthorized)
	})
	simulate(t, "and the first caller's deadline fails no other", func(t *testing.T, s *simulation) {
		s.Prepend(slow)
		resolver := s.resolver(goodLogin)
		go func() { _, _ = resolver.Digest(rig.Within(t, 100*time.Millisecond), image) }()
		synctest.Wait()
		rig.Resolves(t, resolver, image, memhttp.Digest)
	})
}

func TestRetryAfterPausesLaterLookups(t *testing.T) {
	throttle := func(pattern, seconds string) memhttp.Rule {
		return memhttp.Once(pattern, memhttp.Respond(http.StatusTooManyRequests, "", "Retry-After", seconds))
	}
	throttled := func(t *testing.T, r *resolve.Resolver, image string) time.Duration {
		t.Helper()
		_, err := r.Digest(rig.Within(t, 15*time.Second), image)
		return rig.Error(t, err, keychain.RateLimited).RetryAfter
	}
	simulate(t, "with that credential at that host", func(t *testing.T, s *simulation) {
		root := resolve.New(s.chain, resolve.Options{Transport: s.Transport})
		a := root.For(s.workload("a", goodLogin))
		s.Prepend(throttle(goodManifest, "30"))
		rig.Equal(t, "RetryAfter", throttled(t, a, image), 30*time.Second)
		time.Sleep(10 * time.Second)
		s.Take()
		for i := range 20 {
			rig.Equal(t, "RetryAfter", throttled(t, a, fmt.Sprint(host, "/team/other-", i)), 20*time.Second)
		}
		rig.Equal(t, "requests during the pause", s.Take(), nil)
		rig.Resolves(t, a, "another.example/team/app", memhttp.Digest)
		rig.Fails(t, root.For(s.workload("b", otherLogin)), image, keychain.Unauthorized)
		time.Sleep(20 * time.Second)
		rig.Resolves(t, a, image, memhttp.Digest)
	})
	simulate(t, "for a minute at most", func(t *testing.T, s *simulation) {
		s.Prepend(throttle(goodManifest, "3600"))
		resolver := s.resolver(goodLogin)
		rig.Equal(t, "RetryAfter", throttled(t, resolver, image), time.Hour)
		time.Sleep(time.Minute)
		rig.Resolves(t, resolver, image, memhttp.Digest)
	})
	simulate(t, "with a shared credential, in that repository alone", func(t *testing.T, s *simulation) {
		operator, err := static.New(map[string]authn.AuthConfig{host: goodLogin})
		rig.NoError(t, err)
		root := resolve.New(rig.Chain(t, keychain.Options{}, operator), resolve.Options{Transport: s.Transport})
		a, b := root.For(keychain.Workload{Namespace: "a"}), root.For(keychain.Workload{Namespace: "b"})
		s.Prepend(throttle(goodManifest, "30"))
		throttled(t, a, image)
		throttled(t, b, image)
		rig.Resolves(t, b, host+"/team/other", memhttp.Digest)
	})
}

func TestHugeTokensAreBoundedInBytes(t *testing.T) {
	simulate(t, "and push out no other tenant's", func(t *testing.T, s *simulation) {
		s.Prepend(
			memhttp.On(`^GET hostile.example/token`, memhttp.Respond(http.StatusOK, `{"token": "`+strings.Repeat("t", 30<<10)+`"}`)),
			memhttp.On(`^HEAD hostile.example/\S* bearer:t`, memhttp.Manifest))
		root := resolve.New(s.chain, resolve.Options{Transport: s.Transport})
		quiet, hostile := root.For(s.workload("quiet", goodLogin)), root.For(s.workload("hostile"))
		rig.Resolves(t, quiet, image, memhttp.Digest)
		for i := range 700 { // 20 MiB
			rig.Resolves(t, hostile, fmt.Sprint("hostile.example/app-", i), memhttp.Digest)
			s.Take()
		}
		rig.Resolves(t, quiet, image, memhttp.Digest)
		rig.Equal(t, "the quiet tenant's requests", len(s.Take()), 1)
		rig.Resolves(t, hostile, "hostile.example/app-0", memhttp.Digest)
		rig.Equal(t, "requests for a repository whose token is gone", len(s.Take()), 2)
	})
}

func TestTenantReadsNothingSaidToOthers(t *testing.T) {
	simulate(t, "in a 404 for the operator's credential", func(t *testing.T, s *simulation) {
		operator, err := static.New(map[string]authn.AuthConfig{host: goodLogin})
		rig.NoError(t, err)
		root := resolve.New(rig.Chain(t, keychain.Options{}, operator), resolve.Options{Transport: s.Transport})
		s.Prepend(memhttp.On(goodManifest, memhttp.Respond(http.StatusNotFound, `{"errors": [{"code": "NOT_FOUND", "message": "robot$platform sees no such artifact"}]}`)))
		_, err = root.For(keychain.Workload{Namespace: "a"}).Digest(t.Context(), image)
		rig.Error(t, err, keychain.NotFound, "robot$platform")
		rig.Contains(t, keychain.TenantMessage(err), "has no tag")
		wantNone(t, keychain.TenantMessage(err), "robot$platform")
	})
	simulate(t, "in a 404 for a part of the image", func(t *testing.T, s *simulation) {
		operator, err := static.New(map[string]authn.AuthConfig{host: goodLogin})
		rig.NoError(t, err)
		root := resolve.New(rig.Chain(t, keychain.Options{}, operator), resolve.Options{Transport: s.Transport})
		index := `{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json", "manifests": [{"mediaType":
			"application/vnd.oci.image.manifest.v1+json", "size": 2, "digest": "` + memhttp.Digest + `", "platform": {"os": "linux", "architecture": "amd64"}}]}`
		s.Prepend(
			memhttp.On(`/manifests/v1 bearer:good$`, memhttp.Respond(http.StatusOK, index, "Content-Type", "application/vnd.oci.image.index.v1+json")),
			memhttp.On(goodManifest, memhttp.Respond(http.StatusNotFound, `{"errors": [{"code": "NOT_FOUND", "message": "robot$platform sees no such artifact"}]}`)))
		_, err = root.For(keychain.Workload{Namespace: "a"}).Check(t.Context(), image, resolve.CheckOptions{Platform: "linux/amd64"})
		rig.Error(t, err, keychain.NotFound, "robot$platform")
		wantNone(t, keychain.TenantMessage(err), "robot$platform")
	})
	simulate(t, "in a pause of a credential that both have", func(t *testing.T, s *simulation) {
		root := resolve.New(s.chain, resolve.Options{Transport: s.Transport})
		s.Prepend(memhttp.On(`/token `, memhttp.Respond(http.StatusTooManyRequests,
			`{"errors": [{"code": "TOOMANYREQUESTS", "message": "too many pulls of a/unreleased"}]}`, "Retry-After", "50")))
		rig.Fails(t, root.For(s.workload("a", goodLogin)), host+"/a/unreleased", keychain.RateLimited, "pulls of a/unreleased")
		_, err := root.For(s.workload("b", goodLogin)).Digest(t.Context(), image)
		rig.Error(t, err, keychain.RateLimited, "429")
		wantNone(t, keychain.TenantMessage(err), "unreleased")
	})
}

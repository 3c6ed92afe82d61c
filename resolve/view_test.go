package resolve_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/pullsecrets"
	"github.com/ctxchain/ctxchain/providers/static"
	"github.com/ctxchain/ctxchain/resolve"
)

func TestWith(t *testing.T) {
	simulate(t, "a skip list", func(t *testing.T, s *simulation) {
		resolver := s.resolver(goodLogin)
		rig.Resolves(t, resolver.With(resolve.View{Skip: func(string) bool { return true }}), image, "")
		rig.Resolves(t, resolver, image, memhttp.Digest)
		s.Take()
		rig.Resolves(t, resolver.With(resolve.View{}), image, memhttp.Digest)
		rig.Equal(t, "requests of a view, which has the resolver's token", len(s.Take()), 1)
	})
	simulate(t, "another chain", func(t *testing.T, s *simulation) {
		login, err := static.New(map[string]authn.AuthConfig{host: goodLogin})
		rig.NoError(t, err)
		resolver := s.resolver()
		rig.Resolves(t, resolver.With(resolve.View{Chain: rig.Chain(t, keychain.Options{}, login)}), image, memhttp.Digest)
		rig.Fails(t, resolver, image, keychain.Unauthorized)
		rig.Fails(t, resolver.With(resolve.View{Chain: rig.Chain(t, keychain.Options{IsolateWorkloads: true}, login)}), image, keychain.Unauthorized)
	})
	simulate(t, "plain HTTP, which no other view inherits", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(`^\w+ http://`, memhttp.Manifest), memhttp.On(``, memhttp.Fail(http.ErrSchemeMismatch)))
		resolver := s.resolver()
		allowing := resolver.With(resolve.View{PlainHTTP: []string{host}})
		rig.Resolves(t, allowing, image, memhttp.Digest)
		s.Take()
		rig.Fails(t, resolver, image, keychain.TLSFailure)
		rig.Fails(t, allowing.With(resolve.View{PlainHTTP: []string{}}), image, keychain.TLSFailure)
		wantNone(t, strings.Join(s.Take(), "\n"), "http://")
	})
	simulate(t, "mirrors", func(t *testing.T, s *simulation) {
		resolver := s.resolver(goodLogin)
		rig.Equal(t, "the view's host", rig.Resolves(t, resolver.With(resolve.View{Hosts: mirroredAt(t, "https://"+mirrorHost)}), image, memhttp.Digest).Host, mirrorHost)
		rig.Equal(t, "the resolver's host", rig.Resolves(t, resolver, image, memhttp.Digest).Host, host)
	})
}

func TestResolverForEachLookupLeaksNoSocket(t *testing.T) {
	var opened, open atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Docker-Content-Digest", sha) }))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			opened.Add(1)
			open.Add(1)
		case http.StateClosed:
			open.Add(-1)
		default:
		}
	}
	server.Start()
	defer server.Close()
	address := server.Listener.Addr().String()

	chain := keychain.New(keychain.Options{})
	for i := range 100 {
		view := chain.For(keychain.Workload{Namespace: fmt.Sprint("team-", i)}).With()
		rig.Resolves(t, resolve.New(view, resolve.Options{PlainHTTP: []string{address}}), address+"/app", sha)
	}
	if open.Load() > 3 {
		t.Errorf("%d sockets are open, of %d", open.Load(), opened.Load())
	}
	rig.NoError(t, chain.Close())
	rig.Until(t, "Close has freed them", func() bool { return open.Load() == 0 })
}

func TestAllowComesBeforeAnyRequest(t *testing.T) {
	simulate(t, "and is asked about the image's own registry", func(t *testing.T, s *simulation) {
		allow := func(_ keychain.Workload, registry string) bool { return registry == host }
		chain := rig.Chain(t, keychain.Options{Allow: allow}, pullsecrets.New(pullsecrets.Options{Cluster: s.cluster}))
		plain := resolve.New(chain, resolve.Options{Transport: s.Transport}).For(s.workload("a", goodLogin))
		mirrored := plain.With(resolve.View{Hosts: mirroredAt(t, "https://"+mirrorHost)})
		for _, resolver := range []*resolve.Resolver{plain, mirrored} {
			rig.Fails(t, resolver, mirrorHost+"/team/app", keychain.Blocked, "does not allow")
			_, err := remote.Head(rig.Repo("other.example/app").Tag("v1"), through(resolver))
			rig.Error(t, err, keychain.Blocked)
			_, _, err = send(t, resolver, http.MethodGet, "https://storage.example/foreign-layer", nil)
			rig.Error(t, err, keychain.Blocked)
		}
		rig.Equal(t, "requests and reads", len(s.Take())+int(s.cluster.Reads.Load()), 0)
		rig.Equal(t, "the host", rig.Resolves(t, mirrored, image, memhttp.Digest).Host, mirrorHost)
	})
}

func TestEvents(t *testing.T) {
	simulate(t, "of digests and requests", func(t *testing.T, s *simulation) {
		var events []string
		chain := rig.Chain(t, keychain.Options{Observe: func(e keychain.Event) {
			if e.Kind == keychain.EventDigest || e.Kind == keychain.EventRequest {
				events = append(events, fmt.Sprintf("%s %q %q %d mirror=%t cached=%t %v", e.Kind, e.Provider, e.Reason, e.Status, e.Mirror, e.Cached, e.Duration))
			}
		}}, pullsecrets.New(pullsecrets.Options{Cluster: s.cluster}))
		s.Prepend(
			memhttp.On(`untrusted`, memhttp.Fail(http.ErrSchemeMismatch)),
			memhttp.On(goodManifest, memhttp.After(2*time.Second, memhttp.Manifest)))
		resolver := resolve.New(chain, resolve.Options{Transport: s.Transport, Hosts: mirroredAt(t, "https://"+mirrorHost)}).For(s.workload("a", goodLogin))
		for _, image := range []string{image, "ko.local/app", "untrusted.example/app"} {
			_, _ = resolver.Digest(t.Context(), image)
		}
		rig.Equal(t, "the events", events, []string{
			`request "" "" 401 mirror=true cached=false 0s`,
			`request "" "" 200 mirror=true cached=false 0s`,
			`request "" "" 200 mirror=true cached=false 2s`,
			`digest "pullsecrets" "" 0 mirror=true cached=false 2s`,
			`digest "" "" 0 mirror=false cached=true 0s`,
			`request "" "TLSFailure" 0 mirror=false cached=false 0s`,
			`digest "" "TLSFailure" 0 mirror=false cached=false 0s`,
		})
	})
}

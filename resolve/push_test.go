package resolve_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/static"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// onAnotherGoroutine wraps a transport as one that hedges or limits its requests would.
func onAnotherGoroutine(next http.RoundTripper) http.RoundTripper {
	return netfault.RoundTripFunc(func(req *http.Request) (resp *http.Response, err error) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			resp, err = next.RoundTrip(req) //nolint:bodyclose // the caller gets it
		}()
		<-done
		return resp, err
	})
}

// A push asks what exists before it writes. If a mirror answered, the registry would never get what the mirror has.
func TestPushesGoToTheRegistry(t *testing.T) {
	for wrapper, wrap := range map[string]func(http.RoundTripper) http.RoundTripper{
		"none": func(t http.RoundTripper) http.RoundTripper { return t }, "another goroutine": onAnotherGoroutine,
	} {
		t.Run(wrapper, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			mirror := w.openMirror(mirrorHost)
			img, digest := randomImage(t)
			rig.NoError(t, remote.Write(name.MustParseReference(mirrorHost+"/team/app:v1"), img, through(w.root)))
			direct, before := w.root.For(w.pusher()), mirror.Count()

			w.useHosts(mirroredAt(t, mirrorHost))
			pusher := remote.WithTransport(wrap(w.root.For(w.pusher()).Transport()))
			rig.NoError(t, remote.Write(ref, img, pusher))
			rig.NoError(t, remote.Write(ref.Context().Digest(digest), img, pusher))
			rig.Equal(t, "requests to the mirror", seen(mirror.Server, before), nil)

			rig.Resolves(t, direct, image, digest)
			pushed, err := remote.Image(ref, through(direct))
			rig.NoError(t, err)
			rig.NoError(t, validate.Image(pushed))
		})
	}
}

// The fake registry has no API for referrers, so clients keep their list under a tag.
func TestReferrersAreNotTakenFromAMirror(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	w.openMirror(mirrorHost)
	base, digest := randomImage(t)
	subject, err := partial.Descriptor(base)
	rig.NoError(t, err)
	attach := func(registry string, img v1.Image, with remote.Option) {
		img = mutate.Subject(img, *subject).(v1.Image)
		sum, err := img.Digest()
		rig.NoError(t, err)
		rig.NoError(t, remote.Write(rig.Repo(registry+"/team/app").Digest(sum.String()), img, with))
	}
	direct := through(w.root.For(w.pusher()))
	first, _ := randomImage(t)
	second, _ := randomImage(t)
	third, _ := randomImage(t)
	attach(mirrorHost, first, through(w.root))
	attach(host, first, direct)
	attach(host, second, direct)

	w.useHosts(mirroredAt(t, mirrorHost))
	pusher := w.root.For(w.pusher())
	attach(host, third, remote.WithTransport(onAnotherGoroutine(pusher.Transport())))
	for _, reader := range []remote.Option{direct, through(pusher), remote.WithTransport(pusher.PullTransport())} {
		index, err := remote.Referrers(ref.Context().Digest(digest), reader)
		rig.NoError(t, err)
		list, err := index.IndexManifest()
		rig.NoError(t, err)
		rig.Equal(t, "referrers", len(list.Manifests), 3)
	}
}

// firstHost makes a request, and returns the host that got it, or else the Reason.
func firstHost(t *testing.T, s *simulation, transport http.RoundTripper, method, path string) string {
	req, err := http.NewRequestWithContext(t.Context(), method, "https://"+host+"/v2/team/app/"+path, nil)
	rig.NoError(t, err)
	s.Take()
	resp, err := transport.RoundTrip(req)
	if err != nil {
		rig.Equal(t, "requests", s.Take(), nil)
		return string(keychain.ReasonOf(err))
	}
	defer resp.Body.Close()
	return resp.Request.URL.Host
}

func TestWhichHostATransportAsks(t *testing.T) {
	const blocked = string(keychain.Blocked)
	simulate(t, "", func(t *testing.T, s *simulation) {
		mirrored := hosts.Registry{Name: host, Mirrors: []hosts.Mirror{{URL: mirrorHost}}}
		usual := s.resolverWith(resolve.Options{Hosts: hostsInCode(t, mirrored)}, goodLogin)
		mirrored.Blocked = true
		airGapped := s.resolverWith(resolve.Options{Hosts: hostsInCode(t, mirrored)}, goodLogin)

		// The columns are Transport, PullTransport, and Transport where the registry is blocked.
		for request, want := range map[string][]string{
			"GET manifests/" + memhttp.Digest:  {mirrorHost, mirrorHost, mirrorHost},
			"GET blobs/" + sha:                 {mirrorHost, mirrorHost, mirrorHost},
			"GET manifests/v1":                 {host, mirrorHost, mirrorHost},
			"HEAD manifests/v1":                {host, mirrorHost, blocked},
			"HEAD manifests/" + memhttp.Digest: {host, mirrorHost, blocked},
			"HEAD blobs/" + sha:                {host, mirrorHost, blocked},
			"GET tags/list":                    {host, host, blocked},
			"GET referrers/" + sha:             {host, host, blocked},
			"PUT manifests/v1":                 {host, blocked, blocked},
			"DELETE manifests/v1":              {host, blocked, blocked},
			"POST blobs/uploads/":              {host, blocked, blocked},
			"GET blobs/uploads/1":              {host, blocked, blocked},
		} {
			method, path, _ := strings.Cut(request, " ")
			var got []string
			for _, transport := range []http.RoundTripper{usual.Transport(), usual.PullTransport(), airGapped.Transport()} {
				got = append(got, firstHost(t, s, transport, method, path))
			}
			rig.Equal(t, request, got, want)
		}

		_, err := remote.Head(ref, through(airGapped))
		rig.Error(t, err, keychain.Blocked, "PullTransport")
		_, err = remote.List(ref.Context(), through(airGapped))
		wantNone(t, fmt.Sprint(err), "PullTransport")
	})
}

func TestWriteThatAWebPageAnswers(t *testing.T) {
	page := memhttp.Respond(http.StatusOK, "<html><title>Sign in</title></html>", "Content-Type", "text/html")
	for how, answer := range map[string]memhttp.Responder{
		"at once": page, "after a redirect": memhttp.Respond(http.StatusSeeOther, "", "Location", "https://sso.example/login"),
	} {
		simulate(t, how, func(t *testing.T, s *simulation) {
			s.Prepend(memhttp.On(`^PUT `, answer), memhttp.On(`sso.example`, page))
			_, _, err := send(t, s.resolver(goodLogin), http.MethodPut, "https://"+host+"/v2/team/app/manifests/v1", strings.NewReader("{}"))
			rig.Error(t, err, keychain.Blocked, "web page")
		})
	}
}

func TestProcessIdentityIsLentForReads(t *testing.T) {
	const login = "push-" + password
	tenant := keychain.Workload{Namespace: "a"}
	for identity, setUp := range map[string]func(*testing.T, *world) ([]keychain.Provider, *hosts.Config){
		"a provider's": func(t *testing.T, _ *world) ([]keychain.Provider, *hosts.Config) {
			operator, err := static.New(map[string]authn.AuthConfig{host: {Username: "ci", Password: login}})
			rig.NoError(t, err)
			return []keychain.Provider{operator}, nil
		},
		"a login in a host file": func(t *testing.T, w *world) ([]keychain.Provider, *hosts.Config) {
			return nil, w.hostsFile(t, "registries.yaml", fmt.Sprintf("configs: {%s: {auth: {username: ci, password: %s}}}", host, login))
		},
		"a header in a host file": func(t *testing.T, w *world) ([]keychain.Provider, *hosts.Config) {
			header := &http.Request{Header: http.Header{}}
			header.SetBasicAuth("ci", login)
			return nil, w.hostsFile(t, "certs.d/"+host+"/hosts.toml", fmt.Sprintf("[header]\nAuthorization = %q", header.Header.Get("Authorization")))
		},
		"a client certificate": func(t *testing.T, w *world) ([]keychain.Provider, *hosts.Config) {
			w.registry.RequireClientCertificate()
			w.registry.Allow(keychaintest.Everyone, "*", keychaintest.CanPull|keychaintest.CanPush)
			certificate, key := w.ClientCertificate("controller")
			return nil, hostsInCode(t, hosts.Registry{Name: host, CertFile: w.WriteFile("c.cert", certificate), KeyFile: w.WriteFile("c.key", key)})
		},
	} {
		t.Run(identity, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{Basic: true})
			w.registry.AddUser("ci", login, keychaintest.CanPull|keychaintest.CanPush)
			providers, config := setUp(t, w)
			start := func(opts keychain.Options) *resolve.Resolver {
				return resolve.New(rig.Chain(t, opts, providers...), resolve.Options{Transport: w.Transport(), Hosts: config})
			}
			root := start(keychain.Options{})
			img, digest := randomImage(t)
			rig.NoError(t, remote.Write(ref.Context().Tag("own"), img, through(root))) // so its tokens and connections are warm

			other, _ := randomImage(t)
			for _, err := range []error{
				remote.Write(ref, other, through(root.For(tenant))),
				remote.Tag(ref.(name.Tag), img, through(root.For(tenant))),
				remote.Delete(ref, through(root.For(tenant))),
			} {
				rig.Contains(t, fmt.Sprint(err), "WorkloadsMayPush")
				rig.Equal(t, "transient", keychain.Transient(err), false)
				wantNone(t, keychain.TenantMessage(err), "Options", "WorkloadsMayPush")
			}
			rig.Resolves(t, root.For(tenant), image, w.digest)

			rig.NoError(t, remote.Write(ref, img, through(start(keychain.Options{WorkloadsMayPush: true}).For(tenant))))
			rig.Resolves(t, root, image, digest)
		})
	}
}

func TestWriteThatIsRedirectedToAnotherHostsGET(t *testing.T) {
	simulate(t, "whatever that answers", func(t *testing.T, s *simulation) {
		s.Prepend(
			memhttp.On(`^PUT `, memhttp.Respond(http.StatusSeeOther, "", "Location", "https://sso.example/login")),
			memhttp.On(`sso.example`, memhttp.Respond(http.StatusOK, `{"login": "required"}`, "Content-Type", "application/json")))
		_, _, err := send(t, s.resolver(goodLogin), http.MethodPut, "https://"+host+"/v2/team/app/manifests/v1", strings.NewReader("{}"))
		rig.Error(t, err, keychain.Blocked)
	})
}

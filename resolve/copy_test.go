package resolve_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
)

// emptyStore returns the API of a registry that stores images and has no authentication.
func emptyStore() memhttp.Responder {
	return memhttp.Handle(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
}

// copyImage pushes a new image to the registry, and copies it to copy.example. It calls midway between the two.
func (s *simulation) copyImage(t *testing.T, resolver *resolve.Resolver, midway func(), opts ...remote.Option) {
	t.Helper()
	img, digest := randomImage(t)
	rig.NoError(t, remote.Write(ref, img, opts...))
	midway()
	pulled, err := remote.Image(ref, opts...)
	rig.NoError(t, err)
	rig.NoError(t, remote.Write(name.MustParseReference("copy.example/app:v1"), pulled, opts...))
	rig.Resolves(t, resolver, "copy.example/app:v1", digest)
}

// storeImages gives each of copyImage's registries a store of its own. It returns the two as one.
func (s *simulation) storeImages() memhttp.Responder {
	stores := map[string]memhttp.Responder{host: emptyStore(), "copy.example": emptyStore()}
	api := func(req *http.Request) (*http.Response, error) { return stores[req.URL.Host](req) }
	s.Prepend(memhttp.TokenRegistry(api)...)
	return api
}

func TestCopySurvivesAnOutage(t *testing.T) {
	for fault, respond := range map[string]memhttp.Responder{"503": memhttp.Respond(503, ""), "lost connections": memhttp.Fail(syscall.ECONNRESET)} {
		for _, start := range []string{`GET reg.example/.*/manifests/`, `GET reg.example/.*/blobs/`, `copy.example/token`, `POST copy.example`, `PATCH `, `PUT .*/uploads/`, `PUT .*/manifests/`} {
			simulate(t, fault+" for 2s from "+start, func(t *testing.T, s *simulation) {
				healthy := memhttp.New(memhttp.TokenRegistry(s.storeImages())...)
				var began time.Time
				resolver := s.resolver(goodLogin)
				s.copyImage(t, resolver, func() {
					s.Prepend(memhttp.Once(start, func(req *http.Request) (*http.Response, error) {
						began = time.Now()
						end := began.Add(2 * time.Second)
						s.Prepend(memhttp.On(``, func(req *http.Request) (*http.Response, error) {
							if time.Now().Before(end) {
								return respond(req)
							}
							return healthy.RoundTrip(req)
						}))
						return respond(req)
					}))
				}, through(resolver))
				rig.Equal(t, "there was an outage", began.IsZero(), false)
			})
		}
	}
}

func TestCopySurvivesASlowCommit(t *testing.T) {
	for _, delay := range []time.Duration{35 * time.Second, 10 * time.Minute} {
		simulate(t, delay.String(), func(t *testing.T, s *simulation) {
			api, resolver, began := s.storeImages(), s.resolver(goodLogin), time.Now()
			s.copyImage(t, resolver, func() { s.Prepend(memhttp.On(`PUT .*/uploads/.* bearer:good`, memhttp.After(delay, api))) }, through(resolver))
			rig.Equal(t, "the commit was slow", time.Since(began) >= delay, true)
		})
	}
}

func TestConcurrentUploadsThatDifferOnlyInTheQuery(t *testing.T) {
	for _, path := range []string{"/upload", "/v2/upload", "/v2/team/app/blobs/uploads/"} {
		simulate(t, path, func(t *testing.T, s *simulation) {
			var (
				store     = emptyStore()
				locations sync.Map // the store's own path for each upload, by its id
			)
			s.Prepend(memhttp.TokenRegistry(func(req *http.Request) (*http.Response, error) {
				id := req.URL.Query().Get("id")
				if stored, ok := locations.Load(id); ok {
					req.URL.Path = stored.(string)
					time.Sleep(time.Second) // so that all the uploads are open at once
				}
				resp, err := store(req)
				if location := resp.Header.Get("Location"); strings.Contains(location, "/uploads/") {
					for n := 1; id == ""; n++ {
						if _, taken := locations.LoadOrStore(fmt.Sprint(n), location); !taken {
							id = fmt.Sprint(n)
						}
					}
					resp.Header.Set("Location", path+"?id="+id)
				}
				return resp, err
			})...)
			resolver := s.resolver(otherLogin, goodLogin)
			for range 5 {
				img, err := random.Image(256, 6)
				rig.NoError(t, err)
				digest, err := img.Digest()
				rig.NoError(t, err)
				rig.NoError(t, remote.Write(ref, img, through(resolver), remote.WithJobs(6)))
				rig.Resolves(t, resolver, image, digest.String())
			}
			rig.Contains(t, strings.Join(s.Take(), "\n"), "PATCH "+host+path+" bearer:good")
		})
	}
}

func TestTransportBesideOtherOptions(t *testing.T) {
	wrapped := func(r *resolve.Resolver) remote.Option {
		return remote.WithTransport(netfault.RoundTripFunc(r.Transport().RoundTrip))
	}
	wrongAuth := remote.WithAuth(authn.FromConfig(staleLogin))
	for name, tt := range map[string]struct {
		transport func(*resolve.Resolver) remote.Option
		others    []remote.Option
	}{
		"inside another RoundTripper":                {transport: wrapped},
		"inside another RoundTripper, with WithAuth": {wrapped, []remote.Option{wrongAuth}},
		"with WithAuth":                              {through, []remote.Option{wrongAuth}},
		"with WithUserAgent":                         {through, []remote.Option{remote.WithUserAgent("mine/1")}},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			s.storeImages()
			s.Prepend(memhttp.On(`copy.example/v2/ `, memhttp.ChallengeBearer)) // remote's own ping is never let in there
			resolver := s.resolver(goodLogin)
			s.copyImage(t, resolver, func() {}, append(tt.others, tt.transport(resolver))...)
			wantNone(t, strings.Join(s.Take(), "\n"), ":stale")

			_, err := remote.Get(ref, append(tt.others, tt.transport(resolver.For(s.workload("b", otherLogin))))...)
			rig.Error(t, err, keychain.Unauthorized, "secret b/s1: refused")
		})
	}
}

package resolve_test

import (
	"net/http"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/resolve"
)

func TestWrapSeesEachRequestAsItGoesOut(t *testing.T) {
	for name, call := range map[string]func(*testing.T, *resolve.Resolver){
		"Digest": func(t *testing.T, r *resolve.Resolver) { rig.Resolves(t, r, image, memhttp.Digest) },
		"Transport": func(t *testing.T, r *resolve.Resolver) {
			_, err := remote.Head(ref, through(r))
			rig.NoError(t, err)
		},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			s.redirectManifests("https://cdn.example")
			s.Prepend(memhttp.Once(`/token`, memhttp.Respond(503, "")))
			var wrapped []string
			call(t, s.resolverWith(resolve.Options{Wrap: func(next http.RoundTripper) http.RoundTripper {
				return netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
					wrapped = append(wrapped, req.URL.Scheme+" "+memhttp.Summary(req))
					return next.RoundTrip(req)
				})
			}}, goodLogin))
			rig.Equal(t, "what Wrap saw", wrapped, []string{
				"https HEAD reg.example/v2/team/app/manifests/v1 none",
				"https GET reg.example/token basic:good",
				"https GET reg.example/token basic:good",
				"https HEAD reg.example/v2/team/app/manifests/v1 bearer:good",
				"https HEAD cdn.example/storage none",
			})
			rig.Equal(t, "requests sent", len(s.Take()), len(wrapped))
		})
	}
}

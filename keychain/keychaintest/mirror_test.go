package keychaintest_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

func TestMirrorChoosesTheUpstream(t *testing.T) {
	n := rig.Network(t)
	add := func(host string) *keychaintest.Registry {
		return n.Registry(host, keychaintest.RegistryOptions{Basic: true})
	}
	mirror, hub, corp, regional := add("mirror.example"), add("index.docker.io"), add("corp.example:5000"), add("*.regional.example")
	mirror.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
	mirror.Mirror(hub, "")
	mirror.Mirror(corp, "")
	mirror.Mirror(regional, "/proxy/regional/")
	fromHub, fromCorp, fromRegional := hub.Push("app:v1"), corp.Push("app:v1"), regional.Push("app:v1")
	hub.Push("app:stale")
	stale := mirror.Push("app:stale")

	for _, tt := range []struct{ name, path, want string }{
		{"without ns, the first", "app/manifests/v1", fromHub},
		{"Docker Hub by the name that containerd sends", "app/manifests/v1?ns=docker.io", fromHub},
		{"ns with a port", "app/manifests/v1?ns=corp.example%3A5000", fromCorp},
		{"by digest", "app/manifests/" + fromCorp + "?ns=corp.example:5000", fromCorp},
		{"ns of a registry that is not mirrored", "app/manifests/v1?ns=other.example", ""},
		{"ns of a registry under another prefix", "app/manifests/v1?ns=eu.regional.example", ""},
		{"the longest prefix", "proxy/regional/app/manifests/v1", fromRegional},
		{"a prefix and ns", "proxy/regional/app/manifests/v1?ns=eu.regional.example", fromRegional},
		{"a prefix is whole segments", "proxy/regionalapp/manifests/v1", ""},
		{"a tag that the upstream lacks", "app/manifests/v2", ""},
		{"the mirror's own image", "app/manifests/stale", stale},
	} {
		t.Run(tt.name, func(t *testing.T) {
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodHead, "https://mirror.example/v2/"+tt.path, nil)
			resp, err := n.Transport().RoundTrip(req)
			rig.NoError(t, err)
			defer resp.Body.Close()
			rig.Equal(t, "digest", resp.Header.Get("Docker-Content-Digest"), tt.want)
			rig.Equal(t, "it is a 404", resp.StatusCode == http.StatusNotFound, tt.want == "")
		})
	}
}

func TestMirrorHasItsOwnUsersAndFaults(t *testing.T) {
	for _, basic := range []bool{false, true} {
		n := rig.Network(t)
		upstream, mirror := n.Registry("reg.example", keychaintest.RegistryOptions{}), n.Registry("mirror.example", keychaintest.RegistryOptions{Basic: basic})
		upstream.AddUser("upstream", "pw", keychaintest.CanPull)
		upstream.Push("team/app:v1")
		upstream.SetFault(keychaintest.Fault{Status: http.StatusServiceUnavailable})
		mirror.AddUser("mirror", "pw", keychaintest.CanPull|keychaintest.CanPush)
		mirror.Mirror(upstream, "corp")
		ref, as := name.MustParseReference("mirror.example/corp/team/app:v1"), func(user string) []remote.Option {
			return []remote.Option{remote.WithTransport(n.Transport()), remote.WithAuth(&authn.Basic{Username: user, Password: "pw"})}
		}

		img, err := remote.Image(ref, as("mirror")...)
		rig.NoError(t, err)
		rig.NoError(t, validate.Image(img, validate.Fast))
		tags, err := remote.List(ref.Context(), as("mirror")...)
		rig.NoError(t, err)
		rig.Equal(t, "tags", tags, []string{"v1"})
		_, err = remote.Head(ref, as("upstream")...)
		rig.Equal(t, "the reason for the upstream's user", keychain.ReasonOf(err), keychain.Unauthorized)

		rig.Contains(t, fmt.Sprint(remote.Write(ref, empty.Image, as("mirror")...)), "UNSUPPORTED")
		rig.NoError(t, remote.Write(name.MustParseReference("mirror.example/corporate/app:v1"), empty.Image, as("mirror")...))

		mirror.SetFault(keychaintest.Fault{Status: http.StatusTeapot, Path: "/manifests/"})
		_, err = remote.Head(ref, as("mirror")...)
		rig.Contains(t, fmt.Sprint(err), "418")
		rig.Equal(t, "requests to the upstream", upstream.Count(), 0)
	}
}

func ExampleRegistry_Mirror() {
	network := keychaintest.NewNetwork()
	defer network.Close()
	upstream := network.Registry("registry.example", keychaintest.RegistryOptions{})
	digest := upstream.Push("team/app:v1")
	cache := network.Registry("cache.example", keychaintest.RegistryOptions{})
	cache.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
	cache.Mirror(upstream, "corp") // cache.example/corp/team/app is registry.example/team/app

	config, err := hosts.New(hosts.Registry{Name: "registry.example", Mirrors: []hosts.Mirror{{URL: "cache.example/corp"}}})
	if err != nil {
		panic(err)
	}
	resolver := resolve.New(nil, resolve.Options{Transport: network.Transport(), Hosts: config})
	image, err := resolver.Digest(context.Background(), "registry.example/team/app:v1")
	fmt.Println(image.Repository, image.Host, image.Digest == digest, err)
	// Output: registry.example/team/app cache.example true <nil>
}

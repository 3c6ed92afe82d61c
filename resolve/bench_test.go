package resolve_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// BenchmarkWarmDigest measures the library alone: its registry is a function, at any name, with token auth.
func BenchmarkWarmDigest(b *testing.B) {
	ok := http.Header{"Docker-Content-Digest": {sha}, "Content-Type": {"application/vnd.oci.image.index.v1+json"}}
	registry := netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		switch {
		case req.URL.Path == "/token":
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"token": "good", "expires_in": 3600}`))}, nil
		case req.Header.Get("Authorization") == "Bearer good":
			return &http.Response{StatusCode: http.StatusOK, Header: ok}, nil
		}
		return &http.Response{StatusCode: http.StatusUnauthorized, Header: http.Header{"Www-Authenticate": {`Bearer realm="https://` + req.URL.Host + `/token"`}}}, nil
	})
	registries := make([]hosts.Registry, 1000)
	for i := range registries {
		registries[i] = hosts.Registry{Name: fmt.Sprintf("r%d.example", i), Mirrors: []hosts.Mirror{{URL: fmt.Sprintf("m%d.example", i)}}}
	}
	thousand, err := hosts.New(registries...)
	rig.NoError(b, err)

	for _, bb := range []struct {
		name, image string
		hosts       *hosts.Config
	}{
		{"no Hosts", "r500.example/team/app:v1", nil},
		{"1000 registries, not among them", "s500.example/team/app:v1", thousand},
		{"1000 registries, through a mirror", "r500.example/team/app:v1", thousand},
	} {
		b.Run(bb.name, func(b *testing.B) {
			chain := rig.Chain(b, keychain.Options{}, keychain.Adapt("login", login{Username: "ci", Password: password}))
			resolver := resolve.New(chain, resolve.Options{Transport: registry, Hosts: bb.hosts})
			for b.ReportAllocs(); b.Loop(); {
				if _, err := resolver.Digest(b.Context(), bb.image); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

package prom_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/prom"
	"github.com/ctxchain/ctxchain/providers/dockerconfig"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// raised returns the labels of a gauge's series that are 1.
func raised(t *testing.T, collector *prom.Collector, gauge string) string {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collector)
	families, err := registry.Gather()
	rig.NoError(t, err)
	var labels []string
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if family.GetName() == gauge && series.GetGauge().GetValue() == 1 {
				labels = append(labels, series.GetLabel()[0].GetValue())
			}
		}
	}
	return strings.Join(labels, " ")
}

// An alert with "for:" fires only if its gauge is 1 at every scrape.
func TestBrokenSourceStaysVisible(t *testing.T) {
	for name, other := range map[string]string{"alone": "{}", "beside a file that serves": rig.Auths("reg.example", "u:p")} {
		t.Run(name, func(t *testing.T) {
			n := rig.Network(t)
			n.WriteFile(".docker/config.json", []byte(`{"auths": `))
			n.WriteFile(".config/containers/auth.json", []byte(other))
			synctest.Test(t, func(t *testing.T) {
				collector := prom.New()
				chain := rig.Chain(t, keychain.Options{}, dockerconfig.New(dockerconfig.Options{}))
				collector.Watch(chain)
				for _, pause := range []int{6, 6, 180} {
					_, _ = rig.Logins(t, chain, "reg.example/app")
					for range pause {
						time.Sleep(time.Minute)
						rig.Equal(t, "degraded", raised(t, collector, "ctxchain_degraded"), "dockerconfig")
					}
				}
				time.Sleep(24 * time.Hour)
				rig.Equal(t, "degraded, when nobody has asked for a day", raised(t, collector, "ctxchain_degraded"), "")
			})
		})
	}
}

func TestBrokenMirrorStaysVisible(t *testing.T) {
	for name, tt := range map[string]struct {
		answer memhttp.Responder
		want   string
	}{
		"401":          {memhttp.Challenge(`Basic realm="mirror"`), "first.example"},
		"403":          {memhttp.Respond(http.StatusForbidden, ""), "first.example"},
		"429":          {memhttp.Respond(http.StatusTooManyRequests, ""), "first.example"},
		"503":          {memhttp.Respond(http.StatusServiceUnavailable, ""), "first.example"},
		"a login page": {memhttp.Respond(http.StatusOK, "<html>", "Content-Type", "text/html"), "first.example"},
		"no answer":    {memhttp.Hang, "first.example"},
		"no such tag":  {memhttp.Error(http.StatusNotFound, "MANIFEST_UNKNOWN", ""), ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				collector := prom.New()
				network := memhttp.New(memhttp.On(`first.example`, tt.answer), memhttp.On(``, memhttp.Manifest))
				config, err := hosts.New(hosts.Registry{Name: "reg.example", Mirrors: []hosts.Mirror{{URL: "first.example"}, {URL: "second.example"}}})
				rig.NoError(t, err)
				resolver := resolve.New(rig.Chain(t, keychain.Options{Observe: collector.Observe}), resolve.Options{Transport: network, Hosts: config})
				for _, want := range []string{"", "", tt.want, tt.want} {
					rig.Resolves(t, resolver, "reg.example/app", memhttp.Digest)
					time.Sleep(time.Hour)
					rig.Equal(t, "the mirrors that fail", raised(t, collector, "ctxchain_mirror_failing"), want)
				}
				network.Prepend(memhttp.On(``, memhttp.Manifest))
				rig.Resolves(t, resolver, "reg.example/app", memhttp.Digest)
				rig.Equal(t, "the mirrors that fail, once it is mended", raised(t, collector, "ctxchain_mirror_failing"), "")
			})
		})
	}
}

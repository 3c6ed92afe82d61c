package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/prom"
	"github.com/ctxchain/ctxchain/providers/dockerconfig"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// Prometheus judges the documented rules, on an hour of scrapes with a lookup every six minutes.
func TestAlertRules(t *testing.T) {
	page, err := os.ReadFile("../../../docs/controller.md")
	rig.NoError(t, err)
	rules := regexp.MustCompile("(?s)```yaml\n(groups:.*?)```").FindSubmatch(page)[1]
	for name, tt := range map[string]struct {
		config string
		mirror memhttp.Responder
		firing string // the alert's name and labels
	}{
		"all is well":               {"{}", memhttp.Manifest, ""},
		"the mirror lacks the tag":  {"{}", memhttp.Error(http.StatusNotFound, "MANIFEST_UNKNOWN", ""), ""},
		"config.json stays broken":  {"{", memhttp.Manifest, `alertname="RegistryCredentialsDegraded", provider="dockerconfig"`},
		"the mirror always refuses": {"{}", memhttp.Challenge(`Basic realm="mirror"`), `alertname="RegistryMirrorFailing", host="mirror.example"`},
	} {
		t.Run(name, func(t *testing.T) {
			n := isolated(t)
			n.WriteFile(".docker/config.json", []byte(tt.config))
			test := "rule_files: [" + n.WriteFile("rules.yml", rules) + "]\ntests:\n- interval: 1m\n  input_series:\n"
			synctest.Test(t, func(t *testing.T) {
				for series, values := range scrapeForAnHour(t, tt.mirror) {
					test += fmt.Sprintf("  - {series: '%s', values: '%s'}\n", series, strings.Join(values, " "))
				}
			})
			var samples string
			if tt.firing != "" {
				samples = fmt.Sprintf(`{labels: 'ALERTS{alertstate="firing", %s}', value: 1}`, tt.firing)
			}
			test += fmt.Sprintf(`  promql_expr_test: [{expr: 'ALERTS{alertstate="firing"}', eval_time: 59m, exp_samples: [%s]}]`, samples)
			mustRun(t, "", filepath.Join(tools, "prometheus/usr/bin/promtool"), "test", "rules", n.WriteFile("test.yml", []byte(test)))
		})
	}
}

// scrapeForAnHour returns each series with its value in each minute, or "stale" where it had none.
func scrapeForAnHour(t *testing.T, mirror memhttp.Responder) map[string][]string {
	collector, metrics := prom.New(), prometheus.NewRegistry()
	metrics.MustRegister(collector)
	chain := rig.Chain(t, keychain.Options{Observe: collector.Observe}, dockerconfig.New(dockerconfig.Options{}))
	collector.Watch(chain)
	config, err := hosts.New(hosts.Registry{Name: "reg.example", Mirrors: []hosts.Mirror{{URL: "mirror.example"}}})
	rig.NoError(t, err)
	resolver := resolve.New(chain, resolve.Options{Hosts: config, Transport: memhttp.New(memhttp.On(`mirror`, mirror), memhttp.On(``, memhttp.Manifest))})

	all := map[string][]string{}
	for minute := range 60 {
		if minute%6 == 0 {
			rig.Resolves(t, resolver, "reg.example/app", memhttp.Digest)
		}
		page := httptest.NewRecorder()
		promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
		for line := range strings.Lines(page.Body.String()) {
			if series, value, _ := strings.Cut(strings.TrimSpace(line), " "); series != "#" {
				if all[series] == nil {
					all[series] = strings.Fields(strings.Repeat("stale ", 60))
				}
				all[series][minute] = value
			}
		}
		time.Sleep(time.Minute)
	}
	return all
}

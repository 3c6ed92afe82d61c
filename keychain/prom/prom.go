// Package prom exports a chain's metrics to Prometheus.
//
//	ctxchain_lookups_total{provider}                          times that the chain needed a provider's credentials
//	ctxchain_cache_hits_total{provider}                       lookups that needed no fetch
//	ctxchain_fetch_duration_seconds{provider}                 histogram of the time that fetches took
//	ctxchain_fetch_failures_total{provider, reason}           fetches that failed
//	ctxchain_degraded{provider}                               1 while any of the provider's scopes is degraded
//	ctxchain_digest_duration_seconds{outcome, mirror}         histogram of a resolver's lookups of an image
//	ctxchain_digest_failures_total{provider, reason}          those that failed; provider is empty unless one did
//	ctxchain_registry_request_duration_seconds{code, mirror}  histogram of a resolver's requests
//	ctxchain_registry_request_failures_total{reason, mirror}  those that got no response
//	ctxchain_registry_wait_duration_seconds{outcome, mirror}  histogram of waits for a turn at a busy or failing host
//	ctxchain_mirror_failing{host}                             1 while a mirror has failed its last three lookups
//
// A lookup's outcome is "resolved", "failed" or, for an image that is pinned or skipped,
// "local". That of a wait is "sent" or "failed". A code is 401, 403, 404, 429, a class such as "5xx", or "none".
//
// A tenant cannot choose the value of any label, so the number of series is bounded.
package prom

import (
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ctxchain/ctxchain/keychain"
)

// A Collector is a prometheus.Collector for one chain. It is safe for concurrent
// use.
type Collector struct {
	lookups, hits, failures, digestFailures, requestFailures *prometheus.CounterVec
	duration, digests, requests, waits                       *prometheus.HistogramVec

	vectors *prometheus.Registry // holds those above

	degraded *prometheus.Desc
	chain    atomic.Pointer[keychain.Chain] // nil until Watch is called

	mirrorFailing *prometheus.Desc
	mu            sync.Mutex        // guards mirrors
	mirrors       map[string]mirror // by host
}

// A mirror is how one has fared lately.
type mirror struct {
	failures  int // in a row
	lastAsked time.Time
}

const (
	// failuresInARow is more than a mirror that works has for one image that it may not serve.
	failuresInARow = 3
	// mirrorLife is how long a mirror that nobody asks is reported, as for a row of the Status.
	mirrorLife = 24 * time.Hour
)

// New returns a Collector. Set keychain.Options.Observe to its Observe method,
// create the chain, and then pass the chain to Watch.
func New() *Collector {
	vectors := prometheus.NewRegistry()
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(vectors).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		buckets := []float64{.001, .005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30}
		return promauto.With(vectors).NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	return &Collector{
		vectors:  vectors,
		lookups:  counter("ctxchain_lookups_total", "Times that a credential provider's answer was wanted.", "provider"),
		hits:     counter("ctxchain_cache_hits_total", "Lookups that needed no fetch.", "provider"),
		failures: counter("ctxchain_fetch_failures_total", "Fetches that failed.", "provider", "reason"),
		duration: histogram("ctxchain_fetch_duration_seconds", "Time that fetches from a credential provider took.", "provider"),

		digests:         histogram("ctxchain_digest_duration_seconds", "Time that lookups of an image took.", "outcome", "mirror"),
		digestFailures:  counter("ctxchain_digest_failures_total", "Lookups of an image that failed.", "provider", "reason"),
		requests:        histogram("ctxchain_registry_request_duration_seconds", "Time until a registry responded to a request.", "code", "mirror"),
		requestFailures: counter("ctxchain_registry_request_failures_total", "Requests to a registry that got no response.", "reason", "mirror"),
		waits:           histogram("ctxchain_registry_wait_duration_seconds", "Time that requests waited for their turns at a busy or failing registry.", "outcome", "mirror"),

		degraded: prometheus.NewDesc("ctxchain_degraded", "Whether any scope of a credential provider is degraded.", []string{"provider"}, nil),

		mirrorFailing: prometheus.NewDesc("ctxchain_mirror_failing", "Whether a mirror has failed its last three lookups.", []string{"host"}, nil),
		mirrors:       map[string]mirror{},
	}
}

// Observe updates the metrics for one event. Use it as keychain.Options.Observe.
func (c *Collector) Observe(e keychain.Event) {
	provider := labelValue(e.Provider)
	switch e.Kind {
	case keychain.EventLookup:
		c.lookups.WithLabelValues(provider).Inc()
		if e.Cached {
			c.hits.WithLabelValues(provider).Inc()
		}
	case keychain.EventFetch:
		c.duration.WithLabelValues(provider).Observe(e.Duration.Seconds())
		if e.Reason != "" {
			c.failures.WithLabelValues(provider, labelValue(string(e.Reason))).Inc()
		}
	case keychain.EventDigest:
		outcome := "resolved"
		if e.Reason != "" {
			outcome = "failed"
			c.digestFailures.WithLabelValues(provider, labelValue(string(e.Reason))).Inc()
		} else if e.Cached {
			outcome = "local"
		}
		c.digests.WithLabelValues(outcome, strconv.FormatBool(e.Mirror)).Observe(e.Duration.Seconds())
	case keychain.EventRequest:
		mirror := strconv.FormatBool(e.Mirror)
		c.requests.WithLabelValues(code(e.Status), mirror).Observe(e.Duration.Seconds())
		if e.Reason != "" {
			c.requestFailures.WithLabelValues(labelValue(string(e.Reason)), mirror).Inc()
		}
	case keychain.EventTurn:
		outcome := "sent"
		if e.Reason != "" {
			outcome = "failed"
		}
		c.waits.WithLabelValues(outcome, strconv.FormatBool(e.Mirror)).Observe(e.Duration.Seconds())
	case keychain.EventMirror:
		c.observeMirror(e)
	}
}

func (c *Collector) observeMirror(e keychain.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := mirror{lastAsked: time.Now()}
	if aboutImage := e.Reason == keychain.NotFound || e.Reason == keychain.InvalidImage; e.Reason != "" && !aboutImage {
		m.failures = c.mirrors[e.Host].failures + 1
	}
	c.mirrors[e.Host] = m
}

// code returns one of a few labels for an HTTP status, which a tenant's registry can choose.
func code(status int) string {
	switch status {
	case 0:
		return "none"
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusTooManyRequests:
		return strconv.Itoa(status)
	}
	return strconv.Itoa(min(max(status/100, 1), 5)) + "xx"
}

// labelValue replaces invalid UTF-8, on which the Prometheus client would panic.
func labelValue(s string) string { return strings.ToValidUTF8(s, "?") }

// Watch makes ctxchain_degraded report the Status of chain, which is read at each
// scrape. Until Watch is called, that metric is absent.
func (c *Collector) Watch(chain *keychain.Chain) { c.chain.Store(chain) }

// Describe implements prometheus.Collector.
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	c.vectors.Describe(out)
	out <- c.degraded
	out <- c.mirrorFailing
}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	c.vectors.Collect(out)
	gauge := func(desc *prometheus.Desc, label string, isSet bool) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, map[bool]float64{true: 1}[isSet], label)
	}
	c.mu.Lock()
	maps.DeleteFunc(c.mirrors, func(_ string, m mirror) bool { return time.Since(m.lastAsked) > mirrorLife })
	mirrors := maps.Clone(c.mirrors)
	c.mu.Unlock()
	for host, m := range mirrors {
		gauge(c.mirrorFailing, labelValue(host), m.failures >= failuresInARow)
	}
	degraded := map[string]bool{}
	if chain := c.chain.Load(); chain != nil {
		for _, row := range chain.Status().Rows {
			provider := labelValue(row.Provider)
			degraded[provider] = degraded[provider] || row.State == keychain.StateDegraded
		}
	}
	for provider, is := range degraded {
		gauge(c.degraded, provider, is)
	}
}

// Controller pins the images of the Deployments that have the label
// ctxchain.example/pin=true, with each Deployment's own pull secrets.
//
// It reports failures as Events, tries again as soon as a Secret or a
// ServiceAccount changes, and serves /metrics and, on loopback, /status. rbac.yaml
// has all that it needs. With -hosts-dir it goes through the mirrors that a mounted
// ConfigMap names, and takes up changes to it without a restart.
package main

import (
	"context"
	"flag"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"strings"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/prom"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/providers/cluster/clientgo"
	"github.com/ctxchain/ctxchain/resolve"
)

const pinLabel = "ctxchain.example/pin"

type settings struct {
	metricsAddress string
	isolate        bool
	plainHTTP      []string
	hostsDir       string
	transport      http.RoundTripper // for tests; nil is the real network
}

func main() {
	var s settings
	flag.StringVar(&s.metricsAddress, "metrics-address", ":8080", "where to serve /metrics and /status")
	flag.BoolVar(&s.isolate, "isolate-workloads", false, "keep the controller's own registry access from Deployments")
	plainHTTP := flag.String("plain-http", "", "registries that may be reached without TLS, with commas between them")
	flag.StringVar(&s.hostsDir, "hosts-dir", "", "a mounted ConfigMap with any of containerd/, certs.d/, registries.conf, registries.yaml and daemon.json")
	flag.Parse()
	s.plainHTTP = strings.Split(*plainHTTP, ",")

	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	if err := run(ctrl.SetupSignalHandler(), ctrl.GetConfigOrDie(), s); err != nil {
		slog.Error("controller stopped", "error", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, config *rest.Config, s settings) error {
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Metrics: metricsserver.Options{BindAddress: s.metricsAddress},
		Cache: cache.Options{ByObject: map[client.Object]cache.ByObject{
			&appsv1.Deployment{}: {Label: labels.SelectorFromSet(labels.Set{pinLabel: "true"})},
		}, DefaultTransform: dropSecretCopies},
	})
	if err != nil {
		return err
	}

	collector := prom.New()
	chain := keychain.New(
		keychain.Options{IsolateWorkloads: s.isolate, Observe: collector.Observe, Logger: slog.Default()},
		providers.Default(providers.Options{
			Cluster:   clientgo.FromControllerRuntime(manager.GetAPIReader()), // uncached, so no secret stays in memory
			Transport: s.transport, MetadataTransport: s.transport,
		})...)
	defer chain.Close()
	collector.Watch(chain)
	metrics.Registry.MustRegister(collector)
	if err := manager.AddMetricsServerExtraHandler("/status", loopbackOnly(chain.StatusHandler())); err != nil {
		return err
	}

	resolvers, err := newReloader(s.hostsDir, chain, resolve.Options{Transport: s.transport, PlainHTTP: s.plainHTTP}, slog.Default())
	if err != nil {
		return err
	}
	if err := manager.Add(resolvers); err != nil {
		return err
	}

	waker := newWaker(manager.GetClient(), chain)
	resolvers.changed = waker.wakeAll
	err = ctrl.NewControllerManagedBy(manager).
		For(&appsv1.Deployment{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesMetadata(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(waker.objectChanged)).
		WatchesMetadata(&corev1.ServiceAccount{}, handler.EnqueueRequestsFromMapFunc(waker.objectChanged)).
		WatchesRawSource(waker.source()).
		WithOptions(controller.Options{MaxConcurrentReconciles: 8}). // so that one slow registry holds up no other
		Complete(&pinner{
			client:   manager.GetClient(),
			events:   manager.GetEventRecorder("ctxchain"),
			resolver: resolvers.current.Load,
		})
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}

// loopbackOnly keeps a page from the tenants' pods, which can reach this port too. kubectl port-forward still gets it.
func loopbackOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if client, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !client.Addr().IsLoopback() {
			http.Error(w, "this page is served on loopback only; use kubectl port-forward", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

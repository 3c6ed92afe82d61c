package selfcheck

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/keychain/prom"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/cluster/clientgo"
	"github.com/ctxchain/ctxchain/providers/k8schain"
	"github.com/ctxchain/ctxchain/providers/kubeletplugin"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// The documentation's code. run_test.go runs it, except where it names a node's own files.

func cliOfTheReadme(ctx context.Context) error {
	chain := keychain.New(keychain.Options{}, providers.Default(providers.Options{})...)
	defer chain.Close()

	image, err := resolve.New(chain, resolve.Options{}).Digest(ctx, "nginx:1.27")
	if err != nil {
		return err // the cause, each source that was tried, and a hint
	}
	fmt.Println(image) // index.docker.io/library/nginx@sha256:...
	return nil
}

func controllerOfTheReadme(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) {
	sources := providers.Default(providers.Options{Cluster: clientgo.New(client)})
	chain := keychain.New(keychain.Options{}, sources...)
	defer chain.Close()
	resolver := resolve.New(chain, resolve.Options{})

	// In each reconcile:
	workload := clientgo.Workload(pod.Namespace, &pod.Spec)
	for _, result := range resolver.For(workload).DigestAll(ctx, clientgo.Images(&pod.Spec)) {
		fmt.Println(result.Image, keychain.ReasonOf(result.Err), keychain.Transient(result.Err))
	}
}

func throughTransport(ctx context.Context, resolver *resolve.Resolver, ref name.Reference, img v1.Image, src, dst string) (pushed, copied, allowed error) {
	pushed = remote.Write(ref, img, remote.WithContext(ctx), remote.WithTransport(resolver.Transport()))
	copied = crane.Copy(src, dst, crane.WithTransport(resolver.Transport()), crane.WithAuth(authn.Anonymous))
	allowed = remote.CheckPushPermission(ref, authn.NewMultiKeychain(), resolver.Transport())
	return pushed, copied, allowed
}

var _ = func(chain *keychain.Chain) error {
	cfg, err := hosts.Load(hosts.Options{Containerd: []string{"/etc/containerd/certs.d"}})
	if err != nil {
		return err // it names the file, and the line or key
	}
	resolver := resolve.New(chain, resolve.Options{Hosts: cfg})
	_ = resolver
	return nil
}

func hostsInCode() (*hosts.Config, error) {
	cfg, err := hosts.New(
		hosts.Registry{Name: "docker.io", Mirrors: []hosts.Mirror{{URL: "https://mirror.corp.example"}}},
		hosts.Registry{Name: "111122223333.dkr.ecr.us-west-2.amazonaws.com", Location: "111122223333.dkr.ecr.cn-north-1.amazonaws.com.cn"},
		hosts.Registry{Name: "registry.corp.example", AllowPrivateRedirect: true},
	)
	return cfg, err
}

func observed(sources []keychain.Provider, workload keychain.Workload, err error) (conditions []metav1.Condition) {
	collector := prom.New()
	chain := keychain.New(keychain.Options{Observe: collector.Observe, Logger: slog.Default()}, sources...)
	collector.Watch(chain)
	prometheus.MustRegister(collector)
	http.Handle("/status", chain.StatusHandler())

	meta.SetStatusCondition(&conditions, clientgo.ErrorCondition("ImagesPinned", err))
	meta.SetStatusCondition(&conditions, clientgo.StatusCondition("RegistryCredentials", chain.For(workload).Status()))
	return conditions
}

func withWorkloadIdentity(cached cluster.Reader, client kubernetes.Interface) *keychain.Chain {
	both := struct {
		cluster.Reader
		cluster.TokenRequester
	}{cached, clientgo.New(client)}
	sources := providers.Default(providers.Options{Cluster: both, WorkloadIdentity: true})
	chain := keychain.New(keychain.Options{IsolateWorkloads: true}, sources...)
	return chain
}

func fromTheDropIn(ctx context.Context, kc authn.Keychain) (resolve.Image, bool, error) {
	degraded := k8schain.Shared().Status().Degraded()
	image, err := resolve.New(k8schain.ChainOf(kc), resolve.Options{}).Digest(ctx, "registry.example/app:v1")
	return image, degraded, err
}

var _ = func(reader cluster.Reader) (*keychain.Chain, error) {
	plugins, err := kubeletplugin.Load(kubeletplugin.Options{Config: "/etc/kubernetes/credential-providers", BinDir: "/opt/credential-providers"})
	if err != nil {
		return nil, err
	}
	own, err := providers.Select(providers.Options{Cluster: reader}, "pullsecrets", "dockerconfig")
	if err != nil {
		return nil, err
	}
	chain := keychain.New(keychain.Options{}, append(own, plugins...)...)
	return chain, nil
}

func onTheHarness(t *testing.T) (*resolve.Resolver, string) {
	network := keychaintest.NewNetwork()
	t.Cleanup(network.Close)
	aws := network.EKS(keychaintest.EKSOptions{})
	digest := aws.Registry("111122223333.dkr.ecr.us-west-2.amazonaws.com").Push("app:v1")
	aws.STS.SetFault(keychaintest.Fault{Status: 503, Times: 1})

	transport := network.Transport()
	chain := keychain.New(keychain.Options{}, providers.Default(providers.Options{Transport: transport, MetadataTransport: transport})...)
	t.Cleanup(func() { _ = chain.Close() })
	resolver := resolve.New(chain, resolve.Options{Transport: transport})
	return resolver, digest
}

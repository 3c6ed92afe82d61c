package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

const namespace = "default"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls until get's text has all the parts.
func eventually(t *testing.T, get func() string, parts ...string) {
	t.Helper()
	end := time.Now().Add(2 * time.Minute)
	for _, part := range parts {
		for text := get(); !strings.Contains(text, part); text = get() {
			if time.Now().After(end) {
				t.Fatalf("want %q in:\n%s", part, text)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
}

// startCluster returns an administrator's client, and the configuration of the ServiceAccount in rbac.yaml.
func startCluster(t *testing.T) (client.Client, *rest.Config) {
	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		t.Skip("set KUBEBUILDER_ASSETS to a directory with kube-apiserver and etcd, as .ci/run does")
	}
	ctrl.SetLogger(logr.Discard())
	env := &envtest.Environment{ControlPlaneStartTimeout: 2 * time.Minute, UseExistingCluster: new(false)}
	env.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	config, err := env.Start()
	check(t, err)
	t.Cleanup(func() { check(t, env.Stop()) })
	admin, err := client.New(config, client.Options{})
	check(t, err)

	rbac, err := os.Open("rbac.yaml")
	check(t, err)
	defer rbac.Close()
	for decoder := yaml.NewYAMLToJSONDecoder(rbac); ; {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			break
		}
		check(t, admin.Create(t.Context(), &object))
	}
	limited := rest.CopyConfig(config)
	limited.Impersonate.UserName = "system:serviceaccount:ctxchain:pinner"
	return admin, limited
}

func TestController(t *testing.T) {
	admin, config := startCluster(t)
	network := keychaintest.NewNetwork()
	defer network.Close()
	private := network.Registry("registry.example", keychaintest.RegistryOptions{})
	private.AddUser("ci", "hunter2", keychaintest.CanPull)
	private.Allow(keychaintest.Everyone, "public/*", keychaintest.CanPull)
	google := network.GKE()

	volume := newVolume(t, nil)

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	check(t, listener.Close())
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() {
		stopped <- run(ctx, config, settings{metricsAddress: listener.Addr().String(), hostsDir: volume.dir, transport: network.Transport()})
	}()
	defer func() {
		stop()
		check(t, <-stopped)
	}()

	deploy := func(name, pin, image string, secrets ...corev1.LocalObjectReference) func() *appsv1.Deployment {
		labels := map[string]string{"app": name}
		d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{pinLabel: pin}}}
		d.Spec.Selector, d.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: labels}, labels
		d.Spec.Template.Spec = corev1.PodSpec{ImagePullSecrets: secrets, Containers: []corev1.Container{{Name: "app", Image: image}}}
		check(t, admin.Create(ctx, d))
		return func() *appsv1.Deployment {
			check(t, admin.Get(ctx, client.ObjectKeyFromObject(d), d))
			return d
		}
	}
	imageOf := func(get func() *appsv1.Deployment) func() string {
		return func() string { return get().Spec.Template.Spec.Containers[0].Image }
	}
	eventsOf := func(name string) func() string {
		return func() (text string) {
			var list eventsv1.EventList
			check(t, admin.List(ctx, &list))
			for _, e := range list.Items {
				if e.Regarding.Name == name {
					text += fmt.Sprintf("%s repeated=%t %s\n", e.Reason, e.Series != nil, e.Note)
				}
			}
			return text
		}
	}
	page := func(path string) func() string {
		return func() string {
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+listener.Addr().String()+path, nil)
			resp, err := http.DefaultClient.Do(req)
			if err != nil {
				return err.Error()
			}
			defer resp.Body.Close()
			body, _ := io.ReadAll(resp.Body)
			return string(body)
		}
	}

	publicDigest, privateDigest := private.Push("public/app:v1"), private.Push("team/app:v1")
	unlabelled := deploy("unlabelled", "no", "registry.example/public/app:v1")
	lasting := deploy("lasting", "true", "registry.example/public/app:never-pushed")
	lastingVersion := lasting().ResourceVersion
	waiting := deploy("waiting", "true", "registry.example/team/app:v1", corev1.LocalObjectReference{Name: "regcred"})

	t.Run("an image is pinned", func(t *testing.T) {
		eventually(t, imageOf(deploy("plain", "true", "registry.example/public/app:v1")), "registry.example/public/app:v1@"+publicDigest)
	})
	// The test would give up before lastingRetry, so only a watch can bring these about.
	t.Run("a missing secret is named, and creating it pins the image", func(t *testing.T) {
		eventually(t, eventsOf("waiting"), "Unauthorized", "secret default/regcred not found")
		began := time.Now()
		check(t, admin.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "regcred"}, Type: corev1.SecretTypeDockerConfigJson,
			StringData: map[string]string{corev1.DockerConfigJsonKey: `{"auths": {"registry.example": {"username": "ci", "password": "hunter2"}}}`},
		}))
		eventually(t, imageOf(waiting), privateDigest)
		t.Logf("pinned %v after the secret's creation", time.Since(began).Round(time.Millisecond))
	})
	t.Run("adding the secret to the ServiceAccount pins the image", func(t *testing.T) {
		bare := deploy("bare", "true", "registry.example/team/app:v1")
		eventually(t, eventsOf("bare"), "Unauthorized")
		check(t, admin.Create(ctx, &corev1.ServiceAccount{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "default"}, ImagePullSecrets: []corev1.LocalObjectReference{{Name: "regcred"}},
		}))
		eventually(t, imageOf(bare), privateDigest)
	})
	t.Run("a hung metadata server shows as degraded while others go on", func(t *testing.T) {
		digest := google.Registry("gcr.io").Push("project/app:v1")
		google.Metadata.SetFault(keychaintest.Fault{Hang: true})
		stuck := deploy("stuck", "true", "gcr.io/project/app:v1")
		eventually(t, page("/status"), `"degraded":true`, "ProviderTimeout")
		eventually(t, page("/metrics"), `ctxchain_degraded{provider="gcp"} 1`, `ctxchain_fetch_failures_total{provider="gcp",reason="ProviderTimeout"}`)
		eventually(t, eventsOf("stuck"), "ProviderTimeout", "gcp", "ask the operator")
		eventually(t, imageOf(deploy("other", "true", "registry.example/public/app:v1")), publicDigest)
		google.Metadata.Heal()
		eventually(t, imageOf(stuck), digest)
		eventually(t, page("/status"), `"degraded":false`)
		eventually(t, page("/metrics"), `ctxchain_digest_duration_seconds_count{mirror="false",outcome="resolved"}`, `code="404"`)
	})
	t.Run("a changed ConfigMap is taken up", func(t *testing.T) {
		digest := publicRegistry(network, "mirror.example").Push("app:v1")
		network.SetDNS("airgapped.example", keychaintest.NoSuchHost)
		airgapped := deploy("airgapped", "true", "airgapped.example/app:v1")
		eventually(t, eventsOf("airgapped"), "DNSFailure")
		volume.update(map[string]string{"containerd/airgapped.example/hosts.toml": `[host."https://mirror.example"]`})
		eventually(t, imageOf(airgapped), "airgapped.example/app:v1@"+digest)
	})
	t.Run("a lasting failure causes no update loop", func(t *testing.T) {
		eventually(t, eventsOf("lasting"), "NotFound repeated=true")
		if events := eventsOf("lasting")(); strings.Count(events, "\n") > 2 || lasting().ResourceVersion != lastingVersion {
			t.Errorf("version %s became %s, with these events:\n%s", lastingVersion, lasting().ResourceVersion, events)
		}
		if waiting().Generation != 2 || unlabelled().Generation != 1 {
			t.Errorf("generations: %d of a pinned Deployment and %d of an unlabelled one, want 2 and 1", waiting().Generation, unlabelled().Generation)
		}
	})
}

func TestStatusIsKeptFromOtherPods(t *testing.T) {
	for client, want := range map[string]int{"10.244.0.7:40000": http.StatusForbidden, "127.0.0.1:40000": http.StatusOK, "[::1]:40000": http.StatusOK} {
		req, page := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/status", nil), httptest.NewRecorder()
		req.RemoteAddr = client
		if loopbackOnly(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(page, req); page.Code != want {
			t.Errorf("%s gets %d, want %d", client, page.Code, want)
		}
	}
}

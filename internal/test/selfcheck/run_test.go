package selfcheck

import (
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/random"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/k8schain"
	"github.com/ctxchain/ctxchain/providers/static"
	"github.com/ctxchain/ctxchain/resolve"
)

// childVariable is set for a copy of the test binary whose default transport and roots are those of the fake network.
const childVariable = "SELFCHECK_CHILD"

func TestSnippetsWithDefaultSettings(t *testing.T) {
	if os.Getenv(childVariable) != "" {
		runWithDefaultSettings(t)
		return
	}
	n := rig.Network(t)
	hub, registry := n.Registry("index.docker.io", keychaintest.RegistryOptions{}), n.Registry("registry.example", keychaintest.RegistryOptions{})
	hub.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
	registry.AddUser("ci", "hunter2", keychaintest.CanPull)
	nginx, app := hub.Push("library/nginx:1.27"), registry.Push("app:v1")

	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childVariable+"="+app, "HTTPS_PROXY="+n.Proxy().URL(), "NO_PROXY=", "no_proxy=", "SSL_CERT_FILE="+n.WriteFile("ca.pem", n.CA()))
	out, err := child.CombinedOutput()
	rig.Contains(t, string(out), "PASS", "index.docker.io/library/nginx@"+nginx, "registry.example/app@"+app)
	rig.NoError(t, err)
}

func runWithDefaultSettings(t *testing.T) {
	rig.NoError(t, cliOfTheReadme(t.Context()))

	client := fake.NewClientset(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "regcred"}, Type: corev1.SecretTypeDockerConfigJson,
		Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(rig.Auths("registry.example", "ci:hunter2"))},
	})
	controllerOfTheReadme(t.Context(), client, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}, Spec: corev1.PodSpec{
		ImagePullSecrets: []corev1.LocalObjectReference{{Name: "regcred"}}, Containers: []corev1.Container{{Image: "registry.example/app:v1"}},
	}})

	kc, err := k8schain.New(t.Context(), client, k8schain.Options{Namespace: "shop", ImagePullSecrets: []string{"regcred"}})
	rig.NoError(t, err)
	image, degraded, err := fromTheDropIn(t.Context(), kc)
	rig.NoError(t, err)
	rig.Equal(t, "the digest", image.Digest, os.Getenv(childVariable))
	rig.Equal(t, "degraded", degraded, false)

	conditions := observed(nil, keychain.Workload{Namespace: "shop"}, nil) // it registers globally, so it runs only once in a process
	rig.Equal(t, "the conditions", []string{conditions[0].Reason, conditions[1].Reason}, []string{"Succeeded", "Healthy"})
}

func TestSnippetOfTheHarness(t *testing.T) {
	resolver, digest := onTheHarness(t)
	rig.Resolves(t, resolver, "111122223333.dkr.ecr.us-west-2.amazonaws.com/app:v1", digest)
}

func TestSnippetOfTheTransport(t *testing.T) {
	n := rig.Network(t)
	n.Registry("registry.example", keychaintest.RegistryOptions{}).AddUser("ci", "hunter2", keychaintest.CanPull|keychaintest.CanPush)
	login, err := static.New(map[string]authn.AuthConfig{"registry.example": {Username: "ci", Password: "hunter2"}})
	rig.NoError(t, err)
	_, resolver := rig.Start(t, n, keychain.Options{}, login)
	img, err := random.Image(1024, 1)
	rig.NoError(t, err)
	ref := rig.Repo("registry.example/app").Tag("v1")
	rig.NoError(t, errors.Join(throughTransport(t.Context(), resolver, ref, img, ref.String(), "registry.example/copy:v1")))
	digest, _ := img.Digest()
	rig.Resolves(t, resolver, "registry.example/copy:v1", digest.String())
}

func TestSnippetOfHostsInCode(t *testing.T) {
	n := rig.Network(t)
	mirror := n.Registry("mirror.corp.example", keychaintest.RegistryOptions{})
	mirror.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
	config, err := hostsInCode()
	rig.NoError(t, err)
	_, resolver := rig.Start(t, n, keychain.Options{})
	rig.Resolves(t, resolver.With(resolve.View{Hosts: config}), "nginx:1", mirror.Push("library/nginx:1"))
}

func TestSnippetsForTenants(t *testing.T) {
	rig.Network(t)
	var api keychaintest.Cluster
	api.SetPullSecret("shared", "shop-pull", "registry.example", "ci", "hunter2")
	shop := keychain.Workload{Namespace: "shop", PullSecrets: []string{"shared/shop-pull"}}

	granting := withGrants(&api, map[string][]string{"shop": {"registry.example"}})
	defer granting.Close()
	logins, _ := rig.Logins(t, granting.For(shop), "registry.example/app")
	rig.Equal(t, "the logins", logins, []string{"ci:hunter2"})
	_, err := rig.Logins(t, granting.For(shop), "other.example/app")
	rig.Error(t, err, keychain.Blocked)

	isolating := withWorkloadIdentity(&api, fake.NewClientset())
	defer isolating.Close()
	_, err = rig.Logins(t, isolating.For(shop), "111122223333.dkr.ecr.us-west-2.amazonaws.com/app")
	rig.Error(t, err, keychain.Unauthorized, "ecr-workload: empty", "ecr: not asked")
}

func TestSnippetOfALenientDropIn(t *testing.T) {
	leniently(rig.Chain(t, keychain.Options{}, keychain.Adapt("broken", nil)), func() {
		kc, _ := k8schain.NewNoClient(t.Context())
		auth, err := kc.Resolve(rig.Repo("registry.example/app"))
		rig.NoError(t, err)
		rig.Equal(t, "anonymous", auth == authn.Anonymous, true)
	})
}

package selfcheck

import (
	"context"
	"slices"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/cluster/clientgo"
	"github.com/ctxchain/ctxchain/providers/k8schain"
	"github.com/ctxchain/ctxchain/providers/pullsecrets"
	"github.com/ctxchain/ctxchain/resolve"
)

// These are the worked examples of the documentation.

// pinRevision pins a pod's images in place. skip is the ConfigMap's list as it is now.
func pinRevision(ctx context.Context, resolver *resolve.Resolver, skip []string, namespace string, pod *corev1.PodSpec) (_ metav1.Condition, retry bool) {
	view := resolver.For(clientgo.Workload(namespace, pod)).With(resolve.View{
		Skip: func(registry string) bool { return slices.Contains(skip, registry) },
	})
	for i, container := range pod.Containers {
		image, err := view.Digest(ctx, container.Image)
		if err != nil {
			return clientgo.ErrorCondition("ContainerHealthy", err), keychain.Transient(err)
		}
		pod.Containers[i].Image = image.String()
	}
	return clientgo.ErrorCondition("ContainerHealthy", nil), false
}

func builderChain(reader cluster.Reader, usual providers.Options) *keychain.Chain {
	secrets := pullsecrets.Options{Cluster: reader, BasicAuth: true}
	return keychain.New(keychain.Options{}, slices.Concat(
		[]keychain.Provider{pullsecrets.New(secrets)},
		providers.Default(usual), // with no Cluster, it reads no secrets itself
		[]keychain.Provider{pullsecrets.NewOperator(secrets, "builds", "base-images")},
	)...)
}

// entrypoint returns the command of a step's image.
func entrypoint(ctx context.Context, resolver *resolve.Resolver, namespace, account string, ref name.Reference, platform v1.Platform) ([]string, error) {
	view := resolver.For(keychain.Workload{Namespace: namespace, ServiceAccount: account, UseMountSecrets: true})
	image, err := remote.Image(ref, remote.WithContext(ctx), remote.WithTransport(view.PullTransport()), remote.WithPlatform(platform))
	if err != nil {
		return nil, err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	return config.Config.Entrypoint, nil
}

func withGrants(reader cluster.Reader, registriesOf map[string][]string) *keychain.Chain {
	secrets := pullsecrets.New(pullsecrets.Options{
		Cluster: reader,
		Grants: pullsecrets.GrantFunc(func(w keychain.Workload, namespace, name string) bool {
			return namespace == "shared" && name == w.Namespace+"-pull"
		}),
	})
	chain := keychain.New(keychain.Options{
		Allow: func(w keychain.Workload, registry string) bool {
			return w.IsZero() || slices.Contains(registriesOf[w.Namespace], registry)
		},
	}, secrets)
	return chain
}

func leniently(chain *keychain.Chain, use func()) {
	restore := k8schain.Configure(k8schain.Settings{Chain: chain, Lenient: true})
	defer restore()
	use()
}

func TestKnativeLikeResolver(t *testing.T) {
	network := rig.Network(t)
	registry := network.Registry("registry.example", keychaintest.RegistryOptions{})
	registry.AddUser("ci", "hunter2", keychaintest.CanPull)
	digest := registry.PushIndex("team/app:v1", "linux/amd64", "linux/arm64")

	var api keychaintest.Cluster
	api.SetPullSecret("shop", "regcred", "registry.example", "ci", "hunter2")
	api.SetFault(keychaintest.Fault{Status: 403, Path: "/secrets/"}) // a missing RBAC rule

	_, resolver := rig.Start(t, network, keychain.Options{}, pullsecrets.New(pullsecrets.Options{Cluster: &api}))
	pod := &corev1.PodSpec{
		ImagePullSecrets: []corev1.LocalObjectReference{{Name: "regcred"}},
		Containers:       []corev1.Container{{Image: "node.example/sidecar"}, {Image: "registry.example/team/app:v1"}},
	}
	condition, retry := pinRevision(t.Context(), resolver, []string{"node.example"}, "shop", pod)
	rig.Equal(t, "the reason", condition.Reason, "InvalidConfig")
	rig.Equal(t, "retry", retry, false)
	api.Heal()
	condition, _ = pinRevision(t.Context(), resolver, []string{"node.example"}, "shop", pod)
	rig.Equal(t, "the reason", condition.Reason, "Succeeded")
	rig.Equal(t, "the images", clientgo.Images(pod), []string{"node.example/sidecar", "registry.example/team/app@" + digest})
}

func TestTektonLikeBuilder(t *testing.T) {
	network := rig.Network(t)
	registry := network.Registry("registry.example", keychaintest.RegistryOptions{})
	for user, repository := range map[string]string{"team": "team/step", "operator": "base/step"} {
		registry.AddUser(user, user+"-password", 0)
		registry.Allow(user, repository, keychaintest.CanPull)
		registry.PushIndex(repository+":v1", "linux/arm64")
	}
	var api keychaintest.Cluster
	api.SetPullSecret("builds", "base-images", "registry.example", "operator", "operator-password")
	api.SetServiceAccount(cluster.ServiceAccount{Namespace: "shop", Name: "builder", MountSecrets: []string{"push"}})
	api.SetSecret("shop", "push", cluster.Secret{
		Type: "kubernetes.io/basic-auth", Annotations: map[string]string{"tekton.dev/docker-0": "https://registry.example"},
		Data: map[string][]byte{"username": []byte("team"), "password": []byte("team-password")},
	})
	chain := builderChain(&api, providers.Options{Transport: network.Transport(), MetadataTransport: network.Transport()})
	defer chain.Close()
	resolver := resolve.New(chain, resolve.Options{Transport: network.Transport()})

	for step, want := range map[[2]string]keychain.Reason{{"shop", "team"}: "", {"shop", "base"}: "", {"other", "base"}: "", {"other", "team"}: keychain.Unauthorized} {
		_, err := entrypoint(t.Context(), resolver, step[0], "builder", rig.Repo("registry.example/"+step[1]+"/step").Tag("v1"), v1.Platform{OS: "linux", Architecture: "arm64"})
		if keychain.ReasonOf(err) != want || (err == nil) != (want == "") {
			t.Errorf("%v: the error is %v, want the reason %q", step, err, want)
		}
	}
}

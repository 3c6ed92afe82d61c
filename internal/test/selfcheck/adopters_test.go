package selfcheck

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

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

// resolveRevision returns a digest for each image, those of init containers first. It is empty
// for an image that is skipped. skip is the ConfigMap's list as it is now.
func resolveRevision(ctx context.Context, resolver *resolve.Resolver, skip []string, namespace string, pod *corev1.PodSpec) ([]string, error) {
	view := resolver.For(clientgo.Workload(namespace, pod)).With(resolve.View{
		Skip:      func(registry string) bool { return slices.Contains(skip, registry) },
		PlainHTTP: []string{"*.svc.cluster.local", "*.svc"},
	})
	var digests []string
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		switch image, err := view.Digest(ctx, container.Image); {
		case err != nil:
			return nil, err
		case image.Digest == "":
			digests = append(digests, "")
		default:
			digests = append(digests, image.String())
		}
	}
	return digests, nil
}

// pollingResolver sends no more requests a second than it is given.
func pollingResolver(chain *keychain.Chain, opts resolve.Options, perSecond rate.Limit) *resolve.Resolver {
	limiter := rate.NewLimiter(perSecond, 1)
	opts.Wrap = func(next http.RoundTripper) http.RoundTripper { return limited{next, limiter} }
	return resolve.New(chain, opts)
}

type limited struct {
	next    http.RoundTripper
	limiter *rate.Limiter
}

func (l limited) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := l.limiter.Wait(req.Context()); err != nil {
		return nil, err
	}
	return l.next.RoundTrip(req)
}

// newest returns the matching tag whose image was created last. tls is the data of the object's Secret.
func newest(ctx context.Context, resolver *resolve.Resolver, w keychain.Workload, tls map[string][]byte, repo name.Repository, match *regexp.Regexp) (string, error) {
	view := resolver.For(w).With(resolve.View{
		Connection: &resolve.Connection{CA: tls["ca.crt"], Certificate: tls["tls.crt"], Key: tls["tls.key"]},
	})
	tags, err := view.Tags(ctx, repo.Name())
	if err != nil {
		return "", err
	}
	best, created := "", time.Time{}
	for _, tag := range slices.DeleteFunc(tags, func(tag string) bool { return !match.MatchString(tag) }) {
		image, err := remote.Image(repo.Tag(tag), remote.WithContext(ctx), remote.WithTransport(view.PullTransport()))
		if err != nil {
			return "", err
		}
		config, err := image.ConfigFile()
		if err != nil {
			return "", err
		}
		if best == "" || config.Created.After(created) {
			best, created = tag, config.Created.Time
		}
	}
	return best, nil
}

func builderChain(reader cluster.Reader, usual providers.Options) *keychain.Chain {
	secrets := pullsecrets.Options{Cluster: reader, BasicAuth: true, MountSecretsFirst: true}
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
	const service = "registry.builds.svc.cluster.local:5000"
	inCluster := network.Registry(service, keychaintest.RegistryOptions{PlainHTTP: true})
	inCluster.Allow(keychaintest.Everyone, "setup", keychaintest.CanPull)
	setup := inCluster.Push("setup:v1")

	var api keychaintest.Cluster
	api.SetPullSecret("shop", "regcred", "registry.example", "ci", "hunter2")
	api.SetFault(keychaintest.Fault{Status: 403, Path: "/secrets/"}) // a missing RBAC rule

	_, resolver := rig.Start(t, network, keychain.Options{}, pullsecrets.New(pullsecrets.Options{Cluster: &api}))
	pod := &corev1.PodSpec{
		ImagePullSecrets: []corev1.LocalObjectReference{{Name: "regcred"}},
		InitContainers:   []corev1.Container{{Image: service + "/setup:v1"}},
		Containers:       []corev1.Container{{Image: "node.example/sidecar"}, {Image: "registry.example/team/app:v1"}},
	}
	_, err := resolveRevision(t.Context(), resolver, []string{"node.example"}, "shop", pod)
	rig.Equal(t, "the reason", clientgo.ErrorCondition("ContainerHealthy", err).Reason, "InvalidConfig")
	rig.Equal(t, "retry", keychain.Transient(err), false)
	api.Heal()
	digests, err := resolveRevision(t.Context(), resolver, []string{"node.example"}, "shop", pod)
	rig.NoError(t, err)
	rig.Equal(t, "the digests", digests, []string{service + "/setup@" + setup, "", "registry.example/team/app@" + digest})
}

func TestPoller(t *testing.T) {
	network := rig.Network(t)
	registry := network.Registry("registry.example", keychaintest.RegistryOptions{})
	registry.AddUser("ci", "hunter2", keychaintest.CanPull|keychaintest.CanPush)
	repo := rig.Repo("registry.example/team/app")
	for tag, year := range map[string]int{"v1": 2021, "v2": 2023, "v3": 2022, "nightly": 2024} {
		image, err := mutate.CreatedAt(empty.Image, v1.Time{Time: time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)})
		rig.NoError(t, err)
		rig.NoError(t, remote.Write(repo.Tag(tag), image, remote.WithTransport(network.Transport()), remote.WithAuth(&authn.Basic{Username: "ci", Password: "hunter2"})))
	}
	var api keychaintest.Cluster
	api.SetPullSecret("shop", "regcred", "registry.example", "ci", "hunter2")
	chain := rig.Chain(t, keychain.Options{IsolateWorkloads: true}, pullsecrets.New(pullsecrets.Options{Cluster: &api}))
	certificate, key := network.ClientCertificate("shop")
	poll := func(ctx context.Context, perSecond rate.Limit) (string, error) {
		resolver := pollingResolver(chain, resolve.Options{Transport: &http.Transport{DialContext: network.Transport().DialContext}}, perSecond)
		workload := keychain.Workload{Namespace: "shop", PullSecrets: []string{"regcred"}}
		return newest(ctx, resolver, workload, map[string][]byte{"ca.crt": network.CA(), "tls.crt": certificate, "tls.key": key}, repo, regexp.MustCompile(`^v\d`))
	}
	tag, err := poll(t.Context(), 1000)
	rig.NoError(t, err)
	rig.Equal(t, "the newest tag", tag, "v2")

	before := registry.Count()
	_, err = poll(rig.Within(t, 300*time.Millisecond), rate.Every(time.Hour))
	if sent := registry.Count() - before; err == nil || sent > 1 {
		t.Errorf("at one request an hour it sent %d, and the error is %v", sent, err)
	}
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

//go:build !disable_pullsecrets && !disable_dockerconfig && !disable_aws

package k8schain_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	k8stesting "k8s.io/client-go/testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/k8schain"
	"github.com/ctxchain/ctxchain/resolve"
)

// pullSecret logs in as a user of its own name.
func pullSecret(namespace, name string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Type: corev1.SecretTypeDockerConfigJson,
		Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(rig.Auths("reg.example", name+":p"))},
	}
}

func userOf(ctx context.Context, kc authn.Keychain, repo string) (string, error) {
	auth, err := authn.Resolve(ctx, kc, rig.Repo(repo))
	if err != nil {
		return "", err
	}
	config, err := authn.Authorization(ctx, auth)
	if err != nil {
		return "", err
	}
	return config.Username, nil
}

func TestOptions(t *testing.T) {
	rig.Network(t)
	client := fake.NewClientset(pullSecret("default", "explicit"), pullSecret("default", "account"), pullSecret("default", "mounted"), pullSecret("b", "other"),
		&corev1.ServiceAccount{
			ObjectMeta:       metav1.ObjectMeta{Namespace: "default", Name: "default"},
			ImagePullSecrets: []corev1.LocalObjectReference{{Name: "account"}}, Secrets: []corev1.ObjectReference{{Name: "mounted"}},
		})
	for _, tt := range []struct {
		opt  k8schain.Options
		want string
	}{
		{k8schain.Options{}, "account"},
		{k8schain.Options{ImagePullSecrets: []string{"", "missing", "explicit"}}, "explicit"},
		{k8schain.Options{ServiceAccountName: k8schain.NoServiceAccount, UseMountSecrets: true}, ""},
		{k8schain.Options{ServiceAccountName: "missing"}, ""},
		{k8schain.Options{ImagePullSecrets: []string{"explicit"}, IgnorePullSecrets: true, UseMountSecrets: true}, "mounted"},
		{k8schain.Options{Namespace: "b", ImagePullSecrets: []string{"explicit", "other"}}, "other"},
	} {
		kc, err := k8schain.New(t.Context(), client, tt.opt)
		rig.NoError(t, err)
		reads := len(client.Actions())
		user, err := userOf(t.Context(), kc, "reg.example/options")
		rig.NoError(t, err)
		rig.Equal(t, fmt.Sprintf("user for %+v", tt.opt), user, tt.want)
		rig.Equal(t, "reads after New", len(client.Actions()), reads)
	}
}

func TestAPIErrorsAreReturned(t *testing.T) {
	for _, resource := range []string{"secrets", "serviceaccounts"} {
		client := fake.NewClientset()
		client.PrependReactor("get", resource, func(k8stesting.Action) (bool, runtime.Object, error) {
			return true, nil, apierrors.NewForbidden(corev1.Resource(resource), "x", nil)
		})
		_, err := k8schain.New(t.Context(), client, k8schain.Options{ImagePullSecrets: []string{"x"}})
		rig.Equal(t, resource+" forbidden", apierrors.IsForbidden(err), true)
	}
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	_, err := k8schain.NewInCluster(t.Context(), k8schain.Options{})
	rig.Equal(t, "outside a cluster", errors.Is(err, rest.ErrNotInCluster), true)
}

func TestWithRemoteAndResolve(t *testing.T) {
	n := rig.Network(t)
	registry := n.Registry("reg.example", keychaintest.RegistryOptions{})
	registry.AddUser("good", "p", keychaintest.CanPull)
	digest := registry.Push("app:v1")
	kc, err := k8schain.NewFromPullSecrets(t.Context(), []corev1.Secret{*pullSecret("", "good")})
	rig.NoError(t, err)
	got, err := remote.Head(name.MustParseReference("reg.example/app:v1"), remote.WithAuthFromKeychain(kc), remote.WithTransport(n.Transport()))
	rig.NoError(t, err)
	rig.Equal(t, "digest", got.Digest.String(), digest)

	resolverOf := func(kc authn.Keychain) *resolve.Resolver {
		return resolve.New(k8schain.ChainOf(kc), resolve.Options{Transport: n.Transport()})
	}
	rig.Resolves(t, resolverOf(authn.NewMultiKeychain(kc)), "reg.example/app:v1", digest)
	kc, err = k8schain.New(t.Context(), fake.NewClientset(pullSecret("default", "stale")), k8schain.Options{ImagePullSecrets: []string{"gone", "stale"}})
	rig.NoError(t, err)
	rig.Fails(t, resolverOf(kc), "reg.example/app:v1", keychain.Unauthorized, "secret default/stale: refused", "secret default/gone not found")
}

var regions atomic.Int32

func TestSharedChain(t *testing.T) {
	n := rig.Network(t)
	region := fmt.Sprintf("us-test-%d", regions.Add(1)) // the chain outlives the test
	aws := n.EKS(keychaintest.EKSOptions{Region: region})
	n.Setenv("AWS_ENDPOINT_URL_STS", aws.STS.URL())
	n.Setenv("AWS_ENDPOINT_URL_ECR", aws.ECR.URL())
	n.Setenv("AWS_MAX_ATTEMPTS", "1")
	lookUp := func(ctx context.Context) error {
		kc, err := k8schain.New(ctx, fake.NewClientset(), k8schain.Options{})
		rig.NoError(t, err)
		_, err = userOf(ctx, authn.NewMultiKeychain(kc, authn.DefaultKeychain), "111122223333.dkr.ecr."+region+".amazonaws.com/app")
		return err
	}

	aws.STS.SetFault(keychaintest.Fault{Hang: true})
	rig.Error(t, lookUp(rig.Within(t, 200*time.Millisecond)), keychain.ProviderTimeout)
	aws.ECR.SetFault(keychaintest.Fault{Status: 400, Body: `{"__type": "AccessDeniedException"}`})
	aws.STS.Heal()
	rig.Error(t, lookUp(t.Context()), keychain.ProviderDenied, "AccessDeniedException")
	rig.Equal(t, "degraded", k8schain.Shared().Status().Degraded(), true)

	aws.ECR.Heal()
	rig.NoError(t, k8schain.Shared().Close())
	rig.Eventually(t, func() error { return lookUp(t.Context()) })
	before := aws.ECR.Count()
	for range 20 {
		rig.NoError(t, lookUp(t.Context()))
	}
	rig.Equal(t, "tokens for 20 more keychains", aws.ECR.Count(), before)
}

func Example() {
	client := fake.NewClientset(pullSecret("team-a", "regcred"))

	kc, err := k8schain.New(context.Background(), client, k8schain.Options{Namespace: "team-a", ImagePullSecrets: []string{"regcred"}})
	if err != nil {
		return
	}
	auth, _ := kc.Resolve(name.MustParseReference("reg.example/app").Context())
	fmt.Println(auth)
	// Output: pullsecrets secret team-a/regcred
}

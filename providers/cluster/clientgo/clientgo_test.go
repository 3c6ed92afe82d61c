package clientgo_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	listersv1 "k8s.io/client-go/listers/core/v1"
	k8stesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/cluster/clientgo"
)

var (
	secret = &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "regcred"},
		Type:       corev1.SecretTypeDockerConfigJson, Data: map[string][]byte{"key": []byte(keychaintest.SecretMark)},
	}
	account = &corev1.ServiceAccount{
		ObjectMeta:       metav1.ObjectMeta{Namespace: "a", Name: "app", UID: "1", Annotations: map[string]string{"role": "one"}},
		ImagePullSecrets: []corev1.LocalObjectReference{{Name: "regcred"}, {}}, Secrets: []corev1.ObjectReference{{Name: "mounted"}},
	}
)

// These have the shapes of controller-runtime's client.Object, GetOption and Reader.
type (
	object interface {
		metav1.Object
		runtime.Object
	}
	getOption interface{ apply() }
	reader    struct{}
)

func (reader) Get(_ context.Context, key types.NamespacedName, into object, _ ...getOption) error {
	switch key.String() {
	case "a/regcred":
		secret.DeepCopyInto(into.(*corev1.Secret))
	case "a/app":
		account.DeepCopyInto(into.(*corev1.ServiceAccount))
	default:
		return apierrors.NewNotFound(corev1.Resource("any"), key.Name)
	}
	return nil
}

func TestReaders(t *testing.T) {
	index := func(o runtime.Object) cache.Indexer {
		indexer := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
		rig.NoError(t, indexer.Add(o))
		return indexer
	}
	for name, r := range map[string]cluster.Reader{
		"clientset":          clientgo.New(fake.NewClientset(secret, account)),
		"listers":            clientgo.FromListers(listersv1.NewSecretLister(index(secret)), listersv1.NewServiceAccountLister(index(account))),
		"controller-runtime": clientgo.FromControllerRuntime(reader{}),
	} {
		t.Run(name, func(t *testing.T) {
			s, err := r.Secret(t.Context(), "a", "regcred")
			rig.NoError(t, err)
			rig.Equal(t, "secret", s, cluster.Secret{Type: "kubernetes.io/dockerconfigjson", Data: secret.Data})
			rig.Equal(t, "printed", fmt.Sprintf("%#v", s), "secret of type kubernetes.io/dockerconfigjson")
			sa, err := r.ServiceAccount(t.Context(), "a", "app")
			rig.NoError(t, err)
			rig.Equal(t, "account", sa, cluster.ServiceAccount{
				Namespace: "a", Name: "app", UID: "1", Annotations: account.Annotations, PullSecrets: []string{"regcred"}, MountSecrets: []string{"mounted"},
			})
			_, noSecret := r.Secret(t.Context(), "b", "regcred")
			_, noAccount := r.ServiceAccount(t.Context(), "b", "app")
			rig.Equal(t, "not found elsewhere", errors.Is(noSecret, cluster.ErrNotFound) && errors.Is(noAccount, cluster.ErrNotFound), true)
		})
	}
}

func TestAPIErrors(t *testing.T) {
	get := func(answer error) error {
		clientset := fake.NewClientset()
		clientset.PrependReactor("*", "*", func(k8stesting.Action) (bool, runtime.Object, error) { return true, nil, answer })
		_, err := clientgo.New(clientset).Secret(t.Context(), "a", "regcred")
		rig.Equal(t, "wraps the API's error", errors.Is(err, answer), true)
		return err
	}
	rig.Equal(t, "forbidden", errors.Is(get(apierrors.NewForbidden(corev1.Resource("secrets"), "regcred", nil)), cluster.ErrForbidden), true)
	rig.Error(t, get(apierrors.NewUnauthorized("who?")), keychain.ProviderDenied, "401")
	rig.Error(t, get(apierrors.NewTimeoutError("slow", 0)), keychain.ProviderTimeout)
	rig.Error(t, get(apierrors.NewServiceUnavailable("etcd")), keychain.ProviderUnavailable, "503: etcd")
	rig.Equal(t, "RetryAfter", rig.Error(t, get(apierrors.NewTooManyRequests("busy", 7)), keychain.ProviderThrottled).RetryAfter, 7*time.Second)
}

func TestRequestToken(t *testing.T) {
	clientset := fake.NewClientset()
	clientset.PrependReactor("create", "serviceaccounts/token", func(action k8stesting.Action) (bool, runtime.Object, error) {
		request := action.(k8stesting.CreateAction).GetObject().(*authenticationv1.TokenRequest)
		request.Status.Token = fmt.Sprint(action.GetNamespace(), request.Spec.Audiences, request.UID)
		return true, request, nil
	})
	token, err := clientgo.New(clientset).RequestToken(t.Context(), cluster.ServiceAccount{Namespace: "a", Name: "app", UID: "1"}, "sts")
	rig.NoError(t, err)
	rig.Equal(t, "token", token.Value, "a[sts]1")
	rig.Equal(t, "printed", fmt.Sprintf("%+v", token), "[token]")
}

func TestFromSecrets(t *testing.T) {
	mine := *secret.DeepCopy()
	r, w := clientgo.FromSecrets(mine, mine, corev1.Secret{}, corev1.Secret{})
	rig.Equal(t, "workload", w, keychain.Workload{Namespace: "a", SkipServiceAccount: true, PullSecrets: []string{"regcred", "regcred-2", "unnamed", "unnamed-2"}})
	mine.Data["key"][0] = 'X'
	held, err := r.Secret(t.Context(), "a", "regcred-2")
	rig.NoError(t, err)
	rig.Equal(t, "its own copy", held.Data, secret.Data)
	_, err = r.Secret(t.Context(), "b", "regcred")
	rig.Equal(t, "not found elsewhere", errors.Is(err, cluster.ErrNotFound), true)
}

func TestConditions(t *testing.T) {
	row := func(provider, scope string, state keychain.State) keychain.Row {
		return keychain.Row{Provider: provider, Scope: scope, State: state, Reason: keychain.ProviderTimeout, Message: "hung", Since: time.Now()}
	}
	of := func(rows ...keychain.Row) metav1.Condition {
		return clientgo.StatusCondition("Ready", keychain.Status{Rows: rows})
	}
	degraded := of(row("gcp", "", keychain.StateDegraded), row("acr", "one", keychain.StateDegraded))
	rig.Equal(t, "with the same things wrong", of(row("acr", "two", keychain.StateDegraded), row("acr", "three", keychain.StateDegraded),
		row("ecr", "", keychain.StateUnusable), row("gcp", "", keychain.StateDegraded)), degraded)
	rig.Equal(t, "message", degraded.Message, "ProviderTimeout: acr: hung\nProviderTimeout: gcp: hung")

	for want, condition := range map[string]metav1.Condition{
		"False ProviderTimeout": degraded,
		"True Healthy":          of(row("ecr", "", keychain.StateUnusable)),
		"True Succeeded":        clientgo.ErrorCondition("Ready", nil),
		"False NotFound":        clientgo.ErrorCondition("Ready", fmt.Errorf("pinning: %w", &keychain.Error{Reason: keychain.NotFound, Message: strings.Repeat("é", 40000)})),
		"False Failed":          clientgo.ErrorCondition("Ready", &keychain.Error{Reason: "not camel-case"}),
	} {
		rig.Equal(t, "status and reason", string(condition.Status)+" "+condition.Reason, want)
		var conditions []metav1.Condition
		meta.SetStatusCondition(&conditions, condition)
		rig.NoError(t, validation.ValidateConditions(conditions, nil).ToAggregate())
		rig.Equal(t, "changed the second time", meta.SetStatusCondition(&conditions, condition), false)
	}
}

func Example() {
	pod := &corev1.PodSpec{
		ServiceAccountName: "app",
		ImagePullSecrets:   []corev1.LocalObjectReference{{Name: "regcred"}},
		InitContainers:     []corev1.Container{{Image: "busybox"}},
		Containers:         []corev1.Container{{Image: "registry.example/app:v1"}, {Image: "busybox"}},
		Volumes:            []corev1.Volume{{}, {VolumeSource: corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: "registry.example/model:v3"}}}},
	}
	w := clientgo.Workload("team-a", pod)
	fmt.Println(w.Namespace, w.ServiceAccount, w.PullSecrets)
	fmt.Println(clientgo.Images(pod))
	// Output:
	// team-a app [regcred]
	// [busybox registry.example/app:v1 registry.example/model:v3]
}

package clientgo_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	listersv1 "k8s.io/client-go/listers/core/v1"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/cluster/clientgo"
	"github.com/ctxchain/ctxchain/providers/pullsecrets"
)

func loginOf(user string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "regcred"}, Type: corev1.SecretTypeDockerConfigJson,
		Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(rig.Auths("r.test", user+":p"))},
	}
}

// lastRefused returns a function that makes a lookup which is refused, and gives the last login that it tried.
func lastRefused(t *testing.T, r cluster.Reader) func() string {
	view := rig.Chain(t, keychain.Options{}, pullsecrets.New(pullsecrets.Options{Cluster: r})).For(keychain.Workload{Namespace: "a", PullSecrets: []string{"regcred"}})
	return func() string {
		logins, err := rig.Logins(t, view, "r.test/app")
		rig.Error(t, err, keychain.Unauthorized)
		return logins[len(logins)-1]
	}
}

func TestRefusalRestsOnNothingOlder(t *testing.T) {
	t.Run("than the lookup, with listers and no ServiceAccounts", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			secrets := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
			lookUp := lastRefused(t, clientgo.FromListers(listersv1.NewSecretLister(secrets), nil))
			for i := range 5 {
				rig.NoError(t, secrets.Update(loginOf(fmt.Sprint(i))))
				rig.Equal(t, "the login", lookUp(), fmt.Sprint(i, ":p"))
			}
		})
	})
	t.Run("than a second, with a clientset", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			clientset := fake.NewClientset(loginOf("old"))
			lookUp := lastRefused(t, clientgo.New(clientset))
			for range 50 {
				lookUp()
			}
			rig.Equal(t, "API requests for the secret and the ServiceAccount", len(clientset.Actions()), 4)
			rig.NoError(t, clientset.Tracker().Update(corev1.SchemeGroupVersion.WithResource("secrets"), loginOf("new"), "a"))
			time.Sleep(time.Second)
			rig.Equal(t, "the login", lookUp(), "new:p")
		})
	})
}

// A countingReader is controller-runtime's API reader, on a cluster that has only the secret.
type countingReader struct{ reads *atomic.Int32 }

func (r countingReader) Get(_ context.Context, _ types.NamespacedName, into runtime.Object, _ ...struct{}) error {
	if secret, ok := into.(*corev1.Secret); ok {
		r.reads.Add(1)
		*secret = *loginOf("old")
	}
	return nil
}

// An informerCache has the shape of controller-runtime's cache.Cache.
type informerCache struct{ countingReader }

func (informerCache) WaitForCacheSync(context.Context) bool { return true }

func TestWrappingAReaderChangesNoLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		clientset := fake.NewClientset(loginOf("old"))
		clientset.PrependReactor("get", "secrets", func(clienttesting.Action) (bool, runtime.Object, error) {
			reads.Add(1)
			return false, nil, nil
		})
		for _, tt := range []struct {
			reader cluster.Reader
			reads  int32
		}{
			{clientgo.New(clientset), 2},
			{clientgo.FromControllerRuntime(countingReader{&reads}), 2},
			{clientgo.FromControllerRuntime(informerCache{countingReader{&reads}}), 50},
		} {
			for _, reader := range []cluster.Reader{tt.reader, struct{ cluster.Reader }{tt.reader}} {
				lookUp := lastRefused(t, reader)
				for range 50 {
					lookUp()
				}
				rig.Equal(t, fmt.Sprintf("reads through a %T", reader), reads.Swap(0), tt.reads)
			}
		}
	})
}

package clientgo

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	listersv1 "k8s.io/client-go/listers/core/v1"

	"github.com/ctxchain/ctxchain/internal/kubename"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
)

// FromListers returns a Reader that makes no API requests. Wait for the informers
// to sync first: until then, everything reads as not found. With nil for accounts,
// ServiceAccounts are not read, and each counts as one that names nothing.
func FromListers(secrets listersv1.SecretLister, accounts listersv1.ServiceAccountLister) cluster.Reader {
	return listers{secrets, accounts}
}

type listers struct {
	secrets  listersv1.SecretLister
	accounts listersv1.ServiceAccountLister
}

func (l listers) Secret(_ context.Context, namespace, name string) (cluster.Secret, error) {
	if l.secrets == nil {
		return cluster.Secret{}, &keychain.Error{Reason: keychain.InvalidConfig, Message: "clientgo.FromListers was given no lister of secrets"}
	}
	return toSecret(l.secrets.Secrets(namespace).Get(name))
}

func (l listers) ServiceAccount(_ context.Context, namespace, name string) (cluster.ServiceAccount, error) {
	if l.accounts == nil {
		return cluster.ServiceAccount{Namespace: namespace, Name: name}, nil
	}
	return toAccount(l.accounts.ServiceAccounts(namespace).Get(name))
}

// A Getter is controller-runtime's client.Reader, as far as FromControllerRuntime needs it.
// The type parameters stand for its client.Object and client.GetOption.
type Getter[Object runtime.Object, Option any] interface {
	Get(ctx context.Context, key types.NamespacedName, into Object, opts ...Option) error
}

// FromControllerRuntime returns a Reader on a controller-runtime client.Reader; the type
// parameters are inferred. A manager's GetAPIReader needs only "get". Its GetCache
// makes no requests, but lists, watches and holds every secret in the cluster.
func FromControllerRuntime[Object runtime.Object, Option any](reader Getter[Object, Option]) cluster.Reader {
	get := getter(func(ctx context.Context, namespace, name string, into runtime.Object) error {
		object, ok := into.(Object)
		if !ok {
			return &keychain.Error{Reason: keychain.InvalidConfig, Message: fmt.Sprintf("the reader cannot get a %T", into)}
		}
		return reader.Get(ctx, types.NamespacedName{Namespace: namespace, Name: name}, object)
	})
	if _, cached := reader.(interface{ WaitForCacheSync(context.Context) bool }); cached {
		return get
	}
	turns := newTurns()
	return getter(func(ctx context.Context, namespace, name string, into runtime.Object) error {
		_, err := inTurn(ctx, turns, namespace, func() (runtime.Object, error) { return into, get(ctx, namespace, name, into) })
		return err
	})
}

type getter func(ctx context.Context, namespace, name string, into runtime.Object) error

func (get getter) Secret(ctx context.Context, namespace, name string) (cluster.Secret, error) {
	secret := new(corev1.Secret)
	return toSecret(secret, get(ctx, namespace, name, secret))
}

func (get getter) ServiceAccount(ctx context.Context, namespace, name string) (cluster.ServiceAccount, error) {
	account := new(corev1.ServiceAccount)
	return toAccount(account, get(ctx, namespace, name, account))
}

// FromSecrets returns a Reader that holds copies of the secrets, and the Workload
// that uses all of them, in order. That is in the first secret's namespace, or in
// "default". A secret with no name, or with one that is taken, is given another.
func FromSecrets(secrets ...corev1.Secret) (cluster.Reader, keychain.Workload) {
	held := &values{secrets: make(map[string]cluster.Secret, len(secrets))}
	w := keychain.Workload{Namespace: "default", SkipServiceAccount: true}
	if len(secrets) > 0 && kubename.Valid(secrets[0].Namespace) {
		w.Namespace = secrets[0].Namespace
	}
	for i := range secrets {
		base := "unnamed"
		if kubename.Valid(secrets[i].Name) {
			base = secrets[i].Name
		}
		name := base
		for n := 2; held.has(name); n++ {
			name = fmt.Sprintf("%.240s-%d", base, n)
		}
		held.secrets[name], _ = toSecret(secrets[i].DeepCopy(), nil)
		w.PullSecrets = append(w.PullSecrets, name)
	}
	held.namespace = w.Namespace
	return held, w
}

type values struct {
	namespace string
	secrets   map[string]cluster.Secret
}

func (v *values) has(name string) bool {
	_, ok := v.secrets[name]
	return ok
}

func (v *values) Secret(_ context.Context, namespace, name string) (cluster.Secret, error) {
	if namespace != v.namespace || !v.has(name) {
		return cluster.Secret{}, cluster.ErrNotFound
	}
	return v.secrets[name], nil
}

func (*values) ServiceAccount(context.Context, string, string) (cluster.ServiceAccount, error) {
	return cluster.ServiceAccount{}, cluster.ErrNotFound
}

// Format keeps the secrets from being printed.
func (v *values) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "%d secrets", len(v.secrets)) }

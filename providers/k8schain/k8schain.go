// Package k8schain stands in for go-containerregistry's package of that name:
// change the import path, and nothing else.
//
// Callers build a keychain per operation and never close it, so all of them share
// one chain of the process's own identities, with one token cache. [Shared]
// returns that chain, for its Status. [ChainOf] turns a keychain from this package
// into the chain that package resolve takes.
//
// A keychain asks, in this order: its pull secrets, the Docker config, Google, ECR
// and ACR. Unlike the original it keeps deadlines, recovers from failures, and
// returns the cause where it has no credential and a source that was set up for the
// registry has failed. The build tags of package providers apply.
//
// When one of the shared chain's sources begins or ceases to fail, that goes to
// go-containerregistry's logs.Warn. [Configure] replaces the shared chain, or makes
// keychains hide their sources' failures.
package k8schain

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/cluster/clientgo"
)

// NoServiceAccount is the ServiceAccountName that leaves the ServiceAccount
// unread. No real one has this name, which has spaces.
const NoServiceAccount = "no service account"

const parallelReads = 8

// Options say whose secrets to use.
type Options struct {
	// Namespace holds the ServiceAccount and the secrets. Empty means "default".
	Namespace string
	// ServiceAccountName is the one whose pull secrets follow ImagePullSecrets.
	// Empty means "default"; see also NoServiceAccount.
	ServiceAccountName string
	// ImagePullSecrets are the names of the secrets to use first.
	ImagePullSecrets []string
	// UseMountSecrets adds, last, the secrets in the ServiceAccount's "secrets" list.
	UseMountSecrets bool
	// IgnorePullSecrets drops ImagePullSecrets and the ServiceAccount's imagePullSecrets.
	IgnorePullSecrets bool
}

// Shared returns a view of the chain that all of this package's keychains share.
// Closing it does nothing.
func Shared() *keychain.Chain { return current().chain().With() }

// ChainOf returns the chain behind a keychain from this package, whose errors are
// never lenient. Any other keychain becomes a chain that asks it first, and then the shared one.
func ChainOf(kc authn.Keychain) *keychain.Chain {
	switch kc := kc.(type) {
	case *keychain.Chain:
		return kc
	case lenient:
		return kc.chain
	}
	return current().chain().With(keychain.Adapt("keychain", kc))
}

// New reads the secrets now, and returns a keychain that has them as they were.
// A missing secret or ServiceAccount is passed over; any other error of the API is
// returned as it is.
func New(ctx context.Context, client kubernetes.Interface, opt Options) (authn.Keychain, error) {
	namespace := cmp.Or(opt.Namespace, "default")
	names, err := secretNames(ctx, client, namespace, opt)
	if err != nil {
		return nil, err
	}
	found, errs := make([]*corev1.Secret, len(names)), make([]error, len(names))
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i, name := range names {
		group.Go(func() error {
			found[i], errs[i] = client.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
			return nil
		})
	}
	_ = group.Wait() // the first error in order is returned, not the first in time

	var secrets []corev1.Secret
	for i, err := range errs {
		switch {
		case err == nil:
			secrets = append(secrets, *found[i])
			secrets[len(secrets)-1].Namespace = namespace
		case !apierrors.IsNotFound(err):
			return nil, err
		}
	}
	reader, w := clientgo.FromSecrets(secrets...)
	w.Namespace, w.PullSecrets = namespace, names // with the missing ones, so that errors name them
	return withSecrets(reader, w), nil
}

func secretNames(ctx context.Context, client kubernetes.Interface, namespace string, opt Options) ([]string, error) {
	var pull, mounted []string
	if opt.ServiceAccountName != NoServiceAccount {
		sa, err := client.CoreV1().ServiceAccounts(namespace).Get(ctx, cmp.Or(opt.ServiceAccountName, "default"), metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		if err == nil {
			for _, ref := range sa.ImagePullSecrets {
				pull = append(pull, ref.Name)
			}
			for _, ref := range sa.Secrets {
				mounted = append(mounted, ref.Name)
			}
		}
	}
	var names []string
	if !opt.IgnorePullSecrets {
		names = slices.Concat(opt.ImagePullSecrets, pull)
	}
	if opt.UseMountSecrets {
		names = append(names, mounted...)
	}
	seen := map[string]bool{"": true}
	return slices.DeleteFunc(names, func(name string) bool {
		again := seen[name]
		seen[name] = true
		return again
	}), nil
}

// NewInCluster is New with a client for the cluster that the process runs in.
func NewInCluster(ctx context.Context, opt Options) (authn.Keychain, error) {
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return New(ctx, client, opt)
}

// NewNoClient returns a keychain of the process's own identities alone.
func NewNoClient(context.Context) (authn.Keychain, error) {
	c := current()
	return c.keychain(c.chain().With()), nil
}

// NewFromPullSecrets returns a keychain that has copies of these secrets.
func NewFromPullSecrets(_ context.Context, pullSecrets []corev1.Secret) (authn.Keychain, error) {
	return withSecrets(clientgo.FromSecrets(pullSecrets...)), nil
}

func withSecrets(reader cluster.Reader, w keychain.Workload) authn.Keychain {
	// The only error is that a build tag has left pull secrets out, and then there are none.
	secrets, _ := providers.Select(providers.Options{Cluster: reader}, "pullsecrets")
	c := current()
	return c.keychain(c.chain().For(w).With(secrets...))
}

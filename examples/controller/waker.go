package main

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster/clientgo"
)

// A waker requeues the Deployments that are not pinned yet, when something has
// changed that could mend their lookups. It is safe for concurrent use.
type waker struct {
	deployments client.Reader
	chain       *keychain.Chain
	all         chan event.TypedGenericEvent[struct{}]
}

func newWaker(deployments client.Reader, chain *keychain.Chain) *waker {
	w := &waker{deployments, chain, make(chan event.TypedGenericEvent[struct{}], 1)}
	chain.OnChange(func(change keychain.Change) {
		if change.State == keychain.StateReady { // a provider has recovered
			w.wakeAll()
		}
	})
	return w
}

// objectChanged is for a Secret or a ServiceAccount.
func (w *waker) objectChanged(ctx context.Context, object client.Object) []ctrl.Request {
	w.chain.Invalidate(object.GetNamespace())
	return w.unpinned(ctx, client.InNamespace(object.GetNamespace()))
}

// wakeAll requeues in every namespace. It never blocks.
func (w *waker) wakeAll() {
	select {
	case w.all <- event.TypedGenericEvent[struct{}]{}:
	default: // one is waiting already
	}
}

// source delivers what wakeAll asks for.
func (w *waker) source() source.Source {
	return source.Channel(w.all, handler.TypedEnqueueRequestsFromMapFunc(func(ctx context.Context, _ struct{}) []ctrl.Request { return w.unpinned(ctx) }))
}

func (w *waker) unpinned(ctx context.Context, opts ...client.ListOption) (requests []ctrl.Request) {
	var list appsv1.DeploymentList
	if err := w.deployments.List(ctx, &list, opts...); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "cannot requeue Deployments")
	}
	for _, d := range list.Items {
		if slices.ContainsFunc(clientgo.Images(&d.Spec.Template.Spec), func(image string) bool { return !strings.Contains(image, "@") }) {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&d)})
		}
	}
	return requests
}

// dropSecretCopies keeps out of the watches' cache the copy of a Secret that kubectl apply puts in an annotation.
func dropSecretCopies(object any) (any, error) {
	if metadata, ok := object.(*metav1.PartialObjectMetadata); ok {
		metadata.Annotations, metadata.ManagedFields = nil, nil
	}
	return object, nil
}

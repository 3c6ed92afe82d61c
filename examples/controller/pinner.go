package main

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster/clientgo"
	"github.com/ctxchain/ctxchain/resolve"
)

const (
	lookupTimeout = 15 * time.Second
	// No watch tells of a tag that has been pushed, so even a lasting failure is tried again.
	transientRetry, lastingRetry = 5 * time.Second, 5 * time.Minute
	maxNote                      = 1024 // of an Event
)

type pinner struct {
	client   client.Client
	events   events.EventRecorder
	resolver func() *resolve.Resolver // returns the one for the current configuration
}

func (p *pinner) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var deployment appsv1.Deployment
	if err := p.client.Get(ctx, req.NamespacedName, &deployment); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	pod := &deployment.Spec.Template.Spec

	lookup, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	pinned := map[string]string{}
	var retry time.Duration
	for _, result := range p.resolver().For(clientgo.Workload(req.Namespace, pod)).DigestAll(lookup, clientgo.Images(pod)) {
		if result.Err != nil {
			// The operator's log gets the whole story, and the tenant's Event what is theirs to know.
			ctrl.LoggerFrom(ctx).Info("cannot pin an image", "error", result.Err.Error())
			p.events.Eventf(&deployment, nil, corev1.EventTypeWarning, string(keychain.ReasonOf(result.Err)), "Pin", "%s", clip(keychain.TenantMessage(result.Err)))
			retry = max(retry, retryAfter(result.Err))
		} else if result.Image.Tagged() != result.Image.Input {
			pinned[result.Image.Input] = result.Image.Tagged()
		}
	}
	if retry > 0 || len(pinned) == 0 { // all or nothing: each change is a rollout
		return ctrl.Result{RequeueAfter: retry}, nil
	}

	pin := func(image *string) { *image = cmp.Or(pinned[*image], *image) }
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			pin(&containers[i].Image)
		}
	}
	for _, volume := range pod.Volumes {
		if volume.Image != nil {
			pin(&volume.Image.Reference)
		}
	}
	return ctrl.Result{}, p.client.Update(ctx, &deployment)
}

func retryAfter(err error) time.Duration {
	wait := lastingRetry
	if keychain.Transient(err) {
		wait = transientRetry
	}
	if failure, ok := errors.AsType[*keychain.Error](err); ok {
		wait = max(wait, failure.RetryAfter)
	}
	return wait
}

func clip(note string) string { return strings.ToValidUTF8(note[:min(len(note), maxNote)], "") }

package clientgo

import (
	"context"

	"github.com/ctxchain/ctxchain/internal/fair"
	"github.com/ctxchain/ctxchain/providers/internal/kube"
)

// maxNamespaceRequests is how many requests about one namespace are in progress at a time.
const maxNamespaceRequests = 16

// newTurns keeps one namespace from using up a client's rate limit. A client serves its requests
// in the order they come, so without this, one namespace's thousands would stand before any other's.
func newTurns() *fair.Limiter { return fair.New(fair.Unlimited, maxNamespaceRequests) }

// inTurn calls request once the namespace has room for it, unless ctx ends first.
func inTurn[T any](ctx context.Context, turns *fair.Limiter, namespace string, request func() (T, error)) (none T, _ error) {
	release := turns.Acquire(ctx, namespace)
	if release == nil {
		return none, ctx.Err()
	}
	defer release()
	kube.NoteRequest(ctx)
	return request()
}

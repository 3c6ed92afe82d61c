package clientgo

import (
	"context"
	"sync"

	"github.com/ctxchain/ctxchain/providers/internal/kube"
)

// maxNamespaceRequests is how many requests about one namespace are in progress at a time.
const maxNamespaceRequests = 16

// namespaceTurns keeps one namespace from using up a client's rate limit. A client
// serves its requests in the order they come, so without this, one namespace's
// thousands would stand before any other's. It is safe for concurrent use.
type namespaceTurns struct {
	mu     sync.Mutex                 // guards queues, and the callers of each
	queues map[string]*namespaceQueue // of the namespaces that have a caller
}

// A namespaceQueue is one namespace's requests.
type namespaceQueue struct {
	running chan struct{} // holds a value for each request in progress
	callers int           // those that are running or waiting
}

// inTurn calls request once the namespace has room for it, unless ctx ends first.
func inTurn[T any](ctx context.Context, turns *namespaceTurns, namespace string, request func() (T, error)) (none T, _ error) {
	q := turns.join(namespace)
	defer turns.leave(namespace, q)
	select {
	case q.running <- struct{}{}:
		defer func() { <-q.running }()
		kube.NoteRequest(ctx)
		return request()
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (t *namespaceTurns) join(namespace string) *namespaceQueue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues == nil {
		t.queues = map[string]*namespaceQueue{}
	}
	q := t.queues[namespace]
	if q == nil {
		q = &namespaceQueue{running: make(chan struct{}, maxNamespaceRequests)}
		t.queues[namespace] = q
	}
	q.callers++
	return q
}

func (t *namespaceTurns) leave(namespace string, q *namespaceQueue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if q.callers--; q.callers == 0 {
		delete(t.queues, namespace)
	}
}

// Package memo caches loaded values, and lets concurrent callers share one load.
//
// Unlike a singleflight.Group it starts no goroutine: the load runs in one of
// the callers, under that caller's context, so nothing outlives the call.
package memo

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
)

// A Cache is a bounded set of values. It is safe for concurrent use, and the
// zero value is ready to use.
type Cache[K comparable, V any] struct {
	// Patience, unless it is zero, limits how long one stuck load holds up other
	// callers. A caller runs its own load once the newest is this old, or once
	// it has waited for half of the time that its context had left.
	Patience time.Duration
	// Size, unless it is nil, gives the bytes that a value is charged for.
	Size func(V) int

	entries bounded.Map[K, *entry[V]]
}

// An entry holds the outcome of the last load for one key, and counts the loads in progress.
type entry[V any] struct {
	last atomic.Pointer[outcome[V]]

	mu      sync.Mutex // guards the fields below
	loads   int
	started time.Time     // when the newest load began
	ended   chan struct{} // closed when any load ends
}

// An outcome is what one load returned. It is never changed.
type outcome[V any] struct {
	value V
	err   error
}

// Get returns the value cached for key if usable accepts it. Otherwise it calls
// load with the old value (or the zero one), unless another caller is loading
// already: then it waits for that outcome, or for ctx. A failure reaches those
// who waited for it and is not cached. If the loading caller's context ends, a
// waiting caller loads instead. A new entry counts against owner, as in [bounded.Charge].
func (c *Cache[K, V]) Get(ctx context.Context, key K, owner string, usable func(V) bool, load func(old V) (V, error)) (V, error) {
	e := c.entry(key, owner)
	var old V
	seen := e.last.Load()
	if seen != nil && seen.err == nil {
		if old = seen.value; usable(old) {
			return old, nil
		}
	}
	if shared := e.awaitTurn(ctx, seen, c.Patience); shared != nil {
		return shared.value, shared.err
	}
	defer e.endLoad()
	value, err := load(old)
	if ctx.Err() == nil {
		c.store(key, e, &outcome[V]{value, err})
	}
	return value, err
}

func (c *Cache[K, V]) entry(key K, owner string) *entry[V] {
	return c.entries.Ensure(key, bounded.Charge{Owner: owner}, func() *entry[V] { return new(entry[V]) })
}

func (c *Cache[K, V]) store(key K, e *entry[V], o *outcome[V]) {
	if e.last.Store(o); c.Size != nil && o.err == nil {
		c.entries.Resize(key, c.Size(o.value))
	}
}

// WaitLimit returns when a caller that has waited since began should stop waiting
// for a request that another caller started, and make its own. That leaves it half
// of its time, in which it succeeds or learns the cause of the delay for itself.
func WaitLimit(ctx context.Context, began, started time.Time, patience time.Duration) time.Time {
	limit := started.Add(patience)
	if deadline, ok := ctx.Deadline(); ok {
		if half := began.Add(deadline.Sub(began) / 2); half.Before(limit) {
			return half
		}
	}
	return limit
}

// awaitTurn returns an outcome newer than seen, or nil when the caller is to load.
func (e *entry[V]) awaitTurn(ctx context.Context, seen *outcome[V], patience time.Duration) *outcome[V] {
	for began := time.Now(); ; {
		e.mu.Lock()
		if last := e.last.Load(); last != seen {
			e.mu.Unlock()
			return last
		}
		left := time.Until(WaitLimit(ctx, began, e.started, patience))
		if e.loads == 0 || (patience > 0 && left <= 0) {
			e.loads++
			e.started = time.Now()
			e.mu.Unlock()
			return nil
		}
		if e.ended == nil {
			e.ended = make(chan struct{})
		}
		ended := e.ended
		e.mu.Unlock()

		var overdue <-chan time.Time
		if patience > 0 {
			overdue = time.After(left)
		}
		select {
		case <-ended:
		case <-overdue:
		case <-ctx.Done():
		}
		if err := ctx.Err(); err != nil {
			return &outcome[V]{err: err}
		}
	}
}

func (e *entry[V]) endLoad() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.loads--; e.ended != nil {
		close(e.ended)
		e.ended = nil
	}
}

// Put caches value for key.
func (c *Cache[K, V]) Put(key K, owner string, value V) {
	c.store(key, c.entry(key, owner), &outcome[V]{value: value})
}

// Forget drops the value cached for key.
func (c *Cache[K, V]) Forget(key K) {
	c.entries.Delete(key)
}

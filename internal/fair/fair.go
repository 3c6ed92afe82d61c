// Package fair keeps one namespace from using up what others need.
package fair

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// Ordinary is the size up to which a secret or a token needs no pacing.
	Ordinary = 64 << 10
	// rest is how many times as long as its work a namespace then rests, which leaves it a sixteenth of a core.
	rest = 15
)

// A Limiter gives out turns: so many in all, and so many to each namespace. A namespace
// joins the common queue only with its own turns, so however much it wants, another
// waits behind no more than those. It is safe for concurrent use, and starts no goroutine.
type Limiter struct {
	all  *semaphore.Weighted
	each int64

	mu     sync.Mutex        // guards shares, and the users of each
	shares map[string]*share // of the namespaces that have a turn, or wait for one
}

// A share is one namespace's turns.
type share struct {
	turns *semaphore.Weighted
	users int
}

// Unlimited is for a Limiter whose only limit is that of each namespace.
const Unlimited = 1 << 30

// New returns a Limiter.
func New(all, each int) *Limiter {
	return &Limiter{all: semaphore.NewWeighted(int64(all)), each: int64(each), shares: map[string]*share{}}
}

// Acquire waits for a turn, and returns the function that ends it. It returns nil if ctx ends first.
func (l *Limiter) Acquire(ctx context.Context, namespace string) (release func()) {
	return l.acquire(namespace, func(turns *semaphore.Weighted) bool { return turns.Acquire(ctx, 1) == nil })
}

// TryAcquire is Acquire for a caller that does not wait. The process, whose namespace is "", may have all the turns.
func (l *Limiter) TryAcquire(namespace string) (release func()) {
	if namespace != "" {
		return l.acquire(namespace, func(turns *semaphore.Weighted) bool { return turns.TryAcquire(1) })
	}
	if !l.all.TryAcquire(1) {
		return nil
	}
	return func() { l.all.Release(1) }
}

func (l *Limiter) acquire(namespace string, take func(*semaphore.Weighted) bool) (release func()) {
	own := l.use(namespace, +1)
	if take(own) {
		if take(l.all) {
			return func() {
				l.all.Release(1)
				own.Release(1)
				l.use(namespace, -1)
			}
		}
		own.Release(1)
	}
	l.use(namespace, -1)
	return nil
}

// use changes the count of a namespace's users, and returns its turns.
func (l *Limiter) use(namespace string, change int) *semaphore.Weighted {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.shares[namespace]
	if s == nil {
		s = &share{turns: semaphore.NewWeighted(l.each)}
		l.shares[namespace] = s
	}
	s.users += change
	if s.users == 0 {
		delete(l.shares, namespace)
	}
	return s.turns
}

// Pace calls work, which parses input of this size. If that is more than Ordinary and a
// tenant's, it takes a turn, and keeps that for a rest afterwards. The error is ctx's.
func (l *Limiter) Pace(ctx context.Context, namespace string, size int, work func()) error {
	if namespace != "" && size > Ordinary {
		release := l.Acquire(ctx, namespace)
		if release == nil {
			return ctx.Err()
		}
		began := time.Now()
		defer func() { time.AfterFunc(rest*time.Since(began), release) }()
	}
	work()
	return nil
}

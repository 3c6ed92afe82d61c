// Package flight lets concurrent callers share one job. The job runs in a goroutine
// of its own, so a caller that leaves takes nothing from the others, or from later ones.
package flight

import (
	"context"
	"sync"
	"time"
)

// A Job is work that several callers may want. It keeps its own result, which
// callers may read once Run has returned.
type Job interface {
	Run()
}

// A Group runs the jobs for some keys. It is safe for concurrent use, and the zero value is ready to use.
type Group[K comparable, J Job] struct {
	mu      sync.Mutex // guards the map and each of its values
	flights map[K]*flight[J]
}

// A flight is the running jobs of one key. It has more than one only if the first is slow.
type flight[J Job] struct {
	running int
	newest  J
	started time.Time // when newest began
	next    *landing[J]
}

// A landing is the end of a job. Its field is set before done is closed.
type landing[J Job] struct {
	done chan struct{}
	job  J
}

// Do returns the next job for key that ends. It starts the one that newJob gives if
// none is running, or once the newest has run for longer than patience, so that a job
// which is stuck holds up nobody for long. No caller starts more than one.
// If ctx ends first, Do returns the newest job, which may still be running, and false.
func (g *Group[K, J]) Do(ctx context.Context, key K, patience time.Duration, newJob func() J) (job J, ended bool) {
	for {
		g.mu.Lock()
		f := g.flights[key]
		var overdue <-chan time.Time
		if f == nil || time.Since(f.started) >= patience {
			f = g.start(key, newJob())
		} else {
			overdue = time.After(patience - time.Since(f.started))
		}
		newest, next := f.newest, f.next
		g.mu.Unlock()

		select {
		case <-next.done:
			return next.job, true
		case <-ctx.Done():
			return newest, false
		case <-overdue:
		}
	}
}

// start runs a job, and returns the key's flight. The caller holds g.mu.
func (g *Group[K, J]) start(key K, job J) *flight[J] {
	if g.flights == nil {
		g.flights = map[K]*flight[J]{}
	}
	f := g.flights[key]
	if f == nil {
		f = &flight[J]{next: &landing[J]{done: make(chan struct{})}}
		g.flights[key] = f
	}
	f.running++
	f.newest, f.started = job, time.Now()
	go func() {
		defer g.land(key, job)
		job.Run()
	}()
	return f
}

func (g *Group[K, J]) land(key K, job J) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f := g.flights[key]
	f.next.job = job
	close(f.next.done)
	f.next = &landing[J]{done: make(chan struct{})}
	if f.running--; f.running == 0 {
		delete(g.flights, key)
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

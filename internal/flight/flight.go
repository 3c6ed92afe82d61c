// Package flight is where a caller waits for another caller's work. Its one rule is that no
// caller's deadline, cancellation or impatience changes what another gets.
//
// Work that has a context of its own goes through singleflight, by [Background]. Work that a
// caller does under its own context goes through a [Group].
package flight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// A Background merges the runs of work that have the same key, and that no caller can end.
// It is safe for concurrent use, and the zero value is ready to use.
type Background[V any] struct {
	flights singleflight.Group
}

// A Share is one caller's claim on the result of a run. It can be collected once.
type Share[V any] <-chan singleflight.Result

// Go starts work in a goroutine, unless a run for key is in progress. work must
// return: it calls code that may panic through [Catch].
func (b *Background[V]) Go(key string, work func() V) Share[V] {
	return b.flights.DoChan(key, func() (any, error) { return work(), nil })
}

// Wait returns the result. It reports false if ctx ends first, or the limit comes
// first. The zero time is no limit. A result that is ready wins over both.
func (s Share[V]) Wait(ctx context.Context, limit time.Time) (value V, ok bool) {
	ended := ctx.Done()
	var overdue <-chan time.Time
	if len(s) > 0 {
		ended = nil
	} else if !limit.IsZero() {
		overdue = time.After(time.Until(limit))
	}
	select {
	case result := <-s:
		return result.Val.(V), true
	case <-ended:
	case <-overdue:
	}
	return value, false
}

// A Group merges the calls that have the same key. One caller does the work, and the others
// wait for that run. It is safe for concurrent use, and the zero value is ready to use.
//
// singleflight cannot run the work in its caller's goroutine while the others remain free to
// leave, and a goroutine for each request adds a quarter of a bare HEAD to a warm Digest.
type Group[K comparable, V any] struct {
	mu   sync.Mutex    // guards runs
	runs map[K]*run[V] // the latest for each key, until it ends
}

// A run is one call of a caller's work. Its result is set before ended is closed.
type run[V any] struct {
	began    time.Time
	ended    chan struct{}
	value    V
	complete bool // the work has returned, and was not cut short by its caller's context
}

// Terms say on which terms a caller takes the result of another caller's work.
type Terms[V any] struct {
	// Serves reports whether a result will do. If not, the caller goes on to the next run.
	Serves func(V) bool
	// Patience, unless it is nil, gives the age at which a run is taken for stuck. A caller then
	// begins or joins another, and takes the first one's result too if that comes while it waits.
	Patience func() time.Duration
	// Outlives means that the caller's own work does not end with its context, and so needs a goroutine.
	Outlives bool
}

// Do returns the result of work, or that of another caller's. It reports false if ctx ends while it waits.
func (g *Group[K, V]) Do(ctx context.Context, key K, work func() V, terms Terms[V]) (value V, ok bool) {
	var stuck *run[V]
	for ctx.Err() == nil {
		r, leads, overdue := g.join(key, terms.Patience, stuck)
		if leads && !terms.Outlives {
			g.lead(ctx, key, r, work)
			return r.value, true
		}
		if leads {
			go g.lead(context.WithoutCancel(ctx), key, r, work)
		}
		earlier := cmp.Or(stuck, r)
		select {
		case <-r.ended:
			earlier = r
		case <-earlier.ended:
			stuck = nil
		case <-overdue:
			stuck = earlier
			continue
		case <-ctx.Done():
			return value, false
		}
		if earlier.complete && terms.Serves(earlier.value) {
			return earlier.value, true
		}
	}
	return value, false
}

// join returns the run for key, and whether the caller has begun it. If not, overdue tells when
// that has got too old. stuck is the first that has got too old for this caller, or nil.
func (g *Group[K, V]) join(key K, patience func() time.Duration, stuck *run[V]) (_ *run[V], leads bool, overdue <-chan time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch r := g.runs[key]; {
	case r != nil && patience == nil:
		return r, false, nil
	case r != nil:
		limit := patience()
		if stuck != nil && stuck != r { // more likely the work is slow, than that two runs are stuck
			limit *= 4
		}
		if left := limit - time.Since(r.began); left > 0 {
			return r, false, time.After(left)
		}
	}
	if g.runs == nil {
		g.runs = map[K]*run[V]{}
	}
	r := &run[V]{began: time.Now(), ended: make(chan struct{})}
	g.runs[key] = r
	return r, true, nil
}

// lead does a run's work, and ends the run even if that panics.
func (g *Group[K, V]) lead(ctx context.Context, key K, r *run[V], work func() V) {
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.runs[key] == r {
			delete(g.runs, key)
		}
		close(r.ended)
	}()
	r.value = work()
	r.complete = ctx.Err() == nil
}

// Catch runs work in a goroutine of its own. The channel gives nil once that has returned, or
// an error if it has panicked or called runtime.Goexit, which no caller could recover from.
func Catch(work func()) <-chan error {
	ended := make(chan error, 1)
	go func() {
		err := errGoexit
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v", value)
			}
			ended <- err
		}()
		work()
		err = nil
	}()
	return ended
}

var errGoexit = errors.New("it ended its goroutine without returning, as runtime.Goexit and t.Fatal do")

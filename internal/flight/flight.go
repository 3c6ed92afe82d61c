// Package flight is the one way in which a caller waits for another caller's work.
// It adds one rule to singleflight: no caller's deadline, cancellation or impatience
// changes what another gets. There are two ways to keep that rule:
//
//   - [Group.Go] and [Group.Hedge] are for work that outlives its callers, under a context
//     of its own, or whose result says whom it serves.
//   - [Group.Do] is for work that ends with its caller's context. Its result is then
//     not shared, and one of those who waited does the work anew.
package flight

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

// A Group merges the runs of work that have the same key. It is safe for concurrent
// use, and the zero value is ready to use.
type Group[V any] struct {
	flights singleflight.Group
}

// A Share is one caller's claim on the result of a run. It can be collected once.
type Share[V any] struct {
	done, other <-chan singleflight.Result
}

// Go starts work in a goroutine, unless a run for key is in progress. work must
// return: it calls code that may panic through [Catch].
func (g *Group[V]) Go(key string, work func() V) Share[V] {
	return Share[V]{done: g.flights.DoChan(key, func() (any, error) { return work(), nil })}
}

// Forget lets the next caller begin a new run for key, though one is in progress.
func (g *Group[V]) Forget(key string) { g.flights.Forget(key) }

// A caller of Hedge waits for another's run for half of its own time, within these limits.
const leastPatience, mostPatience = 500 * time.Millisecond, 3 * time.Second

// Hedge is Go and Wait for work that may get stuck. A caller that has waited for another's
// run for too long starts or joins a second, and takes whichever ends first. A run
// that is older than mostPatience is joined by nobody. work is told the key of its run.
func (g *Group[V]) Hedge(ctx context.Context, key string, work func(key string) V) (V, bool) {
	var leads atomic.Bool
	start := func(key string) Share[V] {
		return g.Go(key, func() V {
			leads.Store(true)
			overdue := time.AfterFunc(mostPatience, func() { g.Forget(key) })
			defer overdue.Stop()
			return work(key)
		})
	}
	share, patience := start(key), mostPatience
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(max(time.Until(deadline)/2, leastPatience), mostPatience)
	}
	if value, ok := share.Wait(ctx, time.Now().Add(patience)); ok || ctx.Err() != nil {
		return value, ok
	}
	if !leads.Load() {
		share.other = start(key + "\x00again").done
	}
	return share.Wait(ctx, time.Time{})
}

// Wait returns the result. It reports false if ctx ends first, or the limit comes
// first. The zero time is no limit. A result that is ready wins over both.
func (s Share[V]) Wait(ctx context.Context, limit time.Time) (value V, ok bool) {
	ended := ctx.Done()
	var overdue <-chan time.Time
	if len(s.done) > 0 {
		ended = nil
	} else if !limit.IsZero() {
		overdue = time.After(time.Until(limit))
	}
	select {
	case result := <-s.done:
		return result.Val.(V), true
	case result := <-s.other:
		return result.Val.(V), true
	case <-ended:
	case <-overdue:
	}
	return value, false
}

// A run is what one caller's work in Do has given.
type run[V any] struct {
	value    V
	err      error
	caller   *atomic.Bool
	complete bool // its caller's context did not end meanwhile
}

// Do returns the result of work, or that of another caller's if serves accepts it. It waits
// for another's until ctx ends, and for its own in any case. The error is ctx's, or as from [Catch].
func (g *Group[V]) Do(ctx context.Context, key string, work func() V, serves func(V) bool) (value V, _ error) {
	for {
		var claimed atomic.Bool // by the run as it begins, or by this caller as it leaves
		done := g.flights.DoChan(key, func() (any, error) {
			r := run[V]{caller: &claimed}
			if claimed.CompareAndSwap(false, true) {
				r.err = <-Catch(func() { r.value = work() })
				r.complete = r.err == nil && ctx.Err() == nil
			}
			return r, nil
		})
		var result singleflight.Result
		select {
		case result = <-done:
		case <-ctx.Done():
			if claimed.CompareAndSwap(false, true) {
				return value, ctx.Err()
			}
			result = <-done
		}
		if r := result.Val.(run[V]); r.caller == &claimed || (r.complete && serves(r.value)) {
			return r.value, r.err
		}
	}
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

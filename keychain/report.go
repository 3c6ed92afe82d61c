package keychain

import (
	"log/slog"
	"slices"
	"sync"

	"github.com/ctxchain/ctxchain/internal/bounded"
)

// A Change is a row of the Status just after it became degraded, failed for a new
// reason, or stopped being degraded.
type Change struct {
	Row
}

// Degraded reports whether the row is degraded now.
func (c Change) Degraded() bool { return c.State == StateDegraded }

// A reportQueue delivers changes to the Reporter and the Logger in order, from a
// goroutine that exists only while there are some.
type reportQueue struct {
	reporter func(Change)
	logger   *slog.Logger

	mu        sync.Mutex      // guards the fields below
	listeners []*func(Change) // replaced as a whole, never changed
	queue     []Change
	done      chan struct{} // set while the goroutine runs, and closed when it ends
}

// OnChange tells listener what Options.Reporter is told, in the same way, until
// stop is called. It is for code that is given a chain that exists already.
func (c *Chain) OnChange(listener func(Change)) (stop func()) {
	r := &c.reports
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listeners = append(slices.Clip(r.listeners), &listener)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.listeners = slices.DeleteFunc(slices.Clone(r.listeners), func(l *func(Change)) bool { return l == &listener })
	}
}

func (r *reportQueue) currentListeners() []*func(Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.listeners
}

func (r *reportQueue) add(change Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reporter == nil && r.logger == nil && len(r.listeners) == 0 {
		return
	}
	if len(r.queue) == bounded.DefaultLimit { // the Reporter is stuck; the newest changes matter most
		r.queue = r.queue[1:]
	}
	r.queue = append(r.queue, change)
	if r.done == nil {
		r.done = make(chan struct{})
		go r.deliver()
	}
}

func (r *reportQueue) deliver() {
	drained := false
	defer func() {
		if !drained { // the Reporter has called runtime.Goexit
			go r.deliver()
		}
	}()
	for change, ok := r.next(); ok; change, ok = r.next() {
		r.log(change)
		if r.reporter != nil {
			r.reporter(change)
		}
		for _, listener := range r.currentListeners() {
			(*listener)(change)
		}
	}
	drained = true
}

func (r *reportQueue) next() (Change, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queue) == 0 {
		close(r.done)
		r.queue, r.done = nil, nil
		return Change{}, false
	}
	change := r.queue[0]
	r.queue = r.queue[1:]
	return change, true
}

// drained returns a channel that is closed once nothing is left to deliver.
func (r *reportQueue) drained() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done != nil {
		return r.done
	}
	done := make(chan struct{})
	close(done)
	return done
}

func (r *reportQueue) log(c Change) {
	switch {
	case r.logger == nil:
	case c.Degraded():
		r.logger.Warn("registry credentials degraded",
			"provider", c.Provider, "scope", c.Scope, "reason", string(c.Reason), "cause", c.Message, "hint", c.Hint)
	default:
		r.logger.Info("registry credentials no longer degraded", "provider", c.Provider, "scope", c.Scope, "state", string(c.State))
	}
}

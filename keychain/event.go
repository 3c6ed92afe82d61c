package keychain

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
)

// An Event is one lookup, fetch, digest, request, wait or use of a mirror. It holds no text that a tenant
// can choose, so every field but Status and Duration is fit for a metric's label.
type Event struct {
	Kind EventKind
	// Provider is the one that was asked. For a digest, it is the one whose
	// credential was accepted, or else the one that failed, if any.
	Provider string
	// Reason is empty unless it failed. For a request, that means that it got no response,
	// and for a turn, that the request was not sent.
	Reason Reason
	// Cached is set for a lookup that needed no fetch, and for a digest that needed
	// no request because its image is pinned or skipped.
	Cached bool
	// Mirror is set for a digest that a mirror gave, and for a request or a turn on a mirror's behalf.
	Mirror bool
	// Host is the mirror's, for an EventMirror.
	Host string
	// Status is the HTTP status of a request's response, or zero.
	Status int
	// Duration is how long a fetch, a digest or a wait for a turn took, or a request until its response's headers.
	Duration time.Duration
}

// An EventKind says what an Event is.
type EventKind string

// The kinds of event.
const (
	EventLookup  EventKind = "lookup"  // the chain wanted one provider's result
	EventFetch   EventKind = "fetch"   // a Fetch ended
	EventDigest  EventKind = "digest"  // a resolver looked up one image
	EventRequest EventKind = "request" // a resolver sent a request to a registry, its token endpoint or its storage
	EventTurn    EventKind = "turn"    // a request waited for its turn at a host that is busy or failing
	EventMirror  EventKind = "mirror"  // a resolver asked a mirror for one thing, with each credential that it needed
)

func (c *core) observe(event Event) {
	if c.opts.Observe != nil {
		c.opts.Observe(event)
	}
}

func (r *record) observeLookup(cached bool) {
	event := Event{Kind: EventLookup, Provider: r.cache.name, Cached: cached}
	if r.failure != nil && len(r.Credentials) == 0 {
		event.Reason = r.failure.Reason
	}
	r.cache.observe(event)
}

func (p *providerCache) observeFetch(began time.Time, failure *Error) {
	if !p.isClosed() { // the source is not to blame for that
		callAlone(func() {
			p.observe(Event{Kind: EventFetch, Provider: p.name, Reason: cmp.Or(failure, new(Error)).Reason, Duration: time.Since(began)})
		})
	}
}

// A Change is a row of the Status just after it became degraded, failed for a new
// reason, or stopped being degraded.
type Change struct {
	Row
}

// Degraded reports whether the row is degraded now.
func (c Change) Degraded() bool { return c.State == StateDegraded }

// A reportQueue delivers changes to the Logger, the Reporter and the listeners in
// order, from a goroutine that exists only while there are some.
type reportQueue struct {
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

func (r *reportQueue) add(change Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.listeners) == 0 {
		return
	}
	if len(r.queue) == bounded.DefaultLimit { // a listener is stuck; the newest changes matter most
		r.queue = r.queue[1:]
	}
	r.queue = append(r.queue, change)
	if r.done == nil {
		r.done = make(chan struct{})
		go r.deliver()
	}
}

func (r *reportQueue) deliver() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.queue) > 0 {
		change, listeners := r.queue[0], r.listeners
		r.queue = r.queue[1:]
		r.mu.Unlock()
		for _, listener := range listeners {
			callAlone(func() { (*listener)(change) })
		}
		r.mu.Lock()
	}
	close(r.done)
	r.queue, r.done = nil, nil
}

// callAlone calls a user's function on a goroutine of its own, which it may end, as t.Fatal does.
func callAlone(f func()) {
	var call sync.WaitGroup
	call.Go(f)
	call.Wait()
}

// drained returns a channel that is closed once nothing is left to deliver, or nil if nothing is.
func (r *reportQueue) drained() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.done
}

func logChange(logger *slog.Logger, c Change) {
	if c.Degraded() {
		logger.Warn("registry credentials degraded",
			"provider", c.Provider, "scope", c.Scope, "reason", string(c.Reason), "cause", c.Message, "hint", c.Hint)
	} else {
		logger.Info("registry credentials no longer degraded", "provider", c.Provider, "scope", c.Scope, "state", string(c.State))
	}
}

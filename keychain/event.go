package keychain

import "time"

// An Event is one lookup or fetch. It holds no text that a tenant can choose, so
// every field but Duration is fit for a metric's label.
type Event struct {
	Kind     EventKind
	Provider string
	// Reason is empty unless it failed.
	Reason Reason
	// Cached is set for a lookup that needed no fetch.
	Cached bool
	// Duration is how long a fetch took.
	Duration time.Duration
}

// An EventKind says what an Event is.
type EventKind string

// The kinds of event.
const (
	EventLookup EventKind = "lookup" // the chain wanted one provider's result
	EventFetch  EventKind = "fetch"  // a Fetch ended
)

func (p *providerCache) observeLookup(r *providerResult, cached bool) {
	if p.core.opts.Observe == nil {
		return
	}
	event := Event{Kind: EventLookup, Provider: p.name, Cached: cached}
	if r.failed() {
		event.Reason = r.failure.Reason
	}
	p.core.opts.Observe(event)
}

func (p *providerCache) observeFetch(started time.Time, failure *Error) {
	if p.core.opts.Observe == nil || p.core.isClosed() {
		return
	}
	event := Event{Kind: EventFetch, Provider: p.name, Duration: time.Since(started)}
	if failure != nil {
		event.Reason = failure.Reason
	}
	p.core.opts.Observe(event)
}

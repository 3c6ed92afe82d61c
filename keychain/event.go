package keychain

import "time"

// An Event is one lookup, fetch, digest, request or turn of a mirror. It holds no text that a tenant
// can choose, so every field but Status and Duration is fit for a metric's label.
type Event struct {
	Kind EventKind
	// Provider is the one that was asked. For a digest, it is the one whose
	// credential was accepted, or else the one that failed, if any.
	Provider string
	// Reason is empty unless it failed. For a request, that means that it got no response.
	Reason Reason
	// Cached is set for a lookup that needed no fetch, and for a digest that needed
	// no request because its image is pinned or skipped.
	Cached bool
	// Mirror is set for a digest that a mirror gave, and for a request on a mirror's behalf.
	Mirror bool
	// Host is the mirror's, for an EventMirror.
	Host string
	// Status is the HTTP status of a request's response, or zero.
	Status int
	// Duration is how long a fetch or a digest took, or a request until its response's headers.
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
	EventMirror  EventKind = "mirror"  // a resolver asked a mirror for one thing, with each credential that it needed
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

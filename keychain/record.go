package keychain

import (
	"slices"
	"sync"

	"github.com/ctxchain/ctxchain/internal/attempt"
)

// A record is what a search has learnt from one provider. The record of anonymous access has no query.
type record struct {
	query    query
	notAsked string // why the provider was not asked
	result   providerResult
	skipped  *pendingFetch // set while the search has gone on without waiting for the provider
	attempts []attempted
	fresh    bool // its source was read after the lookup began, or cannot be
}

// A recordBuffer saves a warm lookup from allocating its records, which would take a fifth of its time.
type recordBuffer [4]record

var recordBuffers = sync.Pool{New: func() any { return new(recordBuffer) }}

// release returns the buffer to the pool once s has ended.
func (b *recordBuffer) release(s *search) {
	clear(b[:min(len(s.records), len(b))])
	recordBuffers.Put(b)
}

// An attempted is a credential that was tried. Its failure is nil if the registry accepted it.
type attempted struct {
	Credential
	failure *attempt.Failure
}

// provider returns the provider's name, or "" for anonymous access.
func (r *record) provider() string {
	if r.query.cache == nil {
		return ""
	}
	return r.query.cache.name
}

func (r *record) attemptWith(c Credential) int {
	return slices.IndexFunc(r.attempts, func(a attempted) bool { return a.Source == c.Source && *a.Config == *c.Config })
}

func (r *record) hasTried(c Credential) bool { return r.attemptWith(c) >= 0 }

// note records an attempt, and reports whether it was the first with that credential.
func (r *record) note(a attempted) (first bool) {
	if i := r.attemptWith(a.Credential); i >= 0 {
		r.attempts[i] = a
		return false
	}
	r.attempts = append(r.attempts, a)
	return true
}

// allRefused reports whether the provider's cached result had credentials, and each is refused or has expired.
func (r *record) allRefused() bool {
	if cached := r.result.cached; cached == nil || len(cached.Credentials) == 0 || len(r.attempts) < len(r.result.credentials) {
		return false
	}
	return !slices.ContainsFunc(r.attempts, func(a attempted) bool { return a.failure == nil || a.failure.Next != attempt.Refused })
}

// appendSteps adds a step for each of the record's sources, or one for the provider if it gave none.
func (r *record) appendSteps(trace Trace) Trace {
	provider, first := r.provider(), len(trace)
	switch {
	case r.notAsked != "":
		return append(trace, Step{Provider: provider, Outcome: OutcomeNotAsked, Message: r.notAsked})
	case r.skipped != nil && len(r.attempts) == 0:
		return append(trace, Step{Provider: provider, Source: r.query.key.part, Outcome: OutcomePending})
	case provider != "" || len(r.attempts) == 0:
		trace = r.result.appendSteps(trace, provider)
	}
	gone := first // a source that a second fetch no longer gives stands before the others
	for _, a := range r.attempts {
		i := first + slices.IndexFunc(trace[first:], func(s Step) bool { return s.Source == a.Source })
		if i < first {
			trace, i = slices.Insert(trace, gone, Step{Provider: provider, Source: a.Source}), gone
			gone++
		}
		trace[i].Outcome, trace[i].Reason, trace[i].Message = a.outcome()
	}
	return trace
}

func (a attempted) outcome() (Outcome, Reason, string) {
	switch f := a.failure; {
	case f == nil, f.Next == attempt.Stop && ReasonOf(f.Err) == NotFound:
		return OutcomeAccepted, "", ""
	case f == errExpired:
		return OutcomeFailed, "", f.Summary
	case f.Next == attempt.Refused:
		return OutcomeRefused, "", f.Summary
	default:
		return OutcomeFailed, ReasonOf(f.Err), f.Summary
	}
}

// appendSteps describes a result as if none of its credentials had been tried.
func (r *providerResult) appendSteps(trace Trace, provider string) Trace {
	if r.failed() {
		step := failedStep(r.failure)
		step.Provider = provider
		return append(trace, step)
	}
	notes := append([]string(nil), r.notes...)
	if r.failure != nil {
		notes = append(notes, notRenewed+r.failure.Message)
	}
	if len(r.credentials) == 0 && (len(r.deferred) == 0 || len(notes) > 0) {
		return append(trace, Step{Provider: provider, Outcome: OutcomeEmpty, Notes: notes})
	}
	for _, c := range r.credentials {
		trace, notes = append(trace, Step{Provider: provider, Source: c.Source, Outcome: OutcomeFound, Notes: notes}), nil
	}
	return trace
}

// trace returns what became of each source, in the chain's order.
func (s *search) trace() Trace {
	trace := make(Trace, 0, len(s.records))
	for i := range s.records {
		trace = s.records[i].appendSteps(trace)
	}
	for _, c := range s.heldBack { // these were not needed, so their earlier outcome stands
		was, _ := s.earlierFailure(c)
		if step := trace.find(was.Provider, was.Source); step != nil {
			step.Outcome, step.Reason, step.Message = was.Outcome, was.Reason, was.Message
		}
	}
	return trace
}

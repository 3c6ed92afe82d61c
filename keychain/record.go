package keychain

import (
	"errors"
	"slices"

	"github.com/ctxchain/ctxchain/internal/seam"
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

// An attempted is a credential that was tried.
type attempted struct {
	Credential
	seam.Outcome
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
	return !slices.ContainsFunc(r.attempts, func(a attempted) bool { return a.Next != seam.Refused })
}

// appendSteps adds a step for each of the record's sources, or one for the provider if it gave none.
func (r *record) appendSteps(trace Trace, forTenant bool) Trace {
	provider, first := r.provider(), len(trace)
	switch {
	case r.notAsked != "":
		return append(trace, Step{Provider: provider, Outcome: OutcomeNotAsked, Message: r.notAsked})
	case r.skipped != nil && len(r.attempts) == 0:
		return append(trace, Step{Provider: provider, Source: r.query.key.part, Outcome: OutcomePending})
	case provider != "":
		trace = r.result.appendSteps(trace, provider, forTenant)
	}
	gone := first // a source that a second fetch no longer gives stands before the others
	for _, a := range r.attempts {
		if a.Unsent && !a.Anonymous() { // the outcome is that of anonymous access
			continue
		}
		i := first + slices.IndexFunc(trace[first:], func(s Step) bool { return s.Source == a.Source })
		if i < first {
			trace, i = slices.Insert(trace, gone, Step{Provider: provider, Source: a.Source}), gone
			gone++
		}
		trace[i].Outcome, trace[i].Reason, trace[i].Message = a.describe(forTenant)
	}
	return trace
}

func (a attempted) describe(forTenant bool) (Outcome, Reason, string) {
	summary := a.Summary
	if forTenant {
		summary = a.TenantSummary
	}
	switch {
	case a.Err == nil, a.Next == seam.Stop && ReasonOf(a.Err) == NotFound:
		return OutcomeAccepted, "", ""
	case a.Next == seam.Refused && !errors.Is(a.Err, errExpired):
		return OutcomeRefused, "", summary
	default:
		return OutcomeFailed, ReasonOf(a.Err), summary
	}
}

// appendSteps describes a result as if none of its credentials had been tried.
func (r *providerResult) appendSteps(trace Trace, provider string, forTenant bool) Trace {
	failure := r.failure
	if failure != nil && forTenant {
		failure = failure.forTenant()
	}
	if r.failed() {
		step := failedStep(failure)
		step.Provider = provider
		return append(trace, step)
	}
	notes := append([]string(nil), r.notes...)
	if failure != nil {
		notes = append(notes, notRenewed+failure.Message)
	}
	if len(r.credentials) == 0 && (len(r.deferred) == 0 || len(notes) > 0) {
		return append(trace, Step{Provider: provider, Outcome: OutcomeEmpty, Notes: notes})
	}
	for _, c := range r.credentials {
		trace, notes = append(trace, Step{Provider: provider, Source: c.Source, Outcome: OutcomeFound, Notes: notes}), nil
	}
	return trace
}

// trace returns what became of each source, in the chain's order. For a tenant, each
// of the process's own sources has only its provider, its outcome and its Reason.
func (s *search) trace(forTenant bool) Trace {
	trace := make(Trace, 0, len(s.records))
	for i := range s.records {
		r, first := &s.records[i], len(trace)
		trace = r.appendSteps(trace, forTenant)
		if !forTenant { // the earlier trace is the operator's
			s.restoreHeldBack(trace[first:], i)
		}
		if forTenant && (r.query.key.lent || r.notAsked != "") {
			for j, step := range trace[first:] {
				trace[first+j] = Step{Provider: step.Provider, Outcome: step.Outcome, Reason: step.Reason}
			}
		}
	}
	if forTenant {
		trace = slices.CompactFunc(trace, func(a, b Step) bool { return a.String() == b.String() })
	}
	return trace
}

// restoreHeldBack gives the steps of a record's sources that were held back, and not needed, their earlier outcome.
func (s *search) restoreHeldBack(steps Trace, record int) {
	for _, c := range s.heldBack {
		was, _ := s.earlierFailure(c)
		if step := steps.find(was.Provider, was.Source); step != nil && c.record == record {
			step.Outcome, step.Reason, step.Message = was.Outcome, was.Reason, was.Message
		}
	}
}

// attempts yields each attempt with its record, in the chain's order.
func (s *search) attempts(yield func(*record, *attempted) bool) {
	for i := range s.records {
		r := &s.records[i]
		for j := range r.attempts {
			if !yield(r, &r.attempts[j]) {
				return
			}
		}
	}
}

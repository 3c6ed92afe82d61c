package keychain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/internal/rank"
	"github.com/ctxchain/ctxchain/internal/seam"
)

// notRenewed begins the note for a provider whose refresh failed.
const notRenewed = "not renewed: "

// A Trace lists the sources of a lookup, in the chain's order. It holds no secret.
type Trace []Step

// A Step is one source and what became of it.
type Step struct {
	// Provider is empty for the anonymous attempt.
	Provider string `json:"provider,omitempty"`
	// Source is the credential's, or empty where the provider gave none.
	Source  string  `json:"source,omitempty"`
	Outcome Outcome `json:"outcome"`
	// Reason is set where the Outcome is OutcomeFailed.
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Notes are the provider's, on the first of its steps.
	Notes []string `json:"notes,omitempty"`
}

// An Outcome is what became of a source.
type Outcome string

// The outcomes.
const (
	OutcomeAccepted Outcome = "accepted"  // the registry let the credential in
	OutcomeRefused  Outcome = "refused"   // the registry refused it
	OutcomeFound    Outcome = "found"     // the provider has it, and it was not tried
	OutcomeEmpty    Outcome = "empty"     // the provider has nothing for the target
	OutcomeFailed   Outcome = "failed"    // the provider, or the attempt, failed
	OutcomePending  Outcome = "pending"   // the provider was slow, and was not waited for
	OutcomeNotAsked Outcome = "not asked" // it does not serve the target, or is kept from workloads
)

// Accepted returns the step whose credential the registry let in.
func (t Trace) Accepted() (Step, bool) {
	step := firstOf(t, func(s Step) bool { return s.Outcome == OutcomeAccepted })
	return step, step.Outcome == OutcomeAccepted
}

func (t Trace) find(provider, source string) *Step {
	if i := slices.IndexFunc(t, func(s Step) bool { return s.Provider == provider && s.Source == source }); i >= 0 {
		return &t[i]
	}
	return nil
}

// String returns the trace as one line.
func (t Trace) String() string {
	lines := make([]string, len(t))
	for i, step := range t {
		lines[i] = step.String()
	}
	return strings.Join(lines, ", ")
}

// besides returns the steps without what e's Reason and Message, or an earlier step, have said already.
func (t Trace) besides(e *Error) Trace {
	told := map[string]bool{"": true, "401 " + string(e.Reason): true}
	isTold := func(text string) bool {
		cause := strings.TrimPrefix(text, notRenewed)
		defer func() { told[cause] = true }()
		return told[cause] || strings.Contains(e.Message, cause)
	}
	rest := make(Trace, 0, len(t))
	for _, step := range t {
		if step.Reason == e.Reason {
			step.Reason = ""
		}
		if isTold(step.Message) {
			step.Message = ""
		}
		step.Notes = slices.DeleteFunc(slices.Clone(step.Notes), isTold)
		if step.Outcome != OutcomeAccepted || len(step.Notes) > 0 || step.Source != e.Source {
			rest = append(rest, step)
		}
	}
	return rest
}

// String returns the step as "provider source: outcome (details)".
func (s Step) String() string {
	text := strings.TrimSpace(s.Provider+" "+s.Source) + ": " + string(s.Outcome)
	if detail := s.Detail(); detail != "" {
		text += " (" + detail + ")"
	}
	return text
}

// Detail joins the Reason, Message and Notes.
func (s Step) Detail() string {
	cause := strings.Trim(string(s.Reason)+": "+s.Message, ": ")
	return strings.TrimPrefix(strings.Join(append([]string{cause}, s.Notes...), "; "), "; ")
}

func (s Step) isFailure() bool { return s.Outcome == OutcomeRefused || s.Outcome == OutcomeFailed }

// trace returns what became of each source, in the chain's order. For a tenant, each
// of the process's own sources has only its provider, its outcome and its Reason.
func (s *search) trace(forTenant bool) (trace Trace) {
	for _, r := range s.records {
		for _, step := range s.withAttempts(r.steps(forTenant), r, forTenant) {
			was := s.earlier.find(step.Provider, step.Source)
			switch {
			case forTenant && r.key.lent:
				step = Step{Provider: step.Provider, Outcome: step.Outcome, Reason: step.Reason}
			case !forTenant && step.Outcome == OutcomeFound && was != nil && was.isFailure(): // it was held back, and not needed
				step.Outcome, step.Reason, step.Message = was.Outcome, was.Reason, was.Message
			}
			trace = append(trace, step)
		}
	}
	if forTenant {
		return slices.CompactFunc(trace, func(a, b Step) bool { return a.String() == b.String() })
	}
	return trace
}

// steps describes a record as if none of its credentials had been tried.
func (r *record) steps(forTenant bool) (steps Trace) {
	if r.cache == nil { // anonymous access has only its attempt
		return nil
	}
	step, failure := Step{Provider: r.cache.name, Notes: slices.Clone(r.Notes)}, r.failure
	if failure != nil && forTenant {
		failure = failure.forTenant()
	}
	switch {
	case r.notAsked != "":
		step.Outcome, step.Message = OutcomeNotAsked, r.notAsked
	case r.pending != nil && len(r.Credentials) == 0:
		step.Outcome, step.Source = OutcomePending, r.key.part
	case failure != nil && len(r.Credentials) == 0:
		step.Outcome, step.Reason, step.Message = OutcomeFailed, failure.Reason, failure.Message
	case failure != nil:
		step.Notes = append(step.Notes, notRenewed+failure.Message)
	case len(r.Credentials) == 0 && (len(r.Deferred) == 0 || len(r.Notes) > 0):
		step.Outcome = OutcomeEmpty
	}
	if step.Outcome != "" {
		return Trace{step}
	}
	for _, c := range r.Credentials {
		step.Source, step.Outcome = c.Source, OutcomeFound
		steps = append(steps, step)
		step.Notes = nil
	}
	return steps
}

// withAttempts gives a record's steps the outcomes of its attempts.
func (s *search) withAttempts(steps Trace, r *record, forTenant bool) Trace {
	var gone Trace // the sources that a second fetch no longer gives
	provider := cmp.Or(r.cache, new(providerCache)).name
	for _, a := range s.attempts {
		if a.from != r || (a.Unsent && !a.Anonymous()) { // then the outcome is that of anonymous access
			continue
		}
		step := cmp.Or(steps.find(provider, a.Source), gone.find(provider, a.Source))
		if step == nil {
			gone = append(gone, Step{Provider: provider, Source: a.Source})
			step = &gone[len(gone)-1]
		}
		message := a.Summary
		if forTenant {
			message = a.TenantSummary
		}
		switch {
		case a.Err == nil, a.Next == seam.Stop && ReasonOf(a.Err) == NotFound:
			step.Outcome, step.Reason, step.Message = OutcomeAccepted, "", ""
		case a.isRefused() && a.Rank != rank.None:
			step.Outcome, step.Reason, step.Message = OutcomeRefused, "", message
		default:
			step.Outcome, step.Reason, step.Message = OutcomeFailed, ReasonOf(a.Err), message
		}
	}
	return slices.Insert(steps, 0, gone...)
}

package keychain

import (
	"slices"
	"strings"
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
	i := slices.IndexFunc(t, func(s Step) bool { return s.Outcome == OutcomeAccepted })
	if i < 0 {
		return Step{}, false
	}
	return t[i], true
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
		if step.Outcome != OutcomeAccepted || len(step.Notes) > 0 || !strings.Contains(e.Message, "accepted "+step.Source) {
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
	if cause == "" {
		return strings.Join(s.Notes, "; ")
	}
	return strings.Join(append([]string{cause}, s.Notes...), "; ")
}

func failedStep(e *Error) Step {
	return Step{Provider: e.Provider, Outcome: OutcomeFailed, Reason: e.Reason, Message: e.Message}
}

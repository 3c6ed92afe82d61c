package keychain

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/scrub"
)

// What a tenant reads in place of the operator's sources and their failures.
const (
	operatorSource  = "the operator's credential"
	operatorFailure = "a credential source of the operator's has failed"
	operatorHint    = "add a pull secret, or ask the operator, whose log has the cause"
)

// TenantMessage returns the text of err as a tenant may read it, in a condition or
// an Event. Where err is or wraps the failure of a workload's lookup, that keeps
// its Reason and what became of the workload's own sources. Of the process's own
// it keeps only the provider's name and the outcome: no path, role or account, and
// nothing that a registry said to their credentials. Any other text stays as it is.
func TenantMessage(err error) string {
	if err == nil {
		return ""
	}
	return replaceForTenant(err.Error(), err)
}

func replaceForTenant(text string, err error) string {
	switch e := err.(type) { //nolint:errorlint // this is the walk through the tree
	case *Error:
		if e.forTenant != nil {
			shown := *e.forTenant
			shown.Reason, shown.Target = e.Reason, e.Target
			return strings.ReplaceAll(text, e.Error(), shown.Error())
		}
		return replaceForTenant(text, e.Err)
	case interface{ Unwrap() []error }:
		for _, part := range e.Unwrap() {
			text = replaceForTenant(text, part)
		}
	case error:
		return replaceForTenant(text, errors.Unwrap(e))
	}
	return text
}

// failed returns the error of a lookup that came to these records. For a workload
// it also holds what TenantMessage shows.
func (c *Chain) failed(cause *Error, records []record) *Error {
	if c.workloadKey == "" {
		return cause
	}
	shown := Error{Provider: cause.Provider, Message: cause.message(), Hint: cause.Hint}
	if cause.Provider != "" {
		shown.Message, shown.Hint = scrub.Paths(shown.Message), scrub.Paths(shown.Hint)
	}
	var operators []string
	for i := range records {
		if r := &records[i]; r.query.key.shared {
			operators = append(operators, r.provider())
			r.conceal(cause, &shown)
		}
	}
	for _, step := range cause.Trace {
		switch {
		case slices.Contains(operators, step.Provider):
			step = Step{Provider: step.Provider, Outcome: step.Outcome, Reason: step.Reason}
		case step.Source == "": // the message is a provider's, and not a registry's
			step.Message = scrub.Paths(step.Message)
		}
		step.Notes = slices.Clone(step.Notes)
		for i, note := range step.Notes {
			step.Notes[i] = scrub.Paths(note)
		}
		if n := len(shown.Trace); n == 0 || shown.Trace[n-1].String() != step.String() {
			shown.Trace = append(shown.Trace, step)
		}
	}
	cause.forTenant = &shown
	return cause
}

// conceal takes what stems from one of the process's own sources out of shown.
func (r *record) conceal(cause, shown *Error) {
	isCause := func(e *Error) bool { return e != nil && e.Provider == cause.Provider && e.Message == cause.Message }
	if isCause(r.result.failure) || isCause(r.result.incomplete) {
		shown.Message, shown.Hint = operatorFailure, operatorHint
		return
	}
	for _, a := range r.attempts {
		if a.failure == nil {
			continue
		}
		// A registry's answer to a credential may say whose that is.
		e, _ := errs.AsType[*Error](a.failure.Err)
		response, responded := errs.AsType[*transport.Error](a.failure.Err)
		if isCause(e) && cause.Reason != NotFound && (responded || cause.Reason == Unauthorized) {
			shown.Message, shown.Hint = "the registry refused "+operatorSource, operatorHint
			if responded {
				shown.Message = fmt.Sprintf("the registry answered %d to %s", response.StatusCode, operatorSource)
			}
		}
		if isCause(e) && responded && cause.Reason == NotFound { // it keeps its text, but not the registry's words in it
			shown.Message = strings.ReplaceAll(shown.Message, a.failure.Summary, strconv.Itoa(response.StatusCode))
		}
		shown.Message = strings.ReplaceAll(shown.Message, "accepted "+a.Source, "accepted "+operatorSource)
		if strings.Contains(shown.Hint, a.Source) {
			shown.Hint = operatorHint
		}
	}
}

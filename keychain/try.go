package keychain

import (
	"context"
	"errors"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/seam"
)

// Try calls attempt with one credential after another, and last with none. If
// attempt returns nil, Try is done. An error marked with [Refused], or a
// *transport.Error with status 401 or 403, moves on to the next credential. Any
// other error ends the search, and is returned as it is.
//
// Providers are asked one at a time, and only until a credential is accepted.
// When all the credentials of a cached result are refused, Try fetches it again
// (at most once per scope in 10s) and tries those that have changed. Before it
// gives up on a refusal, it also fetches every scope that has Recheck set.
//
// Try skips an Optional scope that takes longer than Patience. If nothing else
// works, it then waits for that scope. So a public image resolves promptly while
// a metadata server hangs, and a slow metadata server is still used.
//
// When everything is refused, the error is the failure of a provider, a
// transient one first. If no provider failed, its Reason is Unauthorized.
func (c *Chain) Try(ctx context.Context, target authn.Resource, attempt func(context.Context, Credential) error) error {
	if failure := c.admit(ctx, target, RegistryUnavailable); failure != nil {
		return failure
	}
	s := c.newSearch(target, forTry)
	s.try(ctx, func(ctx context.Context, credential Credential) seam.Outcome {
		return outcomeOf(attempt(ctx, credential))
	})
	if s.accepted {
		return nil
	}
	if s.final != nil && s.stopped == nil {
		return s.final.Err
	}
	s.explainRefusals()
	_, failure := s.outcome()
	return failure
}

// try calls attempt with each candidate, until the search ends.
func (s *search) try(ctx context.Context, attempt func(context.Context, Credential) seam.Outcome) {
	for candidate := range s.candidates(ctx) {
		switch r := &s.records[candidate.record]; {
		case ctx.Err() != nil:
			s.stopped = contextFailure(ctx, RegistryUnavailable, "before a credential was accepted").ShowToTenant()
		case r.result.cached != nil && due(candidate.Expires, time.Now()):
			s.report(candidate, expired)
		default:
			credential := candidate.clone()
			credential.Shared = r.query.key.lent
			s.report(candidate, attempt(ctx, credential))
		}
	}
}

// outcome returns the trace of a search that has ended, and its error unless a credential was accepted.
func (s *search) outcome() (Trace, *Error) {
	if s.accepted {
		return s.trace(false), nil
	}
	cause := s.stopped
	if cause == nil && s.final != nil {
		cause, _ = errs.AsType[*Error](s.final.Err)
	}
	if cause == nil {
		cause = s.rootCause()
	}
	failure := cause.forLookup(s.target, s.trace(false))
	failure.tenantTrace = s.trace(true)
	return failure.Trace, failure
}

// expired stands in for the attempt with a credential that expired while others were tried.
var expired = seam.Outcome{Err: errExpired, Summary: errExpired.Error(), TenantSummary: errExpired.Error(), Next: seam.Refused}

var errExpired = errors.New("it expired before its turn")

// outcomeOf says what the error of a caller's attempt means to the search. Its texts are left to explainRefusals.
func outcomeOf(err error) seam.Outcome {
	if marked, ok := errs.AsType[*refusal](err); ok {
		return seam.Outcome{Err: marked.error, Next: seam.Refused} // without the mark, which an enclosing Try would take for its own
	}
	if _, isTyped := errs.AsType[*Error](err); !isTyped && ReasonOf(err) == Unauthorized {
		return seam.Outcome{Err: err, Next: seam.Refused}
	}
	return seam.Outcome{Err: err}
}

// explainRefusals puts the errors of a caller's attempts into words. The caller has seen
// every credential, so any error may hold any of them. They are cleaned together, since
// doing that for each would take time in proportion to the square of their number.
func (s *search) explainRefusals() {
	var failed []*seam.Outcome
	var texts, secrets []string
	for _, a := range s.attempts {
		if a.Err == errExpired { //nolint:errorlint // it is never wrapped
			continue
		}
		text := a.Err.Error()
		if typed, ok := errs.AsType[*Error](a.Err); ok {
			text = typed.message()
		}
		failed, texts, secrets = append(failed, &a.Outcome), append(texts, text), append(secrets, a.secrets()...)
	}
	for i, text := range scrub.Texts(texts, secrets...) {
		const hint = "check the name and the login"
		outcome := failed[i]
		if outcome.Summary = text; outcome.Next == seam.Refused {
			outcome.Err = &Error{Reason: Unauthorized, Message: "denied (" + text + ")", Hint: hint, Tenant: TenantText{"denied", hint}, Err: outcome.Err}
		}
	}
}

// Refused marks err, for [Chain.Try], as the registry's refusal of a credential.
// It returns nil for nil.
func Refused(err error) error {
	if err == nil {
		return nil
	}
	return &refusal{err}
}

// A refusal is an error that Refused has marked.
type refusal struct{ error }

func (r *refusal) Unwrap() error { return r.error }

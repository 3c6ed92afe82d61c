package keychain

import (
	"context"
	"errors"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/attempt"
	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/scrub"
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
	_, err := c.TryTraced(ctx, target, nil, attempt)
	return err
}

// TryTraced is like Try, and also returns what became of each source. Pass that
// trace as earlier to a later call for the same operation: the sources that were
// refused or failed are then held back, and tried only if they are needed.
func (c *Chain) TryTraced(ctx context.Context, target authn.Resource, earlier Trace, attempt func(context.Context, Credential) error) (Trace, error) {
	target, failure := c.admitToTry(ctx, target)
	if failure != nil {
		return nil, failure
	}
	buffer := recordBuffers.Get().(*recordBuffer)
	s := search{chain: c, target: target, purpose: forTry, unasked: c.caches, records: buffer[:0], earlier: earlier, readsBefore: c.reads.Load()}
	defer buffer.release(&s)
	var secrets []string // of every credential that attempt has seen
	for candidate := range s.candidates(ctx) {
		switch {
		case ctx.Err() != nil:
			s.stopped = contextFailure(ctx, RegistryUnavailable, "before a credential was accepted")
		case s.records[candidate.record].result.cached != nil && !candidate.Expires.IsZero() && due(candidate.Expires, time.Now()):
			s.report(candidate, errExpired)
		default:
			credential := candidate.clone()
			credential.Shared = s.records[candidate.record].query.key.shared
			err := attempt(ctx, credential)
			if err != nil {
				secrets = append(secrets, candidate.secrets()...)
			}
			s.report(candidate, asFailure(err, secrets))
		}
	}

	trace := s.trace()
	switch {
	case s.accepted:
		return trace, nil
	case s.stopped != nil:
		return trace, c.failed(s.stopped.forLookup(target, trace), s.records)
	case s.final == nil:
		return trace, c.failed(s.rootCause(trace).forLookup(target, trace), s.records)
	case s.final.Foreign:
		return trace, s.final.Err
	}
	failure, _ = errs.AsType[*Error](s.final.Err)
	return trace, c.failed(failure.forLookup(target, trace), s.records)
}

// admitToTry returns the target as providers are to see it, or why the lookup cannot begin.
func (c *Chain) admitToTry(ctx context.Context, target authn.Resource) (authn.Resource, *Error) {
	if allowed, ok := target.(attempt.Allowed); ok {
		return allowed.Resource, c.admit(ctx, allowed.Resource, RegistryUnavailable)
	}
	return target, c.admitAllowed(ctx, target, RegistryUnavailable)
}

// errExpired stands in for the attempt with a credential that expired while others were tried.
var errExpired = &attempt.Failure{Err: errors.New("expired"), Summary: "it expired before its turn", Next: attempt.Refused}

// asFailure says what the error of an attempt means to the search. It returns nil for nil.
func asFailure(err error, secrets []string) *attempt.Failure {
	if err == nil {
		return nil
	}
	if failure, ok := errs.AsType[*attempt.Failure](err); ok {
		return failure
	}
	message := err.Error()
	typed, isTyped := errs.AsType[*Error](err)
	if isTyped {
		message = typed.message()
	}
	failure := &attempt.Failure{Err: err, Summary: scrub.Text(message, secrets...), Foreign: true}
	marked, isMarked := errs.AsType[*refusal](err)
	if isMarked {
		err = marked.error // or an enclosing Try would take our error for one more refusal
	}
	if isMarked || (!isTyped && ReasonOf(err) == Unauthorized) {
		failure.Next = attempt.Refused
		failure.Err = &Error{Reason: Unauthorized, Message: "denied (" + failure.Summary + ")", Hint: "check the name and the login", Err: err}
	}
	return failure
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

package keychain

import (
	"context"
	"errors"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/attempt"
	"github.com/ctxchain/ctxchain/internal/scrub"
)

// Try calls attempt with one credential after another, and last with none. If
// attempt returns nil, Try is done. An error marked with [Refused], or a
// *transport.Error with status 401 or 403, moves on to the next credential. Any
// other error ends the search, and is returned as it is.
//
// Providers are asked one at a time, and only until a credential is accepted.
// When all the credentials of a cached result are refused, Try fetches it again
// (at most once per scope in 10s) and tries those that have changed.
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
	if err := c.admit(ctx, target, RegistryUnavailable); err != nil {
		return nil, err
	}
	buffer := recordBuffers.Get().(*recordBuffer)
	s := search{chain: c, target: target, purpose: forTry, unasked: c.caches, records: buffer[:0], earlier: earlier}
	defer buffer.release(&s)
	var secrets []string // of every credential that attempt has seen
	for candidate := range s.candidates(ctx) {
		switch {
		case ctx.Err() != nil:
			s.stopped = contextFailure(ctx, RegistryUnavailable, "before a credential was accepted")
		case s.records[candidate.record].result.cached != nil && !candidate.Expires.IsZero() && due(candidate.Expires, time.Now()):
			s.report(candidate, errExpired)
		default:
			err := attempt(ctx, candidate.clone())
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
		return trace, s.stopped.forLookup(target, trace)
	case s.final != nil:
		return trace, s.final
	}
	return trace, s.rootCause(trace).forLookup(target, trace)
}

// errExpired stands in for the attempt with a credential that expired while others were tried.
var errExpired = &attempt.Failure{Err: errors.New("expired"), Summary: "it expired before its turn", Next: attempt.Refused}

// asFailure says what the error of an attempt means to the search. It returns nil for nil.
func asFailure(err error, secrets []string) *attempt.Failure {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*attempt.Failure](err); ok {
		return failure
	}
	message := err.Error()
	typed, isTyped := errors.AsType[*Error](err)
	if isTyped {
		message = typed.message()
	}
	failure := &attempt.Failure{Err: err, Summary: scrub.Text(message, secrets...)}
	marked, isMarked := errors.AsType[*refusal](err)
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

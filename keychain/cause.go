package keychain

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/seam"
)

// A rank says how well a failure explains a search in which nothing worked. The higher, the better.
type rank int

// A source that might have served, but failed for a passing reason, comes first:
// then the error is transient, whatever the others were told. What a login was
// told comes before what anonymous access was told.
const (
	rankUnexplained rank = iota + 1
	rankAnonymousRefused
	rankAnonymousTurnedAway // by a 404, or a rule of the registry
	rankLoginRefused
	rankProviderExcluded
	rankProviderFailed
	rankRequiredFailed
	rankLoginTurnedAway
	rankLoginBlocked // it might have been let in
	rankProviderMayPass
	rankRequiredMayPass
	rankAttemptMayPass
)

// rootCause returns the most telling failure of a search that has run out of
// credentials. Of several equals, it takes the first in the chain's order.
func (s *search) rootCause() *Error {
	var (
		best     rank
		cause    = Error{Reason: ProviderUnavailable, Message: "every credential expired before its turn"}
		tried    *attempted // the attempt that cause is from, if any
		refusal  error      // the first
		hadLogin bool
	)
	for i := range s.records {
		r := &s.records[i]
		if failure, rank := s.rankFailure(r); rank > best {
			best, cause, tried = rank, *r.query.explain(failure), nil
		}
		for j := range r.attempts {
			a := &r.attempts[j]
			e, ok := errs.AsType[*Error](a.Err)
			if !ok {
				continue
			}
			if hadLogin = hadLogin || !a.Anonymous(); refusal == nil {
				refusal = e.Err
			}
			if rank := rankAttempt(a, e); rank > best {
				best, cause, tried = rank, *e, a
			}
		}
	}

	switch {
	case tried == nil:
		cause.Err = errors.Join(cause.Err, refusal)
	case best == rankAnonymousRefused && !hadLogin:
		cause.Message, cause.Hint = "no credential was found", "log in, or check the name"
		if !s.chain.workload.IsZero() {
			cause.Hint = "add a pull secret"
		}
		cause.Tenant = TenantText{cause.Message, cause.Hint}
	case best == rankLoginRefused:
		s.hintAtTrailingSpace(&cause)
	case cause.Reason == NotFound: // no other source could see it either, so this one was let in
		tried.Next = seam.Stop
		if tried.Unsent {
			s.recordAnonymous(tried.Outcome)
		}
	}
	return &cause
}

// setupFailed reports whether a source that was set up for this registry has failed, and so may hold a login for it.
func (s *search) setupFailed() bool {
	return slices.ContainsFunc(s.records, func(r record) bool {
		failure := r.result.whyEmpty()
		return failure != nil && failure.Reason != ProviderExcluded && !r.query.isIncidental()
	})
}

// isIncidental reports whether the source is asked though nobody has set it up for this registry.
func (q *query) isIncidental() bool { return q.need == Optional || q.fallback }

// rankFailure returns the provider's failure, which may be that of a refresh or of a part of its source.
func (s *search) rankFailure(r *record) (*Error, rank) {
	failure, required := r.result.failure, r.query.need == Required
	hadLogin := func(other record) bool { return other.query.cache == r.query.cache && len(other.attempts) > 0 }
	if incomplete := r.result.incomplete; failure == nil && incomplete != nil && (Transient(incomplete) || !slices.ContainsFunc(s.records, hadLogin)) {
		failure = incomplete
	}
	switch {
	case failure == nil, s.purpose == forResolve && r.query.isIncidental():
		return nil, 0
	case Transient(failure) && required:
		return failure, rankRequiredMayPass
	case Transient(failure):
		return failure, rankProviderMayPass
	case required:
		return failure, rankRequiredFailed
	case failure.Reason == ProviderExcluded:
		return failure, rankProviderExcluded
	}
	return failure, rankProviderFailed
}

func rankAttempt(a *attempted, e *Error) rank {
	refused := a.Next == seam.Refused
	switch {
	case refused && a.Anonymous():
		return rankAnonymousRefused
	case refused:
		return rankLoginRefused
	case e.Reason == Unauthorized, e.Reason == RegistryUnavailable && isClientError(e): // it was not sent, or got a bare 400
		return rankUnexplained
	case Transient(e):
		return rankAttemptMayPass
	case a.Anonymous():
		return rankAnonymousTurnedAway
	case e.Reason == Blocked:
		return rankLoginBlocked
	}
	return rankLoginTurnedAway
}

// isClientError reports whether the server blamed the request, rather than a condition that may pass.
func isClientError(err error) bool {
	response, ok := errs.AsType[*transport.Error](err)
	return ok && response.StatusCode != http.StatusRequestTimeout && response.StatusCode < 499 // nginx's status for a closed request
}

// hintAtTrailingSpace changes the hint of a refusal if a password that was refused ends in white space.
func (s *search) hintAtTrailingSpace(cause *Error) {
	for r, a := range s.attempts {
		if password := a.Config.Password; a.Next == seam.Refused && password != strings.TrimRightFunc(password, unicode.IsSpace) {
			cause.Hint = "the password from " + a.Source + " ends in white space, such as the trailing newline that echo adds without -n"
			if !r.query.key.lent {
				cause.Tenant.Hint = cause.Hint
			}
			return
		}
	}
}

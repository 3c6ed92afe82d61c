package keychain

import (
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/hint"
	"github.com/ctxchain/ctxchain/internal/rank"
	"github.com/ctxchain/ctxchain/internal/seam"
)

// failure returns the error of a search in which no credential was accepted.
func (s *search) failure() *Error {
	cause := s.stopped
	if cause == nil && s.final != nil {
		cause, _ = errs.AsType[*Error](s.final.Err)
	}
	if cause == nil {
		cause = s.rootCause()
	}
	failure := cause.forLookup(s.target)
	failure.Trace, failure.tenantTrace = s.trace(false), s.trace(true)
	return failure
}

// rootCause returns the most telling failure of a search that has run out of credentials.
func (s *search) rootCause() *Error {
	source, sourceRank := rank.Best(s.records, s.rankSource)
	tried, triedRank := rank.Best(s.attempts, func(a *attempted) rank.Rank { return a.Rank })
	if sourceRank > triedRank {
		cause := source.explain(s.failureOf(source))
		if len(s.attempts) > 0 { // so that errors.As still finds the registry's answer
			cause.Err = errors.Join(cause.Err, errors.Unwrap(s.attempts[0].Err))
		}
		return cause
	}
	if tried == nil {
		return (&Error{Reason: ProviderUnavailable, Message: "every credential expired before its turn"}).ShowToTenant()
	}

	cause := *tried.Err.(*Error) //nolint:errorlint // an outcome that has a rank holds one
	hadLogin := slices.ContainsFunc(s.attempts, func(a *attempted) bool { return !a.Anonymous() && a.Rank != rank.None })
	switch {
	case triedRank == rank.AnonymousRefused && !hadLogin:
		cause.Message, cause.Hint, cause.HintKind = "no credential was found", "log in, or check the name", hint.LogIn
		if !s.chain.workload.IsZero() {
			cause.Hint, cause.HintKind = "add a pull secret", ""
		}
		return cause.ShowToTenant()
	case triedRank == rank.LoginRefused:
		s.hintAtTrailingSpace(&cause)
	case cause.Reason == NotFound: // no other source could see it either, so this one was let in
		tried.Next = seam.Stop
	}
	return &cause
}

// failureOf returns a source's failure, which may be that of a refresh or of a part of the source.
// A part that will stay unreadable does not count if the provider had a login to try.
func (s *search) failureOf(r *record) *Error {
	hadLogin := slices.ContainsFunc(s.attempts, func(a *attempted) bool { return a.from.cache == r.cache })
	if r.failure == nil && r.Incomplete != nil && (Transient(r.Incomplete) || !hadLogin) {
		return r.Incomplete
	}
	return r.failure
}

func (s *search) rankSource(r *record) rank.Rank {
	failure, required := s.failureOf(r), r.scope.Need == Required
	switch {
	case failure == nil, s.purpose == forResolve && r.isIncidental():
		return rank.None
	case Transient(failure) && required:
		return rank.RequiredMayPass
	case Transient(failure):
		return rank.SourceMayPass
	case required:
		return rank.RequiredFailed
	case failure.Reason == ProviderExcluded:
		return rank.SourceExcluded
	}
	return rank.SourceFailed
}

// setupFailed reports whether a source that was set up for this registry has failed, and so may hold a login for it.
func (s *search) setupFailed() bool {
	return slices.ContainsFunc(s.records, func(r *record) bool {
		failure := r.whyEmpty()
		return failure != nil && failure.Reason != ProviderExcluded && !r.isIncidental()
	})
}

// isIncidental reports whether the source is asked though nobody has set it up for this registry.
func (q *query) isIncidental() bool { return q.scope.Need == Optional || q.fallback }

// explain returns the lookup's own copy of the source's failure, with the text that a tenant may read.
func (q *query) explain(failure *Error) *Error {
	e := failure.forLookup(q.target)
	e.Tenant = tenantText(failure, q.key.lent)
	return e
}

// hintAtTrailingSpace changes the hint of a refusal if a password that was refused ends in white space.
func (s *search) hintAtTrailingSpace(cause *Error) {
	for _, a := range s.attempts {
		if password := a.Config.Password; a.isRefused() && password != strings.TrimRightFunc(password, unicode.IsSpace) {
			cause.Hint = "the password from " + a.Source + " ends in white space, such as the trailing newline that echo adds without -n"
			cause.HintKind = hint.TrimPassword
			if !a.from.key.lent {
				cause.Tenant.Hint = cause.Hint
			}
			return
		}
	}
}

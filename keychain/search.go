package keychain

import (
	"context"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/seam"
)

// A purpose is the method that a search serves.
type purpose int

const (
	forTry purpose = iota
	forResolve
	forExplain // it tries nothing, and so goes through every provider
)

// A search tries the credentials for one target until one is accepted. It belongs to
// one goroutine, so it has no lock. Its order is:
//
//  1. each provider's credentials, with its deferred sources where it has put them;
//  2. after a cached result whose credentials were all refused, those of a new fetch;
//  3. anonymous access;
//  4. if anything was refused, the scopes that have Recheck set, read anew;
//  5. the credentials for which the caller has asked for a second chance;
//  6. the providers that were skipped because they were slow.
//
// A source that failed in an earlier search is held back until something else fails.
// Once the registry has given an answer that no credential could change, only step 6 is left.
type search struct {
	chain   *Chain
	target  authn.Resource
	purpose purpose
	seam.Search
	earlier Trace
	attempt func(*record, Credential) seam.Outcome

	readsBefore   uint64       // the chain's count of reads when the search began
	records       []*record    // one for each source that was reached, and for anonymous access
	attempts      []*attempted // in the order in which they were first made
	heldBack      []candidate
	secondChances []candidate
	ownFailed     bool // the workload's own identity has failed, so the process's may not stand in

	accepted bool
	final    *seam.Outcome // a failure that no other credential could change
	stopped  *Error        // why the search was cut short: ctx, Close, or FailFast
}

// A record is what a search has learnt from one source. The record of anonymous access has no query.
type record struct {
	query
	answer
	notAsked string // why the source was not asked
	fresh    bool   // it was read after the search began, or cannot be
}

// A candidate is a credential, and the record that it is from.
type candidate struct {
	Credential
	from *record
}

// An attempted is a candidate that was tried.
type attempted struct {
	candidate
	seam.Outcome
}

// run searches. attempt is called with each credential, and says what the registry made of it.
func (s *search) run(ctx context.Context, attempt func(*record, Credential) seam.Outcome) {
	s.attempt, s.readsBefore = attempt, s.chain.reads.Load()
	for _, p := range s.chain.caches {
		first := len(s.records)
		s.ask(ctx, p, Deferred{})
		if s.chain.opts.FailFast && s.purpose != forExplain {
			s.stopAtFailure(ctx, s.records[first:])
		}
	}
	if accepted, _ := s.earlier.Accepted(); s.goesOn() && (s.needsLogin() || accepted.Provider != "") { // the login that worked then is gone
		s.release(ctx)
	}
	if s.needsLogin() && s.setupFailed() {
		s.recheck(ctx, s.records)
	}
	if s.goesOn() && s.mayBeAnonymous() {
		s.try(ctx, s.anonymous())
	}
	for {
		if slices.ContainsFunc(s.attempts, (*attempted).isRefused) {
			s.recheck(ctx, s.records)
		}
		for i := 0; i < len(s.secondChances) && s.goesOn(); i++ {
			s.try(ctx, s.secondChances[i])
		}
		s.secondChances = nil
		if !s.awaitSkipped(ctx) {
			return
		}
	}
}

func (s *search) isOver() bool { return s.accepted || s.stopped != nil }

// goesOn reports whether a source that has not been asked could still change the outcome.
func (s *search) goesOn() bool { return !s.isOver() && s.final == nil }

// needsLogin reports whether the search would not learn that anonymous access is the wrong choice.
// ResolveContext hears of no refusal, and a registry may answer anonymous access with a part of a list.
func (s *search) needsLogin() bool { return s.purpose == forResolve || s.Access == seam.List }

// mayBeAnonymous reports whether anonymous access may stand in for the logins that did not work.
func (s *search) mayBeAnonymous() bool {
	sentLogin := slices.ContainsFunc(s.attempts, func(a *attempted) bool { return !a.Unsent })
	strict := s.needsLogin() || s.chain.opts.FailFast
	return s.purpose != forExplain && (!s.needsLogin() || !sentLogin) && (!strict || !s.setupFailed())
}

// anonymous returns the candidate for anonymous access, and adds its record unless that is there.
func (s *search) anonymous() candidate {
	r := s.recordOf(nil, entryKey{})
	if r == nil {
		r = new(record)
		s.records = append(s.records, r)
	}
	return candidate{Credential{Config: &authn.AuthConfig{}, Source: "anonymous"}, r}
}

func (s *search) recordOf(p *providerCache, key entryKey) *record {
	return firstOf(s.records, func(r *record) bool { return r.cache == p && r.key == key })
}

// firstOf returns the first item that matches, or the zero value.
func firstOf[T any](items []T, matches func(T) bool) (first T) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		first = items[i]
	}
	return first
}

// ask asks a provider, or a source that it has deferred, and tries what that gives.
func (s *search) ask(ctx context.Context, p *providerCache, deferred Deferred) {
	if !s.goesOn() {
		return
	}
	q, serves := p.newQuery(s.chain, s.target, deferred)
	if twin := s.recordOf(p, q.key); twin != nil { // two files name one helper
		twin.fallback = twin.fallback && q.fallback
		return
	}
	q.moved = s.Moved
	r := &record{query: q}
	switch withheld := s.chain.withheld(s.Search); {
	case !serves && s.purpose == forExplain:
		r.notAsked = "it does not serve this request"
	case q.key.lent && withheld != "":
		r.notAsked = withheld
	case !serves, q.key.lent && s.ownFailed:
		return
	default:
		r.answer = q.get(ctx, "")
	}
	s.records = append(s.records, r)
	if r.notAsked != "" || (r.pending != nil && s.purpose == forExplain) { // which starts every fetch before it waits for any
		return
	}
	cached := r.pending == nil
	s.await(ctx, r, s.waitLimit(ctx, r))
	r.observeLookup(cached)
	s.offer(ctx, r)
}

// await waits until limit for a record's fetch, if it has one.
func (s *search) await(ctx context.Context, r *record, limit time.Time) {
	interrupted := r.pending != nil && r.wait(ctx, limit)
	switch {
	case s.purpose == forExplain:
	case interrupted:
		s.stopped = r.explain(r.failure)
	case r.failure != nil && r.scope.Need == Required && !r.scope.Shared:
		s.ownFailed = true
	}
}

// waitLimit returns when the search skips a slow source and goes on without it. The zero time means never.
func (s *search) waitLimit(ctx context.Context, r *record) time.Time {
	isHelper := r.scope.Need == Normal && r.key.part != ""
	skippable := r.scope.Need == Optional || (isHelper && !s.needsLogin())
	if r.pending == nil || !skippable || s.chain.opts.FailFast {
		return time.Time{}
	}
	patience, last := r.pending.started.Add(s.chain.opts.Patience), r.pending.lastFailure
	if !s.needsLogin() {
		if last != nil && last.Reason == ProviderTimeout {
			return r.pending.started // it hung last time, so don't wait for that at each retry
		}
		return patience
	}

	// Anonymous access would seem to work, and the search would not come back to the source. So it waits longer.
	var limit time.Time
	if deadline, ok := ctx.Deadline(); ok {
		limit = time.Now().Add(time.Until(deadline) / 2)
	}
	if last != nil && (limit.IsZero() || patience.Before(limit)) {
		return patience
	}
	return limit
}

// offer tries those of a record's credentials that are new, and asks its deferred sources.
func (s *search) offer(ctx context.Context, r *record) {
	if r.pending != nil {
		return
	}
	final, result := s.final, r.Result // a refusal may replace the record's
	for _, credential := range result.Credentials {
		for _, d := range result.Deferred {
			if d.Before == credential.Source {
				s.ask(ctx, r.cache, d)
			}
		}
		c := candidate{credential, r}
		if s.isOver() || s.final != final || s.attemptWith(c) != nil || s.purpose == forExplain {
			continue
		}
		if was := s.earlier.find(r.cache.name, c.Source); was != nil && was.isFailure() {
			s.heldBack = append(s.heldBack, c)
		} else {
			s.try(ctx, c)
		}
	}
	s.refetchIfRefused(ctx, r)
	for _, d := range result.Deferred {
		s.ask(ctx, r.cache, d)
	}
}

// try makes one attempt.
func (s *search) try(ctx context.Context, c candidate) {
	if ctx.Err() != nil && s.purpose == forTry {
		s.stopped = contextFailure(ctx, RegistryUnavailable, "before a credential was accepted")
		return
	}
	outcome := expired
	if c.from.cached == nil || !due(c.Expires, time.Now()) || s.purpose == forResolve {
		outcome = s.attempt(c.from, c.clone())
	}
	if outcome.SecondChance && s.attemptWith(c) == nil {
		s.secondChances = append(s.secondChances, c)
	}
	s.note(c, outcome)
	if outcome.Unsent && outcome.Next == seam.Stop {
		s.note(s.anonymous(), outcome)
	}
	switch {
	case outcome.Err == nil:
		s.accepted = true
	case outcome.Next != seam.Stop:
		s.release(ctx)
	case c.Anonymous() && ReasonOf(outcome.Err) == NotFound: // the registry may have hidden the image from anonymous access
		s.final = &outcome
		s.release(ctx)
	default:
		s.final, s.heldBack = &outcome, nil
	}
}

// expired stands in for the attempt with a credential that expired while others were tried.
var expired = seam.Outcome{Err: errExpired, Summary: errExpired.Message, TenantSummary: errExpired.Message, Next: seam.Refused}

var errExpired = &Error{Message: "it expired before its turn"}

// note records an attempt, in the place of any earlier one with that credential.
func (s *search) note(c candidate, outcome seam.Outcome) {
	if a := s.attemptWith(c); a != nil {
		a.Outcome = outcome
	} else {
		s.attempts = append(s.attempts, &attempted{c, outcome})
	}
}

func (s *search) attemptWith(c candidate) *attempted {
	return firstOf(s.attempts, func(a *attempted) bool { return a.from == c.from && a.Source == c.Source && *a.Config == *c.Config })
}

func (a *attempted) isRefused() bool { return a.Next == seam.Refused }

// release tries the sources that were held back, now that the earlier search is no guide any more.
func (s *search) release(ctx context.Context) {
	for len(s.heldBack) > 0 && !s.isOver() {
		c := s.heldBack[0]
		s.heldBack = s.heldBack[1:]
		s.try(ctx, c)
		s.refetchIfRefused(ctx, c.from)
	}
	if !s.isOver() {
		s.earlier = nil
	}
}

// refetchIfRefused fetches a cached result again if each of its credentials is refused or has expired.
func (s *search) refetchIfRefused(ctx context.Context, r *record) {
	mayWork := func(c Credential) bool {
		a := s.attemptWith(candidate{c, r})
		return a == nil || !a.isRefused()
	}
	if s.isOver() || !r.fromCache || r.cached == nil || len(r.cached.Credentials) == 0 || slices.ContainsFunc(r.Credentials, mayWork) {
		return
	}
	r.fromCache = false
	if newer, ok := r.getNewer(ctx, r.cached, s.readsBefore); ok {
		s.offerAgain(ctx, r, newer)
	}
}

// recheck reads anew the scopes that have Recheck set, so that no search fails on what was read before it began.
func (s *search) recheck(ctx context.Context, records []*record) {
	for _, r := range records {
		for s.goesOn() && r.scope.Recheck && !r.fresh && r.pending == nil && r.notAsked == "" {
			newer, ok := r.getNewer(ctx, nil, s.readsBefore)
			r.fresh = !ok
			if ok {
				s.offerAgain(ctx, r, newer)
			}
		}
	}
}

// offerAgain is offer for a later answer of a record's source.
func (s *search) offerAgain(ctx context.Context, r *record, newer answer) {
	if f := newer.pending; f != nil { // the record keeps its old answer meanwhile
		r.pending = f
		// It may be one that an older lookup began. After an invalidation, any reads anew.
		r.fresh = (f.request.Refused && f.readsBefore >= s.readsBefore) || f.of.generation.serial > s.readsBefore
	} else {
		r.answer = newer
		r.fresh = newer.whyEmpty() != nil
	}
	s.await(ctx, r, s.waitLimit(ctx, r))
	r.fromCache = false
	s.offer(ctx, r)
}

// stopAtFailure ends the search if one of a provider's sources has failed, and not only before the search began.
func (s *search) stopAtFailure(ctx context.Context, records []*record) {
	for _, r := range records {
		if r.whyEmpty() != nil && r.fromCache {
			s.recheck(ctx, []*record{r})
		}
		if failure := r.whyEmpty(); failure != nil && failure.Reason != ProviderExcluded && s.goesOn() {
			s.stopped = r.explain(failure)
		}
	}
}

// awaitSkipped waits for the first source that was skipped because it was slow.
// It reports false if there is nothing more to wait for.
func (s *search) awaitSkipped(ctx context.Context) bool {
	r := firstOf(s.records, func(r *record) bool { return r.pending != nil })
	if r == nil || s.isOver() || s.purpose == forResolve || (s.final != nil && ctx.Err() != nil) {
		return false
	}
	failedBefore := r.pending.lastFailure != nil
	s.await(ctx, r, time.Time{})
	if s.purpose == forExplain {
		r.observeLookup(false)
	}
	if s.final != nil && failedBefore && s.stopped != nil && s.stopped.Reason != Canceled {
		// Had the source failed again in time, the registry's error would stand.
		// Let it stand now too, so that the Reason does not depend on which came first.
		s.stopped = nil
	}
	s.offer(ctx, r)
	return true
}

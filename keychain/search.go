package keychain

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/seam"
)

// A purpose is the method that a search serves. It decides only how long the
// search waits for a provider, and what a provider's failure does to it.
type purpose int

const (
	forTry purpose = iota
	forResolve
	forExplain
)

// A search yields the credentials for one target in order, and decides when to
// stop. Try, ResolveContext and Explain each run one. It belongs to one
// goroutine, so it has no lock.
type search struct {
	chain       *Chain
	target      authn.Resource
	purpose     purpose
	access      seam.Access
	readsBefore uint64 // the chain's count of reads when the search began

	unasked        []*providerCache
	records        []record     // one for each provider that was reached, then one for anonymous access
	queue          []Credential // what is left to yield of the newest result
	queueRecord    int          // the index of the record that queue is from
	postponed      []postponed  // the rest of a result that has deferred sources
	anonymousTried bool
	ownFailed      bool // the workload's own identity has failed, so the process's may not stand in
	secondChances  []candidate

	earlier  Trace       // of an earlier search; the sources that failed in it are held back
	heldBack []candidate // those sources
	release  bool        // the held-back sources are next

	accepted bool
	final    *seam.Outcome // a failure that no other credential could change
	stopped  *Error        // why the search was cut short: ctx, Close, or a provider's failure
}

func (c *Chain) newSearch(target authn.Resource, purpose purpose) *search {
	return &search{chain: c, target: target, purpose: purpose, unasked: c.caches, readsBefore: c.reads.Load()}
}

// needsLogin reports whether the search would not learn that anonymous access is the wrong choice.
// ResolveContext hears of no refusal, and a registry may answer anonymous access with a part of a list.
func (s *search) needsLogin() bool { return s.purpose == forResolve || s.access == seam.List }

// A candidate is a credential to try, and the index of the record that it is from.
type candidate struct {
	Credential
	record int
}

// A postponed is a deferred source of a result, or the credentials that follow one.
type postponed struct {
	record      int
	deferred    Deferred
	credentials []Credential
}

// candidates yields one credential after another. A caller that goes on past a
// candidate first tells [search.report] what the registry made of it.
func (s *search) candidates(ctx context.Context) iter.Seq[candidate] {
	return func(yield func(candidate) bool) {
		for c, ok := s.next(ctx); ok && yield(c); c, ok = s.next(ctx) {
			continue
		}
	}
}

// next lists the search's moves, the most preferred first. It makes them until one gives a candidate.
func (s *search) next(ctx context.Context) (c candidate, ok bool) {
	for !s.accepted && s.stopped == nil {
		switch {
		case s.release && len(s.heldBack) > 0:
			c, s.heldBack = s.heldBack[0], s.heldBack[1:]
			return c, true

		case len(s.queue) > 0:
			c, s.queue = candidate{s.queue[0], s.queueRecord}, s.queue[1:]
			if !s.records[c.record].hasTried(c.Credential) && !s.holdBack(c) {
				return c, true
			}

		case s.refetchRefused(ctx):

		case len(s.postponed) > 0:
			p := s.postponed[0]
			if s.postponed, s.queue, s.queueRecord = s.postponed[1:], p.credentials, p.record; p.deferred.Provider != nil {
				s.ask(ctx, s.records[p.record].query.cache, p.deferred)
			}

		case len(s.unasked) > 0:
			cache := s.unasked[0]
			s.unasked = s.unasked[1:]
			s.ask(ctx, cache, Deferred{})

		case !s.release && len(s.heldBack) > 0 && (s.needsLogin() || s.acceptedSourceIsGone()):
			s.release = true

		case !s.anonymousTried && s.needsLogin() && s.setupFailed() && s.recheck(ctx):

		case !s.anonymousTried:
			s.anonymousTried = true
			if s.mayBeAnonymous() {
				return s.anonymous(), true
			}

		case s.anyAttempt(func(a *attempted) bool { return a.Next == seam.Refused }) && s.recheck(ctx):

		case len(s.secondChances) > 0:
			c, s.secondChances = s.secondChances[0], s.secondChances[1:]
			return c, true

		case !s.awaitSkipped(ctx):
			return candidate{}, false
		}
	}
	return candidate{}, false
}

// mayBeAnonymous reports whether anonymous access may stand in for the logins that did not work.
func (s *search) mayBeAnonymous() bool {
	if s.needsLogin() && s.anyAttempt(func(*attempted) bool { return true }) {
		return false
	}
	strict := s.needsLogin() || s.chain.opts.FailFast
	return !strict || !s.setupFailed()
}

// anonymous returns the candidate for anonymous access, and adds its record unless that is there.
func (s *search) anonymous() candidate {
	i := slices.IndexFunc(s.records, func(r record) bool { return r.query.cache == nil })
	if i < 0 {
		i, s.records = len(s.records), append(s.records, record{})
	}
	return candidate{Credential{Config: &authn.AuthConfig{}, Source: anonymousSource}, i}
}

// recordAnonymous records the outcome of an attempt whose credential was not sent.
func (s *search) recordAnonymous(outcome seam.Outcome) {
	c := s.anonymous()
	s.records[c.record].note(attempted{c.Credential, outcome})
}

func (s *search) anyAttempt(is func(*attempted) bool) bool {
	for _, a := range s.attempts {
		if is(a) {
			return true
		}
	}
	return false
}

// report records an attempt with c.
func (s *search) report(c candidate, outcome seam.Outcome) {
	first := s.records[c.record].note(attempted{c.Credential, outcome})
	if outcome.Unsent && outcome.Next == seam.Stop {
		s.recordAnonymous(outcome)
	}
	switch {
	case outcome.Err == nil:
		s.accepted = true
	case outcome.Next == seam.Stop:
		// Only a provider that was skipped is still worth waiting for, and the
		// sources held back if the registry may have hidden the image from anonymous access.
		s.final, s.release = &outcome, c.Anonymous() && ReasonOf(outcome.Err) == NotFound
		s.queue, s.postponed, s.unasked, s.secondChances, s.anonymousTried = nil, nil, nil, nil, true
	default:
		s.release = true // the earlier search is no guide any more
		if outcome.SecondChance && first {
			s.secondChances = append(s.secondChances, c)
		}
	}
}

// holdBack puts c aside if its source failed in the earlier search.
func (s *search) holdBack(c candidate) bool {
	if len(s.earlier) == 0 || s.release || s.anonymousTried {
		return false
	}
	if _, failed := s.earlierFailure(c); !failed {
		return false
	}
	s.heldBack = append(s.heldBack, c)
	return true
}

func (s *search) earlierFailure(c candidate) (Step, bool) {
	for _, step := range s.earlier {
		if step.Source == c.Source && step.Provider == s.records[c.record].provider() {
			return step, step.Outcome == OutcomeRefused || step.Outcome == OutcomeFailed
		}
	}
	return Step{}, false
}

// acceptedSourceIsGone is for a search that has reached anonymous access without one attempt.
func (s *search) acceptedSourceIsGone() bool {
	accepted, _ := s.earlier.Accepted()
	return !s.anonymousTried && accepted.Provider != ""
}

// ask asks a provider, or a source that it has deferred.
func (s *search) ask(ctx context.Context, cache *providerCache, deferred Deferred) {
	q := query{cache: cache, view: s.chain, target: s.target, deferred: deferred.Provider, fallback: deferred.Fallback}
	if !q.match() {
		if s.purpose == forExplain {
			s.records = append(s.records, record{query: q, notAsked: "it does not serve this request"})
		}
		return
	}
	if why := s.chain.withheld(s.access); why != "" && q.key.lent {
		s.records = append(s.records, record{query: q, notAsked: why})
		return
	}
	if s.ownFailed && q.key.lent {
		return
	}
	if i := s.recordOf(cache, q.key); q.deferred != nil && i >= 0 { // two files name one helper
		s.records[i].query.fallback = s.records[i].query.fallback && q.fallback
		return
	}
	result, pending := q.get(ctx, "")
	if q.recheck && result.whyEmpty() != nil && s.chain.opts.FailFast && s.purpose == forTry { // the search would end on what is remembered
		if again, next, ok := q.getFresh(ctx, s.readsBefore); ok {
			result, pending = again, next
		}
	}
	s.records = append(s.records, record{query: q, result: result, skipped: pending})
	if pending != nil && s.purpose == forExplain { // which starts every fetch before it waits for any
		return
	}
	r := len(s.records) - 1
	s.take(ctx, r, s.waitLimit(ctx, &q, pending))
	q.cache.observeLookup(&s.records[r].result, pending == nil)
}

func (s *search) recordOf(cache *providerCache, key entryKey) int {
	return slices.IndexFunc(s.records, func(r record) bool { return r.query.cache == cache && r.query.key == key })
}

// postponeDeferred cuts the queue at the first of a record's deferred sources, and postpones the rest.
func (s *search) postponeDeferred(index int) {
	s.postponed = slices.DeleteFunc(s.postponed, func(p postponed) bool { return p.record == index }) // of an earlier fetch
	for _, d := range slices.Backward(s.records[index].result.deferred) {
		at := slices.IndexFunc(s.queue, func(c Credential) bool { return c.Source == d.Before })
		if at >= 0 {
			s.postponed, s.queue = slices.Insert(s.postponed, 0, postponed{record: index, credentials: s.queue[at:]}), s.queue[:at]
		}
		s.postponed = slices.Insert(s.postponed, 0, postponed{record: index, deferred: d})
	}
}

// refetchRefused gives one more turn to a provider whose cached credentials have all been refused.
func (s *search) refetchRefused(ctx context.Context) bool {
	for i := range s.records {
		r := &s.records[i]
		if !r.result.fromCache || !r.allRefused() {
			continue
		}
		r.result.fromCache = false
		result, pending, ok := r.query.getNewer(ctx, r.result.cached, s.readsBefore)
		if !ok {
			continue
		}
		s.takeAgain(ctx, i, result, pending)
		return true
	}
	return false
}

// recheck gives one more turn to a scope that has Recheck set, in a search that would otherwise fail.
func (s *search) recheck(ctx context.Context) bool {
	i := slices.IndexFunc(s.records, func(r record) bool { return r.query.recheck && !r.fresh && r.skipped == nil && r.notAsked == "" })
	if i < 0 || s.final != nil {
		return false
	}
	if result, pending, ok := s.records[i].query.getFresh(ctx, s.readsBefore); ok {
		s.takeAgain(ctx, i, result, pending)
	} else {
		s.records[i].fresh = true
	}
	return true
}

// takeAgain is take for a later result of a record.
func (s *search) takeAgain(ctx context.Context, index int, result providerResult, pending *pendingFetch) {
	r := &s.records[index]
	if r.skipped = pending; pending == nil {
		r.result = result
	}
	if pending != nil { // it may be one that an older lookup began
		r.fresh = pending.request.Refused && pending.readsBefore >= s.readsBefore
	} else {
		r.fresh = result.failed()
	}
	s.take(ctx, index, s.waitLimit(ctx, &r.query, pending))
	r.result.fromCache = false
}

// awaitSkipped waits for the first provider that was skipped because it was slow.
// It reports false if there is nothing more to wait for.
func (s *search) awaitSkipped(ctx context.Context) bool {
	i := slices.IndexFunc(s.records, func(r record) bool { return r.skipped != nil })
	if i < 0 || s.purpose == forResolve || (s.final != nil && ctx.Err() != nil) {
		return false
	}
	r := &s.records[i]
	failedBefore := r.skipped.lastFailure != nil
	s.take(ctx, i, time.Time{})
	if s.purpose == forExplain {
		r.query.cache.observeLookup(&r.result, false)
	}
	if s.final != nil && failedBefore && ctx.Err() != nil && s.stopped != nil && s.stopped.Reason != Canceled {
		// Had the provider failed again in time, the registry's error would stand.
		// Let it stand now too, so that the Reason does not depend on which came first.
		s.stopped = nil
	}
	return true
}

// take waits until limit for the fetch of a record, if it has one, and then queues its credentials.
func (s *search) take(ctx context.Context, index int, limit time.Time) {
	r := &s.records[index]
	var interrupted *Error
	if r.skipped != nil {
		result, ok, stopped := r.query.wait(ctx, r.skipped, limit)
		if !ok && stopped == nil {
			return
		}
		if r.result, r.skipped, interrupted = result, nil, stopped; stopped != nil {
			r.result.failure = stopped
		}
	}
	s.queue, s.queueRecord = r.result.credentials, index
	s.postponeDeferred(index)

	failFast := s.chain.opts.FailFast && len(s.postponed) == 0 // a provider that has more to offer has not failed
	switch failure := r.result.whyEmpty(); {
	case s.purpose == forExplain:
	case interrupted != nil, failFast && failure != nil && failure.Reason != ProviderExcluded:
		s.stopped = r.query.explain(failure)
	case r.result.failure != nil && r.query.need == Required && !r.query.key.shared:
		s.ownFailed = true
	}
}

// waitLimit returns when the search skips a slow provider and goes on without it. The zero time means never.
func (s *search) waitLimit(ctx context.Context, q *query, pending *pendingFetch) time.Time {
	skippable := q.need == Optional || (q.need == Normal && q.deferred != nil && !s.needsLogin())
	if pending == nil || !skippable || s.chain.opts.FailFast {
		return time.Time{}
	}
	patience := pending.started.Add(s.chain.opts.Patience)
	if !s.needsLogin() {
		if last := pending.lastFailure; last != nil && last.Reason == ProviderTimeout {
			return pending.started // it hung last time, so don't wait for that at each retry
		}
		return patience
	}

	// Anonymous access would seem to work, and the search would not come back to the provider. So it waits longer.
	var limit time.Time
	if deadline, ok := ctx.Deadline(); ok {
		limit = time.Now().Add(time.Until(deadline) / 2)
	}
	if pending.lastFailure != nil && (limit.IsZero() || patience.Before(limit)) {
		return patience
	}
	return limit
}

package keychain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/fair"
	"github.com/ctxchain/ctxchain/internal/flight"
	"github.com/ctxchain/ctxchain/internal/scrub"
)

const (
	// timeoutGrace lets a provider that obeys ctx explain its own timeout.
	timeoutGrace = 100 * time.Millisecond
	// One provider may have maxFetches in progress, and one namespace a quarter of them.
	maxFetches          = 10_000
	maxNamespaceFetches = maxFetches / 4
	// maxCredentials bounds what a secret full of matching keys can make us keep and try.
	maxCredentials = 100
)

// A fetch is one call of a source's Fetch, which all lookups of the scope share. It runs
// under the chain's Timeout, with its first caller's context values but no caller's deadline.
type fetch struct {
	query
	id          string // its key among the cache's flights
	of          *entry
	request     Request
	previous    *cachedResult // the result that it rechecks, if any
	readsBefore uint64        // see reader; it is set with request.Refused
	started     time.Time
	lastFailure *Error        // of the fetch before this one
	returned    chan struct{} // closed when Fetch has returned

	// These are for a Scope with Concurrency.
	turn        chan func()     // gives the function that ends the turn
	queued      context.Context //nolint:containedctx // it ends with the fetch's wait for a turn
	leaveQueues context.CancelFunc
	wantedBy    []string // the namespaces in whose queues it waits

	// abandoned is set if Fetch ignores its context. Nobody waits for it any more,
	// but no other fetch starts until it returns, so it costs only one goroutine.
	abandoned bool
}

// A pendingFetch is one caller's share in a fetch.
type pendingFetch struct {
	*fetch
	share flight.Share[answer]
}

// fetch joins the entry's fetch or starts one, or else returns why it cannot. readsBefore is
// nil unless the caller's credentials have been refused. The caller holds the cache's lock.
func (q *query) fetch(ctx context.Context, e *entry, readsBefore *uint64) answer {
	p, namespace := q.cache, q.view.workload.Namespace
	f := e.running
	var release func()
	switch {
	case p.isClosed():
		return answer{failure: errClosed()}
	case f == nil:
		release = p.inProgress.TryAcquire(namespace)
		if release == nil {
			return p.throttled("the limit of 10,000 fetches in progress, or of 2,500 for one namespace, is reached")
		}
		f = q.newFetch(e, readsBefore)
	case f.abandoned && e.failure == nil: // its outage has ended, but the fetch has not
		return p.storeFailure(e, p.timeoutFailure(nil))
	case f.abandoned:
		return answer{failure: p.timeoutFailure(nil)}
	}
	if f.scope.Concurrency > 0 && !slices.Contains(f.wantedBy, namespace) {
		f.queueFor(namespace)
	}
	// The run ends only after it has taken the lock, so one who finds e.running set joins it.
	share := p.flights.Go(f.id, func() answer { return f.run(ctx, release) })
	return answer{pending: &pendingFetch{f, share}}
}

func (q *query) newFetch(e *entry, readsBefore *uint64) *fetch {
	q.cache.started++
	f := &fetch{query: *q, id: strconv.FormatUint(q.cache.started, 10), of: e, request: q.newRequest(), started: time.Now(), lastFailure: e.failure, returned: make(chan struct{})}
	if q.scope.Concurrency > 0 {
		f.turn = make(chan func())
		f.queued, f.leaveQueues = context.WithTimeout(q.cache.life, q.cache.opts.Timeout)
	}
	if readsBefore != nil {
		f.request.Refused, f.readsBefore = true, *readsBefore
	} else if c := e.cached; c != nil && due(c.recheckAt, f.started) && !due(c.expires, f.started) {
		f.previous = c // the source may confirm a result whose only fault is its age
	}
	e.running = f
	q.cache.fetches.Store(f, nil)
	return f
}

// queueFor asks for a turn in a namespace's name. A fetch waits in the queue of each
// namespace that wants it, so that none is held up by the queue of another.
func (f *fetch) queueFor(namespace string) {
	f.wantedBy = append(f.wantedBy, namespace)
	limit, programs := f.scope.Concurrency, f.cache.programs
	if programs[limit] == nil {
		programs[limit] = fair.New(limit, (limit+1)/2)
	}
	go func(limiter *fair.Limiter) {
		if release := limiter.Acquire(f.queued, namespace); release != nil {
			select {
			case f.turn <- release:
			case <-f.queued.Done():
				release()
			}
		}
	}(programs[limit])
}

// run returns the outcome of the fetch by the chain's Timeout, whatever the source does.
// It calls release once Fetch has returned.
func (f *fetch) run(ctx context.Context, release func()) answer {
	p, endTurn := f.cache, func() {}
	finish := func(store func() answer) answer {
		defer close(f.returned)
		defer p.fetches.Delete(f)
		endTurn()
		release()
		return f.settle(false, store)
	}
	if limit := f.scope.Concurrency; limit > 0 {
		select {
		case endTurn = <-f.turn:
			f.leaveQueues()
		case <-f.queued.Done(): // that says nothing about the source, so it is not stored
			const format = "only %d fetches run at a time, and half as many for one namespace; this one got no turn within %s"
			return finish(func() answer { return p.throttled(fmt.Sprintf(format, limit, p.opts.Timeout)) })
		}
	}

	var result Result
	var failure *Error
	began := time.Now()
	ended := flight.Catch(func() { result, failure = f.call(ctx) })
	store := func(panicked error) answer {
		failure = cmp.Or(p.failureOf(panicked), failure)
		if failure != nil {
			return finish(func() answer { return p.storeFailure(f.of, failure) })
		}
		return finish(func() answer { return p.storeResult(f.of, result, f.previous) })
	}
	select {
	case err := <-ended:
		p.observeFetch(began, cmp.Or(p.failureOf(err), failure))
		return store(err)
	case <-time.After(p.opts.Timeout + timeoutGrace):
		p.observeFetch(began, p.timeoutFailure(nil))
	case <-p.life.Done():
	}
	timedOut := f.settle(true, func() answer { return p.storeFailure(f.of, p.timeoutFailure(nil)) })
	go func() { store(<-ended) }() // an answer is cached however late it comes
	return timedOut
}

// settle stores the outcome of a fetch that has ended, or is abandoned.
func (f *fetch) settle(abandoned bool, store func() answer) answer {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	f.abandoned = abandoned
	if !abandoned {
		f.of.running = nil
	}
	if f.cache.isClosed() {
		return answer{failure: errClosed()}
	}
	return store()
}

// call calls Fetch, and makes an *Error of whatever that returns.
func (f *fetch) call(ctx context.Context) (Result, *Error) {
	p, req := f.cache, f.request
	ctx = context.WithValue(context.WithoutCancel(ctx), readerKey{}, reader{p.core, f.readsBefore})
	ctx, cancel := context.WithTimeout(ctx, p.opts.Timeout)
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()

	if f.previous != nil {
		req.Previous = p.normalize(f.previous.Result)
	}
	result, err := f.source.Fetch(ctx, req)
	if err == nil && f.previous != nil && due(f.previous.expires, time.Now()) { // what it confirmed has expired meanwhile
		result, err = f.source.Fetch(ctx, f.request)
	}
	switch typed, isTyped := errs.AsType[*Error](err); {
	case err == nil:
		return p.normalize(result), nil
	case isTyped && typed.Reason != "":
		return Result{}, p.attribute(typed)
	case ctx.Err() != nil:
		return Result{}, p.timeoutFailure(err)
	}
	return Result{}, p.failureOf(err)
}

// normalize returns a copy of r that the source cannot change, in which every Source is set and unique.
func (p *providerCache) normalize(r Result) Result {
	r.Notes = slices.Clone(r.Notes)
	r.Deferred = slices.DeleteFunc(slices.Clone(r.Deferred), func(d Deferred) bool { return d.Provider == nil })
	if len(r.Credentials) > maxCredentials {
		r.Credentials = r.Credentials[:maxCredentials]
		r.Notes = append(r.Notes, "credentials past the limit of 100 are left out")
	}
	r.Credentials = slices.DeleteFunc(slices.Clone(r.Credentials), Credential.Anonymous)
	seen := map[string]int{}
	for i, c := range r.Credentials {
		c.Source = cmp.Or(c.Source, p.name)
		seen[c.Source]++
		if n := seen[c.Source]; n > 1 {
			c.Source = fmt.Sprintf("%s #%d", c.Source, n)
		}
		c.Expires = c.Expires.Round(0) // the monotonic clock stops while a laptop sleeps
		r.Credentials[i] = c.clone()
	}
	if r.Incomplete != nil {
		r.Incomplete = p.attribute(r.Incomplete)
	}
	return r
}

// attribute returns a copy of a source's own error that names the provider, and nothing of one lookup.
func (p *providerCache) attribute(failure *Error) *Error {
	e := *failure
	e.Provider, e.Message = p.name, scrub.Line(failure.message())
	e.Target, e.Trace, e.tenantTrace = "", nil, nil
	return &e
}

// failureOf explains an error that has no Reason. It returns nil for nil.
func (p *providerCache) failureOf(err error) *Error {
	if err == nil {
		return nil
	}
	failure := &Error{Reason: ProviderUnavailable, Provider: p.name, Message: scrub.Text(err.Error()), Err: err}
	if errors.Is(err, context.DeadlineExceeded) {
		failure.Reason = ProviderTimeout
	}
	return failure
}

func (p *providerCache) timeoutFailure(cause error) *Error {
	message := fmt.Sprintf("no answer within %s", p.opts.Timeout)
	return (&Error{Reason: ProviderTimeout, Provider: p.name, Message: message, Err: errors.Join(context.DeadlineExceeded, cause)}).ShowToTenant()
}

func (p *providerCache) throttled(message string) answer {
	return answer{failure: (&Error{Reason: ProviderThrottled, Provider: p.name, Message: message}).ShowToTenant()}
}

// wait waits for the record's pending answer until the limit, or without one if that is zero.
// It reports whether ctx or the chain has ended first. Then the answer is that failure.
func (r *record) wait(ctx context.Context, limit time.Time) (interrupted bool) {
	f := r.pending
	a, ok := f.share.Wait(ctx, limit)
	switch {
	case r.view.isClosed():
		r.answer = answer{failure: errClosed()}
		return true
	case !ok && ctx.Err() != nil:
		r.answer = answer{failure: f.interrupted(ctx)}
		return true
	case !ok:
		return false
	}
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	switch now := time.Now(); {
	case a.cached == nil:
	case due(a.cached.expires, now): // the caller skipped this fetch, and came back much later
		a.Credentials, a.fromCache = unexpired(a.Credentials, now), true
	case a.cached == f.of.cached: // a recheck may have confirmed a credential that is getting old
		r.refreshIfDue(ctx, f.of, now)
	}
	r.answer = a
	return false
}

// interrupted returns the error for a caller whose ctx ended while it waited for f.
func (f *fetch) interrupted(ctx context.Context) *Error {
	e := contextFailure(ctx, ProviderTimeout, "while waiting for "+cmp.Or(f.key.part, "its answer"))
	e.Provider = f.cache.name
	e.Tenant.Message = contextFailure(ctx, ProviderTimeout, "while waiting for its answer").Message // the source may be the operator's program
	if e.Reason != Canceled && f.lastFailure != nil {                                               // that says more, and keeps the text the same from one retry to the next
		*e = *f.lastFailure
		e.Err, e.RetryAfter = errors.Join(ctx.Err(), e.Err), 0
	}
	return e
}

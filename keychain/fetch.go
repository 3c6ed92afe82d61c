package keychain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/scrub"
)

const (
	// timeoutGrace lets a provider that obeys ctx explain its own timeout.
	timeoutGrace = 100 * time.Millisecond
	// One provider may have maxFetches in progress, and one namespace a quarter of them.
	maxFetches          = 10_000
	maxNamespaceFetches = maxFetches / 4
)

// A fetch is one call of a provider's Fetch. Only abandoned changes, under the entry's lock.
type fetch struct {
	fetchCall
	entry       *entry
	turn        *turn // nil unless the Scope limits its Concurrency
	started     time.Time
	lastFailure *Error // of the fetch before this one
	cancel      context.CancelFunc
	returned    chan struct{} // closed when Fetch has returned

	// abandoned is set if Fetch ignores its context. Nobody waits for it any more,
	// but no other fetch starts until it returns, so it costs only one goroutine.
	abandoned bool
}

// A pendingFetch is one caller's share in a fetch.
type pendingFetch struct {
	*fetch
	done <-chan singleflight.Result
}

// joinFetch is the one place where concurrent fetches are merged. It joins the
// entry's fetch or starts one, or else returns why it cannot. The caller holds e.mu.
func (e *entry) joinFetch(ctx context.Context, q *query, call fetchCall, previous *cachedResult) (providerResult, *pendingFetch) {
	f := e.running.Load()
	switch {
	case f == nil:
		var failure *Error
		if f, ctx, failure = e.newFetch(ctx, call, q.limit); failure != nil {
			return providerResult{failure: failure}, nil
		}
	case f.abandoned && e.state.Load().failure == nil: // its outage has ended, but this fetch has not
		return e.storeFailure(e.cache.timeoutFailure(nil), time.Now()), nil
	case f.abandoned:
		return providerResult{failure: e.cache.timeoutFailure(nil)}, nil
	}
	if f.turn != nil {
		e.cache.gate.enqueue(f.turn, call.request.Workload.Namespace)
	}
	done := e.cache.fetches.DoChan(e.flightKey(), func() (any, error) { return f.run(ctx, previous), nil })
	return providerResult{}, &pendingFetch{f, done}
}

// flightKey names the entry, not its scope: an entry that was evicted just before
// it fetched must not share a fetch with its successor.
func (e *entry) flightKey() string { return fmt.Sprintf("%p", e) }

// newFetch registers a fetch, and returns the context for it. That has the
// caller's values, but not the caller's cancellation. The caller holds e.mu.
func (e *entry) newFetch(ctx context.Context, call fetchCall, concurrency int) (*fetch, context.Context, *Error) {
	p, c := e.cache, e.cache.core
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed() {
		return nil, nil, errClosed()
	}
	if failure := p.countFetch(call.request.Workload.Namespace); failure != nil {
		return nil, nil, failure
	}
	f := &fetch{fetchCall: call, entry: e, started: time.Now(), lastFailure: e.state.Load().failure, returned: make(chan struct{})}
	if concurrency > 0 {
		f.turn = newTurn(concurrency)
	}
	ctx = context.WithValue(context.WithoutCancel(ctx), readerKey{}, reader{c, call.readsBefore})
	ctx, f.cancel = context.WithCancel(ctx)
	c.fetches[f] = struct{}{}
	e.running.Store(f)
	return f, ctx, nil
}

// countFetch counts one more fetch in progress, or returns the limit that forbids it.
func (p *providerCache) countFetch(namespace string) *Error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.fetching >= maxFetches:
		return &Error{Reason: ProviderThrottled, Provider: p.name, Message: "the limit of 10,000 fetches in progress is reached"}
	case namespace != "" && p.fetchingFor[namespace] >= maxNamespaceFetches:
		return (&Error{Reason: ProviderThrottled, Provider: p.name, Message: "the limit of 2,500 fetches in progress for one namespace is reached"}).ShowToTenant()
	case p.fetchingFor == nil:
		p.fetchingFor = map[string]int{}
	}
	p.fetching++
	p.fetchingFor[namespace]++
	return nil
}

func (p *providerCache) uncountFetch(namespace string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fetching--
	if p.fetchingFor[namespace]--; p.fetchingFor[namespace] == 0 {
		delete(p.fetchingFor, namespace)
	}
}

// awaitTurn returns nil once the fetch may run, or else why it never will.
func (f *fetch) awaitTurn() *Error {
	if f.turn == nil {
		return nil
	}
	p := f.entry.cache
	timer := time.NewTimer(p.core.opts.Timeout)
	defer timer.Stop()
	select {
	case <-f.turn.admitted:
		return nil
	case <-p.core.closed:
		return errClosed()
	case <-timer.C:
		message := fmt.Sprintf("only %d fetches run at a time, and half as many for one namespace; this one got no turn within %s", f.turn.limit, p.core.opts.Timeout)
		return &Error{Reason: ProviderThrottled, Provider: p.name, Message: message}
	}
}

// withdraw ends a fetch that has not run. That says nothing about the provider, so nothing is cached.
func (f *fetch) withdraw() {
	defer f.unregister()
	f.entry.mu.Lock()
	defer f.entry.mu.Unlock()
	f.entry.clearRunning()
}

// clearRunning makes way for the next fetch. The caller holds e.mu, so that the
// entry and singleflight agree on what is running.
func (e *entry) clearRunning() {
	e.running.Store(nil)
	e.cache.fetches.Forget(e.flightKey())
}

// run returns the outcome of the fetch by the chain's Timeout, whatever the
// provider does. So Fetch gets a goroutine of its own, in which it may ignore
// ctx, panic or call runtime.Goexit.
func (f *fetch) run(ctx context.Context, previous *cachedResult) providerResult {
	if failure := f.awaitTurn(); failure != nil {
		f.withdraw()
		return providerResult{failure: failure}
	}
	p, began := f.entry.cache, time.Now()
	overdue := time.NewTimer(p.core.opts.Timeout + timeoutGrace)
	stored := make(chan providerResult, 1)
	go func() {
		ctx, cancel := context.WithTimeout(ctx, p.core.opts.Timeout)
		defer cancel()
		var result Result
		failure := &Error{Reason: ProviderUnavailable, Provider: p.name, Message: "Fetch ended its goroutine without returning, as runtime.Goexit and t.Fatal do"}
		defer func() { stored <- f.finish(result, previous, failure) }()
		defer func() {
			if overdue.Stop() {
				p.observeFetch(began, failure)
			}
		}()
		result, failure = p.callFetch(ctx, f.fetchCall, previous)
		if failure == nil && previous != nil && due(previous.expires, time.Now()) { // what it confirmed has expired meanwhile
			previous = nil
			result, failure = p.callFetch(ctx, f.fetchCall, nil)
		}
	}()

	select {
	case r := <-stored:
		return r
	case <-overdue.C:
		p.observeFetch(began, p.timeoutFailure(nil))
	case <-p.core.closed:
	}
	if r, ok := f.abandon(); ok {
		return r
	}
	return <-stored
}

// finish caches the outcome, however late it comes, and makes way for the next fetch.
func (f *fetch) finish(result Result, previous *cachedResult, failure *Error) providerResult {
	e := f.entry
	defer f.unregister()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.clearRunning()
	switch {
	case e.cache.core.isClosed():
		return providerResult{failure: errClosed()}
	case failure != nil:
		return e.storeFailure(failure, time.Now())
	}
	return e.storeResult(result, previous, time.Now())
}

// abandon stops waiting for a Fetch that ignores its context. It reports false if that has just returned.
func (f *fetch) abandon() (providerResult, bool) {
	e := f.entry
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.running.Load() != f {
		return providerResult{}, false
	}
	if f.abandoned = true; e.cache.core.isClosed() {
		return providerResult{failure: errClosed()}, true
	}
	return e.storeFailure(e.cache.timeoutFailure(nil), time.Now()), true
}

func (f *fetch) unregister() {
	p := f.entry.cache
	f.cancel()
	if p.uncountFetch(f.request.Workload.Namespace); f.turn != nil {
		p.gate.leave(f.turn)
	}
	p.core.mu.Lock()
	defer p.core.mu.Unlock()
	delete(p.core.fetches, f)
	close(f.returned)
}

// callFetch calls the provider, and makes an *Error of whatever goes wrong.
func (p *providerCache) callFetch(ctx context.Context, call fetchCall, previous *cachedResult) (result Result, failure *Error) {
	defer func() {
		if r := recover(); r != nil {
			failure = p.panicFailure(r)
		}
	}()
	if previous != nil {
		call.request.Previous = p.normalize(previous.Result)
	}
	result, err := call.provider.Fetch(ctx, call.request)
	if err == nil {
		return p.normalize(result), nil
	}
	if typed, ok := errs.AsType[*Error](err); ok && typed.Reason != "" {
		return Result{}, p.attribute(typed)
	}
	switch {
	case ctx.Err() != nil:
		return Result{}, p.timeoutFailure(err)
	case errors.Is(err, context.DeadlineExceeded):
		return Result{}, &Error{Reason: ProviderTimeout, Provider: p.name, Message: scrub.Text(err.Error()), Err: err}
	}
	return Result{}, &Error{Reason: ProviderUnavailable, Provider: p.name, Message: scrub.Text(err.Error()), Err: err}
}

func (p *providerCache) timeoutFailure(cause error) *Error {
	e := &Error{
		Reason:   ProviderTimeout,
		Provider: p.name,
		Message:  fmt.Sprintf("no answer within %s", p.core.opts.Timeout),
		Err:      errors.Join(context.DeadlineExceeded, cause),
	}
	return e.ShowToTenant()
}

// wait waits for a fetch until the time limit, or without a limit if that is
// zero. It reports false if the limit, or the end of ctx or of the chain, comes
// first. In the last two cases it also returns the error that ends the lookup.
func (q *query) wait(ctx context.Context, pending *pendingFetch, limit time.Time) (r providerResult, ok bool, stopped *Error) {
	var limitReached <-chan time.Time
	ctxDone := ctx.Done()
	if len(pending.done) > 0 { // a result that is ready wins over a time that is up
		ctxDone = nil
	} else if !limit.IsZero() {
		timer := time.NewTimer(time.Until(limit))
		defer timer.Stop()
		limitReached = timer.C
	}
	select {
	case result := <-pending.done:
		r = result.Val.(providerResult)
	case <-limitReached:
		return providerResult{}, false, nil
	case <-ctxDone:
		return providerResult{}, false, pending.interrupted(ctx)
	}
	if q.view.isClosed() {
		return providerResult{}, false, errClosed()
	}
	if r.cached == nil {
		return r, true, nil
	}
	if now := time.Now(); due(r.cached.expires, now) { // the caller skipped this fetch, and came back much later
		r.credentials, r.fromCache = r.cached.unexpired(now), true
	} else if state := pending.entry.state.Load(); state.cached == r.cached {
		pending.entry.refreshIfDue(ctx, q, state, now) // a recheck may have confirmed a credential that is getting old
	}
	return r, true, nil
}

// interrupted returns the error for a caller whose ctx ended while it waited for f.
func (f *fetch) interrupted(ctx context.Context) *Error {
	e := contextFailure(ctx, ProviderTimeout, "while waiting for "+cmp.Or(f.entry.key.part, "its answer"))
	if e.Reason != Canceled && f.lastFailure != nil {
		// The last failure says more, and keeps the text the same from one retry to the next.
		known := *f.lastFailure
		known.Err, known.RetryAfter = errors.Join(ctx.Err(), known.Err), 0
		return &known
	}
	e.Provider = f.entry.cache.name
	e.Tenant.Message = contextFailure(ctx, ProviderTimeout, "while waiting for its answer").Message
	return e
}

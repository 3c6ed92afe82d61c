package keychain

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
)

// maxOutages is how many failures of single scopes one row tells apart.
const maxOutages = 16

// A rowKey names the scopes that share a row in Status.
type rowKey struct {
	name     string // the Scope's Health, or else its Key
	part     string // as in entryKey
	workload string
	shared   bool
	lent     bool
}

// A healthRow holds the outages of one row. It exists only for a row that has had one.
type healthRow struct {
	cache *providerCache
	key   rowKey

	mu         sync.Mutex // guards the fields below, and those of each outage but the atomic ones
	outages    []*outage  // those that are not over, the oldest first
	since      time.Time  // when the row last became degraded, or stopped being so
	lapseTimer *time.Timer
}

// An outage is one cause of failure, and is shared by the scopes that fail for it.
type outage struct {
	failure    *Error // the latest
	retryAt    time.Time
	generation *generation

	lastAsked atomic.Int64 // when one of its scopes was last asked for, in Unix seconds
	over      atomic.Bool  // its scopes should forget their failures
}

func (o *outage) lapsesAt() time.Time { return time.Unix(o.lastAsked.Load(), 0).Add(lapseAfter) }

// recordHealth tells the entry's row how a fetch has ended, and sets the outage
// that the entry is part of from now on. failure is nil for a fetch that shows
// that the whole source works. The caller holds e.mu.
func (e *entry) recordHealth(next *entryState, failure *Error) {
	if e.generation.isOver() {
		return
	}
	last, key := e.state.Load().outage, e.rowKey()
	row, ok := e.cache.rows.Get(key)
	degrades := failure != nil && failure.degrades()
	if !ok && !degrades {
		return
	}
	if !ok {
		row = e.cache.rows.Ensure(key, bounded.Charge{Owner: e.namespace, Bytes: len(key.name) + len(failure.Message)}, func() *healthRow { return &healthRow{cache: e.cache, key: key} })
	}
	row.change(Row{State: next.health, Message: next.message()}, func() {
		own := !e.sharesRow()
		row.end(func(o *outage) bool { return o.generation.isOver() })
		switch {
		case degrades:
			next.outage = row.join(last, failure, own)
			next.outage.failure, next.outage.retryAt, next.outage.generation = failure, next.retryAt, e.generation
			next.outage.lastAsked.Store(max(next.outage.lastAsked.Load(), e.lastAsked.Load()))
		case failure == nil:
			row.end(func(o *outage) bool { return o == last || own || !o.failure.ScopeSpecific })
		case slices.Contains(row.outages, last) && sameCause(failure, last.failure): // it counts as TargetCaused only because of who asked
			next.outage, next.health = last, StateDegraded
		default:
			row.end(func(o *outage) bool { return o == last || own })
		}
	})
}

func sameCause(a, b *Error) bool { return a.Reason == b.Reason && a.Message == b.Message }

// join returns the outage for a scope that has failed, and was part of last
// before. own is set if no other scope has this row. The caller holds r.mu.
func (r *healthRow) join(last *outage, failure *Error, own bool) *outage {
	sameKind := func(o *outage) bool { return own || o.failure.ScopeSpecific == failure.ScopeSpecific }
	r.end(func(o *outage) bool { return o == last && !sameKind(o) })
	for _, o := range r.outages {
		if sameKind(o) && (o == last || own || !failure.ScopeSpecific || sameCause(o.failure, failure) || len(r.outages) >= maxOutages) {
			return o
		}
	}
	r.outages = append(r.outages, new(outage))
	return r.outages[len(r.outages)-1]
}

// end ends the outages that isOver picks. The caller holds r.mu.
func (r *healthRow) end(isOver func(*outage) bool) {
	r.outages = slices.DeleteFunc(r.outages, func(o *outage) bool {
		o.over.Store(isOver(o))
		return o.over.Load()
	})
}

// change calls edit under the row's lock, and reports what that changed.
// otherwise is what to report if the row is no longer degraded.
func (r *healthRow) change(otherwise Row, edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before, was := r.degradedLocked()
	edit()
	if is := len(r.outages) > 0; is != was {
		if r.since = time.Now(); r.key.shared {
			r.cache.noteDegraded(r, is)
		}
	}
	r.scheduleLapse()

	after, is := r.degradedLocked()
	if !is {
		after = otherwise
		after.Provider, after.Scope, after.Since = r.cache.name, r.key.name, r.since
	}
	// Only the root chain's own scopes are reported. A tenant can make its scopes
	// fail at will, and a provider that was added to a view is not the chain's.
	reported := r.key.workload == "" && r.cache.placement == inRoot && !r.cache.core.isClosed()
	if reported && (is != was || (is && after.Reason != before.Reason)) {
		r.cache.core.reports.add(Change{after})
	}
}

// degradedLocked returns the row as Status shows it, if it is degraded. The caller holds r.mu.
func (r *healthRow) degradedLocked() (Row, bool) {
	if len(r.outages) == 0 {
		return Row{Since: r.since}, false
	}
	o := r.outages[0]
	row := Row{Provider: r.cache.name, Scope: r.key.name, State: StateDegraded, Since: r.since, NextRetry: o.retryAt}
	row.describe(o.failure, r.key)
	return row, true
}

// degraded returns the row if it is degraded now. If not, the row has only its Since.
func (r *healthRow) degraded() (Row, bool) {
	r.lapse(false)
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.degradedLocked()
}

// lapse ends the outages that were invalidated or that nobody has asked about for
// a while, or all of them. Otherwise the Reporter would never hear that they are over.
func (r *healthRow) lapse(all bool) {
	r.change(Row{State: StateLapsed}, func() {
		r.end(func(o *outage) bool { return all || o.generation.isOver() || due(o.lapsesAt(), time.Now()) })
	})
}

// scheduleLapse keeps a timer for as long as a row of the root chain is degraded. The caller holds r.mu.
func (r *healthRow) scheduleLapse() {
	if r.lapseTimer != nil {
		r.lapseTimer.Stop()
		r.lapseTimer = nil
	}
	if len(r.outages) > 0 && r.key.workload == "" && r.cache.placement == inRoot && !r.cache.core.isClosed() {
		first := slices.MinFunc(r.outages, func(a, b *outage) int { return a.lapsesAt().Compare(b.lapsesAt()) })
		r.lapseTimer = time.AfterFunc(time.Until(first.lapsesAt()), func() { r.lapse(false) })
	}
}

package keychain

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
)

const (
	// lapseAfter is how long a row is shown after it was last asked for. It is long, so that
	// a source which is rarely needed stays degraded for as long as an alert needs to fire.
	lapseAfter = 24 * time.Hour
	// maxOutages is how many failures of single scopes one row tells apart.
	maxOutages = 16
)

// health is what Status, the Reporter and the metrics know of one provider. The
// providerCache's lock guards all of it. A row is degraded while it has an outage.
// Otherwise it shows the best of its scopes, whichever was asked for last.
type health struct {
	rows bounded.Map[entryKey, *healthRow] // those that have had an outage
	// best is the shared scope that stands for all of them in a workload's Status.
	best *entry
}

// scopeHealth is one entry's part of its provider's health.
type scopeHealth struct {
	state     State
	message   string // the failure's, or the notes of an empty result
	since     time.Time
	lastAsked time.Time
	outage    *outage // the one that the entry is part of, if any
}

// ownRow returns the key of the row that the entry has to itself.
func (e *entry) ownRow() entryKey {
	row := e.key
	if e.moved && row.workload != "" {
		row.scope = "a mirror"
	}
	return row
}

// row returns the key of the entry's row, which has the Scope's Health in place of its Key if there is one.
func (e *entry) row() entryKey {
	row := e.ownRow()
	if e.health != "" {
		row.scope, row.part = e.health, ""
	}
	return row
}

// A healthRow holds the outages of one row.
type healthRow struct {
	key     entryKey
	outages []*outage // those that are not over, the oldest first
	shown   Row       // as it was last reported
	timer   *time.Timer
}

// An outage is one cause of failure, and is shared by the scopes that fail for it.
type outage struct {
	failure    *Error // the latest
	retryAt    time.Time
	lastAsked  time.Time // of any of its scopes
	generation *generation
	over       bool // its scopes should forget their failures
}

func (o *outage) hasLapsed() bool {
	return o.generation.isOver() || time.Since(o.lastAsked) >= lapseAfter
}

// isShown reports whether the entry has been asked for lately, and has not been invalidated since.
func (e *entry) isShown() bool { return !e.generation.isOver() && time.Since(e.lastAsked) < lapseAfter }

// noteAsked records that a lookup wants the entry.
func (p *providerCache) noteAsked(e *entry, now time.Time) {
	e.lastAsked = now
	if e.outage != nil {
		e.outage.lastAsked = now
	}
	p.offerAsBest(e)
}

func (p *providerCache) offerAsBest(e *entry) {
	if e.key.shared && (p.best == nil || !p.best.isShown() || compareStates(e.state, p.best.state) < 0) {
		p.best = e
	}
}

// compareStates puts first the state that stands for a row which is not degraded.
func compareStates(a, b State) int {
	order := []State{StateReady, StateEmpty, StatePending, StateDegraded, StateUnusable}
	return slices.Index(order, a) - slices.Index(order, b)
}

// noteFetch records how a fetch has ended. failure is nil if the whole source works, and
// is not the entry's own if only a part of the source could not be read.
func (p *providerCache) noteFetch(e *entry, result Result, failure *Error) {
	last, was := e.outage, e.state
	// A failure that counts as TargetCaused only because of who asked leaves the outage as it is.
	sameOutage := failure != nil && last != nil && !last.over && sameCause(failure, last.failure)
	degrades := failure != nil && (failure.degrades() || sameOutage)
	switch {
	case e.failure != nil && degrades:
		e.state, e.message = StateDegraded, failure.Message
	case e.failure != nil:
		e.state, e.message = StateUnusable, failure.Message
	case len(result.Credentials) == 0:
		e.state, e.message = StateEmpty, strings.Join(result.Notes, "; ")
	default:
		e.state, e.message = StateReady, ""
	}
	if e.state != was {
		e.since = time.Now()
	}
	e.outage = nil
	p.offerAsBest(e)

	row, ok := p.rows.Get(e.row())
	if e.generation.isOver() || (!ok && !degrades) {
		return
	}
	if !ok {
		row = &healthRow{key: e.row()}
		p.rows.Put(e.row(), row, bounded.Charge{Owner: e.namespace(), Bytes: len(row.key.scope) + len(failure.Message)})
	}
	if degrades {
		e.outage = row.join(last, failure, e.row() == e.key)
		*e.outage = outage{failure: failure, retryAt: e.retryAt, lastAsked: e.lastAsked, generation: e.generation}
	}
	// The scope leaves its last outage, which ends that. Its success also ends any that concerns all scopes.
	p.endOutages(row, Row{State: e.state, Message: e.message}, func(o *outage) bool {
		return o != e.outage && (o == last || e.row() == e.key || o.generation.isOver() || (failure == nil && !o.failure.ScopeSpecific))
	})
}

func sameCause(a, b *Error) bool { return a.Reason == b.Reason && a.Message == b.Message }

// join returns the outage for a scope that has failed, and was part of last before. alone is set if no other scope has this row.
func (r *healthRow) join(last *outage, failure *Error, alone bool) *outage {
	for _, o := range r.outages {
		sameKind := o.failure.ScopeSpecific == failure.ScopeSpecific
		sameOutage := o == last || !failure.ScopeSpecific || sameCause(o.failure, failure) || len(r.outages) >= maxOutages
		if alone || (sameKind && sameOutage) {
			return o
		}
	}
	r.outages = append(r.outages, new(outage))
	return r.outages[len(r.outages)-1]
}

// endOutages ends those of a row's outages that isOver picks, and reports any change
// of the row. recovered is what to report if it is no longer degraded.
func (p *providerCache) endOutages(r *healthRow, recovered Row, isOver func(*outage) bool) {
	r.outages = slices.DeleteFunc(r.outages, func(o *outage) bool {
		o.over = isOver(o)
		return o.over
	})
	was, is := r.shown, recovered
	if len(r.outages) > 0 {
		is = failedRow(StateDegraded, r.outages[0].failure, r.outages[0].retryAt, r.key)
	}
	is.Provider, is.Scope, is.Since = p.name, r.key.scope, was.Since
	flipped := (is.State == StateDegraded) != (was.State == StateDegraded)
	if flipped {
		is.Since = time.Now()
	}
	r.shown = is

	if r.timer != nil {
		r.timer.Stop()
	}
	// Only the root chain's own scopes are reported. A tenant can make its scopes
	// fail at will, and a provider that was added to a view is not the chain's.
	if r.key.workload != "" || p.placement != inRoot || p.isClosed() {
		return
	}
	if flipped || is.Reason != was.Reason {
		p.reports.add(Change{is})
	}
	if len(r.outages) > 0 { // otherwise the Reporter would never hear that they have lapsed
		first := slices.MinFunc(r.outages, func(a, b *outage) int { return a.lastAsked.Compare(b.lastAsked) })
		r.timer = time.AfterFunc(lapseAfter-time.Since(first.lastAsked), func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.lapse(r)
		})
	}
}

// lapse ends the outages that were invalidated, or that nobody has asked about for a day.
func (p *providerCache) lapse(rows ...*healthRow) {
	for _, r := range rows {
		p.endOutages(r, Row{State: StateLapsed}, (*outage).hasLapsed)
	}
}

// lapseOutages is lapse for the process's own rows, for a caller that does not hold the lock.
func (p *providerCache) lapseOutages() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lapse(p.rows.OwnedBy("")...)
}

// failedRow describes a failure as the owner of the row may read it.
func failedRow(state State, failure *Error, retryAt time.Time, key entryKey) Row {
	text := TenantText{failure.Message, failure.Hint}
	if key.workload != "" {
		text = tenantText(failure, key.lent)
	}
	return Row{State: state, Reason: failure.Reason, Message: text.Message, Hint: text.Hint, NextRetry: retryAt}
}

// status returns the provider's rows for a view. For a workload, its cost does not depend on the other tenants.
func (p *providerCache) status(view *Chain) []Row {
	p.mu.Lock()
	defer p.mu.Unlock()
	if view.workloadKey == "" {
		return p.collectRows(p.entries.Values(), p.rows.OwnedBy(""), "")
	}
	namespace := view.workload.Namespace
	rows := p.collectRows(p.entries.OwnedBy(namespace), p.rows.OwnedBy(namespace), view.workloadKey)
	if summary, ok := p.summary(); ok && !p.opts.IsolateWorkloads {
		return slices.Insert(rows, 0, summary)
	}
	return rows
}

// summary sums up the process's own rows for a tenant, with nothing but their state.
func (p *providerCache) summary() (Row, bool) {
	for _, r := range p.rows.OwnedBy("") {
		p.lapse(r)
		if r.key.shared && r.shown.State == StateDegraded {
			row := r.shown
			row.Scope, row.Message, row.Hint = "", operatorFailure, operatorHint
			return row, true
		}
	}
	if e := p.best; e != nil && e.isShown() && (e.state == StateReady || e.state == StateEmpty) {
		return Row{Provider: p.name, State: e.state, Since: e.since}, true
	}
	return Row{}, false
}

// collectRows returns the rows of one workload, or of the process for "".
func (p *providerCache) collectRows(entries []*entry, healthRows []*healthRow, workload string) []Row {
	order := func(a, b Row) int {
		return cmp.Or(cmp.Compare(a.Scope, b.Scope), compareStates(a.State, b.State), a.Since.Compare(b.Since), cmp.Compare(a.Message, b.Message))
	}
	rows := map[entryKey]Row{}
	for _, e := range entries {
		if e.key.workload != workload || !e.isShown() {
			continue
		}
		key, row := e.row(), Row{State: e.state}
		switch {
		case e.state == StateDegraded: // whether the row still is, its outages say
			row.State = StatePending
		case e.state == StateUnusable: // it is about the target, so it has a row of its own
			key, row = e.ownRow(), failedRow(StateUnusable, e.failure, e.retryAt, e.key)
		case workload == "" || !key.lent:
			row.Message = e.message
		}
		row.Provider, row.Scope, row.Since = p.name, key.scope, e.since
		if other, ok := rows[key]; !ok || order(row, other) < 0 {
			rows[key] = row
		}
	}
	p.lapse(healthRows...)
	for _, r := range healthRows {
		switch row, ok := rows[r.key]; {
		case r.shown.State == StateDegraded && r.key.workload == workload:
			rows[r.key] = r.shown
		case ok && row.Since.Before(r.shown.Since):
			row.Since = r.shown.Since
			rows[r.key] = row
		}
	}
	return slices.SortedFunc(maps.Values(rows), order)
}

package keychain

import (
	"slices"
)

// rowsForTenant returns a workload's own rows of one provider, and one row that
// stands for all of the process's. Its cost does not depend on the other tenants.
func (c *Chain) rowsForTenant(p *providerCache) []Row {
	namespace := c.workload.Namespace
	rows := collectRows(slices.Values(p.entries.OwnedBy(namespace)), slices.Values(p.rows.OwnedBy(namespace)),
		func(key rowKey) bool { return key.workload == c.workloadKey })
	if row, ok := p.operatorRow(); ok && !c.opts.IsolateWorkloads {
		rows = slices.Insert(rows, 0, row)
	}
	return rows
}

// operatorRow sums up the process's own rows, with nothing but their state.
func (p *providerCache) operatorRow() (Row, bool) {
	for _, health := range p.someDegraded() {
		if row, degraded := health.degraded(); degraded {
			row.Scope, row.Message, row.Hint = "", operatorFailure, operatorHint
			return row, true
		}
	}
	e := p.representative.Load()
	if e == nil || !e.isShown() {
		return Row{}, false
	}
	state := e.state.Load()
	return Row{Provider: p.name, State: state.health, Since: state.since}, state.health == StateReady || state.health == StateEmpty
}

// offerAsRepresentative lets a shared entry stand for all of them, unless a better one does.
func (e *entry) offerAsRepresentative() {
	health := e.state.Load().health
	if !e.key.shared || (health != StateReady && health != StateEmpty) {
		return
	}
	other := e.cache.representative.Load()
	if other == e {
		return
	}
	if other != nil && other.isShown() {
		if theirs := other.state.Load().health; theirs == StateReady || theirs == health {
			return
		}
	}
	e.cache.representative.Store(e)
}

// noteDegraded keeps track of which shared rows are degraded.
func (p *providerCache) noteDegraded(row *healthRow, degraded bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.degraded = slices.DeleteFunc(p.degraded, func(r *healthRow) bool { return r == row }); degraded {
		p.degraded = append(p.degraded, row)
	}
}

// someDegraded returns the shared rows that have been degraded the longest.
func (p *providerCache) someDegraded() []*healthRow {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.degraded[:min(len(p.degraded), maxOutages)])
}

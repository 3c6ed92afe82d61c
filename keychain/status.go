package keychain

import (
	"cmp"
	"encoding/json"
	"iter"
	"maps"
	"net/http"
	"slices"
	"time"
)

// lapseAfter is how long a row is shown after it was last asked for. It is long, so that
// a source which is rarely needed stays degraded for as long as an alert needs to fire.
const lapseAfter = 24 * time.Hour

// Status is the health of a chain at one moment.
type Status struct {
	// Rows are in the chain's order, then by scope.
	Rows []Row `json:"rows"`
}

// A Row is the health of one scope of one provider, or of those that have the same Scope.Health.
type Row struct {
	Provider string `json:"provider"`
	// Scope is the Scope's Health, or else its Key. It may name a host or repository that a tenant chose.
	Scope string `json:"scope,omitempty"`
	State State  `json:"state"`
	// Reason is set where the last fetch failed.
	Reason Reason `json:"reason,omitempty"`
	// Message is the failure's, or the notes of an empty result.
	Message string `json:"message,omitempty"`
	Hint    string `json:"hint,omitempty"`
	// Since is when the scope entered its State.
	Since time.Time `json:"since"`
	// NextRetry is when a lookup will fetch again, after a failure.
	NextRetry time.Time `json:"nextRetry,omitzero"`
}

// describe sets the row's Reason, Message and Hint.
func (r *Row) describe(failure *Error, key rowKey) {
	text := TenantText{failure.Message, failure.Hint}
	if key.workload != "" {
		text = tenantText(failure, key.lent)
	}
	r.Reason, r.Message, r.Hint = failure.Reason, text.Message, text.Hint
}

// A State is how a scope's last fetch went.
type State string

// The states.
const (
	StatePending  State = "Pending"  // its first fetch has not ended
	StateReady    State = "Ready"    // it gave credentials
	StateEmpty    State = "Empty"    // it found nothing, which is no failure
	StateDegraded State = "Degraded" // it failed
	StateUnusable State = "Unusable" // it failed because of the target, which degrades nothing
	StateLapsed   State = "Lapsed"   // only in a Change: it was degraded, and nobody asks for it any more
)

// Degraded reports whether any row is degraded.
func (s Status) Degraded() bool {
	return slices.ContainsFunc(s.Rows, func(r Row) bool { return r.State == StateDegraded })
}

// MarshalJSON adds "degraded" to the rows.
func (s Status) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Degraded bool  `json:"degraded"`
		Rows     []Row `json:"rows"`
	}{s.Degraded(), append([]Row{}, s.Rows...)})
}

// Status returns the rows of the process's own scopes that were asked for in the
// last day. It does no I/O.
//
// On a workload's view it is fit to show to that tenant. It has the workload's own
// rows, and for each provider one row with no Scope that sums up the process's,
// without their causes.
func (c *Chain) Status() Status {
	var status Status
	for _, p := range c.caches {
		if c.workloadKey != "" {
			status.Rows = append(status.Rows, c.rowsForTenant(p)...)
		} else {
			status.Rows = append(status.Rows, collectRows(p.entries.Values, p.rows.Values, func(key rowKey) bool { return key.workload == "" })...)
		}
	}
	return status
}

// collectRows returns the visible rows of one provider's entries and outages.
func collectRows(entries iter.Seq[*entry], healthRows iter.Seq[*healthRow], visible func(rowKey) bool) []Row {
	rows := map[rowKey]Row{}
	for e := range entries {
		key, state := e.rowKey(), e.state.Load()
		if !visible(key) || !e.isShown() {
			continue
		}
		if state.health == StateUnusable { // it is about the target, so it has a row of its own
			key.name, key.part = e.key.scope, e.key.part
		}
		if row, other := e.row(key, state), rows[key]; other.State == "" || compareRows(row, other) < 0 {
			rows[key] = row
		}
	}
	for health := range healthRows {
		if !visible(health.key) {
			continue
		}
		row, degraded := health.degraded()
		if derived, ok := rows[health.key]; degraded {
			rows[health.key] = row
		} else if ok && derived.Since.Before(row.Since) {
			derived.Since = row.Since
			rows[health.key] = derived
		}
	}
	return slices.SortedFunc(maps.Values(rows), func(a, b Row) int { return cmp.Or(cmp.Compare(a.Scope, b.Scope), compareRows(a, b)) })
}

// compareRows puts first the scope that stands for a row that is not degraded. So
// a row is Ready if any of its scopes is, whichever was asked for last.
func compareRows(a, b Row) int {
	order := []State{StateReady, StateEmpty, StatePending}
	return cmp.Or(slices.Index(order, a.State)-slices.Index(order, b.State), a.Since.Compare(b.Since), cmp.Compare(a.Message, b.Message))
}

// StatusHandler serves Status as JSON. It answers 200 even while degraded, and is
// no liveness probe, since a restart would not help.
// The root chain's scopes can name tenants' repositories, so serve those to operators only.
func (c *Chain) StatusHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "only GET is served", http.StatusMethodNotAllowed)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		_ = json.NewEncoder(w).Encode(c.Status()) // it fails only if the client has gone
	})
}

// isShown reports whether the entry has been asked for lately, and has not been invalidated since.
func (e *entry) isShown() bool {
	return !e.generation.isOver() && !due(time.Unix(e.lastAsked.Load(), 0).Add(lapseAfter), time.Now())
}

// row returns the entry's row. Whether that is degraded is for its healthRow to say.
func (e *entry) row(key rowKey, state *entryState) Row {
	row := Row{Provider: e.cache.name, Scope: key.name, State: state.health, Since: state.since}
	switch {
	case state.health == StateDegraded:
		row.State = StatePending
	case state.health == StateUnusable:
		row.describe(state.failure, key)
		row.NextRetry = state.retryAt
	case key.workload == "" || !key.lent:
		row.Message = state.message()
	}
	return row
}

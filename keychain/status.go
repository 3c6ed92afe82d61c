package keychain

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"
)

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
		status.Rows = append(status.Rows, p.status(c)...)
	}
	return status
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

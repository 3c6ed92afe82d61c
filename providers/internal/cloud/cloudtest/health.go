package cloudtest

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
)

// A Watched is a chain that keeps what its Reporter is told. Use it inside Run.
type Watched struct {
	*keychain.Chain
	t *testing.T

	mu      sync.Mutex // guards reports
	reports []string
}

// Watch returns a chain of one provider, which lasts as long as the test.
func Watch(t *testing.T, provider keychain.Provider) *Watched {
	w := &Watched{t: t}
	w.Chain = rig.Chain(t, keychain.Options{Reporter: func(c keychain.Change) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.reports = append(w.reports, string(c.State))
	}}, provider)
	return w
}

// Ask looks up a repository at each host in turn, and returns how many had a credential.
func (w *Watched) Ask(hosts ...string) (found int) {
	for _, host := range hosts {
		logins, _ := rig.Logins(w.t, w.Chain, host+"/project/app") // it refuses every login, so there is always an error
		found += len(logins)
	}
	return found
}

// Want checks how many rows of Status are degraded, and the states that have been
// reported so far, which are separated by spaces.
func (w *Watched) Want(degraded int, reports string) {
	w.t.Helper()
	synctest.Wait()
	var rows []keychain.Row
	for _, row := range w.Status().Rows {
		if row.State == keychain.StateDegraded {
			rows = append(rows, row)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if got := strings.Join(w.reports, " "); len(rows) != degraded || got != reports {
		w.t.Fatalf("reported %q, with the degraded rows %+v\nwant %q, with %d", got, rows, reports, degraded)
	}
}

package cloud

import (
	"time"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/keychain"
)

// Health is the Scope.Health of every cloud's scopes. All the regions and hosts of a
// provider depend on one identity, so they share one row in Status.
const Health = "identity"

// How long the chain remembers that there is no identity. A pod's metadata server
// may refuse connections for its first seconds, so the time is short unless finding
// out was slow.
const (
	shortMaxAge = 5 * time.Second
	longMaxAge  = 30 * time.Second
)

// Absent is the error by which the parts of a provider say that this machine has
// no identity in their cloud. It is not a failure: Result turns it into a note.
type Absent struct {
	Note string
	Slow bool // finding out took a timeout, or a program had to be run
}

// Error returns Note.
func (a *Absent) Error() string { return a.Note }

// NotOn judges the answer to a probe of a metadata address, where nothing says that
// the machine is on the named cloud, and the answer lacks that cloud's marks. It
// returns nil if the server may be the cloud's all the same, because it is
// overloaded, or accepts connections and does not respond.
func NotOn(cloud string, a Answer) *Absent {
	note := "not on " + cloud + ": no identity is configured, and "
	switch {
	case a.Unreachable():
		return &Absent{Note: note + "there is no metadata server", Slow: a.Late()}
	case a.Status == 0, a.Overloaded():
		return nil
	}
	return &Absent{Note: note + "the metadata server is another's"}
}

// Result returns what Fetch should return for one credential, or for the error
// that came in its place.
func Result(credential keychain.Credential, err error) (keychain.Result, error) {
	if absent, ok := errs.AsType[*Absent](err); ok {
		result := keychain.Result{Notes: []string{absent.Note}, MaxAge: shortMaxAge}
		if absent.Slow {
			result.MaxAge = longMaxAge
		}
		return result, nil
	}
	if err != nil {
		return keychain.Result{}, err
	}
	result := keychain.Result{Credentials: []keychain.Credential{credential}}
	if credential.Expires.IsZero() {
		result.MaxAge = longMaxAge
	}
	return result, nil
}

package resolve

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// hostFailures holds the last failure at each endpoint of one search.
type hostFailures []hostFailure

type hostFailure struct {
	endpoint route.Endpoint
	err      *keychain.Error
}

func (fs *hostFailures) add(e route.Endpoint, err *keychain.Error) {
	if i := slices.IndexFunc(*fs, func(f hostFailure) bool { return f.endpoint == e }); i >= 0 {
		(*fs)[i].err = err
	} else {
		*fs = append(*fs, hostFailure{e, err})
	}
}

// hasAnswered reports whether the image's own registry has given an answer that no retry would change.
func hasAnswered(e route.Endpoint, failure *keychain.Error) bool {
	_, responded := errs.AsType[*transport.Error](failure)
	return !e.Mirror && responded && !keychain.Transient(failure)
}

// weight says how well a failure explains the whole search. The higher, the better.
// So a mirror's 503 does not hide the registry's 404, nor a mirror's 404 an outage.
func (f hostFailure) weight() int {
	switch transient := keychain.Transient(f.err); {
	case f.err.Reason == keychain.Canceled:
		return 6
	case hasAnswered(f.endpoint, f.err):
		return 5
	case transient && !f.endpoint.Mirror && f.err.Reason != keychain.DNSFailure: // which is its usual state behind an air gap
		return 4
	case transient:
		return 3
	case f.err.Reason != keychain.NotFound:
		return 2
	}
	return 1
}

// mostTelling returns the failure that explains the most, with every host and its cause in the message.
func (fs hostFailures) mostTelling() *keychain.Error {
	slices.SortStableFunc(fs, func(a, b hostFailure) int { return b.weight() - a.weight() })
	var causes, tenantCauses []string
	for i, f := range fs {
		cause := f.err.Message
		if i > 0 { // the error has the provider and the trace of the first alone
			cause = f.cause()
		}
		causes = append(causes, "at "+f.endpoint.Host+": "+cause)

		host := f.endpoint.Host
		if f.endpoint.Mirror { // its name may hold the operator's account
			host = "a mirror"
		}
		tenantCauses = append(tenantCauses, "at "+host+": "+cmp.Or(f.err.Tenant.Message, string(f.err.Reason)))
	}
	e := *fs[0].err
	e.Message, e.Tenant.Message = strings.Join(causes, "; "), strings.Join(tenantCauses, "; ")
	return &e
}

// cause returns the failure's message with the provider that failed, or with the server's reason for a refusal.
func (f hostFailure) cause() string {
	if f.err.Provider != "" {
		return f.err.Provider + ": " + f.err.Message
	}
	i := slices.IndexFunc(f.err.Trace, func(s keychain.Step) bool { return s.Outcome == keychain.OutcomeRefused })
	if f.err.Reason != keychain.Unauthorized || i < 0 || strings.Contains(f.err.Message, f.err.Trace[i].Message) {
		return f.err.Message
	}
	return f.err.Message + " (" + f.err.Trace[i].Message + ")"
}

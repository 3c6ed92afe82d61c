package resolve

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/rank"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const (
	// hungLife is how long a mirror that has hung is passed over.
	hungLife = 30 * time.Second
	// minHang keeps a caller with hardly any time from making a healthy mirror look hung.
	minHang = 50 * time.Millisecond
)

// A hungKey has the image's registry, since a pull-through cache may hang for one upstream alone.
type hungKey struct {
	host, registry string
}

// A hung records a host that gave no response in time.
type hung struct {
	reason keychain.Reason
	until  time.Time
}

// passOverHung returns the endpoints with those that have hung at the end, and a failure for each of these.
func (s *search) passOverHung(endpoints []route.Endpoint) (queue []route.Endpoint, failures hostFailures) {
	last := endpoints[len(endpoints)-1]
	if _, lastHung := s.hung.Get(hungKey{last.Host, s.op.host()}); lastHung { // as behind a firewall, so the mirrors are the better hope
		return endpoints, nil
	}
	var later []route.Endpoint
	for _, e := range endpoints {
		h, hasHung := s.hung.Get(hungKey{e.Host, s.op.host()})
		if time.Now().Before(h.until) {
			later = append(later, e)
			failures.add(e, verdict.Plain(verdict.NextHost, h.reason, "the registry: no answer in time").Err)
			continue
		}
		if hasHung { // this lookup finds out whether it is back, while the others still pass it over
			s.markHung(e, h.reason)
		}
		queue = append(queue, e)
	}
	return append(queue, later...), failures
}

// noteHealth records whether a host has hung, and reports a mirror's turn to
// the observer. What is the caller's doing or a provider's counts for neither.
func (s *search) noteHealth(e route.Endpoint, failure *keychain.Error, took time.Duration) {
	key, outcome := hungKey{e.Host, s.op.host()}, cmp.Or(failure, new(keychain.Error))
	isHosts := outcome.Provider == "" && outcome.Reason != keychain.Canceled
	switch {
	case !errors.Is(outcome, context.DeadlineExceeded) && outcome.Reason != keychain.Canceled:
		s.hung.Evict(key)
	case isHosts && took >= minHang:
		s.markHung(e, outcome.Reason)
	}
	if e.Mirror && isHosts {
		s.chain.Link(seam.Key{}).Observe(keychain.Event{Kind: keychain.EventMirror, Mirror: true, Host: e.Host, Reason: outcome.Reason})
	}
}

func (s *search) markHung(e route.Endpoint, reason keychain.Reason) {
	s.hung.Put(hungKey{e.Host, s.op.host()}, hung{reason, time.Now().Add(hungLife)}, bounded.Charge{Owner: s.tenant, Bytes: len(s.op.host())})
}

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

// rank says how well a failure explains the whole search. A mirror's 503 does not hide the registry's 404, nor a mirror's 404 an outage.
func (f hostFailure) rank() rank.Rank {
	switch transient := keychain.Transient(f.err); {
	case f.err.Reason == keychain.Canceled:
		return rank.Canceled
	case hasAnswered(f.endpoint, f.err):
		return rank.RegistryAnswered
	case transient && !f.endpoint.Mirror && f.err.Reason != keychain.DNSFailure: // which is its usual state behind an air gap
		return rank.RegistryMayPass
	case transient:
		return rank.SourceMayPass
	case f.err.Reason != keychain.NotFound:
		return rank.LoginRefused
	}
	return rank.AnonymousTurnedAway
}

// mostTelling returns the failure that explains the most, with every host and its cause in the message.
func (fs hostFailures) mostTelling() *keychain.Error {
	slices.SortStableFunc(fs, func(a, b hostFailure) int { return cmp.Compare(b.rank(), a.rank()) })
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
	e.Host = fs[0].endpoint.Host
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

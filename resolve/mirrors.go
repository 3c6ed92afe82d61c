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
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/rank"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const (
	// hungLife is how long a mirror that has hung is passed over.
	hungLife = 30 * time.Second
	// longHang is a wait that says enough for every lookup. A shorter one speaks only for lookups
	// that would wait hardly longer, so that no caller's hurry makes a healthy host look hung.
	longHang = 5 * time.Second
)

// A hungKey has the image's registry, since a pull-through cache may hang for one upstream alone.
type hungKey struct {
	host, registry string
	blobs          bool // it is for a mirror that has cut a blob off
}

// A hung records a host that gave no response in time, or cut a blob off.
type hung struct {
	failure *keychain.Error
	waited  time.Duration
	until   time.Time
}

// hasHung returns what is known against a host, if that holds for a lookup which would give it this share of its time.
func (s *search) hasHung(key hungKey, share time.Duration) (hung, bool) {
	h, ok := s.hung.Get(key)
	return h, ok && (h.waited >= longHang || share <= h.waited*5/4)
}

// passOverHung returns the endpoints with those that have hung at the end, and a failure for each of these.
func (s *search) passOverHung(endpoints []route.Endpoint, timeLeft time.Duration) (queue []route.Endpoint, failures hostFailures) {
	share := min(maxMirrorTime, timeLeft/time.Duration(len(endpoints)))
	if _, lastHung := s.hasHung(hungKey{endpoints[len(endpoints)-1].Host, s.op.host(), false}, share); lastHung { // as behind a firewall, so the mirrors are the better hope
		return endpoints, nil
	}
	var later []route.Endpoint
	for _, e := range endpoints {
		key := hungKey{e.Host, s.op.host(), false}
		h, ok := s.hasHung(key, share)
		if !ok && s.purpose == route.PullBlob {
			key.blobs = true
			h, ok = s.hasHung(key, share)
		}
		if ok && time.Now().Before(h.until) {
			later = append(later, e)
			failures.add(e, h.failure)
			continue
		}
		if ok && !key.blobs { // this lookup finds out whether it is back, while the others still pass it over
			s.markHung(key, h.failure, h.waited)
		}
		queue = append(queue, e)
	}
	return append(queue, later...), failures
}

// noteHealth records whether a host has hung, and reports a mirror's turn to
// the observer. What is the caller's doing or a provider's counts for neither.
func (s *search) noteHealth(e route.Endpoint, failure *keychain.Error, took time.Duration) {
	if own := s.connectionFor(e); own != nil && own.Proxy != nil { // it may be the proxy that hangs
		return
	}
	key, outcome := hungKey{e.Host, s.op.host(), false}, cmp.Or(failure, new(keychain.Error))
	isHosts := outcome.Provider == "" && outcome.Reason != keychain.Canceled
	_, wasAsked := errs.AsType[*netfault.Fault](outcome) // and did not run out of time while it waited for its turn
	switch known, _ := s.hung.Get(key); {
	case !errors.Is(outcome, context.DeadlineExceeded) && outcome.Reason != keychain.Canceled:
		s.hung.Evict(key)
	case isHosts && wasAsked && (took >= known.waited || !time.Now().Before(known.until)):
		s.markHung(key, verdict.Plain(verdict.NextHost, outcome.Reason, "the registry: no answer in time").Err, took)
	}
	if e.Mirror && isHosts {
		s.chain.Link(seam.Key{}).Observe(keychain.Event{Kind: keychain.EventMirror, Mirror: true, Host: e.Host, Reason: outcome.Reason})
	}
}

func (r *Resolver) markHung(key hungKey, failure *keychain.Error, waited time.Duration) {
	r.hung.Put(key, hung{failure, waited, time.Now().Add(hungLife)}, bounded.Charge{Owner: r.tenant, Bytes: len(key.registry)})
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

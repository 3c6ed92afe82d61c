package retry

import (
	"context"
	"errors"
	"hash/maphash"
	"net/http"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/fair"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// Hosts is what all the resolvers of one chain know about the load that each server takes. It is safe for concurrent use.
type Hosts struct {
	hosts bounded.Map[string, *host]
	seed  maphash.Seed
	// The keys of these are hashes, which hold no secret. Two calls may change a record at once, and then one's change is lost.
	senders bounded.Map[uint64, sender]
	streaks bounded.Map[uint64, streak] // of a sender in one repository, and of a credential
	queues  *fair.Limiter               // each of its keys is a queue, whose head has the turn
}

// NewHosts returns a Hosts that knows none.
func NewHosts() *Hosts {
	hs := &Hosts{seed: maphash.MakeSeed(), queues: fair.New(fair.Unlimited, 1)}
	hs.hosts.Pinned = func(h *host) bool { return h.load().isBusy }
	return hs
}

func (t *Transport) hostOf(req *http.Request) string { return regname.Host(req.URL.Host) + t.Via }

func (hs *Hosts) host(name, tenant string) *host {
	return hs.hosts.Ensure(name, bounded.Charge{Owner: tenant, Bytes: len(name)}, func() *host { return newHost(name) })
}

const (
	// unknownPatience is for a host whose round trip is not known. It is also for one where a request
	// may need a new connection, because that has been idle or has many in flight.
	unknownPatience, idle, many = 500 * time.Millisecond, 5 * time.Second, 8
	// queuedPatience is for a request that may be waiting for its turn.
	queuedPatience = 10 * time.Second
)

// Patience returns the age at which another call's request like req is taken for stuck. It also reports whether
// that may be waiting for its turn. Only this tenant's queue counts, so that none waits in another's.
func (t *Transport) Patience(req *http.Request) (_ time.Duration, holding bool) {
	h, ok := t.Hosts.hosts.Get(t.hostOf(req))
	if !ok {
		return unknownPatience, false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch roundTrip := *h.roundTrip(verdict.IsForToken(req)); {
	case h.waitingFor[t.waiter()] > 0:
		return queuedPatience, true
	case roundTrip == 0, h.inFlight > many, time.Since(h.answeredAt) > idle+2*roundTrip:
		return max(roundTrip*4, unknownPatience), false
	default:
		return max(roundTrip*7/4, leastRoundTrip), false
	}
}

// Held returns the failure of a call whose deadline has passed while another sent req for it,
// if that may be waiting for its turn. Otherwise it returns nil.
func (t *Transport) Held(req *http.Request) *verdict.Failure {
	h, ok := t.Hosts.hosts.Get(t.hostOf(req))
	if !ok || !errors.Is(verdict.Ended(req.Context()), context.DeadlineExceeded) || !h.holds(t.waiter()) {
		return nil
	}
	return h.outOfTime(req)
}

func (h *host) outOfTime(req *http.Request) *verdict.Failure {
	last := h.load().last
	if time.Since(last.until) > recordLife {
		last = rejection{}
	}
	return verdict.NoTurn(req, last.status, last.fault)
}

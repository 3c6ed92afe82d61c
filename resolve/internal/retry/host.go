package retry

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/ctxchain/ctxchain/internal/netfault"
)

const (
	// A host that has shown no limit gets firstWindow requests at once, and one more for each that it answers.
	firstWindow = 128
	// leastRoundTrip stands in for that of a host that is nearer.
	leastRoundTrip = 50 * time.Millisecond
	// longestSample is the most that one slow answer counts for in the average.
	longestSample = 2 * time.Second
	// probeEvery is how often one connection more is tried, at a host that has refused some.
	probeEvery = 25 * time.Millisecond
	// limitLife is how long a host counts as limiting after a rejection, and after any Retry-After in that.
	limitLife = time.Second
)

// A host is what is known about the load that one server takes. Its methods take
// its lock, and take no other under it but that of the pace.
type host struct {
	name     string
	freed    chan struct{} // holds a value once a request has left the window
	requests atomic.Int64  // those that are in flight, waiting for a turn, or between two tries

	mu               sync.Mutex // guards the fields below
	inFlight, window int
	waiting          int              // for the window or the pace
	waitingFor       map[waiter]int   // the same, for each waiter
	answeredAt       time.Time        // when it last accepted a request
	roundTrips       [2]time.Duration // a moving average for the API, and one for tokens; zero until it is known

	pace         *pace     // nil until the first rejection
	connections  int       // how many it takes by HTTP/1.1, if it has refused more; otherwise zero
	probedAt     time.Time // when a request last tried one more
	limitedUntil time.Time
	servedAt     time.Time // when it last accepted a paced request
	last         rejection
	firsts       [3]rejection // the latest that were the first in their repositories, the newest first
}

// A rejection is an outcome that may mean that the host has too much to do.
type rejection struct {
	status             int           // zero if there was no response
	fault              netfault.Kind // if there was none
	tenant, repository string
	login              uint64    // its key
	until              time.Time // for how long it counts
}

func newHost(name string) *host {
	return &host{name: name, freed: make(chan struct{}, 1), window: firstWindow}
}

// A ticket is a request's entry among those in flight.
type ticket struct {
	paced  bool
	beside int // how many others were in flight
}

// enter counts a request as in flight. It reports false if the window is full or, for a paced request, if
// the connections are. Now and then one enters all the same, to learn whether the host takes one more.
func (h *host) enter(paced bool) (ticket, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case !paced && h.inFlight >= h.window:
		return ticket{}, false
	case !paced || h.connections == 0 || h.inFlight < h.connections || time.Now().After(h.limitedUntil):
	case time.Since(h.probedAt) < probeEvery:
		return ticket{}, false
	default:
		h.probedAt = time.Now()
	}
	h.inFlight++
	return ticket{paced, h.inFlight - 1}, true
}

// leave is the end of a request that has entered. The window shrinks again once nobody waits.
func (h *host) leave() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.inFlight--
	if h.waiting == 0 {
		h.window = max(firstWindow, min(h.window, 2*h.inFlight))
		return
	}
	select {
	case h.freed <- struct{}{}:
	default:
	}
}

// widen makes room beside requests that take long, so that they cannot shut the host for others.
func (h *host) widen() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.window *= 2
}

// A waiter is one tenant in one repository.
type waiter struct{ tenant, repository string }

func (t *Transport) waiter() waiter { return waiter{t.Tenant, t.Repository} }

func (h *host) beginWait(w waiter) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.waitingFor == nil {
		h.waitingFor = map[waiter]int{}
	}
	h.waiting++
	h.waitingFor[w]++
}

// endWait ends a wait. One whose caller has left counts a moment longer,
// so that others who share that request, and have the same deadline, learn of it.
func (h *host) endWait(w waiter, callerLeft bool) {
	forget := func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.waitingFor[w]--
		if h.waitingFor[w] == 0 {
			delete(h.waitingFor, w)
		}
	}
	h.mu.Lock()
	h.waiting--
	h.mu.Unlock()
	if callerLeft {
		time.AfterFunc(leastRoundTrip, forget)
	} else {
		forget()
	}
}

// holds reports whether a request of the waiter is waiting for its turn.
func (h *host) holds(w waiter) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.waitingFor[w] > 0
}

// An acceptance is a response that is no rejection.
type acceptance struct {
	ticket
	foundNoIdleConnection, forToken bool
	took                            time.Duration // zero unless it tells the time of a round trip
}

// accept records an acceptance.
func (h *host) accept(a acceptance) (isLimiting bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.answeredAt = time.Now()
	h.window++
	if a.took > 0 {
		average, took := h.roundTrip(a.forToken), min(a.took, longestSample)
		*average = min((3*cmp.Or(*average, took)+took)/4, took*3/2) // it falls quickly, since the first include a handshake
	}
	if a.paced {
		h.servedAt = h.answeredAt
	}
	switch {
	case a.paced && a.foundNoIdleConnection && h.last.status == 0: // it has most likely refused one more
		h.connections = min(cmp.Or(h.connections, a.beside), max(a.beside, 1))
	case a.paced && h.connections > 0 && a.beside+1 >= h.connections: // so the pace is not what holds requests back
		h.connections = max(h.connections, a.beside+1)
	case a.paced:
		h.pace.raise(h.longestRoundTrip())
	case h.pace != nil && h.waiting > 0:
		h.pace.seed(1, h.longestRoundTrip())
	}
	return h.answeredAt.Before(h.limitedUntil)
}

// reject records a rejection. slows is set if that says that the pace is too high, and isFirst if its repository was not failing.
func (h *host) reject(r rejection, slows, isFirst bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pace == nil || (!time.Now().Before(h.limitedUntil) && time.Since(h.servedAt) > limitLife) {
		h.pace, h.connections = &pace{Limiter: rate.NewLimiter(leastPace, burst)}, 0
		h.pace.seed(min(h.window-firstWindow, firstWindow), h.longestRoundTrip())
	}
	h.last = r
	if r.until.After(h.limitedUntil) {
		h.limitedUntil = r.until
	}
	if slows {
		h.pace.lower(h.longestRoundTrip())
	}
	if isFirst && r.repository != h.firsts[0].repository && r.repository != h.firsts[1].repository {
		h.firsts = [3]rejection{r, h.firsts[0], h.firsts[1]}
	}
}

// longestRoundTrip is for the pace. The caller holds the lock.
func (h *host) longestRoundTrip() time.Duration {
	return max(h.roundTrips[0], h.roundTrips[1], leastRoundTrip)
}

// roundTrip returns one of the averages. The caller holds the lock.
func (h *host) roundTrip(forToken bool) *time.Duration {
	if forToken {
		return &h.roundTrips[1]
	}
	return &h.roundTrips[0]
}

// A load is how a host stands at one moment.
type load struct {
	pace     *pace
	limiting bool // it has turned a request away lately
	// widely means that this has begun lately in several repositories, and forSeveral that they are not all one tenant's.
	widely, forSeveral bool
	logins             [3]uint64 // theirs
	isBusy             bool      // requests are in flight or waiting
	isThere            bool      // it has answered, or others are asking it too
	servedAt           time.Time
	last               rejection
}

func (h *host) load() load {
	h.mu.Lock()
	defer h.mu.Unlock()
	l := load{pace: h.pace, servedAt: h.servedAt, last: h.last, isThere: !h.answeredAt.IsZero() || h.inFlight > 0, isBusy: h.inFlight+h.waiting > 0}
	if h.pace == nil {
		return l
	}
	now, firsts := time.Now(), &h.firsts
	l.limiting, l.widely = now.Before(h.limitedUntil), now.Before(firsts[2].until)
	l.forSeveral = firsts[0].tenant != firsts[1].tenant || firsts[1].tenant != firsts[2].tenant
	l.logins = [3]uint64{firsts[0].login, firsts[1].login, firsts[2].login}
	return l
}

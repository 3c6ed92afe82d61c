package resolve

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/flight"
	"github.com/ctxchain/ctxchain/resolve/internal/auth"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const (
	// flightPatience is how long one lookup's request may hold up an identical lookup.
	flightPatience = 3 * time.Second
	// unhurried is the time that a lookup must have left for its retries not to have been cut short.
	unhurried = 3 * time.Second
)

// A flightSet lets identical lookups in flight share their requests, whichever
// workloads they are for. A lookup takes only an answer that was asked for after it
// began, since the tag may have moved just before. Nothing is kept once the requests have ended.
type flightSet struct {
	// arrivals counts the lookups, which orders two that see the same time.
	arrivals atomic.Uint64

	mu      sync.Mutex // guards flights
	flights map[flightKey]leaders
}

// A flightKey is equal for lookups that would send the same requests. It has the
// credential itself, so a result serves only those who could have got it.
type flightKey struct {
	host                       *host
	namespace, repository, tag string
	credential                 authn.AuthConfig
	retries                    int
	secondChance               bool
}

// leaders are the lookups with one key that send requests. There is more than one only if the first is slow.
type leaders struct {
	count   int
	started time.Time // when the newest leader began
	next    *landing  // nil until a lookup waits
}

// A landing is how a leader's requests ended. It is filled in before done is closed.
type landing struct {
	done chan struct{}
	description
	auth      auth.Transport
	led       uint64 // the count of arrivals when the leader began its requests
	took      time.Duration
	abandoned bool // the leader's context ended
	hurried   bool // its deadline may have cut its retries short
}

// A description is what a registry said about a tag.
type description struct {
	digest, mediaType string
	failure           *verdict.Failure
}

// describe returns what c.describe does, or what it did for an identical lookup in flight.
func (s *flightSet) describe(ctx context.Context, c *client, tag string, header http.Header) (d description) {
	key := flightKey{c.host, c.endpoint.Namespace, c.endpoint.Repository, tag, *c.credential.Config, len(c.schedule), c.failure != nil}
	began, arrival := time.Now(), s.arrivals.Add(1)
	for alone := false; ; {
		l, limit := s.join(ctx, key, began, alone)
		if l == nil {
			break
		}
		if !l.await(ctx, limit) || l.abandoned {
			alone = ctx.Err() != nil
			continue
		}
		current := l.led >= arrival || (l.failure == nil && l.auth.SentAt().After(began))
		if l.failure != nil && l.failure.Retry { // a passing fault counts for a lookup that has seen most of the retries
			alone = l.hurried || time.Since(began) < l.took/2
			current = !alone
		}
		if current {
			c.Adopt(&l.auth)
			return l.description
		}
	}

	returned, led := false, s.arrivals.Load()
	defer func() { // also if a transport panics
		if l := s.leave(key); l != nil {
			deadline, ok := ctx.Deadline()
			l.description, l.auth, l.led, l.took = d, c.Transport, led, time.Since(began)
			l.abandoned, l.hurried = !returned || (d.failure != nil && ctx.Err() != nil), ok && time.Until(deadline) < unhurried
			close(l.done)
		}
	}()
	d, returned = c.describe(ctx, tag, header), true
	return d
}

// join returns the landing to wait for, and until when. It returns nil if the caller is to lead.
func (s *flightSet) join(ctx context.Context, key flightKey, began time.Time, alone bool) (_ *landing, limit time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flights == nil {
		s.flights = map[flightKey]leaders{}
	}
	f, now := s.flights[key], time.Now()
	if f.count > 0 && !alone {
		limit = flight.WaitLimit(ctx, began, f.started, flightPatience)
	}
	if !now.Before(limit) {
		s.flights[key] = leaders{f.count + 1, now, f.next}
		return nil, limit
	}
	if f.next == nil {
		f.next = &landing{done: make(chan struct{})}
		s.flights[key] = f
	}
	return f.next, limit
}

// leave ends one leader's part, and returns the landing that it must fill in, if any.
func (s *flightSet) leave(key flightKey) *landing {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.flights[key]
	if f.count == 1 {
		delete(s.flights, key)
	} else {
		s.flights[key] = leaders{count: f.count - 1, started: f.started}
	}
	return f.next
}

// await reports whether the landing is filled in before the limit and the end of ctx.
func (l *landing) await(ctx context.Context, limit time.Time) bool {
	timer := time.NewTimer(time.Until(limit))
	defer timer.Stop()
	select {
	case <-l.done:
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	return false
}

package resolve

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/memo"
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
// workloads they are for. Nothing is kept once the requests have ended.
type flightSet struct {
	mu      sync.Mutex // guards flights
	flights map[flightKey]flight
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

// A flight is the lookups with one key. It has more than one leader only if the first is slow.
type flight struct {
	leaders int
	started time.Time // when the newest leader began
	next    *landing  // nil until a lookup waits
}

// A landing is how a leader's requests ended. It is filled in before done is closed.
type landing struct {
	done chan struct{}
	description
	auth      auth.Transport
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
	key := flightKey{c.host, c.endpoint.Namespace, c.endpoint.Repository, tag, *c.credential.Config, len(c.lower.retry.Schedule), c.failure != nil}
	began := time.Now()
	for alone := false; ; {
		l, limit := s.join(ctx, key, began, alone)
		if l == nil {
			break
		}
		if !l.await(ctx, limit) || l.abandoned {
			alone = ctx.Err() != nil
			continue
		}
		// A passing fault counts for this lookup only if it has seen most of the retries.
		if alone = l.failure != nil && l.failure.Retry && (l.hurried || time.Since(began) < l.took/2); !alone {
			c.Adopt(&l.auth)
			return l.description
		}
	}

	returned := false
	defer func() { // also if a transport panics
		if l := s.leave(key); l != nil {
			deadline, ok := ctx.Deadline()
			l.description, l.auth, l.took = d, c.Transport, time.Since(began)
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
		s.flights = map[flightKey]flight{}
	}
	f, now := s.flights[key], time.Now()
	if f.leaders > 0 && !alone {
		limit = memo.WaitLimit(ctx, began, f.started, flightPatience)
	}
	if !now.Before(limit) {
		s.flights[key] = flight{f.leaders + 1, now, f.next}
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
	if f.leaders == 1 {
		delete(s.flights, key)
	} else {
		s.flights[key] = flight{leaders: f.leaders - 1, started: f.started}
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

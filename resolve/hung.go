package resolve

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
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

// A hung records a host that gave no response in time. Only until changes, atomically.
type hung struct {
	reason keychain.Reason
	until  atomic.Int64 // in Unix nanoseconds
}

// passOver reports whether to ask other hosts first. Once the time is up, it lets
// one lookup find out whether the host is back, while the others still pass it over.
func (h *hung) passOver() bool {
	now, until := time.Now(), h.until.Load()
	return now.UnixNano() < until || !h.until.CompareAndSwap(until, now.Add(hungLife).UnixNano())
}

func (s *search) hungKey(e route.Endpoint) hungKey { return hungKey{e.Host, s.op.host()} }

// passOverHung returns the endpoints with those that have hung at the end, and a failure for each of these.
func (s *search) passOverHung(endpoints []route.Endpoint) (queue []route.Endpoint, failures hostFailures) {
	last := endpoints[len(endpoints)-1]
	if _, lastHung := s.hung.Get(s.hungKey(last)); lastHung { // as behind a firewall, so the mirrors are the better hope
		return endpoints, nil
	}
	queue = endpoints // which is ours to reorder
	for i := len(queue) - 2; i >= 0; i-- {
		e := queue[i]
		if h, ok := s.hung.Get(s.hungKey(e)); ok && h.passOver() {
			end := len(queue) - 1 - len(failures)
			copy(queue[i:end], queue[i+1:])
			queue[end] = e
			failures.add(e, verdict.Plain(verdict.NextHost, h.reason, "the registry: no answer in time").Err)
		}
	}
	return queue, failures
}

// noteHealth records whether a host has hung, by how its turn went.
func (s *search) noteHealth(e route.Endpoint, failure *keychain.Error, took time.Duration) {
	switch {
	case failure == nil || (!errors.Is(failure, context.DeadlineExceeded) && failure.Reason != keychain.Canceled):
		s.hung.Delete(s.hungKey(e))
	case failure.Provider == "" && failure.Reason != keychain.Canceled && took >= minHang:
		h := &hung{reason: failure.Reason}
		h.until.Store(time.Now().Add(hungLife).UnixNano())
		s.hung.Put(s.hungKey(e), h, bounded.Charge{Owner: s.tenant, Bytes: len(s.op.host())})
	}
}

package resolve

import (
	"context"
	"slices"
	"time"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// maxMirrorTime is the most time that a mirror gets to respond while another host waits its turn.
const maxMirrorTime = 10 * time.Second

// A search looks for a host and a credential with which one operation works. It
// is the one way to a registry, for Digest and Transport alike. It belongs to one
// goroutine, so it has no lock.
type search struct {
	*Resolver
	op      operation
	purpose route.Purpose
	// use makes the call's requests with one client. It returns nil for success.
	use func(context.Context, *client) *verdict.Failure
	// readsManifest is set where a 404 that may hide the repository is worth a second token.
	readsManifest bool
	// only, if set, is the one source that may be used.
	only string
	// patient is set if the caller would rather wait out any pause than fail.
	patient bool
	// asked, unless it is nil, is told what became of each turn of a host.
	asked func(route.Endpoint, keychain.Trace, *keychain.Error)
	// deadline, unless it is zero, stands in for that of a context that has none.
	deadline time.Time
}

// A found is a search that has succeeded, or the trace of one that has not.
type found struct {
	host  string
	trace keychain.Trace
	// limit, unless it is nil, is the context of the host's requests. It is
	// stopped, and must be released once the response has been read.
	limit *timeout
}

// run asks one host after another, and at each tries one credential after another.
func (s *search) run(ctx context.Context) (found, *keychain.Error) {
	if failure := s.admit(s.op); failure != nil {
		return found{}, failure
	}
	endpoints, failure := s.endpoints(s.op, s.purpose)
	if failure != nil {
		return found{}, failure
	}
	if len(endpoints) == 1 && !endpoints[0].Mirror {
		return s.tryOnlyHost(ctx, endpoints[0])
	}

	// The last endpoint is the registry, or stands in its place. Mirrors that have
	// hung lately get their turn after it, and those that are in trouble a second one.
	last := endpoints[len(endpoints)-1]
	queue, failures := s.passOverHung(endpoints)
	for i := 0; i < len(queue); i++ {
		e, beforeLast := queue[i], slices.Contains(queue[i+1:], last)
		var share time.Duration
		switch left := max(s.timeLeft(ctx), time.Microsecond); {
		case e != last && i+1 < len(queue):
			share = min(maxMirrorTime, left/time.Duration(len(queue)-i))
		case e == last && i+1 < len(endpoints): // it may hang too, behind a firewall, while a mirror is back
			share = left / 2
		case !s.deadline.IsZero():
			share = left
		}
		result, failure := s.tryHost(ctx, e, beforeLast, share)
		if failure == nil {
			return result, nil
		}
		failures.add(e, failure)
		if s.timeLeft(ctx) <= 0 || ctx.Err() != nil || failure.Reason == keychain.Canceled {
			break
		}
		if e == last && hasAnswered(e, failure) { // a file may list the registry before other hosts too
			break
		}
		if beforeLast && mayRecoverSoon(failure) {
			queue = append(queue, e)
		}
	}
	failure = failures.mostTelling()
	failure.Target = s.op.target().String()
	return found{trace: failure.Trace}, failure
}

// tryOnlyHost asks a registry that has all of the time to itself.
func (s *search) tryOnlyHost(ctx context.Context, e route.Endpoint) (found, *keychain.Error) {
	if !s.deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, s.deadline)
		defer cancel()
	}
	trace, failure := s.tryCredentials(ctx, e, retry.Patient)
	return found{host: e.Host, trace: trace}, failure
}

// tryHost asks one of several hosts. A brief turn retries little. share is the
// host's part of the time, or zero if only ctx limits that.
func (s *search) tryHost(ctx context.Context, e route.Endpoint, brief bool, share time.Duration) (result found, failure *keychain.Error) {
	schedule := retry.Patient
	if brief {
		schedule = retry.Brief
	}
	if share != 0 {
		result.limit = startTimeout(ctx, share)
		ctx = result.limit
	}
	began := time.Now()
	result.host = e.Host
	result.trace, failure = s.tryCredentials(ctx, e, schedule)
	s.noteHealth(e, failure, time.Since(began))
	s.observeMirror(e, failure)
	if result.limit != nil {
		if result.limit.stop(); failure != nil {
			result.limit.release()
		}
	}
	return result, failure
}

func (s *search) timeLeft(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return time.Until(s.deadline) // Transport's context always has one
}

func mayRecoverSoon(failure *keychain.Error) bool {
	return keychain.Transient(failure) && failure.RetryAfter == 0 && failure.Reason != keychain.DNSFailure
}

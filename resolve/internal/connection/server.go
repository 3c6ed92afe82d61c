package connection

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const (
	// longTrouble is how long connections may give nothing but 5xx and timeouts before they are left.
	// The name may have moved to another address meanwhile.
	longTrouble = time.Second
	// longestDial is how long a request waits for another's connection.
	longestDial = time.Second
)

// A server is what is known about the connections to one scheme, host and port. net/http cannot drop
// the connections of one server, so to leave them, its requests move to a clone of the transport.
type server struct {
	key     serverKey
	base    *http.Transport
	isHTTP1 atomic.Bool
	dial    *semaphore.Weighted // held by the one request that is getting a connection
	probe   *semaphore.Weighted // held by the one request that is trying a new connection

	mu            sync.Mutex // guards the fields below
	current       *http.Transport
	retired       []*http.Transport // the last few clones that were left, whose requests may not have ended
	answeredAt    time.Time         // when it last gave a response that is no trouble
	troubledSince time.Time         // zero unless there has been trouble after that
}

func newServer(key serverKey) *server {
	s := &server{key: key, base: key.base, current: key.base, dial: semaphore.NewWeighted(1), probe: semaphore.NewWeighted(1)}
	s.isHTTP1.Store(key.scheme == "http")
	return s
}

func (s *server) transport() *http.Transport {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// shareDial lets one request get a connection while the others wait, since net/http would dial for
// each, and HTTP/2 needs only one. The caller calls dialled, once or more, when it has its own.
func (s *server) shareDial(ctx context.Context) (dialled func()) {
	if s.isHTTP1.Load() {
		return func() {}
	}
	if !s.dial.TryAcquire(1) {
		ctx, cancel := context.WithTimeout(ctx, min(longestDial, verdict.TimeLeft(ctx)/4))
		defer cancel()
		if s.dial.Acquire(ctx, 1) != nil {
			return func() {}
		}
	}
	dialled = sync.OnceFunc(func() { s.dial.Release(1) })
	if s.isHTTP1.Load() { // which the first response has shown meanwhile
		dialled()
	}
	return dialled
}

// isSilent reports whether the connection of an exchange may be dead.
// By HTTP/2, an answer to any other shows that it is not.
func (s *server) isSilent(x *exchange) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.isHTTP1.Load() || x.by != s.current || !s.answeredAt.After(x.sent.Add(silence/2))
}

func isTrouble(resp *http.Response) bool { return resp.StatusCode >= http.StatusInternalServerError }

// note records the outcome of an exchange, and leaves the connections if their trouble has lasted.
func (s *server) note(x *exchange, resp *http.Response, err error) {
	if s.hasLasted(x, resp, err) {
		s.move(x.by, Clone(s.base))
	}
}

func (s *server) hasLasted(x *exchange, resp *http.Response, err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.isHTTP1.Store(resp.ProtoMajor != 2)
	}
	switch {
	case x.by != s.current:
	case err == nil && !isTrouble(resp):
		s.answeredAt, s.troubledSince = time.Now(), time.Time{}
	case x.reused.Load() && (err == nil || errors.Is(verdict.Ended(x.req.Context()), context.DeadlineExceeded)):
		if s.troubledSince.IsZero() {
			s.troubledSince = x.sent
		}
		return min(time.Since(s.troubledSince), time.Since(s.answeredAt)) >= longTrouble
	}
	return false
}

// isQuiet reports whether its connections have had the time to die unnoticed.
func (s *server) isQuiet() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.answeredAt.IsZero() && time.Since(s.answeredAt) > silence
}

// move makes later requests use another transport, unless they have moved already.
func (s *server) move(from, to *http.Transport) {
	s.mu.Lock()
	moves := s.current == from
	if moves {
		s.current, s.troubledSince = to, time.Time{}
	}
	s.mu.Unlock()
	if moves {
		// This also closes the idle connections of base to other servers. Those to this one must go, since it may limit them.
		from.CloseIdleConnections()
	}
	s.retire(from)
	s.retire(to)
}

// retire keeps a clone that is not in use, to close its connections once they are idle.
func (s *server) retire(t *http.Transport) {
	const kept = 4
	s.mu.Lock()
	if t != s.base && t != s.current && !slices.Contains(s.retired, t) {
		s.retired = append(s.retired, t)
	}
	retired := s.retired
	s.retired = retired[max(len(retired)-kept, 0):]
	s.mu.Unlock()
	for _, t := range retired {
		t.CloseIdleConnections()
	}
}

func (s *server) closeIdle() {
	t := s.transport()
	if t != s.base {
		t.CloseIdleConnections()
	}
	s.retire(t) // which closes those of the others
}

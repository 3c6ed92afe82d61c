package keychain

import (
	"cmp"
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
)

// A SharedRead lets the fetches of several scopes share one read of what they
// all depend on: a file, a pod's secrets, or the token that each scope exchanges
// for its own. Make it a field of the provider. The zero value is ready to use. It
// is safe for concurrent use, starts no goroutine, and must not be copied. It keeps
// 10,000 readings and 16 MiB at most, and obeys [Chain.Invalidate]. Chains that have
// a provider in common do not share its readings.
type SharedRead[T any] struct {
	// AcrossWorkloads is for what belongs to no workload, such as the process's own
	// identity. Unless it is set, each workload has readings of its own.
	AcrossWorkloads bool

	kept bounded.Map[readKey, *readOutcome[T]]

	mu      sync.Mutex // guards running
	running map[readKey]*runningRead[T]
}

// A Reading is what one read gave.
type Reading[T any] struct {
	Value T
	// Until is how long later fetches use it. With the zero time, only those that waited for it do.
	Until time.Time
	// Key says which of the keys that Get was given it is kept under. The default is the first.
	Key string
	// Size is roughly how many bytes Value holds, if a tenant can make that large.
	Size int
	// RereadEvery, unless it is zero, is the least time between two reads of this
	// thing that are made only because of a refusal.
	RereadEvery time.Duration
}

// A reader says which chain a Fetch is for. It travels in the context, so that it
// reaches a provider through any wrapper. It is zero if no chain has called Fetch.
type reader struct {
	core        *core
	readsBefore uint64 // see fetchCall
}

type readerKey struct{}

type readKey struct {
	core     *core // of the chain that it is read for, or nil; each chain invalidates its own
	workload [sha256.Size]byte
	key      string
}

// A readOutcome is a reading or a failure. It is never changed.
type readOutcome[T any] struct {
	Reading[T] // after a failure, Value is that of the last reading
	err        error

	generation *generation
	serial     uint64    // its place among its chain's reads
	rereadAt   time.Time // when the last read began that was made only because of a refusal
}

// serves reports whether a fetch may use the outcome, its Until apart.
func (o *readOutcome[T]) serves(req Request, by reader) bool {
	readSince := o.serial > by.readsBefore
	return !o.generation.isOver() && (!req.Refused || readSince || time.Since(o.rereadAt) < o.RereadEvery)
}

func (o *readOutcome[T]) result() (Reading[T], error) {
	if o.err != nil {
		return Reading[T]{}, o.err
	}
	return o.Reading, nil
}

// A runningRead is a read in progress. Its outcome is set before done is closed,
// and stays nil if the read was cut short.
type runningRead[T any] struct {
	done    chan struct{}
	outcome *readOutcome[T]
}

// Get returns a reading that still holds, or else calls read in the caller's
// goroutine. Concurrent calls wait for that one, each until its own ctx ends. read
// gets the last value, or the zero one, to reuse what has not changed. Its error is
// shared too, for a second. If req.Refused is set, nothing is used that was read
// before the lookup began, unless its RereadEvery says so.
//
// A provider that reads several things names each by a key. It gives more than one
// key if only the reading can tell how much it covers: a reading under any of them
// is used, and calls wait for one another if their first keys are equal.
func (s *SharedRead[T]) Get(ctx context.Context, req Request, read func(previous T) (Reading[T], error), keys ...string) (Reading[T], error) {
	if len(keys) == 0 {
		keys = []string{""}
	}
	by, _ := ctx.Value(readerKey{}).(reader)
	first := readKey{core: by.core, key: keys[0]}
	if !s.AcrossWorkloads {
		first.workload = req.Workload.sum()
	}
	for {
		s.mu.Lock()
		last, holds := s.last(first, keys)
		if holds && last.serves(req, by) {
			s.mu.Unlock()
			return last.result()
		}
		running, joined := s.join(first)
		s.mu.Unlock()
		if !joined {
			defer s.finish(first, running)
			return s.run(ctx, req, first, last, read, running)
		}

		select {
		case <-running.done:
		case <-ctx.Done():
			return Reading[T]{}, ctx.Err()
		}
		switch outcome := running.outcome; {
		case outcome == nil: // its caller has gone, so it is another's turn
		case by.core != nil && !outcome.serves(req, by): // it began too early
		case slices.Contains(keys, outcome.Key):
			return outcome.result()
		default: // it turned out not to cover this request
			return s.run(ctx, req, first, last, read, new(runningRead[T]))
		}
	}
}

// last returns an outcome under one of the keys that still holds, or else the first that has ceased to.
func (s *SharedRead[T]) last(first readKey, keys []string) (last *readOutcome[T], holds bool) {
	for _, key := range keys {
		outcome, ok := s.kept.Get(readKey{first.core, first.workload, key})
		if ok && time.Now().Before(outcome.Until) && !outcome.generation.isOver() {
			return outcome, true
		}
		last = cmp.Or(last, outcome)
	}
	return cmp.Or(last, new(readOutcome[T])), false
}

// join returns the read that is running for key, or registers a new one. The caller holds s.mu.
func (s *SharedRead[T]) join(key readKey) (_ *runningRead[T], joined bool) {
	if s.running == nil {
		s.running = map[readKey]*runningRead[T]{}
	}
	running, joined := s.running[key]
	if !joined {
		running = &runningRead[T]{done: make(chan struct{})}
		s.running[key] = running
	}
	return running, joined
}

func (s *SharedRead[T]) run(ctx context.Context, req Request, key readKey, last *readOutcome[T], read func(T) (Reading[T], error), running *runningRead[T]) (Reading[T], error) {
	outcome := &readOutcome[T]{rereadAt: last.rereadAt}
	if req.Refused {
		outcome.rereadAt = time.Now()
	}
	if key.core != nil {
		namespace := req.Workload.Namespace
		if s.AcrossWorkloads {
			namespace = ""
		}
		outcome.generation, outcome.serial = key.core.generationOf(namespace), key.core.reads.Add(1)
	}
	outcome.Reading, outcome.err = read(last.Value)
	outcome.Key = cmp.Or(outcome.Key, key.key)
	if outcome.err != nil {
		outcome.Value, outcome.Size, outcome.Until = last.Value, last.Size, time.Now().Add(minBackoff)
	}
	if ctx.Err() == nil { // otherwise it may say more about this caller than about the source
		running.outcome = outcome
		s.kept.Put(readKey{key.core, key.workload, outcome.Key}, outcome, bounded.Charge{Owner: req.Workload.Namespace, Bytes: len(outcome.Key) + max(outcome.Size, 0)})
	}
	return outcome.result()
}

func (s *SharedRead[T]) finish(key readKey, running *runningRead[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.running, key)
	close(running.done)
}

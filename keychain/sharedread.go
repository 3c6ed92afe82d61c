package keychain

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
)

// A SharedRead lets the fetches of several scopes share one read of what they
// all depend on: a file, a pod's secrets, or the token that each scope exchanges
// for its own. Make it a field of the provider. The zero value is ready to use. It
// is safe for concurrent use, starts no goroutine, and must not be copied.
type SharedRead[T any] struct {
	// AcrossWorkloads is for what belongs to no workload, such as the process's own
	// identity. Unless it is set, each workload has readings of its own.
	AcrossWorkloads bool
	// Limit is how many readings are kept. The default is 10,000.
	Limit int

	kept bounded.Map[readKey, *readOutcome[T]]

	mu      sync.Mutex // guards running, and kept's Limit until it is set
	running map[readKey]*runningRead[T]
}

// A Reading is what one read gave.
type Reading[T any] struct {
	Value T
	// Until is how long later fetches use it. With the zero time, only those that waited for it do.
	Until time.Time
	// Key says which of the keys that Get was given it is kept under. The default is the first.
	Key string
}

type readKey struct {
	workload, key string
}

// A readOutcome is a reading or a failure. It is never changed.
type readOutcome[T any] struct {
	Reading[T] // after a failure, Value is that of the last reading
	err        error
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
// shared too, for a second. If req.Refused is set, nothing that was kept is used.
//
// A provider that reads several things names each by a key. It gives more than one
// key if only the reading can tell how much it covers: a reading under any of them
// is used, and calls wait for one another if their first keys are equal.
func (s *SharedRead[T]) Get(ctx context.Context, req Request, read func(previous T) (Reading[T], error), keys ...string) (Reading[T], error) {
	if len(keys) == 0 {
		keys = []string{""}
	}
	first := readKey{key: keys[0]}
	if !s.AcrossWorkloads {
		first.workload = req.Workload.Key()
	}
	for {
		s.mu.Lock()
		last, holds := s.last(first.workload, keys)
		if holds && !req.Refused {
			s.mu.Unlock()
			return last.result()
		}
		running, joined := s.join(first)
		s.mu.Unlock()
		if !joined {
			defer s.finish(first, running)
			return s.run(ctx, first, last.Value, read, running)
		}

		select {
		case <-running.done:
		case <-ctx.Done():
			return Reading[T]{}, ctx.Err()
		}
		switch outcome := running.outcome; {
		case outcome == nil: // its caller has gone, so it is another's turn
		case slices.Contains(keys, outcome.Key):
			return outcome.result()
		default: // it turned out not to cover this request
			return s.run(ctx, first, last.Value, read, new(runningRead[T]))
		}
	}
}

// last returns an outcome under one of the keys that still holds, or else the first that has ceased to.
func (s *SharedRead[T]) last(workload string, keys []string) (last *readOutcome[T], holds bool) {
	for _, key := range keys {
		outcome, ok := s.kept.Get(readKey{workload, key})
		if ok && time.Now().Before(outcome.Until) {
			return outcome, true
		}
		last = cmp.Or(last, outcome)
	}
	return cmp.Or(last, new(readOutcome[T])), false
}

// join returns the read that is running for key, or registers a new one. The caller holds s.mu.
func (s *SharedRead[T]) join(key readKey) (_ *runningRead[T], joined bool) {
	if s.running == nil {
		s.running, s.kept.Limit = map[readKey]*runningRead[T]{}, max(s.Limit, 0)
	}
	running, joined := s.running[key]
	if !joined {
		running = &runningRead[T]{done: make(chan struct{})}
		s.running[key] = running
	}
	return running, joined
}

func (s *SharedRead[T]) run(ctx context.Context, key readKey, previous T, read func(T) (Reading[T], error), running *runningRead[T]) (Reading[T], error) {
	reading, err := read(previous)
	reading.Key = cmp.Or(reading.Key, key.key)
	if err != nil {
		reading.Value, reading.Until = previous, time.Now().Add(minBackoff)
	}
	outcome := &readOutcome[T]{reading, err}
	if ctx.Err() == nil { // otherwise it may say more about this caller than about the source
		running.outcome = outcome
		s.kept.Put(readKey{key.workload, reading.Key}, outcome)
	}
	return outcome.result()
}

func (s *SharedRead[T]) finish(key readKey, running *runningRead[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.running, key)
	close(running.done)
}

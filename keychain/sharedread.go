package keychain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/flight"
)

// A SharedRead lets the fetches of several scopes share one read of what they
// all depend on: a file, a pod's secrets, or the token that each scope exchanges
// for its own. Make it a field of the provider. The zero value is ready to use. It
// is safe for concurrent use, and must not be copied. It keeps 10,000 readings and
// 16 MiB at most, and obeys [Chain.Invalidate]. Chains that have a provider in
// common do not share its readings.
type SharedRead[T any] struct {
	// AcrossWorkloads is for what belongs to no workload, such as the process's own
	// identity. Unless it is set, each workload has readings of its own.
	AcrossWorkloads bool

	kept  bounded.Map[readKey, *readOutcome[T]]
	reads flight.Group[readKey, *readOutcome[T]]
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
	readsBefore uint64 // the chain's count of reads when the lookup began, if that was refused
}

type readerKey struct{}

type readKey struct {
	core     *core // of the chain that it is read for, or nil; each chain invalidates its own
	workload string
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

// Get returns a reading that still holds, or else calls read and waits for that.
// Concurrent calls wait for the same one, each until its own ctx ends. read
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
	first, namespace := readKey{core: by.core, key: keys[0]}, ""
	if !s.AcrossWorkloads {
		first.workload, namespace = req.Workload.Key(), req.Workload.Namespace
	}
	work := func() *readOutcome[T] {
		last, holds := s.last(first, keys)
		if holds && last.serves(req, by) {
			return last
		}
		o := &readOutcome[T]{rereadAt: last.rereadAt}
		if req.Refused {
			o.rereadAt = time.Now()
		}
		if by.core != nil {
			o.generation, o.serial = by.core.generationOf(namespace), by.core.reads.Add(1)
		}
		o.Reading, o.err = read(last.Value)
		o.Key = cmp.Or(o.Key, first.key)
		if o.err != nil {
			o.Value, o.Size, o.Until = last.Value, last.Size, time.Now().Add(minBackoff)
		}
		if ctx.Err() == nil { // otherwise it may say more about this caller than about the source
			charge := bounded.Charge{Owner: req.Workload.Namespace, Bytes: len(o.Key) + max(o.Size, 0)}
			s.kept.Put(readKey{first.core, first.workload, o.Key}, o, charge)
		}
		return o
	}

	// A read that begins after this call serves it even if that is invalidated meanwhile, or the call might never end.
	readsBefore := cmp.Or(by.core, new(core)).reads.Load()
	terms := flight.Terms[*readOutcome[T]]{Serves: func(o *readOutcome[T]) bool { return by.core == nil || o.serial > readsBefore || o.serves(req, by) }}
	o, ok := s.last(first, keys)
	if !ok || !o.serves(req, by) {
		o, ok = s.reads.Do(ctx, first, work, terms)
	}
	if ok && !slices.Contains(keys, o.Key) { // another's read has turned out not to cover this request
		o, ok = s.reads.Do(ctx, readKey{first.core, first.workload, fmt.Sprintf("%q", keys)}, work, terms)
	}
	switch {
	case !ok:
		return Reading[T]{}, ctx.Err()
	case o.err != nil:
		return Reading[T]{}, o.err
	}
	return o.Reading, nil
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

// Package bounded provides a concurrent map of limited size whose reads take no lock.
package bounded

import (
	"cmp"
	"sync"
	"sync/atomic"
)

const (
	// DefaultLimit is the number of entries that a Map holds if its Limit is zero.
	DefaultLimit = 10_000
	// MaxBytes is the most that the entries of a Map may be charged for together.
	MaxBytes = 16 << 20
	// shares says how much of a full Map one owner can keep from the others: a quarter.
	shares = 4
)

// A Charge says whom an entry counts against, and for how much.
type Charge struct {
	// Owner is the namespace that caused the entry, or empty for the process itself.
	Owner string
	// Bytes is the size of whatever in the entry has no fixed size.
	Bytes int
}

// A Map is a cache with limits on its entries and on their bytes. When it is full,
// it evicts by the second-chance algorithm: the oldest entry goes, unless it has
// been read since it was last considered, in which case it moves to the back of the
// queue. An owner that has more than its share loses its entries first, and an
// entry that is larger than a share is kept only if there is room. If every
// entry is pinned, the Map grows past its limits.
//
// The zero value is ready to use. Set the exported fields before first use; after
// that a Map is safe for concurrent use.
type Map[K comparable, V any] struct {
	Limit   int          // the most entries to hold; zero means DefaultLimit
	Pinned  func(V) bool // optional; true prevents eviction; called with the lock held
	Evicted func(V)      // optional; called for each evicted value, without the lock

	entries index[K, V]

	mu     sync.Mutex // guards the fields below, and all writes to entries
	all    queue[K, V]
	owners map[string]*queue[K, V]
	greedy *queue[K, V] // the last owner that was seen to have more than its share
}

// An entry is one key and value in a Map. Neither changes: Put makes a new entry.
type entry[K comparable, V any] struct {
	key          K
	value        V
	recentlyRead atomic.Bool // set by Get, cleared by nextToEvict

	// Map.mu guards these.
	bytes int
	owner *queue[K, V]
	links [2]struct{ previous, next *entry[K, V] } // in Map.all, and in owner
}

// Get returns the value stored for key.
func (m *Map[K, V]) Get(key K) (V, bool) {
	e := m.entries.load(key)
	if e == nil {
		var zero V
		return zero, false
	}
	if !e.recentlyRead.Load() { // writing on every Get would make cores contend for the cache line
		e.recentlyRead.Store(true)
	}
	return e.value, true
}

// Peek is like Get, but does not count as a read.
func (m *Map[K, V]) Peek(key K) (value V, ok bool) {
	if e := m.entries.load(key); e != nil {
		return e.value, true
	}
	return value, false
}

// Ensure returns the value stored for key. If there is none, it stores and returns
// the result of create. It calls create without the lock, so concurrent callers
// may each call it; all of them get the value that was stored first.
func (m *Map[K, V]) Ensure(key K, charge Charge, create func() V) V {
	if value, ok := m.Get(key); ok {
		return value
	}
	return m.store(key, create(), charge, false)
}

// Put stores value for key.
func (m *Map[K, V]) Put(key K, value V, charge Charge) {
	m.store(key, value, charge, true)
}

// Resize changes what the entry for key is charged for, if there is one.
func (m *Map[K, V]) Resize(key K, bytes int) {
	m.mu.Lock()
	var evicted []V
	if e := m.entries.load(key); e != nil {
		m.all.bytes += bytes - e.bytes
		e.owner.bytes += bytes - e.bytes
		e.bytes = bytes
		evicted = m.makeRoomFor(e)
	}
	m.mu.Unlock()
	m.report(evicted)
}

// Delete removes key.
func (m *Map[K, V]) Delete(key K) { m.DeleteIf(key, func(V) bool { return true }) }

// DeleteIf removes key if is, which is called with the lock held, accepts its value.
func (m *Map[K, V]) DeleteIf(key K, is func(V) bool) {
	if m.entries.load(key) == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.entries.load(key); e != nil && is(e.value) {
		m.entries.delete(key)
		m.unlink(e)
	}
}

// Values yields every value, in no order.
func (m *Map[K, V]) Values(yield func(V) bool) {
	for e := range m.entries.all {
		if !yield(e.value) {
			return
		}
	}
}

// OwnedBy returns one owner's values. Its cost does not depend on the other owners.
func (m *Map[K, V]) OwnedBy(owner string) []V {
	m.mu.Lock()
	defer m.mu.Unlock()
	q := m.owners[owner]
	if q == nil {
		return nil
	}
	values := make([]V, 0, q.length)
	for e := q.front; len(values) < q.length; e = e.links[q.link].next {
		values = append(values, e.value)
	}
	return values
}

// store adds value and returns it. If key is present and replace is false, it
// returns the existing value instead.
func (m *Map[K, V]) store(key K, value V, charge Charge, replace bool) V {
	m.mu.Lock()
	if old := m.entries.load(key); old != nil {
		if !replace {
			m.mu.Unlock()
			return old.value
		}
		m.unlink(old)
	}
	e := &entry[K, V]{key: key, value: value, bytes: charge.Bytes, owner: m.owners[charge.Owner]}
	if e.owner == nil {
		if m.owners == nil {
			m.owners = map[string]*queue[K, V]{}
		}
		e.owner = &queue[K, V]{owner: charge.Owner, link: 1}
		m.owners[charge.Owner] = e.owner
	}
	m.all.pushBack(e)
	e.owner.pushBack(e)
	m.entries.store(e, m.all.length)
	evicted := m.makeRoomFor(e)
	m.mu.Unlock()
	m.report(evicted)
	return value
}

func (m *Map[K, V]) report(evicted []V) {
	if m.Evicted != nil {
		for _, v := range evicted {
			m.Evicted(v)
		}
	}
}

// unlink takes e out of its queues. The caller holds m.mu.
func (m *Map[K, V]) unlink(e *entry[K, V]) {
	m.all.remove(e)
	if e.owner.remove(e); e.owner.length == 0 {
		delete(m.owners, e.owner.owner)
	}
}

// makeRoomFor evicts other entries until the Map is within its limits. The caller holds m.mu.
func (m *Map[K, V]) makeRoomFor(added *entry[K, V]) (evicted []V) {
	evict := func(e *entry[K, V]) {
		m.entries.delete(e.key)
		m.unlink(e)
		evicted = append(evicted, e.value)
	}
	if added.bytes > MaxBytes/shares && m.all.bytes > MaxBytes {
		evict(added)
		return evicted
	}
	limit := cmp.Or(m.Limit, DefaultLimit)
	if added.owner.length > limit/shares || added.owner.bytes > MaxBytes/shares {
		m.greedy = added.owner
	}
	for m.all.length > limit || m.all.bytes > MaxBytes {
		var e *entry[K, V]
		if q := m.greedy; q != nil && ((m.all.length > limit && q.length > limit/shares) || (m.all.bytes > MaxBytes && q.bytes > MaxBytes/shares)) {
			e = m.nextToEvict(q, added)
		}
		if e == nil {
			e = m.nextToEvict(&m.all, added)
		}
		if e == nil {
			break
		}
		evict(e)
	}
	return evicted
}

// nextToEvict returns an entry of q other than added, or nil. The caller holds m.mu.
func (m *Map[K, V]) nextToEvict(q *queue[K, V], added *entry[K, V]) *entry[K, V] {
	// The first pass over the queue clears recentlyRead, so the second finds an
	// entry unless all are pinned or have been read again.
	for range 2 * q.length {
		e := q.front
		if e != added && !e.recentlyRead.Swap(false) && (m.Pinned == nil || !m.Pinned(e.value)) {
			return e
		}
		q.front = e.links[q.link].next // in a ring, this moves e to the back
	}
	return nil
}

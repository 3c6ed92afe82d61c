// Package bounded provides a concurrent map of limited size whose reads take no lock.
package bounded

import (
	"container/list"
	"sync"
	"sync/atomic"
)

// DefaultLimit is the number of entries that a Map holds if its Limit is zero.
const DefaultLimit = 10_000

// A Map is a cache with a limit on its number of entries. When it is full, it
// evicts by the second-chance algorithm: the oldest entry goes, unless it has been
// read since it was last considered, in which case it moves to the back of the
// queue. If every entry is pinned, the Map grows past its limit.
//
// The zero value is ready to use. Set the exported fields before first use; after
// that a Map is safe for concurrent use.
type Map[K comparable, V any] struct {
	Limit   int          // the most entries to hold; zero means DefaultLimit
	Pinned  func(V) bool // optional; true prevents eviction; called with the lock held
	Evicted func(V)      // optional; called for each evicted value, without the lock

	entries sync.Map // K to *entry[K, V]
	// mu guards queue and all writes to entries. Reading entries needs no lock.
	mu    sync.Mutex
	queue list.List // of *entry[K, V]; the front is the next candidate for eviction
}

// An entry is one key and value in a Map. Neither changes: Put makes a new entry.
type entry[K comparable, V any] struct {
	key          K
	value        V
	recentlyRead atomic.Bool   // set by Get, cleared by makeRoom
	element      *list.Element // its place in Map.queue; guarded by Map.mu
}

// Get returns the value stored for key.
func (m *Map[K, V]) Get(key K) (V, bool) {
	found, ok := m.entries.Load(key)
	if !ok {
		var zero V
		return zero, false
	}
	e := found.(*entry[K, V])
	if !e.recentlyRead.Load() { // writing on every Get would make cores contend for the cache line
		e.recentlyRead.Store(true)
	}
	return e.value, true
}

// Ensure returns the value stored for key. If there is none, it stores and returns
// the result of create. It calls create without the lock, so concurrent callers
// may each call it; all of them get the value that was stored first.
func (m *Map[K, V]) Ensure(key K, create func() V) V {
	if value, ok := m.Get(key); ok {
		return value
	}
	return m.store(key, create(), false)
}

// Put stores value for key.
func (m *Map[K, V]) Put(key K, value V) {
	m.store(key, value, true)
}

// Delete removes key.
func (m *Map[K, V]) Delete(key K) {
	if _, ok := m.entries.Load(key); !ok {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if found, ok := m.entries.LoadAndDelete(key); ok {
		m.queue.Remove(found.(*entry[K, V]).element)
	}
}

// Values yields every value, in no order.
func (m *Map[K, V]) Values(yield func(V) bool) {
	for _, found := range m.entries.Range {
		if !yield(found.(*entry[K, V]).value) {
			return
		}
	}
}

// store adds value and returns it. If key is present and replace is false, it
// returns the existing value instead.
func (m *Map[K, V]) store(key K, value V, replace bool) V {
	m.mu.Lock()
	if found, ok := m.entries.Load(key); ok {
		old := found.(*entry[K, V])
		if !replace {
			m.mu.Unlock()
			return old.value
		}
		m.queue.Remove(old.element)
	}
	evicted := m.makeRoom()
	e := &entry[K, V]{key: key, value: value}
	e.element = m.queue.PushBack(e)
	m.entries.Store(key, e)
	m.mu.Unlock()

	if m.Evicted != nil {
		for _, v := range evicted {
			m.Evicted(v)
		}
	}
	return value
}

// makeRoom evicts entries until one more fits. The caller must hold m.mu.
func (m *Map[K, V]) makeRoom() (evicted []V) {
	limit := m.Limit
	if limit == 0 {
		limit = DefaultLimit
	}
	// The first pass over the queue clears recentlyRead, so the second finds an
	// entry to evict unless all are pinned or have been read again.
	for steps := 2 * m.queue.Len(); steps > 0 && m.queue.Len() >= limit; steps-- {
		e := m.queue.Front().Value.(*entry[K, V])
		if e.recentlyRead.Swap(false) || (m.Pinned != nil && m.Pinned(e.value)) {
			m.queue.MoveToBack(e.element)
			continue
		}
		m.queue.Remove(e.element)
		m.entries.Delete(e.key)
		evicted = append(evicted, e.value)
	}
	return evicted
}

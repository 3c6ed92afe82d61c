// Package bounded provides the table behind every cache: a map, a mutex and an order of eviction.
package bounded

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sync"
)

const (
	// DefaultLimit is the number of entries that a Map holds if its Limit is zero.
	DefaultLimit = 10_000
	// MaxBytes is the most that the entries of a Map may be charged for together.
	MaxBytes = 16 << 20
	// shares says how much of a full Map one owner can keep from the others: a quarter.
	shares = 4
	// sample is how many entries the oldest is chosen from: the first that a greedy owner has added, or else any.
	sample = 32
)

// A Charge says whom an entry counts against, and for how much.
type Charge struct {
	// Owner is the namespace that caused the entry, or empty for the process itself.
	Owner string
	// Bytes is the size of whatever in the entry has no fixed size.
	Bytes int
}

// A Map is a cache with limits on its entries and on their bytes. When it is full, one of the
// entries that were used the longest ago goes. An owner that has more than its share loses
// its entries first, and an entry that is larger than a share is kept only if there is room.
// If every entry is pinned, the Map grows past its limits.
//
// The zero value is ready to use. Set the exported fields before first use; after that a
// Map is safe for concurrent use. Pinned and Evicted run under its lock.
type Map[K comparable, V any] struct {
	Limit   int          // the most entries to hold; zero means DefaultLimit
	Pinned  func(V) bool // optional; true prevents eviction
	Evicted func(V)      // optional; called for each evicted value

	mu        sync.Mutex // guards the fields below
	entries   map[K]*entry[K, V]
	owners    map[string]account[K, V]
	bytes     int
	uses      uint64 // orders the uses of entries
	evictions int
	greedy    string // the last owner that was seen to have more than its share
}

type entry[K comparable, V any] struct {
	key   K
	value V
	Charge
	lastUse uint64
}

// An account holds the entries of one owner, the first added first.
type account[K comparable, V any] struct {
	entries []*entry[K, V]
	bytes   int
}

// Get returns the value stored for key.
func (m *Map[K, V]) Get(key K) (value V, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.use(key)
}

// Ensure returns the value stored for key. If there is none, it stores the result of create,
// which runs without the lock. Of several callers that each create one, all get the first.
func (m *Map[K, V]) Ensure(key K, charge Charge, create func() V) V {
	value, ok := m.Get(key)
	if ok {
		return value
	}
	value = create()
	m.mu.Lock()
	defer m.mu.Unlock()
	if first, ok := m.use(key); ok {
		return first
	}
	m.add(key, value, charge)
	return value
}

// Put stores value for key.
func (m *Map[K, V]) Put(key K, value V, charge Charge) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.remove(key)
	m.add(key, value, charge)
}

// Evict removes key, pinned or not.
func (m *Map[K, V]) Evict(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.evict(key)
}

// Values returns every value, in no particular order.
func (m *Map[K, V]) Values() (values []V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range m.entries {
		values = append(values, e.value)
	}
	return values
}

// OwnedBy returns one owner's values. Its cost does not depend on the other owners.
func (m *Map[K, V]) OwnedBy(owner string) (values []V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range m.owners[owner].entries {
		values = append(values, e.value)
	}
	return values
}

func (m *Map[K, V]) use(key K) (value V, ok bool) {
	e := m.entries[key]
	if e == nil {
		return value, false
	}
	m.uses++
	e.lastUse = m.uses
	return e.value, true
}

func (m *Map[K, V]) evict(key K) {
	if e := m.remove(key); e != nil && m.Evicted != nil {
		m.Evicted(e.value)
	}
}

func (m *Map[K, V]) remove(key K) *entry[K, V] {
	e := m.entries[key]
	if e == nil {
		return nil
	}
	owner := m.owners[e.Owner]
	i := slices.Index(owner.entries, e)
	m.owners[e.Owner] = account[K, V]{slices.Delete(owner.entries, i, i+1), owner.bytes - e.Bytes}
	if len(owner.entries) == 1 {
		delete(m.owners, e.Owner)
	}
	delete(m.entries, key)
	m.bytes -= e.Bytes
	return e
}

// add stores a key that is not present, and evicts others until the Map is within its limits.
func (m *Map[K, V]) add(key K, value V, charge Charge) {
	if charge.Bytes > MaxBytes/shares && m.bytes+charge.Bytes > MaxBytes {
		return
	}
	if m.entries == nil {
		m.entries, m.owners = map[K]*entry[K, V]{}, map[string]account[K, V]{}
	}
	e, owner := &entry[K, V]{key: key, value: value, Charge: charge}, m.owners[charge.Owner]
	m.entries[key] = e
	m.owners[charge.Owner] = account[K, V]{append(owner.entries, e), owner.bytes + charge.Bytes}
	m.bytes += charge.Bytes
	m.use(key)

	if m.isGreedy(charge.Owner) {
		m.greedy = charge.Owner
	}
	for len(m.entries) > cmp.Or(m.Limit, DefaultLimit) || m.bytes > MaxBytes {
		var victim *entry[K, V]
		if m.isGreedy(m.greedy) {
			victim = m.oldest(slices.Values(m.owners[m.greedy].entries))
		}
		victim = cmp.Or(victim, m.oldest(maps.Values(m.entries)))
		if victim == nil {
			return
		}
		m.evict(victim.key)
		m.evictions++
		if m.evictions%DefaultLimit == 0 { // a Go map grows as keys come and go, though it holds no more of them
			m.entries, m.owners = maps.Collect(maps.All(m.entries)), maps.Collect(maps.All(m.owners))
		}
	}
}

func (m *Map[K, V]) isGreedy(owner string) bool {
	return len(m.owners[owner].entries) > cmp.Or(m.Limit, DefaultLimit)/shares || m.owners[owner].bytes > MaxBytes/shares
}

// oldest returns the oldest of the first few entries that may go, or nil. The newest of the Map never goes.
func (m *Map[K, V]) oldest(entries iter.Seq[*entry[K, V]]) (oldest *entry[K, V]) {
	oldestUse, seen := m.uses, 0
	for e := range entries {
		if seen == sample {
			break
		}
		if m.Pinned == nil || !m.Pinned(e.value) {
			seen++
			if e.lastUse < oldestUse {
				oldest, oldestUse = e, e.lastUse
			}
		}
	}
	return oldest
}

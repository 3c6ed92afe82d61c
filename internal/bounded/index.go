package bounded

import (
	"hash/maphash"
	"sync/atomic"
)

// An index finds a Map's entries by their keys, without a lock. It takes 30 bytes
// for an entry, where sync.Map takes 150, and a workload has seven. Only the holder
// of the Map's lock writes to it.
type index[K comparable, V any] struct {
	table atomic.Pointer[table[K, V]]
}

// A table is a hash table with chaining. To grow, the index replaces it as a whole.
type table[K comparable, V any] struct {
	seed    maphash.Seed
	buckets []atomic.Pointer[node[K, V]] // a power of two of them
}

// A node is a link in a bucket's chain. It is never changed, so a reader sees a whole chain.
type node[K comparable, V any] struct {
	entry *entry[K, V]
	next  *node[K, V]
}

func (t *table[K, V]) bucket(key K) *atomic.Pointer[node[K, V]] {
	return &t.buckets[maphash.Comparable(t.seed, key)&uint64(len(t.buckets)-1)]
}

func (x *index[K, V]) load(key K) *entry[K, V] {
	t := x.table.Load()
	if t == nil {
		return nil
	}
	for n := t.bucket(key).Load(); n != nil; n = n.next {
		if n.entry.key == key {
			return n.entry
		}
	}
	return nil
}

// store adds e, in place of any entry with its key. size is how many entries there are then.
func (x *index[K, V]) store(e *entry[K, V], size int) {
	t := x.table.Load()
	if t == nil || size > len(t.buckets) {
		larger := &table[K, V]{seed: maphash.MakeSeed()}
		length := 4
		for length < size {
			length *= 2
		}
		larger.buckets = make([]atomic.Pointer[node[K, V]], length)
		for present := range x.all {
			b := larger.bucket(present.key)
			b.Store(&node[K, V]{present, b.Load()})
		}
		t = larger
		x.table.Store(t)
	}
	b := t.bucket(e.key)
	b.Store(&node[K, V]{e, b.Load().without(e.key)})
}

// delete removes a key that is present.
func (x *index[K, V]) delete(key K) {
	b := x.table.Load().bucket(key)
	b.Store(b.Load().without(key))
}

func (n *node[K, V]) without(key K) *node[K, V] {
	switch {
	case n == nil:
		return nil
	case n.entry.key == key:
		return n.next
	}
	return &node[K, V]{n.entry, n.next.without(key)}
}

// all yields every entry, in no order.
func (x *index[K, V]) all(yield func(*entry[K, V]) bool) {
	t := x.table.Load()
	for i := 0; t != nil && i < len(t.buckets); i++ {
		for n := t.buckets[i].Load(); n != nil; n = n.next {
			if !yield(n.entry) {
				return
			}
		}
	}
}

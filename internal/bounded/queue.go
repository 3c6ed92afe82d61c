package bounded

// A queue is a ring of entries, the oldest at the front. Each entry is in two: that
// of the whole Map, and its owner's. The Map's lock guards both.
type queue[K comparable, V any] struct {
	owner         string
	link          int // which of an entry's links are this queue's
	front         *entry[K, V]
	length, bytes int
}

func (q *queue[K, V]) pushBack(e *entry[K, V]) {
	own := &e.links[q.link]
	if q.front == nil {
		q.front, own.previous, own.next = e, e, e
	} else {
		own.previous, own.next = q.front.links[q.link].previous, q.front
		own.previous.links[q.link].next, own.next.links[q.link].previous = e, e
	}
	q.length, q.bytes = q.length+1, q.bytes+e.bytes
}

func (q *queue[K, V]) remove(e *entry[K, V]) {
	own := e.links[q.link]
	own.previous.links[q.link].next, own.next.links[q.link].previous = own.next, own.previous
	q.length, q.bytes = q.length-1, q.bytes-e.bytes
	if q.length == 0 {
		q.front = nil
	} else if q.front == e {
		q.front = own.next
	}
}

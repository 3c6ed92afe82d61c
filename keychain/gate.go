package keychain

import (
	"slices"
	"sync"
)

// A gate lets a few of one provider's fetches run at a time, and half as many for
// one namespace. The namespace with the fewest running goes first.
type gate struct {
	mu      sync.Mutex // guards the fields below, and those of each turn
	running int
	tenants map[string]*tenantQueue // those that have a turn running or waiting
	serial  uint64                  // of the newest turn
}

// A tenantQueue is one namespace's part of a gate.
type tenantQueue struct {
	running int
	waiting []*turn // the oldest first; those that have stopped waiting are skipped
}

// A turn is one fetch's place at a gate. It waits in the queue of each namespace
// that wants the fetch, so that none is held up by the queue of another.
type turn struct {
	limit    int
	serial   uint64
	admitted chan struct{} // closed when the fetch may run

	wantedBy  []string
	waiting   bool
	chargedTo string
}

func newTurn(limit int) *turn {
	return &turn{limit: limit, waiting: true, admitted: make(chan struct{})}
}

// enqueue puts t into a namespace's queue, unless it is there or has stopped waiting.
func (g *gate) enqueue(t *turn, namespace string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !t.waiting || slices.Contains(t.wantedBy, namespace) {
		return
	}
	if g.tenants == nil {
		g.tenants = map[string]*tenantQueue{}
	}
	if g.tenants[namespace] == nil {
		g.tenants[namespace] = new(tenantQueue)
	}
	if t.wantedBy = append(t.wantedBy, namespace); t.serial == 0 {
		g.serial++
		t.serial = g.serial
	}
	q := g.tenants[namespace]
	q.waiting = append(q.waiting, t)
	g.admit()
}

// leave ends a turn, whether it has been admitted or still waits.
func (g *gate) leave(t *turn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !t.waiting {
		g.running--
		g.tenants[t.chargedTo].running--
	}
	t.waiting = false
	g.admit()
}

// admit lets in as many turns as may run. The caller holds g.mu.
func (g *gate) admit() {
	for {
		namespace, q := g.next()
		if q == nil {
			return
		}
		t := q.waiting[0]
		t.waiting, t.chargedTo = false, namespace
		g.running++
		q.running++
		close(t.admitted)
	}
}

// next returns the queue whose first turn is to run now, or nil. The caller holds g.mu.
func (g *gate) next() (namespace string, best *tenantQueue) {
	for name, q := range g.tenants {
		for len(q.waiting) > 0 && !q.waiting[0].waiting {
			q.waiting = q.waiting[1:]
		}
		if len(q.waiting) == 0 {
			if q.running == 0 {
				delete(g.tenants, name)
			}
			continue
		}
		first := q.waiting[0]
		if g.running >= first.limit || q.running >= (first.limit+1)/2 {
			continue
		}
		if best == nil || q.running < best.running || (q.running == best.running && first.serial < best.waiting[0].serial) {
			namespace, best = name, q
		}
	}
	return namespace, best
}

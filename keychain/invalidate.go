package keychain

import (
	"sync/atomic"

	"github.com/ctxchain/ctxchain/internal/bounded"
)

// A generation is the time from one invalidation of a namespace to the next.
// Whatever is cached for the namespace points to the generation in which it was read.
type generation struct {
	ended     atomic.Bool
	ofProcess bool // it is never evicted, so that tenants cannot push out the process's tokens
}

func (g *generation) isOver() bool { return g != nil && g.ended.Load() }

// generationOf returns the present generation of a namespace, or of the process for "".
func (c *core) generationOf(namespace string) *generation {
	return c.generations.Ensure(namespace, bounded.Charge{}, func() *generation { return &generation{ofProcess: namespace == ""} })
}

// Invalidate drops what is cached for a namespace's workloads, remembered failures
// too; "" means the process's own. It covers the chain, all of its views, and what
// their providers keep in a [SharedRead]. A lookup that begins afterwards does not
// use a fetch that began before. It does no I/O, and is cheap enough to call for
// every event of an informer.
func (c *Chain) Invalidate(namespace string) {
	c.generations.DeleteIf(namespace, func(g *generation) bool {
		g.ended.Store(true)
		return true
	})
	if namespace != "" {
		return
	}
	for _, p := range c.caches {
		for _, row := range p.rows.OwnedBy("") {
			row.lapse(false) // so that the Reporter hears of it now
		}
	}
}

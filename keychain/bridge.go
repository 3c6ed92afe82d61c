package keychain

import (
	"sync/atomic"

	"github.com/ctxchain/ctxchain/internal/bridge"
)

func init() {
	bridge.Provide(bridge.Access[Chain, Event, Error]{
		Refusal:     (*Chain).refusal,
		Isolated:    (*Chain).isolated,
		Observer:    func(c *Chain) func(Event) { return c.opts.Observe },
		Connections: func(c *Chain) *atomic.Value { return &c.connections },
	})
}

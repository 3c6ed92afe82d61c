// Package pace keeps one namespace's oversized input from taking the processor from the others.
package pace

import (
	"context"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
)

const (
	// Ordinary is the size up to which a secret or a token needs no pacing.
	Ordinary = 64 << 10

	// share says how much of one core a namespace gets in the long run: a sixteenth.
	share = 16
	// burst is how much work a namespace that has been quiet can do without a rest.
	burst = 100 * time.Millisecond
)

// A Pacer runs each namespace's costly work one piece at a time, with rests in
// between. The zero value is ready to use. It is safe for concurrent use, and starts no goroutine.
type Pacer struct {
	// A namespace's channel holds the time when it has rested enough, except while someone has its turn.
	turns bounded.Map[string, chan time.Time]
}

// Do calls work in the caller's goroutine, once it is the namespace's turn. It
// returns an error only if ctx ends first. The process's own work, whose namespace is "", never waits.
func (p *Pacer) Do(ctx context.Context, namespace string, work func()) error {
	if namespace == "" {
		work()
		return nil
	}
	turn := p.turns.Ensure(namespace, bounded.Charge{}, func() chan time.Time {
		turn := make(chan time.Time, 1)
		turn <- time.Time{}
		return turn
	})
	var rested time.Time
	select {
	case rested = <-turn:
		defer func() { turn <- rested }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if rest := time.Until(rested); rest > 0 {
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return ctx.Err()
		}
	}

	began := time.Now()
	work()
	if earliest := began.Add(-share * burst); rested.Before(earliest) {
		rested = earliest
	}
	rested = rested.Add(share * time.Since(began))
	return nil
}

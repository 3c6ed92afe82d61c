package retry

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// leastWait is two and a half turns at the least pace, so that one of a few calls never gives its turn up.
const leastWait = 5 * time.Second / (2 * leastPace)

// stall is how long a full window waits for an answer, before it widens.
const stall = 250 * time.Millisecond

// awaitTurn returns once a request counts as in flight, or else says why it is not sent. spent is how long it has been tried for.
func (t *Transport) awaitTurn(h *host, req *http.Request, spent time.Duration) (entry ticket, failure *verdict.Failure) {
	paced, entered := t.mustPace(h, req, false), false
	if !paced {
		entry, entered = h.enter(false)
	}
	if entered {
		return entry, nil
	}
	began := time.Now()
	h.beginWait(t.waiter())
	if !paced {
		entry, entered = t.awaitRoom(h, req)
	}
	if !entered && req.Context().Err() == nil {
		entry, entered = t.awaitPace(h, req, spent)
	}
	h.endWait(t.waiter(), req.Context().Err() != nil)

	event := keychain.Event{Kind: keychain.EventTurn, Mirror: t.Mirror, Duration: time.Since(began)}
	if !entered {
		failure = h.outOfTime(req)
		if errors.Is(verdict.Ended(req.Context()), context.Canceled) {
			failure = verdict.Interrupted(req)
		}
		event.Reason = failure.Reason
	}
	t.Observer.Observe(event)
	return entry, failure
}

// awaitRoom enters a full window. It reports false if ctx ends, or if the request has come to need pacing.
func (t *Transport) awaitRoom(h *host, req *http.Request) (ticket, bool) {
	ctx := req.Context()
	defer t.queueUp(ctx, h, "room for "+t.Tenant, "room")()
	for ctx.Err() == nil && !t.mustPace(h, req, true) {
		if entry, ok := h.enter(false); ok {
			return entry, true
		}
		select {
		case <-h.freed:
		case <-ctx.Done():
		case <-time.After(stall):
			h.widen()
		}
	}
	return ticket{}, false
}

// awaitPace waits until the host's pace has room for a request. It reports false if ctx ends
// first, or if it gives up as whileServing says.
//
// Namespaces take turns. Within one, repositories do, and calls that are under way come before new ones,
// so that some lookups end where not all can.
func (t *Transport) awaitPace(h *host, req *http.Request, spent time.Duration) (ticket, bool) {
	queues := []string{strconv.FormatUint(t.repositoryKey(h, req), 10), "new calls of " + t.Tenant, "pace for " + t.Tenant, "pace"}
	if t.underWay.Swap(true) {
		queues = slices.Delete(queues, 1, 2)
	}
	ctx, giveUp := t.whileServing(req.Context(), h, spent)
	defer giveUp()
	defer t.queueUp(ctx, h, queues...)()
	if ctx.Err() == nil {
		turn := h.load().pace.Reserve()
		if !Sleep(ctx, turn.Delay()) {
			turn.Cancel()
		}
	}
	for ctx.Err() == nil {
		if entry, ok := h.enter(true); ok {
			return entry, true
		}
		select {
		case <-h.freed:
		case <-time.After(probeEvery):
		}
	}
	return ticket{}, false
}

// whileServing returns a context that ends once a request has been tried for as long as the schedule lasts, and the host
// has accepted no paced request for as long. With a brief schedule it ends in any case, since another host waits its turn.
func (t *Transport) whileServing(parent context.Context, h *host, spent time.Duration) (context.Context, context.CancelFunc) {
	ctx, giveUp := context.WithCancel(parent)
	patience := t.Schedule.total()
	if t.Outage.last.Load() != nil { // the call has used its schedule up once
		spent = patience
	}
	go func() {
		defer giveUp()
		for left := max(patience-spent, leastWait); left > 0 && Sleep(ctx, left) && !t.Schedule.isBrief(); {
			left = patience - time.Since(t.servedAt(h))
		}
	}()
	return ctx, giveUp
}

// queueUp returns at the head of each of a host's queues, or once ctx has ended. leave gives those places up.
func (t *Transport) queueUp(ctx context.Context, h *host, queues ...string) (leave func()) {
	var releases []func()
	for _, queue := range queues {
		if release := t.Hosts.queues.Acquire(ctx, h.name+" "+queue); release != nil {
			releases = append(releases, release)
		}
	}
	return func() {
		for _, release := range slices.Backward(releases) {
			release()
		}
	}
}

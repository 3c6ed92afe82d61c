// Package retry is the layer that repeats a request after a passing fault,
// within the caller's deadline.
package retry

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/resolve/internal/replay"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// A Schedule is the least wait before each repeat of a request.
type Schedule []time.Duration

// Patient outlasts what containerd does (five tries) and what go-containerregistry does (4.4s).
var Patient = Schedule{50 * time.Millisecond, 150 * time.Millisecond, 300 * time.Millisecond, time.Second, 1500 * time.Millisecond, 1500 * time.Millisecond}

// Brief is for a mirror, while another host waits its turn. It too makes as many tries as containerd.
var Brief = Schedule{10 * time.Millisecond, 20 * time.Millisecond, 40 * time.Millisecond, 80 * time.Millisecond}

// leastSpare is the time that a shortened wait must leave for the try after it.
const leastSpare = 500 * time.Millisecond

// A Transport sends the requests of one call with one credential. It is never changed.
type Transport struct {
	Next     http.RoundTripper
	Schedule Schedule
	// Outage is shared by all of the call's credentials at one host.
	Outage *Outage
}

// An Outage holds the fault on which a call has last used up its schedule. A later request
// that meets it again is not repeated, or each credential would wait it out anew.
type Outage struct {
	last atomic.Pointer[fault]
}

// A fault is a way in which a host fails. Its status is zero if there was no response.
type fault struct {
	host   string
	status int
}

// RoundTrip implements http.RoundTripper. If the fault lasts, it returns the last outcome.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.send(req)
	for try := 0; verdict.Of(resp, err).Retry && safeToRepeat(req, err); try++ {
		met := fault{req.URL.Host, cmp.Or(resp, new(http.Response)).StatusCode}
		wait, ok := t.wait(req.Context(), try, After(resp))
		if last := t.Outage.last.Load(); !ok || (last != nil && *last == met) {
			t.Outage.last.Store(&met)
			break
		}
		if !Sleep(req.Context(), wait) {
			return nil, verdict.Interrupted(req)
		}
		again, againErr := t.send(req)
		if req.Method == http.MethodPut && uploadIsGone(again) {
			// The try that failed has taken effect, in part or in whole, so its fault is the cause.
			verdict.Discard(again)
			break
		}
		resp, err = again, againErr
	}
	return resp, err
}

// send also reads a manifest or a token, so that a response that is cut off is repeated too.
func (t *Transport) send(req *http.Request) (*http.Response, error) {
	resp, err := t.Next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if failure := verdict.Preload(resp); failure != nil {
		return nil, failure
	}
	return resp, nil
}

// wait returns the pause before the next try, or false if there is no time for one.
// Our own backoff takes half of the time that is left at most, so that a fault is
// reported as what it is, and another credential or host can still be tried.
func (t *Transport) wait(ctx context.Context, try int, retryAfter time.Duration) (time.Duration, bool) {
	if try == len(t.Schedule) {
		return 0, false
	}
	backoff := t.Schedule[try] + rand.N(t.Schedule[try]/10)
	half := verdict.TimeLeft(ctx) / 2
	return max(min(backoff, half), retryAfter), retryAfter < 2*half && half >= min(backoff, leastSpare)
}

// safeToRepeat is false for a chunk that the registry may have stored without acknowledging it.
func safeToRepeat(req *http.Request, err error) bool {
	return replay.Possible(req) && (req.Method != http.MethodPatch || verdict.FaultOf(err).Unsent)
}

func uploadIsGone(resp *http.Response) bool {
	return resp != nil && (resp.StatusCode == http.StatusBadRequest || resp.StatusCode == http.StatusNotFound ||
		resp.StatusCode == http.StatusRequestedRangeNotSatisfiable)
}

// After returns the wait that a response asks for. It is zero for nil.
func After(resp *http.Response) time.Duration {
	return netfault.RetryAfter(cmp.Or(resp, new(http.Response)).Header)
}

// Sleep reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Package retry is the layer that repeats a request after a passing fault, within the
// caller's deadline, and that sends a host no more than it takes.
//
// Until a host turns a request away, the only limit is a window on the requests in flight, which
// grows with each round trip. Then the repeats of all calls share one pace, and so do the other
// requests that are likely to be turned away. The pace rises with each that the host accepts.
package retry

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/replay"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// A Schedule is the least wait before each repeat of a request.
type Schedule []time.Duration

// Patient outlasts what containerd does (five tries) and what go-containerregistry does (4.4s).
var Patient = Schedule{50 * time.Millisecond, 150 * time.Millisecond, 300 * time.Millisecond, time.Second, 1500 * time.Millisecond, 1500 * time.Millisecond}

// Brief is for a mirror, while another host waits its turn. It too makes as many tries as containerd.
var Brief = Schedule{10 * time.Millisecond, 20 * time.Millisecond, 40 * time.Millisecond, 80 * time.Millisecond}

func (s Schedule) total() (sum time.Duration) {
	for _, wait := range s {
		sum += wait
	}
	return sum
}

func (s Schedule) isBrief() bool { return s.total() < time.Second }

// leastSpare is the time that a shortened wait must leave for the try after it.
const leastSpare = 500 * time.Millisecond

// A Transport sends the requests of one call with one credential. The only field that changes is atomic.
type Transport struct {
	Next     http.RoundTripper
	Hosts    *Hosts
	Schedule Schedule
	// Outage is shared by all of the call's credentials at one host.
	Outage *Outage
	// Tenant, Login and Repository say whose the requests are, and what for. Login is not nil.
	Tenant, Repository string
	Login              *authn.AuthConfig
	// Observer is told of each wait for a turn, and whether that was at a Mirror.
	Observer interface{ Observe(keychain.Event) }
	Mirror   bool
	// Via is set for a proxy that is not the operator's. What that answers says nothing about the host to those who do not use it.
	Via string

	underWay atomic.Bool // one of its requests has been turned away, or paced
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
	h := t.Hosts.host(t.hostOf(req), t.Tenant)
	h.requests.Add(1)
	defer h.requests.Add(-1)
	entry, failure := t.awaitTurn(h, req, 0)
	if failure != nil {
		t.Outage.last.CompareAndSwap(nil, new(fault))
		return nil, failure
	}
	resp, err := t.send(h, req, entry)
	first := time.Now()
	for try, uncounted := 0, 0; mayPass(h, req, resp, err) && safeToRepeat(req, err); try++ {
		met := fault{req.URL.Host, cmp.Or(resp, new(http.Response)).StatusCode}
		if try > 0 && (uncounted < maxUncounted || try == len(t.Schedule)) && t.meetsLimit(h, met.status) {
			try, uncounted = try-1, uncounted+1
		}
		wait, ok := t.wait(req.Context(), try, After(resp))
		if last := t.Outage.last.Load(); !ok || (last != nil && *last == met) {
			t.Outage.last.Store(&met)
			break
		}
		if !Sleep(req.Context(), wait) {
			return nil, verdict.Interrupted(req)
		}
		entry, failure = t.awaitTurn(h, req, time.Since(first))
		if failure != nil && req.Context().Err() != nil {
			return nil, failure
		}
		if failure != nil { // the outage has outlasted the schedule, and the request's own outcome says the most about it
			t.Outage.last.Store(&met)
			break
		}
		again, againErr := t.send(h, req, entry)
		if req.Method == http.MethodPut && uploadIsGone(again) {
			// The try that failed has taken effect, in part or in whole, so its fault is the cause.
			verdict.Discard(again)
			break
		}
		resp, err = again, againErr
	}
	return resp, err
}

// mayPass reports whether the same request may succeed in a moment. That holds for a
// refused connection if the host is known to be there, so that a wrong address fails at once.
func mayPass(h *host, req *http.Request, resp *http.Response, err error) bool {
	return verdict.Of(resp, err).Retry || (verdict.FaultOf(err).Kind == netfault.Unreachable && req.Context().Err() == nil && h.load().isThere)
}

// maxUncounted is how many of a request's rejections at a limit leave its wait as it is.
const maxUncounted = 8

// meetsLimit reports whether a rejection is likely to be that of a limit, and not of an outage.
// Then the pace does the waiting, and the schedule does not end.
func (t *Transport) meetsLimit(h *host, status int) bool {
	isOfLimit := status == 0 || status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
	return isOfLimit && !t.Schedule.isBrief() && time.Since(t.servedAt(h)) < t.Schedule.total()
}

// send sends a request that has entered the host's window. It also reads a manifest or a
// token, so that a response that is cut off is repeated too.
func (t *Transport) send(h *host, req *http.Request, entry ticket) (*http.Response, error) {
	defer h.leave()
	sent := time.Now()
	resp, err := t.Next.RoundTrip(req)
	if err == nil {
		if failure := verdict.Preload(resp); failure != nil {
			resp, err = nil, failure
		}
	}
	t.note(h, req, entry, sent, resp, err)
	return resp, err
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
	if resp == nil {
		return 0
	}
	return netfault.RetryAfter(resp.Header)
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

// Package retry is the layer that repeats a request after a passing fault,
// within the caller's deadline.
package retry

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/resolve/internal/replay"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// A Schedule is the least wait before each repeat of a request.
type Schedule []time.Duration

var (
	// Quick suits a lookup, which its caller can repeat cheaply. It makes five tries, as containerd does.
	Quick = Schedule{25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 300 * time.Millisecond}
	// Patient suits a pull or a push. It outlasts the 4.4s for which go-containerregistry retries.
	Patient = Schedule{100 * time.Millisecond, 300 * time.Millisecond, time.Second, 1500 * time.Millisecond, 1600 * time.Millisecond}
)

// A Transport sends the requests of one call, one after another, so it has no lock.
type Transport struct {
	Next     http.RoundTripper
	Schedule Schedule

	// outage is the fault on which the schedule was last used up. A later request
	// that meets it again is not repeated, or each credential would wait it out anew.
	outage fault
}

// A fault is a way in which a host fails. Its status is zero if there was no response.
type fault struct {
	host   string
	status int
}

// RoundTrip implements http.RoundTripper. If the fault lasts, it returns the last outcome.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.Next.RoundTrip(req)
	for try := 0; verdict.Of(resp, err).Retry && safeToRepeat(req, resp, err); try++ {
		met, retryAfter := fault{host: req.URL.Host}, time.Duration(0)
		if resp != nil {
			met.status, retryAfter = resp.StatusCode, netfault.RetryAfter(resp.Header)
		}
		if try == len(t.Schedule) || met == t.outage {
			t.outage = met
			break
		}
		wait := max(retryAfter, t.Schedule[try]+rand.N(t.Schedule[try]/4))
		if deadline, ok := req.Context().Deadline(); ok && time.Until(deadline) <= wait {
			break
		}
		if !sleep(req, wait) {
			return nil, verdict.Interrupted(req.Context(), req)
		}
		again, againErr := t.Next.RoundTrip(req)
		if req.Method == http.MethodPut && met.status != http.StatusTooManyRequests && uploadIsGone(again) {
			// The try that failed has taken effect, in part or in whole, so its fault is the cause.
			verdict.Discard(again)
			break
		}
		resp, err = again, againErr
	}
	return resp, err
}

// safeToRepeat is false for a chunk that the registry may have stored without acknowledging it.
func safeToRepeat(req *http.Request, resp *http.Response, err error) bool {
	lost, _ := errors.AsType[*verdict.NoResponse](err)
	untouched := (lost != nil && lost.Fault.Unsent) || (resp != nil && resp.StatusCode == http.StatusTooManyRequests)
	return replay.Possible(req) && (req.Method != http.MethodPatch || untouched)
}

func uploadIsGone(resp *http.Response) bool {
	return resp != nil && (resp.StatusCode == http.StatusBadRequest || resp.StatusCode == http.StatusNotFound ||
		resp.StatusCode == http.StatusRequestedRangeNotSatisfiable)
}

// sleep reports false if the request's context ends first.
func sleep(req *http.Request, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-req.Context().Done():
		return false
	}
}

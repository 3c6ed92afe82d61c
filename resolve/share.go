package resolve

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"net/http"
	"time"

	"github.com/ctxchain/ctxchain/internal/flight"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// A request waits for an identical one to land for a small part of its own time, and maxGathering at most.
const maxGathering, gatheringParts = 500 * time.Millisecond, 16

// A sharing is the layer in which identical requests for a manifest become one, whichever workloads
// they are for. It has the Authorization header in its key, so a response serves only those who could have got it.
//
// A request that is in flight serves nobody else, since the tag may have moved after it was sent. Those
// that arrive meanwhile gather into one batch, which is closed to others and then sent as one request.
type sharing struct {
	*shared
	next http.RoundTripper
	key  string // of the host and the retry schedule
}

// A sharedResponse is the outcome of a batch's request, with the body in memory.
type sharedResponse struct {
	resp   *http.Response
	err    error
	serves func(context.Context) bool
}

// RoundTrip implements http.RoundTripper.
func (s sharing) RoundTrip(req *http.Request) (*http.Response, error) {
	if verdict.IsGuest(req) || verdict.IsForToken(req) || !verdict.ReadsManifest(req) {
		return s.next.RoundTrip(req)
	}
	ctx, key := req.Context(), s.key+req.Method+req.URL.String()+" "+req.Header.Get("Authorization")
	if landed := s.sending.TryAcquire(key); landed != nil {
		defer landed()
		return s.next.RoundTrip(req)
	}

	deadline, _ := ctx.Deadline() // Digest has set one
	gathering := min(maxGathering, time.Until(deadline)/gatheringParts)
	batch := fmt.Sprint(key, " ", bits.Len64(uint64(max(gathering, 0)))) // so that no caller waits for much longer than it would itself
	send := func(batch string) sharedResponse {
		waiting, cancel := context.WithTimeout(ctx, gathering)
		defer cancel()
		if landed := s.sending.Acquire(waiting, key); landed != nil {
			defer landed()
		}
		s.batches.Forget(batch)
		return s.sendForAll(req)
	}
	for ctx.Err() == nil {
		if got, ok := s.batches.Hedge(ctx, batch, send); ok && got.serves(ctx) {
			return verdict.Clone(got.resp), got.err
		}
	}
	return nil, verdict.Interrupted(req)
}

func (s sharing) sendForAll(req *http.Request) (got sharedResponse) {
	var retryAfter time.Duration
	panicked := <-flight.Catch(func() {
		got.resp, got.err = s.next.RoundTrip(req) //nolint:bodyclose // Discard reads it into memory, and closes it
		verdict.Discard(got.resp)
	})
	got.err = cmp.Or(panicked, got.err)
	if got.err == nil {
		retryAfter = netfault.RetryAfter(got.resp.Header)
	}
	v, abandoned := verdict.Of(got.resp, got.err), req.Context().Err() != nil
	got.serves = func(other context.Context) bool { return !abandoned && v.Serves(req.Context(), other, retryAfter) }
	return got
}

package resolve

import (
	"context"
	"fmt"
	"math/bits"
	"net/http"
	"time"

	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

const (
	// A request waits for an identical one to land for a small part of its own time, and maxGathering at most.
	maxGathering, gatheringParts = 500 * time.Millisecond, 16
	// leastPatience is how long a request in any case waits for that of its batch, before it is sent alone.
	leastPatience = 3 * time.Second
)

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
	send := func() sharedResponse {
		waiting, cancel := context.WithTimeout(ctx, gathering)
		defer cancel()
		if landed := s.sending.Acquire(waiting, key); landed != nil {
			defer landed()
		}
		s.batches.Forget(batch)
		resp, err := s.next.RoundTrip(req) //nolint:bodyclose // Discard reads it into memory, and closes it
		verdict.Discard(resp)
		v := verdict.Of(resp, err)
		return sharedResponse{resp, err, func(other context.Context) bool { return v.Serves(ctx, other) }}
	}
	patience, cancel := context.WithTimeout(ctx, max(leastPatience, time.Until(deadline)/2))
	defer cancel()
	got, err := s.batches.Do(patience, batch, send, func(got sharedResponse) bool { return got.serves(ctx) })
	if err != nil {
		return s.next.RoundTrip(req)
	}
	return verdict.Clone(got.resp), got.err
}

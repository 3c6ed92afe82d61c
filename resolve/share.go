package resolve

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/ctxchain/ctxchain/internal/flight"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// A lookup shares no request unless it has the time to wait for two that are stuck, and then for its own.
// So none waits for a request whose sender is about to give up.
const patiencesNeeded = 3

// A sharing is the layer in which identical requests for a manifest become one, whichever workloads they are for.
//
// A response serves only the lookups that began before its request was sent, since the tag may have
// moved afterwards. Those that began later wait for it all the same, and then share the next.
type sharing struct{ *client }

// A requestKey has the Authorization header, so a response serves only those who could have got it.
type requestKey struct {
	host                               *host
	retries                            int
	method, path, query, authorization string
}

// A sharedResponse is the outcome of a request, with the body in memory.
type sharedResponse struct {
	resp   *http.Response
	err    error
	serial uint64          // its place among the requests that the resolver has sent
	ctx    context.Context //nolint:containedctx // only its deadline is read
}

// RoundTrip implements http.RoundTripper.
func (s sharing) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, load := req.Context(), &s.retry
	patience, holding := load.Patience(req)
	isHurried := !holding && verdict.TimeLeft(ctx) < patiencesNeeded*patience
	if isHurried || verdict.IsGuest(req) || verdict.IsForToken(req) || !verdict.ReadsManifest(req) {
		return s.redirect.RoundTrip(req)
	}
	key := requestKey{s.host, len(s.retry.Schedule), req.Method, req.URL.Path, req.URL.RawQuery, req.Header.Get("Authorization")}
	send := func() sharedResponse {
		serial := s.resolver.sent.Add(1)
		resp, err := s.redirect.RoundTrip(req) //nolint:bodyclose // Discard reads it into memory, and closes it
		verdict.Discard(resp)
		return sharedResponse{resp, err, serial, ctx}
	}
	got, ok := s.resolver.requests.Do(ctx, key, send, flight.Terms[sharedResponse]{
		Serves: func(got sharedResponse) bool {
			return got.serial > s.sentBefore && verdict.Of(verdict.Clone(got.resp), got.err).Serves(got.ctx, ctx, retry.After(got.resp)) //nolint:bodyclose // it is in memory
		},
		Patience: func() time.Duration {
			patience, _ := load.Patience(req)
			return patience
		},
	})
	if !ok {
		return nil, cmp.Or(load.Held(req), verdict.Interrupted(req))
	}
	return verdict.Clone(got.resp), got.err
}

package resolve

import (
	"net/http"
	"time"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// digestEvent describes what Digest has returned.
func digestEvent(img Image, err error, took time.Duration) keychain.Event {
	event := keychain.Event{Kind: keychain.EventDigest, Cached: img.Pinned || img.Skipped, Duration: took}
	if failure, ok := errs.AsType[*keychain.Error](err); ok {
		event.Provider, event.Reason = failure.Provider, failure.Reason
	} else if accepted, ok := img.Trace.Accepted(); ok {
		registry, _, _ := cutRegistry(img.Repository)
		event.Provider, event.Mirror = accepted.Provider, regname.Host(img.Host) != regname.Host(registry)
	}
	return event
}

// An observedTransport reports each request that passes through it.
type observedTransport struct {
	next    http.RoundTripper
	observe func(keychain.Event)
	mirror  bool
}

func (t *observedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	began := time.Now()
	resp, err := t.next.RoundTrip(req)
	event := keychain.Event{Kind: keychain.EventRequest, Mirror: t.mirror, Duration: time.Since(began)}
	if err != nil {
		event.Reason = verdict.Of(nil, err).Reason
	} else {
		event.Status = resp.StatusCode
	}
	t.observe(event)
	return resp, err
}

// observeMirror reports how a mirror's turn went, unless that was the caller's doing or a provider's.
func (r *Resolver) observeMirror(e route.Endpoint, failure *keychain.Error) {
	observe := linkTo(r.chain).Observer()
	if observe == nil || !e.Mirror {
		return
	}
	event := keychain.Event{Kind: keychain.EventMirror, Mirror: true, Host: e.Host}
	if failure != nil {
		event.Reason = failure.Reason
	}
	if failure == nil || (failure.Provider == "" && failure.Reason != keychain.Canceled) {
		observe(event)
	}
}

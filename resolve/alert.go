package resolve

import (
	"net/http"
	"sync"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/resolve/internal/replay"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// showingAlerts returns t inside wrap, such that a server's refusal of the client
// certificate is reported as that.
//
// In TLS 1.3 the refusal arrives after the client has finished its handshake.
// HTTP/2 is writing by then, and often reports only that the connection has ended.
// HTTP/1.1 writes once and then reads the alert, so a read without a body is sent once more that way.
func showingAlerts(t http.RoundTripper, wrap func(http.RoundTripper) http.RoundTripper) http.RoundTripper {
	wrapped := wrap(t)
	standard, ok := clonable(t)
	if !ok {
		return wrapped
	}
	second := sync.OnceValue(func() http.RoundTripper { return wrap(onlyHTTP1(standard)) })
	return netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := wrapped.RoundTrip(req)
		if err == nil || !netfault.MayHideAlert(err) || req.Context().Err() != nil {
			return resp, err
		}
		if req.URL.Scheme != "https" || !verdict.IsRead(req) || replay.HasBody(req) {
			return resp, err
		}
		return second().RoundTrip(req)
	})
}

// onlyHTTP1 returns a clone of t that speaks only HTTP/1.1 and keeps no connection.
func onlyHTTP1(t *http.Transport) *http.Transport {
	t = t.Clone()
	t.DisableKeepAlives, t.TLSNextProto, t.Protocols = true, nil, new(http.Protocols)
	t.Protocols.SetHTTP1(true)
	if t.TLSClientConfig != nil {
		t.TLSClientConfig.NextProtos = nil
	}
	return t
}

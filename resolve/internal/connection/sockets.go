package connection

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/flight"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/resolve/internal/replay"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// silence is how long a connection that was used before may give no answer, until a new one is tried beside it.
const silence = 2 * time.Second

// Sockets looks after the connections that the resolvers of one chain have to each
// server. It is safe for concurrent use.
type Sockets struct {
	servers bounded.Map[serverKey, *server]
}

type serverKey struct {
	base         *http.Transport
	scheme, host string
}

// NewSockets returns a Sockets that knows no server.
func NewSockets() *Sockets {
	s := new(Sockets)
	s.servers.Evicted = (*server).closeIdle
	return s
}

// CloseIdle closes the idle connections of the transports that s has made.
func (s *Sockets) CloseIdle() {
	for _, server := range s.servers.Values() {
		server.closeIdle()
	}
}

// Forget closes the idle connections of a transport that is no longer used, and drops what is known about them.
func (s *Sockets) Forget(base *http.Transport) {
	base.CloseIdleConnections()
	for _, server := range s.servers.OwnedBy(ownerOf(base)) {
		s.servers.Evict(server.key)
	}
}

func ownerOf(base *http.Transport) string { return fmt.Sprintf("%p", base) }

// Over returns base inside wrap, as the Next or Identified of a [Transport]. If base is an
// *http.Transport, requests share a dial, and leave connections that do not work.
func (s *Sockets) Over(base http.RoundTripper, wrap func(http.RoundTripper) http.RoundTripper) http.RoundTripper {
	standard, ok := base.(*http.Transport)
	if !ok {
		return wrap(base)
	}
	chosen := netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		t, _ := req.Context().Value(chosenKey{}).(*http.Transport)
		return cmp.Or(t, standard).RoundTrip(req)
	})
	return &carrier{s, standard, ownerOf(standard), wrap(base), sync.OnceValue(func() http.RoundTripper { return wrap(chosen) })}
}

type chosenKey struct{}

// A carrier sends requests by one transport, or by clones of it. It is never changed.
type carrier struct {
	sockets *Sockets
	base    *http.Transport
	owner   string                   // of its servers
	usual   http.RoundTripper        // base, wrapped
	other   func() http.RoundTripper // the transport that a request's context names, wrapped
}

func (c *carrier) sendBy(t *http.Transport, req *http.Request) (*http.Response, error) {
	if t == c.base {
		return c.usual.RoundTrip(req)
	}
	return c.other().RoundTrip(req.WithContext(context.WithValue(req.Context(), chosenKey{}, t)))
}

// An exchange is one request on its way through a carrier.
type exchange struct {
	*carrier
	server *server
	req    *http.Request
	by     *http.Transport
	sent   time.Time

	reused atomic.Bool                   // its connection had been used before
	winner atomic.Pointer[http.Response] // the first response, of the request's own and that to its copy
}

// RoundTrip implements http.RoundTripper, for a request that guard.Watch has given hooks of its own.
func (c *carrier) RoundTrip(req *http.Request) (*http.Response, error) {
	key := serverKey{c.base, req.URL.Scheme, req.URL.Host}
	s := c.sockets.servers.Ensure(key, bounded.Charge{Owner: c.owner, Bytes: len(key.host)}, func() *server { return newServer(key) })
	dialled := s.shareDial(req.Context())
	defer dialled()
	x := &exchange{carrier: c, server: s, req: req, by: s.transport(), sent: time.Now()}
	hooks := httptrace.ContextClientTrace(req.Context())
	gotConn := hooks.GotConn
	hooks.GotConn = func(info httptrace.GotConnInfo) {
		gotConn(info)
		x.reused.Store(info.Reused)
		dialled()
	}
	resp, err := x.send()
	s.note(x, resp, err)

	// In TLS 1.3, a server's refusal of the client certificate arrives after the client has finished its handshake.
	// HTTP/2 is writing by then, and often reports only that the connection has ended. HTTP/1.1 writes
	// once and then reads the alert, so a read without a body is sent once more that way.
	mayHideAlert := err != nil && netfault.MayHideAlert(err) && req.URL.Scheme == "https" && CanChangeTLS(c.base)
	if mayHideAlert && isBareRead(req) && req.Context().Err() == nil {
		return c.sendBy(onlyHTTP1(c.base), req)
	}
	return resp, err
}

func isBareRead(req *http.Request) bool { return verdict.IsRead(req) && !replay.HasBody(req) }

// send sends the request. If that is a read or asks for a token, and its connection stays silent,
// a copy goes out on a new one. Only the copy's answer can tell a dead connection from a slow server.
func (x *exchange) send() (*http.Response, error) {
	switch {
	case verdict.IsOnceOnly(x.req) && x.server.isQuiet(): // it cannot be copied, so it gets a connection of its own
		x.by = Clone(x.base)
		x.by.DisableKeepAlives = true
		return x.sendBy(x.by, x.req)
	case verdict.IsOnceOnly(x.req), !isBareRead(x.req) && !verdict.IsForToken(x.req):
		return x.sendBy(x.by, x.req)
	}
	ctx, end := context.WithCancel(x.req.Context())
	overdue := time.AfterFunc(silence, func() {
		if x.reused.Load() && x.server.isSilent(x) {
			_ = <-flight.Catch(func() { x.sendCopy(ctx, end) }) //nolint:staticcheck // after a panic, the request's own outcome stands
		}
	})
	defer overdue.Stop()
	resp, err := x.sendBy(x.by, x.req.WithContext(ctx))
	if !x.winner.CompareAndSwap(nil, cmp.Or(resp, noResponse)) {
		verdict.Discard(resp)
		return x.winner.Load(), nil
	}
	if err != nil || resp.Body == nil || resp.Body == http.NoBody {
		end()
	} else {
		resp.Body = netfault.OnClose(resp.Body, end)
	}
	return resp, err
}

// noResponse is the winner once the request itself has failed.
var noResponse = new(http.Response)

// sendCopy sends the request on a new connection, until first ends. If that is answered
// sooner, it ends first, and later requests use the new connection too.
func (x *exchange) sendCopy(first context.Context, endFirst context.CancelFunc) {
	if x.server.probe.Acquire(first, 1) != nil {
		return
	}
	endProbe := sync.OnceFunc(func() { x.server.probe.Release(1) })
	defer endProbe()
	by := x.server.transport()
	if x.winner.Load() != nil { //nolint:bodyclose // its reader closes it
		return
	}
	if by == x.by {
		by = Clone(x.base)
	} else { // another's copy has shown that a new connection works
		endProbe()
	}

	ctx, end := context.WithCancel(x.req.Context())
	stop := context.AfterFunc(first, end)
	req := x.req.Clone(ctx)
	req.Body, _ = replay.Body(req) // that of a token request is in memory
	resp, err := x.sendBy(by, req) //nolint:bodyclose // it is the winner, or Discard closes it
	isAnswer := err == nil && !isTrouble(resp) && resp.StatusCode != http.StatusTooManyRequests
	if err == nil {
		resp.Body = netfault.OnClose(cmp.Or[io.ReadCloser](resp.Body, http.NoBody), end)
	}
	if isAnswer && x.winner.CompareAndSwap(nil, resp) {
		stop()
		x.server.move(x.by, by)
		endFirst()
		return
	}
	end()
	verdict.Discard(resp)
	x.server.retire(by)
}

// CanChangeTLS reports whether the TLS settings of a clone of t take effect.
func CanChangeTLS(t *http.Transport) bool {
	return t.DialTLSContext == nil && t.DialTLS == nil //nolint:staticcheck // the old field still takes effect
}

// Clone returns a transport like t that shares neither TLS sessions nor connections with it. Its TLSClientConfig is not nil.
func Clone(t *http.Transport) *http.Transport {
	t = t.Clone()
	t.TLSClientConfig = cmp.Or(t.TLSClientConfig, new(tls.Config))
	t.TLSClientConfig.ClientSessionCache = nil
	if slices.Contains(t.TLSClientConfig.NextProtos, "h2") {
		t.TLSNextProto, t.ForceAttemptHTTP2 = nil, true
	}
	t.IdleConnTimeout = cmp.Or(t.IdleConnTimeout, 90*time.Second) // its owner cannot reach it to close them
	return t
}

// onlyHTTP1 returns a clone of t that speaks only HTTP/1.1 and keeps no connection.
func onlyHTTP1(t *http.Transport) *http.Transport {
	t = Clone(t)
	t.DisableKeepAlives, t.TLSNextProto, t.TLSClientConfig.NextProtos, t.Protocols = true, nil, nil, new(http.Protocols)
	t.Protocols.SetHTTP1(true)
	return t
}

package memhttp

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// A Wire puts net/http's own client and server, with TLS, on connections in memory. Every host
// leads to the one server. It is for what only real connections show, on the fake clock.
type Wire struct {
	// Transport is the client's.
	Transport *http.Transport
	// Dials counts the connections that the server has taken, and Refused the others.
	Dials, Refused atomic.Int64
	// MaxConnections, unless it is zero, is how many may be open. Any other is refused.
	MaxConnections atomic.Int64

	roundTrip time.Duration
	accepted  chan net.Conn
	closed    chan struct{}
	mu        sync.Mutex // guards links
	links     map[*link]bool
}

// A link is one open connection.
type link struct {
	net.Conn // the server's end
	silent   atomic.Bool
	failing  atomic.Bool
}

type linkKey struct{}

// NewWire serves the responses of next until the test ends. A dial, the TLS handshake and each request take a round trip.
func NewWire(t testing.TB, next http.RoundTripper, roundTrip time.Duration, http2 bool) *Wire {
	w := &Wire{roundTrip: roundTrip, accepted: make(chan net.Conn), closed: make(chan struct{}), links: map[*link]bool{}}
	w.Transport = &http.Transport{
		DialContext: w.dial, ForceAttemptHTTP2: http2, MaxIdleConnsPerHost: 16, IdleConnTimeout: 90 * time.Second,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}, //nolint:gosec // it is in memory
	}
	public, private, _ := ed25519.GenerateKey(nil) // neither fails with the system's random numbers
	certificate, _ := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), public, private)
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}},
		ErrorLog:  log.New(io.Discard, "", 0),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, linkKey{}, c.(*tls.Conn).NetConn())
		},
		Handler: http.HandlerFunc(func(rw http.ResponseWriter, req *http.Request) { relay(next, rw, req) }),
	}
	go func() { _ = server.ServeTLS(listener{w}, "", "") }() // it returns when the test ends
	t.Cleanup(func() {
		_ = server.Close()
		time.Sleep(time.Minute) // so that both sides learn of it
		emptyPools()
	})
	emptyPools()
	return w
}

// emptyPools empties every sync.Pool. In Go 1.25 the HTTP/2 server keeps channels
// in one, and a channel must not pass from one fake clock to another.
func emptyPools() {
	runtime.GC()
	runtime.GC()
}

func relay(next http.RoundTripper, rw http.ResponseWriter, req *http.Request) {
	if req.Context().Value(linkKey{}).(*link).failing.Load() {
		rw.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	req = req.Clone(req.Context())
	req.URL.Scheme, req.URL.Host = "https", req.Host
	resp, err := next.RoundTrip(req)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer resp.Body.Close()
	maps.Copy(rw.Header(), resp.Header)
	rw.WriteHeader(resp.StatusCode)
	_, _ = io.Copy(rw, resp.Body) // it fails only if the client has gone
}

// Silence makes the connections that are open now lose all that is sent on them.
func (w *Wire) Silence() {
	for _, l := range w.open() {
		l.silent.Store(true)
	}
}

// Fail makes the connections that are open now answer 503, as those to an old address do.
func (w *Wire) Fail() {
	for _, l := range w.open() {
		l.failing.Store(true)
	}
}

// Open returns how many connections are open.
func (w *Wire) Open() int { return len(w.open()) }

func (w *Wire) open() []*link {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.links))
}

func (w *Wire) dial(context.Context, string, string) (net.Conn, error) {
	time.Sleep(w.roundTrip)
	client, near := net.Pipe()
	server, far := net.Pipe()
	l := &link{Conn: server}
	w.mu.Lock()
	limit := w.MaxConnections.Load()
	refused := limit != 0 && int64(len(w.links)) >= limit
	if !refused {
		w.links[l] = true
	}
	w.mu.Unlock()
	if !refused {
		select {
		case w.accepted <- l:
			w.Dials.Add(1)
			go w.carry(l, near, far)
			go w.carry(l, far, near)
			return client, nil
		case <-w.closed:
		}
	}
	w.Refused.Add(1)
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
}

// carry passes on what is written to one end, half a round trip later.
func (w *Wire) carry(l *link, from, to net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 4096)
	go func() {
		defer close(packets)
		buffer := make([]byte, 4096)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			if !l.silent.Load() {
				packets <- packet{slices.Clone(buffer[:n]), time.Now().Add(w.roundTrip / 2)}
			}
		}
	}()
	for p := range packets {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // it fails only once that end is closed
	}
	_ = to.Close()
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.links, l)
}

// A listener gives the server the connections of a Wire.
type listener struct{ *Wire }

func (l listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.accepted:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l listener) Close() error {
	close(l.closed)
	return nil
}

func (listener) Addr() net.Addr { return new(net.TCPAddr) }

package gennode

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// MaxVisits is more visits than any client makes for one image, unless it is in a loop.
const MaxVisits = 1000

// A Network plays some servers in memory, with real TLS, and records what one
// client asks of them. It refuses connections to any other address.
type Network struct {
	servers Servers
	http    http.Server
	pending listener

	mu     sync.Mutex // guards visits
	visits []Visit
}

// A Visit is an attempt to connect to a host or, if it has a Path, a request for
// a manifest. Pings and requests that are answered with a challenge are left out.
type Visit struct {
	// Host is in lower case, and has neither port 80 nor port 443.
	Host         string
	Scheme, Path string
	Query        string
	// Header has the request's X- headers, and Certificate names its client certificate.
	Header, Certificate string
	// Login says whose login was sent. For a token, it also has the X- headers of the request for that.
	Login string
}

func (v Visit) String() string {
	if v.Path == "" {
		return "connect to " + v.Host
	}
	s := strings.TrimSuffix(v.Scheme+"://"+v.Host+v.Path+"?"+v.Query, "?")
	return strings.Join(strings.Fields(strings.Join([]string{s, v.Header, v.Certificate, v.Login}, " ")), " ")
}

// NewNetwork starts the servers.
func NewNetwork(servers Servers) *Network {
	n := &Network{servers: servers, pending: listener{make(chan net.Conn), make(chan struct{})}}
	n.http.ErrorLog = log.New(io.Discard, "", 0) // Many handshakes are meant to fail.
	n.http.Handler = http.HandlerFunc(n.serve)
	n.http.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		if secure, ok := conn.(*tls.Conn); ok {
			conn = secure.NetConn()
		}
		return context.WithValue(ctx, hostKey{}, conn.(hostConn).host)
	}
	go func() { _ = n.http.Serve(n.pending) }() // It ends with ErrServerClosed.
	return n
}

// Close stops the servers, and returns the visits in order.
func (n *Network) Close() []Visit {
	_ = n.http.Close() // Only the listener could fail to close, and it never does.
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.visits)
}

func (n *Network) record(v Visit) {
	n.mu.Lock()
	n.visits = append(n.visits, v)
	looping := len(n.visits) > MaxVisits
	n.mu.Unlock()
	if looping { // A fake clock would stand still, and the client's deadline would never come.
		time.Sleep(time.Second)
	}
}

// DialContext connects to a server, for use in an [http.Transport].
func (n *Network) DialContext(_ context.Context, _, address string) (net.Conn, error) {
	host := strings.ToLower(address)
	name, port, err := net.SplitHostPort(host)
	if err != nil {
		return nil, err
	}
	if port == "80" || port == "443" {
		host = strings.TrimSuffix(host, ":"+port)
	}
	n.record(Visit{Host: host})

	refused := &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	s, exists := n.servers[Usual(host)]
	plain := s.Listens == PlainHTTP || (s.Listens == TLSAndPlain && port == "80")
	if !exists || s.Listens == Down || (plain && port == "443") || (!plain && port == "80") {
		return nil, refused
	}
	client, server := bufferedPipe()
	if server = (hostConn{server, host}); !plain {
		server = tls.Server(server, s.tlsConfig(name))
	}
	select {
	case n.pending.conns <- server:
		return client, nil
	case <-n.pending.closed:
		client.Close()
		return nil, refused
	}
}

// A hostConn is the server's end of a connection, with the host that was dialled.
type hostConn struct {
	net.Conn
	host string
}

type hostKey struct{}

// A listener accepts the connections that are sent to it.
type listener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l listener) Close() error {
	close(l.closed) // An http.Server closes its listener only once.
	return nil
}

func (listener) Addr() net.Addr { return &net.TCPAddr{} }

package netfault_test

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/rig"
)

// A cutConn loses what is written to it once it is cut, as after a failover of a load balancer.
type cutConn struct {
	net.Conn
	cut *atomic.Bool
}

func (c cutConn) Write(p []byte) (int, error) {
	if c.cut.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

// A pipeListener gives the server's ends of connections in memory.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error {
	close(l)
	return nil
}

func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func TestDeadHTTP2ConnectionIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		http2 := new(http.Protocols)
		http2.SetUnencryptedHTTP2(true)
		listener, server := make(pipeListener), &http.Server{Handler: http.NotFoundHandler(), Protocols: http2}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()

		var cut *atomic.Bool // of the newest connection
		transport := netfault.NewTransport()
		defer transport.CloseIdleConnections()
		transport.Proxy, transport.Protocols = nil, http2
		transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
			ours, theirs := net.Pipe()
			listener <- theirs
			cut = new(atomic.Bool)
			return cutConn{ours, cut}, nil
		}
		head := func() error {
			req, err := http.NewRequestWithContext(rig.Within(t, 5*time.Second), http.MethodHead, "http://r.example/", nil)
			rig.NoError(t, err)
			resp, err := transport.RoundTrip(req)
			if err != nil {
				return err
			}
			return resp.Body.Close()
		}
		rig.NoError(t, head())
		cut.Store(true)
		time.Sleep(time.Minute) // which is less than an idle connection is kept
		rig.NoError(t, head())
	})
}

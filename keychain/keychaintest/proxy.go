package keychaintest

import (
	"context"
	"io"
	"net/http"
)

// Proxy returns a new HTTP proxy through which another process can reach the
// fakes. Set that process's HTTPS_PROXY to the proxy's URL, and its SSL_CERT_FILE
// to a file that holds [Network.CA].
func (n *Network) Proxy() *Server {
	return newServer(n, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			n.dispatch(w, r)
			return
		}
		// CONNECT opens a tunnel:
		// https://www.rfc-editor.org/rfc/rfc9110#section-9.3.6.
		upstream, err := n.dial(r.Context(), "tcp", r.Host)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer upstream.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		ended, end := context.WithCancel(context.Background())
		defer end()
		pipe := func(to io.Writer, from io.Reader) {
			_, _ = io.Copy(to, from)
			end()
		}
		go pipe(upstream, client)
		go pipe(client, upstream)
		select {
		case <-ended.Done():
		case <-n.closed:
		}
	}))
}

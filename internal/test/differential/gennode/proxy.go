package gennode

import (
	"io"
	"net/http"
	"net/http/httputil"
)

// Proxy returns an HTTP proxy that leads to the network and nowhere else. It is
// for a program that cannot be given a dialer.
func (n *Network) Proxy() http.Handler {
	plain := &httputil.ReverseProxy{
		Rewrite:   func(*httputil.ProxyRequest) {}, // A request to a proxy has its whole URL already.
		Transport: &http.Transport{DialContext: n.DialContext, DisableKeepAlives: true},
		ErrorLog:  n.http.ErrorLog,
	}
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodConnect {
			n.tunnel(w, req)
		} else {
			plain.ServeHTTP(w, req)
		}
	})
}

func (n *Network) tunnel(w http.ResponseWriter, req *http.Request) {
	server, err := n.DialContext(req.Context(), "tcp", req.Host)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(err)
	}
	// An error in any of these copies means that one side has hung up, which ends the tunnel.
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		defer client.Close()
		_, _ = io.Copy(client, server)
	}()
	_, _ = io.Copy(server, client)
}

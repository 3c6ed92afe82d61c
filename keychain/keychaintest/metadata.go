package keychaintest

import (
	"net/http"
	"strings"
)

// serveMetadata puts a cloud's metadata server at the metadata address, for the
// paths under prefix. It sends header with every response, as the real one does.
func (n *Network) serveMetadata(handler http.Handler, prefix string, header http.Header) *Server {
	s := n.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Isolate points the other clouds' metadata variables here too. Their providers
		// would take a refusal from that address for a failure of their own cloud.
		if r.Host == n.plainAddr && !strings.HasPrefix(r.URL.Path, prefix) {
			http.NotFound(w, r)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	s.header = header
	n.route(s, "http://"+metadataAddress+prefix)
	return s
}

// Package replay keeps track of a request's body while the layers send the
// request more than once.
package replay

import (
	"io"
	"net/http"
	"sync/atomic"
)

// An original is the body that a request came with. It can be sent once; each
// later try needs the request's GetBody.
type original struct {
	io.ReadCloser
	taken atomic.Bool
}

// Track prepares req, which the caller owns, for the layers. The function that it
// returns closes the body if no layer has sent it, as an http.RoundTripper must.
func Track(req *http.Request) (release func()) {
	if !HasBody(req) {
		return func() {}
	}
	body := &original{ReadCloser: req.Body}
	req.Body = body
	return func() {
		if !body.taken.Swap(true) {
			_ = body.Close()
		}
	}
}

// HasBody reports whether req has a body.
func HasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// Repeatable reports whether req can be sent any number of times.
func Repeatable(req *http.Request) bool { return !HasBody(req) || req.GetBody != nil }

// Possible reports whether req can be sent once more.
func Possible(req *http.Request) bool {
	body, tracked := req.Body.(*original)
	return Repeatable(req) || (tracked && !body.taken.Load())
}

// Body returns a body for req that has not been read. Only the layer that puts
// the request on the wire calls it.
func Body(req *http.Request) (io.ReadCloser, error) {
	body, tracked := req.Body.(*original)
	if !HasBody(req) || (tracked && !body.taken.Swap(true)) || req.GetBody == nil {
		return req.Body, nil
	}
	return req.GetBody()
}

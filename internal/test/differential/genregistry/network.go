package genregistry

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
)

// A Network carries requests to its registries in memory. It knows no other host.
type Network []*Registry

// RoundTrip implements [http.RoundTripper].
func (n Network) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := readBody(req)
	if err != nil {
		return nil, err
	}
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	origin := req.URL.Scheme + "://" + strings.TrimSuffix(req.URL.Host, ":443")
	for _, r := range n {
		if r.listensAt(origin) {
			resp, err := r.answerOrFail(req, body)
			r.record(req, resp, err)
			return resp, err
		}
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: &net.DNSError{Name: req.URL.Hostname(), Err: "no such host", IsNotFound: true}}
}

// readBody consumes the request's body, and checks its length as net/http does.
func readBody(req *http.Request) ([]byte, error) {
	if req.Body == nil {
		return nil, nil
	}
	defer req.Body.Close()
	body, err := io.ReadAll(req.Body)
	if err == nil && req.ContentLength > 0 && req.ContentLength != int64(len(body)) {
		err = fmt.Errorf("the request has %d bytes, but a Content-Length of %d", len(body), req.ContentLength)
	}
	return body, err
}

// answer returns what a client would receive from the registry's handler.
func (r *Registry) answer(req *http.Request, body []byte) *http.Response {
	received := req.Clone(req.Context())
	received.Body = io.NopCloser(bytes.NewReader(body))
	return respond(req, func(w http.ResponseWriter) { r.serve(w, received, body) })
}

func respond(req *http.Request, write func(http.ResponseWriter)) *http.Response {
	recorder := httptest.NewRecorder()
	write(recorder)
	resp := recorder.Result()
	resp.Request = req
	if req.Method == http.MethodHead {
		resp.Body = http.NoBody
	}
	return resp
}

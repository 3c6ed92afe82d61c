package keychaintest

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// A Server is one fake on a Network. It records the requests that it receives, and
// can be made to fail with SetFault. It is safe for concurrent use.
type Server struct {
	network *Network
	handler http.Handler
	header  http.Header   // sent with every response, even a Fault's
	url     func() string // starts the server's own listener on first use

	mutualTLS atomic.Bool // set by RequireClientCertificate
	recorder  recorder
}

// A Fault is a way for a Server to fail. The server waits for Delay, then applies
// the first of Hang, Reset and Status that is set. If none is, it responds as
// usual.
type Fault struct {
	Delay time.Duration
	// Hang holds the request until Heal or SetFault is called, then responds as
	// usual.
	Hang bool
	// Reset drops the connection.
	Reset bool
	// Status is the status code to respond with. The response has Body, and a
	// Retry-After header if RetryAfter is set.
	Status     int
	Body       string
	RetryAfter time.Duration

	// Times is how many matching requests fail before the fault ends. Zero means no
	// limit.
	Times int
	// Method limits the fault to requests with this method.
	Method string
	// Path limits the fault to requests whose path contains this.
	Path string
}

// A Request is the record of a request that a Server received.
type Request struct {
	Method, Host, Path, Query string
	Header                    http.Header
	// ClientCertificate is the common name of the certificate that the client
	// presented, or "" if it presented none. Every fake that has TLS asks for one.
	ClientCertificate string
}

func newServer(n *Network, handler http.Handler) *Server {
	s := &Server{network: n, handler: handler}
	s.url = sync.OnceValue(func() string { return "http://" + n.listen(http.HandlerFunc(s.serve), nil) })
	return s
}

// URL returns a plain HTTP URL on loopback that reaches only this server, for use
// in a setting such as AWS_ENDPOINT_URL.
func (s *Server) URL() string { return s.url() }

// SetFault replaces the server's fault.
func (s *Server) SetFault(f Fault) { s.recorder.setFault(&f) }

// Heal removes the fault. Requests that were hanging are then served.
func (s *Server) Heal() { s.recorder.setFault(nil) }

// Requests returns the last 1,000 requests seen, the oldest first.
func (s *Server) Requests() []Request { return s.recorder.last() }

// Count returns how many requests the server has seen.
func (s *Server) Count() int { return s.recorder.total() }

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	if !s.admitClient(w, r) {
		return
	}
	maps.Copy(w.Header(), s.header)
	f, faultChanged := s.recorder.record(Request{r.Method, r.Host, r.URL.Path, r.URL.RawQuery, r.Header.Clone(), clientName(r)})
	if f.Delay > 0 {
		s.stall(r, time.After(f.Delay), nil)
	}
	switch {
	case f.Hang:
		s.stall(r, nil, faultChanged)
	case f.Reset:
		panic(http.ErrAbortHandler)
	case f.Status != 0:
		if f.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int((f.RetryAfter+time.Second-1)/time.Second)))
		}
		if json.Valid([]byte(f.Body)) {
			w.Header().Set("Content-Type", "application/json")
		}
		w.WriteHeader(f.Status)
		_, _ = io.WriteString(w, f.Body)
		return
	}
	s.handler.ServeHTTP(w, r)
}

// stall waits for either channel; a nil one never fires. It aborts the request if
// the client disconnects or the network is closed first.
func (s *Server) stall(r *http.Request, elapsed <-chan time.Time, faultChanged <-chan struct{}) {
	body, _ := io.ReadAll(r.Body) // net/http notices a disconnect only after the body has been read
	r.Body = io.NopCloser(bytes.NewReader(body))
	select {
	case <-elapsed:
	case <-faultChanged:
	case <-r.Context().Done():
		panic(http.ErrAbortHandler)
	case <-s.network.closed:
		panic(http.ErrAbortHandler)
	}
}

// A jsonObject is a JSON object in a fake's response.
type jsonObject map[string]any

func writeJSON(w http.ResponseWriter, status int, body jsonObject) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// oauthError writes an error in the format of
// https://www.rfc-editor.org/rfc/rfc6749#section-5.2.
func oauthError(w http.ResponseWriter, status int, code, description string) {
	writeJSON(w, status, jsonObject{"error": code, "error_description": description})
}

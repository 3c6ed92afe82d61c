package genregistry

import (
	"cmp"
	"io"
	"net"
	"net/http"
	"os"
	"syscall"
	"testing/iotest"
	"time"
)

// Faulted reports whether any request has met the fault.
func (r *Registry) Faulted() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.faults > 0
}

// meetsFault reports whether a request at step fails, and counts it if so.
func (r *Registry) meetsFault(step Step) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.spec
	atStep := s.FaultAt != "" && step == s.FaultAt
	var fails bool
	switch {
	case r.faults == 0:
		fails, r.faultBegan = atStep, time.Now()
	case s.Fault == Slow:
		fails = false
	case s.Outage > 0 && s.Fault != CutBody:
		fails = time.Since(r.faultBegan) < s.Outage
	default:
		fails = atStep && r.faults <= s.FaultAgain
	}
	if fails {
		r.faults++
	}
	return fails
}

// answerOrFail answers a request, unless it meets the fault.
func (r *Registry) answerOrFail(req *http.Request, body []byte) (*http.Response, error) {
	s, step := r.spec, routeOf(req).step
	if s.Fault == CutBody {
		return r.answerAndCut(req, body, step), nil
	}
	if !r.meetsFault(step) {
		return r.answer(req, body), nil
	}
	switch s.Fault {
	case Slow:
		select {
		case <-time.After(35 * time.Second):
			return r.answer(req, body), nil
		case <-req.Context().Done():
			return nil, req.Context().Err()
		}
	case Refused:
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	default:
	}

	isWrite := step == AtUploadStart || step == AtChunk || step == AtCommit || step == AtManifestWrite
	if s.FaultIsLate && isWrite {
		r.answer(req, body).Body.Close()
	}
	switch s.Fault {
	case Reset:
		return nil, &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("read", syscall.ECONNRESET)}
	case Closed:
		return nil, io.EOF
	default:
		return respond(req, func(w http.ResponseWriter) {
			if s.RetryAfter {
				w.Header().Set("Retry-After", "1")
			}
			http.Error(w, "try again later", cmp.Or(s.FaultStatus, http.StatusServiceUnavailable))
		}), nil
	}
}

// answerAndCut answers a request. If that is a successful GET and meets the fault,
// the body breaks after a few bytes. No other response has a body that matters.
func (r *Registry) answerAndCut(req *http.Request, body []byte, step Step) *http.Response {
	resp := r.answer(req, body)
	if req.Method == http.MethodGet && resp.StatusCode == http.StatusOK && r.meetsFault(step) {
		resp.Body = io.NopCloser(io.MultiReader(io.LimitReader(resp.Body, 10), iotest.ErrReader(io.ErrUnexpectedEOF)))
	}
	return resp
}

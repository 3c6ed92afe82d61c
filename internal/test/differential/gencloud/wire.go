package gencloud

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing/iotest"
	"time"
)

// Limits are the time limits of an SDK's own transport, which a Wire replaces. Zero
// means no limit.
type Limits struct{ Connect, Answer time.Duration }

// A Wire is a transport that reaches a machine's fakes and nothing else, and records
// the requests. It applies faults on the client's side, so that delays pass on the
// clock of testing/synctest.
type Wire struct {
	machine  *Machine
	network  *http.Transport
	faults   []Fault
	metadata Limits
	began    time.Time

	mu      sync.Mutex // guards the fields below
	matched []int      // how many requests each fault has matched
	steps   []Step
	roles   []string
	log     []string
	// What became of the requests to the metadata server.
	heard     bool
	lastFault Fault
}

// Wire returns a new wire. The limits are for requests to the metadata server.
func (m *Machine) Wire(faults []Fault, metadata Limits) *Wire {
	network := m.Transport().Clone()
	network.DisableKeepAlives = true // An open connection would stop the clock.
	return &Wire{machine: m, network: network, faults: faults, metadata: metadata, began: time.Now(), matched: make([]int, len(faults))}
}

// Steps returns the step of each request so far.
func (w *Wire) Steps() []Step {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.steps)
}

// Roles returns who asked STS for which role so far, without repeats. Two chains of
// roles can end in one principal and yet start from different identities.
func (w *Wire) Roles() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Compact(slices.Clone(w.roles))
}

// HeardMetadata reports whether a whole response has come from the metadata server
// itself, and not from a proxy before it.
func (w *Wire) HeardMetadata() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.heard
}

// LastMetadataFault returns the fault that the last request to the metadata server
// met. It is zero if that request met none.
func (w *Wire) LastMetadataFault() Fault {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lastFault
}

// String lists the requests so far.
func (w *Wire) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.log, "\n")
}

// RoundTrip implements http.RoundTripper.
func (w *Wire) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		var err error
		body, err = io.ReadAll(req.Body)
		if req.Body.Close(); err != nil {
			return nil, err
		}
		req = req.Clone(req.Context())
		if req.Body = http.NoBody; len(body) > 0 {
			req.Body = io.NopCloser(bytes.NewReader(body))
		}
	}
	step, sent := w.machine.step(req), time.Since(w.began)
	fault := w.record(req, step, body)
	resp, err := w.send(req, step, fault)
	result := fmt.Sprint(err)
	if err == nil {
		result = resp.Status
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if step.Service() == Metadata && err == nil && !fault.proxied && fault.Kind != CutShort {
		w.heard = true
	}
	w.log = append(w.log, fmt.Sprintf("\t%6.2fs %s: %s %s%s: %s", sent.Seconds(), step, req.Method, req.URL.Host, req.URL.Path, result))
	return resp, err
}

// record notes a request, and returns the fault that it meets, if any.
func (w *Wire) record(req *http.Request, step Step, body []byte) (met Fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.steps = append(w.steps, step)
	if form, _ := url.ParseQuery(string(body)); form.Has("RoleArn") {
		_, scope, _ := strings.Cut(req.Header.Get("Authorization"), "Credential=")
		key, _, _ := strings.Cut(scope, "/")
		w.roles = append(w.roles, fmt.Sprintf("%s for %q with the external ID %q", form.Get("RoleArn"), w.machine.Principal(key), form.Get("ExternalId")))
	}
	for i, f := range w.faults {
		if f.Step != step && f.Step != step.Service() {
			continue
		}
		if w.matched[i]++; f.Times == 0 || w.matched[i] <= f.Times {
			met = f
			break
		}
	}
	if step.Service() == Metadata {
		w.lastFault = met
	}
	return met
}

func (w *Wire) send(req *http.Request, step Step, f Fault) (*http.Response, error) {
	var limits Limits
	if step.Service() == Metadata {
		limits = w.metadata
	}
	switch f.Kind {
	case Refused:
		trace(req, false)
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	case Reset:
		trace(req, true)
		return nil, &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("read", syscall.ECONNRESET)}
	case Closed:
		trace(req, true)
		return nil, io.EOF
	case Status:
		trace(req, true)
		return w.respond(req, step, f), nil
	case SlowConnect:
		trace(req, false)
		if err := wait(req.Context(), "dial", f.Delay, limits.Connect); err != nil {
			return nil, err
		}
	case SlowAnswer:
		trace(req, true)
		if err := wait(req.Context(), "read", f.Delay, limits.Answer); err != nil {
			return nil, err
		}
	default:
	}

	resp, err := w.network.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	// A body that the client leaves open would stop the clock, so it is read here.
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	answer := *resp
	answer.Body = io.NopCloser(bytes.NewReader(body))
	if f.Kind == CutShort {
		answer.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body[:len(body)/2]), iotest.ErrReader(io.ErrUnexpectedEOF)))
	}
	return &answer, nil
}

func (w *Wire) respond(req *http.Request, step Step, f Fault) *http.Response {
	r, header := f.response, http.Header{}
	if step.Service() == Metadata && !f.proxied {
		header = w.machine.serverHeader.Clone()
	}
	if r.retryAfter != "" {
		header.Set("Retry-After", r.retryAfter)
	}
	if strings.HasPrefix(r.body, "{") {
		header.Set("Content-Type", "application/json")
	}
	return &http.Response{
		StatusCode: r.status, Status: fmt.Sprint(r.status, " ", http.StatusText(r.status)), Request: req, Header: header,
		Body: io.NopCloser(strings.NewReader(r.body)), ContentLength: int64(len(r.body)),
	}
}

// trace tells the client what a real transport would: that it has begun to connect,
// and perhaps that it has connected.
func trace(req *http.Request, connected bool) {
	hooks := httptrace.ContextClientTrace(req.Context())
	if hooks == nil {
		return
	}
	if hooks.GetConn != nil {
		hooks.GetConn(req.URL.Host)
	}
	if connected && hooks.GotConn != nil {
		conn, _ := net.Pipe()
		hooks.GotConn(httptrace.GotConnInfo{Conn: conn})
	}
}

// wait lets the delay pass, unless the limit or ctx ends it first.
func wait(ctx context.Context, op string, delay, limit time.Duration) (err error) {
	if limit > 0 && delay > limit {
		delay, err = limit, &net.OpError{Op: op, Net: "tcp", Err: os.ErrDeadlineExceeded}
	}
	select {
	case <-time.After(delay):
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

package keychaintest

import (
	"slices"
	"strings"
	"sync"
)

// maxRecorded is how many requests a fake remembers.
const maxRecorded = 1000

// A recorder keeps a fake's requests and its fault. The zero value is ready to use.
type recorder struct {
	mu           sync.Mutex    // guards the fields below
	fault        *Fault        // nil if the fake is healthy
	faultChanged chan struct{} // closed and replaced by setFault
	requests     []Request     // the last maxRecorded, the oldest first
	count        int           // of all requests
}

func (r *recorder) setFault(f *Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.faultChanged != nil {
		close(r.faultChanged)
	}
	r.fault, r.faultChanged = f, make(chan struct{})
}

func (r *recorder) last() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

func (r *recorder) total() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.count
}

// record notes a request. It returns the fault that applies to it (zero if none),
// and a channel that is closed when that fault is replaced or removed.
func (r *recorder) record(req Request) (f Fault, faultChanged <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.count++; len(r.requests) == maxRecorded {
		r.requests = r.requests[1:]
	}
	r.requests = append(r.requests, req)
	if r.fault == nil || (r.fault.Method != "" && r.fault.Method != req.Method) || !strings.Contains(req.Path, r.fault.Path) {
		return Fault{}, nil
	}
	f = *r.fault
	if r.fault.Times--; r.fault.Times == 0 {
		r.fault = nil
	}
	return f, r.faultChanged
}

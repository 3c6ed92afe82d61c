package cloud

import (
	"context"
	"errors"
	"net/http"

	"github.com/ctxchain/ctxchain/internal/netfault"
)

// An Answer is how a request ended: with a response, or with a Fault. The zero
// value means that no request was made.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
	Fault  *netfault.Fault
	// Final makes Call fail with this answer, even if the SDK would try again.
	Final bool
}

// OK reports whether the response has a 2xx status.
func (a Answer) OK() bool { return a.Status >= 200 && a.Status < 300 }

// Made reports whether there was a request.
func (a Answer) Made() bool { return a.Status != 0 || a.Fault != nil }

// Unreachable reports whether no connection could be made.
func (a Answer) Unreachable() bool {
	return a.Fault != nil && (a.Fault.Kind == netfault.Unreachable || a.Fault.Kind == netfault.DNS)
}

// Silent reports whether a connection was made, but no response came in time.
func (a Answer) Silent() bool { return a.Fault != nil && a.Fault.Kind == netfault.Timeout }

// Late reports whether a time limit ended the request, before or after it connected.
func (a Answer) Late() bool { return a.Fault != nil && errors.Is(a.Fault, context.DeadlineExceeded) }

// Overloaded reports whether the status is 429 or 5xx. Any server may send these,
// so they do not show whose server it is.
func (a Answer) Overloaded() bool {
	return a.Status >= http.StatusInternalServerError || a.Status == http.StatusTooManyRequests
}

// Problem returns the error code and message in the body, in any of the clouds' formats.
func (a Answer) Problem() (code, message string) { return netfault.Problem(a.Body) }

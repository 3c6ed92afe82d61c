// Package cloudtest runs a provider's Fetch against the fakes of keychaintest on a
// simulated clock, so that tests of the SDKs' timeouts and pauses take no real time.
// Only tests import it.
//
// Faults are injected in the client's transport, inside a testing/synctest bubble.
// The clock stands still while a request is at a fake, so a busy machine changes
// no outcome.
package cloudtest

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

// Timeout is the deadline of each Fetch. It is the chain's default.
const Timeout = 30 * time.Second

// Forever is a Delay that outlasts any deadline.
const Forever = 24 * time.Hour

// A Fault changes what happens to some requests. They wait for Delay, and then
// meet the first of Drop, Err and Status that is set, or else go to the fake.
type Fault struct {
	// Match selects the requests whose "METHOD URL" contains it.
	Match string
	// After is how many of them pass before the first is affected.
	After int
	// Times is how many of them are affected. Zero means all.
	Times int
	Delay time.Duration
	// Drop makes the connection attempt go unanswered.
	Drop   bool
	Err    error
	Status int
	Header http.Header
	Body   string
}

// Errors for Fault.Err.
var (
	ErrRefused = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	ErrReset   = &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}
)

// An Outcome is how a Fetch went.
type Outcome struct {
	keychain.Result
	Err error
	// Took is on the simulated clock.
	Took time.Duration
	// Matched is how many requests the Fault's Match selected.
	Matched int
}

// Source returns the Source of the credential, or else the error or the notes.
func (o Outcome) Source() string {
	switch {
	case o.Err != nil:
		return o.Err.Error()
	case len(o.Credentials) == 0:
		return strings.Join(o.Notes, "; ")
	}
	return o.Credentials[0].Source
}

// Run calls use on the simulated clock, with a transport that leads through the fault
// to the network. It returns how many requests the fault's Match selected, and fails
// the test if a goroutine is left.
func Run(t *testing.T, n *keychaintest.Network, fault Fault, use func(*testing.T, http.RoundTripper)) int {
	t.Helper()
	var matched atomic.Int64
	present := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(present)) // the fakes' certificates and tokens go by the real clock
		network := n.Transport().Clone()
		network.DisableKeepAlives = true // an open connection would stop the clock
		use(t, netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			if !strings.Contains(req.Method+" "+req.URL.String(), fault.Match) {
				return network.RoundTrip(req)
			}
			if nth := int(matched.Add(1)); nth <= fault.After || (fault.Times > 0 && nth > fault.After+fault.Times) {
				return network.RoundTrip(req)
			}
			return fault.apply(req, network)
		}))
	})
	return int(matched.Load())
}

// Fetch is Run for one call of Fetch, on the provider that newProvider makes.
func Fetch(t *testing.T, n *keychaintest.Network, fault Fault, newProvider func(http.RoundTripper) keychain.Provider, req keychain.Request) (o Outcome) {
	t.Helper()
	o.Matched = Run(t, n, fault, func(t *testing.T, transport http.RoundTripper) {
		ctx, cancel := context.WithTimeout(t.Context(), Timeout)
		defer cancel()
		began := time.Now()
		o.Result, o.Err = newProvider(transport).Fetch(ctx, req)
		o.Took = time.Since(began)
	})
	return o
}

func (f Fault) apply(req *http.Request, network http.RoundTripper) (*http.Response, error) {
	if f.Drop {
		if trace := httptrace.ContextClientTrace(req.Context()); trace != nil {
			trace.GetConn(req.URL.Host)
		}
		f.Delay = Forever
	}
	select {
	case <-time.After(f.Delay):
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
	switch {
	case f.Err != nil:
		return nil, f.Err
	case f.Status == 0:
		return network.RoundTrip(req)
	}
	header := f.Header.Clone()
	if header == nil {
		header = http.Header{}
	}
	return &http.Response{StatusCode: f.Status, Request: req, Header: header, Body: io.NopCloser(strings.NewReader(f.Body))}, nil
}

// Package bridge gives package resolve the parts of a keychain.Chain that are not
// public API. Package keychain imports it, so type parameters stand for that
// package's Chain, Event and Error.
package bridge

import "sync/atomic"

// Access has a function for each such part. None of them does I/O.
type Access[Chain, Event, Error any] struct {
	// Refusal returns a Blocked error if Options.Allow refuses the registry to the chain's workload, or else nil.
	Refusal func(c *Chain, registry string) *Error
	// Isolated reports whether Options.IsolateWorkloads keeps the process's own identity from the chain's workload.
	Isolated func(*Chain) bool
	// Observer returns Options.Observe, which may be nil.
	Observer func(*Chain) func(Event)
	// Connections returns the place, one for a chain and all of its views, where resolvers keep their connections.
	Connections func(*Chain) *atomic.Value
}

// provided is an Access. A variable cannot have type parameters.
var provided any

// Provide is called once, as package keychain is initialised.
func Provide[Chain, Event, Error any](access Access[Chain, Event, Error]) { provided = access }

// Get returns what Provide was given. Its type arguments must be the same.
func Get[Chain, Event, Error any]() Access[Chain, Event, Error] {
	return provided.(Access[Chain, Event, Error])
}

// Package attempt lets the resolver tell keychain.Chain.Try more about its
// attempts than the public API can.
package attempt

import "github.com/google/go-containerregistry/pkg/authn"

// A Next is what the search does after a failed attempt.
type Next int

const (
	// Stop ends the search, since no other credential could change the outcome.
	Stop Next = iota
	// Refused moves on to the next credential, and may fetch this one again.
	Refused
	// Inconclusive moves on to the next credential, but fetches nothing again. The
	// registry did not refuse this one, yet another might get a better response.
	Inconclusive
)

// A Failure is the error of one attempt. Its texts are free of secrets already.
type Failure struct {
	// Err is the error of the whole search, if this attempt proves the most telling.
	Err error
	// Summary stands beside the source in the trace.
	Summary string
	Next    Next
	// SecondChance asks for one more attempt with the same credential, once all
	// the others have failed.
	SecondChance bool
	// Foreign is set if Err is not the resolver's. Otherwise Err is a *keychain.Error.
	Foreign bool
}

// Allowed wraps a target, such as a mirror, about which keychain.Options.Allow
// must not be asked, because it has allowed the image's own registry.
type Allowed struct {
	authn.Resource
}

// Error returns the text of Err.
func (f *Failure) Error() string { return f.Err.Error() }

// Unwrap returns Err.
func (f *Failure) Unwrap() error { return f.Err }

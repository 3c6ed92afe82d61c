// Package attempt lets the resolver tell keychain.Chain.Try more about a failed
// attempt than the public keychain.Refused can.
package attempt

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
}

// Error returns the text of Err.
func (f *Failure) Error() string { return f.Err.Error() }

// Unwrap returns Err.
func (f *Failure) Unwrap() error { return f.Err }

// Package seam holds the types by which package resolve uses a keychain.Chain.
// Since it is internal, no other program can make those calls.
package seam

import "github.com/ctxchain/ctxchain/internal/rank"

// A Key lets its holder call keychain.Chain.Link.
type Key struct{}

// An Access is what a request does at a registry. It decides which credentials may be used.
type Access int

const (
	// Read gets something that is the same for all who may see it, such as a manifest.
	Read Access = iota
	// List gets tags, the catalog or referrers, of which a registry may show anonymous access only a part.
	List
	// Write changes something.
	Write
)

// A Search holds the options of one search for a credential.
type Search struct {
	Access Access
	// Moved means that the target is a mirror or a rewritten name, which a tenant is not told.
	Moved bool
	// OwnConnection means that the caller has chosen the CA or the proxy. If that is a workload, it can read what is sent.
	OwnConnection bool
}

// A Next is what the search does after an attempt.
type Next int

const (
	// Stop ends the search: it has succeeded, or no other credential could change the outcome.
	Stop Next = iota
	// Refused moves on to the next credential, and may fetch this one again.
	Refused
	// Inconclusive moves on to the next credential, but fetches nothing again. The
	// registry did not refuse this one, yet another might get a better response.
	Inconclusive
)

// An Outcome is what became of one attempt with one credential. The zero value is success.
type Outcome struct {
	// Err is the error of the whole search, if this attempt proves the most telling.
	// It is a *keychain.Error whose texts are free of secrets.
	Err error
	// Summary stands beside the source in the trace, and TenantSummary in the trace that a tenant reads.
	Summary, TenantSummary string
	Next                   Next
	Rank                   rank.Rank
	// Unsent means that the registry answered without having been sent the credential.
	Unsent bool
	// SecondChance asks for one more attempt with the same credential, once all
	// the others have failed.
	SecondChance bool
}

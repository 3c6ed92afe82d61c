// Package rank holds the one table that says which failure explains the most, when several
// sources, credentials, ways to authenticate or hosts have failed. docs/lookups.md shows it.
package rank

// A Rank says how well a failure explains why nothing worked. The higher, the better.
type Rank int

// What may pass comes before what will not, so that an error is transient if anything might yet serve.
// What a login was told comes before what anonymous access was told.
const (
	None                Rank = iota // there is no failure
	Probe                           // a request that was sent only to learn the challenge, or with a dead token
	Unsupported                     // a way to authenticate that the server does not know, or no longer offers
	Unexplained                     // a credential that could not be sent, a bare 400, a token response with no token
	AnonymousRefused                // anonymous access got 401 or 403
	AnonymousTurnedAway             // it got a 404, or met a rule of the registry; or one of several hosts lacks the image
	BasicRefused                    // a login was refused by Basic, which a registry may offer only for show
	LoginRefused                    // a login was refused; or a mirror failed in any other lasting way
	SourceExcluded                  // a build tag has left the provider out
	SourceFailed                    // a source is broken, or has refused our identity
	RequiredFailed                  // a Required one is, or has
	LoginTurnedAway                 // a login got a 404
	LoginBlocked                    // it met a rule, and might otherwise have been let in
	SourceMayPass                   // a source or a mirror is down, or the registry's name does not resolve
	RequiredMayPass                 // a Required source is down
	RegistryMayPass                 // the registry is down, or limits us
	RegistryAnswered                // among hosts, the registry's own lasting answer
	Canceled                        // the caller has left
)

// Best returns the item that has the highest rank, and that rank. Of several equals it takes the first.
func Best[T any](items []T, rankOf func(T) Rank) (best T, highest Rank) {
	for _, item := range items {
		if r := rankOf(item); r > highest {
			best, highest = item, r
		}
	}
	return best, highest
}

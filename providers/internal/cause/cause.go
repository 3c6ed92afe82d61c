// Package cause chooses among the failures of a provider, and says how much they cover.
package cause

import "github.com/ctxchain/ctxchain/keychain"

// MoreTelling returns the first failure, which may be nil, unless only the second is
// transient. A source that may serve later makes the whole lookup worth retrying.
func MoreTelling(first, second *keychain.Error) *keychain.Error {
	if first == nil || (!keychain.Transient(first) && keychain.Transient(second)) {
		return second
	}
	return first
}

// ForThisScope returns a copy of e, which other fetches may share, with ScopeSpecific set.
func ForThisScope(e *keychain.Error) *keychain.Error {
	own := *e
	own.ScopeSpecific = true
	return &own
}

// Package keychain finds container registry credentials.
//
// A [Provider] knows one source of credentials. A [Chain] asks providers in
// order, and does for all of them what is hard to get right: it keeps
// deadlines, merges concurrent fetches, caches and refreshes results, backs off
// from failures, and tracks health.
//
//	chain := keychain.New(keychain.Options{}, providers.Default(providers.Options{})...)
//	defer chain.Close()
//
// # Looking up
//
// A Chain is an [authn.Keychain], so it fits any go-containerregistry call. A
// keychain can give only one credential, though, and never learns whether the
// registry accepted it. [Chain.Try] does learn that. It goes through every
// credential, fetches a refused one again, and skips a slow provider until
// nothing else has worked.
// Package resolve is built on Try, and is what most programs should use.
//
// # Tenants
//
// [Chain.For] returns a view for one [Workload]. Views cost nothing to make and
// share the chain's cache, but what was fetched for one workload never serves
// another, unless its [Scope] is Shared. [TenantError] gives what a tenant may
// read of a failure.
//
// # Failures
//
// Every failure is an [*Error], whose [Reason] is the root cause and whose text
// lists each source that was tried. The text holds no secret, and is the same
// every time the same thing is wrong. [Transient] says whether waiting may help.
// [Chain.Status] shows what is failing now.
package keychain

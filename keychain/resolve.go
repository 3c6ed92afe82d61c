package keychain

import (
	"context"

	"github.com/google/go-containerregistry/pkg/authn"
)

// Resolve is ResolveContext without a deadline. Options.Timeout still limits each provider.
func (c *Chain) Resolve(target authn.Resource) (authn.Authenticator, error) {
	return c.ResolveContext(context.Background(), target)
}

// ResolveContext returns an Authenticator for the first credential found, or
// [authn.Anonymous] itself. However long the Authenticator is held, it gives the
// current credential of that same source.
//
// If a provider fails, the next is asked. If none has a credential, and a source that
// was set up for this registry has failed, the error is that failure, unless
// Options.Lenient is set. The failure of an Optional scope does not count, so a public
// image works while a metadata server hangs. Such a scope is skipped after half the
// time that ctx has left, or after Patience if its last fetch failed.
func (c *Chain) ResolveContext(ctx context.Context, target authn.Resource) (authn.Authenticator, error) {
	if err := c.admit(ctx, target, ProviderTimeout); err != nil {
		return nil, err
	}
	s := c.newSearch(target, forResolve)
	for first := range s.candidates(ctx) {
		if first.Anonymous() {
			return authn.Anonymous, nil
		}
		return newAuthenticator(&s.records[first.record], first.Credential), nil
	}
	if c.opts.Lenient && ctx.Err() == nil && !c.isClosed() {
		return authn.Anonymous, nil
	}
	_, failure := s.outcome()
	return nil, failure
}

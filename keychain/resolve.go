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
// If a provider fails, the next is asked, unless the scope is Required or
// FailFast is set. A slow Optional scope is skipped after half the time that ctx
// has left, or after Patience if its last fetch failed.
func (c *Chain) ResolveContext(ctx context.Context, target authn.Resource) (authn.Authenticator, error) {
	if err := c.admitAllowed(ctx, target, ProviderTimeout); err != nil {
		return nil, err
	}
	buffer := recordBuffers.Get().(*recordBuffer)
	s := search{chain: c, target: target, purpose: forResolve, unasked: c.caches, records: buffer[:0]}
	defer buffer.release(&s)
	for first := range s.candidates(ctx) {
		if first.Anonymous() {
			return authn.Anonymous, nil
		}
		return newAuthenticator(&s.records[first.record], first.Credential), nil
	}
	return nil, c.failed(s.stopped.forLookup(target, s.trace()), s.records)
}

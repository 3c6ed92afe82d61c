package keychain

import (
	"context"

	"github.com/google/go-containerregistry/pkg/authn"
)

// Explain says what every provider has for the target, without asking the
// registry. It asks them all at once, and waits for them until ctx ends.
func (c *Chain) Explain(ctx context.Context, target authn.Resource) Trace {
	if err := c.admit(ctx, target, ProviderTimeout); err != nil {
		return Trace{failedStep(err)}
	}
	s := c.newSearch(target, forExplain)
	s.anonymousTried = true
	for range s.candidates(ctx) {
		continue // none is tried, so the search goes through every provider
	}
	return s.trace(false)
}

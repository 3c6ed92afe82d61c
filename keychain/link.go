package keychain

import (
	"context"
	"io"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/seam"
)

// Link is for package resolve. No other program can call it.
func (c *Chain) Link(seam.Key) link { return link{c} } //nolint:revive // its methods are no public API

// A link is all that package resolve uses of a chain beyond the public API.
type link struct{ chain *Chain }

// Admit returns why the chain's workload may use no image of a registry, or nil. It does no I/O.
func (l link) Admit(registry authn.Resource) *Error { return l.chain.permit(registry) }

// Lends reports whether the process's own identities may be used for this access.
func (l link) Lends(access seam.Access) bool { return l.chain.withheld(access) == "" }

// Observer returns Options.Observe, which may be nil.
func (l link) Observer() func(Event) { return l.chain.opts.Observe }

// Shared returns what all the resolvers of the chain and its views share. The first
// call creates it, and closing the chain closes it.
func (l link) Shared(create func() io.Closer) io.Closer {
	c := l.chain.core
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.resolvers == nil {
		c.resolvers = create()
	}
	return c.resolvers
}

// Search is Try for a target that Admit has passed, or for a mirror of one. It also
// returns what became of each source. Pass that trace as earlier to a later search for
// the same operation: the sources that failed are then tried only if they are needed.
func (l link) Search(ctx context.Context, target authn.Resource, access seam.Access, earlier Trace, attempt func(context.Context, Credential) seam.Outcome) (Trace, *Error) {
	if failure := l.chain.canBegin(ctx, target, RegistryUnavailable); failure != nil {
		return nil, failure
	}
	s := l.chain.newSearch(target, forTry)
	s.access, s.earlier = access, earlier
	s.try(ctx, attempt)
	return s.outcome()
}

package keychain

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/hint"
	"github.com/ctxchain/ctxchain/internal/rank"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/seam"
)

// This file has the four ways to look up: Try, the resolver's Search, ResolveContext and Explain. Each runs one search.

// Try calls attempt with one credential after another, and last with none. If
// attempt returns nil, Try is done. An error marked with [Refused], or a
// *transport.Error with status 401 or 403, moves on to the next credential. Any
// other error ends the search, and is returned as it is.
//
// Providers are asked one at a time, and only until a credential is accepted.
// When all the credentials of a cached result are refused, Try fetches it again
// (at most once per scope in 10s) and tries those that have changed. Before it
// gives up on a refusal, it also fetches every scope that has Recheck set.
//
// Try skips an Optional scope that takes longer than Patience. If nothing else
// works, it then waits for that scope. So a public image resolves promptly while
// a metadata server hangs, and a slow metadata server is still used.
//
// When everything is refused, the error is the failure of a provider, a
// transient one first. If no provider failed, its Reason is Unauthorized.
func (c *Chain) Try(ctx context.Context, target authn.Resource, attempt func(context.Context, Credential) error) error {
	if failure := c.admit(ctx, target, RegistryUnavailable); failure != nil {
		return failure
	}
	s := search{chain: c, target: target}
	s.run(ctx, func(_ *record, credential Credential) seam.Outcome {
		return outcomeOf(attempt(ctx, credential), credential)
	})
	switch {
	case s.accepted:
		return nil
	case s.final != nil && s.stopped == nil:
		return s.final.Err
	}
	s.wordRefusals()
	return s.failure()
}

// Refused marks err, for [Chain.Try], as the registry's refusal of a credential.
// It returns nil for nil.
func Refused(err error) error {
	if err == nil {
		return nil
	}
	return &refusal{err}
}

// A refusal is an error that Refused has marked.
type refusal struct{ error }

func (r *refusal) Unwrap() error { return r.error }

// outcomeOf says what the error of Try's attempt means to the search. Its texts are left to wordRefusals.
func outcomeOf(err error, c Credential) seam.Outcome {
	marked, isMarked := errs.AsType[*refusal](err)
	_, isOurs := errs.AsType[*Error](err)
	if isMarked {
		err = marked.error // or an enclosing Try would take our error for one more refusal
	} else if isOurs || ReasonOf(err) != Unauthorized {
		return seam.Outcome{Err: err, Next: seam.Stop}
	}
	if c.Anonymous() {
		return seam.Outcome{Err: err, Next: seam.Refused, Rank: rank.AnonymousRefused}
	}
	return seam.Outcome{Err: err, Next: seam.Refused, Rank: rank.LoginRefused}
}

// wordRefusals puts the errors of Try's attempts into words. The caller has seen
// every credential, so any error may hold any of them. They are cleaned together, since
// doing that for each would take time in proportion to the square of their number.
func (s *search) wordRefusals() {
	var texts, secrets []string
	for _, a := range s.attempts {
		text := a.Err.Error()
		if typed, ok := errs.AsType[*Error](a.Err); ok {
			text = typed.message()
		}
		texts = append(texts, text)
		secrets = append(secrets, a.secrets()...)
	}
	for i, text := range scrub.Texts(texts, secrets...) {
		const advice = "check the name and the login"
		a := s.attempts[i]
		a.Summary = text
		if a.Next == seam.Refused {
			a.Err = &Error{Reason: Unauthorized, Message: "denied (" + text + ")", Hint: advice, HintKind: hint.CheckLogin, Tenant: TenantText{"denied", advice}, Err: a.Err}
		}
	}
}

// Link is for package resolve. No other program can call it.
func (c *Chain) Link(seam.Key) link { return link{c} } //nolint:revive // its methods are no public API

// A link is all that package resolve uses of a chain beyond the public API.
type link struct{ chain *Chain }

// Search is Try for a target that Admit has passed, or for a mirror of one. attempt is also
// told whether the credential is the process's own. Pass the trace as earlier to a later
// search for the same operation: the sources that failed are then tried only if they are needed.
func (l link) Search(ctx context.Context, target authn.Resource, opts seam.Search, earlier Trace, attempt func(_ Credential, lent bool) seam.Outcome) (Trace, *Error) {
	if failure := l.chain.canBegin(ctx, target, RegistryUnavailable); failure != nil {
		return nil, failure
	}
	s := search{chain: l.chain, target: target, Search: opts, earlier: earlier}
	s.run(ctx, func(r *record, credential Credential) seam.Outcome { return attempt(credential, r.key.lent) })
	if s.accepted {
		return s.trace(false), nil
	}
	failure := s.failure()
	return failure.Trace, failure
}

// Admit returns why the chain's workload may use no image of a registry, or nil. It does no I/O.
func (l link) Admit(registry authn.Resource) *Error { return l.chain.permit(registry) }

// Lends reports whether the process's own identities may be used in a search.
func (l link) Lends(opts seam.Search) bool { return l.chain.withheld(opts) == "" }

// Observe passes an event to Options.Observe.
func (l link) Observe(event Event) { l.chain.observe(event) }

// Shared returns what all the resolvers of the chain and its views share. The first call
// creates it, with a context that ends with the chain. Closing the chain closes it.
func (l link) Shared(create func(life context.Context) io.Closer) io.Closer {
	c := l.chain.core
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.resolvers == nil {
		c.resolvers = create(c.life)
	}
	return c.resolvers
}

// Explain says what every provider has for the target, without asking the
// registry. It asks them all at once, and waits for them until ctx ends.
func (c *Chain) Explain(ctx context.Context, target authn.Resource) Trace {
	if failure := c.admit(ctx, target, ProviderTimeout); failure != nil {
		return Trace{{Outcome: OutcomeFailed, Reason: failure.Reason, Message: failure.Message}}
	}
	s := search{chain: c, target: target, purpose: forExplain}
	s.run(ctx, nil)
	return s.trace(false)
}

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
	if failure := c.admit(ctx, target, ProviderTimeout); failure != nil {
		return nil, failure
	}
	found := authn.Anonymous
	s := search{chain: c, target: target, purpose: forResolve}
	s.run(ctx, func(r *record, first Credential) seam.Outcome {
		if !first.Anonymous() {
			a := &authenticator{query: r.query, source: first.Source, login: first.Config}
			a.keepIfUncached(r.answer, first)
			found = a
		}
		return seam.Outcome{}
	})
	if lenient := c.opts.Lenient && ctx.Err() == nil && !c.isClosed(); s.accepted || lenient {
		return found, nil
	}
	return nil, s.failure()
}

// keepUncached is how long an authenticator reuses a credential that the chain
// does not cache, so that an image's blobs do not cost a fetch each.
const keepUncached = 5 * time.Second

// An authenticator gives the current credential of one source. It never falls
// back to another, because identity must not change in the middle of an upload.
type authenticator struct {
	query    query
	source   string
	login    *authn.AuthConfig          // the first that it gave, by which it knows a source that has been renamed
	uncached atomic.Pointer[Credential] // its Expires says until when it is reused
}

var _ authn.ContextAuthenticator = (*authenticator)(nil)

func (a *authenticator) keepIfUncached(from answer, c Credential) {
	if from.cached == nil {
		c.Expires = time.Now().Add(keepUncached)
		a.uncached.Store(&c)
	}
}

func (a *authenticator) Authorization() (*authn.AuthConfig, error) {
	return a.AuthorizationContext(context.Background())
}

func (a *authenticator) AuthorizationContext(ctx context.Context) (*authn.AuthConfig, error) {
	q := &a.query
	if failure := q.view.admit(ctx, q.target, ProviderTimeout); failure != nil {
		return nil, failure
	}
	if kept := a.uncached.Load(); kept != nil && time.Now().Before(kept.Expires) {
		return kept.clone().Config, nil
	}
	r := record{query: *q, answer: q.get(ctx, a.source)}
	if r.pending != nil {
		r.wait(ctx, time.Time{})
		r.observeLookup(false)
	}
	bySource := firstOf(r.Credentials, func(c Credential) bool { return c.Source == a.source })
	byLogin := firstOf(r.Credentials, func(c Credential) bool { return *c.Config == *a.login })
	if current := cmp.Or(bySource, byLogin); current.Config != nil {
		a.keepIfUncached(r.answer, current)
		return current.clone().Config, nil
	}
	if r.failure != nil {
		return nil, r.explain(r.failure)
	}
	gone := &Error{Reason: Unauthorized, Provider: q.cache.name, Message: a.source + " no longer gives a credential", Hint: "resolve again", Trace: r.steps(false)}
	return nil, r.explain(gone.ShowToTenant())
}

// Format prints the source, whatever the verb.
func (a *authenticator) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "%s %s", a.query.cache.name, a.source)
}

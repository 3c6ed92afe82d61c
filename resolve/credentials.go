package resolve

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/hint"
	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/internal/rank"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// traceLife is how long a source that failed is held back, before it is tried first again.
const traceLife = 5 * time.Minute

// A lastTrace is how an operation last went for a workload. It names sources and
// holds no credential: the chain alone says what a workload has now.
type lastTrace struct {
	trace keychain.Trace
	until time.Time
}

// tryCredentials tries the credentials for an endpoint's own name. Only if the
// operator has allowed it, those for the image's registry come next.
func (s *search) tryCredentials(ctx context.Context, e route.Endpoint, schedule retry.Schedule) (keychain.Trace, *keychain.Error) {
	chain := s.chain
	if e.Login != nil {
		chain = chain.With(configuredLogin{e.Login, e.LoginSource})
	}
	h := s.host(e, s.op.access)
	if h.invalid != nil {
		return nil, ptr.To(*h.invalid)
	}
	trace, failure, exhausted := s.tryChain(ctx, chain, s.op.at(e, h), e, h, schedule)
	if failure != nil && failure.HintKind == hint.PlainHTTP {
		s.hintAtNearMiss(failure, e)
	}
	if failure != nil && s.op.access == seam.Write {
		s.hintAtPushing(failure, e)
	}
	if !exhausted || !e.Mirror || !e.UseRegistryCredentials {
		return trace, failure
	}
	second, secondFailure, _ := s.tryChain(ctx, s.chain, s.op, e, h, schedule)
	if secondFailure == nil || secondFailure.Provider != "" || slices.ContainsFunc(second, isLogin) {
		return second, secondFailure
	}
	return trace, failure
}

// hintAtPushing names the setting that a workload's write may have been refused for.
func (s *search) hintAtPushing(failure *keychain.Error, e route.Endpoint) {
	withheld := hasIdentity(e.Settings) || slices.ContainsFunc(failure.Trace, func(s keychain.Step) bool { return s.Outcome == keychain.OutcomeNotAsked })
	if withheld && s.lends(e, seam.Read) && !s.lends(e, seam.Write) && failure.Provider == "" && !keychain.Transient(failure) {
		failure.Hint = joinHints(failure.Hint, "to lend the process's own identities for writes too, set keychain.Options.WorkloadsMayPush")
	}
}

// hintAtNearMiss names an entry of PlainHTTP that does not cover the host, and was likely meant to.
func (s *search) hintAtNearMiss(failure *keychain.Error, e route.Endpoint) {
	if near := s.plainHTTP.nearMiss(e.Host); near != "" {
		failure.Hint, failure.HintKind = fmt.Sprintf("plain HTTP is allowed for %s, which does not cover %s; add that, with its port, or %s:*", near, e.Host, hostname(e.Host)), ""
	}
}

func joinHints(first, second string) string {
	if first == "" {
		return second
	}
	return first + "; " + second
}

// tryChain tries, at an endpoint, each credential that chain has for owner's
// repository. If none works, it reports whether others still might.
func (s *search) tryChain(ctx context.Context, chain *keychain.Chain, owner operation, e route.Endpoint, h *host, schedule retry.Schedule) (_ keychain.Trace, _ *keychain.Error, exhausted bool) {
	outage := new(retry.Outage)
	var failed []*client
	// The key leaves out the access, so a list begins with the login that a read has found.
	key := strings.Join([]string{s.workload, e.Host, owner.host(), owner.repo, owner.action, owner.from}, "\x00")
	earlier, opts := s.earlierTrace(key), seam.Search{Access: s.op.access, Moved: owner != s.op, OwnConnection: s.connectionFor(e) != nil}
	trace, failure := chain.Link(seam.Key{}).Search(ctx, owner.target(), opts, earlier.trace, func(credential keychain.Credential, lent bool) seam.Outcome {
		paused := slices.IndexFunc(failed, func(c *client) bool { return c.paused })
		same := slices.IndexFunc(failed, func(c *client) bool { return c.has(credential) })
		switch {
		case s.only != "" && credential.Source != s.only:
			return notSent(errOtherSource, errOtherSource.Message, rank.Unexplained)
		case paused >= 0 && credential.Anonymous():
			return notSent(s.outcome(failed[paused]).Err, "not sent during the pause", rank.None)
		case same >= 0:
			return s.secondChance(ctx, failed[same])
		}
		c := s.newClient(e, h, credential, schedule, outage)
		c.lent, c.isFirst = lent, failed == nil
		c.failure = s.attempt(ctx, c)
		failed = append(failed, c)
		return s.outcome(c)
	})
	if ctx.Err() == nil && s.only == "" {
		s.rememberTrace(key, trace, earlier)
	}
	// A missing tag is final for a login, but anonymous access may only have been shown less.
	isFinal := func(c *client) bool {
		return c.failure.Next != verdict.NextCredential && (c.failure.Reason != keychain.NotFound || !c.credential.Anonymous())
	}
	return trace, failure, failure != nil && ctx.Err() == nil && !slices.ContainsFunc(failed, isFinal)
}

// attempt makes the call's requests with one client, unless the host has asked for a pause.
func (s *search) attempt(ctx context.Context, c *client) *verdict.Failure {
	failure := c.awaitPause(ctx, s.patient)
	if failure != nil {
		c.paused = true
		return failure
	}
	failure = s.use(ctx, c)
	if failure != nil && failure.Fault != nil { // it may be from reading a body, where no secrets were known
		return c.Explainer().Explain(nil, failure)
	}
	return failure
}

var errOtherSource = verdict.Plain(verdict.NextCredential, keychain.Unauthorized, "not sent: another credential opened this upload").Err

func notSent(cause error, summary string, r rank.Rank) seam.Outcome {
	return seam.Outcome{Err: cause, Summary: summary, TenantSummary: summary, Next: seam.Inconclusive, Rank: r}
}

// outcome tells the chain how a client's attempt went.
func (s *search) outcome(c *client) seam.Outcome {
	if c.failure == nil {
		return seam.Outcome{Unsent: c.Unsent()}
	}
	f := c.failure.Copy()
	outcome := seam.Outcome{Err: f.Err, Summary: f.Summary, TenantSummary: f.Err.Tenant.Message, Rank: f.Rank(c.credential.Anonymous())}
	if f.Reason == keychain.NotFound && c.Unsent() && !c.credential.Anonymous() { // so it says nothing about the login
		outcome.Unsent, outcome.Rank = true, rank.None
	}
	switch {
	case f.Next != verdict.NextCredential:
	case f.Refused():
		outcome.Next, outcome.SecondChance = seam.Refused, c.CanSwitchTokenForm()
	case s.only == "":
		hidesManifest := f.Reason == keychain.NotFound && s.readsManifest
		outcome.Next, outcome.SecondChance = seam.Inconclusive, hidesManifest && c.CanSwitchTokenForm()
	}
	if f.Reason == keychain.RateLimited && c.credential.Anonymous() && c.isFirst {
		const advice = "registries allow more to those who log in"
		f.Err.Hint, f.Err.Tenant.Hint, f.Err.HintKind = advice, advice, hint.LogInForMore
	}

	switch tenant := &f.Err.Tenant; {
	case f.Status == 0 || tenant.Message != "": // it does not quote the server
	case c.speaksForTenant():
		tenant.Message, outcome.TenantSummary = f.Err.Message, f.Summary
	case c.lent:
		tenant.Message = fmt.Sprintf("the registry answered %d to the operator's credential", f.Status)
		tenant.Hint = "add a pull secret, or ask the operator, whose log has the cause"
	default:
		tenant.Message = fmt.Sprintf("the registry answered %d", f.Status)
	}
	return outcome
}

// secondChance tries a credential once more, with a token that is asked for in
// another form. Unless that gets further, the first failure stands.
func (s *search) secondChance(ctx context.Context, c *client) seam.Outcome {
	c.SwitchTokenForm()
	f := s.attempt(ctx, c)
	if f == nil || f.Reason == keychain.Blocked || (c.HasToken() && !f.Refused() && (f.Reason != c.failure.Reason || f.Next != c.failure.Next)) {
		c.failure = f
	}
	return s.outcome(c)
}

func (s *search) earlierTrace(key string) lastTrace {
	if last, ok := s.traces.Get(key); ok && s.only == "" && time.Now().Before(last.until) {
		return last
	}
	return lastTrace{}
}

// rememberTrace keeps a trace in which one source failed and another was accepted, so that a warm lookup is one request.
func (s *search) rememberTrace(key string, trace keychain.Trace, earlier lastTrace) {
	loginFailed := func(step keychain.Step) bool {
		return isLogin(step) && (step.Outcome == keychain.OutcomeRefused || step.Outcome == keychain.OutcomeFailed)
	}
	_, accepted := trace.Accepted()
	if !accepted || !slices.ContainsFunc(trace, loginFailed) {
		s.traces.Evict(key)
		return
	}
	last := lastTrace{slices.Clone(trace), cmp.Or(earlier.until, time.Now().Add(traceLife))}
	s.traces.Put(key, last, bounded.Charge{Owner: s.tenant, Bytes: len(key) + len(trace.String())})
}

func isLogin(step keychain.Step) bool { return step.Provider != "" && step.Source != "" }

// A configuredLogin is the provider of a login that Options.Hosts has for a host.
// It is the process's own identity, and is lent to workloads as any other is.
type configuredLogin struct {
	login  *authn.AuthConfig
	source string
}

func (configuredLogin) Name() string { return "hosts" }

func (configuredLogin) Match(keychain.Request) (keychain.Scope, bool) {
	return keychain.Scope{Shared: true}, true
}

func (l configuredLogin) Fetch(context.Context, keychain.Request) (keychain.Result, error) {
	return keychain.Result{Credentials: []keychain.Credential{{Config: l.login, Source: l.source}}}, nil
}

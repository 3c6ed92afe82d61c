package resolve

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/auth"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// traceLife is how long a source that failed is held back, before it is tried first again.
const traceLife = 5 * time.Minute

// A client sends requests to one endpoint with one credential, through the
// layers: auth, redirect, retry, connection.
type client struct {
	auth.Transport
	schedule   retry.Schedule
	host       *host
	pauses     *bounded.Map[pauseKey, pause]
	endpoint   route.Endpoint
	repository string // as the image's name has it
	credential keychain.Credential
	failure    *verdict.Failure // of its first attempt, once that has failed
	paused     bool             // that was not sent, because of another call's Retry-After
}

// A lastTrace is how an operation last went for a workload. It names sources and
// holds no credential: the chain alone says what a workload has now.
type lastTrace struct {
	trace keychain.Trace
	until time.Time
}

type traceKey struct {
	workload, host string
	op             operation // the one that the credentials are for
}

// tryCredentials tries the credentials for an endpoint's own name. Only if the
// operator has allowed it, those for the image's registry come next.
func (s *search) tryCredentials(ctx context.Context, e route.Endpoint, schedule retry.Schedule) (trace keychain.Trace, failure *keychain.Error) {
	if s.asked != nil {
		defer func() { s.asked(e, trace, failure) }()
	}
	chain := s.chain
	if e.Login != nil {
		chain = chain.With(configuredLogin{e.Login, e.LoginSource})
	}
	h := s.host(e, s.op.access)
	if h.invalid != nil {
		return nil, s.forCaller(h.invalid)
	}
	trace, failure, exhausted := s.tryChain(ctx, chain, s.op.at(e, h), e, h, schedule)
	if failure != nil && s.op.access == seam.Write {
		s.hintAtPushing(failure, e)
	}
	if failure == nil || !exhausted || !e.Mirror || !e.UseRegistryCredentials {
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
	link := linkTo(s.chain)
	withheld := hasIdentity(e.Settings) || slices.ContainsFunc(failure.Trace, func(s keychain.Step) bool { return s.Outcome == keychain.OutcomeNotAsked })
	if withheld && link.Lends(seam.Read) && !link.Lends(seam.Write) && failure.Provider == "" && !keychain.Transient(failure) {
		failure.Hint = joinHints(failure.Hint, "to lend the process's own identities for writes too, set keychain.Options.WorkloadsMayPush")
	}
}

func joinHints(first, second string) string {
	if first == "" {
		return second
	}
	return first + "; " + second
}

// tryChain tries, at an endpoint, each credential that chain has for owner's
// repository. It reports whether others might still work there.
func (s *search) tryChain(ctx context.Context, chain *keychain.Chain, owner operation, e route.Endpoint, h *host, schedule retry.Schedule) (_ keychain.Trace, _ *keychain.Error, exhausted bool) {
	layers := auth.Transport{
		Registry: &h.auth, Scopes: s.op.at(e, h).scopes(), List: s.op.access == seam.List,
		Namespace: e.Namespace, Workload: s.workload, Tenant: s.tenant, Sole: s.only != "",
	}
	outage := new(retry.Outage)
	var failed []*client
	key := traceKey{s.workload, e.Host, owner}
	key.op.access = seam.Read // a list begins with the login that a read has found
	earlier := s.earlierTrace(key)
	trace, failure := linkTo(chain).Search(ctx, owner.target(), s.op.access, earlier.trace, func(ctx context.Context, credential keychain.Credential) seam.Outcome {
		if s.only != "" && credential.Source != s.only {
			return notSent(errOtherSource, errOtherSource.Message)
		}
		if i := slices.IndexFunc(failed, func(c *client) bool { return c.paused }); i >= 0 && credential.Anonymous() {
			return notSent(s.forChain(failed[i], false).Err, "not sent during the pause")
		}
		if i := slices.IndexFunc(failed, func(c *client) bool { return c.has(credential) }); i >= 0 {
			return s.secondChance(ctx, failed[i])
		}
		c := &client{Transport: layers, schedule: schedule, host: h, pauses: &s.pauses, endpoint: e, repository: s.op.repo, credential: credential}
		c.Credential, c.Secrets = credential.Config, new(auth.Secrets)
		c.Next = s.lowerLayers(h, retry.Transport{Schedule: schedule, Listener: c, Outage: outage})
		if c.failure = s.attempt(ctx, c); c.failure == nil {
			return seam.Outcome{Unsent: c.Unsent()}
		}
		failed = append(failed, c)
		return s.forChain(c, len(failed) == 1)
	})
	if ctx.Err() == nil {
		s.rememberTrace(key, trace, earlier)
	}
	if failure == nil {
		return trace, nil, false
	}
	// A missing tag is final for a login, but anonymous access may only have been shown less.
	final := slices.ContainsFunc(failed, func(c *client) bool {
		return c.failure.Next != verdict.NextCredential && (c.failure.Reason != keychain.NotFound || !c.credential.Anonymous())
	})
	return trace, s.forCaller(failure), !final && ctx.Err() == nil
}

// attempt makes the call's requests with one client, unless the host has asked for a pause.
func (s *search) attempt(ctx context.Context, c *client) *verdict.Failure {
	if failure := s.awaitPause(ctx, c); failure != nil {
		c.paused = true
		return failure
	}
	return s.use(ctx, c)
}

// forCaller returns the call's own copy of an error, which may be shared.
func (s *search) forCaller(failure *keychain.Error) *keychain.Error {
	own := *failure
	own.Target = s.op.target().String()
	return &own
}

func (c *client) has(credential keychain.Credential) bool {
	return c.credential.Source == credential.Source && *c.credential.Config == *credential.Config
}

// speaksForTenant reports whether a tenant may read what the server says to c. It may not if
// the server is the operator's mirror, or is told who the operator is, since it may repeat that.
func (c *client) speaksForTenant() bool {
	return !c.credential.Shared && !c.host.identified && !c.endpoint.Mirror && c.endpoint.Repository == c.repository
}

var errOtherSource = verdict.Plain(verdict.NextCredential, keychain.Unauthorized, "not sent: another credential opened this upload").Err

func notSent(cause error, summary string) seam.Outcome {
	return seam.Outcome{Err: cause, Summary: summary, TenantSummary: summary, Next: seam.Inconclusive}
}

// forChain tells the chain what a client's failure means. first is set for the search's first attempt.
func (s *search) forChain(c *client, first bool) seam.Outcome {
	f := c.failure
	err := *f.Err
	outcome := seam.Outcome{Err: &err, Summary: f.Summary, TenantSummary: err.Tenant.Message, Unsent: f.Reason == keychain.NotFound && c.Unsent()}
	switch {
	case f.Next != verdict.NextCredential:
	case f.Refused():
		outcome.Next, outcome.SecondChance = seam.Refused, c.CanSwitchTokenForm()
	case s.only == "":
		hidesManifest := f.Reason == keychain.NotFound && s.readsManifest
		outcome.Next, outcome.SecondChance = seam.Inconclusive, hidesManifest && c.CanSwitchTokenForm()
	}
	if f.Reason == keychain.RateLimited && c.credential.Anonymous() && first {
		err.Hint = "registries allow more to those who log in"
		err.Tenant.Hint = err.Hint
	}

	switch {
	case f.Status == 0 || err.Tenant.Message != "": // it does not quote the server
	case c.speaksForTenant():
		err.Tenant.Message, outcome.TenantSummary = err.Message, f.Summary
	case c.credential.Shared:
		err.Tenant = keychain.TenantText{
			Message: fmt.Sprintf("the registry answered %d to the operator's credential", f.Status),
			Hint:    "add a pull secret, or ask the operator, whose log has the cause",
		}
	default:
		err.Tenant.Message = fmt.Sprintf("the registry answered %d", f.Status)
	}
	return outcome
}

// secondChance tries a credential once more, with a token that is asked for in
// another form. Unless that gets further, the first failure stands.
func (s *search) secondChance(ctx context.Context, c *client) seam.Outcome {
	c.SwitchTokenForm()
	switch f := s.attempt(ctx, c); {
	case f == nil:
		return seam.Outcome{Unsent: c.Unsent()}
	case f.Reason == keychain.Blocked, c.HasToken() && !f.Refused() && (f.Reason != c.failure.Reason || f.Next != c.failure.Next):
		c.failure = f
	}
	return s.forChain(c, false)
}

func (s *search) earlierTrace(key traceKey) lastTrace {
	if last, ok := s.traces.Get(key); ok && s.only == "" && time.Now().Before(last.until) {
		return last
	}
	return lastTrace{}
}

// rememberTrace keeps a trace in which one source failed and another was accepted, so that a warm lookup is one request.
func (s *search) rememberTrace(key traceKey, trace keychain.Trace, earlier lastTrace) {
	loginFailed := func(step keychain.Step) bool {
		return isLogin(step) && (step.Outcome == keychain.OutcomeRefused || step.Outcome == keychain.OutcomeFailed)
	}
	switch _, accepted := trace.Accepted(); {
	case s.only != "":
	case !accepted || !slices.ContainsFunc(trace, loginFailed):
		s.traces.Delete(key)
	case earlier.trace == nil:
		s.keepTrace(key, trace, time.Now().Add(traceLife))
	case !slices.EqualFunc(trace, earlier.trace, func(a, b keychain.Step) bool { return a.Source == b.Source && a.Outcome == b.Outcome }):
		s.keepTrace(key, trace, earlier.until)
	}
}

func (s *search) keepTrace(key traceKey, trace keychain.Trace, until time.Time) {
	size := len(key.host) + len(key.op.repo) + len(trace.String())
	s.traces.Put(key, lastTrace{slices.Clone(trace), until}, bounded.Charge{Owner: s.tenant, Bytes: size})
}

func isLogin(step keychain.Step) bool { return step.Provider != "" && step.Source != "" }

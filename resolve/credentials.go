package resolve

import (
	"context"
	"slices"
	"time"

	"github.com/ctxchain/ctxchain/internal/attempt"
	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/errs"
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
	lower      *lowerLayers
	host       *host
	pauses     *bounded.Map[pauseKey, pause]
	endpoint   route.Endpoint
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
	h := s.host(e)
	if h.invalid != nil {
		return nil, s.forCaller(h.invalid, nil)
	}
	trace, failure, exhausted := s.tryChain(ctx, chain, s.op.at(e, h), e, h, schedule)
	if failure == nil || !exhausted || !e.Mirror || !e.UseRegistryCredentials {
		return trace, failure
	}
	second, secondFailure, _ := s.tryChain(ctx, s.chain, s.op, e, h, schedule)
	if secondFailure == nil || secondFailure.Provider != "" || slices.ContainsFunc(second, isLogin) {
		return second, secondFailure
	}
	return trace, failure
}

// tryChain tries, at an endpoint, each credential that chain has for owner's
// repository. It reports whether others might still work there.
func (s *search) tryChain(ctx context.Context, chain *keychain.Chain, owner operation, e route.Endpoint, h *host, schedule retry.Schedule) (_ keychain.Trace, _ *keychain.Error, exhausted bool) {
	lower := s.lowerLayers(h, schedule)
	layers := auth.Transport{
		Next: lower, Registry: &h.auth, Scopes: s.op.at(e, h).scopes(),
		Namespace: e.Namespace, Workload: s.workload, Tenant: s.tenant, Sole: s.only != "",
	}
	var failed []*client
	key := traceKey{s.workload, e.Host, owner}
	earlier := s.earlierTrace(key)
	target := owner.target()
	if s.routes != nil { // run has asked about the image's own registry
		target = attempt.Allowed{Resource: target}
	}
	trace, err := chain.TryTraced(ctx, target, earlier.trace, func(ctx context.Context, credential keychain.Credential) error {
		if s.only != "" && credential.Source != s.only {
			return errOtherSource
		}
		if i := slices.IndexFunc(failed, func(c *client) bool { return c.paused }); i >= 0 && credential.Anonymous() {
			return &attempt.Failure{Err: failed[i].failure.Err, Summary: "not sent during the pause", Next: attempt.Inconclusive}
		}
		if i := slices.IndexFunc(failed, func(c *client) bool { return c.has(credential) }); i >= 0 {
			return s.secondChance(ctx, failed[i])
		}
		c := &client{Transport: layers, lower: lower, host: h, pauses: &s.pauses, endpoint: e, credential: credential}
		c.Credential = credential.Config
		if c.failure = s.attempt(ctx, c); c.failure == nil {
			return nil
		}
		failed = append(failed, c)
		return s.forChain(c, len(failed) == 1)
	})
	if ctx.Err() == nil {
		s.rememberTrace(key, trace, earlier)
	}
	if err == nil {
		return trace, nil, false
	}
	// A missing tag is final for a login, but anonymous access may only have been shown less.
	final := slices.ContainsFunc(failed, func(c *client) bool {
		return c.failure.Next != verdict.NextCredential && (c.failure.Reason != keychain.NotFound || !c.credential.Anonymous())
	})
	return trace, s.forCaller(err, trace), !final && ctx.Err() == nil
}

// attempt makes the call's requests with one client, unless the host has asked for a pause.
func (s *search) attempt(ctx context.Context, c *client) *verdict.Failure {
	if failure := s.awaitPause(ctx, c); failure != nil {
		c.paused = true
		return failure
	}
	c.lower.retry.Listener = c
	return s.use(ctx, c)
}

// forCaller returns the call's own copy of an error, which may be shared.
func (s *search) forCaller(err error, trace keychain.Trace) *keychain.Error {
	failure := keychain.Error{Reason: keychain.RegistryUnavailable, Err: err}
	if e, ok := errs.AsType[*keychain.Error](err); ok {
		failure = *e
	}
	failure.Target, failure.Trace = s.op.target().String(), trace
	return &failure
}

func (c *client) has(credential keychain.Credential) bool {
	return c.credential.Source == credential.Source && *c.credential.Config == *credential.Config
}

var errOtherSource = func() error {
	e := &keychain.Error{Reason: keychain.Unauthorized, Message: "not sent: another credential opened this upload"}
	return &attempt.Failure{Err: e, Summary: e.Message, Next: attempt.Inconclusive}
}()

// forChain tells the chain what a client's failure means. first is set for the search's first attempt.
func (s *search) forChain(c *client, first bool) *attempt.Failure {
	f := c.failure
	result := &attempt.Failure{Err: f.Err, Summary: f.Summary}
	switch {
	case f.Next != verdict.NextCredential:
	case f.Refused():
		result.Next, result.SecondChance = attempt.Refused, c.CanSwitchTokenForm()
	case s.only == "":
		hidesManifest := f.Reason == keychain.NotFound && s.readsManifest
		result.Next, result.SecondChance = attempt.Inconclusive, hidesManifest && c.CanSwitchTokenForm()
	}
	if f.Reason == keychain.RateLimited && c.credential.Anonymous() && first {
		hinted := *f.Err
		hinted.Hint, result.Err = "registries allow more to those who log in", &hinted
	}
	return result
}

// secondChance tries a credential once more, with a token that is asked for in
// another form. Unless that gets further, the first failure stands.
func (s *search) secondChance(ctx context.Context, c *client) error {
	c.SwitchTokenForm()
	switch f := s.attempt(ctx, c); {
	case f == nil:
		return nil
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

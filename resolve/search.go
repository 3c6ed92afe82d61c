package resolve

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/ctxchain/ctxchain/internal/attempt"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/auth"
	"github.com/ctxchain/ctxchain/resolve/internal/redirect"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// traceLife is how long a source that failed is held back, before it is tried first again.
const traceLife = 5 * time.Minute

// A search looks for a host and a credential with which one operation works. It
// is the one way to a registry, for Digest and Transport alike. It belongs to one
// goroutine, so it has no lock.
type search struct {
	*Resolver
	op       operation
	schedule retry.Schedule
	// use makes the call's requests with one client. It returns nil for success.
	use func(context.Context, *client) *verdict.Failure
	// readsManifest is set where a 404 that may hide the repository is worth a second token.
	readsManifest bool
	// only, if set, is the one source that may be used.
	only string
}

// A client sends requests to one host with one credential, through the layers:
// auth, redirect, retry, connection.
type client struct {
	auth.Transport
	credential keychain.Credential
	failure    *verdict.Failure // of its first attempt, while it waits for a second
}

// A lastTrace is how an operation last went for a workload. It names sources and
// holds no credential: the chain alone says what a workload has now.
type lastTrace struct {
	trace keychain.Trace
	until time.Time
}

type traceKey struct {
	workload string
	op       operation
}

// run asks one host after another.
func (s *search) run(ctx context.Context) (trace keychain.Trace, failure *keychain.Error) {
	for _, h := range []*host{s.host(s.op.host())} {
		if trace, failure = s.tryCredentials(ctx, h); failure == nil {
			break
		}
	}
	return trace, failure
}

// tryCredentials tries one credential after another at one host.
func (s *search) tryCredentials(ctx context.Context, h *host) (keychain.Trace, *keychain.Error) {
	next, scopes := h.layersBelowAuth(s.schedule), s.op.scopes()
	var failed []*client
	earlier := s.earlierTrace()
	trace, err := s.chain.TryTraced(ctx, s.op.target(), earlier.trace, func(ctx context.Context, credential keychain.Credential) error {
		if s.only != "" && credential.Source != s.only {
			return errOtherSource
		}
		if i := slices.IndexFunc(failed, func(c *client) bool { return c.has(credential) }); i >= 0 {
			return s.secondChance(ctx, failed[i])
		}
		c := &client{credential: credential, Transport: auth.Transport{
			Next: next, Registry: &h.auth, Credential: credential.Config, Scopes: scopes, Workload: s.workload, Sole: s.only != "",
		}}
		if c.failure = s.use(ctx, c); c.failure == nil {
			return nil
		}
		failed = append(failed, c)
		return s.forChain(c, len(failed) == 1)
	})
	if ctx.Err() == nil {
		s.rememberTrace(trace, earlier)
	}
	if err == nil {
		return trace, nil
	}
	failure := keychain.Error{Reason: keychain.RegistryUnavailable, Err: err}
	if e, ok := errors.AsType[*keychain.Error](err); ok {
		failure = *e
	}
	failure.Target, failure.Trace = s.op.target().String(), trace
	return trace, &failure
}

// layersBelowAuth returns the layers that all of one call's clients share.
func (h *host) layersBelowAuth(schedule retry.Schedule) http.RoundTripper {
	return &redirect.Transport{Guards: &h.guards, Next: &retry.Transport{Schedule: schedule, Next: &h.connection}}
}

func (c *client) has(credential keychain.Credential) bool {
	return c.credential.Source == credential.Source && *c.credential.Config == *credential.Config
}

var errOtherSource = func() error {
	e := &keychain.Error{Reason: keychain.Unauthorized, Message: "not sent: another credential opened this upload"}
	return &attempt.Failure{Err: e, Summary: e.Message, Next: attempt.Inconclusive}
}()

// forChain tells the chain what a client's failure means.
func (s *search) forChain(c *client, first bool) *attempt.Failure {
	f := c.failure
	result := &attempt.Failure{Err: f.Err, Summary: f.Summary}
	switch {
	case f.Next != verdict.NextCredential:
	case f.Refused():
		result.Next, result.SecondChance = attempt.Refused, c.CanSwitchTokenForm()
	case s.only == "":
		result.Next, result.SecondChance = attempt.Inconclusive, c.CanSwitchTokenForm() && f.Reason == keychain.NotFound && s.readsManifest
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
	switch f := s.use(ctx, c); {
	case f == nil:
		return nil
	case f.Reason == keychain.Blocked, c.HasToken() && !f.Refused() && c.failure.Reason != f.Reason:
		c.failure = f
	}
	return s.forChain(c, false)
}

func (s *search) earlierTrace() lastTrace {
	if last, ok := s.traces.Get(traceKey{s.workload, s.op}); ok && s.only == "" && time.Now().Before(last.until) {
		return last
	}
	return lastTrace{}
}

// rememberTrace keeps a trace in which one source failed and another was accepted, so that a warm lookup is one request.
func (s *search) rememberTrace(trace keychain.Trace, earlier lastTrace) {
	key := traceKey{s.workload, s.op}
	_, accepted := trace.Accepted()
	switch {
	case s.only != "":
	case !accepted || !slices.ContainsFunc(trace, loginFailed):
		s.traces.Delete(key)
	case earlier.trace == nil:
		s.traces.Put(key, lastTrace{slices.Clone(trace), time.Now().Add(traceLife)})
	case !slices.EqualFunc(trace, earlier.trace, func(a, b keychain.Step) bool { return a.Source == b.Source && a.Outcome == b.Outcome }):
		s.traces.Put(key, lastTrace{slices.Clone(trace), earlier.until})
	}
}

func loginFailed(step keychain.Step) bool {
	return step.Provider != "" && step.Source != "" && (step.Outcome == keychain.OutcomeRefused || step.Outcome == keychain.OutcomeFailed)
}

package resolve

import (
	"context"
	"slices"
	"time"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// maxMirrorTime is the most time that a mirror gets to respond while another host waits its turn.
const maxMirrorTime = 10 * time.Second

// A search looks for a host and a credential with which one operation works. It is the one
// way to a registry, for Digest, Check and Transport alike. It belongs to one goroutine, so it has no lock.
type search struct {
	*Resolver
	op      operation
	purpose route.Purpose
	// use makes the call's requests with one client. It returns nil for success.
	use func(context.Context, *client) *verdict.Failure
	// readsManifest is set where a 404 that may hide the repository is worth a second token.
	readsManifest bool
	// shares is set if its requests for a manifest are the same for every caller. A
	// response then serves it unless that is to one of the resolver's first sentBefore.
	shares     bool
	sentBefore uint64
	// only, if set, is the one source that may be used.
	only string
	// patient is set if the caller would rather wait out any pause than fail.
	patient bool
	// also, if it is set, is asked first if the purpose would leave it out.
	also *route.Endpoint
	// turns tell what became of each turn of a host.
	turns []HostResult
}

// run asks one host after another, and at each tries one credential after another. It returns
// the trace of the host that has served, or that explains the most. ctx must have a deadline.
//
// The last endpoint is the registry, or stands in its place. The order of the hosts is:
//
//  1. the mirrors that have not hung lately, with few retries and a share of the time each;
//  2. the last endpoint, whose lasting answer ends the search unless a mirror that has cut a blob off is left;
//  3. the mirrors that have hung;
//  4. those of step 1 whose failure may have passed.
func (s *search) run(ctx context.Context) (keychain.Trace, *keychain.Error) {
	endpoints, failure := s.endpoints(s.op, s.purpose)
	if failure != nil {
		return nil, failure
	}
	if s.also != nil && !slices.Contains(endpoints, *s.also) {
		endpoints = slices.Insert(endpoints, 0, *s.also)
	}
	last := endpoints[len(endpoints)-1]
	if len(endpoints) == 1 && !last.Mirror {
		return s.tryHost(ctx, last, retry.Patient)
	}

	queue, failures := s.passOverHung(endpoints, verdict.TimeLeft(ctx))
	for i := 0; i < len(queue); i++ {
		e, beforeLast := queue[i], slices.Contains(queue[i+1:], last)
		schedule, share := retry.Patient, verdict.TimeLeft(ctx)
		if beforeLast {
			schedule = retry.Brief
		}
		switch {
		case e != last && i+1 < len(queue):
			share = min(maxMirrorTime, share/time.Duration(len(queue)-i))
		case e == last && i+1 < len(endpoints): // it may hang too, behind a firewall, while a mirror is back
			share /= 2
		}
		began, turn := time.Now(), startTimeout(ctx, share)
		trace, failure := s.tryHost(turn, e, schedule)
		turn.stop() // a blob that has begun to arrive may take longer
		s.noteHealth(e, failure, time.Since(began))
		if failure == nil {
			return trace, nil
		}
		failures.add(e, failure)
		mayBeAtMirror := slices.ContainsFunc(failures, func(f hostFailure) bool { return f.err == errCutOff })
		if verdict.TimeLeft(ctx) <= 0 || ctx.Err() != nil || failure.Reason == keychain.Canceled || (e == last && hasAnswered(e, failure) && !mayBeAtMirror) {
			break
		}
		if beforeLast && keychain.Transient(failure) && failure.RetryAfter == 0 && failure.Reason != keychain.DNSFailure {
			queue = append(queue, e)
		}
	}
	failure = failures.mostTelling()
	failure.Target = s.op.target().String()
	return failure.Trace, failure
}

// tryHost gives a host one turn.
func (s *search) tryHost(ctx context.Context, e route.Endpoint, schedule retry.Schedule) (keychain.Trace, *keychain.Error) {
	trace, failure := s.tryCredentials(ctx, e, schedule)
	turn := HostResult{Host: e.Host, Mirror: e.Mirror, Trace: trace}
	if failure != nil {
		failure.Target, failure.Host = s.op.target().String(), e.Host
		turn.Reason, turn.Message = failure.Reason, failure.Message
	}
	s.turns = append(s.turns, turn)
	return trace, failure
}

// admit returns why the workload may not use the operation's own registry, or nil.
func (r *Resolver) admit(op operation) *keychain.Error {
	return r.chain.Link(seam.Key{}).Admit(op.target())
}

// endpoints returns the places to ask for an operation, in order, or why the workload may ask none.
func (r *Resolver) endpoints(op operation, purpose route.Purpose) ([]route.Endpoint, *keychain.Error) {
	if failure := r.admit(op); failure != nil {
		return nil, failure
	}
	return r.route(op, purpose)
}

// route is endpoints for a host that needs no admission.
func (r *Resolver) route(op operation, purpose route.Purpose) ([]route.Endpoint, *keychain.Error) {
	if r.invalid != nil {
		return nil, ptr.To(*r.invalid)
	}
	endpoints, err := r.routes.Endpoints(regname.Host(op.host()), op.repo, purpose)
	if err != nil {
		failure := &keychain.Error{Reason: keychain.InvalidConfig, Target: op.target().String(), Message: err.Error()}
		if _, blocked := errs.AsType[route.BlockedError](err); blocked {
			failure.Reason, failure.Tenant.Message = keychain.Blocked, "the operator's host settings block this request"
		}
		return nil, failure
	}
	if len(endpoints) == 0 {
		return []route.Endpoint{{Host: op.host(), Root: route.DefaultRoot, Repository: op.repo, Settings: route.Defaults}}, nil
	}
	return endpoints, nil
}

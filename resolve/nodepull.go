package resolve

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/auth"
	"github.com/ctxchain/ctxchain/resolve/internal/content"
	"github.com/ctxchain/ctxchain/resolve/internal/retry"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// A nodePull is what a runtime does for one of the kubelet's requests. It takes the place of the
// search in a check: each host gets one turn with one login, and the first that sends a part decides.
type nodePull struct {
	*checker
	of    *nodePulls
	login keychain.Credential // with no Source, the kubelet has given none

	resolving, fetching []*nodeHost // the hosts for the image's name, and for what that leads to
	failure             *keychain.Error

	metMu sync.Mutex   // layers are read at once
	met   []metFailure // at every host, whether or not another then served
}

// A nodeHost is one host of a pull, with the login that it gets.
type nodeHost struct {
	route.Endpoint
	login    keychain.Credential
	withheld bool // the node would send it an identity that we do not
	session  auth.Session
}

// A metFailure is a failure at one host.
type metFailure struct {
	*verdict.Failure
	host     string
	withheld bool
}

// pull makes one pull.
func (p *nodePulls) pull(ctx context.Context, login keychain.Credential) *nodePull {
	pull := &nodePull{of: p, login: login}
	pull.checker = &checker{Resolver: p.Resolver, ref: p.ref, report: Report{Image: p.ref.image}, find: pull.find}
	pull.failure = pull.run(ctx)
	return pull
}

func (p *nodePull) run(ctx context.Context) *keychain.Error {
	purpose := route.ResolveTag
	if p.ref.image.Pinned {
		purpose = route.PullDigest
	}
	var failure *keychain.Error
	if p.resolving, failure = p.hostsFor(purpose); failure != nil {
		return failure
	}
	if p.fetching, failure = p.hostsFor(route.PullBlob); failure != nil {
		return failure
	}
	get := getWithoutStatedDigest
	if p.of.rules.ResolvesByHEAD {
		get = p.headManifest
	}
	top, failure := p.topManifest(ctx, get)
	if failure == nil && top.Body == nil {
		top, failure = p.fetchResolved(ctx, top)
	}
	if failure != nil {
		return failure
	}
	return p.checkContent(ctx, top, p.of.image)
}

// hostsFor returns the hosts for a purpose. One that resolves the name too keeps its session.
func (p *nodePull) hostsFor(purpose route.Purpose) (hosts []*nodeHost, _ *keychain.Error) {
	endpoints, failure := p.route(p.ref.op, purpose)
	for _, e := range endpoints {
		i := slices.IndexFunc(p.resolving, func(h *nodeHost) bool { return h.Host == e.Host && h.Root == e.Root && h.Repository == e.Repository })
		if i >= 0 {
			hosts = append(hosts, p.resolving[i])
		} else {
			hosts = append(hosts, p.newNodeHost(e))
		}
	}
	return hosts, failure
}

func (p *nodePull) newNodeHost(e route.Endpoint) *nodeHost {
	rules, lends := p.of.rules, p.lends(e, seam.Read)
	e.Settings = p.routes.OnNode(e, rules.PlainAtLoopback && !e.Mirror && node.IsLocalhost(p.of.host))
	h := &nodeHost{Endpoint: e, login: p.login, withheld: (p.of.view.Withheld && !e.Mirror) || (e.HasIdentity() && !lends)}
	h.session.Rules = rules
	switch {
	case p.login.Source == "" && e.Login != nil && lends:
		h.login = keychain.Credential{Config: e.Login, Source: e.LoginSource}
	case p.login.Anonymous(), e.Mirror && !rules.MirrorsGetLogin && !e.UseRegistryCredentials:
		h.login = keychain.Credential{Config: &authn.AuthConfig{}, Source: "anonymous"}
	case p.login.Config.Auth == "" && p.login.Config.IdentityToken == "" && (p.login.Config.Username == "" || p.login.Config.Password == ""):
		h.login.Config = &authn.AuthConfig{} // a runtime sends no half of a login
	}
	return h
}

// find asks one host after another for a part.
func (p *nodePull) find(ctx context.Context, part Part, _ string, use func(context.Context, *client) *verdict.Failure) ([]HostResult, *keychain.Error) {
	hosts := p.fetching
	switch {
	case part == PartManifest && p.report.Image.Host == "":
		hosts = p.resolving
	case part == PartEntry && p.of.rules.StaysWithHost:
		hosts = hosts[:1]
	}
	var turns []HostResult
	var failures hostFailures
	for i, h := range hosts {
		served, f := p.ask(ctx, h, i == len(hosts)-1, use)
		turn := HostResult{Host: h.Host, Mirror: h.Mirror, Trace: keychain.Trace{stepOf(h.login, f)}}
		if f == nil {
			p.settle(part, hosts[i:])
			return append(turns, turn), nil
		}
		failure := ptr.To(*f.Err)
		failure.Host, failure.Trace = h.Host, turn.Trace
		turn.Reason, turn.Message = failure.Reason, failure.Message
		turns = append(turns, turn)
		if served { // a runtime finds out only afterwards that it was the wrong thing
			failures = nil
		}
		failures.add(h.Endpoint, failure)
		if served || ctx.Err() != nil {
			break
		}
	}
	if len(failures) == 1 && !failures[0].endpoint.Mirror {
		return turns, failures[0].err
	}
	return turns, failures.mostTelling()
}

// settle chooses the hosts for the rest of the pull, once the first of rest has given a part.
func (p *nodePull) settle(part Part, rest []*nodeHost) {
	switch {
	case part != PartManifest || !p.of.rules.StaysWithHost:
	case p.of.rules.SeeksBlobs:
		p.fetching = rest
	default:
		p.fetching = rest[:1]
	}
}

// ask gives a host its turn. It reports whether the host has sent something as the part, be that right or wrong.
func (p *nodePull) ask(ctx context.Context, h *nodeHost, isLast bool, use func(context.Context, *client) *verdict.Failure) (served bool, f *verdict.Failure) {
	schedule := retry.Patient
	if !isLast {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, min(maxMirrorTime, verdict.TimeLeft(ctx)/2))
		defer cancel()
		schedule = retry.Brief
	}
	state := p.host(h.Endpoint, seam.Read)
	if state.invalid != nil {
		f = verdict.New(verdict.NextHost, state.invalid)
	} else {
		s := search{Resolver: p.Resolver, op: p.ref.op, use: use}
		c := s.newClient(h.Endpoint, state, h.login, schedule, new(retry.Outage))
		c.Session, c.Secrets, c.lent = &h.session, &h.session.Secrets, h.login.Config == h.Login
		f = s.attempt(ctx, c)
		if f != nil && p.report.Image.Host == "" {
			f = h.session.Explain(f)
		}
		served = c.served && (f == nil || f.Fault == nil)
	}
	if f != nil {
		p.metMu.Lock()
		defer p.metMu.Unlock()
		p.met = append(p.met, metFailure{f, h.Host, h.withheld})
	}
	return served, f
}

// getWithoutStatedDigest resolves the image's name as CRI-O does.
func getWithoutStatedDigest(ctx context.Context, c *client, img Image) (content.Manifest, *verdict.Failure) {
	return content.GetManifest(func(resource, query string, header http.Header) (*http.Response, *verdict.Failure) {
		resp, f := c.getter(ctx)(resource, query, header)
		if f == nil {
			resp.Header.Del(content.DigestHeader)
		}
		return resp, f
	}, img.Tag, img.Digest)
}

// headManifest resolves the image's name as containerd does. Unless the HEAD cannot give the digest, the result has no Body.
func (p *nodePull) headManifest(ctx context.Context, c *client, img Image) (content.Manifest, *verdict.Failure) {
	req := c.newRequest(ctx, http.MethodHead, "/manifests/"+cmp.Or(img.Digest, img.Tag), "", p.headHeader)
	resp, err := c.RoundTrip(req) //nolint:bodyclose // Discard closes it
	if err != nil {
		return content.Manifest{}, c.Explainer().Explain(nil, err)
	}
	verdict.Discard(resp)
	m, status := content.Stated(resp), resp.StatusCode
	m.Digest = cmp.Or(img.Digest, m.Digest)
	switch {
	case status < http.StatusMultipleChoices && m.Digest != "" && m.Size >= 0:
		return m, nil
	case status < http.StatusMultipleChoices, status == http.StatusMethodNotAllowed:
		return getManifest(ctx, c, img)
	case !needsGET(req, resp):
		return m, c.Explainer().Explain(resp, nil)
	}
	// The runtime has given up here, but only a body can tell the reason.
	_, f := getManifest(ctx, c, img)
	if c.served {
		c.served = false
		f = c.Explainer().Explain(resp, nil).WithReason(keychain.Blocked).WithHint("have the registry, or the proxy in front of it, answer a HEAD as it does a GET")
		f.Err.Message += ", to the HEAD by which containerd asks, though a GET works"
	}
	return m, f
}

// fetchResolved reads the manifest that a HEAD has described, from the first host that has it.
func (p *nodePull) fetchResolved(ctx context.Context, stated content.Manifest) (m content.Manifest, _ *keychain.Error) {
	failure := p.read(ctx, PartManifest, stated.Digest, func(ctx context.Context, c *client) (f *verdict.Failure) {
		m, f = content.GetManifest(c.getter(ctx), "", stated.Digest)
		if f != nil && f.Reason == keychain.NotFound {
			f = f.WithHint("have the registry, or the proxy in front of it, serve a manifest by the digest that it states")
			f.Err.Message += ", when it was asked for " + stated.Digest + ", which a HEAD had given"
		} else if f == nil && int64(len(m.Body)) != stated.Size {
			f = verdict.InvalidImage(fmt.Sprintf("the manifest has %d bytes, but the answer to a HEAD says %d", len(m.Body), stated.Size))
		}
		return f
	})
	if failure == nil { // to a reader of the report, the two requests are one read
		p.report.Reads, p.report.Image.MediaType = p.report.Reads[:1], m.MediaType
	}
	m.ContentType = stated.ContentType
	return m, failure
}

func stepOf(login keychain.Credential, f *verdict.Failure) keychain.Step {
	step := keychain.Step{Provider: "kubelet", Source: login.Source, Outcome: keychain.OutcomeAccepted}
	if login.Anonymous() {
		step.Provider, step.Source = "", "anonymous"
	}
	switch {
	case f == nil, f.Reason == keychain.NotFound && f.Next != verdict.NextCredential, f.Reason == keychain.InvalidImage:
	case f.Refused():
		step.Outcome, step.Message = keychain.OutcomeRefused, f.Summary
	default:
		step.Outcome, step.Reason, step.Message = keychain.OutcomeFailed, f.Reason, f.Summary
	}
	return step
}

// step returns what became of a pull that has failed, as a step of another's trace.
func (p *nodePull) step() keychain.Step {
	if len(p.failure.Trace) > 0 && p.progress() <= refusedAtFirst {
		return p.failure.Trace[0]
	}
	return stepOf(p.login, verdict.New(verdict.NextCredential, p.failure))
}

func (p *nodePull) firstRead() *Read {
	if len(p.report.Reads) == 0 {
		return nil
	}
	return &p.report.Reads[0]
}

// How far a pull has got. The furthest explains the most.
const (
	loginRefused = iota
	refusedAtFirst
	letIn
	manifestRead
	pulled
)

func (p *nodePull) progress() int {
	switch {
	case p.failure == nil:
		return pulled
	case p.report.Image.Host != "":
		return manifestRead
	case p.failure.Reason == keychain.Unauthorized:
		return loginRefused
	case p.report.Source != "" && !p.login.Anonymous():
		return letIn
	}
	return refusedAtFirst
}

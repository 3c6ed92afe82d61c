package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/internal/rank"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/content"
	"github.com/ctxchain/ctxchain/resolve/internal/guard"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// NodeOptions describe one node, and what the kubelet asks of it.
type NodeOptions struct {
	// Runtime is as the node reports it, such as "containerd://2.2.0" or "cri-o://1.33.1". The version may be left
	// out. If it is empty, the runtime is the one whose files are in Options.Hosts, or else may be either.
	Runtime string
	// Platform is as in CheckOptions.
	Platform string
	// Logins are those that the kubelet has matched to the image, in its order. The chain's come after
	// them, as the node's own. Anonymous access is tried only if there is none of either.
	Logins []keychain.Credential
	// Volume means that the image is to be mounted, and not run.
	Volume bool
	// SameNetwork means that this process has the node's network and trusted CAs, so what it cannot reach, the node cannot.
	SameNetwork bool
	// Loopback means that this process's loopback address is the node's, and lets an image name a registry
	// there, which containerd reaches without TLS. Do not set it where tenants choose the images.
	Loopback bool
}

// A NodeReport is what CheckOnNode has learnt. Like a Report, it is for the operator.
type NodeReport struct {
	Report
	// Unknown is empty if the outcome is the node's. Otherwise it says what is
	// not known here, because of which the node's pull may end the other way.
	Unknown string `json:"unknown,omitempty"`
	// Ignored are the settings that seem meant for the image, and that the node's runtime passes over.
	Ignored []string `json:"ignored,omitempty"`
}

// CheckOnNode is Check by the rules of one node's container runtime, which are stricter than a lookup's. Of
// Options.Hosts it uses only what that runtime reads, and it makes a whole pull with each login. The hint
// of its error names what to change on the node. Package podcheck adds the kubelet's rules, for a pod.
//
// The error, or the lack of one, is the node's only if the report's Unknown is empty. A skipped image is such a case.
// Where the runtime may have one of several sets of rules, each is tried, and Docker Hub counts each as a pull.
func (r *Resolver) CheckOnNode(ctx context.Context, image string, opts NodeOptions) (NodeReport, error) {
	ctx, cancel := r.withTimeout(ctx)
	defer cancel()
	candidates, unknown := r.rulesFor(opts.Runtime)
	var first nodeOutcome
	for i, rules := range candidates {
		outcome := r.pullAs(ctx, rules, image, opts)
		switch {
		case i == 0:
			first = outcome
		case (outcome.failure == nil) == (first.failure == nil):
			unknown = cmp.Or(unknown, outcome.Unknown)
		case outcome.failure != nil:
			first, unknown = outcome, fmt.Sprintf("the node's runtime may be %s, with which the pull passes, or %s", candidates[0].Name, rules.Name)
		default:
			unknown = fmt.Sprintf("the node's runtime may be %s, with which the pull passes, or %s", rules.Name, candidates[0].Name)
		}
	}
	first.Unknown = cmp.Or(first.Unknown, unknown)
	if first.failure != nil {
		return first.NodeReport, first.failure
	}
	return first.NodeReport, nil
}

// rulesFor returns the rules that a runtime may have. For one that is not known it returns containerd's, and says so.
func (r *Resolver) rulesFor(runtime string) (_ []node.Rules, unknown string) {
	if runtime == "" {
		switch containerd, crio := r.hasFilesOf(node.Containerd), r.hasFilesOf(node.CRIO); {
		case containerd && !crio:
			runtime = string(node.Containerd)
		case crio && !containerd:
			runtime = string(node.CRIO)
		}
	}
	if rules := node.RulesOf(runtime); rules != nil {
		return rules, ""
	}
	return node.RulesOf(string(node.Containerd))[:1], fmt.Sprintf("the rules of the runtime %q are not known here, so those of containerd stood in", scrub.Name(runtime))
}

func (r *Resolver) hasFilesOf(family node.Family) bool {
	return r.routes.Files() != nil && r.routes.Files().Has(family)
}

// A nodeOutcome is what became of a pull by one set of rules.
type nodeOutcome struct {
	NodeReport
	failure *keychain.Error
}

// pullAs finds the names that an image may have for a runtime, and pulls the first.
func (r *Resolver) pullAs(ctx context.Context, rules node.Rules, image string, opts NodeOptions) nodeOutcome {
	ref, failure := parseReference(image)
	if failure != nil {
		return nodeOutcome{NodeReport{Report: Report{Image: ref.image}}, failure}
	}
	names, unknown := []string{image}, ""
	if rules.ShortNames && ref.short != "" {
		names, unknown = r.fullNames(rules, ref, opts)
	}
	if names == nil {
		failure = &keychain.Error{
			Reason: keychain.InvalidReference, Hint: "write the full name, with its registry, such as " + route.Written(ref.op.host()) + "/" + ref.op.repo,
			Message: "CRI-O refuses a short name that has neither an alias nor a list of registries to search",
		}
		return nodeOutcome{NodeReport{Report: Report{Image: ref.image}}, ref.blame(failure.ShowToTenant())}
	}
	var outcome nodeOutcome
	for _, name := range names {
		if outcome = r.pullNamed(ctx, rules, name, opts); outcome.failure == nil {
			break
		}
		unknown = cmp.Or(outcome.Unknown, unknown)
	}
	if outcome.failure == nil && len(names) > 1 {
		unknown = "the short name has several registries to search, which CRI-O refuses if its short_name_mode is enforcing, as it is from 1.34 on; write the full name"
	}
	outcome.Image.Input, outcome.Unknown = image, cmp.Or(outcome.Unknown, unknown)
	return outcome
}

// fullNames returns the images that CRI-O takes a short name for.
func (r *Resolver) fullNames(rules node.Rules, ref reference, opts NodeOptions) (names []string, unknown string) {
	if !r.hasFilesOf(node.CRIO) {
		if opts.Runtime != "" {
			unknown = "CRI-O looks for a short name where the node's registries.conf says, and that file was not given"
		}
		return []string{ref.image.Input}, unknown
	}
	for _, name := range r.routes.View(rules, "", "").ShortNames.Candidates(ref.short) {
		names = append(names, name+strings.TrimPrefix(ref.image.Input, ref.short))
	}
	return names, ""
}

// pullNamed makes a pull with one login after another, as the kubelet has it made.
func (r *Resolver) pullNamed(ctx context.Context, rules node.Rules, image string, opts NodeOptions) nodeOutcome {
	ref, failure := parseReference(image)
	platform, badPlatform := content.ParsePlatform(opts.Platform)
	ref.image.Skipped = failure == nil && r.skip(ref.op.host())
	outcome := nodeOutcome{NodeReport: NodeReport{Report: Report{Image: ref.image}}}
	switch outcome.failure = cmp.Or(failure, badPlatform, r.admit(ref.op)); {
	case outcome.failure != nil:
		outcome.Unknown = "the image was not looked for"
		return outcome
	case ref.image.Skipped:
		outcome.Unknown = "the image's registry is on the skip list, so it was not asked"
		return outcome
	case guard.IsLoopback(ref.op.host()) && !opts.Loopback:
		outcome.failure = ref.blame(verdict.Guarded(verdict.Plain(verdict.Fail, keychain.Blocked, "a registry at this process's loopback address is not asked").Err).Err)
		outcome.Unknown = "the image's registry is at the node's own loopback address, which cannot be reached from here"
		return outcome
	}

	host := route.Written(ref.op.host())
	if written, _, _ := strings.Cut(image, "/"); ref.short == "" && written != regname.Hub {
		host = written
	}
	view := r.viewOf(rules, host, ref.op.repo)
	onNode := *r
	onNode.routes = view.table
	p := nodePulls{Resolver: &onNode, ref: ref, rules: rules, opts: opts, view: view.View, hasFiles: r.hasFilesOf(rules.Family), host: host}
	p.image = content.Options{Node: platform, Rules: rules, Volume: opts.Volume, MayPullLocally: !view.HasConfig}
	p.image.Rules.TransferService = rules.TransferService && !view.PullsLocally
	whole := p
	whole.Resolver = r
	p.tryLogins(ctx)
	outcome = p.outcome()
	if outcome.failure != nil && view.Ignored != nil { // they are the cause only if the pull gets further with them
		whole.tryLogins(ctx)
		p.blameIgnored(&outcome, whole.best().progress() > p.best().progress())
	}
	return outcome
}

type viewKey struct {
	of               *route.Table
	rules            node.Rules
	host, repository string
}

type nodeView struct {
	route.View
	table *route.Table
}

// viewOf returns what a runtime makes of the files. It is kept, since a host's state belongs to its settings.
func (r *Resolver) viewOf(rules node.Rules, host, repository string) nodeView {
	const usualSize = 64 << 10 // it shares the rules themselves with the whole table
	return r.views.Ensure(viewKey{r.routes, rules, host, repository}, bounded.Charge{Owner: r.tenant, Bytes: usualSize}, func() nodeView {
		view := r.routes.View(rules, host, repository)
		return nodeView{view, route.New(view.Spec)}
	})
}

// nodePulls are the pulls of one image by one runtime, one for each login. They belong to one goroutine, so they have no lock.
type nodePulls struct {
	*Resolver // with the runtime's view of the files
	ref       reference
	host      string // the registry, as the runtime spells it
	rules     node.Rules
	opts      NodeOptions
	image     content.Options
	view      route.View
	hasFiles  bool // the runtime's own files were given

	made    []*nodePull
	unasked string // why the node may have a login that was not tried
}

func (p *nodePulls) tryLogins(ctx context.Context) {
	works := func(login keychain.Credential) bool {
		pull := p.pull(ctx, login)
		p.made = append(p.made, pull)
		return pull.failure == nil
	}
	if slices.ContainsFunc(p.opts.Logins, works) {
		return
	}
	next := seam.Outcome{Err: errOtherSource, Next: seam.Inconclusive, Rank: rank.None}
	written := p.ref.op
	written.registry, _ = name.NewRegistry(p.host) // plugins match the name as text; it has been parsed in lower case
	trace, _ := p.chain.Link(seam.Key{}).Search(ctx, written.target(), seam.Search{OwnConnection: p.connection != nil}, nil, func(login keychain.Credential, _ bool) seam.Outcome {
		if !login.Anonymous() && works(login) {
			return seam.Outcome{}
		}
		return next
	})
	for _, step := range trace {
		if step.Provider != "" && step.Source == "" && step.Outcome != keychain.OutcomeEmpty {
			p.unasked = "the node may get a login that was not to be had here (" + step.String() + ")"
		}
	}
	if p.made == nil {
		works(keychain.Credential{Config: &authn.AuthConfig{}})
	}
}

// best returns the pull that has worked, or got furthest.
func (p *nodePulls) best() *nodePull {
	return slices.MaxFunc(p.made, func(a, b *nodePull) int { return cmp.Compare(a.progress(), b.progress()) })
}

// outcome returns that of the best pull, with what became of the other logins.
func (p *nodePulls) outcome() nodeOutcome {
	best := p.best()
	outcome := nodeOutcome{NodeReport{Report: best.report, Unknown: cmp.Or(p.view.Unknown, best.unknown, p.doubtAboutLoopback(best))}, nil}
	for _, ignored := range p.view.Ignored {
		outcome.Ignored = append(outcome.Ignored, ignored.Cause)
	}
	var others keychain.Trace
	for _, pull := range p.made {
		if pull != best {
			others = append(others, pull.step())
		}
	}
	if hosts := cmp.Or(best.firstRead(), new(Read)).Hosts; hosts != nil {
		hosts[len(hosts)-1].Trace = slices.Concat(others, hosts[len(hosts)-1].Trace)
	}
	if best.failure == nil {
		return outcome
	}

	outcome.failure = p.ref.blame(ptr.To(*best.failure))
	outcome.failure.Trace = slices.Concat(others, best.failure.Trace)
	p.adviseForNode(outcome.failure)
	for _, pull := range p.made {
		for _, f := range pull.met {
			outcome.Unknown = cmp.Or(outcome.Unknown, p.doubtAbout(f))
		}
	}
	if errors.Is(best.failure, ErrGuarded) {
		outcome.Unknown = guarded
	}
	if p.view.Missing != "" && !p.opts.SameNetwork && best.progress() < manifestRead {
		outcome.Unknown = cmp.Or(outcome.Unknown, "containerd's config_path is "+p.view.Missing+", which does not exist on this machine")
	}
	if best.progress() <= refusedAtFirst {
		outcome.Unknown = cmp.Or(outcome.Unknown, p.unasked)
	}
	return outcome
}

const guarded = "one of this program's own guards or limits has stopped it, and a node has none of those"

// doubtAboutLoopback is for a mirror at a loopback address, where this machine and the node may each have their own.
// One that has failed does not count if the pull has passed without it.
func (p *nodePulls) doubtAboutLoopback(pull *nodePull) string {
	if p.opts.SameNetwork || p.opts.Loopback {
		return ""
	}
	for _, read := range pull.report.Reads {
		for _, h := range read.Hosts {
			if guard.IsLoopback(h.Host) && (h.Reason == "" || pull.failure != nil) {
				return h.Host + " was asked on this machine, and the node has a loopback address of its own"
			}
		}
	}
	return ""
}

// mayGoByAddress recognises a gateway's web page, and a 403 that is not about the method.
func mayGoByAddress(f *verdict.Failure) bool {
	response, answered := errs.AsType[*transport.Error](f.Err)
	return f.Status == 0 || (answered && response.StatusCode == http.StatusForbidden && response.Request.Method != http.MethodHead)
}

// doubtAbout returns why the node may not meet a failure that we have met, or "".
func (p *nodePulls) doubtAbout(met metFailure) string {
	fault := verdict.FaultOf(met.Failure)
	isOwnSetting := fault.Kind.IsTLS() || met.Reason == keychain.TLSFailure
	wantsIdentity := met.Refused() || met.Reason == keychain.Blocked || fault.Kind == netfault.ClientCertificate
	switch {
	case errors.Is(met.Err, ErrGuarded), met.Reason == keychain.Blocked && met.Status == http.StatusUnauthorized: // no credential follows a redirect
		return guarded
	case met.Reason == keychain.Canceled, errors.Is(met.Err, context.DeadlineExceeded):
		return "the time ran out at " + met.host + ", and a node waits longer"
	case met.Reason == keychain.InvalidConfig:
		return "the settings for " + met.host + " cannot be applied here"
	case wantsIdentity && met.withheld:
		return "the node's files have a login, header or client certificate that was not sent to " + met.host
	case isOwnSetting && !p.hasFiles:
		return "the node's own settings for " + met.host + " were not given, and may allow this"
	case p.opts.SameNetwork:
		return ""
	case fault.Kind == netfault.Untrusted, fault.Kind == netfault.IssuerMissing, fault.Kind == netfault.ClientCertificate && p.rules.Family == node.CRIO:
		return "the node may have certificates for " + met.host + " that this machine lacks"
	case isOwnSetting:
		return ""
	case met.Reason == keychain.Blocked && met.Fault == nil && mayGoByAddress(met.Failure):
		return met.host + " turns this machine away, and may let the node's address in"
	case met.Fault != nil:
		return met.host + " cannot be reached from here, and the node's network may differ"
	case met.Reason == keychain.RateLimited:
		return met.host + " limits this machine, and may not limit the node"
	}
	return ""
}

package podcheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/kubename"
	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/ptr"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster/clientgo"
	"github.com/ctxchain/ctxchain/resolve"
)

// A use is one image of one pod, with one pull policy. It belongs to one goroutine, so it has no lock.
type use struct {
	*run
	pod        *corev1.Pod
	exists     bool
	image      string
	policy     corev1.PullPolicy
	volume     bool
	containers []string // that run it, or the volumes that it is

	// judge finds out the rest.
	name    reference.Named // with its registry, and its tag or digest
	place   placement
	keyring keyring
	failed  target // where the pull of the verdict has failed
	verdict Verdict
}

// usesOf lists a pod's images.
func (r *run) usesOf(pod *corev1.Pod, exists bool) (uses []*use) {
	add := func(name, image string, policy corev1.PullPolicy, volume bool) {
		if policy != corev1.PullAlways && policy != corev1.PullIfNotPresent && policy != corev1.PullNever {
			policy = defaultPolicy(image)
		}
		i := slices.IndexFunc(uses, func(u *use) bool { return u.image == image && u.policy == policy && u.volume == volume })
		if i < 0 {
			i, uses = len(uses), append(uses, &use{run: r, pod: pod, exists: exists, image: image, policy: policy, volume: volume})
		}
		uses[i].containers = append(uses[i].containers, name)
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		add(c.Name, c.Image, c.ImagePullPolicy, false)
	}
	for _, c := range pod.Spec.EphemeralContainers {
		add(c.Name, c.Image, c.ImagePullPolicy, false)
	}
	for _, v := range pod.Spec.Volumes {
		if v.Image != nil {
			add(v.Name, v.Image.Reference, v.Image.PullPolicy, true)
		}
	}
	return uses
}

// defaultPolicy follows https://kubernetes.io/docs/concepts/containers/images/#imagepullpolicy-defaulting.
func defaultPolicy(image string) corev1.PullPolicy {
	name, _ := reference.ParseNormalizedNamed(image) // judge reports any error
	tagged, hasTag := name.(reference.Tagged)
	if _, pinned := name.(reference.Digested); (hasTag && tagged.Tag() == "latest") || (!hasTag && !pinned) {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

// judge goes the kubelet's way: the name, the pull policy, the logins, the pull. Then it
// compares the outcome with the kubelet's own.
func (u *use) judge(ctx context.Context) Verdict {
	v := &u.verdict
	*v = Verdict{Pod: u.pod, Report: resolve.Report{Image: resolve.Image{Input: scrub.Name(u.image)}}}
	if !kubename.Valid(u.pod.Namespace) || !kubename.Valid(u.accountName()) {
		u.fail(keychain.InvalidConfig, "the pod's namespace or ServiceAccount is missing, or is not a Kubernetes name", "correct it; in a webhook, give the pod the request's namespace")
		v.Outcome, v.Unknown = Unknown, "the pod's secrets cannot be found"
		return *v
	}
	var err error
	if u.name, err = reference.ParseDockerRef(u.image); err != nil {
		u.fail(keychain.InvalidReference, "the kubelet cannot parse the image's name, and calls that InvalidImageName",
			"write it as [registry/]repository[:tag][@digest], in lower case, with a letter or a digit at each end of a path segment and at the start of a tag")
		u.compare(ctx, "")
		return *v
	}
	u.place = u.placePod(ctx)
	found, whyUnsure := u.presence()
	switch {
	case found == present && u.policy != corev1.PullAlways:
		v.OnNode = true
	case u.policy == corev1.PullNever:
		u.fail(keychain.NotFound, fmt.Sprintf("%q has imagePullPolicy Never, and the node does not list its image", scrub.Name(u.containers[0])),
			"load the image onto the node, or set imagePullPolicy to IfNotPresent")
	default:
		u.pull(ctx)
	}
	if v.Error == nil || u.policy == corev1.PullAlways {
		whyUnsure = ""
	}
	u.compare(ctx, whyUnsure)
	return *v
}

func (u *use) fail(reason keychain.Reason, cause, fix string) {
	u.verdict.Error = &keychain.Error{Reason: reason, Target: scrub.Name(u.image), Message: cause, Hint: fix}
	u.verdict.Cause, u.verdict.Fix = cause, fix
}

func (u *use) note(format string, args ...any) {
	u.verdict.Notes = append(u.verdict.Notes, fmt.Sprintf(format, args...))
}

// pull reads the pod's logins, and makes the pull for each kind of node that the pod may be on.
func (u *use) pull(ctx context.Context) {
	v := &u.verdict
	if u.keyring = u.readKeyring(ctx); u.adviseOnKeyring() {
		return
	}
	var works []target
	for _, t := range u.place.targets {
		report, err := u.pullWith(ctx, t, u.keyring.matched)
		v.Unknown = cmp.Or(v.Unknown, report.Unknown)
		if err == nil {
			works = append(works, t)
		}
		if v.Error == nil && (err != nil || v.Reads == nil) {
			u.adopt(t, report, err)
		}
	}
	u.noteAssumptions()
	if v.Error == nil {
		return
	}
	u.advise(ctx)
	switch {
	case works != nil:
		v.Unknown = fmt.Sprintf("%s; the pull passes for %s, and fails for %s", u.place.why, works[0], u.failed)
		if works[0].platform != u.failed.platform && u.pod.Spec.NodeName == "" {
			_, architecture, _ := strings.Cut(works[0].platform, "/")
			v.Fix = fmt.Sprintf("build it for %s too, or give the pod the nodeSelector %s: %s", scrub.Name(u.failed.platform), corev1.LabelArchStable, scrub.Name(architecture))
		}
	case u.place.guessed && v.Platforms != nil && v.Platform == "":
		v.Unknown = u.place.why + ", and may be of a platform that the image has"
	case u.mayHaveIdentity():
		v.Unknown = cmp.Or(v.Unknown, "a node mostly pulls from this registry with its own cloud identity, which is not known here")
	}
}

// adopt makes a pull that of the verdict.
func (u *use) adopt(t target, report resolve.NodeReport, err error) {
	v := &u.verdict
	v.Report, v.Notes, u.failed = report.Report, nil, t
	if failure, ok := errs.AsType[*keychain.Error](err); ok {
		v.Error = ptr.To(*failure) // other pods may share it
	}
	for _, ignored := range report.Ignored {
		u.note("On the node, %s.", ignored)
	}
}

// A pullKey holds all that a pull depends on, within one run.
type pullKey struct {
	target
	workload, image, logins string
	volume                  bool
}

func (u *use) workload() keychain.Workload {
	return clientgo.Workload(u.pod.Namespace, &corev1.PodSpec{ServiceAccountName: u.accountName()})
}

func (u *use) pullWith(ctx context.Context, t target, logins []node.Login) (resolve.NodeReport, error) {
	opts := resolve.NodeOptions{Runtime: t.runtime, Platform: t.platform, Volume: u.volume, SameNetwork: u.opts.SameNetwork, Loopback: u.opts.Loopback}
	key := pullKey{target: t, workload: u.workload().Key(), image: u.image, volume: u.volume}
	for _, login := range logins {
		opts.Logins = append(opts.Logins, keychain.Credential{Config: login.Config, Source: login.Source})
		key.logins += fmt.Sprintf("%q %q ", login.Source, login.Key)
	}
	return u.pulls.get(key, func() (resolve.NodeReport, error) {
		return u.resolver.For(u.workload()).CheckOnNode(ctx, u.image, opts)
	})
}

// mayHaveIdentity reports whether a cloud's registry has turned us away, and the node's own logins were not given.
func (u *use) mayHaveIdentity() bool {
	host := regname.Host(cmp.Or(u.verdict.Error.Host, reference.Domain(u.name)))
	_, isECR := cloudhost.ECR(host)
	_, isACR := cloudhost.ACR(host)
	return u.isTurnedAway() && len(u.opts.NodeLogins) == 0 && (isECR || isACR || cloudhost.Google(host))
}

// isTurnedAway reports whether another login might have got the manifest.
func (u *use) isTurnedAway() bool {
	v := &u.verdict
	if len(v.Reads) != 1 || v.Reads[0].OK {
		return false
	}
	refused := slices.ContainsFunc(v.Reads[0].Hosts, func(h resolve.HostResult) bool { return h.Reason == keychain.Unauthorized })
	mayBeHidden := v.Error.Reason == keychain.NotFound && v.NearTags == nil && (v.Source == "" || v.Source == "anonymous")
	return refused || mayBeHidden
}

func (u *use) noteAssumptions() {
	if len(u.opts.NodeLogins) == 0 && u.opts.NodeDockerConfig == nil {
		u.note("The node's own identity is not known here. Its credential plugins and its config.json serve every pod.")
	}
	if !u.opts.SameNetwork {
		u.note("The node's network is not known here. It may differ from this machine's in DNS, firewalls, proxies and trusted CAs.")
	}
	if u.opts.Resolver.Hosts.Files() == nil {
		u.note("None of the node's files was read, so it was taken to have no mirrors.")
	}
	if slices.ContainsFunc(u.place.targets, func(t target) bool { return strings.HasPrefix(t.runtime, string(node.CRIO)) }) {
		u.note("CRI-O may also refuse an image by its signature policy, and may have logins of its own for mirrors. Neither was read.")
	}
	isK3s := slices.ContainsFunc(u.place.targets, func(t target) bool { return strings.Contains(t.runtime, "-k3s") })
	if reads := u.verdict.Reads; isK3s && len(reads) > 0 && reads[0].OK && len(reads[0].Hosts) > 1 && !reads[0].Hosts[len(reads[0].Hosts)-1].Mirror {
		u.verdict.Unknown = cmp.Or(u.verdict.Unknown, "no mirror has the image, and k3s or RKE2 asks the registry itself only without --disable-default-registry-endpoint")
	}
}

// compare sets the outcome, with the kubelet's own beside it. mayBeOnNode says why a failed pull may not matter.
func (u *use) compare(ctx context.Context, mayBeOnNode string) {
	v := &u.verdict
	v.Kubelet = u.kubeletError(ctx)
	wasAsked := v.Error != nil && len(v.Reads) > 0 && !errors.Is(v.Error, resolve.ErrGuarded) && v.Error.Reason != keychain.Canceled
	switch {
	case v.Kubelet != "" && v.Error == nil:
		v.Unknown = "the kubelet disagrees: its pull has failed, and nothing failed here; " + cmp.Or(v.Unknown, "either the cause was mended since, or it lies in what is not known here")
	case v.Kubelet != "" && v.Unknown != "" && wasAsked: // the node has failed too, though perhaps for another cause
		v.Cause += "; the node's cause may be another, since " + v.Unknown
		v.Fix, v.Unknown = "go by the kubelet's error. If that says the same: "+v.Fix, ""
	case v.Error != nil && u.hasRun():
		v.Unknown = "the kubelet disagrees: it has pulled this image for the pod; " + cmp.Or(v.Unknown, "either the cause is newer than that, or the node has a login or a mirror that is not known here")
	default:
		v.Unknown = cmp.Or(v.Unknown, mayBeOnNode)
	}
	switch {
	case v.Unknown != "":
		v.Outcome = Unknown
	case v.Error != nil:
		v.Outcome = Fails
	default:
		v.Outcome = Works
	}
	if v.Error != nil {
		v.Error.Hint = v.Fix
	}
}

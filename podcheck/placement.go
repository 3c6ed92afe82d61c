package podcheck

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/scrub"
)

// A target is a kind of node, as far as a pull can tell one from another. Its runtime may be empty.
type target struct{ runtime, platform string }

func (t target) String() string {
	return scrub.Name(strings.TrimSuffix(t.platform+" with "+t.runtime, " with "))
}

// A placement is where a pod is, or may come to be.
type placement struct {
	nodes   []*corev1.Node // nil if they are not known
	targets []target       // never empty
	why     string         // why the node is not known, if it is not
	guessed bool           // nothing names the platform, so the usual ones stand in
}

var usualArchitectures = []string{"amd64", "arm64"}

// placePod finds the pod's node, or those that it could be scheduled on.
func (u *use) placePod(ctx context.Context) (p placement) {
	spec := &u.pod.Spec
	nodes, err := u.readNodes(ctx, spec.NodeName)
	switch {
	case spec.NodeName != "" && err != nil:
		p.why = "the pod's node cannot be read"
	case spec.NodeName != "":
		p.nodes, p.why = nodes, "the pod's node names no platform"
	case err != nil:
		p.why = "the pod has no node yet, and the cluster's nodes cannot be listed"
	default:
		p.why = "the pod has no node yet"
		for _, n := range nodes {
			if mayRunOn(u.pod, n) {
				p.nodes = append(p.nodes, n)
			}
		}
	}
	for _, n := range p.nodes {
		u.addTargets(&p, n)
	}
	if p.nodes == nil {
		u.addTargets(&p, new(corev1.Node))
	}
	return p
}

// addTargets adds what a node is. For what it does not report, the pod's own demands stand in.
func (u *use) addTargets(p *placement, n *corev1.Node) {
	info, spec := n.Status.NodeInfo, &u.pod.Spec
	os := cmp.Or(info.OperatingSystem, n.Labels[corev1.LabelOSStable], spec.NodeSelector[corev1.LabelOSStable], string(cmp.Or(spec.OS, new(corev1.PodOS)).Name), "linux")
	build := cmp.Or(n.Labels[corev1.LabelWindowsBuild], spec.NodeSelector[corev1.LabelWindowsBuild])
	architectures := strings.Fields(cmp.Or(info.Architecture, n.Labels[corev1.LabelArchStable], spec.NodeSelector[corev1.LabelArchStable]))
	if len(architectures) == 0 {
		architectures = requiredArchitectures(spec)
	}
	if len(architectures) == 0 {
		architectures, p.guessed = usualArchitectures, u.opts.Platform == ""
	}
	for _, architecture := range architectures {
		t := target{cmp.Or(u.opts.Runtime, info.ContainerRuntimeVersion), cmp.Or(u.opts.Platform, strings.TrimSuffix(os+"/"+architecture+":"+build, ":"))}
		same := func(other target) bool {
			return other.platform == t.platform && slices.Equal(node.RulesOf(other.runtime), node.RulesOf(t.runtime))
		}
		if !slices.ContainsFunc(p.targets, same) {
			p.targets = append(p.targets, t)
		}
	}
}

// requiredArchitectures returns those that a pod's affinity lists, unless one of its terms allows others too.
func requiredArchitectures(spec *corev1.PodSpec) (architectures []string) {
	affinity := cmp.Or(cmp.Or(spec.Affinity, new(corev1.Affinity)).NodeAffinity, new(corev1.NodeAffinity))
	for _, term := range cmp.Or(affinity.RequiredDuringSchedulingIgnoredDuringExecution, new(corev1.NodeSelector)).NodeSelectorTerms {
		i := slices.IndexFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool {
			return e.Key == corev1.LabelArchStable && e.Operator == corev1.NodeSelectorOpIn
		})
		if i < 0 {
			return nil
		}
		architectures = append(architectures, term.MatchExpressions[i].Values...)
	}
	const most = 8 // each costs a pull
	if architectures = slices.Compact(slices.Sorted(slices.Values(architectures))); len(architectures) > most {
		return nil
	}
	return architectures
}

// mayRunOn applies a pod's selector, affinity and tolerations. Taints that come and go with a node's condition do not count.
func mayRunOn(pod *corev1.Pod, n *corev1.Node) bool {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(n) // a malformed term matches no node
	return matches && !slices.ContainsFunc(n.Spec.Taints, func(taint corev1.Taint) bool {
		tolerated := slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return (t.Effect == "" || t.Effect == taint.Effect) && (t.Key == "" || t.Key == taint.Key) && (t.Operator == corev1.TolerationOpExists || t.Value == taint.Value)
		})
		return !tolerated && taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	})
}

// readNodes returns one node, or all if name is empty.
func (r *run) readNodes(ctx context.Context, name string) ([]*corev1.Node, error) {
	return r.nodes.get(name, func() (nodes []*corev1.Node, _ error) {
		if r.opts.Client == nil {
			return nil, errors.New("there is no cluster")
		}
		ctx, cancel := r.withTimeout(ctx)
		defer cancel()
		if name != "" {
			n, err := r.opts.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
			return []*corev1.Node{n}, err
		}
		list, err := r.opts.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for i := range list.Items {
			nodes = append(nodes, &list.Items[i])
		}
		return nodes, nil
	})
}

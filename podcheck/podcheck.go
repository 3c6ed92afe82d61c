// Package podcheck says whether a pod's images would be pulled, by the rules of the kubelet and of
// its node's container runtime. Those are stricter than a lookup's. The answer is yes, no, or
// that it cannot tell, with the cause and the fix. The program doctor is a shell over it.
//
// It reads pull secrets, ServiceAccounts, nodes and events, and changes nothing. A verdict names
// the node's files and logins, so it is for the operator, and not for a tenant.
//
// It is a diagnosis, and enforces nothing: whoever writes a pod can make its outcome Unknown.
package podcheck

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/cluster/clientgo"
	"github.com/ctxchain/ctxchain/resolve"
)

const (
	imagesAtOnce   = 16
	defaultTimeout = 30 * time.Second
)

// Options say what is known about the nodes, beyond what the API server tells.
type Options struct {
	// Client reads the cluster. With nil, there are no nodes and only the secrets of a Request.
	Client kubernetes.Interface
	// Resolver's Hosts are the node's files. Its PlainHTTP, and what its Transport trusts, count as the node's settings too.
	Resolver resolve.Options
	// NodeLogins are the node's own sources of logins, such as its plugins, loaded with kubeletplugin.Options.Exact.
	// Without any, a cloud registry's refusal decides nothing, since a node there mostly has an identity.
	NodeLogins []keychain.Provider
	// Chain configures the chain of NodeLogins. An image that its Allow refuses is not looked for, and is Unknown.
	Chain keychain.Options
	// NodeDockerConfig is the content of the node's own config.json, which serves every pod, whatever Chain says.
	NodeDockerConfig []byte
	// Runtime and Platform take the place of what the nodes report. They are as in [resolve.NodeOptions], like the two after them.
	Runtime, Platform     string
	SameNetwork, Loopback bool
	// Kubectl are more arguments for the kubectl commands in a fix, such as a context.
	Kubectl []string
}

// A Checker gives verdicts. It is safe for concurrent use, and keeps no verdict or secret between calls.
type Checker struct {
	opts     Options
	reader   cluster.Reader // nil without a client
	chain    *keychain.Chain
	resolver *resolve.Resolver
}

// New returns a Checker. It does no I/O.
func New(opts Options) *Checker {
	c := &Checker{opts: opts, chain: keychain.New(opts.Chain, opts.NodeLogins...)}
	c.resolver = resolve.New(c.chain, opts.Resolver)
	if opts.Client != nil {
		c.reader = clientgo.New(opts.Client)
	}
	return c
}

// Close ends any plugin that still runs, and releases idle connections.
func (c *Checker) Close() error { return c.chain.Close() }

// A Request lists the pods to judge. Each needs its Namespace.
type Request struct {
	// Pods exist. The kubelet uses only the secrets in their spec, and their status has its own errors.
	Pods []*corev1.Pod
	// Planned pods do not exist yet, as in an admission webhook. One that lists no pull secret gets its ServiceAccount's.
	Planned []*corev1.Pod
	// Secrets and ServiceAccounts are about to be applied, and take the place of the cluster's.
	Secrets         []*corev1.Secret
	ServiceAccounts []*corev1.ServiceAccount
	// Progress, unless it is nil, is called after each verdict, one call at a time.
	Progress func(done, total int)
}

// An Outcome is the answer for one image.
type Outcome string

// The outcomes.
const (
	Works   Outcome = "works"
	Fails   Outcome = "fails"
	Unknown Outcome = "unknown"
)

// A Verdict is about one image of one pod. It holds no secret.
type Verdict struct {
	Pod     *corev1.Pod `json:"-"`
	Outcome Outcome     `json:"verdict"`
	// Report is that of the pull, as far as one was made.
	resolve.Report
	// OnNode means that the image is on the node already, and that the pod's pull policy takes it from there.
	OnNode bool `json:"onNode,omitempty"`
	// Error is how the pull failed here. With the Outcome Unknown, the node's may not.
	Error *keychain.Error `json:"error,omitempty"`
	// Cause and Fix are set with Error. A fix names what to change on the node or in the
	// cluster. Any line of it after the first is a command for a POSIX shell.
	Cause string `json:"cause,omitempty"`
	Fix   string `json:"fix,omitempty"`
	// Unknown says what is not known, if that is the Outcome.
	Unknown string `json:"unknown,omitempty"`
	// Kubelet is the kubelet's own error for this image, if it has one.
	Kubelet string `json:"kubelet,omitempty"`
	// Notes say what was assumed or passed over.
	Notes []string `json:"notes,omitempty"`
}

// Check returns a verdict for each image of each pod, in order. An image that a pod uses with two pull policies has
// two. Pods that would make the same pull share it. If ctx has no deadline, each pull has that of Options.Resolver.
func (c *Checker) Check(ctx context.Context, req Request) []Verdict {
	r := &run{Checker: c, req: req}
	r.nodeLogins, _ = node.ParseLogins("the node's config.json", c.opts.NodeDockerConfig, false) // the kubelet goes on without a broken one
	var uses []*use
	for _, pod := range req.Pods {
		uses = append(uses, r.usesOf(pod, true)...)
	}
	for _, pod := range req.Planned {
		uses = append(uses, r.usesOf(pod, false)...)
	}
	verdicts := make([]Verdict, len(uses))
	var workers errgroup.Group
	workers.SetLimit(imagesAtOnce)
	var mu sync.Mutex
	done := 0
	for i, u := range uses {
		workers.Go(func() error {
			verdicts[i] = u.judge(ctx)
			mu.Lock()
			defer mu.Unlock()
			if done++; req.Progress != nil {
				req.Progress(done, len(uses))
			}
			return nil
		})
	}
	_ = workers.Wait() // the errors are in the verdicts
	return verdicts
}

// A run is one call of Check. It reads each object once, and makes each pull once.
type run struct {
	*Checker
	req        Request
	nodeLogins []node.Login // those of Options.NodeDockerConfig

	secrets  memo[objectKey, secret]
	accounts memo[objectKey, cluster.ServiceAccount]
	nodes    memo[string, []*corev1.Node] // by name, and all of them under ""
	pulls    memo[pullKey, resolve.NodeReport]
	lookups  memo[pullKey, resolve.Report]
}

type objectKey struct{ namespace, name string }

// A memo keeps the result of some work for each key.
type memo[K comparable, V any] struct {
	mu      sync.Mutex
	results map[K]func() (V, error)
}

func (m *memo[K, V]) get(key K, work func() (V, error)) (V, error) {
	m.mu.Lock()
	if m.results == nil {
		m.results = map[K]func() (V, error){}
	}
	result := m.results[key]
	if result == nil {
		result = sync.OnceValues(work)
		m.results[key] = result
	}
	m.mu.Unlock()
	return result()
}

// withTimeout returns the context for one request to the API server.
func (r *run) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, cmp.Or(max(r.opts.Resolver.Timeout, 0), defaultTimeout))
}

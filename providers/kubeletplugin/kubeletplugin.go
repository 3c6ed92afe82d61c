// Package kubeletplugin runs the node's own credential provider plugins, from the
// node's own CredentialProviderConfig.
//
// The formats are the kubelet's:
// https://kubernetes.io/docs/tasks/administer-cluster/kubelet-credential-provider/
//
// A plugin gives the node's identity, which is Shared. One with tokenAttributes
// is given a token of the workload's ServiceAccount, and its answers are that
// workload's alone; if it fails, the process's identities do not stand in. It runs
// with this process's environment, on which it may fall back. So unless it has
// requiredServiceAccountAnnotationKeys, it counts as the process's identity too.
//
// A plugin's output never reaches an error.
package kubeletplugin

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/child"
	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/internal/kube"
	"github.com/ctxchain/ctxchain/providers/internal/program"
)

// Options say where the plugins are.
type Options struct {
	// Config is the kubelet's --image-credential-provider-config: a YAML or JSON
	// file, or a directory of them.
	Config string
	// BinDir is the kubelet's --image-credential-provider-bin-dir.
	BinDir string
	// Cluster serves plugins that have tokenAttributes. It must be a
	// cluster.TokenRequester too.
	Cluster cluster.Reader
	// Exact matches patterns and keys as text, as the kubelet does, for a verdict on a
	// node. Otherwise letter case, port 443 and Docker Hub's several names do not count.
	Exact bool
}

// Load reads the configuration, and returns a provider for each plugin, in its
// order and with its name. It runs none of them. A bad configuration is an
// InvalidConfig error that names the file and the field.
func Load(opts Options) ([]keychain.Provider, error) {
	plugins, err := load(opts)
	if err != nil {
		return nil, &keychain.Error{Reason: keychain.InvalidConfig, Message: err.Error()}
	}
	providers := make([]keychain.Provider, len(plugins))
	for i, p := range plugins {
		p.exact = opts.Exact
		providers[i] = p
	}
	return providers, nil
}

// A plugin is the provider for one entry of the configuration.
type plugin struct {
	name            string
	command         *child.Command // a pointer, so that printing the provider cannot show its Env
	apiVersion      string
	patterns        []authfile.Pattern
	matchImages     []string // the patterns as they are written
	exact           bool
	defaultDuration time.Duration
	token           *tokenAttributes
	cluster         cluster.Reader

	// The chain keeps a result for each repository, but a response may say that it
	// covers a whole host, or all of them. Its key begins with that of its caller. Those
	// for workloads are kept apart, so that invalidating a namespace drops them.
	nodeResponses, workloadResponses keychain.SharedRead[*checkedResponse]
}

func (p *plugin) Name() string { return p.name }

func (p *plugin) Match(req keychain.Request) (keychain.Scope, bool) {
	repo := p.nameOf(req.Target)
	if !p.matches(repo) {
		return keychain.Scope{}, false
	}
	if p.takesToken(req.Workload) {
		return keychain.Scope{
			Key: repo, Need: keychain.Required, Health: "plugin for the workload", Concurrency: program.Concurrency,
			MayBeProcess: len(p.token.RequiredServiceAccountAnnotationKeys) == 0,
		}, true
	}
	return keychain.Scope{Key: repo, Shared: true, Health: "plugin", Concurrency: program.Concurrency}, p.token == nil || !*p.token.RequireServiceAccount
}

// nameOf returns the name of a repository as it is matched. The kubelet calls Docker Hub docker.io.
func (p *plugin) nameOf(target authn.Resource) string {
	repo := regname.Of(target)
	if !p.exact {
		return repo
	}
	_, path, _ := strings.Cut(repo, "/")
	return strings.TrimSuffix(strings.Replace(target.RegistryStr(), regname.Hub, "docker.io", 1)+"/"+path, "/")
}

func (p *plugin) matches(repo string) bool {
	if p.exact {
		return slices.ContainsFunc(p.matchImages, func(pattern string) bool { return node.Matches(pattern, repo) })
	}
	return slices.ContainsFunc(p.patterns, func(pattern authfile.Pattern) bool { return pattern.Matches(repo) })
}

// names reports whether the configuration has the host of repo as it is, and not by a glob.
func (p *plugin) names(repo string) bool {
	return slices.ContainsFunc(p.patterns, func(pattern authfile.Pattern) bool { return !pattern.IsGlob() && pattern.Matches(repo) })
}

func (p *plugin) takesToken(w keychain.Workload) bool {
	return p.token != nil && w.ServiceAccountName() != ""
}

func (p *plugin) Fetch(ctx context.Context, req keychain.Request) (keychain.Result, error) {
	who, responses := caller{source: "plugin " + p.name}, &p.nodeResponses
	if p.takesToken(req.Workload) {
		responses = &p.workloadResponses
		account, none, found, err := kube.Account(ctx, p.cluster, req.Workload)
		if !found {
			return none, err
		}
		if who, none.Notes = p.callerFor(req.Workload, account); none.Notes != nil {
			return none, nil
		}
	}

	repo := p.nameOf(req.Target)
	host, _, _ := strings.Cut(repo, "/")
	keys := map[string]string{registryKey: who.key + "host " + host, imageKey: who.key + "image " + repo, globalKey: who.key + "all"}
	// A host's images wait for one process, since its response may cover them all.
	reading, err := responses.Get(ctx, req, func(last *checkedResponse) (keychain.Reading[*checkedResponse], error) {
		got, err := p.run(ctx, who, repo)
		if failure, ok := errs.AsType[*keychain.Error](err); ok && failure.Reason == keychain.ProviderUnavailable && who.account == nil {
			// A plugin that turns down a host, such as one in a region that does not exist,
			// exits like one that is broken. Under a glob, tenants can make up hosts.
			served := last != nil && last.host == host
			failure.TargetCaused = !req.Workload.IsZero() && !served && !p.names(repo)
		}
		if err != nil { // it says nothing of another image
			return keychain.Reading[*checkedResponse]{Key: keys[imageKey]}, err
		}
		got.host = host
		return keychain.Reading[*checkedResponse]{Value: got, Until: got.until, Key: keys[got.keyType], Size: got.size}, nil
	}, keys[registryKey], keys[imageKey], keys[globalKey])
	if _, explained := errs.AsType[*keychain.Error](err); err != nil && !explained {
		err = p.failure(who.source, err)
	}
	if err != nil {
		return keychain.Result{}, err
	}
	return reading.Value.result(who, repo), nil
}

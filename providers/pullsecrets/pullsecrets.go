// Package pullsecrets gives a workload the credentials in its image pull secrets.
//
// It reads the secrets that the workload names, then those of its
// ServiceAccount, and needs only "get" on both. Both secret types work,
// kubernetes.io/dockerconfigjson and kubernetes.io/dockercfg. Whatever the kubelet
// would try for an image is returned, in the kubelet's order.
//
// A secret that is missing or of another type is a note. One that is broken, or that
// RBAC forbids, is a note too, and the lookup's error where no other matches. One that
// the API server failed to give is the error if no other credential works.
//
// Secrets are kept for five seconds. Before a lookup fails with a refusal they are
// read again, so a secret that has just been created or mended is used. A clientset
// is asked again at most once a second for each workload.
package pullsecrets

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/fair"
	"github.com/ctxchain/ctxchain/internal/kubename"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
)

const (
	maxAge   = 5 * time.Second
	maxNotes = 20
)

// Options configure the provider.
type Options struct {
	// Cluster is where secrets are read. With none, the provider matches nothing.
	Cluster cluster.Reader
	// BasicAuth also uses secrets of type kubernetes.io/basic-auth, for the registries
	// that their annotations tekton.dev/docker-* and kpack.io/docker name. Those
	// that have only a Git annotation are never used.
	BasicAuth bool
	// MountSecretsFirst puts a ServiceAccount's mounted secrets before the pull secrets, as builders
	// need: those may push, and these often may not. It holds for a Workload with UseMountSecrets.
	MountSecretsFirst bool
	// Grants lets a workload name a secret of another namespace, as "namespace/name".
	// With nil, no workload can.
	Grants Grants
}

// Grants say which secrets of other namespaces a workload may use.
type Grants interface {
	// AllowSecret is asked before each read. It is called concurrently, and must be quick.
	AllowSecret(w keychain.Workload, namespace, name string) bool
}

// GrantFunc makes Grants of a function.
type GrantFunc func(w keychain.Workload, namespace, name string) bool

// AllowSecret calls f.
func (f GrantFunc) AllowSecret(w keychain.Workload, namespace, name string) bool {
	return f(w, namespace, name)
}

// New returns the provider named "pullsecrets".
func New(opts Options) keychain.Provider { return newProvider(opts, nil) }

// NewOperator returns the provider named "operatorsecrets", which gives the operator's
// own secrets to the process and to every workload. Put it last in the chain, as a last resort.
// A name of the form "namespace/name" needs no grant. If all are of that form, namespace may be empty.
//
// They count as the process's own identity: keychain.Options.IsolateWorkloads keeps them
// from workloads, a tenant's condition does not name them, and Invalidate("") drops them.
func NewOperator(opts Options, namespace string, names ...string) keychain.Provider {
	opts.Grants = GrantFunc(func(keychain.Workload, string, string) bool { return true }) // it reads only the names that are given here
	if namespace == "" && len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return !strings.Contains(name, "/") }) {
		namespace, _, _ = strings.Cut(names[0], "/")
	}
	return newProvider(opts, &keychain.Workload{Namespace: namespace, PullSecrets: slices.Clone(names), SkipServiceAccount: true})
}

func newProvider(opts Options, operator *keychain.Workload) *provider {
	p := &provider{opts: opts, operator: operator}
	p.snapshots.AcrossWorkloads = operator != nil
	p.parsed.pacer = fair.New(fair.Unlimited, 1)
	return p
}

type provider struct {
	opts     Options
	operator *keychain.Workload // names the operator's secrets, if this is NewOperator's
	// snapshots lets the images of one pod share one reading of its secrets.
	snapshots keychain.SharedRead[*snapshot]
	parsed    parsedSecrets
}

func (p *provider) Name() string {
	if p.operator != nil {
		return "operatorsecrets"
	}
	return "pullsecrets"
}

func (p *provider) Match(req keychain.Request) (keychain.Scope, bool) {
	if p.opts.Cluster == nil || (p.operator == nil && req.Workload.Namespace == "") {
		return keychain.Scope{}, false
	}
	return keychain.Scope{Key: regname.Of(req.Target), Shared: p.operator != nil, Health: "secrets", Recheck: true}, true
}

func (p *provider) Fetch(ctx context.Context, req keychain.Request) (keychain.Result, error) {
	owner := cmp.Or(p.operator, &req.Workload)
	if p.operator != nil && !kubename.Valid(owner.Namespace) {
		return keychain.Result{}, &keychain.Error{Reason: keychain.InvalidConfig, Message: fmt.Sprintf("NewOperator was given %q, which is no namespace", scrub.Name(owner.Namespace))}
	}
	reading, err := p.snapshots.Get(ctx, req, func(*snapshot) (keychain.Reading[*snapshot], error) { return p.read(ctx, *owner), nil })
	if err != nil {
		return keychain.Result{}, err
	}
	return reading.Value.result(regname.Of(req.Target), max(time.Until(reading.Until), time.Millisecond))
}

// result returns what the secrets have for one repository.
func (s *snapshot) result(repo string, maxAge time.Duration) (keychain.Result, error) {
	result := keychain.Result{MaxAge: maxAge, Notes: slices.Clone(s.notes), Incomplete: s.unread}
	failure := s.failure
	matches := authfile.Kubelet(repo, s.files...)
	slices.SortStableFunc(matches, func(a, b authfile.Match) int { return cmp.Compare(s.groups[a.File], s.groups[b.File]) })
	for _, match := range matches {
		source := s.sources[match.File]
		if match.Err != nil {
			if failure == nil {
				failure = broken(source, match.Err)
				failure.ScopeSpecific = true
			}
			continue
		}
		source = match.Source(source)
		result.Credentials = append(result.Credentials, keychain.Credential{Config: match.Config, Source: source})
		if c := match.Config; c.Password != "" && c.IdentityToken+c.RegistryToken != "" { // the kubelet knows no tokens
			result.Credentials = append(result.Credentials, keychain.Credential{Config: &authn.AuthConfig{Username: c.Username, Password: c.Password}, Source: source + ", without its token"})
		}
	}
	if len(result.Credentials) > 0 {
		if s.unread == nil && s.failure != nil && !keychain.Transient(s.failure) {
			result.Incomplete = s.failure
		}
		return result, nil
	}
	if failure != nil {
		return keychain.Result{}, failure
	}
	for i, source := range s.sources {
		if len(result.Notes) < maxNotes {
			note := source + " has no key for this image"
			if key, ok := s.files[i].Near(repo); ok {
				note += fmt.Sprintf(", though it has %q", key)
			}
			result.Notes = append(result.Notes, note)
		}
	}
	return result, nil
}

// Package pullsecrets gives a workload the credentials in its image pull secrets.
//
// It reads the secrets that the workload names, then those of its
// ServiceAccount, and needs only "get" on both. Both secret types work,
// kubernetes.io/dockerconfigjson and kubernetes.io/dockercfg. Whatever the kubelet
// would try for an image is returned, in the kubelet's order.
//
// A secret that is missing, forbidden or of another type is a note. A broken one
// is a note too, and the failure only where nothing else matches. One that the API
// server failed to give is the lookup's error if no other credential works.
package pullsecrets

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/regname"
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
}

// New returns the provider named "pullsecrets".
func New(opts Options) keychain.Provider {
	return &provider{cluster: opts.Cluster, snapshots: keychain.SharedRead[*snapshot]{RereadEvery: time.Second}}
}

type provider struct {
	cluster cluster.Reader
	// snapshots lets the images of one pod share one reading of its secrets.
	snapshots keychain.SharedRead[*snapshot]
}

func (*provider) Name() string { return "pullsecrets" }

func (p *provider) Match(req keychain.Request) (keychain.Scope, bool) {
	if p.cluster == nil || req.Workload.Namespace == "" {
		return keychain.Scope{}, false
	}
	return keychain.Scope{Key: regname.Of(req.Target), Health: "secrets", Recheck: true}, true
}

func (p *provider) Fetch(ctx context.Context, req keychain.Request) (keychain.Result, error) {
	reading, err := p.snapshots.Get(ctx, req, func(old *snapshot) (keychain.Reading[*snapshot], error) {
		snap := read(ctx, p.cluster, req.Workload, old)
		return keychain.Reading[*snapshot]{Value: snap, Until: snap.until}, nil
	})
	if err != nil {
		return keychain.Result{}, err
	}
	return reading.Value.result(regname.Of(req.Target))
}

// result returns what the secrets have for one repository.
func (s *snapshot) result(repo string) (keychain.Result, error) {
	result := keychain.Result{MaxAge: max(time.Until(s.until), time.Millisecond), Notes: slices.Clone(s.notes)}
	failure := s.failure
	for _, match := range authfile.Kubelet(repo, s.files...) {
		source := s.secrets[match.File].source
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
		if result.Incomplete = s.unread; s.unread == nil && s.failure != nil && !keychain.Transient(s.failure) {
			result.Incomplete = s.failure
		}
		return result, nil
	}
	if failure != nil {
		return keychain.Result{}, failure
	}
	for i, secret := range s.secrets {
		if secret.usable && len(result.Notes) < maxNotes {
			note := secret.source + " has no key for this image"
			if key, ok := s.files[i].Near(repo); ok {
				note += fmt.Sprintf(", though it has %q", key)
			}
			result.Notes = append(result.Notes, note)
		}
	}
	return result, nil
}

func broken(source string, err error) *keychain.Error {
	return &keychain.Error{
		Reason:  keychain.InvalidConfig,
		Message: source + ": " + err.Error(),
		Hint:    "make the secret again with kubectl create secret docker-registry",
	}
}

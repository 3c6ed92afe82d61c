package pullsecrets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/kubename"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/internal/kube"
)

// The types of secret, and their keys: https://kubernetes.io/docs/concepts/configuration/secret/#secret-types.
const (
	configType, configKey = "kubernetes.io/dockerconfigjson", ".dockerconfigjson"
	legacyType, legacyKey = "kubernetes.io/dockercfg", ".dockercfg"
	basicType             = "kubernetes.io/basic-auth"
)

// An outcome is what became of reading one object.
type outcome struct {
	source  string
	group   int            // the logins of a lower one come first, whatever their keys
	file    *authfile.File // nil unless it is a secret that can be used
	note    string
	failure *keychain.Error // the object is broken, or the API server is
	unread  *keychain.Error // the API server did not give it
}

// secret reads one secret into o.
func (r *snapshotRead) secret(ctx context.Context, o *outcome, reference string, mounted bool) {
	if namespace, name, ok := r.locate(o, reference); ok && r.bytes.Load() <= textfile.MaxSize {
		if object, err := r.opts.Cluster.Secret(ctx, namespace, name); !o.failed(err, "secrets", namespace) {
			r.decode(ctx, o, object, mounted)
		}
	}
}

// locate returns the secret that a name means, if the workload may read it.
func (r *snapshotRead) locate(o *outcome, reference string) (namespace, name string, ok bool) {
	own := r.workload.Namespace
	namespace, name, qualified := strings.Cut(reference, "/")
	if !qualified || r.opts.Grants == nil {
		namespace, name = own, reference
	}
	o.source = "secret " + scrub.Name(namespace) + "/" + scrub.Name(name)
	switch {
	case !kubename.Valid(namespace) || !kubename.Valid(name):
		o.note = fmt.Sprintf("%q is not the name of a secret in namespace %s", scrub.Name(reference), own)
	case namespace != own && !r.opts.Grants.AllowSecret(r.workload, namespace, name):
		o.note = o.source + " is in another namespace, and the operator has not granted it to this workload"
	}
	return namespace, name, o.note == ""
}

func (r *snapshotRead) decode(ctx context.Context, o *outcome, object cluster.Secret, mounted bool) {
	key, parse := configKey, authfile.ParseAuths
	switch {
	case object.Type == configType:
	case object.Type == legacyType:
		key, parse = legacyKey, authfile.ParseLegacy
	case object.Type == basicType && r.opts.BasicAuth:
		r.decodeBasic(ctx, o, object, mounted)
		return
	case mounted && object.Data[configKey] == nil && object.Data[legacyKey] == nil:
		return // most mounted secrets are for something else
	default:
		want := configType
		if object.Data[legacyKey] != nil {
			want = legacyType
		}
		o.note = fmt.Sprintf("%s has type %s, and needs type %s", o.source, scrub.Name(cmp.Or(object.Type, "Opaque")), want)
		return
	}

	if len(object.Data[key]) == 0 {
		o.note = fmt.Sprintf("%s has no %s", o.source, key)
		return
	}
	r.parse(ctx, o, object.Type, object.Data[key], parse)
}

// parse sets o's file, unless that would pass the limit on the size of a workload's secrets.
func (r *snapshotRead) parse(ctx context.Context, o *outcome, secretType string, data []byte, parse parser) {
	var err error
	switch {
	case len(data) > textfile.MaxSize:
		err = textfile.ErrTooLarge
	case r.bytes.Add(int64(len(data))) <= textfile.MaxSize:
		o.file, err = r.parsed.get(ctx, r.workload.Namespace, secretType, data, parse)
	}
	switch {
	case err == nil:
	case errors.Is(err, ctx.Err()):
		o.failure = &keychain.Error{Reason: keychain.ProviderTimeout, Message: o.source + " waited too long while other secrets of its namespace were parsed", Err: err}
		o.unread = o.failure.ShowToTenant()
	default:
		o.failure = broken(o.source, err)
	}
}

// decodeBasic gives the login to each registry that an annotation names. See
// https://tekton.dev/docs/pipelines/auth/ and
// https://github.com/buildpacks-community/kpack/blob/main/docs/secrets.md.
func (r *snapshotRead) decodeBasic(ctx context.Context, o *outcome, object cluster.Secret, mounted bool) {
	login := authn.AuthConfig{Username: string(object.Data["username"]), Password: string(object.Data["password"])}
	logins := map[string]authn.AuthConfig{}
	for name, registry := range object.Annotations {
		if !strings.HasPrefix(name, "tekton.dev/docker-") && name != "kpack.io/docker" && name != "build.pivotal.io/docker" {
			continue
		}
		if registry = strings.TrimSpace(registry); strings.Contains(registry, "://") { // as in a Docker config, a URL covers its whole host
			registry = cmp.Or(authfile.Host(registry), registry)
		}
		logins[registry] = login
	}
	switch {
	case len(logins) == 0 && mounted: // it is for Git, or something else
	case len(logins) == 0:
		o.note = o.source + " has no annotation tekton.dev/docker-0 or kpack.io/docker that names its registry"
	case login == authn.AuthConfig{}:
		o.note = o.source + " has no username and no password"
	default:
		// These bytes are equal only for secrets that give the same logins.
		data := fmt.Appendf(nil, "%q %q %s", slices.Sorted(maps.Keys(logins)), login.Username, login.Password)
		r.parse(ctx, o, basicType, data, func([]byte) (*authfile.File, error) { return authfile.New(logins), nil })
	}
}

// failed records an API error, if there is one.
func (o *outcome) failed(err error, resource, namespace string) bool {
	switch {
	case errors.Is(err, cluster.ErrNotFound):
		o.note = o.source + " not found"
	case errors.Is(err, cluster.ErrForbidden):
		o.unread = &keychain.Error{Reason: keychain.InvalidConfig, Source: o.source, Message: o.source + " is forbidden: " + kube.Forbidden("get", resource, namespace), Err: err}
		o.note = o.unread.ShowToTenant().Message
	case err != nil:
		o.failure = kube.Failure("reading "+o.source, err)
		o.unread = o.failure
	}
	return err != nil
}

func broken(source string, err error) *keychain.Error {
	e := &keychain.Error{
		Reason:  keychain.InvalidConfig,
		Source:  source,
		Message: source + ": " + err.Error(),
		Hint:    "make the secret again with kubectl create secret docker-registry",
	}
	return e.ShowToTenant()
}

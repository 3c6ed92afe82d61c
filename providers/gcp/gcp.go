// Package gcp gets access tokens for gcr.io and Artifact Registry.
//
// The process's identity is the first of:
//
//  1. Options.Token;
//  2. the file in Options.CredentialsFile or $GOOGLE_APPLICATION_CREDENTIALS;
//  3. the default credentials file, from "gcloud auth application-default login";
//  4. the metadata server, at $GCE_METADATA_HOST if that is set;
//  5. the default credentials file in $CLOUDSDK_CONFIG;
//  6. gcloud's own login, if gcloud is on PATH.
//
// If that identity fails, the next is not tried, with one exception: the last two are
// asked when a default credentials file is broken or its login has lapsed.
//
// These registries have public images, so a lookup does not wait for a slow identity
// unless the registry wants a login.
package gcp

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/oauth2"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

const platformScope = "https://www.googleapis.com/auth/cloud-platform"

// Options configure the provider.
type Options struct {
	// Hosts are registries to serve besides Google's own. The token allows all that
	// the identity may do on Google Cloud, so list only hosts that you trust with it.
	Hosts []string
	// CredentialsFile is an application default credentials file of any type.
	// Such a file can name URLs and commands: never take one from a tenant.
	CredentialsFile string
	// Token replaces the search for an identity. It must return when ctx ends.
	// A token with a zero expiry is kept for 30s.
	Token func(ctx context.Context) (token string, expires time.Time, err error)
	// Transport is for token APIs. The default follows the proxy variables.
	Transport http.RoundTripper
	// MetadataTransport is for the metadata server. The default never uses a proxy.
	MetadataTransport http.RoundTripper
}

// New returns the provider named "gcp".
func New(opts Options) keychain.Provider {
	return &provider{opts: opts, hosts: cloud.Hosts(opts.Hosts), metadata: newMetadataServer(opts.MetadataTransport)}
}

type provider struct {
	opts     Options
	hosts    map[string]bool
	metadata *metadataServer
}

func (*provider) Name() string { return "gcp" }

func (p *provider) Match(req keychain.Request) (keychain.Scope, bool) {
	scope := keychain.Scope{Shared: true, Need: keychain.Optional, Health: cloud.Health}
	host := regname.Host(req.Target.RegistryStr())
	if cloudhost.Google(host) {
		return scope, true
	}
	scope.Key = "configured hosts" // these may be in another universe, so they have their own result
	return scope, p.hosts[host]
}

func (p *provider) Fetch(ctx context.Context, req keychain.Request) (keychain.Result, error) {
	host := regname.Host(req.Target.RegistryStr())
	if p.opts.Token != nil {
		return cloud.Result(p.fromFunction(ctx))
	}
	if path := cmp.Or(p.opts.CredentialsFile, os.Getenv("GOOGLE_APPLICATION_CREDENTIALS")); path != "" {
		return cloud.Result(p.fromFile(ctx, path, host))
	}

	// gcloud writes the default file under CLOUDSDK_CONFIG if that is set. Google's Go
	// libraries do not look there, so it must not take the place of an identity that they find.
	usual, moved := defaultFile(), defaultFileIn(os.Getenv("CLOUDSDK_CONFIG"))
	gcloud := func() (keychain.Result, error) {
		credential, err := fromGcloud(ctx)
		if err != nil {
			return keychain.Result{}, err
		}
		return cloud.Result(credential, nil)
	}
	fallback := gcloud
	if moved != "" && moved != usual {
		fallback = func() (keychain.Result, error) { return p.fromDefaultFile(ctx, moved, host, gcloud) }
	}
	if usual != "" {
		return p.fromDefaultFile(ctx, usual, host, fallback)
	}
	return p.fromMachine(ctx, fallback)
}

// fromFunction gets the token from Options.Token.
func (p *provider) fromFunction(ctx context.Context) (keychain.Credential, error) {
	const source = "the token function"
	token, expires, err := p.opts.Token(ctx)
	if refusal, ok := errs.AsType[*oauth2.RetrieveError](err); ok && refusal.Response != nil {
		return keychain.Credential{}, cloud.Rejected(tokenAPI, source, refusal.Response.StatusCode, refusal.Body)
	}
	if err != nil {
		return keychain.Credential{}, cloud.Foreign(ctx.Err(), source, err)
	}
	if token == "" {
		return keychain.Credential{}, &cloud.Absent{Note: source + " gave no token"}
	}
	return login(source, token, expires), nil
}

// fromDefaultFile uses a default credentials file or, if that no longer works, the
// fallback. The logins are separate, and people tend to renew only gcloud's.
// A temporary failure does not count, so that an outage changes nobody's identity.
func (p *provider) fromDefaultFile(ctx context.Context, path, host string, fallback func() (keychain.Result, error)) (keychain.Result, error) {
	credential, err := p.fromFile(ctx, path, host)
	if reason := keychain.ReasonOf(err); reason != keychain.ProviderDenied && reason != keychain.InvalidConfig {
		return cloud.Result(credential, err)
	}
	result, fallbackErr := fallback()
	switch {
	case fallbackErr == nil:
		result.Notes = append(result.Notes, path+" no longer works")
		return result, nil
	case keychain.Transient(fallbackErr):
		return keychain.Result{}, fallbackErr
	}
	return keychain.Result{}, err
}

// fromMachine uses the metadata server or, where that has no identity, the fallback.
// That is also used if the server fails and nothing says that it is Google's:
// some VPNs and container runtimes accept connections to any address.
func (p *provider) fromMachine(ctx context.Context, fallback func() (keychain.Result, error)) (keychain.Result, error) {
	credential, err := p.metadata.token(ctx)
	absent, isAbsent := errs.AsType[*cloud.Absent](err)
	if err == nil || (!isAbsent && p.metadata.expected()) {
		return cloud.Result(credential, err)
	}
	result, fallbackErr := fallback()
	switch {
	case fallbackErr == nil:
		return result, nil
	case !isAbsent, errors.Is(fallbackErr, errNoGcloud):
	case errors.Is(fallbackErr, errLoggedOut):
		err = &cloud.Absent{Note: absent.Note + "; " + errLoggedOut.Error(), Slow: true}
	default:
		err = fallbackErr
	}
	return cloud.Result(keychain.Credential{}, err)
}

func login(source, token string, expires time.Time) keychain.Credential {
	return keychain.Credential{Config: &authn.AuthConfig{Username: "oauth2accesstoken", Password: token}, Source: source, Expires: expires}
}

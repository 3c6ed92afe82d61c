// Package gcp gives access tokens for gcr.io and Artifact Registry.
//
// The process's identity is the first of:
//
//  1. Options.Token;
//  2. the file in Options.CredentialsFile or $GOOGLE_APPLICATION_CREDENTIALS;
//  3. gcloud's application default credentials file;
//  4. the metadata server, at $GCE_METADATA_HOST if that is set;
//  5. gcloud, if it is on PATH.
//
// If the one that is there fails, the next is not tried. These registries have
// public images, so a lookup does not wait for a slow identity.
package gcp

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/oauth2"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

const platformScope = "https://www.googleapis.com/auth/cloud-platform"

// Options configure the provider.
type Options struct {
	// Hosts are served besides Google's own. The token is good for all that the
	// identity may do on Google Cloud, so list only hosts that you trust with it.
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
	return &provider{opts: opts, hosts: cloud.Hosts(opts.Hosts)}
}

type provider struct {
	opts     Options
	hosts    map[string]bool
	presence cloud.Presence
}

func (*provider) Name() string { return "gcp" }

func (p *provider) Match(req keychain.Request) (keychain.Scope, bool) {
	scope := keychain.Scope{Shared: true, Need: keychain.Optional}
	host := regname.Host(req.Target.RegistryStr())
	if cloudhost.Google(host) {
		return scope, true
	}
	scope.Key = "configured hosts" // which may be in another universe
	return scope, p.hosts[host]
}

func (p *provider) Fetch(ctx context.Context, req keychain.Request) (keychain.Result, error) {
	return cloud.Result(p.credential(ctx, regname.Host(req.Target.RegistryStr())))
}

func (p *provider) credential(ctx context.Context, host string) (keychain.Credential, error) {
	if p.opts.Token != nil {
		const source = "the token function"
		token, expires, err := p.opts.Token(ctx)
		if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refusal.Response != nil {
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
	if path := p.credentialsFile(); path != "" {
		return p.fromFile(ctx, path, host)
	}
	got, err := p.fromMetadata(ctx)
	return cloud.OrCLI(got, err, "gcloud", func(path string) (keychain.Credential, error) { return fromGcloud(ctx, path) })
}

func login(source, token string, expires time.Time) keychain.Credential {
	return keychain.Credential{Config: &authn.AuthConfig{Username: "oauth2accesstoken", Password: token}, Source: source, Expires: expires}
}

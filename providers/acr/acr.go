// Package acr gives tokens for Azure Container Registry, in the public, China and
// US Government clouds.
//
// The process's identity is the first of:
//
//  1. Options.Credential;
//  2. the azure.json in Options.ConfigFile or $AZURE_CONTAINER_REGISTRY_CONFIG;
//  3. $AZURE_CLIENT_SECRET, $AZURE_CLIENT_CERTIFICATE_PATH or
//     $AZURE_FEDERATED_TOKEN_FILE, each with $AZURE_TENANT_ID and $AZURE_CLIENT_ID;
//  4. the managed identity, which $AZURE_CLIENT_ID selects if there are several;
//  5. az, if it is on PATH.
//
// If the one that is there fails, the next is not tried. Its Entra token, which
// is good for registries only, is exchanged once per host. These registries can
// have public images, so a lookup does not wait for a slow identity.
package acr

import (
	"context"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/memo"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

// Options configure the provider.
type Options struct {
	// Hosts are served besides Azure's own. Each is sent the Entra token.
	Hosts []string
	// Credential replaces the search for an identity. It counts as one of the
	// public cloud, unless $AZURE_AUTHORITY_HOST names another.
	Credential azcore.TokenCredential
	// ConfigFile is an azure.json, as on the nodes of AKS.
	ConfigFile string
	// Transport is for Entra ID and the exchange. The default follows the proxy variables.
	Transport http.RoundTripper
	// MetadataTransport is for the managed identity. The default never uses a proxy.
	MetadataTransport http.RoundTripper
}

// New returns the provider named "acr".
func New(opts Options) keychain.Provider {
	return &provider{opts: &opts, hosts: cloud.Hosts(opts.Hosts)}
}

type provider struct {
	opts     *Options
	hosts    map[string]bool
	presence cloud.Presence
	// recent lets a burst of new hosts, which tenants choose, share one request
	// to Entra ID or IMDS instead of running into their limits.
	recent memo.Cache[struct{}, recent]
}

type recent struct {
	token entraToken
	err   error
	until time.Time
}

func (*provider) Name() string { return "acr" }

func (p *provider) Match(req keychain.Request) (keychain.Scope, bool) {
	host := regname.Host(req.Target.RegistryStr())
	_, ok := cloudhost.ACR(host)
	return keychain.Scope{Key: host, Shared: true, Need: keychain.Optional}, ok || p.hosts[host]
}

func (p *provider) Fetch(ctx context.Context, req keychain.Request) (keychain.Result, error) {
	return cloud.Result(p.credential(ctx, regname.Host(req.Target.RegistryStr())))
}

func (p *provider) credential(ctx context.Context, host string) (keychain.Credential, error) {
	id, err := p.identity()
	if err != nil {
		return keychain.Credential{}, err
	}
	if err := checkCloud(id.name, id.cloud, host); err != nil && !id.probe {
		return keychain.Credential{}, err
	}
	got, err := p.recent.Get(ctx, struct{}{},
		func(r recent) bool { return time.Now().Before(r.until) },
		func(recent) (recent, error) {
			token, err := id.token(ctx)
			life := min(time.Until(token.expires)/2, 5*time.Second)
			if err != nil {
				life = time.Second // the chain's shortest backoff
			}
			return recent{token, err, time.Now().Add(life)}, nil
		})
	if err != nil {
		return keychain.Credential{}, cloud.Foreign(err, id.name, err)
	}
	if got.err != nil {
		return keychain.Credential{}, got.err
	}
	return exchange(ctx, p.opts.Transport, host, got.token)
}

// Package acr gets tokens for Azure Container Registry, in the public, China and
// US Government clouds.
//
// The process's identity is Options.Credential, or else the one in the azure.json
// that Options.ConfigFile or $AZURE_CONTAINER_REGISTRY_CONFIG names. Without either,
// these sources are asked in the order of azidentity's DefaultAzureCredential:
//
//  1. $AZURE_CLIENT_SECRET or $AZURE_CLIENT_CERTIFICATE_PATH;
//  2. workload identity, that is $AZURE_FEDERATED_TOKEN_FILE;
//  3. the older $AZURE_CERTIFICATE_PATH or $AZURE_FEDERATED_TOKEN;
//  4. the managed identity, which $AZURE_CLIENT_ID selects if there are several;
//  5. az, then azd, if they are on PATH.
//
// The first three also need $AZURE_TENANT_ID and $AZURE_CLIENT_ID. A source that is
// unavailable is passed over, and a refusal ends the search. $AZURE_TOKEN_CREDENTIALS
// narrows the list as it does for DefaultAzureCredential.
//
// The identity's Entra token is exchanged at each registry for that registry's own.
// It is one that only registries accept, unless the identity can get no such token:
// see Options.ARMRegistries.
//
// These registries can have public images, so a lookup does not wait for a slow
// identity unless the registry wants a login.
package acr

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

// Options configure the provider.
type Options struct {
	// Hosts are registries to serve besides Azure's own. Each is sent the Entra token.
	Hosts []string
	// ARMRegistries are the hosts that may be sent a token for Azure Resource Manager
	// (ARM) in any lookup.
	//
	// Some identities can get no token for registries, only one for ARM, which allows
	// all that the identity may do in its subscriptions. Such a token is sent only in
	// the process's own lookups, and only to Azure's own login servers. A workload's
	// lookup, or a host in Hosts, gets it only if the registry is listed here.
	ARMRegistries []string
	// Credential replaces the search for an identity. It is taken to be in the
	// public cloud, unless $AZURE_AUTHORITY_HOST or $AZURE_ENVIRONMENT names another.
	Credential azcore.TokenCredential
	// ConfigFile is an azure.json, as on the nodes of AKS.
	ConfigFile string
	// Transport is for Entra ID and the exchange. The default follows the proxy variables.
	Transport http.RoundTripper
	// MetadataTransport is for the managed identity. The default never uses a proxy.
	MetadataTransport http.RoundTripper
}

// New returns the provider named "acr".
func New(opts Options) keychain.Provider { return newProvider(opts) }

func newProvider(opts Options) *provider {
	return &provider{
		opts: &opts, hosts: cloud.Hosts(opts.Hosts), armRegistries: cloud.Hosts(opts.ARMRegistries),
		searches: keychain.SharedRead[*searchResult]{AcrossWorkloads: true},
	}
}

type provider struct {
	opts                 *Options
	hosts, armRegistries map[string]bool
	seenIMDS             atomic.Bool // Azure's IMDS has answered, so this machine is on Azure
	searches             keychain.SharedRead[*searchResult]
}

func (*provider) Name() string { return "acr" }

func (p *provider) Match(req keychain.Request) (keychain.Scope, bool) {
	host := regname.Host(req.Target.RegistryStr())
	_, isLoginServer := cloudhost.ACR(host)
	scope := keychain.Scope{Key: host, Shared: true, Need: keychain.Optional, Health: cloud.Health}
	// Lookups that may not use an ARM token must not share a result with those that
	// may. A workload could otherwise use, and refresh, a login that came from one.
	if isLoginServer && !p.allowsARM(req) {
		scope.Key += " for workloads"
	}
	return scope, isLoginServer || p.hosts[host]
}

func (p *provider) Fetch(ctx context.Context, req keychain.Request) (keychain.Result, error) {
	return cloud.Result(p.credential(ctx, req))
}

// credential gets an Entra token, and exchanges it at the registry.
//
// A failure to get the token is the identity's, and concerns every registry. The
// failures that concern only this one are PartitionMismatch or have TargetCaused set.
func (p *provider) credential(ctx context.Context, req keychain.Request) (keychain.Credential, error) {
	host := regname.Host(req.Target.RegistryStr())
	sources, err := p.sources()
	if err != nil {
		return keychain.Credential{}, err
	}
	// If the settings show that the identity is in another cloud, get no token at all.
	if first := sources[0]; first.cloud != "" {
		if err := checkCloud(first.name, first.cloud, host); err != nil {
			return keychain.Credential{}, err
		}
	}
	token, err := p.tokenFor(ctx, req, sources, p.sharedSearch(req))
	if err != nil {
		return keychain.Credential{}, err
	}
	return exchange(ctx, p.opts.Transport, host, token)
}

// sharedSearch returns a search whose result other fetches reuse for a few seconds.
// Tenants choose the hosts, so a burst of new ones must not run into the rate limit
// of IMDS or Entra ID. The key is the resource, so that a token for ARM is never
// returned in place of one for registries.
func (p *provider) sharedSearch(req keychain.Request) searchFunc {
	return func(ctx context.Context, sources []source, res resource) searchResult {
		reading, err := p.searches.Get(ctx, req, func(*searchResult) (keychain.Reading[*searchResult], error) {
			result := search(ctx, sources, res)
			return keychain.Reading[*searchResult]{Value: &result, Until: result.reusableUntil()}, nil
		}, string(res))
		if err != nil {
			return searchResult{err: cloud.Foreign(ctx.Err(), "the Azure identity", err)}
		}
		return *reading.Value
	}
}

package acr

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"strings"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/internal/kube"
)

const (
	pullClientKey, pullTenantKey = "kubernetes.azure.com/acr-client-id", "kubernetes.azure.com/acr-tenant-id"
	clientKey, tenantKey         = "azure.workload.identity/client-id", "azure.workload.identity/tenant-id"
)

// isID accepts a GUID or a domain name. The value goes into a URL's path, so it must be one segment.
var isID = kube.Pattern(`[A-Za-z0-9]([A-Za-z0-9.-]{0,251}[A-Za-z0-9])?`)

// isTenant also refuses the words that make MSAL speak another protocol.
func isTenant(s string) bool {
	return isID(s) && !strings.EqualFold(s, "adfs") && !strings.EqualFold(s, "dstsv2")
}

// WorkloadIdentityOptions configure the provider of workloads' own identities.
type WorkloadIdentityOptions struct {
	// Cluster is where ServiceAccounts are read. It must be a cluster.TokenRequester too.
	Cluster cluster.Reader
	// Audience is the audience of the ServiceAccount tokens. The default is "api://AzureADTokenExchange".
	Audience string

	// Hosts are as in Options.
	Hosts []string
	// ARMRegistries are the only hosts that may be sent a workload's token for Azure
	// Resource Manager, where its identity can get none for registries. See Options.
	ARMRegistries []string
	// Transport is as in Options.
	Transport http.RoundTripper
}

// NewWorkloadIdentity returns the provider named "acr-workload", which gives each workload
// the Entra identity that its ServiceAccount names: in the kubelet's annotations
// kubernetes.azure.com/acr-client-id and acr-tenant-id, or else in
// azure.workload.identity/client-id and tenant-id. As with that project's webhook,
// the last defaults to $AZURE_TENANT_ID. Tokens go to the cloud that
// $AZURE_AUTHORITY_HOST or $AZURE_ENVIRONMENT names, or else to the public one.
func NewWorkloadIdentity(opts WorkloadIdentityOptions) keychain.Provider {
	audience := cmp.Or(opts.Audience, "api://AzureADTokenExchange")
	p := newProvider(Options{Hosts: opts.Hosts, ARMRegistries: opts.ARMRegistries, Transport: opts.Transport})
	return &kube.IdentityProvider{Own: byHost{p}, Cluster: opts.Cluster, Parse: func(req keychain.Request, annotations kube.Annotations) (*kube.Identity, error) {
		a, err := annotatedApp(annotations)
		if a.client == "" || err != nil {
			return nil, err
		}
		a.transport = opts.Transport
		name := "client " + a.client
		if annotations.Holds(a.tenant) {
			name += " in tenant " + a.tenant
		}
		return &kube.Identity{Name: name, Exchange: func(ctx context.Context, token kube.TokenFunc) (keychain.Credential, error) {
			a.assertion = func(ctx context.Context) (string, error) { return token(ctx, audience) }
			return p.workloadCredential(ctx, req, a)
		}}, nil
	}}
}

// byHost gives a provider scopes that are named for the host alone. It serves
// workloads only, so it need not keep them apart from the process.
type byHost struct{ *provider }

func (b byHost) Match(req keychain.Request) (keychain.Scope, bool) {
	scope, ok := b.provider.Match(req)
	scope.Key = regname.Host(req.Target.RegistryStr())
	return scope, ok
}

// annotatedApp returns the application that a ServiceAccount names. Its client is "" if there is none.
func annotatedApp(annotations kube.Annotations) (app, error) {
	clientAt, tenantAt, defaultTenant := clientKey, tenantKey, os.Getenv("AZURE_TENANT_ID")
	if annotations.Has(pullClientKey) || annotations.Has(pullTenantKey) {
		clientAt, tenantAt, defaultTenant = pullClientKey, pullTenantKey, ""
	}
	client, badClient := annotations.Get(clientAt, isID, "a client ID")
	tenant, badTenant := annotations.Get(tenantAt, isTenant, "a tenant ID")
	a := app{client: client, tenant: cmp.Or(tenant, defaultTenant)}
	switch err := cmp.Or(badClient, badTenant); {
	case err != nil:
		return a, err
	case client == "" && tenant != "":
		return a, annotations.Invalid(clientAt, "is missing, and "+tenantAt+" needs it")
	case client != "" && a.tenant == "":
		return a, annotations.Invalid(tenantAt, "is missing, and "+clientAt+" needs it")
	}
	return a, nil
}

// workloadCredential gets the registry's token for a workload's application.
func (p *provider) workloadCredential(ctx context.Context, req keychain.Request, a app) (keychain.Credential, error) {
	host := regname.Host(req.Target.RegistryStr())
	home, invalid := authorityFromEnv()
	if invalid != nil {
		return keychain.Credential{}, invalid
	}
	a.authority = home
	if err := checkCloud(a.name(), home.orPublic().cloud, host); err != nil {
		return keychain.Credential{}, err
	}
	token, err := p.tokenFor(ctx, req, []source{a.source()}, search)
	if err != nil {
		return keychain.Credential{}, err
	}
	return exchange(ctx, a.transport, host, token)
}

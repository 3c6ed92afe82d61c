package acr

import (
	"context"
	"slices"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/hint"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
)

// A resource is the audience of an Entra token.
type resource string

// registryResource is the audience that only registries accept. It is the same in every cloud.
const registryResource resource = "https://containerregistry.azure.net"

// armResource returns the audience of Azure Resource Manager in the cloud of host.
// For a host that is not one of Azure's own, that is the cloud named home.
func armResource(host, home string) resource {
	if c, ok := cloudhost.ACR(host); ok {
		return resource(c.ARM)
	}
	if c, ok := cloudhost.AzureCloudNamed(home); ok {
		return resource(c.ARM)
	}
	return resource(cloudhost.AzureClouds[0].ARM)
}

// allowsARM reports whether the registry of req may be sent a token for ARM.
// Anybody can create a registry under azurecr.io, so one that a workload chose is
// not trusted with it.
func (p *provider) allowsARM(req keychain.Request) bool {
	host := regname.Host(req.Target.RegistryStr())
	_, isLoginServer := cloudhost.ACR(host)
	return p.armRegistries[host] || (isLoginServer && req.Workload.IsZero())
}

// tokenFor returns the Entra token to send to the registry of req. That is one for
// registries if any source gives one, and otherwise one for ARM where it is allowed.
func (p *provider) tokenFor(ctx context.Context, req keychain.Request, sources []source, find searchFunc) (entraToken, error) {
	narrow := find(ctx, sources, registryResource)
	candidates := slices.DeleteFunc(slices.Clone(sources), func(s source) bool { return !slices.Contains(narrow.mayHaveARM, s.name) })
	if narrow.err == nil || len(candidates) == 0 {
		return narrow.token, narrow.err
	}
	// The token is requested even where it may not be sent. That tells an identity
	// that is broken from one that works for other registries.
	broad := find(ctx, candidates, armResource(regname.Host(req.Target.RegistryStr()), candidates[0].cloud))
	switch {
	case broad.err == nil && p.allowsARM(req):
		broad.token.forARM = true
		return broad.token, nil
	case broad.err == nil:
		return entraToken{}, &keychain.Error{
			Reason:       keychain.Blocked,
			Message:      broad.token.identity + " can get a token only for Azure Resource Manager, which is not sent to a registry that a workload chose or that is not Azure's own",
			Hint:         "if you trust this registry with such a token, list it in the acr provider's ARMRegistries option",
			HintKind:     hint.ARMRegistries,
			TargetCaused: true,
		}
	case keychain.Transient(broad.err) && !keychain.Transient(narrow.err):
		return entraToken{}, broad.err
	}
	return entraToken{}, narrow.err
}

package acr_test

import (
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/acr"
)

// armOnly are identities that can get a token for ARM and none for registries. Each returns its principal.
var armOnly = map[string]func(*testing.T, *pod) string{
	"az":          func(t *testing.T, p *pod) string { p.logIn(t, "az", armResource); return "az" },
	"azd":         func(t *testing.T, p *pod) string { p.logIn(t, "azd", armResource); return "azd" },
	"Cloud Shell": func(_ *testing.T, p *pod) string { p.CloudShell("user"); return "user" },
	"an application": func(_ *testing.T, p *pod) string {
		p.OnlyARMTokens("app")
		p.asApp("AZURE_CLIENT_SECRET", p.Secret("app"))
		return "app"
	},
	"the caller's credential": func(_ *testing.T, p *pod) string {
		p.OnlyARMTokens("app")
		p.opts.Credential = p.ownCredential(p.Secret("app"))
		return "app"
	},
}

func TestWhoGetsAnARMToken(t *testing.T) {
	const listed, added, addedAndListed = "listed.azurecr.io", "mirror.example", "listed.example"
	for name, setUp := range armOnly {
		t.Run(name, func(t *testing.T) {
			p := newLaptop(t)
			p.ClientID = setUp(t, p)
			p.opts.Hosts, p.opts.ARMRegistries = []string{added, addedAndListed}, []string{"Listed.azurecr.io", addedAndListed}
			chain, process := p.start(t)
			workload := process.For(keychain.Workload{Namespace: "tenant"})

			// The process goes first, so that its ARM token and its login are cached.
			rig.Resolves(t, process, image, p.push(host))
			rig.Fails(t, workload, image, keychain.Blocked, "Azure Resource Manager", "ARMRegistries")
			p.push(added)
			rig.Fails(t, process, added+"/app:v1", keychain.Blocked, "ARMRegistries")
			rig.Equal(t, "exchanges", p.Exchange.Count(), 1)
			rig.Equal(t, "degraded", chain.Status().Degraded(), false)

			rig.Resolves(t, workload, listed+"/app:v1", p.push(listed))
			rig.Resolves(t, workload, addedAndListed+"/app:v1", p.push(addedAndListed))
		})
	}
}

func TestARMTokenIsTheLastResort(t *testing.T) {
	t.Run("it is not used beside one for registries", func(t *testing.T) {
		p := newLaptop(t)
		p.push(host)
		p.RefuseARMTokens(host)
		p.logIn(t, "az", registryResource, armResource)
		p.wantPrincipal(t, p.fetch(t, rig.Request(repo)), "az")
	})
	t.Run("it does not follow a registry's refusal", func(t *testing.T) {
		p := newLaptop(t)
		p.push(host)
		p.logIn(t, "az", registryResource, armResource)
		p.Exchange.SetFault(keychaintest.Fault{Status: 401, Times: 1})
		rig.Error(t, p.fetch(t, rig.Request(repo)).Err, keychain.ProviderDenied, "401")
		rig.Equal(t, "exchanges", p.Exchange.Count(), 1)
	})
	t.Run("a registry may refuse it", func(t *testing.T) {
		p := newLaptop(t)
		p.push(host)
		p.RefuseARMTokens(host)
		p.logIn(t, "az", armResource)
		rig.Error(t, p.fetch(t, rig.Request(repo)).Err, keychain.ProviderDenied, "az's account", "authentication-as-arm")
	})
}

func TestWorkloadsOwnARMToken(t *testing.T) {
	const listed = "listed.azurecr.io"
	p := newLaptop(t)
	p.ClientID = "app"
	p.OnlyARMTokens("app")
	p.Trust("app", keychaintest.ServiceAccountSubject("tenant", "default"), "api://AzureADTokenExchange")
	cluster := new(rig.Cluster)
	cluster.Annotate("tenant/default", "azure.workload.identity/client-id", "app", "azure.workload.identity/tenant-id", p.TenantID)
	_, resolver := rig.Start(t, p.Network, keychain.Options{},
		acr.NewWorkloadIdentity(acr.WorkloadIdentityOptions{Cluster: cluster, ARMRegistries: []string{listed}, Transport: p.Transport()}))
	resolver = resolver.For(keychain.Workload{Namespace: "tenant"})

	p.push(host)
	rig.Fails(t, resolver, image, keychain.Blocked, "ARMRegistries")
	rig.Equal(t, "exchanges", p.Exchange.Count(), 0)
	rig.Resolves(t, resolver, listed+"/app:v1", p.push(listed))
}

package acr_test

import (
	"fmt"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/cloudtest"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

const (
	registryResource = "https://containerregistry.azure.net"
	armResource      = "https://management.core.windows.net/"
	azLoggedOut      = `echo "Please run 'az login' to setup account." >&2; exit 1`
)

// newLaptop has Entra ID in reach, and no identity or metadata server.
func newLaptop(t *testing.T) *pod {
	p := &pod{Network: rig.Network(t)}
	p.Azure = p.Network.Azure()
	return p
}

// newBareVM has an IMDS that says "Identity not found".
func newBareVM(t *testing.T) *pod {
	p := &pod{Network: rig.Network(t)}
	p.Azure = p.AKS(keychaintest.AKSOptions{NoIdentity: true})
	return p
}

// logIn installs az or azd, with an account that is named after it and has tokens for these resources only.
func (p *pod) logIn(t *testing.T, tool string, resources ...string) {
	format := `*"get-access-token "*"--resource %s") echo '{"accessToken": %q, "expires_on": 9999999999}';;`
	if tool == "azd" {
		format = `"auth token "*"--scope %s/.default") echo '{"token": %q, "expiresOn": "2999-01-01T00:00:00Z"}';;`
	}
	script := `case "$*" in `
	for _, resource := range resources {
		script += fmt.Sprintf(format, resource, p.AccessToken(tool, resource))
	}
	rig.Script(t, p.Network, tool, script+`*) echo "AADSTS700024: Client assertion is not within its valid time range." >&2; exit 1;; esac`)
}

func (p *pod) fetch(t *testing.T, req keychain.Request) (o cloudtest.Outcome) {
	o.Result, o.Err = p.provider().Fetch(t.Context(), req)
	return o
}

func (p *pod) federatedToken() string {
	const audience = "api://AzureADTokenExchange"
	p.Trust("app", keychaintest.ServiceAccountSubject("ci", "job"), audience)
	return keychaintest.ServiceAccountToken("ci", "job", audience)
}

func TestTokenCredentialsVariable(t *testing.T) {
	p := newPod(t, "", "app")
	p.push(host)
	p.asApp("AZURE_CLIENT_SECRET", p.Secret("app"))
	p.asApp("AZURE_FEDERATED_TOKEN_FILE", p.WriteFile("jwt", []byte(p.federatedToken())))
	p.logIn(t, "az", registryResource)
	p.logIn(t, "azd", registryResource)
	for value, source := range map[string]string{
		"": "the secret of client app", "prod": "the secret of client app", "dev": "az's account",
		"EnvironmentCredential":       "the secret of client app",
		"workloadidentitycredential":  "the workload identity of client app",
		"ManagedIdentityCredential":   "the managed identity app",
		"AzureCLICredential":          "az's account",
		"AzureDeveloperCLICredential": "azd's account",
	} {
		p.Setenv("AZURE_TOKEN_CREDENTIALS", value)
		rig.Equal(t, "the source for "+value, p.fetch(t, rig.Request(repo)).Source(), source)
	}
	for _, value := range []string{"production", "AzurePowerShellCredential"} {
		p.Setenv("AZURE_TOKEN_CREDENTIALS", value)
		rig.Error(t, p.fetch(t, rig.Request(repo)).Err, keychain.InvalidConfig, "AZURE_TOKEN_CREDENTIALS", value)
	}
}

func TestWhenTheSearchGoesOn(t *testing.T) {
	for name, tt := range map[string]struct {
		setUp     func(*testing.T, *pod)
		principal string
		reason    keychain.Reason
		text      string
	}{
		"the VM has no identity":   {setUp: func(*testing.T, *pod) {}, principal: "az"},
		"az is logged out":         {setUp: func(t *testing.T, p *pod) { rig.Script(t, p.Network, "az", azLoggedOut) }, principal: "azd"},
		"az fails":                 {setUp: func(t *testing.T, p *pod) { rig.Script(t, p.Network, "az", "exit 3") }, principal: "azd"},
		"az has only an ARM token": {setUp: func(t *testing.T, p *pod) { p.logIn(t, "az", armResource) }, principal: "azd"},
		"a secret lacks its IDs":   {setUp: func(_ *testing.T, p *pod) { p.Setenv("AZURE_CLIENT_SECRET", secret) }, principal: "az"},
		"Docker Desktop answers for IMDS": {principal: "az", setUp: func(_ *testing.T, p *pod) {
			p.IMDS.SetFault(keychaintest.Fault{Status: 403, Body: "connecting to 169.254.169.254:80: network is unreachable"})
		}},
		"a proxy answers for IMDS": {principal: "az", setUp: func(_ *testing.T, p *pod) { p.IMDS.SetFault(keychaintest.Fault{Status: 200, Body: "<html>"}) }},

		"not if AZURE_CLIENT_ID is not found": {reason: keychain.ProviderDenied, text: "Identity not found", setUp: func(_ *testing.T, p *pod) { p.Setenv("AZURE_CLIENT_ID", "app") }},
		"not if a secret is refused":          {reason: keychain.ProviderDenied, text: "AADSTS7000215", setUp: func(_ *testing.T, p *pod) { p.asApp("AZURE_CLIENT_SECRET", secret) }},
		"not with prod":                       {text: "no managed identity", setUp: func(_ *testing.T, p *pod) { p.Setenv("AZURE_TOKEN_CREDENTIALS", "prod") }},
	} {
		t.Run(name, func(t *testing.T) {
			p := newBareVM(t)
			p.push(host)
			p.logIn(t, "az", registryResource)
			p.logIn(t, "azd", registryResource)
			tt.setUp(t, p)
			o := p.fetch(t, rig.Request(repo))
			if tt.principal != "" {
				p.wantPrincipal(t, o, tt.principal)
				return
			}
			rig.Equal(t, "the reason", keychain.ReasonOf(o.Err), tt.reason)
			rig.Contains(t, o.Source(), tt.text)
		})
	}
}

func TestOlderVariables(t *testing.T) {
	for name, tt := range map[string]struct {
		host  string
		setUp func(*pod)
	}{
		"AZURE_CERTIFICATE_PATH": {host, func(p *pod) { p.asApp("AZURE_CERTIFICATE_PATH", p.WriteFile("cert.pem", p.Certificate("app"))) }},
		"AZURE_FEDERATED_TOKEN":  {host, func(p *pod) { p.asApp("AZURE_FEDERATED_TOKEN", p.federatedToken()+"\n") }},
		"AZURE_ENVIRONMENT": {"acme.azurecr.us", func(p *pod) {
			p.asApp("AZURE_CLIENT_SECRET", p.Secret("app"))
			p.Setenv("AZURE_ENVIRONMENT", "AZUREUSGOVERNMENTCLOUD")
		}},
		"AZURE_ENVIRONMENT that names no cloud": {host, func(p *pod) {
			p.asApp("AZURE_CLIENT_SECRET", p.Secret("app"))
			p.Setenv("AZURE_ENVIRONMENT", "staging")
		}},
		"a stale one beside a managed identity": {host, func(p *pod) {
			p.asApp("AZURE_FEDERATED_TOKEN", secret)
			p.AppService("app")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newLaptop(t)
			p.push(tt.host)
			tt.setUp(p)
			p.wantPrincipal(t, p.fetch(t, rig.Request(tt.host+"/app")), "app")
		})
	}

	// The file holds a throwaway key with a self-signed certificate, under the password "test".
	t.Run("AZURE_CERTIFICATE_PASSWORD", func(t *testing.T) {
		p := newLaptop(t)
		p.asApp("AZURE_CERTIFICATE_PATH", "testdata/certificate.p12")
		rig.Contains(t, p.fetch(t, rig.Request(repo)).Source(), "the password is wrong")
		p.Setenv("AZURE_CERTIFICATE_PASSWORD", "test")
		rig.Contains(t, p.fetch(t, rig.Request(repo)).Source(), "Entra ID, asked for the certificate of client app")
	})
}

func TestPasswordFlowIsRefusedByName(t *testing.T) {
	p := newBareVM(t)
	p.asApp("AZURE_USERNAME", "dev@example.test")
	p.Setenv("AZURE_PASSWORD", secret)
	rig.Error(t, p.fetch(t, rig.Request(repo)).Err, keychain.InvalidConfig, "AZURE_USERNAME", "deprecated")
}

func TestAzdIsOfTheCloudInItsConfiguration(t *testing.T) {
	const government = "team.azurecr.us"
	p := &pod{Network: rig.Network(t)}
	p.Azure = p.AKS(keychaintest.AKSOptions{Cloud: "AzureUSGovernmentCloud", NoIdentity: true})
	p.Setenv("AZURE_AUTHORITY_HOST", "")
	p.Setenv("AZD_CONFIG_DIR", "")
	p.push(government)
	p.logIn(t, "azd", registryResource)
	rig.Error(t, p.fetch(t, rig.Request(government+"/app")).Err, keychain.PartitionMismatch, "azd's account")

	p.WriteFile(".azd/config.json", []byte(`{"cloud": {"name": "AzureUSGovernment"}}`))
	p.wantPrincipal(t, p.fetch(t, rig.Request(government+"/app")), "azd")
}

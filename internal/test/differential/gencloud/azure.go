package gencloud

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

// ACRResource is the audience of the Entra ID tokens that registries take.
const ACRResource = "https://containerregistry.azure.net"

type azureCloud struct{ name, cliName, authority, domain string }

var (
	azurePublic     = azureCloud{"AzurePublicCloud", "AzureCloud", "login.microsoftonline.com", "azurecr.io"}
	azureChina      = azureCloud{"AzureChinaCloud", "AzureChinaCloud", "login.chinacloudapi.cn", "azurecr.cn"}
	azureGovernment = azureCloud{"AzureUSGovernmentCloud", "AzureUSGovernment", "login.microsoftonline.us", "azurecr.us"}
)

type azureMachine struct {
	*Machine
	fake  *keychaintest.Azure
	cloud azureCloud
}

// Azure generates a machine with any number of the identities that
// azidentity.NewDefaultAzureCredential knows, but for a password and PowerShell.
func Azure(random *rand.Rand) *Machine {
	m := &azureMachine{Machine: newMachine(random)}
	m.step, m.refusals, m.serverHeader = azureStep, azureRefusals, http.Header{"Server": {"IMDS/150.870.65.1"}}
	if m.cloud = azurePublic; m.chance(75) {
		m.cloud = pick(m.Machine, azurePublic, azurePublic, azurePublic, azureChina, azureGovernment)
		assigned := pick(m.Machine, nil, []string{"machine"}, []string{"machine"}, []string{"machine"}, []string{"machine", "second"})
		m.fake = m.AKS(keychaintest.AKSOptions{Cloud: m.cloud.name, ManagedIdentities: assigned, NoIdentity: true})
		m.note("IMDS has the identities %v", assigned)
	} else {
		m.fake = m.Azure()
	}
	m.Host = "team." + m.cloud.domain
	m.Registry, m.Principal = m.fake.Registry(m.Host), m.fake.Principal

	hasApplication := m.chance(45)
	switch {
	case hasApplication:
		m.application()
	case m.chance(25):
		m.export("AZURE_CLIENT_ID", pick(m.Machine, "machine", "machine", "second"))
	case m.chance(10):
		m.export("AZURE_TENANT_ID", m.fake.TenantID)
	}
	if m.chance(15) || (hasApplication && m.cloud != azurePublic) {
		m.export("AZURE_AUTHORITY_HOST", "https://"+m.cloud.authority+pick(m.Machine, "", "/"))
	}
	m.hosting()
	m.programs()
	if m.chance(25) {
		m.export("AZURE_TOKEN_CREDENTIALS", pick(m.Machine, "prod", "prod", "dev", "dev", "EnvironmentCredential", "WorkloadIdentityCredential",
			"ManagedIdentityCredential", "managedidentitycredential", "AzureCLICredential", "AZURECLICREDENTIAL", "AzureDeveloperCLICredential", "other"))
	}
	m.exportEmpty("AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE",
		"AZURE_AUTHORITY_HOST", "IDENTITY_ENDPOINT", "MSI_ENDPOINT")
	return m.Machine
}

// application sets the variables of an application. Its secret, certificate and
// federated token have one principal, so some are broken to show which is used.
func (m *azureMachine) application() {
	client := pick(m.Machine, "application", "application", "machine")
	if m.chance(92) {
		m.export("AZURE_CLIENT_ID", client)
	}
	if m.chance(92) {
		m.export("AZURE_TENANT_ID", pick(m.Machine, m.fake.TenantID, m.fake.TenantID, m.fake.TenantID, m.fake.TenantID, m.fake.TenantID, m.fake.TenantID, "not a tenant"))
	}
	if m.chance(45) {
		secret := m.fake.Secret(client)
		m.export("AZURE_CLIENT_SECRET", pick(m.Machine, secret, secret, secret, secret, "wrong"))
	}
	if m.chance(30) {
		path := m.WriteFile("damaged.pem", []byte("no certificate"))
		if m.chance(50) {
			path = m.WriteFile("certificate.pem", m.fake.Certificate(client))
		} else if m.chance(50) {
			path += ".absent"
		}
		m.export("AZURE_CLIENT_CERTIFICATE_PATH", path)
		if m.chance(20) {
			m.export("AZURE_CLIENT_SEND_CERTIFICATE_CHAIN", "true")
		}
	}
	if m.chance(55) {
		const audience = "api://AzureADTokenExchange"
		m.fake.Trust(client, keychaintest.ServiceAccountSubject("team", "trusted"), audience)
		account := pick(m.Machine, "trusted", "trusted", "trusted", "trusted", "stranger")
		m.export("AZURE_FEDERATED_TOKEN_FILE", m.WriteFile("tokens/"+account, []byte(keychaintest.ServiceAccountToken("team", account, audience))))
	}
	if m.chance(5) {
		m.export("AZURE_USERNAME", "user-without-password")
	}
}

// hosting may set the variables of a service that has a managed identity endpoint of its own.
func (m *azureMachine) hosting() {
	switch m.random.IntN(20) {
	case 0, 1:
		m.fake.AppService("machine")
		m.note("App Service")
	case 2:
		m.fake.CloudShell("shell-user")
		m.note("Cloud Shell")
	case 3:
		m.export("IDENTITY_HEADER", "without-an-endpoint")
	}
}

// programs may install az and azd.
func (m *azureMachine) programs() {
	m.Setenv("AZD_CONFIG_DIR", "")
	expires := time.Now().Add(time.Hour)
	install := func(name, command string, output object) {
		// The token is printed only for the right command and resource.
		works := fmt.Sprintf(`case "$*" in "%s"*%s*) echo '%s';; *) exit 2;; esac`, command, ACRResource, output)
		states := map[string]string{
			"is logged in": works, "warns": "echo 'WARNING: a new version is out' >&2\n" + works,
			"is logged out": "echo 'ERROR: Please log in' >&2; exit 1", "prints no JSON": "echo Welcome",
		}
		state := pick(m.Machine, "is logged in", "is logged in", "is logged in", "warns", "is logged out", "prints no JSON")
		m.script(name, states[state])
		m.note("%s %s", name, state)
	}
	if m.chance(50) {
		output := object{"accessToken": m.fake.AccessToken("az-user", ACRResource), "expiresOn": expires.Format("2006-01-02 15:04:05.000000")}
		if m.chance(70) { // Releases before 2.54 give only the local time.
			output["expires_on"] = expires.Unix()
		}
		install("az", "account get-access-token", output)
		if m.cloud != azurePublic || m.chance(50) {
			m.WriteFile(".azure/config", []byte("[cloud]\nname = "+m.cloud.cliName+"\n"))
		}
	}
	if m.chance(35) {
		install("azd", "auth token", object{"token": m.fake.AccessToken("azd-user", ACRResource), "expiresOn": expires.UTC().Format(time.RFC3339)})
		if m.cloud != azurePublic {
			m.WriteFile(".azd/config.json", []byte(object{"cloud": object{"name": m.cloud.cliName}}.String()))
		}
	}
}

func azureStep(req *http.Request) Step {
	switch path := req.URL.Path; {
	case path == "/oauth2/exchange":
		return "exchange"
	case strings.HasPrefix(path, "/metadata/identity/") && req.Header.Get("Metadata") != "":
		return Metadata + "/token"
	case strings.HasPrefix(path, "/metadata/"):
		return Metadata + "/other"
	case req.URL.Scheme == "http":
		return "hosting"
	case strings.HasSuffix(path, "/token"):
		return "entra/token"
	case strings.HasSuffix(path, "/openid-configuration"):
		return "entra/configuration"
	}
	// The SDK goes on without an answer to this request, and ctxchain does not make it.
	// As a step of "entra" it would use up faults on one side only.
	return "discovery"
}

func azureRefusals(step Step) []response {
	refusals := []response{
		{status: 429, body: `{"error":"too_many_requests"}`},
		{status: 429, retryAfter: "2"},
		{status: 503, retryAfter: "5", body: `{"error":"temporarily_unavailable"}`},
	}
	if step.Service() == Metadata {
		// Docker Desktop and some proxies answer in these ways where there is no IMDS.
		refusals = append(refusals, response{status: 403, body: "connecting to 169.254.169.254:80: network is unreachable"}, response{status: 200, body: "<html>"})
	}
	return refusals
}

package acr_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/acr"
	"github.com/ctxchain/ctxchain/resolve"
)

const (
	host   = "acme.azurecr.io"
	repo   = host + "/app"
	image  = repo + ":v1"
	secret = keychaintest.SecretMark
)

type pod struct {
	*keychaintest.Azure
	*keychaintest.Network
	opts acr.Options
}

// newPod has a workload identity unless it is given managed ones.
func newPod(t *testing.T, cloud string, managed ...string) *pod {
	p := &pod{Network: rig.Network(t)}
	p.Azure = p.AKS(keychaintest.AKSOptions{Cloud: cloud, ManagedIdentities: managed})
	return p
}

func (p *pod) provider() keychain.Provider {
	p.opts.Transport, p.opts.MetadataTransport = p.Transport(), p.Transport()
	return acr.New(p.opts)
}

func (p *pod) start(t *testing.T) (*keychain.Chain, *resolve.Resolver) {
	return rig.Start(t, p.Network, keychain.Options{}, p.provider())
}

func (p *pod) push(host string) string { return p.Azure.Registry(host).Push("app:v1") }

func (p *pod) asApp(variable, value string) {
	p.Setenv("AZURE_TENANT_ID", p.TenantID)
	p.Setenv("AZURE_CLIENT_ID", "app")
	p.Setenv(variable, value)
}

func (p *pod) ownCredential(secret string) azcore.TokenCredential {
	credential, _ := azidentity.NewClientSecretCredential(p.TenantID, "app", secret, &azidentity.ClientSecretCredentialOptions{
		ClientOptions: azcore.ClientOptions{Transport: &http.Client{Transport: p.Transport()}}, DisableInstanceDiscovery: true,
	})
	return credential
}

func (p *pod) useFile(format string, args ...any) {
	p.Setenv("AZURE_CONTAINER_REGISTRY_CONFIG", p.WriteFile("azure.json", fmt.Appendf(nil, format, args...)))
}

func TestHosts(t *testing.T) {
	for typed, cloud := range map[string]string{
		"AcmeReg.azurecr.io": "", "acme-a1b2.azurecr.io": "", "acme.westus.geo.azurecr.io": "", "mirror.example": "",
		"acme.azurecr.cn": "AzureChinaCloud", "acme.azurecr.us": "AzureUSGovernmentCloud",
	} {
		t.Run(typed, func(t *testing.T) {
			p := newPod(t, cloud)
			p.opts.Hosts = []string{"mirror.example"}
			_, resolver := p.start(t)
			digest := p.push(strings.ToLower(typed))
			rig.Resolves(t, resolver, typed+"/app:v1", digest)
			rig.Resolves(t, resolver, strings.ToLower(typed)+":443/app:v1", digest)
			rig.Equal(t, "exchanges", p.Exchange.Count(), 1)
		})
	}
}

func TestBurstOfHostsSharesOneEntraToken(t *testing.T) {
	p := newPod(t, "", "node")
	chain, _ := p.start(t)
	p.push("*.azurecr.io")
	for i := range 20 {
		rig.Equal(t, "outcome", chain.Explain(t.Context(), rig.Repo(fmt.Sprintf("r%d.azurecr.io/app", i)))[0].Outcome, keychain.OutcomeFound)
	}
	rig.Equal(t, "IMDS requests: a token, and the cloud's name", p.IMDS.Count(), 2)
}

func TestIdentities(t *testing.T) {
	for name, tt := range map[string]struct {
		source string
		setUp  func(*pod)
	}{
		"secret": {"the secret of client app", func(p *pod) { p.asApp("AZURE_CLIENT_SECRET", p.Secret("app")) }},
		"certificate": {"the certificate of client app", func(p *pod) {
			p.asApp("AZURE_CLIENT_CERTIFICATE_PATH", p.WriteFile("cert.pem", p.Certificate("app")))
		}},
		"managed": {"the managed identity app", func(p *pod) { p.Setenv("AZURE_CLIENT_ID", "app") }},
		"file, secret": {"the secret of client app", func(p *pod) {
			p.useFile(`{"cloud": "AzurePublicCloud", "tenantId": %q, "aadClientId": "app", "aadClientSecret": %q, "location": "westus"}`, p.TenantID, p.Secret("app"))
		}},
		"file, certificate": {"the certificate of client app", func(p *pod) {
			p.useFile(`{"tenantId": %q, "aadClientId": "app", "aadClientCertPath": %q}`, p.TenantID, p.WriteFile("cert.pem", p.Certificate("app")))
		}},
		"file, managed": {"the managed identity app", func(p *pod) {
			p.useFile(`{"aadClientId": "msi", "aadClientSecret": "msi", "useManagedIdentityExtension": true, "userAssignedIdentityID": "app"}`)
		}},
		"file by option, resource ID": {"the managed identity /subscriptions/s/app", func(p *pod) {
			p.opts.ConfigFile = p.WriteFile("azure.json", []byte(`{"useManagedIdentityExtension": true, "userAssignedIdentityID": "/subscriptions/s/app"}`))
		}},
		"the caller's": {"the caller's TokenCredential", func(p *pod) {
			p.opts.Credential = p.ownCredential(p.Secret("app"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPod(t, "", "app", "other")
			tt.setUp(p)
			_, resolver := p.start(t)
			rig.Equal(t, "the source", rig.Resolves(t, resolver, image, p.push(host)).Trace[0].Source, tt.source)
			for _, r := range p.Entra.Requests() {
				rig.Contains(t, r.Path, p.TenantID) // and so no instance discovery
			}
		})
	}
}

func TestFileAsSaved(t *testing.T) {
	p := newPod(t, "AzureChinaCloud", "node")
	p.push("acme.azurecr.cn")
	for name, data := range rig.AsSaved(fmt.Sprintf("{\n\"Cloud\": \"azurechinacloud\",\n\"tenantID\": \" %s \",\n\"aadClientId\": \"app\",\n\"aadClientSecret\": %q\n}\n", p.TenantID, p.Secret("app"))) {
		p.opts.ConfigFile = p.WriteFile("azure.json", data)
		result, err := p.provider().Fetch(t.Context(), rig.Request("acme.azurecr.cn/app"))
		rig.Equal(t, fmt.Sprintf("credentials with %s (%v)", name, err), len(result.Credentials), 1)
	}
}

type brokenCredential struct{}

func (brokenCredential) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{}, errors.New("broker is down\nRESPONSE: " + secret)
}

func TestFailures(t *testing.T) {
	for text, tt := range map[string]struct {
		reason keychain.Reason
		setUp  func(*pod)
	}{
		"hint: set AZURE_CLIENT_ID": {keychain.InvalidConfig, func(*pod) {}},
		"Identity not found":        {keychain.ProviderDenied, func(p *pod) { p.Setenv("AZURE_CLIENT_ID", "stranger") }},
		"AADSTS7000215: Invalid client secret provided. Timestamp: [time]; hint: the client secret is wrong": {keychain.ProviderDenied, func(p *pod) { p.asApp("AZURE_CLIENT_SECRET", secret) }},
		"add a federated credential": {keychain.ProviderDenied, func(p *pod) {
			p.asApp("AZURE_FEDERATED_TOKEN_FILE", p.WriteFile("jwt", []byte(keychaintest.ServiceAccountToken("a", "b", "c"))))
		}},
		"TryAutoDetect": {keychain.InvalidConfig, func(p *pod) {
			p.asApp("AZURE_CLIENT_SECRET", secret)
			p.Setenv("MSAL_FORCE_REGION", "TryAutoDetect")
		}},
		"the token file /no/jwt":       {keychain.InvalidConfig, func(p *pod) { p.asApp("AZURE_FEDERATED_TOKEN_FILE", "/no/jwt") }},
		"holds no certificate":         {keychain.InvalidConfig, func(p *pod) { p.asApp("AZURE_CLIENT_CERTIFICATE_PATH", p.WriteFile("c", []byte(secret))) }},
		"without both AZURE_TENANT_ID": {keychain.InvalidConfig, func(p *pod) { p.Setenv("AZURE_CLIENT_SECRET", secret) }},
		"not an https URL":             {keychain.InvalidConfig, func(p *pod) { p.Setenv("AZURE_AUTHORITY_HOST", "http://login.example") }},
		"azure.json: JSON is cut off":  {keychain.InvalidConfig, func(p *pod) { p.useFile(`{"aadClientSecret": "` + secret) }},
		"azure.json: it has none of":   {keychain.InvalidConfig, func(p *pod) { p.useFile(`{}`) }},
		`cloud "Mars"`:                 {keychain.InvalidConfig, func(p *pod) { p.useFile(`{"cloud": "Mars"}`) }},
		"asked for the caller's TokenCredential, answered 401 invalid_client: AADSTS7000215": {keychain.ProviderDenied, func(p *pod) {
			p.opts.Credential = p.ownCredential(secret)
		}},
		"failed: broker is down": {keychain.ProviderUnavailable, func(p *pod) { p.opts.Credential = brokenCredential{} }},
	} {
		t.Run(text, func(t *testing.T) {
			p := newPod(t, "", "one", "two")
			tt.setUp(p)
			_, err := p.provider().Fetch(t.Context(), rig.Request(repo))
			rig.Equal(t, "blamed on the target", rig.Error(t, err, tt.reason, text).TargetCaused, false)
			if n := p.IMDS.Count() + p.Entra.Count(); n > 2 {
				t.Errorf("%d requests: the SDK has retried", n)
			}
		})
	}
}

func TestAnotherCloudGetsNoToken(t *testing.T) {
	for name, managed := range map[string][]string{"by its authority": nil, "by its IMDS": {"node"}} {
		t.Run(name, func(t *testing.T) {
			p := newPod(t, "AzureChinaCloud", managed...)
			p.push(host)
			_, resolver := p.start(t)
			rig.Fails(t, resolver, image, keychain.PartitionMismatch, "AzureChinaCloud", "AzurePublicCloud")
			rig.Equal(t, "exchanges", p.Exchange.Count(), 0)
		})
	}
}

func TestCallersCredentialIsOfThePublicCloud(t *testing.T) {
	p := newPod(t, "", "node")
	p.opts.Credential = p.ownCredential(p.Secret("app"))
	_, err := p.provider().Fetch(t.Context(), rig.Request("acme.azurecr.cn/app"))
	rig.Error(t, err, keychain.PartitionMismatch, "AZURE_AUTHORITY_HOST")
}

func TestExchange(t *testing.T) {
	t.Run("one registry's refusal degrades nothing", func(t *testing.T) {
		p := newPod(t, "")
		p.push(host)
		p.Exchange.SetFault(keychaintest.Fault{Status: 401, Body: `{"errors": [{"code": "UNAUTHORIZED", "message": "unknown tenant"}]}`})
		chain, resolver := p.start(t)
		rig.Fails(t, resolver, image, keychain.ProviderDenied, "UNAUTHORIZED: unknown tenant", p.ClientID, "AcrPull")
		rig.Equal(t, "degraded", chain.Status().Degraded(), false)
	})
	t.Run("it follows no redirect", func(t *testing.T) {
		p := newPod(t, "")
		p.Serve(http.RedirectHandler("https://elsewhere.example/", http.StatusTemporaryRedirect), host)
		elsewhere := p.Serve(http.NotFoundHandler(), "elsewhere.example")
		_, err := p.provider().Fetch(t.Context(), rig.Request(repo))
		rig.Error(t, err, keychain.ProviderUnavailable, "307")
		rig.Equal(t, "requests elsewhere", elsewhere.Count(), 0)
	})
	t.Run("its token's exp is the expiry", func(t *testing.T) {
		p := newPod(t, "")
		p.push(host)
		result, err := p.provider().Fetch(t.Context(), rig.Request(repo))
		rig.NoError(t, err)
		rig.Equal(t, "life", time.Until(result.Credentials[0].Expires).Round(time.Minute), 3*time.Hour)
	})
}

func TestSlowIMDS(t *testing.T) {
	p := newPod(t, "", "node")
	p.push(host)
	p.IMDS.SetFault(keychaintest.Fault{Delay: 80 * time.Second, Status: 403})
	chain, resolver := p.start(t)
	_, err := resolver.Digest(rig.Within(t, time.Second), image)
	rig.Error(t, err, keychain.ProviderTimeout, "acr")
	rig.Until(t, "it gives up", func() bool { return chain.Status().Degraded() })
	rig.Fails(t, resolver, image, keychain.ProviderTimeout, "Azure's IMDS")
	rig.Equal(t, "requests", p.IMDS.Count(), 1)
}

// MSAL keeps managed identities' tokens in a package variable, whatever their endpoint.
func TestNoTokenFromMSALsGlobalCache(t *testing.T) {
	for range 2 {
		p := newPod(t, "", "node")
		_, resolver := p.start(t)
		rig.Resolves(t, resolver, image, p.push(host))
	}
}

func TestAz(t *testing.T) {
	for text, tt := range map[string]struct {
		script string
		reason keychain.Reason
	}{
		"asked for az's account, answered 401": {`[ "$6" = https://containerregistry.azure.net ] && echo '{"accessToken": "` + secret + `", "expires_on": 9999999999}'`, keychain.ProviderDenied},
		"az is not logged in":                  {`echo "Please run 'az login' to setup account." >&2; exit 1`, keychain.Unauthorized},
		"Entra ID refuses az's login":          {`echo "AADSTS700082 ` + secret + ` az login" >&2; exit 1`, keychain.ProviderDenied},
	} {
		t.Run(text, func(t *testing.T) {
			p := &pod{Network: rig.Network(t)}
			p.Azure = p.Network.Azure()
			p.push(host)
			rig.Script(t, p.Network, "az", tt.script)
			_, resolver := p.start(t)
			rig.Fails(t, resolver, image, tt.reason, text)
		})
	}
}

func TestContract(t *testing.T) {
	p := newPod(t, "")
	p.push(host)
	rig.NoError(t, keychaintest.CheckProvider(p.provider(), rig.Request(repo), rig.Request("gone.azurecr.io/app"), rig.Request("acme.azurecr.cn/app")))
}

func Example() {
	network := keychaintest.NewNetwork()
	defer network.Close()
	network.AKS(keychaintest.AKSOptions{ManagedIdentities: []string{"kubelet"}}).Registry("acme.azurecr.io").Push("app:v1")

	// Outside a test, leave the transports out.
	chain := keychain.New(keychain.Options{}, acr.New(acr.Options{Transport: network.Transport(), MetadataTransport: network.Transport()}))
	defer chain.Close()
	image, err := resolve.New(chain, resolve.Options{Transport: network.Transport()}).Digest(context.Background(), "acme.azurecr.io/app:v1")
	fmt.Println(image.Trace, err)
	// Output: acr the managed identity: accepted <nil>
}

package keychaintest

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
)

// acrResource is the audience of the Entra ID access tokens that only ACR accepts.
const acrResource = "https://containerregistry.azure.net"

// Azure is a fake of Entra ID and ACR in Azure's three clouds, with one tenant.
// The embedded Issuer issues ACR refresh tokens, which last three hours. An
// identity is named by its client ID.
//
// Its methods are safe for concurrent use.
type Azure struct {
	*Issuer
	// Entra serves Entra ID, at each cloud's login host.
	Entra *Server
	// Exchange serves /oauth2/exchange for every registry. Like ACR, it also takes
	// tokens for Azure Resource Manager (ARM), unless RefuseARMTokens says otherwise.
	Exchange *Server
	// IMDS is the instance metadata service. It is nil unless Network.AKS made this
	// fake.
	IMDS *Server
	// TenantID is the only tenant.
	TenantID string
	// ClientID is the identity that Network.AKS gave the pod.
	ClientID string

	network      *Network
	accessTokens *Issuer                         // issues Entra ID access tokens
	secrets      syncMap[string, string]         // client secrets, by client ID
	keys         syncMap[string, *rsa.PublicKey] // certificate keys, by client ID
	trusts       syncMap[trust, string]          // the token audience that each trust requires
	armOnly      syncMap[string, bool]           // by client ID
	refusesARM   syncMap[string, bool]           // by the registry's host
	cloud        cloudhost.AzureCloud            // that the process is in
}

// AKSOptions describe a pod on AKS.
type AKSOptions struct {
	// Cloud is AzurePublicCloud, the default, AzureChinaCloud or AzureUSGovernmentCloud.
	Cloud string
	// ManagedIdentities are the client IDs of the node's identities. If there are
	// any, the pod gets no workload identity, and Azure.ClientID is the first of
	// them.
	ManagedIdentities []string
	// NoIdentity gives the pod no workload identity, even if the node has no managed
	// one. IMDS then answers "Identity not found".
	NoIdentity bool
}

// Azure adds Entra ID to the network. Unlike AKS, it gives the process no Azure
// identity.
func (n *Network) Azure() *Azure {
	z := &Azure{Issuer: newIssuer(3 * time.Hour), network: n, cloud: cloudhost.AzureClouds[0], accessTokens: newIssuer(time.Hour), TenantID: "7e4a4700-0000-4000-8000-000000000001"}
	z.Entra, z.Exchange = n.Serve(http.HandlerFunc(z.serveEntra)), n.Serve(http.HandlerFunc(z.serveExchange))
	for _, cloud := range cloudhost.AzureClouds {
		n.route(z.Entra, cloud.Authority)
	}
	return z
}

// AKS makes this process look like a pod on AKS. It calls Isolate.
func (n *Network) AKS(opts AKSOptions) *Azure {
	n.Isolate()
	z := n.Azure()
	i := slices.IndexFunc(cloudhost.AzureClouds[:], func(c cloudhost.AzureCloud) bool { return c.Name == cmp.Or(opts.Cloud, c.Name) })
	if i < 0 {
		panic("keychaintest: no Azure cloud is named " + opts.Cloud)
	}
	z.cloud = cloudhost.AzureClouds[i]
	z.IMDS = n.serveMetadata(z.imds(slices.Clone(opts.ManagedIdentities)), "/metadata/", http.Header{"Server": {"IMDS/150.870.65.1"}})
	if len(opts.ManagedIdentities) > 0 {
		z.ClientID = opts.ManagedIdentities[0]
		return z
	}
	if opts.NoIdentity {
		return z
	}
	const audience = "api://AzureADTokenExchange"
	z.ClientID = "c11e4700-0000-4000-8000-000000000001"
	z.Trust(z.ClientID, ServiceAccountSubject(podNamespace, podAccount), audience)
	n.Setenv("AZURE_TENANT_ID", z.TenantID)
	n.Setenv("AZURE_CLIENT_ID", z.ClientID)
	n.Setenv("AZURE_AUTHORITY_HOST", "https://"+z.cloud.Authority+"/")
	n.Setenv("AZURE_FEDERATED_TOKEN_FILE", n.WriteFile("aks/token", []byte(ServiceAccountToken(podNamespace, podAccount, audience))))
	return z
}

// Registry adds an ACR registry. It accepts the tokens that this fake issued in
// the registry's own cloud. The pod's ClientID may pull from every repository.
func (z *Azure) Registry(host string) *Registry {
	r := z.network.registry(host, RegistryOptions{}, vendorRules{
		tokenPath: "/oauth2/token", scopeDeniedStatus: http.StatusUnauthorized,
		login: func(host, user, password string) (claims, bool) {
			c, ok := z.verify(password, host)
			return c, ok && (user == "" || user == "00000000-0000-0000-0000-000000000000")
		},
	})
	z.network.route(z.Exchange, host+"/oauth2/exchange")
	if z.ClientID != "" {
		r.Allow(z.ClientID, "*", CanPull)
	}
	return r
}

// Secret returns a new client secret for the application. Its previous secret
// stops working.
func (z *Azure) Secret(clientID string) string {
	secret := SecretMark + rand.Text()
	z.secrets.set(clientID, secret)
	return secret
}

// Certificate returns a new certificate and private key for the application, as
// PEM. Its previous certificate stops working.
func (z *Azure) Certificate(clientID string) []byte {
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	z.keys.set(clientID, &key.PublicKey)
	der := must(x509.CreateCertificate(rand.Reader, certificateTemplate(clientID), certificateTemplate(clientID), key.Public(), key))
	return slices.Concat(encodePEM("CERTIFICATE", der), encodePEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))))
}

// Trust adds a federated credential: the ServiceAccount with this subject may sign
// in as the application, using a token for audience.
func (z *Azure) Trust(clientID, subject, audience string) {
	z.trusts.set(trust{clientID, subject}, audience)
}

// AccessToken returns a new Entra ID access token for an identity and a resource,
// such as "https://containerregistry.azure.net". It is for a script that stands in
// for az or azd to print.
func (z *Azure) AccessToken(clientID, resource string) string {
	token, _ := z.accessTokens.issue(claims{Subject: clientID, Audience: audiences{resource}, Issuer: z.cloud.Authority})
	return token
}

// Principal returns the client ID that an ACR refresh token or an Entra ID access
// token was issued to, or "" if it is neither.
func (z *Azure) Principal(token string) string {
	return cmp.Or(z.Issuer.Principal(token), z.accessTokens.Principal(token))
}

// OnlyARMTokens makes Entra ID and the managed identity endpoints refuse the
// identity a token for any resource but ARM.
func (z *Azure) OnlyARMTokens(clientID string) { z.armOnly.set(clientID, true) }

// RefuseARMTokens makes the registry at host refuse tokens for ARM, as
// "az acr config authentication-as-arm update --status disabled" does.
func (z *Azure) RefuseARMTokens(host string) { z.refusesARM.set(host, true) }

// isARM reports whether resource is one of the audiences of ARM, in any cloud.
func isARM(resource string) bool {
	host := strings.TrimSuffix(strings.TrimPrefix(resource, "https://"), "/")
	return slices.Contains([]string{
		"management.azure.com", "management.chinacloudapi.cn", "management.usgovcloudapi.net",
		"management.core.windows.net", "management.core.chinacloudapi.cn", "management.core.usgovcloudapi.net",
	}, host)
}

// serveEntra serves instance discovery, OpenID discovery and the client
// credentials grant, with a secret, a certificate or a federated token. See
// https://learn.microsoft.com/entra/identity-platform/v2-oauth2-client-creds-grant-flow.
func (z *Azure) serveEntra(w http.ResponseWriter, r *http.Request) {
	refuse := func(status int, code, message string) {
		oauthError(w, status, "invalid_client", fmt.Sprintf("AADSTS%s: %s Trace ID: %s Timestamp: %s", code, message, rand.Text(), time.Now().UTC().Format("2006-01-02 15:04:05Z")))
	}
	base := "https://" + r.Host + "/" + z.TenantID
	client, secret, assertion := r.PostFormValue("client_id"), r.PostFormValue("client_secret"), r.PostFormValue("client_assertion")
	federated := readClaims(assertion)
	resource, _, _ := strings.Cut(r.PostFormValue("scope"), "/.default")
	switch audience := z.trusts.get(trust{client, federated.Subject}); {
	case r.URL.Path == "/common/discovery/instance":
		writeJSON(w, http.StatusOK, jsonObject{
			"tenant_discovery_endpoint": base + "/v2.0/.well-known/openid-configuration",
			"metadata":                  []jsonObject{{"preferred_network": r.Host, "preferred_cache": r.Host, "aliases": []string{r.Host}}},
		})
	case !strings.HasPrefix(r.URL.Path, "/"+z.TenantID+"/"):
		refuse(http.StatusBadRequest, "90002", "Tenant not found.")
	case strings.HasSuffix(r.URL.Path, "/openid-configuration"):
		writeJSON(w, http.StatusOK, jsonObject{"issuer": base + "/v2.0", "authorization_endpoint": base + "/oauth2/v2.0/authorize", "token_endpoint": base + "/oauth2/v2.0/token"})
	case assertion == "" && (secret == "" || secret != z.secrets.get(client)):
		refuse(http.StatusUnauthorized, "7000215", "Invalid client secret provided.")
	case assertion != "" && audience == "" && !signedBy(assertion, z.keys.get(client)):
		refuse(http.StatusUnauthorized, "700213", "No matching federated identity record found for presented assertion subject.")
	case audience != "" && !federated.validFor(audience):
		refuse(http.StatusUnauthorized, "700212", "No matching federated identity record found for presented assertion audience.")
	case z.armOnly.get(client) && !isARM(resource):
		oauthError(w, http.StatusBadRequest, "invalid_resource", "AADSTS500011: The resource principal named "+resource+" was not found in the tenant.")
	default:
		token, issued := z.accessTokens.issue(claims{Subject: client, Audience: audiences{resource}, Issuer: r.Host})
		writeJSON(w, http.StatusOK, jsonObject{"access_token": token, "token_type": "Bearer", "expires_in": issued.expiresIn()})
	}
}

// serveExchange exchanges an Entra ID access token for an ACR refresh token. See
// https://github.com/Azure/acr/blob/master/docs/AAD-OAuth.md.
func (z *Azure) serveExchange(w http.ResponseWriter, r *http.Request) {
	token, audience := r.PostFormValue("access_token"), acrResource
	if sent := readClaims(token).Audience; len(sent) == 1 && isARM(sent[0]) && !z.refusesARM.get(r.Host) {
		audience = sent[0]
	}
	who, ok := z.accessTokens.verify(token, audience)
	cloud, known := cloudhost.ACR(r.Host)
	if !ok || (known && cloud.Authority != who.Issuer) || r.PostFormValue("service") != r.Host || r.PostFormValue("grant_type") != "access_token" {
		registryError(w, http.StatusUnauthorized, "UNAUTHORIZED", "the access token is not good for this registry. CorrelationId: "+rand.Text())
		return
	}
	refreshToken, _ := z.issueJWT(claims{Subject: who.Subject, Audience: audiences{r.Host}})
	writeJSON(w, http.StatusOK, jsonObject{"refresh_token": refreshToken})
}

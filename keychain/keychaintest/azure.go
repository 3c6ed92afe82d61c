package keychaintest

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
)

// acrResource is the audience of the Entra ID access tokens that ACR accepts.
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
	// Exchange serves /oauth2/exchange for every registry.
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
}

// AKSOptions describe a pod on AKS.
type AKSOptions struct {
	// Cloud is AzurePublicCloud, the default, AzureChinaCloud or AzureUSGovernmentCloud.
	Cloud string
	// ManagedIdentities are the client IDs of the node's identities. If there are
	// any, the pod gets no workload identity, and Azure.ClientID is the first of
	// them.
	ManagedIdentities []string
}

// Azure adds Entra ID to the network. Unlike AKS, it gives the process no Azure
// identity.
func (n *Network) Azure() *Azure {
	z := &Azure{Issuer: newIssuer(3 * time.Hour), network: n, accessTokens: newIssuer(time.Hour), TenantID: "7e4a4700-0000-4000-8000-000000000001"}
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
	cloud := cloudhost.AzureClouds[i]
	z.IMDS = n.Serve(z.imds(cloud, slices.Clone(opts.ManagedIdentities)), "http://"+metadataAddress+"/metadata/")
	if len(opts.ManagedIdentities) > 0 {
		z.ClientID = opts.ManagedIdentities[0]
		return z
	}
	const audience = "api://AzureADTokenExchange"
	z.ClientID = "c11e4700-0000-4000-8000-000000000001"
	z.Trust(z.ClientID, ServiceAccountSubject(podNamespace, podAccount), audience)
	n.Setenv("AZURE_TENANT_ID", z.TenantID)
	n.Setenv("AZURE_CLIENT_ID", z.ClientID)
	n.Setenv("AZURE_AUTHORITY_HOST", "https://"+cloud.Authority+"/")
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

// serveEntra serves OpenID discovery and the client credentials grant, with a
// secret, a certificate or a federated token. See
// https://learn.microsoft.com/entra/identity-platform/v2-oauth2-client-creds-grant-flow.
func (z *Azure) serveEntra(w http.ResponseWriter, r *http.Request) {
	refuse := func(status int, code, message string) {
		oauthError(w, status, "invalid_client", fmt.Sprintf("AADSTS%s: %s Trace ID: %s Timestamp: %s", code, message, rand.Text(), time.Now().UTC().Format("2006-01-02 15:04:05Z")))
	}
	base := "https://" + r.Host + "/" + z.TenantID
	client, secret, assertion := r.PostFormValue("client_id"), r.PostFormValue("client_secret"), r.PostFormValue("client_assertion")
	federated := readClaims(assertion)
	switch audience := z.trusts.get(trust{client, federated.Subject}); {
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
	default:
		resource, _, _ := strings.Cut(r.PostFormValue("scope"), "/.default")
		token, issued := z.accessTokens.issue(claims{Subject: client, Audience: audiences{resource}, Issuer: r.Host})
		writeJSON(w, http.StatusOK, jsonObject{"access_token": token, "token_type": "Bearer", "expires_in": issued.expiresIn()})
	}
}

// imds returns the metadata service of a node with the assigned managed
// identities. See
// https://learn.microsoft.com/entra/identity/managed-identities-azure-resources/how-to-use-vm-token.
func (z *Azure) imds(cloud cloudhost.AzureCloud, assigned []string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Server", "IMDS/150.870.65.1")
		client, resource := r.FormValue("client_id"), r.FormValue("resource")
		if id := r.FormValue("msi_res_id"); id != "" { // in this fake, a resource ID ends in the client ID
			client = id[strings.LastIndexByte(id, '/')+1:]
		}
		switch {
		case r.Header.Get("Metadata") != "true":
			oauthError(w, http.StatusBadRequest, "bad_request_102", "Required metadata header not specified")
		case r.URL.Path == "/metadata/instance/compute/azEnvironment":
			_, _ = io.WriteString(w, cloud.Name)
		case client == "" && len(assigned) > 1:
			oauthError(w, http.StatusBadRequest, "invalid_request", "Multiple user assigned identities exist, please specify the clientId / resourceId of the identity in the token request")
		case len(assigned) == 0, client != "" && !slices.Contains(assigned, client):
			oauthError(w, http.StatusBadRequest, "invalid_request", "Identity not found")
		default:
			token, issued := z.accessTokens.issue(claims{Subject: cmp.Or(client, assigned[0]), Audience: audiences{resource}, Issuer: cloud.Authority})
			writeJSON(w, http.StatusOK, jsonObject{
				"access_token": token, "token_type": "Bearer", "resource": resource,
				"expires_in": strconv.Itoa(issued.expiresIn()), "expires_on": strconv.FormatInt(issued.expiry().Unix(), 10),
			})
		}
	}
}

// serveExchange exchanges an Entra ID access token for an ACR refresh token. See
// https://github.com/Azure/acr/blob/master/docs/AAD-OAuth.md.
func (z *Azure) serveExchange(w http.ResponseWriter, r *http.Request) {
	who, ok := z.accessTokens.verify(r.PostFormValue("access_token"), acrResource)
	cloud, known := cloudhost.ACR(r.Host)
	if !ok || (known && cloud.Authority != who.Issuer) || r.PostFormValue("service") != r.Host || r.PostFormValue("grant_type") != "access_token" {
		registryError(w, http.StatusUnauthorized, "UNAUTHORIZED", "the access token is not good for this registry. CorrelationId: "+rand.Text())
		return
	}
	token, _ := z.issueJWT(claims{Subject: who.Subject, Audience: audiences{r.Host}})
	writeJSON(w, http.StatusOK, jsonObject{"refresh_token": token})
}

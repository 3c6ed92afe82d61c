package keychaintest

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

const (
	gkePool        = "project.svc.id.goog"
	gkeAudience    = "identitynamespace:" + gkePool + ":https://container.googleapis.com/v1/projects/project/locations/us-central1/clusters/cluster"
	googleTokenURL = "https://oauth2.googleapis.com/token"
)

// Google is a fake of Google Cloud's token APIs. The embedded Issuer issues access
// tokens, which last an hour. An identity is named by its email address or, if it
// is federated, by its subject.
//
// Its methods are safe for concurrent use.
type Google struct {
	*Issuer
	// TokenAPI serves the OAuth token endpoint, STS and impersonation.
	TokenAPI *Server
	// Metadata is the metadata server. It is nil unless Network.GKE made this fake.
	// Like GKE's, it hands out the same token until that has five minutes left.
	// RevokeTokens and SetTokenLifetime make it issue a new one.
	Metadata *Server
	// ServiceAccount is the email address of the identity that Network.GKE gave the
	// pod.
	ServiceAccount string

	network       *Network
	refreshTokens *Issuer                         // issues the tokens in UserFile
	keys          syncMap[string, *rsa.PublicKey] // service account keys, by email address
	pools         syncMap[string, string]         // for each STS audience, the audience that a subject token must have
	trusts        syncMap[trust, bool]            // who may impersonate whom
	podToken      atomic.Pointer[podToken]        // nil until the metadata server has issued one
}

// A podToken is the token that the metadata server is handing out.
type podToken struct {
	value    string
	lifetime int64 // the Issuer's, when it was issued
}

// Google adds Google's token APIs to the network. Unlike GKE, it gives the process
// no Google identity.
func (n *Network) Google() *Google {
	g := &Google{Issuer: newIssuer(time.Hour), network: n, refreshTokens: newIssuer(365 * 24 * time.Hour)}
	g.TokenAPI = n.Serve(http.HandlerFunc(g.serveToken), "oauth2.googleapis.com", "sts.googleapis.com", "iamcredentials.googleapis.com")
	return g
}

// GKE makes this process look like a pod on GKE, in a cluster with workload
// identity. It calls Isolate.
func (n *Network) GKE() *Google {
	n.Isolate()
	g := n.Google()
	g.ServiceAccount = "controller@project.iam.gserviceaccount.com"
	g.pools.set(gkeAudience, gkePool)
	g.Metadata = n.serveMetadata(http.HandlerFunc(g.serveMetadata), "/computeMetadata/", http.Header{"Metadata-Flavor": {"Google"}})
	n.route(g.Metadata, "http://metadata.google.internal")
	return g
}

// Registry adds a registry that accepts the access tokens that this fake issued.
// The pod's ServiceAccount may pull from every repository.
func (g *Google) Registry(host string) *Registry {
	r := g.network.registry(host, RegistryOptions{}, vendorRules{
		tokenPath: "/v2/token", scopeDeniedStatus: http.StatusForbidden,
		login: func(_, user, password string) (claims, bool) {
			c, ok := g.verify(password, "google")
			return c, ok && (user == "oauth2accesstoken" || user == "_token")
		},
	})
	if g.ServiceAccount != "" {
		r.Allow(g.ServiceAccount, "*", CanPull)
	}
	return r
}

// KeyFile returns a credentials file with a new key for the service account. Its
// previous key stops working.
func (g *Google) KeyFile(email string) []byte {
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	g.keys.set(email, &key.PublicKey)
	return must(json.MarshalIndent(jsonObject{
		"type": "service_account", "client_email": email, "token_uri": googleTokenURL,
		"private_key": string(encodePEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))),
	}, "", "  "))
}

// UserFile returns a credentials file like the one that "gcloud auth
// application-default login" writes.
func (g *Google) UserFile(email string) []byte {
	refresh, _ := g.refreshTokens.issue(claims{Subject: email, Audience: audiences{"refresh"}})
	return must(json.MarshalIndent(jsonObject{"type": "authorized_user", "client_id": "gcloud", "client_secret": SecretMark, "refresh_token": refresh}, "", "  "))
}

// AddProvider adds a workload identity federation provider, "projects/...", that
// accepts Kubernetes ServiceAccount tokens for audience.
func (g *Google) AddProvider(provider, audience string) {
	g.pools.set("//iam.googleapis.com/"+provider, audience)
}

// Trust lets an identity impersonate the service account with this email address.
func (g *Google) Trust(email, identity string) { g.trusts.set(trust{email, identity}, true) }

// AccessToken returns a new access token for identity, for a script that stands in
// for gcloud to print.
func (g *Google) AccessToken(identity string) string {
	token, _ := g.issue(claims{Subject: identity, Audience: audiences{"google"}})
	return token
}

// writePodToken responds with the pod's token, which it replaces only shortly
// before it expires. See
// https://cloud.google.com/compute/docs/access/authenticate-workloads.
func (g *Google) writePodToken(w http.ResponseWriter) {
	token := cmp.Or(g.podToken.Load(), new(podToken))
	c, valid := g.verify(token.value, "google")
	if lifetime := g.lifetime.Load(); !valid || token.lifetime != lifetime || c.Subject != g.ServiceAccount || time.Until(c.expiry()) <= 5*time.Minute {
		token = &podToken{g.AccessToken(g.ServiceAccount), lifetime}
		g.podToken.Store(token)
	}
	writeJSON(w, http.StatusOK, jsonObject{"access_token": token.value, "token_type": "Bearer", "expires_in": readClaims(token.value).expiresIn()})
}

// writeToken responds with a new access token for identity.
func (g *Google) writeToken(w http.ResponseWriter, identity string) {
	token, issued := g.issue(claims{Subject: identity, Audience: audiences{"google"}})
	writeJSON(w, http.StatusOK, jsonObject{"access_token": token, "token_type": "Bearer", "expires_in": issued.expiresIn()})
}

func (g *Google) serveMetadata(w http.ResponseWriter, r *http.Request) {
	path := strings.TrimPrefix(r.URL.Path, "/computeMetadata/v1/")
	value, known := map[string]string{
		"project/project-id": "project", "instance/attributes/cluster-location": "us-central1", "instance/attributes/cluster-name": "cluster",
	}[path]
	switch {
	case r.Header.Get("Metadata-Flavor") != "Google":
		http.Error(w, "Missing Metadata-Flavor:Google header.", http.StatusForbidden)
	case path == "instance/service-accounts/default/token":
		g.writePodToken(w)
	case known:
		_, _ = io.WriteString(w, value)
	default:
		http.NotFound(w, r)
	}
}

// serveToken serves impersonation and three OAuth grants:
//   - a service account's signed JWT (https://www.rfc-editor.org/rfc/rfc7523#section-2.1);
//   - a user's refresh token (https://www.rfc-editor.org/rfc/rfc6749#section-6);
//   - a federated token (https://www.rfc-editor.org/rfc/rfc8693#section-2.1).
func (g *Google) serveToken(w http.ResponseWriter, r *http.Request) {
	if account, ok := strings.CutSuffix(r.URL.Path, ":generateAccessToken"); ok {
		g.impersonate(w, r, account[strings.LastIndexByte(account, '/')+1:])
		return
	}
	var who claims
	var ok bool
	switch r.PostFormValue("grant_type") {
	case "urn:ietf:params:oauth:grant-type:jwt-bearer":
		assertion := r.PostFormValue("assertion")
		who = readClaims(assertion)
		who.Subject, ok = who.Issuer, who.validFor(googleTokenURL) && signedBy(assertion, g.keys.get(who.Issuer))
	case "refresh_token":
		who, ok = g.refreshTokens.verify(r.PostFormValue("refresh_token"), "refresh")
	case "urn:ietf:params:oauth:grant-type:token-exchange":
		who = readClaims(r.PostFormValue("subject_token"))
		ok = who.validFor(g.pools.get(r.PostFormValue("audience")))
	}
	if !ok {
		oauthError(w, http.StatusBadRequest, "invalid_grant", "The signature, audience or expiry is not valid.")
		return
	}
	g.writeToken(w, who.Subject)
}

// impersonate serves generateAccessToken. See
// https://cloud.google.com/iam/docs/reference/credentials/rest/v1/projects.serviceAccounts/generateAccessToken.
func (g *Google) impersonate(w http.ResponseWriter, r *http.Request, email string) {
	who, ok := g.verify(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), "google")
	if !ok || !g.trusts.get(trust{email, who.Subject}) {
		writeJSON(w, http.StatusForbidden, jsonObject{"error": jsonObject{
			"code": http.StatusForbidden, "status": "PERMISSION_DENIED", "message": "Permission 'iam.serviceAccounts.getAccessToken' denied on resource",
		}})
		return
	}
	token, issued := g.issue(claims{Subject: email, Audience: audiences{"google"}})
	writeJSON(w, http.StatusOK, jsonObject{"accessToken": token, "expireTime": issued.expiry().UTC().Format(time.RFC3339Nano)})
}

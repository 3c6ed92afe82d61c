package keychaintest

import (
	"cmp"
	"crypto/rand"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// AppService makes this process look like an app on App Service that has a managed
// identity, and returns the endpoint that gives its tokens. It calls Isolate. See
// https://learn.microsoft.com/azure/app-service/overview-managed-identity.
func (z *Azure) AppService(clientID string) *Server {
	secret := SecretMark + rand.Text()
	s := z.network.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Identity-Header") != secret {
			oauthError(w, http.StatusUnauthorized, "unauthorized", "The identity header is not valid")
			return
		}
		z.writeManagedToken(w, r, []string{clientID})
	}))
	z.network.Isolate()
	z.network.Setenv("IDENTITY_ENDPOINT", s.URL()+"/msi/token")
	z.network.Setenv("IDENTITY_HEADER", secret)
	return s
}

// CloudShell makes this process look like one in a user's Cloud Shell, and returns
// the endpoint that gives the user's tokens. It calls Isolate, and OnlyARMTokens
// for the user.
func (z *Azure) CloudShell(user string) *Server {
	z.OnlyARMTokens(user)
	s := z.network.Serve(z.imds([]string{user}))
	z.network.Isolate()
	z.network.Setenv("MSI_ENDPOINT", s.URL()+"/oauth2/token")
	return s
}

// imds returns the metadata service of a machine with the assigned managed
// identities. See
// https://learn.microsoft.com/entra/identity/managed-identities-azure-resources/how-to-use-vm-token.
func (z *Azure) imds(assigned []string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Metadata") != "true":
			oauthError(w, http.StatusBadRequest, "bad_request_102", "Required metadata header not specified")
		case r.URL.Path == "/metadata/instance/compute/azEnvironment":
			_, _ = io.WriteString(w, z.cloud.Name)
		default:
			z.writeManagedToken(w, r, assigned)
		}
	}
}

// writeManagedToken responds with a token for the assigned identity that r selects.
func (z *Azure) writeManagedToken(w http.ResponseWriter, r *http.Request, assigned []string) {
	client, resource := r.FormValue("client_id"), r.FormValue("resource")
	if id := cmp.Or(r.FormValue("msi_res_id"), r.FormValue("mi_res_id")); id != "" { // in this fake, a resource ID ends in the client ID
		client = id[strings.LastIndexByte(id, '/')+1:]
	}
	if client == "" && len(assigned) == 1 {
		client = assigned[0]
	}
	switch {
	case client == "" && len(assigned) > 1:
		oauthError(w, http.StatusBadRequest, "invalid_request", "Multiple user assigned identities exist, please specify the clientId / resourceId of the identity in the token request")
	case !slices.Contains(assigned, client):
		oauthError(w, http.StatusBadRequest, "invalid_request", "Identity not found")
	case z.armOnly.get(client) && !isARM(resource):
		writeJSON(w, http.StatusBadRequest, jsonObject{"error": jsonObject{"code": "AudienceNotSupported", "message": "Audience " + resource + " is not a supported MSI token audience."}})
	default:
		token := z.AccessToken(client, resource)
		issued := readClaims(token)
		writeJSON(w, http.StatusOK, jsonObject{
			"access_token": token, "token_type": "Bearer", "resource": resource,
			"expires_in": strconv.Itoa(issued.expiresIn()), "expires_on": strconv.FormatInt(issued.expiry().Unix(), 10),
		})
	}
}

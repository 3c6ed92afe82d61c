package keychaintest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// SSOLogin leaves the cache file that "aws sso login" would, for a user who may
// take the role with this ARN. It returns the sections that define the profile,
// for you to write to ".aws/config". It calls Isolate.
//
// The access token in the file is refused after expires. Its refresh token works
// once, and the response holds the next.
func (a *AWS) SSOLogin(profile, roleARN, region string, expires time.Time) (config string) {
	a.network.Isolate()
	accessToken := SecretMark + "-expired"
	if time.Now().Before(expires) {
		accessToken = a.ssoToken(roleARN)
	}
	startURL := "https://" + profile + ".example/start"
	a.network.WriteFile(fmt.Sprintf(".aws/sso/cache/%x.json", sha1.Sum([]byte(profile))), must(json.Marshal(jsonObject{
		"startUrl": startURL, "region": region, "accessToken": accessToken, "expiresAt": expires.UTC().Format(time.RFC3339),
		"refreshToken": a.newRefreshToken(roleARN), "clientId": "cli", "clientSecret": SecretMark + "-client",
	})))
	account, role := splitARN(roleARN)
	return fmt.Sprintf("[%s]\nsso_session = %s\nsso_account_id = %s\nsso_role_name = %s\n[sso-session %[2]s]\nsso_region = %[5]s\nsso_start_url = %s\n",
		sectionName(profile), profile, account, role, region, startURL)
}

// ConsoleLogin is like SSOLogin, but for the login_session that "aws login" makes
// for the identity with this ARN. The SDK renews the keys in the file after expires.
func (a *AWS) ConsoleLogin(profile, arn, region string, expires time.Time) (config string) {
	a.network.Isolate()
	keys := a.loginKeys(arn)
	keys["accountId"], _ = splitARN(arn)
	if keys["expiresAt"] = expires.UTC().Format(time.RFC3339); !time.Now().Before(expires) {
		keys["sessionToken"] = SecretMark + "-expired"
	}
	proofKey := must(x509.MarshalECPrivateKey(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))))
	a.network.WriteFile(fmt.Sprintf(".aws/login/cache/%x.json", sha256.Sum256([]byte(arn))), must(json.Marshal(jsonObject{
		"accessToken": keys, "refreshToken": a.newRefreshToken(arn), "clientId": "cli", "dpopKey": string(encodePEM("EC PRIVATE KEY", proofKey)),
	})))
	return fmt.Sprintf("[%s]\nlogin_session = %s\nregion = %s\n", sectionName(profile), arn, region)
}

// sectionName returns the name of a profile's section in ".aws/config".
func sectionName(profile string) string {
	if profile == "default" {
		return profile
	}
	return "profile " + profile
}

// splitARN returns the account and the name in the ARN of a role or a user.
func splitARN(arn string) (account, name string) {
	_, rest, _ := strings.Cut(arn, "::")
	account, _, _ = strings.Cut(rest, ":")
	return account, arn[strings.LastIndexByte(arn, '/')+1:]
}

func (a *AWS) ssoToken(arn string) string {
	token, _ := a.sessions.issue(claims{Subject: arn, Audience: audiences{"sso"}})
	return token
}

// loginKeys returns temporary keys for arn, in the format of the login APIs.
func (a *AWS) loginKeys(arn string) jsonObject {
	s := a.session(arn)
	return jsonObject{"accessKeyId": s["AccessKeyId"], "secretAccessKey": s["SecretAccessKey"], "sessionToken": s["Token"]}
}

func (a *AWS) newRefreshToken(arn string) string {
	token, owner := SecretMark+rand.Text(), new(atomic.Pointer[string])
	owner.Store(&arn)
	a.refreshTokens.set(token, owner)
	return token
}

// redeem uses up the refresh token in r's body, and returns the ARN that it was
// for. It returns "" if the token is unknown, or has been used.
func (a *AWS) redeem(r *http.Request) string {
	var body struct{ GrantType, RefreshToken string }
	if json.NewDecoder(r.Body).Decode(&body) != nil || body.GrantType != "refresh_token" {
		return ""
	}
	if owner := a.refreshTokens.get(body.RefreshToken); owner != nil {
		if arn := owner.Swap(nil); arn != nil {
			return *arn
		}
	}
	return ""
}

// serveSSO serves GetRoleCredentials. See
// https://docs.aws.amazon.com/singlesignon/latest/PortalAPIReference/API_GetRoleCredentials.html.
func (a *AWS) serveSSO(w http.ResponseWriter, r *http.Request) {
	who, ok := a.sessions.verify(r.Header.Get("X-Amz-Sso_bearer_token"), "sso")
	switch account, role := splitARN(who.Subject); {
	case !ok:
		writeJSON(w, http.StatusUnauthorized, jsonObject{"__type": "UnauthorizedException", "message": "Session token not found or invalid"})
	case r.FormValue("account_id") != account || r.FormValue("role_name") != role:
		writeJSON(w, http.StatusForbidden, jsonObject{"__type": "ForbiddenException", "message": "No access"})
	default:
		keys := a.loginKeys(who.Subject)
		keys["expiration"] = time.Now().Add(time.Hour).UnixMilli()
		writeJSON(w, http.StatusOK, jsonObject{"roleCredentials": keys})
	}
}

// serveSSOOIDC serves CreateToken for a refresh token. See
// https://docs.aws.amazon.com/singlesignon/latest/OIDCAPIReference/API_CreateToken.html.
func (a *AWS) serveSSOOIDC(w http.ResponseWriter, r *http.Request) {
	arn := a.redeem(r)
	if arn == "" {
		writeJSON(w, http.StatusBadRequest, jsonObject{"__type": "InvalidGrantException", "error": "invalid_grant", "error_description": "Invalid refresh token provided"})
		return
	}
	writeJSON(w, http.StatusOK, jsonObject{"accessToken": a.ssoToken(arn), "tokenType": "Bearer", "expiresIn": 3600, "refreshToken": a.newRefreshToken(arn)})
}

// serveSignIn serves CreateOAuth2Token for a refresh token. It wants a DPoP proof
// (https://www.rfc-editor.org/rfc/rfc9449), but does not check its signature.
func (a *AWS) serveSignIn(w http.ResponseWriter, r *http.Request) {
	arn := a.redeem(r)
	if arn == "" || r.Header.Get("DPoP") == "" {
		writeJSON(w, http.StatusUnauthorized, jsonObject{"__type": "AccessDeniedException", "error": "TOKEN_EXPIRED", "message": "The refresh token has expired."})
		return
	}
	writeJSON(w, http.StatusOK, jsonObject{"accessToken": a.loginKeys(arn), "tokenType": "aws_sigv4", "expiresIn": 900, "refreshToken": a.newRefreshToken(arn)})
}

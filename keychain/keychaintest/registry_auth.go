package keychaintest

import (
	"fmt"
	"net/http"
	"strings"
)

// registryError writes an error in the format of
// https://github.com/opencontainers/distribution-spec/blob/main/spec.md#error-codes.
func registryError(w http.ResponseWriter, status int, code, message string) {
	writeJSON(w, status, jsonObject{"errors": []jsonObject{{"code": code, "message": message}}})
}

// requiredAccess returns the repository that req is for ("" if none), and the
// access that req needs.
func requiredAccess(req *http.Request) (string, Access) {
	path, end := strings.TrimPrefix(req.URL.Path, "/v2/"), 0
	for _, keyword := range []string{"/manifests/", "/blobs/", "/tags/", "/referrers/"} {
		end = max(end, strings.LastIndex(path, keyword))
	}
	if (req.Method == http.MethodGet || req.Method == http.MethodHead) && !strings.Contains(path, "/blobs/uploads/") {
		return path[:end], CanPull
	}
	return path[:end], CanPush
}

func (r *Registry) handle(w http.ResponseWriter, req *http.Request) {
	switch {
	case req.URL.Path == r.vendor.tokenPath && !r.opts.Basic:
		r.serveToken(w, req)
	case r.opts.Basic && r.authorizeBasic(w, req), !r.opts.Basic && r.authorizeBearer(w, req):
		r.serveContent(w, req)
	}
}

// login checks a user name and password against the added users, then against the
// cloud's tokens. An empty user means that password is an identity token.
func (r *Registry) login(req *http.Request, user, password string) (c claims, ok bool) {
	if user == "" { // an identity token
		user = r.userByPassword.get(password)
	}
	if known := r.passwords.get(user); known != nil && *known == password {
		return claims{Subject: user}, true
	}
	if r.vendor.login == nil {
		return claims{}, false
	}
	return r.vendor.login(strings.TrimSuffix(req.Host, ":443"), user, password)
}

// authorizeBasic reports whether req may go ahead. If not, it writes the refusal.
// See https://www.rfc-editor.org/rfc/rfc7617.
func (r *Registry) authorizeBasic(w http.ResponseWriter, req *http.Request) bool {
	repository, access := requiredAccess(req)
	user, password, sent := req.BasicAuth()
	who, known := r.login(req, user, password)
	switch {
	case known && repository == "", (known || !sent) && repository != "" && r.access(who.Subject, repository)&access != 0:
		return true
	case r.vendor.ecr && known:
		registryError(w, http.StatusForbidden, "DENIED", "User: "+who.Subject+" is not authorized to perform: ecr:BatchGetImage")
	case r.vendor.ecr && who.Subject != "" && !strings.Contains(req.Host, "."+who.Audience[0]+"."): // a token for another region
		w.WriteHeader(http.StatusBadRequest)
	case r.vendor.ecr && who.Subject != "":
		registryError(w, http.StatusForbidden, "DENIED", "Your authorization token has expired. Reauthenticate and try again.")
	default:
		w.Header().Set("WWW-Authenticate", `Basic realm="keychaintest"`)
		registryError(w, http.StatusUnauthorized, "UNAUTHORIZED", "authentication required")
	}
	return false
}

// authorizeBearer reports whether req has a bearer token that allows it. If not,
// it writes the refusal, normally with a challenge. See
// https://distribution.github.io/distribution/spec/auth/token/.
func (r *Registry) authorizeBearer(w http.ResponseWriter, req *http.Request) bool {
	repository, access := requiredAccess(req)
	token, valid := r.verify(strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer "), req.Host)
	switch {
	case valid && (repository == "" || token.Access[repository]&access != 0):
		return true
	case r.vendor.ecr && !valid && token.Expires != 0: // ECR Public gives no challenge
		registryError(w, http.StatusBadRequest, "DENIED", "Your Authorization Token is invalid.")
		return false
	}
	scheme := "https"
	if req.TLS == nil {
		scheme = "http"
	}
	challenge := fmt.Sprintf(`Bearer realm="%s://%s%s",service=%q`, scheme, req.Host, r.vendor.tokenPath, req.Host)
	if repository != "" {
		challenge += fmt.Sprintf(`,scope="repository:%s:%s"`, repository, map[Access]string{CanPull: "pull", CanPush: "pull,push"}[access])
	}
	w.Header().Set("WWW-Authenticate", challenge)
	registryError(w, http.StatusUnauthorized, "UNAUTHORIZED", "authentication required")
	return false
}

// tokenRequestLogin returns the login in a request for a token: that of an OAuth
// password or refresh token grant in a POST form, or else of Basic authentication.
// See https://distribution.github.io/distribution/spec/auth/oauth/.
func tokenRequestLogin(req *http.Request) (user, password string, sent bool) {
	if req.PostFormValue("grant_type") == "password" {
		return req.PostFormValue("username"), req.PostFormValue("password"), true
	}
	if refresh := req.PostFormValue("refresh_token"); refresh != "" {
		return "", refresh, true
	}
	return req.BasicAuth()
}

// serveToken is the token endpoint. The token grants as much of the requested
// scopes as the client has access to. For their syntax, see
// https://distribution.github.io/distribution/spec/auth/scope/.
func (r *Registry) serveToken(w http.ResponseWriter, req *http.Request) {
	user, password, sent := tokenRequestLogin(req)
	_ = req.ParseForm() // a bad form has no scopes
	who, known := r.login(req, user, password)
	if sent && !known {
		registryError(w, http.StatusUnauthorized, "UNAUTHORIZED", "authentication failed")
		return
	}
	granted := map[string]Access{}
	for scope := range strings.FieldsSeq(strings.Join(req.Form["scope"], " ")) {
		parts := strings.Split(scope, ":")
		if len(parts) != 3 || parts[0] != "repository" {
			continue
		}
		asked := CanPull
		if strings.Contains(parts[2], "push") {
			asked |= CanPush
		}
		granted[parts[1]] |= r.access(who.Subject, parts[1]) & asked
		if status := r.vendor.scopeDeniedStatus; granted[parts[1]] == 0 && (status == http.StatusForbidden || (status != 0 && !sent)) {
			registryError(w, status, "DENIED", "permission denied on repository "+parts[1])
			return
		}
	}
	token, issued := r.issue(claims{Subject: who.Subject, Audience: audiences{req.Host}, Access: granted})
	writeJSON(w, http.StatusOK, jsonObject{"token": token, "access_token": token, "expires_in": issued.expiresIn()})
}

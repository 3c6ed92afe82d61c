package genregistry

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// TokenLife is how long a bearer token works, whatever its expires_in says.
const TokenLife = 5 * time.Minute

const (
	realmPath      = "/token"
	movedRealmPath = "/moved/token"
)

// serveToken is the token endpoint of https://distribution.github.io/distribution/spec/auth/token/
// for GET, and of https://distribution.github.io/distribution/spec/auth/oauth/ for POST.
func (r *Registry) serveToken(w http.ResponseWriter, req *http.Request, to route) {
	s := r.spec
	switch {
	case !s.takesBearer():
		http.NotFound(w, req)
		return
	case s.RealmRedirects && !to.redirected:
		w.Header().Set("Location", movedRealmPath+"?"+req.URL.RawQuery)
		w.WriteHeader(http.StatusTemporaryRedirect)
		return
	case !s.supportsForm(req):
		writeError(w, cmp.Or(s.UnsupportedStatus, http.StatusNotFound), "UNSUPPORTED", "this form of request is not supported")
		return
	case s.RealmHasQuery && req.URL.Query().Get("site") != "a,b":
		writeError(w, http.StatusBadRequest, "UNKNOWN", "the realm's query is missing")
		return
	case s.Parameters != NoService && req.FormValue("service") != service:
		writeError(w, http.StatusBadRequest, "UNKNOWN", "the service is wrong")
		return
	case req.Method == http.MethodPost && req.PostFormValue("client_id") == "":
		writeError(w, http.StatusBadRequest, "UNKNOWN", "client_id is missing")
		return
	}
	user, ok := r.logIn(req)
	if !ok && s.BadLoginStatus != http.StatusOK {
		writeError(w, cmp.Or(s.BadLoginStatus, http.StatusUnauthorized), "UNAUTHORIZED", "the login is wrong"+r.repeatSecrets(req))
		return
	}
	writeJSON(w, http.StatusOK, r.issueToken(req, user))
}

func (s Spec) supportsForm(req *http.Request) bool {
	switch {
	case req.Method == http.MethodGet:
		return s.TokenForms != OnlyPost
	case isRefresh(req):
		return s.TokenForms != OnlyGet
	case req.PostFormValue("grant_type") == "password":
		return s.TokenForms != OnlyGet && s.TokenForms != NoPasswordGrant
	}
	return false
}

func isRefresh(req *http.Request) bool { return req.PostFormValue("grant_type") == "refresh_token" }

// logIn returns the user who asks for a token. For a bad login, that is anonymous and ok is false.
func (r *Registry) logIn(req *http.Request) (user string, ok bool) {
	user, password, hasLogin := req.BasicAuth()
	switch {
	case isRefresh(req) && req.PostFormValue("refresh_token") == r.refreshToken:
		return owner, true
	case req.Method == http.MethodPost:
		user, password = req.PostFormValue("username"), req.PostFormValue("password")
	case !hasLogin, r.spec.TokenForms == GetIgnoresLogin:
		return anonymous, true
	}
	if !isPassword(user, password) {
		return anonymous, false
	}
	return user, true
}

// issueToken makes a token, and returns the fields of the answer.
func (r *Registry) issueToken(req *http.Request, user string) map[string]any {
	s := r.spec
	_ = req.ParseForm() // A malformed form gets a token without scopes.
	scopes := strings.Fields(strings.Join(req.Form["scope"], " "))
	token := fmt.Sprintf("bearer-%s-%d", secretMark, r.newID())
	r.tokens[token] = grant{user: user, isToken: true, scopes: scopes, expires: time.Now().Add(TokenLife)}

	usual := FieldToken
	if req.Method == http.MethodPost {
		usual = FieldAccessToken
	}
	field, answer := cmp.Or(s.TokenField, usual), map[string]any{}
	if field != FieldAccessToken {
		answer["token"] = token
	}
	if field != FieldToken {
		answer["access_token"] = token
	}
	if s.ExpiresIn != "" {
		answer["expires_in"] = json.RawMessage(s.ExpiresIn)
	}
	if s.Rotates && isRefresh(req) && user == owner {
		r.refreshToken = fmt.Sprintf("refresh-%s-%d", secretMark, r.newID())
		answer["refresh_token"] = r.refreshToken
	}
	return answer
}

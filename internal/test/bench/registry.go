package main

import (
	"fmt"
	"net/http"
	"strings"
)

// The handlers in this file are registries at privateHost that know only pings and
// HEADs of manifests. They do as little as they can, so that they hide no client's time.

// fixedDigest is the digest of every tag.
var fixedDigest = "sha256:" + strings.Repeat("ab", 32)

func openRegistry(w http.ResponseWriter, req *http.Request) {
	if req.Method == http.MethodHead {
		w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
		w.Header().Set("Content-Length", "500")
		w.Header().Set("Docker-Content-Digest", fixedDigest)
	}
}

func basicRegistry(w http.ResponseWriter, req *http.Request) {
	if !hasLogin(req) {
		w.Header().Set("WWW-Authenticate", `Basic realm="bench"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	openRegistry(w, req)
}

// bearerRegistry gives tokens that serve only the repositories asked for. A token is the list of its scopes.
func bearerRegistry(w http.ResponseWriter, req *http.Request) {
	repo, _, _ := strings.Cut(strings.TrimPrefix(req.URL.Path, "/v2/"), "/manifests/")
	switch token, sent := strings.CutPrefix(req.Header.Get("Authorization"), "Bearer "); {
	case req.URL.Path == "/token" && hasLogin(req):
		_ = req.ParseForm() // A malformed form gets a token without scopes.
		token = strings.ReplaceAll(strings.Join(req.Form["scope"], " "), " ", "+")
		fmt.Fprintf(w, `{"token": %[1]q, "access_token": %[1]q, "expires_in": 3600}`, token)
	case sent && strings.Contains(token, repo):
		openRegistry(w, req)
	default:
		challenge := `Bearer realm="https://` + privateHost + `/token",service="bench"`
		if repo != "" {
			challenge += `,scope="repository:` + repo + `:pull"`
		}
		w.Header().Set("WWW-Authenticate", challenge)
		w.WriteHeader(http.StatusUnauthorized)
	}
}

// hasLogin looks in the Authorization header, and in the form that containerd posts.
func hasLogin(req *http.Request) bool {
	user, password, ok := req.BasicAuth()
	if !ok {
		user, password = req.PostFormValue("username"), req.PostFormValue("password")
	}
	return user == "user" && password == "password"
}

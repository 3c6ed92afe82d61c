package memhttp

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

const (
	// Password is that of every user whom [TokenRegistry] knows.
	Password = keychaintest.SecretMark + "-password"

	tokenPrefix = keychaintest.SecretMark + "."
	mediaType   = "application/vnd.oci.image.manifest.v1+json"
	manifest    = `{"schemaVersion":2,"mediaType":"` + mediaType + `"}`
)

// Digest is that of the manifest that [Manifest] serves.
var Digest = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(manifest)))

// Manifest serves the same manifest at any URL.
func Manifest(req *http.Request) (*http.Response, error) {
	return Respond(http.StatusOK, manifest, "Content-Type", mediaType, "Docker-Content-Digest", Digest)(req)
}

// TokenRegistry returns the rules of a registry, at every host, that uses bearer
// tokens. Its endpoint /token gives one to any user who has the Password, and to
// anonymous access. Only the token of the user "good" is let in, and then api responds.
func TokenRegistry(api Responder) []Rule {
	return []Rule{On(`/token `, issueToken), On(` bearer:good$`, api), On(``, ChallengeBearer)}
}

// BasicRegistry returns the rules of a registry that lets in the user "good" by Basic authentication.
func BasicRegistry(api Responder) []Rule {
	return []Rule{On(` basic:good$`, api), On(``, Challenge(`Basic realm="registry"`))}
}

// Challenge responds with 401, and a WWW-Authenticate header for each line.
func Challenge(lines ...string) Responder {
	var header []string
	for _, line := range lines {
		header = append(header, "WWW-Authenticate", line)
	}
	return Respond(http.StatusUnauthorized, errorBody("UNAUTHORIZED", "authentication required"), header...)
}

// ChallengeBearer sends the client to /token at the request's own host.
func ChallengeBearer(req *http.Request) (*http.Response, error) {
	return Challenge(`Bearer realm="https://` + req.URL.Host + `/token",service="registry"`)(req)
}

// Token responds with the bearer token of a user. The names and values of any other fields alternate.
func Token(user string, fields ...string) Responder {
	object := map[string]string{"token": tokenPrefix + user, "access_token": tokenPrefix + user}
	for i := 0; i < len(fields); i += 2 {
		object[fields[i]] = fields[i+1]
	}
	body, _ := json.Marshal(object) // it holds only strings
	return Respond(http.StatusOK, string(body))
}

// Error responds with an error in the format of
// https://github.com/opencontainers/distribution-spec/blob/main/spec.md#error-codes.
func Error(status int, code, message string) Responder {
	return Respond(status, errorBody(code, message), "Content-Type", "application/json")
}

func errorBody(code, message string) string {
	body, _ := json.Marshal(map[string][]map[string]string{"errors": {{"code": code, "message": message}}}) // it holds only strings
	return string(body)
}

func issueToken(req *http.Request) (*http.Response, error) {
	_, password, _ := req.BasicAuth()
	switch scheme, user, _ := strings.Cut(authentication(req), ":"); {
	case scheme == "none":
		return Token("anonymous")(req)
	case password == Password, req.PostForm.Get("password") == Password:
		return Token(user)(req)
	}
	return Error(http.StatusUnauthorized, "UNAUTHORIZED", "authentication failed")(req)
}

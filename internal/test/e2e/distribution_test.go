package e2e

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

// The registries' users. With token auth, only the writer can push.
var passwords = map[string]string{
	"reader": keychaintest.SecretMark + "-r", "rotated": keychaintest.SecretMark + "-2", "writer": keychaintest.SecretMark + "-w",
	"AWS": "111122223333-auth-token", // what moto gives a role of that account
}

func loginOf(user string) string { return user + ":" + passwords[user] }

// A distribution is the real registry.
type distribution struct {
	address, storage string
}

// startDistribution takes the rest of its configuration, as YAML.
func startDistribution(t *testing.T, n *keychaintest.Network, config string) distribution {
	d := distribution{freeAddress(t), t.TempDir()}
	serve(t, "docker-registry", "serve", n.WriteFile("registry.yml",
		fmt.Appendf(nil, "version: 0.1\nstorage: {filesystem: {rootdirectory: %s}}\nhttp: {addr: %q}\n%s\n", d.storage, d.address, config)))
	awaitHTTP(t, "http://"+d.address+"/v2/")
	return d
}

func htpasswdAuth(t *testing.T, n *keychaintest.Network) string {
	var lines string
	for user, password := range passwords {
		lines += mustRun(t, password, "htpasswd", "-Bni", user)
	}
	return "auth: {htpasswd: {realm: test, path: " + n.WriteFile("htpasswd", []byte(lines)) + "}}"
}

func (d distribution) tag(t *testing.T, image string) name.Tag {
	tag, err := name.NewTag(d.address + "/" + image)
	rig.NoError(t, err)
	return tag
}

func randomImage(t *testing.T) (v1.Image, string) {
	img, err := random.Image(1<<16, 2)
	rig.NoError(t, err)
	digest, err := img.Digest()
	rig.NoError(t, err)
	return img, digest.String()
}

// push stores an image without our library, and returns its digest.
func (d distribution) push(t *testing.T, image string) string {
	img, digest := randomImage(t)
	rig.NoError(t, remote.Write(d.tag(t, image), img, remote.WithAuth(&authn.Basic{Username: "writer", Password: passwords["writer"]})))
	return digest
}

// An issuer is the token service that the registry leaves to its operator.
type issuer struct {
	config string
	issued atomic.Int32
	// life is how long the registry will take a token. Clients are always told five minutes.
	life atomic.Int64
}

func startIssuer(t *testing.T, n *keychaintest.Network) *issuer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	rig.NoError(t, err)
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	rig.NoError(t, err)

	i := new(issuer)
	i.life.Store(300)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, sent := r.BasicAuth()
		if sent && passwords[user] != password {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		access := []map[string]any{}
		for _, scope := range r.URL.Query()["scope"] {
			if parts := strings.Split(scope, ":"); sent && user == "writer" {
				access = append(access, map[string]any{"type": parts[0], "name": parts[1], "actions": strings.Split(parts[2], ",")})
			} else if sent {
				access = append(access, map[string]any{"type": parts[0], "name": parts[1], "actions": []string{"pull"}})
			}
		}
		const leeway = 60 // that the registry allows past "exp"
		now := time.Now().Unix()
		header, _ := json.Marshal(map[string]any{"typ": "JWT", "alg": "RS256", "x5c": [][]byte{certificate}})
		claims, _ := json.Marshal(map[string]any{"iss": "e2e", "aud": "registry", "sub": user, "nbf": now - 600, "exp": now - leeway + i.life.Load(), "jti": rand.Text(), "access": access})
		text := base64.RawURLEncoding.EncodeToString(header) + "." + base64.RawURLEncoding.EncodeToString(claims)
		sum := sha256.Sum256([]byte(text))
		signature, _ := rsa.SignPKCS1v15(nil, key, crypto.SHA256, sum[:])
		i.issued.Add(1)
		fmt.Fprintf(w, `{"token": "%s.%s", "expires_in": 300}`, text, base64.RawURLEncoding.EncodeToString(signature))
	}))
	t.Cleanup(server.Close)
	// By name, since a realm may not be a loopback address other than the registry's own.
	i.config = fmt.Sprintf(`auth: {token: {realm: "http://localhost:%s/token", service: registry, issuer: e2e, rootcertbundle: %s}}`,
		portOf(server.URL), n.WriteFile("issuer.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	return i
}

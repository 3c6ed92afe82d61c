package keychaintest

import (
	"crypto"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// SecretMark is part of every token and key that a fake issues. Search your
// errors and logs for it.
const SecretMark = "FAKESECRET"

// An Issuer is the part of a fake that issues tokens. Each token carries its own
// signed claims, so the Issuer stores none. It is safe for concurrent use without
// a lock: the fields that change are atomic.
type Issuer struct {
	key        string       // signs tokens, with HMAC
	generation atomic.Int64 // raised by RevokeTokens; tokens of an earlier one are invalid
	lifetime   atomic.Int64 // a time.Duration
}

// claims are the payload of a token. Access and Generation are this package's own;
// for the others, see https://www.rfc-editor.org/rfc/rfc7519#section-4.1.
type claims struct {
	Subject    string            `json:"sub"`
	Audience   audiences         `json:"aud,omitempty"`
	Issuer     string            `json:"iss,omitempty"`
	Expires    float64           `json:"exp"`
	Access     map[string]Access `json:"access,omitempty"`
	Generation int64             `json:"gen,omitempty"`
	Nonce      string            `json:"jti,omitempty"`
}

// audiences is the "aud" claim, which may be one string or a list. See
// https://www.rfc-editor.org/rfc/rfc7519#section-4.1.3.
type audiences []string

func (a *audiences) UnmarshalJSON(data []byte) error {
	if strings.HasPrefix(string(data), `"`) {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(a))
}

func (c claims) expiry() time.Time { return time.UnixMilli(int64(c.Expires * 1000)) }

func (c claims) validFor(audience string) bool {
	return time.Now().Before(c.expiry()) && slices.Contains(c.Audience, audience)
}

// expiresIn returns the seconds until the token expires, at least 1, for an
// "expires_in" field.
func (c claims) expiresIn() int {
	return max(int(time.Until(c.expiry()).Round(time.Second).Seconds()), 1)
}

func newIssuer(lifetime time.Duration) *Issuer {
	i := &Issuer{key: rand.Text()}
	i.SetTokenLifetime(lifetime)
	return i
}

// SetTokenLifetime sets how long the tokens issued from now on are valid.
func (i *Issuer) SetTokenLifetime(d time.Duration) { i.lifetime.Store(int64(d)) }

// RevokeTokens makes all the tokens issued so far invalid.
func (i *Issuer) RevokeTokens() { i.generation.Add(1) }

// Principal returns the identity that a token was issued to, even if the token has
// since expired or been revoked. It returns "" for a token that i did not issue.
func (i *Issuer) Principal(token string) string {
	c, _ := i.verify(token, "")
	return c.Subject
}

// issue returns a token that clients cannot parse as a JWT, and its completed
// claims.
func (i *Issuer) issue(c claims) (string, claims) { return i.issueAs("opaque", c) }

// issueJWT is like issue, but returns a JWT, for clients that read its claims. It
// expires on a whole second.
func (i *Issuer) issueJWT(c claims) (string, claims) {
	return i.issueAs(encode([]byte(`{"alg":"HS256","typ":"JWT"}`)), c)
}

func (i *Issuer) issueAs(header string, c claims) (string, claims) {
	expires := time.Now().Add(time.Duration(i.lifetime.Load()))
	c.Expires, c.Generation, c.Nonce = float64(expires.UnixMilli())/1000, i.generation.Load(), rand.Text()[:8]
	if header != "opaque" {
		c.Expires = float64(expires.Unix() + 1)
	}
	body := header + "." + encode(must(json.Marshal(c)))
	return body + "." + i.sign(body), c
}

func (i *Issuer) sign(text string) string {
	mac := hmac.New(sha256.New, []byte(i.key))
	mac.Write([]byte(text))
	return SecretMark + encode(mac.Sum(nil)[:18])
}

// verify reports whether token is valid for audience now. If i issued the token,
// it returns the claims even when the token is not valid.
func (i *Issuer) verify(token, audience string) (claims, bool) {
	dot := max(strings.LastIndexByte(token, '.'), 0)
	if token != token[:dot]+"."+i.sign(token[:dot]) {
		return claims{}, false
	}
	c := readClaims(token)
	return c, c.validFor(audience) && c.Generation == i.generation.Load()
}

// readClaims returns the claims of a token without checking its signature.
func readClaims(jwt string) (c claims) {
	if parts := strings.Split(jwt, "."); len(parts) == 3 {
		_ = json.Unmarshal(decode(parts[1]), &c) // a malformed token has no claims
	}
	return c
}

// signedBy reports whether jwt has key's RS256 or PS256 signature.
func signedBy(jwt string, key *rsa.PublicKey) bool {
	dot := strings.LastIndexByte(jwt, '.')
	if key == nil || dot < 0 {
		return false
	}
	sum, signature := sha256.Sum256([]byte(jwt[:dot])), decode(jwt[dot+1:])
	return rsa.VerifyPKCS1v15(key, crypto.SHA256, sum[:], signature) == nil || rsa.VerifyPSS(key, crypto.SHA256, sum[:], signature, nil) == nil
}

func encode(data []byte) string { return base64.RawURLEncoding.EncodeToString(data) }

func decode(text string) []byte {
	data, _ := base64.RawURLEncoding.DecodeString(text) // malformed input fails the checks that follow
	return data
}

// ServiceAccountToken returns a token like one from the Kubernetes TokenRequest
// API, valid for an hour. The fake clouds check such a token's subject, audience
// and expiry but not its signature, so they also accept the tokens of a real API
// server.
func ServiceAccountToken(namespace, name, audience string) string {
	token, _ := newIssuer(time.Hour).issueJWT(claims{Subject: ServiceAccountSubject(namespace, name), Audience: audiences{audience}})
	return token
}

// ServiceAccountSubject returns the subject of a ServiceAccount's tokens.
func ServiceAccountSubject(namespace, name string) string {
	return "system:serviceaccount:" + namespace + ":" + name
}

// A syncMap is a typed sync.Map, for settings that a test changes while a fake
// reads them. A missing key has the zero value.
type syncMap[K comparable, V any] struct {
	entries sync.Map
}

func (t *syncMap[K, V]) set(key K, value V) { t.entries.Store(key, value) }

func (t *syncMap[K, V]) get(key K) V {
	found, _ := t.entries.Load(key)
	value, _ := found.(V)
	return value
}

// A trust is a rule that lets subject act as a cloud identity.
type trust struct {
	identity, subject string
}

// The pod that EKS, GKE and AKS set up runs as this ServiceAccount.
const podNamespace, podAccount = "system", "controller"

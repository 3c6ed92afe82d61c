package node

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

const goodPassword = "correct-horse-battery"

// A site is one repository on one host, with that host's habits.
type site struct {
	host  string // with any port
	image *image // nil if it lacks the repository
	auth  string // "", "basic", "bearer", or "public" for a bearer token that anonymous access gets too
	user  string // who may pull, with goodPassword
	tls   string // "", "private CA", "plain", "expired" or "down"
	habit string
}

// habits are the ways in which a registry may be unusual.
var habits = []string{
	"503", "login page", "redirect to a login page", "deny all", "HEAD is 403", "HEAD is 404", "HEAD is 405", "no digest header", "octet-stream", "no blobs",
	"no ranges", "storage", "storage forbids", "only /v2/ challenges", "/v2/ is 404", "/v2/ is open", "token POST is 404", "token POST is 403", "token GET is 401",
	"hides from strangers", "blobs need another login", "needs a header",
}

// An internet serves all sites, by their names.
type internet struct {
	trusted, private *tls.Certificate
	sites            sync.Map // by host, or for Docker Hub and localhost by repository
}

var theInternet = sync.OnceValue(func() *internet {
	n := &internet{trusted: issue("trusted root", nil, time.Hour*24), private: issue("private root", nil, time.Hour*24)}
	if err := os.WriteFile(filepath.Join(work, "ca.crt"), []byte(pemOf(n.trusted)), 0o600); err != nil {
		panic(err)
	}
	for _, port := range []string{":443", ":5000", ":80"} {
		listener, err := net.Listen("tcp", port)
		if err != nil {
			panic(err)
		}
		if port == ":443" {
			listener = tls.NewListener(listener, &tls.Config{GetCertificate: n.certificate})
		}
		go (&http.Server{Handler: n, ErrorLog: log.New(io.Discard, "", 0)}).Serve(listener) //nolint:errcheck // it ends with the process
	}
	return n
})

func issue(name string, by *tls.Certificate, life time.Duration) *tls.Certificate {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // these do not fail
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-48 * time.Hour), NotAfter: time.Now().Add(life), DNSNames: []string{name}}
	if by == nil {
		template.IsCA, template.BasicConstraintsValid, template.DNSNames, template.KeyUsage = true, true, nil, x509.KeyUsageCertSign
		by = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, _ := x509.CreateCertificate(rand.Reader, template, by.Leaf, key.Public(), by.PrivateKey)
	leaf, _ := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func pemOf(c *tls.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate[0]}))
}

func (n *internet) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	switch n.find(hello.ServerName, "").tls {
	case "private CA":
		return issue(hello.ServerName, n.private, time.Hour), nil
	case "expired":
		return issue(hello.ServerName, n.trusted, -time.Hour), nil
	}
	return issue(hello.ServerName, n.trusted, time.Hour), nil
}

func (n *internet) find(host, target string) *site {
	host = strings.ToLower(strings.TrimSuffix(host, ":443"))
	if strings.HasSuffix(host, "docker.io") || strings.HasPrefix(host, "localhost") {
		host = "no repository"
		if at := strings.Index(target, "/app"); at >= 0 {
			host, _, _ = strings.Cut(strings.NewReplacer("%", "/", ":", "/", "&", "/").Replace(target[at+1:]), "/")
		}
	}
	if s, ok := n.sites.Load(host); ok {
		return s.(*site)
	}
	return &site{auth: "public"}
}

// publish serves the cases' sites, and gives them names.
func (n *internet) publish(t *testing.T, all []*testCase) {
	names := "127.0.0.1 localhost\n" + privateAddress + " node1 index.docker.io registry-1.docker.io login.test\n" + storageAddress + " storage.test\n"
	for _, c := range all {
		for _, s := range append([]*site{c.origin}, c.mirrors...) {
			name, _, _ := strings.Cut(s.host, ":")
			if name == "docker.io" || name == "localhost" {
				n.sites.Store(c.name(), s)
				continue
			}
			n.sites.Store(strings.TrimSuffix(s.host, ":443"), s)
			names += map[bool]string{true: publicAddress, false: privateAddress}[c.public] + " " + name + "\n"
		}
	}
	write(t, "/etc/hosts", names)
}

func fail(w http.ResponseWriter, status int, code string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"errors":[{"code":%q,"message":"no"}]}`, code)
}

func page(w http.ResponseWriter, status int, title string) {
	w.Header().Set("Content-Type", "text/html")
	w.WriteHeader(status)
	fmt.Fprintf(w, "<html><head><title>%s</title></head></html>", title)
}

func (n *internet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = r.ParseForm() // a form that does not parse has no login
	s, isRoot := n.find(r.Host, r.URL.Path+"?"+r.Form.Get("scope")), r.URL.Path == "/v2/"
	switch {
	case r.Host == "storage.test":
		n.find(r.Form.Get("site"), r.Form.Get("path")).serveStorage(w, r)
	case r.Host == "login.test", s.habit == "login page":
		page(w, http.StatusOK, "Sign in")
	case s.habit == "redirect to a login page":
		http.Redirect(w, r, "https://login.test/", http.StatusFound)
	case s.habit == "503":
		fail(w, http.StatusServiceUnavailable, "UNAVAILABLE")
	case s.habit == "deny all", s.habit == "needs a header" && r.Header.Get("X-Team") == "":
		page(w, http.StatusForbidden, "403 Forbidden")
	case r.URL.Path == "/token":
		s.serveToken(w, r)
	case isRoot && s.habit == "/v2/ is 404":
		http.NotFound(w, r)
	case isRoot && s.habit == "/v2/ is open":
	case s.letsIn(w, r) && !isRoot:
		s.serveRepository(w, r)
	}
}

func (s *site) serveToken(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	if r.Method == http.MethodPost {
		user, password = r.Form.Get("username"), r.Form.Get("password")
	}
	switch habit := strings.TrimPrefix(s.habit, "token "+r.Method+" is "); {
	case habit == "404":
		http.NotFound(w, r)
	case habit == "403":
		fail(w, http.StatusForbidden, "DENIED")
	case habit == "401" && user != "", user != "" && password != goodPassword:
		fail(w, http.StatusUnauthorized, "UNAUTHORIZED")
	default:
		_ = json.NewEncoder(w).Encode(map[string]string{"token": "token-for-" + user, "access_token": "token-for-" + user})
	}
}

// letsIn answers a request that may not pull, and reports false then.
func (s *site) letsIn(w http.ResponseWriter, r *http.Request) bool {
	user, password, _ := r.BasicAuth()
	holder, hasToken := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer token-for-")
	scheme := map[bool]string{true: "http", false: "https"}[r.TLS == nil]
	challenge := fmt.Sprintf(`Bearer realm="%s://%s/token",service="registry"`, scheme, r.Host)
	switch {
	case s.habit == "blobs need another login" && strings.Contains(r.URL.Path, "/blobs/"):
		fail(w, http.StatusForbidden, "DENIED")
		return false
	case s.auth == "", s.auth == "basic" && user == s.user && password == goodPassword, s.auth == "bearer" && holder == s.user, s.auth == "public" && hasToken:
		return true
	case s.habit == "only /v2/ challenges" && r.URL.Path != "/v2/", s.habit == "hides from strangers" && hasToken:
		fail(w, http.StatusNotFound, "NAME_UNKNOWN")
		return false
	case s.auth == "basic":
		challenge = `Basic realm="registry"`
	case hasToken:
		challenge += `,error="insufficient_scope"`
	}
	w.Header().Set("WWW-Authenticate", challenge)
	fail(w, http.StatusUnauthorized, "UNAUTHORIZED")
	return false
}

func (s *site) serveRepository(w http.ResponseWriter, r *http.Request) {
	if s.image == nil {
		fail(w, http.StatusNotFound, "NAME_UNKNOWN")
		return
	}
	name, isBlob := path.Base(r.URL.Path), strings.Contains(r.URL.Path, "/blobs/")
	p, found := s.image.parts[name]
	if name == "v1" {
		p, found = s.image.top, true
	}
	status := map[string]int{"HEAD is 403": http.StatusForbidden, "HEAD is 404": http.StatusNotFound, "HEAD is 405": http.StatusMethodNotAllowed}[s.habit]
	switch {
	case name == "list":
		fmt.Fprint(w, `{"tags":["v1"]}`)
	case r.Method == http.MethodHead && status != 0:
		w.WriteHeader(status)
	case isBlob && (!found || s.habit == "no blobs" || strings.Contains(p.body, "schemaVersion")):
		fail(w, http.StatusNotFound, "BLOB_UNKNOWN")
	case !found:
		fail(w, http.StatusNotFound, "MANIFEST_UNKNOWN")
	case isBlob && strings.HasPrefix(s.habit, "storage"):
		http.Redirect(w, r, "http://storage.test/"+name+"?site="+r.Host+"&path="+r.URL.Path, http.StatusTemporaryRedirect)
	case isBlob:
		s.serveBlob(w, r, p)
	default:
		if s.habit != "no digest header" {
			w.Header().Set("Docker-Content-Digest", digestOf(p.body))
		}
		w.Header().Set("Content-Type", map[bool]string{true: "application/octet-stream", false: p.mediaType}[s.habit == "octet-stream"])
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(p.body))
	}
}

func (s *site) serveStorage(w http.ResponseWriter, r *http.Request) {
	if s.habit == "storage forbids" {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	s.serveBlob(w, r, s.image.parts[path.Base(r.URL.Path)])
}

func (s *site) serveBlob(w http.ResponseWriter, r *http.Request, p part) {
	if s.habit == "no ranges" {
		r.Header.Del("Range")
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(p.body))
}

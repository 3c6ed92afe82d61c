package node

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"
)

const (
	goodPassword = "correct-horse-battery"
	// cacheHost is the mirror that a node may have for Docker Hub, or for every registry.
	cacheHost = "cache.test"
	// wholeHost gives anybody an image that runs, for a pod whose case is about a volume.
	wholeHost = "whole.example"
)

var goodAuth = base64.StdEncoding.EncodeToString([]byte("alice:" + goodPassword))

// A site is one repository on one host, with that host's habits.
type site struct {
	host  string // with any port
	root  string // the path that it has in place of /v2, if any
	image *image // nil if it lacks the repository
	auth  string // "", "basic", "bearer", or "public" for a bearer token that anonymous access gets too
	user  string // who may pull, with goodPassword
	tls   string // "", or one of tlsKinds
	habit string
}

var tlsKinds = []string{
	"private CA", "private CA", "private CA", "private CA", "plain", "plain", "plain", "plain", "client certificate", "client certificate",
	"expired", "down", "another name", "no intermediate",
}

// habits are the ways in which a registry may be unusual.
var habits = []string{
	"503", "429", "login page", "redirect to a login page", "deny all", "needs a header", "needs ns", "moved",
	"HEAD is 403", "HEAD is 404", "HEAD is 405", "HEAD is 500", "HEAD is 400", "HEAD has no length", "only tags",
	"no digest header", "wrong digest header", "gzip", "manifests in storage",
	"type application/octet-stream", "type application/json", "type text/plain", "type " + dockerManifest, "type " + ociIndex, "type with a charset", "no type",
	"no blobs", "no ranges", "storage", "storage forbids", "storage refuses a login", "blobs need another login",
	"only /v2/ challenges", "/v2/ is 404", "/v2/ is open", "hides from strangers", "403 for strangers",
	"token POST is 404", "token POST is 403", "token POST is 500", "token POST is 415", "token GET is 401", "token only as token", "token only as access_token",
	"token for any password", "token needs its service",
	"challenge is missing", "challenge in lower case", "challenge has Basic first", "challenge has Basic last", "challenge has Negotiate first", "challenges in one header",
	"realm elsewhere", "realm without TLS", "realm is a path", "realm without quotes",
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
	// Hosts that serve for others have the name of the site at the start of the path.
	host := r.Host
	if host == "storage.test" || host == "auth.test" || host == "moved.test" {
		host, r.URL.Path, _ = strings.Cut(r.URL.Path[1:], "/")
		r.URL.Path = "/" + r.URL.Path
	}
	s := n.find(host, r.URL.Path+"?"+r.Form.Get("scope"))
	root := cmp.Or(s.root, "/v2") + "/"
	switch isRoot := r.URL.Path == root; {
	case r.Host == "storage.test":
		s.serveStorage(w, r)
	case r.Host == "login.test", s.habit == "login page":
		page(w, http.StatusOK, "Sign in")
	case s.habit == "redirect to a login page":
		http.Redirect(w, r, "https://login.test/", http.StatusFound)
	case s.habit == "moved" && r.Host == host && r.URL.Path != "/token":
		http.Redirect(w, r, "https://moved.test/"+host+r.URL.RequestURI(), http.StatusTemporaryRedirect)
	case s.habit == "503":
		fail(w, http.StatusServiceUnavailable, "UNAVAILABLE")
	case s.habit == "deny all", s.habit == "needs a header" && r.Header.Get("X-Team") == "":
		page(w, http.StatusForbidden, "403 Forbidden")
	case r.URL.Path == "/token":
		s.serveToken(w, r)
	case !strings.HasPrefix(r.URL.Path, root), isRoot && s.habit == "/v2/ is 404":
		http.NotFound(w, r)
	case isRoot && s.habit == "/v2/ is open":
	case s.letsIn(w, r, host) && !isRoot:
		s.serveRepository(w, r, host)
	}
}

// status returns the status that the site's habit names after a beginning, or 0.
func (s *site) status(beginning string) int {
	status, _ := strconv.Atoi(strings.TrimPrefix(s.habit, beginning+" is ")) // any other habit gives 0
	return map[bool]int{true: status}[strings.HasPrefix(s.habit, beginning)]
}

func (s *site) serveToken(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	if r.Method == http.MethodPost {
		user, password = r.Form.Get("username"), r.Form.Get("password")
	}
	if s.habit == "token for any password" && password != goodPassword {
		user = ""
	}
	switch status := s.status("token " + r.Method); {
	case status == http.StatusUnauthorized && user != "", user != "" && password != goodPassword:
		fail(w, http.StatusUnauthorized, "UNAUTHORIZED")
	case status != 0 && status != http.StatusUnauthorized:
		fail(w, status, "DENIED")
	case s.habit == "token needs its service" && r.Form.Get("service") != "registry":
		fail(w, http.StatusBadRequest, "UNSUPPORTED")
	default:
		fields := map[string]string{"token": "token-for-" + user, "access_token": "token-for-" + user}
		if name, ok := strings.CutPrefix(s.habit, "token only as "); ok {
			fields = map[string]string{name: fields[name]}
		}
		_ = json.NewEncoder(w).Encode(fields)
	}
}

// letsIn answers a request that may not pull, and reports false then.
func (s *site) letsIn(w http.ResponseWriter, r *http.Request, host string) bool {
	user, password, _ := r.BasicAuth()
	holder, hasToken := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer token-for-")
	switch {
	case s.habit == "blobs need another login" && strings.Contains(r.URL.Path, "/blobs/"):
		fail(w, http.StatusForbidden, "DENIED")
	case s.auth == "", s.auth == "basic" && user == s.user && password == goodPassword, s.auth == "bearer" && holder == s.user, s.auth == "public" && hasToken:
		return true
	case s.habit == "only /v2/ challenges" && r.URL.Path != "/v2/", s.habit == "hides from strangers" && hasToken:
		fail(w, http.StatusNotFound, "NAME_UNKNOWN")
	case s.habit == "403 for strangers" && r.URL.Path != "/v2/":
		fail(w, http.StatusForbidden, "DENIED")
	default:
		w.Header()["Www-Authenticate"] = s.challenges(r, host, hasToken)
		fail(w, http.StatusUnauthorized, "UNAUTHORIZED")
	}
	return false
}

func (s *site) challenges(r *http.Request, host string, hasToken bool) []string {
	const basic = `Basic realm="registry"`
	realm := cmp.Or(map[string]string{
		"realm elsewhere": `"https://auth.test/` + host + `/token"`, "realm without TLS": `"http://auth.test/` + host + `/token"`, "realm is a path": `"/token"`,
		"realm without quotes": "https://auth.test/" + host + "/token",
	}[s.habit], fmt.Sprintf(`"%s://%s/token"`, map[bool]string{true: "http", false: "https"}[r.TLS == nil], host))
	own := "Bearer realm=" + realm + `,service="registry"`
	if s.auth == "basic" {
		own = basic
	} else if hasToken {
		own += `,error="insufficient_scope"`
	}
	unusual, ok := map[string][]string{
		"challenge is missing": nil, "challenge in lower case": {strings.ToLower(own)}, "challenge has Basic first": {basic, own}, "challenge has Basic last": {own, basic},
		"challenge has Negotiate first": {"Negotiate", own}, "challenges in one header": {basic + ", " + own},
	}[s.habit]
	if ok {
		return unusual
	}
	return []string{own}
}

func (s *site) serveRepository(w http.ResponseWriter, r *http.Request, host string) {
	if s.image == nil || (s.habit == "needs ns" && r.Form.Get("ns") == "") {
		fail(w, http.StatusNotFound, "NAME_UNKNOWN")
		return
	}
	name, isBlob := path.Base(r.URL.Path), strings.Contains(r.URL.Path, "/blobs/")
	p, found := s.image.parts[name]
	switch {
	case name == "list":
		fmt.Fprint(w, `{"tags":["v1"]}`)
	case s.habit == "429":
		fail(w, http.StatusTooManyRequests, "TOOMANYREQUESTS")
	case s.status(r.Method) != 0:
		w.WriteHeader(s.status(r.Method))
	case isBlob && (!found || s.habit == "no blobs" || strings.Contains(p.body, "schemaVersion")):
		fail(w, http.StatusNotFound, "BLOB_UNKNOWN")
	case !found, !isBlob && s.habit == "only tags" && name != "v1":
		fail(w, http.StatusNotFound, "MANIFEST_UNKNOWN")
	case isBlob && strings.HasPrefix(s.habit, "storage"), !isBlob && s.habit == "manifests in storage":
		http.Redirect(w, r, "http://storage.test/"+host+r.URL.Path, http.StatusTemporaryRedirect)
	case isBlob:
		s.serveBlob(w, r, p)
	default:
		s.serveManifest(w, r, p)
	}
}

func (s *site) serveManifest(w http.ResponseWriter, r *http.Request, p part) {
	header := w.Header()
	header.Set("Docker-Content-Digest", p.digest())
	header.Set("Content-Type", p.mediaType)
	switch other, hasOtherType := strings.CutPrefix(s.habit, "type "); {
	case s.habit == "no digest header":
		header.Del("Docker-Content-Digest")
	case s.habit == "wrong digest header":
		header.Set("Docker-Content-Digest", digestOf(""))
	case s.habit == "no type":
		header["Content-Type"] = nil
	case s.habit == "type with a charset":
		header.Set("Content-Type", p.mediaType+"; charset=utf-8")
	case hasOtherType:
		header.Set("Content-Type", other)
	case s.habit == "HEAD has no length" && r.Method == http.MethodHead:
		return
	case s.habit == "gzip" && strings.Contains(r.Header.Get("Accept-Encoding"), "gzip"):
		header.Set("Content-Encoding", "gzip")
		fmt.Fprint(w, gzipped(p.body))
		return
	}
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(p.body))
}

func (s *site) serveStorage(w http.ResponseWriter, r *http.Request) {
	switch p := s.image.parts[path.Base(r.URL.Path)]; {
	case s.habit == "storage forbids":
		w.WriteHeader(http.StatusForbidden)
	case s.habit == "storage refuses a login" && r.Header.Get("Authorization") != "":
		w.WriteHeader(http.StatusBadRequest)
	case s.habit == "manifests in storage":
		s.serveManifest(w, r, p)
	default:
		s.serveBlob(w, r, p)
	}
}

func (s *site) serveBlob(w http.ResponseWriter, r *http.Request, p part) {
	if s.habit == "no ranges" {
		r.Header.Del("Range")
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(p.body))
}

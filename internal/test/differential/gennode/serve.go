package gennode

import (
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Password goes with every user name.
const Password = "password"

// User returns the user name of the login that clients have for a host.
func User(host string) string {
	return strings.ReplaceAll(Usual(strings.TrimSuffix(host, ":80")), ":", "_")
}

func (n *Network) serve(w http.ResponseWriter, req *http.Request) {
	host := req.Context().Value(hostKey{}).(string)
	s := n.servers[Usual(host)]
	visit := Visit{Host: host, Scheme: "http", Path: req.URL.EscapedPath(), Query: req.URL.RawQuery, Header: customHeaders(req)}
	if req.TLS != nil {
		if visit.Scheme = "https"; len(req.TLS.PeerCertificates) > 0 {
			visit.Certificate = req.TLS.PeerCertificates[0].Subject.CommonName
		}
	}
	var auth Auth
	auth, visit.Login = login(req)

	switch {
	case req.URL.Path == "/token" && req.Method != http.MethodGet:
		w.WriteHeader(http.StatusNotFound)
	case req.URL.Path == "/token":
		fmt.Fprintf(w, `{"token":"%x"}`, "token("+visit.Login+" "+visit.Header+")")
	case s.Auth != Open && auth != s.Auth:
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`%s realm="%s://%s/token",service="registry"`, s.Auth, visit.Scheme, req.Host))
		w.WriteHeader(http.StatusUnauthorized)
	case strings.Contains(req.URL.Path, "/manifests/"):
		n.record(visit)
		s.answer(w, req, Usual(host))
	case !strings.HasSuffix(req.URL.Path, "/"): // Anything else but a ping is for a blob.
		w.WriteHeader(http.StatusNotFound)
	}
}

// login describes a request's Authorization header.
func login(req *http.Request) (Auth, string) {
	if user, _, ok := req.BasicAuth(); ok {
		return Basic, "user=" + user
	}
	header := req.Header.Get("Authorization")
	if token, ok := strings.CutPrefix(header, "Bearer "); ok {
		if text, err := hex.DecodeString(token); err == nil {
			return Bearer, string(text)
		}
	}
	return Open, header
}

func customHeaders(req *http.Request) string {
	var fields []string
	for _, name := range slices.Sorted(maps.Keys(req.Header)) {
		if strings.HasPrefix(name, "X-") {
			fields = append(fields, fmt.Sprint(name, "=", req.Header[name]))
		}
	}
	return strings.Join(fields, " ")
}

func (s Server) answer(w http.ResponseWriter, req *http.Request, host string) {
	manifest := manifestFrom("")
	if s.Answer == HasOtherImage {
		manifest = manifestFrom(host)
	}
	digest, reference := digestOf(manifest), path.Base(req.URL.Path)
	switch status, err := strconv.Atoi(string(s.Answer)); {
	case err == nil:
		w.WriteHeader(status)
		return
	case s.Answer == HangsUp:
		panic(http.ErrAbortHandler)
	case s.Answer == Silent:
		<-req.Context().Done()
		panic(http.ErrAbortHandler)
	case s.Answer == FailsAfterHead && req.Method == http.MethodGet:
		w.WriteHeader(http.StatusInternalServerError)
		return
	case strings.Contains(reference, ":") && reference != digest:
		w.WriteHeader(http.StatusNotFound)
		return
	case s.Answer == MalformedDigest:
		w.Header().Set("Docker-Content-Digest", digest[:20])
	case s.Answer != FailsAfterHead:
		w.Header().Set("Docker-Content-Digest", digest)
	}
	w.Header().Set("Content-Type", manifestType)
	w.Header().Set("Content-Length", strconv.Itoa(len(manifest)))
	_, _ = w.Write(manifest) // The client reports a response that does not arrive.
}

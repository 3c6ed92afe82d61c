package genregistry

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"
)

// A Registry is one instance of a [Spec], with its token endpoint and the
// targets of its redirects. Clients reach it through a [Network].
type Registry struct {
	spec    Spec
	started time.Time

	mu           sync.Mutex // It guards the fields below.
	repositories map[string]*repository
	tokens       map[string]grant
	refreshToken string // This is the one that is valid now.
	uploads      map[string]*upload
	lastID       int
	faults       int // So many requests have failed.
	faultBegan   time.Time
	log          []string
}

// New returns a registry that holds one image, at [SourceRepo] and [Tag].
func New(spec Spec) *Registry {
	r := &Registry{
		spec:         spec,
		started:      time.Now(),
		repositories: map[string]*repository{},
		tokens:       map[string]grant{},
		refreshToken: firstRefreshToken,
		uploads:      map[string]*upload{},
	}
	r.repository(SourceRepo).fill(spec.Manifest)
	return r
}

// Host returns the host that image names begin with.
func (r *Registry) Host() string { return r.spec.host() }

// Log returns the requests so far and their answers, one on each line.
func (r *Registry) Log() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.log, "\n")
}

func (r *Registry) record(req *http.Request, resp *http.Response, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	sender := "-"
	if user, _, ok := req.BasicAuth(); ok {
		sender = "Basic " + user
	} else if g, ok := r.tokens[bearerToken(req)]; ok {
		sender = fmt.Sprintf("Bearer %s %v", g.user, g.scopes)
	}
	outcome := fmt.Sprint(err)
	if err == nil {
		outcome = fmt.Sprint(resp.StatusCode, " ", strings.Join(resp.Header.Values("WWW-Authenticate"), " | "))
	}
	r.log = append(r.log, fmt.Sprintf("\t%7.2fs %s %s (%s): %s", time.Since(r.started).Seconds(), req.Method, req.URL, sender, outcome))
}

func (r *Registry) listensAt(origin string) bool {
	s := r.spec
	return origin == s.origin(SameHost) || origin == s.origin(s.Realm) ||
		origin == s.origin(s.ManifestsAt) || origin == s.origin(s.BlobsAt) ||
		(s.Location == SignedUpload && origin == s.origin(OtherHost))
}

// A route is what a request asks for.
type route struct {
	step       Step // It is empty for an unknown URL.
	redirected bool // The URL is the target of a redirect.
	repo       string
	reference  string // This is a tag, a digest or the ID of an upload.
}

var (
	contentPath = regexp.MustCompile(`^(/moved)?/v2/(.+)/(manifests|blobs)/([^/]+)$`)
	startPath   = regexp.MustCompile(`^/v2/(.+)/blobs/uploads/$`)
)

func routeOf(req *http.Request) route {
	path := req.URL.Path
	if path == "/v2/" {
		return route{step: AtPing}
	}
	if path == realmPath || path == movedRealmPath {
		return route{step: AtToken, redirected: path == movedRealmPath}
	}
	if m := startPath.FindStringSubmatch(path); m != nil && req.Method == http.MethodPost {
		return route{step: AtUploadStart, repo: m[1]}
	}
	if id := uploadID(req.URL); id != "" {
		steps := map[string]Step{http.MethodPatch: AtChunk, http.MethodPut: AtCommit}
		return route{step: steps[req.Method], reference: id}
	}
	if m := contentPath.FindStringSubmatch(path); m != nil {
		steps := map[string]Step{
			"HEAD manifests": AtManifestRead, "GET manifests": AtManifestRead, "PUT manifests": AtManifestWrite,
			"HEAD blobs": AtBlobCheck, "GET blobs": AtBlobRead,
		}
		return route{step: steps[req.Method+" "+m[3]], redirected: m[1] != "", repo: m[2], reference: m[4]}
	}
	return route{}
}

func (r *Registry) serve(w http.ResponseWriter, req *http.Request, body []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch to := routeOf(req); to.step {
	case AtPing:
		r.servePing(w, req)
	case AtToken:
		r.serveToken(w, req, to)
	case AtManifestRead:
		r.serveManifest(w, req, to)
	case AtBlobCheck, AtBlobRead:
		r.serveBlob(w, req, to)
	case AtUploadStart:
		r.startUpload(w, req, to)
	case AtChunk, AtCommit:
		r.continueUpload(w, req, to, body)
	case AtManifestWrite:
		r.putManifest(w, req, to, body)
	default:
		http.NotFound(w, req)
	}
}

func (r *Registry) servePing(w http.ResponseWriter, req *http.Request) {
	_, state := r.identify(req)
	switch {
	case r.spec.Ping == PingForbidden:
		writeError(w, http.StatusForbidden, "DENIED", "this endpoint is not for clients")
	case r.spec.Ping == PingMissing:
		http.NotFound(w, req)
	case r.spec.Ping == PingOK, state == valid:
		w.WriteHeader(http.StatusOK)
	case r.spec.Ping == PingNoChallenge:
		r.refuse(w, req, NoChallenge, nil)
	default:
		r.refuse(w, req, "", r.spec.challenges("", ""))
	}
}

func (r *Registry) newID() int {
	r.lastID++
	return r.lastID
}

// writeError answers in the format of
// https://github.com/opencontainers/distribution-spec/blob/v1.1.1/spec.md#error-codes.
func writeError(w http.ResponseWriter, status int, code, message string) {
	writeJSON(w, status, map[string]any{"errors": []map[string]string{{"code": code, "message": message}}})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(mustMarshal(value))
}

func mustMarshal(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

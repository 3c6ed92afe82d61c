package genregistry

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
)

// signature stands for the query of a signed URL.
const signature = "signature=a%2Fb"

// admitRead reports whether a read is to be served here. If not, it has written a
// refusal, or a redirect to the place where such content is kept.
func (r *Registry) admitRead(w http.ResponseWriter, req *http.Request, to route, keptAt Place) bool {
	s := r.spec
	switch {
	case to.redirected && s.RedirectStyle == "":
		return admitSigned(w, req, keptAt == OtherHost)
	case to.redirected, keptAt == "":
		return r.admit(w, req, to.repo, pull)
	case s.RedirectStyle != TargetChecks && !r.admit(w, req, to.repo, pull):
		return false
	}
	location := "/moved" + req.URL.Path + "?" + signature
	if keptAt != SameHost {
		location = s.origin(keptAt) + location
	}
	w.Header().Set("Location", location)
	w.WriteHeader(cmp.Or(s.RedirectStatus, http.StatusTemporaryRedirect))
	return false
}

// admitSigned checks a signed URL. Object storage refuses one that comes with an Authorization header.
func admitSigned(w http.ResponseWriter, req *http.Request, isStorage bool) bool {
	switch {
	case !strings.Contains(req.URL.RawQuery, signature):
		http.Error(w, "the signature is wrong", http.StatusForbidden)
	case isStorage && req.Header.Get("Authorization") != "":
		http.Error(w, "a signed URL takes no Authorization header", http.StatusBadRequest)
	default:
		return true
	}
	return false
}

func (r *Registry) serveManifest(w http.ResponseWriter, req *http.Request, to route) {
	if !r.admitRead(w, req, to, r.spec.ManifestsAt) {
		return
	}
	s, isHead := r.spec, req.Method == http.MethodHead
	m, exists := r.repository(to.repo).manifests[to.reference]
	accept := strings.Join(req.Header.Values("Accept"), ",")
	switch {
	case isHead && s.HeadStatus != 0:
		w.WriteHeader(s.HeadStatus)
	case !exists:
		writeError(w, http.StatusNotFound, "MANIFEST_UNKNOWN", "there is no such manifest")
	case s.Accept == NeedsWildcard && !strings.Contains(accept, "*/*"):
		w.WriteHeader(http.StatusNotAcceptable)
	case s.Accept == NeedsType && !strings.Contains(accept, m.mediaType),
		s.Accept == NeedsTypeFirst && !strings.Contains(req.Header.Get("Accept"), m.mediaType):
		writeError(w, http.StatusNotFound, "MANIFEST_UNKNOWN", "the manifest's type is not accepted")
	default:
		setContentHeaders(w, m.mediaType, m.data)
		switch {
		case s.Headers == NoDigest, s.Headers == NoDigestOnHead && isHead:
			w.Header().Del("Docker-Content-Digest")
		case s.Headers == NoLength:
			w.Header().Del("Content-Length")
		case s.Headers == TypeHasCharset:
			w.Header().Set("Content-Type", m.mediaType+"; charset=utf-8")
		}
		_, _ = w.Write(m.data)
	}
}

func (r *Registry) serveBlob(w http.ResponseWriter, req *http.Request, to route) {
	keptAt := r.spec.BlobsAt
	data, exists := r.repository(to.repo).blobs[to.reference]
	if !exists {
		keptAt = "" // The registry knows without asking its storage.
	}
	switch {
	case !r.admitRead(w, req, to, keptAt):
	case !exists:
		writeError(w, http.StatusNotFound, "BLOB_UNKNOWN", "there is no such blob")
	default:
		setContentHeaders(w, "application/octet-stream", data)
		_, _ = w.Write(data)
	}
}

func setContentHeaders(w http.ResponseWriter, mediaType string, data []byte) {
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	w.Header().Set("Docker-Content-Digest", digestOf(data))
}

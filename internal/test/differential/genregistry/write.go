package genregistry

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
)

// An upload is a blob on its way in. As in the reference registry, a chunk that
// is sent twice is stored twice, and an upload is gone once it is committed.
type upload struct {
	id, repo string
	data     []byte
	chunks   int
}

var uploadPath = regexp.MustCompile(`/uploads/(\d+)(/\d+)?$`)

// uploadID returns the upload that u names, or "".
func uploadID(u *url.URL) string {
	if u.Path == "/upload" {
		return u.Query().Get("id")
	}
	if m := uploadPath.FindStringSubmatch(u.Path); m != nil {
		return m[1]
	}
	return ""
}

// location returns the URL for the next step of an upload.
func (s Spec) location(up *upload) string {
	usual := "/v2/" + up.repo + "/blobs/uploads/" + up.id
	switch s.Location {
	case AbsoluteURL:
		return s.origin(SameHost) + usual
	case ExplicitPort:
		if (&url.URL{Host: s.host()}).Port() == "" {
			return s.origin(SameHost) + ":443" + usual
		}
		return s.origin(SameHost) + usual
	case QueryID:
		return "/upload?id=" + up.id
	case ChangingQuery:
		return fmt.Sprintf("%s?state=%d", usual, up.chunks)
	case ChangingPath:
		return fmt.Sprintf("/store/uploads/%s/%d", up.id, up.chunks)
	case SignedUpload:
		return s.origin(OtherHost) + "/store/uploads/" + up.id + "?" + signature
	default:
		return usual
	}
}

// isLatestLocation reports whether u is the URL that the last step of the upload gave.
func (s Spec) isLatestLocation(up *upload, u *url.URL) bool {
	latest, err := url.Parse(s.location(up))
	return err == nil && u.Path == latest.Path && u.Query().Get("state") == latest.Query().Get("state")
}

// startUpload follows https://github.com/opencontainers/distribution-spec/blob/v1.1.1/spec.md#push.
func (r *Registry) startUpload(w http.ResponseWriter, req *http.Request, to route) {
	if !r.admit(w, req, to.repo, push) || r.answerMount(w, req, to) {
		return
	}
	up := &upload{id: strconv.Itoa(r.newID()), repo: to.repo}
	r.uploads[up.id] = up
	w.Header().Set("Location", r.spec.location(up))
	w.WriteHeader(http.StatusAccepted)
}

// answerMount reports whether it has answered the request. If not, an upload is to be opened.
func (r *Registry) answerMount(w http.ResponseWriter, req *http.Request, to route) bool {
	digest, from := req.URL.Query().Get("mount"), req.URL.Query().Get("from")
	switch {
	case from == "", r.spec.Mounts == MountIgnored:
		return false
	case r.spec.Mounts == MountRejected:
		writeError(w, http.StatusBadRequest, "UNSUPPORTED", "blobs cannot be mounted")
		return true
	case r.spec.Mounts == MountChecked && !r.admit(w, req, from, pull):
		return true
	}
	data, exists := r.repository(from).blobs[digest]
	if !exists || !r.allows(req, from, pull) {
		return false
	}
	r.storeBlob(w, to.repo, data)
	return true
}

func (r *Registry) continueUpload(w http.ResponseWriter, req *http.Request, to route, chunk []byte) {
	up := r.uploads[to.reference]
	if up == nil {
		writeError(w, http.StatusNotFound, "BLOB_UPLOAD_UNKNOWN", "there is no such upload")
		return
	}
	if !r.admitToUpload(w, req, up) {
		return
	}
	if !r.spec.isLatestLocation(up, req.URL) {
		writeError(w, http.StatusRequestedRangeNotSatisfiable, "BLOB_UPLOAD_INVALID", "the upload has moved on")
		return
	}
	up.data = append(up.data, chunk...)
	up.chunks++
	if to.step == AtChunk {
		w.Header().Set("Location", r.spec.location(up))
		w.Header().Set("Range", fmt.Sprintf("0-%d", len(up.data)-1))
		w.WriteHeader(http.StatusAccepted)
		return
	}
	delete(r.uploads, up.id)
	if req.URL.Query().Get("digest") != digestOf(up.data) {
		writeError(w, http.StatusBadRequest, "DIGEST_INVALID", "the content has another digest")
		return
	}
	r.storeBlob(w, up.repo, up.data)
}

func (r *Registry) admitToUpload(w http.ResponseWriter, req *http.Request, up *upload) bool {
	if r.spec.Location == SignedUpload {
		return admitSigned(w, req, true)
	}
	return r.admit(w, req, up.repo, push)
}

func (r *Registry) storeBlob(w http.ResponseWriter, repo string, data []byte) {
	r.repository(repo).blobs[digestOf(data)] = data
	w.Header().Set("Location", "/v2/"+repo+"/blobs/"+digestOf(data))
	w.WriteHeader(http.StatusCreated)
}

// putManifest stores a manifest only if the repository has all that it refers to.
func (r *Registry) putManifest(w http.ResponseWriter, req *http.Request, to route, data []byte) {
	if !r.admit(w, req, to.repo, push) {
		return
	}
	type reference struct{ Digest string }
	var parsed struct {
		Config            reference
		Layers, Manifests []reference
	}
	if err := json.Unmarshal(data, &parsed); err != nil {
		writeError(w, http.StatusBadRequest, "MANIFEST_INVALID", err.Error())
		return
	}
	repo, references := r.repository(to.repo), parsed.Manifests
	if references == nil {
		references = append([]reference{parsed.Config}, parsed.Layers...)
	}
	for _, ref := range references {
		if repo.blobs[ref.Digest] == nil && repo.manifests[ref.Digest].data == nil {
			writeError(w, http.StatusBadRequest, "MANIFEST_BLOB_UNKNOWN", "the repository lacks "+ref.Digest)
			return
		}
	}
	m := manifest{req.Header.Get("Content-Type"), data}
	repo.manifests[to.reference], repo.manifests[digestOf(data)] = m, m
	w.Header().Set("Docker-Content-Digest", digestOf(data))
	w.WriteHeader(http.StatusCreated)
}

package keychaintest

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"

	"github.com/ctxchain/ctxchain/internal/regname"
)

// An upstream is a registry whose images a mirror serves.
type upstream struct {
	registry *Registry
	prefix   string // of the mirror's repositories; empty, or ends in "/"
}

// Mirror makes r a pull-through cache of another fake registry, whose repository
// "team/app" it then serves as "prefix/team/app". The prefix may be empty. Writes
// under the prefix get a 405.
//
// Call it once for each registry to mirror. A request goes to the one with the
// longest matching prefix, and of equal ones the first. If the request has the
// query parameter ns, as containerd's do, only a registry at that host counts.
//
// The users, access rules and faults of r apply. Those of the other registry do
// not, and it records no request, because r reads its store directly. Nothing is
// cached: to have a stale tag, [Registry.Push] it to r, whose own images come first.
func (r *Registry) Mirror(of *Registry, prefix string) {
	if prefix = strings.Trim(prefix, "/"); prefix != "" {
		prefix += "/"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.upstreams = append(r.upstreams, upstream{of, prefix})
}

// findUpstream returns the upstream for a repository and a value of ns, which may
// be empty. It also reports whether the repository is under any upstream's prefix.
func (r *Registry) findUpstream(repository, ns string) (best upstream, mirrored bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, u := range r.upstreams {
		if repository == "" || !strings.HasPrefix(repository, u.prefix) {
			continue
		}
		mirrored = true
		named, _ := path.Match(regname.Host(u.registry.host), regname.Host(ns))
		if (ns == "" || named) && (best.registry == nil || len(u.prefix) > len(best.prefix)) {
			best = u
		}
	}
	return best, mirrored
}

// serveContent answers an authorized request, from r's own store or an upstream's.
func (r *Registry) serveContent(w http.ResponseWriter, req *http.Request) {
	repository, access := requiredAccess(req)
	from, mirrored := r.findUpstream(repository, req.URL.Query().Get("ns"))
	if mirrored && access == CanPush {
		registryError(w, http.StatusMethodNotAllowed, "UNSUPPORTED", "a pull-through cache takes no writes")
		return
	}
	if from.registry == nil {
		r.store.ServeHTTP(w, req)
		return
	}

	own := httptest.NewRecorder()
	if r.store.ServeHTTP(own, req); own.Code != http.StatusNotFound {
		maps.Copy(w.Header(), own.Header())
		w.WriteHeader(own.Code)
		_, _ = own.Body.WriteTo(w)
		return
	}
	forwarded := req.Clone(req.Context())
	forwarded.URL.Path = "/v2/" + strings.TrimPrefix(req.URL.Path, "/v2/"+from.prefix)
	from.registry.store.ServeHTTP(w, forwarded)
}

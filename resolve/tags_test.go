package resolve_test

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

const listed = host + "/team/app"

func numbered(from, to int) (tags []string) {
	for i := from; i < to; i++ {
		tags = append(tags, "v"+strconv.Itoa(i))
	}
	return tags
}

func writeTags(rw http.ResponseWriter, link string, tags []string) {
	if link != "" {
		rw.Header().Set("Link", link)
	}
	_ = json.NewEncoder(rw).Encode(map[string][]string{"tags": tags})
}

// paged serves a list in pages of a size. link is the format of a link, with a place for the opaque cursor.
func paged(total, size int, link string) http.HandlerFunc {
	return func(rw http.ResponseWriter, r *http.Request) {
		from, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Query().Get("cursor"), "a+b/="))
		if from+size >= total {
			writeTags(rw, "", numbered(from, total))
			return
		}
		writeTags(rw, fmt.Sprintf(link, "a%2Bb%2F%3D"+strconv.Itoa(from+size)), numbered(from, from+size))
	}
}

func wantTags(t *testing.T, r *resolve.Resolver, want []string) {
	t.Helper()
	tags, err := r.Tags(t.Context(), listed)
	rig.NoError(t, err)
	if !slices.Equal(tags, want) {
		t.Errorf("the list has %d tags and begins with %q, want %d that begin with %q", len(tags), tags[:min(3, len(tags))], len(want), want[:min(3, len(want))])
	}
}

func wantNoTags(t *testing.T, r *resolve.Resolver, reason keychain.Reason, texts ...string) {
	t.Helper()
	tags, err := r.Tags(t.Context(), listed)
	rig.Error(t, err, reason, texts...)
	rig.Equal(t, "the number of tags", len(tags), 0)
}

func TestTagsFollowsEveryPage(t *testing.T) {
	for name, link := range map[string]string{
		"a path":                `</v2/team/app/tags/list?cursor=%s>; rel="next"`,
		"a query":               `<?cursor=%s>; rel=next`,
		"a URL":                 `<https://reg.example/v2/team/app/tags/list?cursor=%s>; rel="next"`,
		"a URL with its port":   `<https://reg.example:443/v2/team/app/tags/list?cursor=%s>; rel="next"`,
		"no relation":           `<?cursor=%s>`,
		"after another link":    `<?cursor=0>; rel="first", <?cursor=%s>; rel="next"`,
		"behind a proxy of TLS": `<http://reg.example/v2/team/app/tags/list?cursor=%s>; rel="next"`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			w.serve(host, paged(25, 10, link))
			wantTags(t, w.root, numbered(0, 25))
		})
	}
}

func TestTagsOfALargeRepository(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	server := w.serve(host, paged(100_000, 1000, `<?cursor=%s>; rel="next"`))
	wantTags(t, w.root, numbered(0, 100_000))
	rig.Equal(t, "requests for pages", len(seenAt(server, "/tags/")), 100)
	theirs, err := remote.List(rig.Repo(listed), remote.WithTransport(w.Transport()))
	rig.NoError(t, err)
	wantTags(t, w.root, theirs)
}

func TestTagsWhereThePageSizeIsATrap(t *testing.T) {
	for name, withSize := range map[string]http.HandlerFunc{
		"it is refused":           func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusBadRequest) },
		"a full page has no link": func(rw http.ResponseWriter, _ *http.Request) { writeTags(rw, "", numbered(0, 1000)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			w.serve(host, func(rw http.ResponseWriter, r *http.Request) {
				if r.URL.Query().Has("n") {
					withSize(rw, r)
				} else {
					writeTags(rw, "", numbered(0, 1500))
				}
			})
			wantTags(t, w.root, numbered(0, 1500))
		})
	}
}

func TestTagsNeverGivesAPart(t *testing.T) {
	body := func(text string) http.HandlerFunc {
		return func(rw http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(rw, text) }
	}
	for name, tt := range map[string]struct {
		second http.HandlerFunc
		reason keychain.Reason
		text   string
	}{
		"a loop":                 {func(rw http.ResponseWriter, _ *http.Request) { writeTags(rw, "<?page=2>", []string{"b"}) }, keychain.RegistryUnavailable, "loop"},
		"a loop with new links":  {func(rw http.ResponseWriter, r *http.Request) { writeTags(rw, "<?"+r.URL.RawQuery+"0>", []string{"b"}) }, keychain.RegistryUnavailable, "loop"},
		"a link that is no URL":  {func(rw http.ResponseWriter, _ *http.Request) { writeTags(rw, "<ftp://x/>", []string{"b"}) }, keychain.RegistryUnavailable, "no HTTP URL"},
		"a link to the metadata": {func(rw http.ResponseWriter, _ *http.Request) { writeTags(rw, "<https://169.254.169.254/>", nil) }, keychain.Blocked, "link-local"},
		"a missing page":         {http.NotFound, keychain.RegistryUnavailable, "page 2"},
		"a page that ends early": {body(`{"tags": ["b", "c"`), keychain.RegistryUnavailable, "not a list of tags"},
		"an error as a page":     {body(`{"errors": [{"code": "UNKNOWN"}]}`), keychain.RegistryUnavailable, "not a list of tags"},
		"a tag with a line end":  {body(`{"tags": ["b\nc"]}`), keychain.RegistryUnavailable, "cannot be a tag"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, keychaintest.RegistryOptions{})
			w.serve(host, func(rw http.ResponseWriter, r *http.Request) {
				if r.URL.Query().Has("page") {
					tt.second(rw, r)
				} else {
					writeTags(rw, "<?page=2>", []string{"a"})
				}
			})
			wantNoTags(t, w.root, tt.reason, tt.text)
		})
	}
}

func TestTagsPastTheLimit(t *testing.T) {
	for limit, next := range map[string]func(int) string{
		"1,000,000 tags":    func(i int) string { return strconv.Itoa(i) + `","` },
		"1 MiB for a value": func(int) string { return "aaaaaaaaaaaaaaaa" },
	} {
		w := newWorld(t, keychaintest.RegistryOptions{})
		w.serve(host, func(rw http.ResponseWriter, _ *http.Request) {
			_, err := io.WriteString(rw, `{"tags":["`)
			for i := 0; err == nil; i++ {
				_, err = io.WriteString(rw, next(i))
			}
		})
		_, err := w.root.Tags(rig.Within(t, 5*time.Minute), listed)
		rig.Error(t, err, keychain.Blocked, limit)
	}
}

func TestTagsTriesEachCredential(t *testing.T) {
	bothAuths(t, func(t *testing.T, w *world) {
		w.registry.Push("team/app:v2")
		wantTags(t, w.root.For(w.with("bob:wrong", "alice:"+password)), []string{"v1", "v2"})
		wantNoTags(t, w.root.For(w.with("bob:wrong")), keychain.Unauthorized, "secret a/bob")
	})
}

func TestNextPageOnAnotherHostGetsNoCredential(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	w.Serve(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password {
			rw.Header().Set("WWW-Authenticate", `Basic realm="r"`)
			rw.WriteHeader(http.StatusUnauthorized)
			return
		}
		writeTags(rw, `<https://pages.example/v2/team/app/tags/list>; rel="next"`, []string{"a"})
	}), host)
	other := w.serve("pages.example", func(rw http.ResponseWriter, _ *http.Request) { writeTags(rw, "", []string{"b"}) })
	wantTags(t, w.alice(), []string{"a", "b"})
	other.SetFault(keychaintest.Fault{Status: http.StatusUnauthorized})
	wantNoTags(t, w.alice(), keychain.Blocked, "another host")
	noCredentialReached(t, other)
}

func TestListsGoToTheRegistryOrItsLocation(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	mirror := w.serve("mirror.example", paged(1, 10, ""))
	w.serve("copy.example", paged(25, 10, `<https://copy.example/v2/eu/team/app/tags/list?cursor=%s>; rel="next"`))
	for location, want := range map[string][]string{"": {"v1"}, "copy.example/eu": numbered(0, 25)} {
		config, err := hosts.New(hosts.Registry{Name: host, Location: location, Mirrors: []hosts.Mirror{{URL: "mirror.example"}}})
		rig.NoError(t, err)
		view := w.alice().With(resolve.View{Hosts: config})
		wantTags(t, view, want)
		for _, transport := range []http.RoundTripper{view.Transport(), view.PullTransport()} {
			tags, err := remote.List(rig.Repo(listed), remote.WithTransport(transport))
			rig.NoError(t, err)
			rig.Equal(t, "the tags through a transport", tags, want)
		}
	}
	rig.Equal(t, "requests at the mirror", mirror.Count(), 0)
}

func TestListsGoWhereANodesFilesMoveTheRegistry(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	w.serve("copy.example", paged(3, 10, ""))
	mirror := w.serve("mirror.example", paged(1, 10, ""))
	toml := w.WriteFile("certs.d/reg.example/hosts.toml", []byte("server = 'https://copy.example'\n[host.'https://mirror.example']\n"))
	conf := w.WriteFile("registries.conf", []byte("[[registry]]\nprefix = 'reg.example'\nlocation = 'copy.example'\n[[registry.mirror]]\nlocation = 'mirror.example'\n"))
	for _, opts := range []hosts.Options{{Containerd: []string{filepath.Dir(filepath.Dir(toml))}}, {RegistriesConf: conf}} {
		config, err := hosts.Load(opts)
		rig.NoError(t, err)
		wantTags(t, w.root.With(resolve.View{Hosts: config}), numbered(0, 3))
	}
	rig.Equal(t, "requests at the mirror and the registry", mirror.Count()+w.registry.Count(), 0)
}

func TestTagsPastTheLimitOfPages(t *testing.T) {
	endless := paged(math.MaxInt, 1, `<?cursor=%s>; rel="next"`)
	transport := netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		recorder := httptest.NewRecorder()
		endless(recorder, req)
		resp := recorder.Result()
		resp.Request = req
		return resp, nil
	})
	wantNoTags(t, resolve.New(rig.Chain(t, keychain.Options{}), resolve.Options{Transport: transport, Timeout: 5 * time.Minute}), keychain.Blocked, "20,000 pages")
}

func TestCatalogAndReferrersGoToTheLocation(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	location := w.serve("copy.example", func(rw http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(rw, "{}") })
	config, err := hosts.New(hosts.Registry{Name: host, Location: "copy.example"})
	rig.NoError(t, err)
	for _, path := range []string{"/v2/_catalog", "/v2/team/app/referrers/" + sha} {
		_, _, err := send(t, w.alice().With(resolve.View{Hosts: config}), http.MethodGet, "https://"+host+path, nil)
		rig.NoError(t, err)
		rig.Equal(t, "requests at the location", slices.Compact(seenAt(location, path)), []string{"GET " + path})
	}
	rig.Equal(t, "requests at the registry", w.registry.Count(), 0)
}

func TestTagsWaitsOutARateLimit(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	pages, refused := paged(25, 10, `<?cursor=%s>; rel="next"`), new(atomic.Bool)
	w.serve(host, func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("cursor") && !refused.Swap(true) {
			rw.WriteHeader(http.StatusTooManyRequests)
			return
		}
		pages(rw, r)
	})
	wantTags(t, w.root, numbered(0, 25))
	rig.Equal(t, "a page was refused", refused.Load(), true)
}

func TestTagsWantsARepository(t *testing.T) {
	w := newWorld(t, keychaintest.RegistryOptions{})
	for input, reason := range map[string]keychain.Reason{
		image: keychain.InvalidReference, listed + "@" + sha: keychain.InvalidReference, "": keychain.InvalidReference, "ko.local/app": keychain.NotFound,
	} {
		_, err := w.root.Tags(t.Context(), input)
		rig.Error(t, err, reason)
	}
	rig.Equal(t, "requests", w.registry.Count(), 0)
}

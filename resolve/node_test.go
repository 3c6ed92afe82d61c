package resolve_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

const containerd, crio = "containerd://2.2.0", "cri-o://1.33.1"

// withLayers returns the manifest of an image for linux/amd64, whose layers hold "layer 0" and so on.
func (st *store) withLayers(n int) string {
	var layers, diffIDs []string
	for i := range n {
		layers, diffIDs = append(layers, st.add("application/vnd.oci.image.layer.v1.tar", fmt.Sprint("layer ", i))), append(diffIDs, fmt.Sprintf("%q", digestOf(fmt.Sprint("layer ", i))))
	}
	config := st.add("application/vnd.oci.image.config.v1+json", `{"os": "linux", "architecture": "amd64", "rootfs": {"diff_ids": [`+strings.Join(diffIDs, ",")+`]}}`)
	return fmt.Sprintf(`{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`, ociImage, config, strings.Join(layers, ","))
}

func loadFile(t *testing.T, text string, name func(path string) hosts.Options) *hosts.Config {
	path := filepath.Join(t.TempDir(), "file")
	rig.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	config, err := hosts.Load(name(path))
	rig.NoError(t, err)
	return config
}

func confWithMirror(t *testing.T, keys string) *hosts.Config {
	text := fmt.Sprintf("[[registry]]\nlocation = %q\n[[registry.mirror]]\nlocation = %q\n%s", host, mirrorHost, keys)
	return loadFile(t, text, func(path string) hosts.Options { return hosts.Options{RegistriesConf: path} })
}

func TestCheckJudgesTheWholeImage(t *testing.T) {
	replaced := func(old, with string) func(*store) string {
		return func(st *store) string { return strings.ReplaceAll(st.withLayers(3), old, with) }
	}
	for name, tt := range map[string]struct {
		top    func(*store) string
		reason keychain.Reason
		text   string
	}{
		"the first layer is gone": {func(st *store) string {
			defer delete(st.content, digestOf("layer 0"))
			return st.withLayers(9)
		}, keychain.NotFound, "not its layer " + digestOf("layer 0")},
		"a layer is cut short": {func(st *store) string {
			defer func() { st.content[digestOf("layer 1")] = "lay" }()
			return st.withLayers(3)
		}, keychain.InvalidImage, "it has 3 bytes"},
		"a chart":     {replaced("oci.image.config", "cncf.helm.config"), keychain.InvalidImage, "an artifact and no image"},
		"a signature": {replaced("oci.image.layer.v1.tar", "dev.cosign.simplesigning.v1+json"), keychain.InvalidImage, "an artifact and no image"},
		"more layers than diff_ids": {func(st *store) string {
			return strings.Replace(st.withLayers(1), "}]}", "},"+st.add("application/vnd.oci.image.layer.v1.tar", "more")+"]}", 1)
		}, keychain.InvalidImage, "1 diff_ids, and the manifest 2 layers"},
		"a date that does not parse": {func(st *store) string {
			return fmt.Sprintf(`{"schemaVersion": 2, "config": %s}`, st.add("application/vnd.oci.image.config.v1+json", `{"created": "yesterday"}`))
		}, keychain.InvalidImage, `parsing time "yesterday"`},
		"too many values in the config": {func(st *store) string {
			return fmt.Sprintf(`{"schemaVersion": 2, "config": %s}`, st.add("application/vnd.oci.image.config.v1+json", `{"history": [`+strings.Repeat("{},", 100_000)+`{}]}`))
		}, keychain.InvalidImage, "limit of 100000 values"},
		"too many layers": {func(st *store) string { return st.withLayers(1001) }, keychain.InvalidImage, "limit of 1000 layers"},
		"Wasm":            {func(st *store) string { return st.manifest("wasip1/wasm") }, "", ""},
		"a sha512 entry for another platform": {func(st *store) string {
			return indexOf(ociIndex, `{"digest": "sha512:`+strings.Repeat("ab", 64)+`", "platform": {"os": "linux", "architecture": "s390x"}}`, st.entries("linux/amd64")[0])
		}, "", ""},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			st := s.store()
			st.content["v1"] = tt.top(st)
			checked(t, s.resolver(goodLogin), image, "linux/amd64", tt.reason, tt.text)
		})
	}
	simulate(t, "a few layers at a time", func(t *testing.T, s *simulation) {
		st := s.store()
		st.content["v1"] = st.withLayers(20)
		var now, most atomic.Int32
		s.Prepend(memhttp.On(`/blobs/.* bearer:good$`, func(req *http.Request) (*http.Response, error) {
			defer now.Add(-1)
			if n := now.Add(1); n > most.Load() {
				most.Store(n)
			}
			return memhttp.After(time.Second, memhttp.Respond(200, st.content[filepath.Base(req.URL.Path)]))(req)
		}))
		rig.Equal(t, "reads", len(checked(t, s.resolver(goodLogin), image, "", "").Reads), 22)
		rig.Equal(t, "there were two to four at once", most.Load() > 1 && most.Load() <= 4, true)
	})
	simulate(t, "a tag-only mirror serves the index's entry too", func(t *testing.T, s *simulation) {
		st := s.store()
		st.content["v1"] = indexOf(ociIndex, st.entries("linux/amd64")...)
		s.Prepend(memhttp.On(`^GET `+host+`/`, memhttp.Error(404, "NAME_UNKNOWN", "")))
		report := checked(t, s.resolverWith(resolve.Options{Hosts: confWithMirror(t, "pull-from-mirror = 'tag-only'")}, goodLogin), image, "", "")
		rig.Equal(t, "the entry", reads(report)[1], "entry "+mirrorHost)
	})
}

func TestCheckNamesTrueCauses(t *testing.T) {
	const stockPage = "<html><head><title>403 Forbidden</title></head></html>"
	for name, tt := range map[string]struct {
		rules  []memhttp.Rule
		reason keychain.Reason
		text   string
	}{
		"a web server that denies all": {[]memhttp.Rule{memhttp.On(``, memhttp.Respond(403, stockPage, "Content-Type", "text/html"))}, keychain.Blocked, "a web server forbids this"},
		"a repository that only the tag list calls unknown": {
			[]memhttp.Rule{memhttp.On(`/manifests/v1 bearer`, memhttp.Error(404, "MANIFEST_UNKNOWN", "")), memhttp.On(`/tags/list bearer`, memhttp.Error(404, "NAME_UNKNOWN", ""))},
			keychain.NotFound, `has no repository "team/app"`,
		},
		"a redirect to a login page": {
			[]memhttp.Rule{memhttp.On(`login.example`, memhttp.Respond(200, "<html>", "Content-Type", "text/html")), memhttp.On(``, memhttp.Redirect("https://login.example/"))},
			keychain.Blocked, "a web page answered",
		},
		"storage that forbids": {
			[]memhttp.Rule{memhttp.On(`storage.example`, memhttp.Respond(403, "")), memhttp.On(`/blobs/`, memhttp.Redirect("https://storage.example/blob"))}, keychain.Blocked, "the storage's access rules",
		},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			st := s.store()
			st.content["v1"] = st.manifest("linux/amd64")
			s.Prepend(tt.rules...)
			checked(t, s.resolver(goodLogin), image, "", tt.reason, tt.text)
		})
	}
	t.Run("a name that only dockerd counts as insecure", func(t *testing.T) {
		w := newWorld(t, keychaintest.RegistryOptions{})
		config := loadFile(t, `{"insecure-registries": ["127.0.0.0/8"]}`, func(path string) hosts.Options { return hosts.Options{DockerDaemon: path} })
		w.Registry("localhost:5000", keychaintest.RegistryOptions{PlainHTTP: true})
		_, err := w.alice().With(resolve.View{Hosts: config}).Check(t.Context(), "localhost:5000/app", resolve.CheckOptions{})
		rig.Error(t, err, keychain.TLSFailure, "dockerd allows that")
		rig.Equal(t, "it is our own refusal", errors.Is(err, resolve.ErrGuarded), true)
	})
}

// In each case Check gets the image. The outcomes are those of the real containerd and podman, in internal/test/node.
func TestCheckOnNodeIsAsStrictAsTheRuntime(t *testing.T) {
	const basic, bearer = `Basic realm="r"`, `Bearer realm="https://` + host + `/token",service="registry"`
	challenges := func(lines ...string) memhttp.Responder {
		return func(req *http.Request) (*http.Response, error) {
			resp, err := memhttp.Respond(401, "")(req)
			resp.Header["Www-Authenticate"] = lines
			return resp, err
		}
	}
	for name, tt := range map[string]struct {
		rule             memhttp.Rule
		contentType      string
		containerd, crio string // a part of the error
	}{
		"nothing unusual":            {memhttp.On(`^$`, nil), ociImage, "", ""},
		"HEAD is forbidden":          {memhttp.On(`^HEAD .* bearer`, memhttp.Respond(403, "")), ociImage, "though a GET works", ""},
		"HEAD is not supported":      {memhttp.On(`^HEAD .* bearer`, memhttp.Respond(405, "")), ociImage, "", ""},
		"/v2/ is missing":            {memhttp.On(`/v2/ none`, memhttp.Respond(404, "")), ociImage, "", "asks for /v2/ first"},
		"only /v2/ challenges":       {memhttp.On(`/v2/team.* none`, memhttp.Error(404, "NAME_UNKNOWN", "")), ociImage, "has no repository", ""},
		"a POST is forbidden":        {memhttp.On(`^POST`, memhttp.Respond(403, "")), ociImage, "to the POST by which containerd asks", ""},
		"a POST is unknown":          {memhttp.On(`^POST`, memhttp.Respond(404, "")), ociImage, "", ""},
		"a POST gives only token":    {memhttp.On(`^POST`, memhttp.Token("good", "access_token", "")), ociImage, "reads only access_token", ""},
		"Basic comes first":          {memhttp.On(`/v2/.* (none|basic:.*)$`, challenges(basic, bearer)), ociImage, "", "passes over its Bearer challenge"},
		"Basic comes last":           {memhttp.On(`/v2/.* (none|basic:.*)$`, challenges(bearer, basic)), ociImage, "", ""},
		"two challenges in one line": {memhttp.On(`/v2/.* (none|basic:.*)$`, challenges(basic+", "+bearer)), ociImage, "passes over its Bearer challenge", "in a header line of its own"},
		"a realm without quotes":     {memhttp.On(`/v2/.* none`, challenges(strings.ReplaceAll(bearer, `"`, ""))), ociImage, "no HTTP URL", "as a whole URL, in quotes"},
		"a POST has the wrong type":  {memhttp.On(`^POST`, memhttp.Respond(415, "")), ociImage, "though a GET works", ""},
		"/v2/ is open":               {memhttp.On(`/v2/ none`, memhttp.Respond(200, "")), ociImage, "", "its /v2/ has no challenge"},
		"no challenge":               {memhttp.On(`/v2/team.* none`, memhttp.Error(403, "DENIED", "")), ociImage, "no 401 with a challenge", ""},
		"one type for all":           {memhttp.On(`^$`, nil), "application/octet-stream", "Content-Type", "Content-Type"},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			top := s.store().withLayers(2)
			s.Prepend(tt.rule, memhttp.On(`/manifests/.* bearer:good$`, memhttp.Respond(200, top, "Content-Type", tt.contentType)))
			checked(t, s.resolver(goodLogin), image, "", "")
			for runtime, want := range map[string]string{containerd: tt.containerd, crio: tt.crio} {
				report, err := s.resolver().CheckOnNode(t.Context(), image, resolve.NodeOptions{Runtime: runtime, Logins: []keychain.Credential{{Config: &goodLogin, Source: "s"}}})
				if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) || report.Unknown != "" {
					t.Errorf("%s: %v (%s), want %q", runtime, err, report.Unknown, want)
				}
			}
		})
	}
}

func TestCRIOStaysWithTheHostOfTheManifest(t *testing.T) {
	for runtime, unknown := range map[string]bool{crio: false, "cri-o://1.37.0": true} {
		simulate(t, runtime, func(t *testing.T, s *simulation) {
			top := s.store().withLayers(1)
			manifest := memhttp.Respond(200, top, "Content-Type", ociImage)
			s.Prepend(memhttp.On(mirrorHost+`.*/blobs/`, memhttp.Error(404, "BLOB_UNKNOWN", "")), memhttp.On(mirrorHost, manifest), memhttp.On(`/manifests/.* bearer:good$`, manifest))
			opts := resolve.NodeOptions{Runtime: runtime, Logins: []keychain.Credential{{Config: &goodLogin, Source: "s"}}}
			report, err := s.resolverWith(resolve.Options{Hosts: confWithMirror(t, "")}).CheckOnNode(t.Context(), image, opts)
			rig.Error(t, err, keychain.NotFound, "copy the whole image to the mirror")
			rig.Equal(t, "it cannot tell", report.Unknown != "", unknown)
		})
	}
}

func TestCheckOnNodeLogsInForSeveralLayersAtOnce(t *testing.T) {
	simulate(t, "at a host that has not been asked before", func(t *testing.T, s *simulation) {
		st := s.store()
		top := st.withLayers(4)
		var asked atomic.Int32
		blob := func(req *http.Request) (*http.Response, error) {
			return memhttp.Respond(200, st.content[path.Base(req.URL.Path)])(req)
		}
		s.Prepend(
			memhttp.On(mirrorHost+`.*/manifests/`, memhttp.Respond(200, top, "Content-Type", ociImage)),
			memhttp.On(mirrorHost+`.*/blobs/`, func(req *http.Request) (*http.Response, error) {
				if req.Header.Get("Range") != "" {
					return memhttp.Error(404, "BLOB_UNKNOWN", "")(req)
				}
				return blob(req)
			}),
			memhttp.On(` none$`, func(req *http.Request) (*http.Response, error) { // all are sent before the first is answered
				return memhttp.After(time.Duration(asked.Add(1))*time.Second, memhttp.Challenge(`Basic realm="r"`))(req)
			}),
			memhttp.On(`/blobs/`, blob),
		)
		config := loadFile(t, "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.registry]\nmirrors.'"+host+"'.endpoint = ['"+mirrorHost+"']", func(path string) hosts.Options { return hosts.Options{ContainerdConfig: path} })
		opts := resolve.NodeOptions{Runtime: containerd, Logins: []keychain.Credential{{Config: &goodLogin, Source: "s"}}}
		_, err := s.resolverWith(resolve.Options{Hosts: config}).CheckOnNode(t.Context(), image, opts)
		rig.NoError(t, err)
	})
}

func TestCheckOnNodeObeysAnEarlierRetryAfter(t *testing.T) {
	simulate(t, "and sends nothing", func(t *testing.T, s *simulation) {
		s.Prepend(memhttp.On(``, memhttp.Respond(429, "", "Retry-After", "600")))
		resolver := s.resolver()
		for range 3 {
			_, err := resolver.CheckOnNode(t.Context(), image, resolve.NodeOptions{Runtime: containerd})
			rig.Error(t, err, keychain.RateLimited)
		}
		rig.Equal(t, "requests", len(s.Take()), 1)
	})
}

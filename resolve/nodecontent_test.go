package resolve_test

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// typedStore returns a store that serves each manifest as the type that it names, with any more header fields.
func (s *simulation) typedStore(fields ...string) *store {
	st := s.store()
	s.Prepend(memhttp.On(`/manifests/.* bearer:good$`, func(req *http.Request) (*http.Response, error) {
		var manifest struct{ MediaType string }
		content := st.content[path.Base(req.URL.Path)]
		if json.Unmarshal([]byte(content), &manifest) != nil {
			return memhttp.Error(http.StatusNotFound, "MANIFEST_UNKNOWN", "")(req)
		}
		return memhttp.Respond(http.StatusOK, content, append(fields, "Content-Type", manifest.MediaType)...)(req)
	}))
	return st
}

// onNode returns "works", "fails: " and the error, or "unknown: " and why.
func onNode(t *testing.T, r *resolve.Resolver, runtime string) string {
	report, err := r.CheckOnNode(t.Context(), image, resolve.NodeOptions{Runtime: runtime, Platform: "linux/amd64", Logins: []keychain.Credential{{Config: &goodLogin, Source: "s"}}})
	switch {
	case report.Unknown != "":
		return "unknown: " + report.Unknown
	case err != nil:
		return "fails: " + err.Error()
	}
	return "works"
}

// The outcomes are those of the real containerd and podman, in internal/test/node.
func TestEachRuntimeTakesItsOwnContent(t *testing.T) {
	const (
		containerd16, containerd17 = "containerd://1.6.20", "containerd://1.7.32"
		transfers, pullsLocally    = "with the transfer service", "without the transfer service"
		ociConfig, ociLayer        = "application/vnd.oci.image.config.v1+json", "application/vnd.oci.image.layer.v1.tar"
	)
	replaced := func(pairs ...string) func(*store) string {
		return func(st *store) string { return strings.NewReplacer(pairs...).Replace(st.withLayers(2)) }
	}
	index := func(platforms ...string) func(*store) string {
		return func(st *store) string { return indexOf(ociIndex, st.entries(platforms...)...) }
	}
	type want = map[string]string // the outcome and a part of its text, by the runtime
	for name, tt := range map[string]struct {
		top  func(*store) string
		want want
	}{
		"a 32-bit entry": {index("linux/386"), want{
			containerd17: "works", pullsLocally: "works", transfers: "fails: use_local_image_pull", containerd: "unknown: may turn its transfer service off",
		}},
		"a second entry that is gone": {func(st *store) string {
			entry := st.entries("linux/amd64")[0]
			return indexOf(ociIndex, entry, strings.Replace(entry, digestOf(st.manifest("linux/amd64")), digestOf("gone"), 1))
		}, want{containerd17: "works", crio: "works", pullsLocally: "works", transfers: "fails: a further entry for linux/amd64"}},
		"a second entry that is whole": {index("linux/amd64", "linux/amd64"), want{transfers: "works"}},
		"an entry that is listed as an index": {func(st *store) string {
			return indexOf(ociIndex, strings.Replace(st.entries("linux/amd64")[0], ociImage, ociIndex, 1))
		}, want{containerd: "fails: is listed with the type", crio: "works"}},
		"an entry that is served as text": {func(st *store) string {
			return indexOf(ociIndex, st.add(ociImage, strings.Replace(st.manifest("linux/amd64"), ociImage, "text/plain", 1)))
		}, want{containerd: "works", crio: "fails: is served with the Content-Type"}},
		"a second entry that is an artifact, as SOCI adds": {func(st *store) string {
			artifact := strings.Replace(st.manifest("linux/amd64"), ociConfig, "application/vnd.amazon.soci.index.v2+json", 1)
			return indexOf(ociIndex, st.entries("linux/amd64")[0], st.add(ociImage, artifact, `, "platform": {`, platformFields("linux/amd64"), `}`))
		}, want{transfers: "works"}},
		"an entry for x86_64":               {index("linux/x86_64"), want{transfers: "works", crio: "fails: only for linux/x86_64"}},
		"OCI's layers in Docker's manifest": {replaced(ociImage, dockerImage), want{containerd: "works", crio: "fails: refuses that mixture"}},
		"Docker's config in OCI's manifest": {replaced(ociConfig, "application/vnd.docker.container.image.v1+json"), want{containerd: "works", crio: "fails: refuses that mixture"}},
		"Docker's type for zstd":            {replaced(ociLayer, "application/vnd.docker.image.rootfs.diff.tar.zstd"), want{containerd: "works", containerd17: "unknown: does not unpack"}},
		"a layer of an unknown type":        {replaced(ociLayer, ociLayer+"+brotli"), want{containerd: "unknown: +brotli"}},
		"a layer of another size":           {replaced(`"size": 7}`, `"size": 8}`), want{containerd: "fails: listed with 8", crio: "unknown: not by its size"}},
		"a blob that is no layer": {func(st *store) string {
			return strings.Replace(st.withLayers(1), "}]}", "},"+st.add("application/vnd.example.notes", "notes")+"]}", 1)
		}, want{containerd: "works", crio: "unknown: 1 diff_ids and the manifest 2 layers"}},
		"a config that only its descriptor has": {func(st *store) string {
			config := configFor("linux/amd64")
			defer delete(st.content, digestOf(config))
			return strings.Replace(st.manifest("linux/amd64"), `"size"`, fmt.Sprintf(`"data": %q, "size"`, base64.StdEncoding.EncodeToString([]byte(config))), 1)
		}, want{containerd17: "works", containerd16: "fails: not its config", crio: "fails: not its config"}},
		"schema 1 without a signature": {func(*store) string {
			return `{"schemaVersion": 1, "mediaType": "application/vnd.docker.distribution.manifest.v1+json"}`
		}, want{containerd17: "fails: cannot read it; hint: build and push", containerd: "fails: schema 1", crio: "works"}},
	} {
		for runtime, want := range tt.want {
			simulate(t, name+", "+runtime, func(t *testing.T, s *simulation) {
				st := s.typedStore()
				st.content["v1"] = tt.top(st)
				var opts resolve.Options
				if strings.HasSuffix(runtime, "service") {
					config := fmt.Sprintf("version = 3\n[plugins.'io.containerd.cri.v1.images']\nuse_local_image_pull = %t\nregistry.config_path = %q", runtime == pullsLocally, t.TempDir())
					opts.Hosts, runtime = loadFile(t, config, func(path string) hosts.Options { return hosts.Options{ContainerdConfig: path} }), containerd
				}
				outcome, text, _ := strings.Cut(want, ": ")
				if got := onNode(t, s.resolverWith(opts), runtime); !strings.HasPrefix(got, outcome) || !strings.Contains(got, text) {
					t.Errorf("got %s, want %s", got, want)
				}
			})
		}
	}
}

func TestCRIOIgnoresTheStatedDigest(t *testing.T) {
	simulate(t, "", func(t *testing.T, s *simulation) {
		st := s.typedStore("Docker-Content-Digest", digestOf("other"))
		st.content["v1"] = st.withLayers(1)
		rig.Equal(t, "CRI-O", onNode(t, s.resolver(), crio), "works")
		rig.Contains(t, onNode(t, s.resolver(), containerd), "fails: ", "by the digest that it states")
	})
}

func TestContainerdGivesHeadersToTheTokenEndpointFrom21(t *testing.T) {
	for runtime, want := range map[string]string{"containerd://2.0.5": "none", "containerd://2.1.0": "a"} {
		simulate(t, runtime, func(t *testing.T, s *simulation) {
			st := s.typedStore()
			st.content["v1"] = st.withLayers(1)
			var got string
			s.Prepend(memhttp.On(`/token`, func(req *http.Request) (*http.Response, error) {
				got = cmp.Or(req.Header.Get("X-Team"), "none")
				return memhttp.Token("good")(req)
			}))
			text := fmt.Sprintf("version = 3\n[plugins.'io.containerd.cri.v1.images'.registry]\nmirrors.%q.endpoint = []\nheaders = {x-team = ['a']}", host)
			config := loadFile(t, text, func(path string) hosts.Options { return hosts.Options{ContainerdConfig: path} })
			outcome := onNode(t, s.resolverWith(resolve.Options{Hosts: config}), runtime)
			rig.Equal(t, "the outcome and the header", []string{outcome, got}, []string{"works", want})
		})
	}
}

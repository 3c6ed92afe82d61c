package resolve_test

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
)

const (
	ociImage, ociIndex       = "application/vnd.oci.image.manifest.v1+json", "application/vnd.oci.image.index.v1+json"
	dockerImage, dockerIndex = "application/vnd.docker.distribution.manifest.v2+json", "application/vnd.docker.distribution.manifest.list.v2+json"
)

// A store is a repository whose content a test writes as text. The user "good" may read it.
type store struct {
	content   map[string]string // by tag or digest
	imageType string
	layer     string // the digest of the last one that was added
}

func digestOf(content string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))) }

func (s *simulation) store() *store {
	st := &store{content: map[string]string{}, imageType: ociImage}
	s.Prepend(memhttp.On(`/(manifests|blobs)/.* bearer:good$`, func(req *http.Request) (*http.Response, error) {
		content, ok := st.content[path.Base(req.URL.Path)]
		switch {
		case ok:
			return memhttp.Respond(http.StatusOK, content, "Content-Type", "application/octet-stream")(req)
		case strings.Contains(req.URL.Path, "/blobs/"):
			return memhttp.Error(http.StatusNotFound, "BLOB_UNKNOWN", "")(req)
		}
		return memhttp.Error(http.StatusNotFound, "MANIFEST_UNKNOWN", "")(req)
	}))
	return st
}

// add stores content, and returns its descriptor with any more fields.
func (st *store) add(mediaType, content string, more ...string) string {
	st.content[digestOf(content)] = content
	return fmt.Sprintf(`{"mediaType": %q, "digest": %q, "size": %d%s}`, mediaType, digestOf(content), len(content), strings.Join(more, ""))
}

func platformFields(platform string) string {
	name, version, _ := strings.Cut(platform, ":")
	parts := strings.Split(name+"//", "/")
	return fmt.Sprintf(`"os": %q, "architecture": %q, "variant": %q, "os.version": %q`, parts[0], parts[1], parts[2], version)
}

func configFor(platform string) string {
	return fmt.Sprintf(`{%s, "rootfs": {"type": "layers", "diff_ids": [%q]}}`, platformFields(platform), digestOf("layer for "+platform))
}

func (st *store) manifest(platform string) string {
	st.layer = digestOf("layer for " + platform)
	return fmt.Sprintf(`{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`, st.imageType,
		st.add("application/vnd.oci.image.config.v1+json", configFor(platform)), st.add("application/vnd.oci.image.layer.v1.tar", "layer for "+platform))
}

// entries returns an index's entry for each platform.
func (st *store) entries(platforms ...string) (entries []string) {
	for _, p := range platforms {
		entries = append(entries, st.add(st.imageType, st.manifest(p), `, "platform": {`, platformFields(p), `}`))
	}
	return entries
}

func indexOf(mediaType string, entries ...string) string {
	return fmt.Sprintf(`{"schemaVersion": 2, "mediaType": %q, "manifests": [%s]}`, mediaType, strings.Join(entries, ", "))
}

func checked(t *testing.T, r *resolve.Resolver, image, platform string, reason keychain.Reason, texts ...string) resolve.Report {
	t.Helper()
	report, err := r.Check(t.Context(), image, resolve.CheckOptions{Platform: platform})
	if reason == "" {
		rig.NoError(t, err)
	} else {
		rig.Error(t, err, reason, texts...)
	}
	asJSON, _ := json.Marshal(report)
	wantNone(t, fmt.Sprintf("%s %+v", asJSON, report), keychaintest.SecretMark)
	return report
}

// reads returns each read as "part host=reason ...".
func reads(report resolve.Report) (lines []string) {
	for _, read := range report.Reads {
		line := string(read.Part)
		for _, h := range read.Hosts {
			line += strings.TrimSuffix(" "+h.Host+"="+string(h.Reason), "=")
		}
		lines = append(lines, line)
	}
	return lines
}

func TestCheckOnARealServer(t *testing.T) {
	bothAuths(t, func(t *testing.T, w *world) {
		digest := w.registry.PushIndex("team/app:v1.2.3", "linux/amd64", "linux/arm64")
		resolver := w.root.For(w.with("stale:wrong", "alice:"+password))
		report := checked(t, resolver, host+"/team/app:v1.2.3", "linux/arm64", "")
		rig.Equal(t, "the reads", reads(report), []string{"manifest " + host, "entry " + host, "config " + host, "layer " + host})
		rig.Equal(t, "the report", []string{report.Image.Digest, report.Image.Host, report.Source, report.Platform}, []string{digest, host, "secret a/alice", "linux/arm64"})
		rig.Equal(t, "the platforms", report.Platforms, []string{"linux/amd64", "linux/arm64"})
		rig.Contains(t, report.Reads[0].Hosts[0].Trace.String(), "secret a/stale: refused")
		rig.Equal(t, "the layer's range", w.registry.Requests()[w.registry.Count()-1].Header.Get("Range"), "bytes=0-0")

		checked(t, resolver, host+"/team/app@"+digest, "", "")
		checked(t, resolver, host+"/team/app@"+sha, "", keychain.NotFound, "has no manifest with this digest")
		report = checked(t, resolver, host+"/team/app:1.2.3", "", keychain.NotFound, `has no tag "1.2.3"`)
		rig.Equal(t, "near tags, and the source", append(report.NearTags, report.Source), []string{"v1.2.3", "v1", "secret a/alice"})
		checked(t, w.root, image, "", keychain.Unauthorized)
	})
}

func TestCheckWithoutIO(t *testing.T) {
	simulate(t, "of a skipped image, and of bad input", func(t *testing.T, s *simulation) {
		resolver := s.resolver()
		rig.Equal(t, "skipped", checked(t, resolver, "ko.local/app@"+sha, "linux/arm64", "").Image.Skipped, true)
		checked(t, resolver, "me:"+password+"@"+image, "", keychain.InvalidReference)
		for _, platform := range []string{"arm64", "linux/", "/arm64", "a/b/c/d", "linux/amd64,linux/arm64"} {
			checked(t, resolver, image, platform, keychain.InvalidConfig, "is not a platform")
		}
		rig.Equal(t, "requests", s.Take(), nil)
	})
}

func TestCheckChoosesAPlatform(t *testing.T) {
	for _, tt := range []struct{ node, offered, want string }{
		{"", "unknown/unknown linux/s390x linux/amd64", "linux/s390x"},
		{"linux/arm64", "linux/arm/v7 linux/arm64/v8", "linux/arm64/v8"},
		{"Linux/aarch64", "linux/amd64 linux/arm64", "linux/arm64"},
		{"linux/arm64", "linux/amd64 linux/arm/v6 linux/arm/v7", "linux/arm/v7"},
		{"linux/arm", "linux/arm/v5 linux/arm/v6 linux/arm64", "linux/arm/v6"},
		{"linux/arm/v6", "linux/arm/v7 linux/arm64", ""},
		{"linux/x86_64", "linux/amd64/v3 linux/amd64", "linux/amd64"},
		{"linux/amd64", "windows/amd64 linux/arm64 unknown/unknown", ""},
		{"windows/amd64:10.0.20348.1", "windows/amd64:10.0.17763.5 windows/amd64:10.0.20348.7", "windows/amd64:10.0.20348.7"},
		{"windows/amd64:10.0.26100", "windows/amd64:10.0.17763.5 windows/amd64:10.0.20348.7", "windows/amd64:10.0.20348.7"},
		{"windows/amd64:10.0.26100", "windows/amd64:10.0.20348.7 windows/amd64:10.0.26100.1", "windows/amd64:10.0.26100.1"},
		{"windows/amd64:10.0.20348", "windows/amd64:10.0.17763.5 windows/amd64:10.0.26100.1", ""},
		{"unknown/unknown", "linux/amd64 unknown/unknown", ""},
	} {
		for _, kind := range []string{ociIndex, dockerIndex, "nested"} {
			simulate(t, tt.node+" in "+tt.offered+" as "+kind, func(t *testing.T, s *simulation) {
				st, offered := s.store(), strings.Fields(tt.offered)
				if kind == dockerIndex {
					st.imageType = dockerImage
				}
				entries := st.entries(offered...)
				if kind == "nested" {
					kind, entries = ociIndex, []string{st.add(ociIndex, indexOf(ociIndex, st.add(dockerIndex, indexOf(dockerIndex, entries...))))}
				}
				st.content["v1"] = indexOf(kind, entries...)
				offered = slices.DeleteFunc(offered, func(p string) bool { return p == "unknown/unknown" })
				var reason keychain.Reason
				if tt.want == "" {
					reason = keychain.NotFound
				}
				report := checked(t, s.resolver(goodLogin), image, tt.node, reason, "not built for "+tt.node+", only for "+strings.Join(offered, ", "))
				rig.Equal(t, "the platform", report.Platform, tt.want)
				rig.Equal(t, "the platforms", report.Platforms, offered)
			})
		}
	}
}

func TestCheckShapesOfImage(t *testing.T) {
	for name, tt := range map[string]struct {
		top    func(*store) string
		reason keychain.Reason
		text   string
	}{
		"one manifest":                      {func(st *store) string { return st.manifest("linux/arm64") }, "", ""},
		"one manifest for another platform": {func(st *store) string { return st.manifest("linux/amd64") }, keychain.NotFound, "only for linux/amd64"},
		"entries that name no platform, with the node's first": {func(st *store) string {
			return indexOf(ociIndex, st.add(ociImage, st.manifest("linux/arm64")), st.add(ociImage, st.manifest("linux/amd64")))
		}, "", ""},
		"entries that name no platform, with the node's second": {func(st *store) string {
			return indexOf(ociIndex, st.add(ociImage, st.manifest("linux/amd64")), st.add(ociImage, st.manifest("linux/arm64")))
		}, keychain.NotFound, "a node takes an earlier entry"},
		"nested indexes that name no platform, with the node's second": {func(st *store) string {
			return indexOf(ociIndex, st.add(ociIndex, indexOf(ociIndex, st.entries("linux/amd64")...)), st.add(ociIndex, indexOf(ociIndex, st.entries("linux/arm64")...)))
		}, keychain.NotFound, "a node takes an earlier entry"},
		"a nested index that is gone, before an entry that would do": {func(st *store) string {
			return indexOf(ociIndex, `{"mediaType": "`+ociIndex+`", "digest": "`+sha+`", "size": 9, "platform": {"os": "linux", "architecture": "arm64"}}`, st.entries("linux/arm/v7")[0])
		}, keychain.NotFound, "not its entry " + sha},
		"many nested indexes, of which a node reads one": {func(st *store) string {
			return indexOf(ociIndex, slices.Repeat([]string{st.add(ociIndex, indexOf(ociIndex, st.entries("linux/arm64")...))}, 20)...)
		}, "", ""},
		"an entry of another size": {func(st *store) string {
			return strings.Replace(indexOf(ociIndex, st.entries("linux/arm64")...), `"size": `, `"size": 1`, 1)
		}, keychain.InvalidImage, "bytes, but is listed with"},
		"a config of another size": {func(st *store) string {
			return strings.Replace(st.manifest("linux/arm64"), `"size": `, `"size": 1`, 1)
		}, keychain.InvalidImage, "bytes, but is listed with"},
		"a million entries": {func(*store) string {
			return indexOf(ociIndex, strings.Repeat("{},", 1_000_000)+"{}")
		}, keychain.InvalidImage, "limit of 100000 values"},
		"an attestation that only its annotation marks": {func(st *store) string {
			return indexOf(ociIndex, st.add(ociImage, st.manifest("linux/arm64"), `, "annotations": {"vnd.docker.reference.type": "attestation-manifest"}`))
		}, keychain.NotFound, "lists no image"},
		"an artifact with an inline config and no layer": {func(*store) string {
			return `{"schemaVersion": 2, "config": {"digest": "` + digestOf("{}") + `", "size": 2, "data": "e30="}, "layers": []}`
		}, keychain.InvalidImage, "an artifact and no image"},
		"a foreign layer": {func(st *store) string {
			return strings.Replace(st.manifest("linux/arm64"), "}]}", `}, {"digest": "`+sha+`", "size": 9, "urls": ["https://other.example/base"]}]}`, 1)
		}, "", ""},
		"an entry that is gone": {func(st *store) string {
			defer delete(st.content, digestOf(st.manifest("linux/arm64")))
			return indexOf(ociIndex, st.entries("linux/amd64", "linux/arm64")...)
		}, keychain.NotFound, "not its entry sha256:"},
		"an entry with other bytes": {func(st *store) string {
			defer func() { st.content[digestOf(st.manifest("linux/arm64"))] = st.manifest("linux/amd64") }()
			return indexOf(ociIndex, st.entries("linux/arm64")...)
		}, keychain.RegistryUnavailable, "do not have its digest"},
		"a config with other bytes": {func(st *store) string {
			defer func() { st.content[digestOf(configFor("linux/arm64"))] = strings.ToUpper(configFor("linux/arm64")) }()
			return st.manifest("linux/arm64")
		}, keychain.RegistryUnavailable, "not its config"},
		"indexes nested without end": {func(st *store) string {
			top := indexOf(ociIndex, st.entries("linux/arm64")...)
			for range 100 {
				top = indexOf(ociIndex, st.add(ociIndex, top), st.add(ociIndex, top))
			}
			return top
		}, keychain.InvalidImage, "limit of 16 manifests"},
		"an entry whose digest is a path": {func(*store) string { return indexOf(ociIndex, `{"digest": "../../other"}`) }, keychain.InvalidImage, "does not parse"},
		"no config":                       {func(*store) string { return `{"schemaVersion": 2}` }, keychain.InvalidImage, "names no config; hint: build and push"},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			st := s.store()
			st.content["v1"] = tt.top(st)
			checked(t, s.resolver(goodLogin), image, "linux/arm64", tt.reason, tt.text)
		})
	}
	simulate(t, "any platform, in a copy that has only one", func(t *testing.T, s *simulation) {
		st := s.store()
		st.content["v1"] = indexOf(ociIndex, st.entries("linux/amd64", "linux/arm64")...)
		delete(st.content, digestOf(st.manifest("linux/amd64")))
		rig.Equal(t, "the platform", checked(t, s.resolver(goodLogin), image, "", "").Platform, "linux/arm64")
	})
}

func TestCheckVerifiesAPinnedDigest(t *testing.T) {
	simulate(t, "against the bytes, whatever the header says", func(t *testing.T, s *simulation) {
		st, resolver := s.store(), s.resolver(goodLogin)
		body := st.manifest("linux/amd64")
		long := fmt.Sprintf("sha512:%x", sha512.Sum512([]byte(body)))
		st.content[long] = body
		rig.Equal(t, "the digest", checked(t, resolver, host+"/team/app@"+long, "", "").Image.Digest, long)
		s.Prepend(memhttp.On(goodManifest, memhttp.Respond(http.StatusOK, body, "Docker-Content-Digest", sha)))
		checked(t, resolver, host+"/team/app@"+sha, "", keychain.RegistryUnavailable, "do not have its digest")
	})
	simulate(t, "of a signed manifest of schema 1", func(t *testing.T, s *simulation) {
		st, encode := s.store(), base64.RawURLEncoding.EncodeToString
		st.manifest("linux/amd64")
		head := `{"schemaVersion": 1, "architecture": "amd64", "fsLayers": [{"blobSum": "` + st.layer + `"}]`
		protected := encode(fmt.Appendf(nil, `{"formatLength": %d, "formatTail": %q}`, len(head), encode([]byte("}"))))
		signed := head + `, "signatures": [{"protected": "` + protected + `"}]}`
		st.content[digestOf(head+"}")], st.content[sha] = signed, signed
		report := checked(t, s.resolver(goodLogin), host+"/team/app@"+digestOf(head+"}"), "linux/amd64", "")
		rig.Equal(t, "the reads", reads(report), []string{"manifest " + host, "layer " + host})
		checked(t, s.resolver(goodLogin), host+"/team/app@"+sha, "", keychain.RegistryUnavailable)
	})
}

// An endless is a layer that counts what is read of it.
type endless struct{ read *int }

func (e endless) Read(p []byte) (int, error) {
	*e.read += len(p)
	return len(p), nil
}

func TestCheckReadsBlobs(t *testing.T) {
	const layerOfGood = `/blobs/LAYER bearer:good$`
	toStorage := memhttp.Redirect("https://storage.example/blob?signature=" + keychaintest.SecretMark)
	for name, tt := range map[string]struct {
		layer, storage memhttp.Responder
		reason         keychain.Reason
		texts          []string
	}{
		"that need another permission": {memhttp.Error(403, "DENIED", "not authorized"), nil, keychain.Unauthorized, []string{"not its layer", "ecr:GetDownloadUrlForLayer"}},
		"that are gone":                {memhttp.Error(404, "BLOB_UNKNOWN", ""), nil, keychain.NotFound, []string{"not its layer", "push the image again"}},
		"behind a firewall":            {toStorage, memhttp.Hang, keychain.RegistryUnavailable, []string{"not its layer", "redirects to"}},
		"behind a web filter":          {toStorage, memhttp.Respond(200, "<html>", "Content-Type", "text/html"), keychain.Blocked, []string{"a web page"}},
		"that are empty":               {memhttp.Respond(200, ""), nil, keychain.InvalidImage, []string{"bytes, but is listed with"}},
		"that are cut short":           {toStorage, memhttp.Respond(206, "l", "Content-Range", "bytes 0-0/5"), keychain.InvalidImage, []string{"bytes, but is listed with"}},
		"of the right size":            {toStorage, memhttp.Respond(206, "l", "Content-Range", "bytes 0-0/21"), "", nil},
		"from storage":                 {toStorage, memhttp.Respond(206, "l"), "", nil},
		"from storage without ranges": {toStorage, func(req *http.Request) (*http.Response, error) {
			if req.Header.Get("Range") != "" {
				return memhttp.Respond(416, "")(req)
			}
			return memhttp.Respond(200, "layer for linux/amd64")(req)
		}, "", nil},
	} {
		simulate(t, name, func(t *testing.T, s *simulation) {
			st := s.store()
			st.content["v1"] = st.manifest("linux/amd64")
			s.Prepend(memhttp.On(strings.Replace(layerOfGood, "LAYER", st.layer, 1), tt.layer), memhttp.On(`^GET storage.example/blob none`, tt.storage))
			report := checked(t, s.resolver(goodLogin), image, "", tt.reason, tt.texts...)
			rig.Equal(t, "what is known either way", []string{report.Image.Digest, report.Platform, report.Source}, []string{digestOf(st.content["v1"]), "linux/amd64", "secret a/s1"})
		})
	}
	simulate(t, "and never a whole layer", func(t *testing.T, s *simulation) {
		st, read := s.store(), 0
		st.content["v1"] = st.manifest("linux/amd64")
		s.Prepend(memhttp.On(st.layer, func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: io.NopCloser(endless{&read})}, nil
		}))
		checked(t, s.resolver(goodLogin), image, "", "")
		rig.Equal(t, "bytes read", read, 1)
	})
	simulate(t, "with the next credential", func(t *testing.T, s *simulation) {
		st := s.store()
		st.content["v1"] = st.manifest("linux/amd64")
		s.Prepend(memhttp.On(`/manifests/v1 bearer:other`, memhttp.Respond(200, st.content["v1"])))
		rig.Equal(t, "the source", checked(t, s.resolver(otherLogin, goodLogin), image, "", "").Source, "secret a/s2")
	})
	simulate(t, "from the registry, where a mirror has only the manifest", func(t *testing.T, s *simulation) {
		st := s.store()
		st.content["v1"] = st.manifest("linux/amd64")
		s.Prepend(memhttp.On(mirrorHost+`/v2/.*/blobs/`, memhttp.Error(404, "BLOB_UNKNOWN", "")))
		report := checked(t, s.resolverWith(resolve.Options{Hosts: mirroredAt(t, "https://"+mirrorHost)}, goodLogin), image, "", "")
		rig.Equal(t, "the reads", reads(report), []string{"manifest " + mirrorHost, "config " + mirrorHost + "=NotFound " + host, "layer " + mirrorHost + "=NotFound " + host})
	})
}

func TestCheckListsTags(t *testing.T) {
	const list = `/tags/list bearer:good$`
	simulate(t, "in a sorted list that is too long to read", func(t *testing.T, s *simulation) {
		s.store()
		var tags []string
		for i := range 100_000 {
			tags = append(tags, fmt.Sprintf("build-%06d", i))
		}
		tags = append(tags, "v1.2.3")
		s.Prepend(memhttp.On(list, func(req *http.Request) (*http.Response, error) {
			from, _ := slices.BinarySearch(tags, req.URL.Query().Get("last")+"\x00")
			page := tags[from:min(from+1000, len(tags))]
			body, _ := json.Marshal(map[string][]string{"tags": page})
			return memhttp.Respond(200, string(body), "Link", `<https://elsewhere.example/steal?n=1000&last=`+page[len(page)-1]+`>; rel="next"`)(req)
		}))
		resolver := s.resolver(goodLogin)
		rig.Equal(t, "near tags", checked(t, resolver, host+"/team/app:1.2.3", "", keychain.NotFound).NearTags, []string{"v1.2.3"})
		requests := strings.Join(s.Take(), "\n")
		rig.Equal(t, "pages", strings.Count(requests, host+"/v2/team/app/tags/list"), 10)
		wantNone(t, requests, "elsewhere")
		rig.Equal(t, "from a later page", checked(t, resolver, host+"/team/app:uild-004321", "", keychain.NotFound).NearTags[0], "build-004321")
	})
	for name, tt := range map[string]struct {
		respond memhttp.Responder
		want    []string
	}{
		"that is refused":   {memhttp.Error(403, "DENIED", ""), nil},
		"that is throttled": {memhttp.Respond(429, "", "Retry-After", "30"), nil},
		"that fails":        {memhttp.Respond(503, ""), nil},
		"that hangs":        {memhttp.Hang, nil},
		"that is null":      {memhttp.Respond(200, `{"name": "v2", "tags": null}`), nil},
		"that is hostile":   {memhttp.Respond(200, `{"tags": ["V1", "v1\u202e", "v\n", 7]}`), []string{"V1"}},
		"of many near tags": {memhttp.Respond(200, `{"tags": ["v1.0"`+strings.Repeat(`, "v1.0.0"`, 5000)+`, "V1"]}`), []string{"V1", "v1.0", "v1.0.0"}},
		"of 20 MiB":         {memhttp.Respond(200, `{"tags": ["v2"`+strings.Repeat(`, "`+strings.Repeat("x", 100)+`"`, 200_000)+`, "V1"]}`), []string{"v2"}}, // V1 lies past the limit
	} {
		simulate(t, "and its error is Digest's, with a list "+name, func(t *testing.T, s *simulation) {
			s.store()
			s.Prepend(memhttp.On(list, tt.respond))
			resolver, began := s.resolver(goodLogin), time.Now()
			report, err := resolver.Check(rig.Within(t, 2*time.Second), image, resolve.CheckOptions{})
			rig.Equal(t, "near tags", report.NearTags, tt.want)
			rig.Equal(t, "in time", time.Since(began) <= time.Second, true)
			later := rig.Fails(t, resolver, image, keychain.NotFound)
			rig.Equal(t, "the error", err.Error(), later.Error())
			rig.Equal(t, "reads of secrets", s.cluster.Reads.Load(), 2)
		})
	}
}

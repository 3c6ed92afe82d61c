package node

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	ociManifest, ociIndex = "application/vnd.oci.image.manifest.v1+json", "application/vnd.oci.image.index.v1+json"
	ociConfig, ociLayer   = "application/vnd.oci.image.config.v1+json", "application/vnd.oci.image.layer.v1.tar+gzip"

	dockerManifest, dockerList = "application/vnd.docker.distribution.manifest.v2+json", "application/vnd.docker.distribution.manifest.list.v2+json"
	dockerConfig, dockerLayer  = "application/vnd.docker.container.image.v1+json", "application/vnd.docker.image.rootfs.diff.tar.gzip"
)

// shapes are the ways in which an image may be unusual.
var shapes = []string{
	"index", "nested index", "empty index", "docker list", "index with no mediaType", "index with an attestation", "index with an artifact for the platform", "index with a sha512 entry",
	"index of other platforms", "index with a 386 entry", "index for Windows", "index for a newer processor", "index that says x86_64",
	"index whose entry is gone", "index whose other entry is gone", "index with two entries that match", "entry of another size", "entry of another type", "entry listed as an index", "entry with no type", "entry served as text",
	"entry with no platform",
	"docker types", "docker layers", "OCI layers in docker types", "docker config", "OCI config in docker types", "no mediaType", "no schemaVersion", "schema 1", "unsigned schema 1",
	"first layer gone", "middle layer gone", "last layer gone", "layer cut short", "layer of another size", "repeated layer", "no layers",
	"plain tar", "zstd", "zstd in docker types", "one more blob", "one more blob that is gone", "layer of an unknown type",
	"config gone", "config of another size", "inline config", "too few diff_ids", "too many diff_ids", "no rootfs", "rootfs of another type", "no os", "bad date",
	"chart", "signature", "empty config", "other platform", "wasm",
}

// An image is the content of one repository.
type image struct {
	top   part
	parts map[string]part // by digest or tag
	// cannotRun marks content that a runtime may pull, and cannot make a container of. The test runs no container to find that out.
	cannotRun bool
}

type part struct{ mediaType, body string }

// digest leaves out the signatures of schema 1.
func (p part) digest() string {
	if payload, _, isSigned := strings.Cut(p.body, signatures); isSigned {
		return digestOf(payload + "}")
	}
	return digestOf(p.body)
}

func digestOf(body string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(body))) }

// add stores a part, and returns its descriptor with any more fields.
func (m *image) add(mediaType, body string, more ...string) string {
	m.parts[digestOf(body)] = part{mediaType, body}
	return fmt.Sprintf(`{"mediaType":%q,"digest":%q,"size":%d%s}`, mediaType, digestOf(body), len(body), strings.Join(more, ""))
}

func gzipped(text string) string {
	var compressed strings.Builder
	zipper := gzip.NewWriter(&compressed)
	_, _ = zipper.Write([]byte(text)) // a builder takes everything
	_ = zipper.Close()
	return compressed.String()
}

// newLayer returns one that no other image has, since a runtime fetches no layer twice.
func newLayer(mediaType string) (body, diffID string) {
	var archive strings.Builder
	files := tar.NewWriter(&archive)
	_ = files.WriteHeader(&tar.Header{Name: rand.Text(), Mode: 0o644}) // a builder takes everything
	_ = files.Close()
	switch body = archive.String(); {
	case strings.HasSuffix(mediaType, "zstd"): // one raw block: https://www.rfc-editor.org/rfc/rfc8878#section-3.1.1
		block := len(body)<<3 | 1
		body = "\x28\xb5\x2f\xfd\x00\x20" + string([]byte{byte(block), byte(block >> 8), byte(block >> 16)}) + body
	case !strings.HasSuffix(mediaType, "tar"):
		body = gzipped(body)
	}
	return body, digestOf(archive.String())
}

// typesOf gives the types of the manifest, the config and the layers, for the shapes that have others than OCI's usual ones.
var typesOf = map[string][3]string{
	"docker types":               {dockerManifest, dockerConfig, dockerLayer},
	"docker layers":              {2: dockerLayer},
	"docker config":              {1: dockerConfig},
	"OCI layers in docker types": {dockerManifest, dockerConfig},
	"OCI config in docker types": {dockerManifest, ociConfig, dockerLayer},
	"plain tar":                  {2: "application/vnd.oci.image.layer.v1.tar"},
	"zstd":                       {2: "application/vnd.oci.image.layer.v1.tar+zstd"},
	"zstd in docker types":       {dockerManifest, dockerConfig, "application/vnd.docker.image.rootfs.diff.tar.zstd"},
	"layer of an unknown type":   {2: "application/vnd.oci.image.layer.v1.tar+brotli"},
	"chart":                      {1: "application/vnd.cncf.helm.config.v1+json", 2: "application/vnd.cncf.helm.chart.content.v1.tar+gzip"},
	"signature":                  {2: "application/vnd.dev.cosign.simplesigning.v1+json"},
	"empty config":               {1: "application/vnd.oci.empty.v1+json"},
}

func (m *image) layers(shape string) (layers, diffIDs []string) {
	layerType := cmp.Or(typesOf[shape][2], ociLayer)
	for _, place := range []string{"first", "middle", "last"} {
		body, diffID := newLayer(layerType)
		layers, diffIDs = append(layers, m.add(layerType, body)), append(diffIDs, fmt.Sprintf("%q", diffID))
		if shape == place+" layer gone" {
			delete(m.parts, digestOf(body))
		} else if shape == "layer cut short" && place == "middle" {
			m.parts[digestOf(body)] = part{layerType, body[:len(body)/2]}
		}
	}
	switch shape {
	case "too few diff_ids":
		diffIDs = diffIDs[:2]
	case "too many diff_ids":
		diffIDs = append(diffIDs, diffIDs[0])
	case "repeated layer":
		layers, diffIDs = append(layers, layers[0]), append(diffIDs, diffIDs[0])
	case "no layers":
		layers, diffIDs = nil, nil
	case "layer of another size":
		layers[1] = withOtherSize(layers[1])
	case "one more blob", "one more blob that is gone":
		body := rand.Text()
		layers = append(layers, m.add("application/vnd.example.notes", body))
		if shape != "one more blob" {
			delete(m.parts, digestOf(body))
		}
	}
	return layers, diffIDs
}

func withOtherSize(descriptor string) string {
	return strings.Replace(descriptor, `"size":`, `"size":1`, 1)
}

// edits gives a text, and what takes its place in the config and the manifest, for some shapes.
var edits = map[string][]string{
	"no rootfs": {`"rootfs"`, `"other"`}, "chart": {`"rootfs"`, `"other"`}, "rootfs of another type": {`"type":"layers"`, `"type":"tree"`},
	"no os": {`"os":"linux",`, ""}, "bad date": {`"author"`, `"created":"yesterday","author"`},
	"no mediaType": {`"mediaType":"` + ociManifest + `",`, ""}, "no schemaVersion": {`"schemaVersion":2`, `"schemaVersion":0`},
}

func (m *image) manifest(shape, os, architecture string) part {
	manifestType, edit := cmp.Or(typesOf[shape][0], ociManifest), strings.NewReplacer(edits[shape]...).Replace
	layers, diffIDs := m.layers(shape)
	config := edit(fmt.Sprintf(`{"os":%q,"architecture":%q,"author":%q,"config":{"Cmd":["x"]},"rootfs":{"type":"layers","diff_ids":[%s]}}`, os, architecture, rand.Text(), strings.Join(diffIDs, ",")))
	descriptor := m.add(cmp.Or(typesOf[shape][1], ociConfig), config)
	switch shape {
	case "config gone":
		delete(m.parts, digestOf(config))
	case "config of another size":
		descriptor = withOtherSize(descriptor)
	case "inline config":
		descriptor = m.add(ociConfig, config, fmt.Sprintf(`,"data":%q`, base64.StdEncoding.EncodeToString([]byte(config))))
		delete(m.parts, digestOf(config))
	}
	return part{manifestType, edit(fmt.Sprintf(`{"schemaVersion":2,"mediaType":%q,"config":%s,"layers":[%s]}`, manifestType, descriptor, strings.Join(layers, ",")))}
}

const signatures = `,"signatures":`

// schema1 returns a manifest in Docker's first format. Its signature has the right form, and no runtime verifies it.
func (m *image) schema1(architecture string, isSigned bool) part {
	layer, _ := newLayer(ociLayer)
	m.add(ociLayer, layer)
	history := fmt.Sprintf(`{"id":%q,"os":"linux","architecture":%q,"created":"2020-01-01T00:00:00Z","config":{"Cmd":["x"]}}`, digestOf(layer)[len("sha256:"):], architecture)
	start := fmt.Sprintf(`{"schemaVersion":1,"name":"app","tag":"v1","architecture":%q,"fsLayers":[{"blobSum":%q}],"history":[{"v1Compatibility":%q}]`, architecture, digestOf(layer), history)
	if !isSigned {
		return part{"application/vnd.docker.distribution.manifest.v1+json", start + "}"}
	}
	encode, curve := base64.RawURLEncoding.EncodeToString, elliptic.P256().Params()
	protected := fmt.Appendf(nil, `{"formatLength":%d,"formatTail":%q,"time":"2020-01-01T00:00:00Z"}`, len(start), encode([]byte("}")))
	return part{"application/vnd.docker.distribution.manifest.v1+prettyjws", start + signatures + fmt.Sprintf(
		`[{"header":{"jwk":{"crv":"P-256","kty":"EC","x":%q,"y":%q},"alg":"ES256"},"signature":"AA","protected":%q}]}`, encode(curve.Gx.Bytes()), encode(curve.Gy.Bytes()), encode(protected))}
}

func indexOf(entries ...string) part {
	return part{ociIndex, fmt.Sprintf(`{"schemaVersion":2,"mediaType":%q,"manifests":[%s]}`, ociIndex, strings.Join(entries, ","))}
}

// index returns the index of a shape, and false if that has none.
func (m *image) index(shape, architecture string) (part, bool) {
	entryOf := func(shape, architecture string) string {
		p := m.manifest(shape, "linux", architecture)
		return m.add(p.mediaType, p.body, fmt.Sprintf(`,"platform":{"os":"linux","architecture":%q}`, architecture))
	}
	own, other, hollow := entryOf("", architecture), entryOf("", "s390x"), entryOf("config gone", architecture)
	edited := func(old, with string) part { return indexOf(strings.Replace(own, old, with, 1)) }
	digestIn := regexp.MustCompile(`sha256:\w+`)
	lacking := func(entry string) string { return digestIn.ReplaceAllString(entry, digestOf(entry)) }
	top, ok := map[string]part{
		"index":                     indexOf(other, own),
		"nested index":              indexOf(m.add(ociIndex, indexOf(own).body)),
		"empty index":               indexOf(),
		"docker list":               {dockerList, strings.Replace(indexOf(other, entryOf("docker types", architecture)).body, ociIndex, dockerList, 1)},
		"index with no mediaType":   {ociIndex, strings.Replace(indexOf(own).body, `"mediaType":"`+ociIndex+`",`, "", 1)},
		"index with an attestation": indexOf(strings.Replace(entryOf("signature", "unknown"), "linux", "unknown", 1), own),
		"index with an artifact for the platform": indexOf(own, entryOf("chart", architecture)), // as SOCI adds
		"index with a sha512 entry":               indexOf(`{"mediaType":"`+ociManifest+`","digest":"sha512:`+strings.Repeat("ab", 64)+`","size":9,"platform":{"os":"linux","architecture":"s390x"}}`, own),
		"index of other platforms":                indexOf(other, entryOf("", "ppc64le")),
		"index with a 386 entry":                  indexOf(entryOf("", "386")),
		"index for Windows":                       edited("linux", "windows"),
		"index for a newer processor":             edited(`"os"`, `"variant":"v3","os"`),
		"index that says x86_64":                  edited("amd64", "x86_64"),
		"index whose entry is gone":               indexOf(other, lacking(own)),
		"index whose other entry is gone":         indexOf(lacking(other), own),
		"index with two entries that match":       indexOf(own, hollow),
		"entry of another size":                   indexOf(withOtherSize(own)),
		"entry of another type":                   edited(ociManifest, dockerManifest),
		"entry listed as an index":                edited(ociManifest, ociIndex),
		"entry with no type":                      edited(`"mediaType"`, `"other"`),
		"entry served as text":                    indexOf(own),
		"entry with no platform":                  edited(`"platform"`, `"other"`),
	}[shape]
	if sum := digestIn.FindString(own); shape == "entry served as text" {
		m.parts[sum] = part{"text/plain", m.parts[sum].body}
	}
	return top, ok
}

// newImage returns an image of one shape, for a node of an architecture.
func newImage(shape, architecture string) *image {
	m := &image{parts: map[string]part{}, cannotRun: slices.Contains([]string{"chart", "signature", "empty config", "other platform"}, shape)}
	switch index, isIndex := m.index(shape, architecture); {
	case isIndex:
		m.top = index
	case strings.HasSuffix(shape, "schema 1"):
		m.top = m.schema1(architecture, shape == "schema 1")
	case shape == "other platform":
		m.top = m.manifest("", "linux", "s390x")
	case shape == "wasm":
		m.top = m.manifest("", "wasip1", "wasm")
	default:
		m.top = m.manifest(shape, "linux", architecture)
	}
	m.parts[m.top.digest()], m.parts["v1"] = m.top, m.top
	return m
}

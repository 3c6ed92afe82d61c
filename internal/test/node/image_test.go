package node

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
)

const (
	ociManifest, ociIndex = "application/vnd.oci.image.manifest.v1+json", "application/vnd.oci.image.index.v1+json"
	ociConfig, ociLayer   = "application/vnd.oci.image.config.v1+json", "application/vnd.oci.image.layer.v1.tar+gzip"
)

// shapes are the ways in which an image may be unusual.
var shapes = []string{
	"index", "nested index", "index of other platforms", "index with a 386 entry", "index with a sha512 entry", "index whose entry is gone", "docker types",
	"first layer gone", "middle layer gone", "last layer gone", "layer cut short", "config gone", "too few diff_ids", "too many diff_ids", "no rootfs",
	"chart", "signature", "other platform", "wasm", "entry of another size", "repeated layer",
}

// An image is the content of one repository.
type image struct {
	top   part
	parts map[string]part // by digest
	// cannotRun marks content that a runtime may pull, and cannot make a container of. The test runs no container to find that out.
	cannotRun bool
}

type part struct{ mediaType, body string }

func digestOf(body string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(body))) }

// add stores a part, and returns its descriptor with any more fields.
func (m *image) add(mediaType, body string, more ...string) string {
	m.parts[digestOf(body)] = part{mediaType, body}
	return fmt.Sprintf(`{"mediaType":%q,"digest":%q,"size":%d%s}`, mediaType, digestOf(body), len(body), strings.Join(more, ""))
}

// newLayer returns one that no other image has, since a runtime fetches no layer twice.
func newLayer() (body, diffID string) {
	var archive, compressed bytes.Buffer
	files := tar.NewWriter(&archive)
	_ = files.WriteHeader(&tar.Header{Name: rand.Text(), Mode: 0o644}) // a buffer takes everything
	_ = files.Close()
	zipper := gzip.NewWriter(&compressed)
	_, _ = zipper.Write(archive.Bytes())
	_ = zipper.Close()
	return compressed.String(), digestOf(archive.String())
}

func (m *image) manifest(shape, os, architecture string) part {
	manifestType, configType, layerType := ociManifest, ociConfig, ociLayer
	switch shape {
	case "docker types":
		manifestType, configType, layerType = "application/vnd.docker.distribution.manifest.v2+json", "application/vnd.docker.container.image.v1+json", "application/vnd.docker.image.rootfs.diff.tar.gzip"
	case "chart":
		configType, layerType = "application/vnd.cncf.helm.config.v1+json", "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	case "signature":
		layerType = "application/vnd.dev.cosign.simplesigning.v1+json"
	}
	var layers, diffIDs []string
	for _, place := range []string{"first", "middle", "last"} {
		body, diffID := newLayer()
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
	}
	rootfs := `,"rootfs":{"type":"layers","diff_ids":[` + strings.Join(diffIDs, ",") + `]}`
	if shape == "no rootfs" || shape == "chart" {
		rootfs = ""
	}
	config := fmt.Sprintf(`{"os":%q,"architecture":%q,"author":%q,"config":{"Cmd":["x"]}%s}`, os, architecture, rand.Text(), rootfs)
	body := fmt.Sprintf(`{"schemaVersion":2,"mediaType":%q,"config":%s,"layers":[%s]}`, manifestType, m.add(configType, config), strings.Join(layers, ","))
	if shape == "config gone" {
		delete(m.parts, digestOf(config))
	}
	return part{manifestType, body}
}

func indexOf(entries ...string) part {
	return part{ociIndex, fmt.Sprintf(`{"schemaVersion":2,"mediaType":%q,"manifests":[%s]}`, ociIndex, strings.Join(entries, ","))}
}

// newImage returns an image of one shape, for a node of an architecture.
func newImage(shape, architecture string) *image {
	m := &image{parts: map[string]part{}, cannotRun: shape == "chart" || shape == "signature" || shape == "other platform"}
	var last part
	entry := func(architecture string) string {
		last = m.manifest("", "linux", architecture)
		return m.add(last.mediaType, last.body, fmt.Sprintf(`,"platform":{"os":"linux","architecture":%q}`, architecture))
	}
	switch shape {
	case "index":
		m.top = indexOf(entry("s390x"), entry(architecture))
	case "nested index":
		m.top = indexOf(m.add(ociIndex, indexOf(entry(architecture)).body))
	case "index of other platforms":
		m.top = indexOf(entry("s390x"), entry("ppc64le"))
	case "index with a 386 entry":
		m.top = indexOf(entry("386"))
	case "index with a sha512 entry":
		m.top = indexOf(`{"mediaType":"`+ociManifest+`","digest":"sha512:`+strings.Repeat("ab", 64)+`","size":9,"platform":{"os":"linux","architecture":"s390x"}}`, entry(architecture))
	case "index whose entry is gone":
		m.top = indexOf(entry("s390x"), entry(architecture))
		delete(m.parts, digestOf(last.body))
	case "entry of another size":
		m.top = indexOf(strings.Replace(entry(architecture), `"size":`, `"size":1`, 1))
	case "other platform":
		m.top = m.manifest("", "linux", "s390x")
	case "wasm":
		m.top = m.manifest("", "wasip1", "wasm")
	default:
		m.top = m.manifest(shape, "linux", architecture)
	}
	m.add(m.top.mediaType, m.top.body)
	return m
}

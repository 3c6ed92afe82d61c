package keychaintest

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Push stores a new, unique image for linux/amd64 as "repository:tag" and returns
// its digest. It writes to the store directly, so access rules and faults do not apply.
func (r *Registry) Push(image string) string {
	repository, tag, _ := strings.Cut(image, ":")
	return r.pushImage(repository, cmp.Or(tag, "latest"), v1.Platform{OS: "linux", Architecture: "amd64"}).Digest.String()
}

// PushIndex is like Push for a multi-platform image: an OCI index with an image for
// each platform, such as "linux/arm64" or "linux/arm/v7". It returns the index's digest.
func (r *Registry) PushIndex(image string, platforms ...string) string {
	repository, tag, _ := strings.Cut(image, ":")
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{}}
	for _, text := range platforms {
		platform, err := v1.ParsePlatform(text)
		if err != nil {
			panic(fmt.Sprintf("keychaintest: pushing %s: %v", image, err))
		}
		entry := r.pushImage(repository, "", *platform)
		entry.Platform = platform
		index.Manifests = append(index.Manifests, entry)
	}
	return r.pushManifest(repository, cmp.Or(tag, "latest"), index.MediaType, marshal(index)).Digest.String()
}

// pushImage stores an image under a tag, or under its digest alone if tag is empty.
func (r *Registry) pushImage(repository, tag string, platform v1.Platform) v1.Descriptor {
	blob := func(mediaType types.MediaType, body string) v1.Descriptor {
		d := describe(mediaType, body)
		r.put(http.MethodPost, "/v2/"+repository+"/blobs/uploads/?digest="+d.Digest.String(), mediaType, body)
		return d
	}
	layer := blob(types.OCIUncompressedLayer, strings.Repeat("\x00", 1024)) // an empty tar archive
	config := blob(types.OCIConfigJSON, marshal(v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, Variant: platform.Variant, OSVersion: platform.OSVersion,
		Author: rand.Text(), RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{layer.Digest}},
	}))
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: config, Layers: []v1.Descriptor{layer}}
	return r.pushManifest(repository, tag, manifest.MediaType, marshal(manifest))
}

func (r *Registry) pushManifest(repository, tag string, mediaType types.MediaType, body string) v1.Descriptor {
	d := describe(mediaType, body)
	r.put(http.MethodPut, "/v2/"+repository+"/manifests/"+cmp.Or(tag, d.Digest.String()), mediaType, body)
	return d
}

func (r *Registry) put(method, target string, mediaType types.MediaType, body string) {
	req := httptest.NewRequest(method, target, strings.NewReader(body)) //nolint:noctx // it is not sent
	req.Header.Set("Content-Type", string(mediaType))
	response := httptest.NewRecorder()
	if r.store.ServeHTTP(response, req); response.Code != http.StatusCreated {
		panic(fmt.Sprintf("keychaintest: pushing %s: %s", target, response.Body))
	}
}

func describe(mediaType types.MediaType, body string) v1.Descriptor {
	return v1.Descriptor{MediaType: mediaType, Size: int64(len(body)), Digest: v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sha256.Sum256([]byte(body)))}}
}

func marshal[T any](document T) string {
	text, _ := json.Marshal(document) // these types always encode
	return string(text)
}

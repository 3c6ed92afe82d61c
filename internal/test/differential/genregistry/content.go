package genregistry

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"
)

// A new registry has an image at SourceRepo and Tag, and nothing in any other repository.
const (
	SourceRepo = "team/app"
	Tag        = "v1"
)

type repository struct {
	manifests map[string]manifest // The key is a tag or a digest.
	blobs     map[string][]byte
}

type manifest struct {
	mediaType string
	data      []byte
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// Digest returns the digest that [Tag] has in a repository, or "" if it has none.
func (r *Registry) Digest(repo string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m, ok := r.repository(repo).manifests[Tag]; ok {
		return digestOf(m.data)
	}
	return ""
}

// Delete empties a repository.
func (r *Registry) Delete(repo string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.repositories, repo)
}

func (r *Registry) repository(name string) *repository {
	if r.repositories[name] == nil {
		r.repositories[name] = &repository{manifests: map[string]manifest{}, blobs: map[string][]byte{}}
	}
	return r.repositories[name]
}

// fill stores an image of two layers under Tag, inside an index if kind is one.
func (repo *repository) fill(kind Manifest) {
	image, index, config, layer := types.DockerManifestSchema2, types.DockerManifestList, types.DockerConfigJSON, types.DockerLayer
	if kind == OCIImage || kind == OCIIndex {
		image, index, config, layer = types.OCIManifestSchema1, types.OCIImageIndex, types.OCIConfigJSON, types.OCILayer
	}
	tagged := repo.addManifest(image, map[string]any{
		"config": repo.addBlob(config, `{"architecture":"amd64","os":"linux"}`),
		"layers": []any{repo.addBlob(layer, strings.Repeat("one", 100)), repo.addBlob(layer, strings.Repeat("two", 100))},
	})
	if kind == OCIIndex || kind == DockerList {
		tagged = repo.addManifest(index, map[string]any{"manifests": []any{descriptor(image, tagged.data)}})
	}
	repo.manifests[Tag] = tagged
}

func (repo *repository) addBlob(mediaType types.MediaType, text string) map[string]any {
	data := []byte(text)
	repo.blobs[digestOf(data)] = data
	return descriptor(mediaType, data)
}

func (repo *repository) addManifest(mediaType types.MediaType, fields map[string]any) manifest {
	fields["schemaVersion"], fields["mediaType"] = 2, mediaType
	m := manifest{string(mediaType), mustMarshal(fields)}
	repo.manifests[digestOf(m.data)] = m
	return m
}

func descriptor(mediaType types.MediaType, data []byte) map[string]any {
	return map[string]any{"mediaType": mediaType, "size": len(data), "digest": digestOf(data)}
}

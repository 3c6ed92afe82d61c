package content

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// checkType fails if a runtime would take a manifest for something else, by the type that
// its response states or that it is listed with. listed is nil for the top one.
func (c *Image) checkType(m Manifest, listed *descriptor) *keychain.Error {
	if !c.Rules.ByContentType {
		return nil
	}
	var fields struct {
		SchemaVersion int
		Manifests     []json.RawMessage
	}
	_ = json.Unmarshal(m.Body, &fields) // follow reports what does not parse
	stated, how, fix := types.MediaType(m.ContentType), "served with the Content-Type", "have the registry, or the proxy in front of it, send the manifest's own media type"
	if listed != nil && c.Rules.ByListedType {
		stated, how, fix = listed.MediaType, "listed with the type", "push the index again, with the right type on each entry"
	}
	fits := (stated.IsImage() && len(fields.Manifests) == 0) || (stated.IsIndex() && fields.Manifests != nil)
	if fields.SchemaVersion == 1 { // containerd takes plain text for the signed kind
		fix = "build and push the image again, since its manifest is of Docker's schema 1"
		fits = !c.Rules.SignedOnly || !c.Rules.Schema1 || stated == types.DockerManifestSchema1Signed || stated == "text/plain"
	}
	if fits {
		return nil
	}
	message := fmt.Sprintf("the manifest is %s %q, by which %s cannot read it", how, scrub.Name(string(stated)), c.Rules.Name)
	return verdict.InvalidImage(message).WithHint(fix).Err
}

// checkMixture fails if a runtime cannot read an image, whose manifest is served as one type, for the types of its parts.
func (c *Image) checkMixture(served types.MediaType, image manifest) *keychain.Error {
	const hint = "push the image again with only Docker's media types or only OCI's, and have it served as what it is"
	foreign := func(t types.MediaType) *keychain.Error {
		message := fmt.Sprintf("the manifest is served as %s and names the type %q, and %s refuses that mixture", served, scrub.Name(string(t)), c.Rules.Name)
		return verdict.InvalidImage(message).WithHint(hint).Err
	}
	switch i := slices.IndexFunc(image.Layers, func(layer descriptor) bool { return !isDockers(layer.MediaType) }); {
	case c.Rules.MixesTypes:
	case served == types.OCIManifestSchema1 && isDockers(image.Config.MediaType):
		return foreign(image.Config.MediaType)
	case served == types.DockerManifestSchema2 && !isDockers(image.MediaType):
		return foreign(image.MediaType)
	case served == types.DockerManifestSchema2 && i >= 0:
		return foreign(image.Layers[i].MediaType)
	}
	return nil
}

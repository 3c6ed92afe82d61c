package differential

import (
	"context"
	"net/http"
	"testing"

	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/test/differential/genregistry"
	"github.com/ctxchain/ctxchain/resolve"
)

func TestRegistryDigestAgainstContainerd(t *testing.T) {
	check(t, comparison{
		steps: []genregistry.Step{genregistry.AtToken, genregistry.AtManifestRead, genregistry.AtManifestRead},
		peers: []peerFunc{containerdDigest},
		ours:  ourDigest,
	})
}

func ourDigest(ctx context.Context, s site, r *resolve.Resolver) (string, error) {
	image, err := r.Digest(ctx, s.image(genregistry.SourceRepo))
	return image.Digest, err
}

// containerdDigest resolves as containerd does for the kubelet. It prefers a password
// to an identity token, and gives the login to any host that asks for one.
func containerdDigest(ctx context.Context, s site, login authn.AuthConfig) (string, error) {
	client := &http.Client{Transport: s.network}
	authorizer := docker.NewDockerAuthorizer(docker.WithAuthClient(client), docker.WithAuthCreds(func(string) (string, string, error) {
		if login.Username != "" {
			return login.Username, login.Password, nil
		}
		return "", login.IdentityToken, nil
	}))
	resolver := docker.NewResolver(docker.ResolverOptions{
		Hosts: docker.ConfigureDefaultRegistries(docker.WithClient(client), docker.WithAuthorizer(authorizer)),
	})
	_, descriptor, err := resolver.Resolve(ctx, s.image(genregistry.SourceRepo))
	return descriptor.Digest.String(), err
}

package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log"
	"net/http"

	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/google/go-containerregistry/pkg/authn"
	theirs "github.com/google/go-containerregistry/pkg/authn/k8schain"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	corev1 "k8s.io/api/core/v1"
	orasremote "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/ctxchain/ctxchain/providers/k8schain"
	"github.com/ctxchain/ctxchain/resolve"
)

// A contender is a library, set up once as a long-running program would.
type contender struct {
	// login returns a function that finds the repository's credential, and panics if there is none.
	// It is nil for a library that does not look for credentials.
	login  func(repo string) func()
	digest func(ctx context.Context, image string) (string, error)
}

func (c contender) mustResolve(ctx context.Context, image, want string) {
	if got := must(c.digest(ctx, image)); got != want {
		log.Panicf("%s resolves to %s, not %s", image, got, want)
	}
}

func dockerConfig(entries int) []byte {
	auths := map[string]any{}
	for i := range entries {
		auths[fmt.Sprintf("registry%d.example", i)] = map[string]string{"auth": base64.StdEncoding.EncodeToString([]byte("user:password"))}
	}
	return must(json.Marshal(map[string]any{"auths": auths}))
}

// contenderOf has a pull secret of so many entries, or none.
func contenderOf(who string, entries int) contender { return contenderOn(nil, who, entries) }

// contenderOn is like contenderOf. A transport that is not nil replaces the default of one of the resolvers.
func contenderOn(transport http.RoundTripper, who string, entries int) contender {
	ctx := context.Background()
	var secrets []corev1.Secret
	if entries > 0 {
		secrets = append(secrets, corev1.Secret{Type: corev1.SecretTypeDockerConfigJson, Data: map[string][]byte{corev1.DockerConfigJsonKey: dockerConfig(entries)}})
	}
	switch who {
	case ours:
		kc := must(k8schain.NewFromPullSecrets(ctx, secrets))
		if entries == 0 {
			kc = must(k8schain.NewNoClient(ctx))
		}
		resolver := resolve.New(k8schain.ChainOf(kc), resolve.Options{Transport: transport})
		return contender{loginWith(kc), func(ctx context.Context, image string) (string, error) {
			pinned, err := resolver.Digest(ctx, image)
			return pinned.Digest, err
		}}
	case peer:
		kc := must(theirs.NewFromPullSecrets(ctx, secrets))
		if entries == 0 {
			kc = must(theirs.NewNoClient(ctx))
		}
		return contender{loginWith(kc), func(ctx context.Context, image string) (string, error) {
			descriptor, err := remote.Head(must(name.ParseReference(image)), remote.WithAuthFromKeychain(kc), remote.WithContext(ctx))
			if err != nil {
				return "", err
			}
			return descriptor.Digest.String(), nil
		}}
	case ggcr:
		return pullerContender(transport)
	case containerd:
		return containerdContender(transport)
	}
	return orasContender(transport, entries)
}

// pullerContender keeps a Puller. It is handed the login, which it needs once for each repository.
func pullerContender(transport http.RoundTripper) contender {
	opts := []remote.Option{remote.WithAuth(&authn.Basic{Username: "user", Password: "password"})}
	if transport != nil {
		opts = append(opts, remote.WithTransport(transport))
	}
	puller := must(remote.NewPuller(opts...))
	return contender{digest: func(ctx context.Context, image string) (string, error) {
		descriptor, err := puller.Head(ctx, must(name.ParseReference(image)))
		if err != nil {
			return "", err
		}
		return descriptor.Digest.String(), nil
	}}
}

// containerdContender keeps a resolver and its authorizer, which holds the tokens.
// It is handed the login, as it is by the kubelet.
func containerdContender(transport http.RoundTripper) contender {
	client := &http.Client{Transport: transport}
	authorizer := docker.NewDockerAuthorizer(docker.WithAuthClient(client), docker.WithAuthCreds(func(string) (string, string, error) {
		return "user", "password", nil
	}))
	resolver := docker.NewResolver(docker.ResolverOptions{
		Hosts: docker.ConfigureDefaultRegistries(docker.WithClient(client), docker.WithAuthorizer(authorizer)),
	})
	return contender{digest: func(ctx context.Context, image string) (string, error) {
		_, descriptor, err := resolver.Resolve(ctx, image)
		return descriptor.Digest.String(), err
	}}
}

func loginWith(kc authn.Keychain) func(string) func() {
	return func(repo string) func() {
		ctx, target := context.Background(), authn.Resource(must(name.NewRepository(repo)))
		return func() { found(must(authn.Authorization(ctx, must(authn.Resolve(ctx, kc, target)))).Password) }
	}
}

// orasContender takes a secret's content as an in-memory store, having no notion of pull secrets.
func orasContender(transport http.RoundTripper, entries int) contender {
	var store credentials.Store = must(credentials.NewStoreFromDocker(credentials.StoreOptions{}))
	if entries > 0 {
		store = must(credentials.NewMemoryStoreFromDockerConfig(dockerConfig(entries)))
	}
	client := &auth.Client{Client: &http.Client{Transport: transport}, Credential: credentials.Credential(store), Cache: auth.NewCache()}
	return contender{
		login: func(repo string) func() {
			ctx, host := context.Background(), must(name.NewRepository(repo)).RegistryStr()
			return func() { found(must(client.Credential(ctx, host)).Password) }
		},
		digest: func(ctx context.Context, image string) (string, error) {
			repo := must(orasremote.NewRepository(image))
			repo.Client = client
			descriptor, err := repo.Resolve(ctx, image)
			return descriptor.Digest.String(), err
		},
	}
}

func found(password string) {
	if password == "" {
		log.Panic("no credential was found")
	}
}

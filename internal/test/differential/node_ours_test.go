package differential

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/ctxchain/ctxchain/internal/test/differential/gennode"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// ourPull looks up a tag with Digest, and fetches a digest's manifest through Transport.
func ourPull(t *testing.T, node *gennode.Node, files hosts.Options) pull {
	config, err := hosts.Load(files)
	if err != nil {
		return pull{err: err, loadFailed: true}
	}
	return inMemory(t, node.Servers, func(ctx context.Context, network *gennode.Network) (string, error) {
		chain := keychain.New(keychain.Options{}, keychain.Adapt("logins", loginPerHost(node.Servers)))
		defer chain.Close()
		resolver := resolve.New(chain, resolve.Options{Hosts: config, Transport: &http.Transport{DialContext: network.DialContext}})
		if node.Image.Digest == "" {
			image, err := resolver.Digest(ctx, node.Image.String())
			return image.Digest, err
		}
		descriptor, err := remote.Get(reference(node.Image.String()), remote.WithContext(ctx), remote.WithTransport(resolver.Transport()))
		if err != nil {
			return "", err
		}
		return descriptor.Digest.String(), nil
	})
}

// inMemory runs a lookup on a fake clock, against a network of its own.
func inMemory(t *testing.T, servers gennode.Servers, lookup func(context.Context, *gennode.Network) (string, error)) (p pull) {
	err := onFakeClock(t, func() {
		network := gennode.NewNetwork(servers)
		ctx, cancel := patientContext()
		defer cancel()
		p.digest, p.err = lookup(ctx, network)
		p.visits = network.Close()
	})
	if err != nil {
		t.Fatalf("a goroutine waits for ever: %v", err)
	}
	return p
}

// loginPerHost is a keychain that has another login for each server that wants one.
type loginPerHost gennode.Servers

func (servers loginPerHost) Resolve(target authn.Resource) (authn.Authenticator, error) {
	host := gennode.Usual(strings.TrimSuffix(target.RegistryStr(), ":80"))
	if servers[host].Auth == gennode.Open {
		return authn.Anonymous, nil
	}
	return &authn.Basic{Username: gennode.User(host), Password: gennode.Password}, nil
}

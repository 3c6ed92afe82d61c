package providers_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/resolve"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	ecrHost = "111122223333.dkr.ecr.us-west-2.amazonaws.com"
	gcpHost = "gcr.io"
	acrHost = "acme.azurecr.io"
)

// clouds is a process that has an identity in all three, and a registry in each with a private "app:v1".
type clouds struct {
	*keychaintest.Network
	aws        *keychaintest.AWS
	google     *keychaintest.Google
	azure      *keychaintest.Azure
	registries map[string]*keychaintest.Registry
	digests    map[string]string
	cluster    *rig.Cluster
}

func newClouds(t testing.TB) *clouds {
	n := rig.Network(t)
	c := &clouds{Network: n, aws: n.EKS(keychaintest.EKSOptions{}), google: n.GKE(), azure: n.AKS(keychaintest.AKSOptions{}), digests: map[string]string{}, cluster: new(rig.Cluster)}
	c.registries = map[string]*keychaintest.Registry{ecrHost: c.aws.Registry(ecrHost), gcpHost: c.google.Registry(gcpHost), acrHost: c.azure.Registry(acrHost)}
	for host, registry := range c.registries {
		c.digests[host] = registry.Push("app:v1")
	}
	return c
}

func (c *clouds) options() providers.Options {
	return providers.Options{Cluster: c.cluster, Transport: c.Transport(), MetadataTransport: c.Transport()}
}

func (c *clouds) start(t testing.TB, opts keychain.Options) (*keychain.Chain, *resolve.Resolver) {
	return rig.Start(t, c.Network, opts, providers.Default(c.options())...)
}

// endpoints returns the fakes that give identities and tokens.
func (c *clouds) endpoints() []*keychaintest.Server {
	return []*keychaintest.Server{c.aws.STS, c.aws.ECR, c.aws.IMDS, c.google.Metadata, c.google.TokenAPI, c.azure.IMDS, c.azure.Entra, c.azure.Exchange}
}

func (c *clouds) requests() (n int) {
	for _, server := range c.endpoints() {
		n += server.Count()
	}
	return n
}

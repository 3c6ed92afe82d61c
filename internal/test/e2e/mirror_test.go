package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/dockerconfig"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// A cache is the real registry as a pull-through cache of another, behind mutual
// TLS. The tests have a login for the cache alone, so the upstream refuses them.
type cache struct {
	distribution
	upstream          distribution
	network           *keychaintest.Network
	certFile, keyFile string // of the server
	image, digest     string // at the upstream
}

// newCache starts the upstream, and sets up the cache without starting it.
func newCache(t *testing.T) *cache {
	n := isolated(t)
	c := &cache{network: n, upstream: startDistribution(t, n, startIssuer(t, n).config)}
	c.distribution = distribution{freeAddress(t), t.TempDir()}
	c.image, c.digest = c.upstream.address+"/team/app:v1", c.upstream.push(t, "team/app:v1")
	saveInFile(t, n, c.address, passwords["reader"])

	c.certFile, c.keyFile = serverCertificate(t, n)
	return c
}

// serverCertificate writes a self-signed certificate for 127.0.0.1, and its key.
func serverCertificate(t *testing.T, n *keychaintest.Network) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.NoError(t, err)
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = "cache"
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	rig.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	rig.NoError(t, err)
	return n.WriteFile("server.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		n.WriteFile("server.key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

// start runs the cache until t ends. It lets in the clients whose certificates clientCA has signed.
func (c *cache) start(t *testing.T, clientCA []byte) {
	serve(t, "docker-registry", "serve", c.network.WriteFile("cache.yml", fmt.Appendf(nil, `version: 0.1
storage: {filesystem: {rootdirectory: %s}}
http: {addr: %q, tls: {certificate: %s, key: %s, clientcas: [%s]}}
proxy: {remoteurl: "http://%s", username: reader, password: %s}
%s
`, c.storage, c.address, c.certFile, c.keyFile, c.network.WriteFile("clients.crt", clientCA), c.upstream.address, passwords["reader"], htpasswdAuth(t, c.network))))
	awaitHTTP(t, "http://"+c.address) // Go's TLS server answers plain HTTP with a 400
}

// issueClient writes a new client certificate from issuer, where withClient looks for it.
func (c *cache) issueClient(issuer *keychaintest.Network) {
	certPEM, keyPEM := issuer.ClientCertificate("node")
	c.network.WriteFile(c.hostFile("client.crt"), certPEM)
	c.network.WriteFile(c.hostFile("client.key"), keyPEM)
}

// These are the lines of a hosts.toml. In the first two, %s is the cache's address.
const (
	asMirror   = "[host.'https://%s']\ncapabilities = ['pull', 'resolve']\n"
	asServer   = "server = 'https://%s'\n"
	withClient = "client = [['client.crt', 'client.key']]\n"
)

func (c *cache) hostFile(name string) string { return "certs.d/" + c.upstream.address + "/" + name }

// hostsDir writes the upstream's hosts.toml, which also trusts the cache, and returns containerd's config_path.
func (c *cache) hostsDir(lines string) string {
	file := c.network.WriteFile(c.hostFile("hosts.toml"), fmt.Appendf(nil, lines+"ca = '%s'\n", c.address, c.certFile))
	return filepath.Dir(filepath.Dir(file))
}

func (c *cache) resolver(t *testing.T, opts keychain.Options, lines string) *resolve.Resolver {
	config, err := hosts.Load(hosts.Options{Containerd: []string{c.hostsDir(lines)}})
	rig.NoError(t, err)
	return resolve.New(rig.Chain(t, opts, dockerconfig.New(dockerconfig.Options{})), resolve.Options{Hosts: config})
}

func (c *cache) hasStored(blob v1.Hash) error {
	_, err := os.Stat(filepath.Join(c.storage, "docker/registry/v2/blobs", blob.Algorithm, blob.Hex[:2], blob.Hex, "data"))
	return err
}

const (
	wantsCertificate = "it wants a client certificate"
	certificateHint  = "hint: give a client certificate for this host"
)

func TestPullThroughCacheBehindMutualTLS(t *testing.T) {
	c := newCache(t)
	c.issueClient(c.network)
	c.start(t, c.network.CA())
	repository := strings.TrimSuffix(c.image, ":v1")

	t.Run("Digest", func(t *testing.T) {
		for _, lines := range []string{asMirror, asServer} {
			image := rig.Resolves(t, c.resolver(t, keychain.Options{}, lines+withClient), c.image, c.digest)
			rig.Equal(t, "the repository and the host", []string{image.Repository, image.Host}, []string{repository, c.address})
		}
	})
	t.Run("a tag that has moved, and one that is missing", func(t *testing.T) {
		resolver := c.resolver(t, keychain.Options{}, asServer+withClient)
		for range 2 {
			rig.Resolves(t, resolver, repository+":moving", c.upstream.push(t, "team/app:moving"))
		}
		rig.Fails(t, resolver, repository+":v2", keychain.NotFound, c.address, `no tag "v2"`)
	})
	t.Run("a read through Transport", func(t *testing.T) {
		img, err := remote.Image(c.upstream.tag(t, "team/app:v1"), remote.WithTransport(c.resolver(t, keychain.Options{}, asMirror+withClient).PullTransport()))
		rig.NoError(t, err)
		rig.NoError(t, validate.Image(img))
		manifest, err := img.Manifest()
		rig.NoError(t, err)
		rig.Equal(t, "layers", len(manifest.Layers), 2)
		for _, layer := range manifest.Layers {
			rig.Eventually(t, func() error { return c.hasStored(layer.Digest) }) // it does so in the background
		}
	})
	t.Run("the digest program", func(t *testing.T) {
		stdout, stderr, err := run(t, "", digestPath, "-hosts-dir", c.hostsDir(asMirror+withClient), c.image)
		rig.Contains(t, stderr, "answered by the mirror "+c.address)
		rig.NoError(t, err)
		rig.Equal(t, "stdout", stdout, repository+"@"+c.digest+"\n")
	})
	t.Run("without the client certificate", func(t *testing.T) {
		resolver := c.resolver(t, keychain.Options{}, asServer)
		rig.Fails(t, resolver, c.image, keychain.TLSFailure, c.address, wantsCertificate, certificateHint)
		_, err := remote.Get(c.upstream.tag(t, "team/app:v1"), remote.WithTransport(resolver.PullTransport()))
		rig.Error(t, err, keychain.TLSFailure, wantsCertificate, certificateHint)
	})
	t.Run("without the client certificate, the registry is asked next", func(t *testing.T) {
		rig.Fails(t, c.resolver(t, keychain.Options{}, asMirror), c.image, keychain.Unauthorized, "at "+c.upstream.address, "at "+c.address, wantsCertificate)
	})
	t.Run("an isolated workload does not get the client certificate", func(t *testing.T) {
		resolver := c.resolver(t, keychain.Options{IsolateWorkloads: true}, asServer+withClient)
		rig.Resolves(t, resolver, c.image, c.digest)
		rig.Fails(t, resolver.For(keychain.Workload{Namespace: "a"}), c.image, keychain.TLSFailure, wantsCertificate)
	})
}

// In TLS 1.3 the server's refusal arrives after the client has finished its side
// of the handshake, so it races with the start of HTTP/2. The error must not
// depend on which comes first.
func TestMissingClientCertificateAlwaysGivesTheSameError(t *testing.T) {
	c := newCache(t)
	c.start(t, c.network.CA())
	resolver := c.resolver(t, keychain.Options{}, asServer)
	counts := map[string]int{}
	for range 100 {
		_, err := resolver.Digest(t.Context(), c.image)
		counts[fmt.Sprint(err)]++
	}
	for text, count := range counts {
		if len(counts) > 1 || !strings.HasPrefix(text, string(keychain.TLSFailure)) {
			t.Errorf("%d times: %s", count, text)
		}
	}
}

func TestClientCertificateIsRotatedWithoutANewResolver(t *testing.T) {
	c := newCache(t)
	c.issueClient(c.network)
	resolver := c.resolver(t, keychain.Options{}, asServer+withClient)
	t.Run("the first certificate", func(t *testing.T) {
		c.start(t, c.network.CA())
		rig.Resolves(t, resolver, c.image, c.digest)
	})
	t.Run("after the cache has restarted with another authority", func(t *testing.T) {
		next := keychaintest.NewNetwork()
		defer next.Close()
		c.start(t, next.CA())
		rig.Fails(t, resolver, c.image, keychain.TLSFailure, wantsCertificate)
		c.issueClient(next)
		rig.Resolves(t, resolver, c.image, c.digest)
	})
}

package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/pullsecrets"
	"github.com/ctxchain/ctxchain/resolve"
)

// tokenLife is in whole seconds, as the registry counts.
const tokenLife = 3

func outlastToken() { time.Sleep((tokenLife + 1) * time.Second) }

// resolverOf is that of a workload with a pull secret for each of the users.
func resolverOf(t *testing.T, registry distribution, users ...string) *resolve.Resolver {
	cluster := new(rig.Cluster)
	for _, user := range users {
		cluster.SetSecret("a/"+user, rig.Auths(registry.address, loginOf(user)))
	}
	chain := rig.Chain(t, keychain.Options{}, pullsecrets.New(pullsecrets.Options{Cluster: cluster}))
	return resolve.New(chain, resolve.Options{PlainHTTP: []string{registry.address}}).For(keychain.Workload{Namespace: "a", PullSecrets: users})
}

func TestPushWhoseFirstSecretCanOnlyPull(t *testing.T) {
	n := isolated(t)
	registry := startDistribution(t, n, startIssuer(t, n).config)
	tag, none := registry.tag(t, "team/app:v1"), authn.NewMultiKeychain()
	rig.Error(t, remote.CheckPushPermission(tag, none, resolverOf(t, registry, "reader").Transport()), keychain.Unauthorized, "secret a/reader: refused")

	resolver := resolverOf(t, registry, "reader", "writer")
	through := remote.WithTransport(resolver.Transport())
	rig.NoError(t, remote.CheckPushPermission(tag, none, resolver.Transport()))
	img, digest := randomImage(t)
	rig.NoError(t, remote.Write(tag, img, through))
	got, err := remote.Get(tag, through)
	rig.NoError(t, err)
	rig.Equal(t, "digest", got.Digest.String(), digest)
	tags, err := remote.List(tag.Context(), through)
	rig.NoError(t, err)
	rig.Equal(t, "tags", tags, []string{"v1"})

	copied := registry.address + "/team/copy:v1" // which mounts the layers
	// One job, because go-containerregistry's writer has a data race when it mounts layers in parallel.
	rig.NoError(t, crane.Copy(tag.String(), copied, crane.WithTransport(resolver.Transport()), crane.WithAuth(authn.Anonymous), crane.WithJobs(1)))
	rig.Equal(t, "who pulls", rig.Resolves(t, resolver, copied, digest).Trace[0].Source, "secret a/reader")
}

// A slowLayer outlasts a token each time it is uploaded.
type slowLayer struct{ v1.Layer }

func (l slowLayer) Compressed() (io.ReadCloser, error) {
	body, err := l.Layer.Compressed()
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(io.LimitReader(body, 1<<14), pause{}, body), body}, err
}

type pause struct{}

func (pause) Read([]byte) (int, error) {
	outlastToken()
	return 0, io.EOF
}

func TestTokenExpires(t *testing.T) {
	n := isolated(t)
	tokens := startIssuer(t, n)
	tokens.life.Store(tokenLife)
	registry := startDistribution(t, n, tokens.config)
	tag, through := registry.tag(t, "team/app:v1"), remote.WithTransport(resolverOf(t, registry, "reader", "writer").Transport())

	t.Run("in mid-push", func(t *testing.T) {
		layer, err := random.Layer(1<<16, types.DockerLayer)
		rig.NoError(t, err)
		img, err := mutate.AppendLayers(empty.Image, slowLayer{layer})
		rig.NoError(t, err)
		rig.NoError(t, remote.Write(tag, img, through))
		if n := tokens.issued.Load(); n < 4 { // to pull, to push as each user, and then anew
			t.Errorf("only %d tokens were issued, so none expired", n)
		}
	})
	t.Run("between a manifest and its layers", func(t *testing.T) {
		img, err := remote.Image(tag, through)
		rig.NoError(t, err)
		outlastToken()
		before := tokens.issued.Load()
		rig.NoError(t, validate.Image(img))
		rig.Equal(t, "a token was issued", tokens.issued.Load() > before, true)
	})
}

func TestBlobRedirectToAnotherHost(t *testing.T) {
	n := isolated(t)
	var registry distribution
	var blobs atomic.Int32
	storage := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if blobs.Add(1); r.Header.Get("Authorization") != "" {
			t.Error("a credential followed the redirect")
		}
		http.FileServer(http.Dir(registry.storage)).ServeHTTP(w, r)
	}))
	defer storage.Close()
	registry = startDistribution(t, n, htpasswdAuth(t, n)+
		"\nmiddleware: {storage: [{name: redirect, options: {baseurl: 'http://localhost:"+portOf(storage.Listener.Addr().String())+"'}}]}")
	storage.Start()
	registry.push(t, "team/app:v1")

	img, err := remote.Image(registry.tag(t, "team/app:v1"), remote.WithTransport(resolverOf(t, registry, "reader").Transport()))
	rig.NoError(t, err)
	rig.NoError(t, validate.Image(img))
	rig.Equal(t, "the config and both layers came from storage", blobs.Load() >= 3, true)
}

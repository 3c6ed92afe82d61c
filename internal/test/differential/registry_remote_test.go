package differential

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/ctxchain/ctxchain/internal/test/differential/genregistry"
	"github.com/ctxchain/ctxchain/resolve"
)

// targetRepo is where pushes and copies go.
const targetRepo = "team/new"

var (
	readSteps = []genregistry.Step{genregistry.AtPing, genregistry.AtToken, genregistry.AtManifestRead, genregistry.AtManifestRead}
	// Chunks and commits are listed twice, because they are the hardest to repeat.
	pushSteps = slices.Concat(readSteps[:3], []genregistry.Step{
		genregistry.AtBlobCheck, genregistry.AtUploadStart, genregistry.AtManifestWrite,
		genregistry.AtChunk, genregistry.AtChunk, genregistry.AtCommit, genregistry.AtCommit,
	})
	copySteps = slices.Concat(pushSteps, []genregistry.Step{genregistry.AtBlobRead, genregistry.AtBlobRead})
)

func TestRegistryDigestAgainstRemote(t *testing.T) {
	check(t, comparison{steps: readSteps, peers: []peerFunc{plain(head), plain(get)}, ours: ourDigest})
}

func TestRegistryHead(t *testing.T) {
	checkTransport(t, comparison{steps: readSteps}, head)
}

func TestRegistryGet(t *testing.T) {
	checkTransport(t, comparison{steps: readSteps}, get)
}

func TestRegistryPush(t *testing.T) {
	checkTransport(t, comparison{steps: pushSteps, writes: true}, push)
}

func TestRegistryCopyFromUpstream(t *testing.T) {
	work := func(s site, opts ...remote.Option) (string, error) {
		s.Delete(genregistry.SourceRepo) // It has the same blobs, which could be mounted.
		return copyFrom(upstream, s, 4, opts)
	}
	checkTransport(t, comparison{steps: pushSteps, writes: true}, work)
}

func TestRegistryCopyWithin(t *testing.T) {
	// One upload at a time, for two reasons. remote has a data race when it mounts
	// layers in parallel. And before its first mount, it pings through a wrapped
	// transport while it holds a mutex. The fake clock stands still while another
	// goroutine waits for a mutex, so a retry of that ping would never end.
	work := func(s site, opts ...remote.Option) (string, error) { return copyFrom(s.Host(), s, 1, opts) }
	checkTransport(t, comparison{steps: copySteps, writes: true}, work)
}

// A remoteFunc does some work with package remote, and returns the digest that it concerns.
type remoteFunc func(site, ...remote.Option) (string, error)

// checkTransport compares work that is done by plain go-containerregistry with the
// same work through Transport. It does so once with Transport as it is, and once
// with Transport inside another RoundTripper, where remote adds its own handshake.
func checkTransport(t *testing.T, c comparison, work remoteFunc) {
	t.Parallel()
	run := func(name string, wrap func(http.RoundTripper) http.RoundTripper) {
		c := c
		c.peers = []peerFunc{plain(work)}
		c.ours = func(ctx context.Context, s site, r *resolve.Resolver) (string, error) {
			return work(s, remote.WithContext(ctx), remote.WithTransport(wrap(r.Transport())))
		}
		t.Run(name, func(t *testing.T) { check(t, c) })
	}
	run("bare", func(next http.RoundTripper) http.RoundTripper { return next })
	run("wrapped", func(next http.RoundTripper) http.RoundTripper { return struct{ http.RoundTripper }{next} })
}

// plain does the work with go-containerregistry alone.
func plain(work remoteFunc) peerFunc {
	return func(ctx context.Context, s site, login authn.AuthConfig) (string, error) {
		return work(s, remote.WithContext(ctx), remote.WithTransport(s.network), remote.WithAuthFromKeychain(oneLogin{s.Host(), login}))
	}
}

func head(s site, opts ...remote.Option) (string, error) {
	descriptor, err := remote.Head(reference(s.image(genregistry.SourceRepo)), opts...)
	if err != nil {
		return "", err
	}
	return descriptor.Digest.String(), nil
}

func get(s site, opts ...remote.Option) (string, error) {
	descriptor, err := remote.Get(reference(s.image(genregistry.SourceRepo)), opts...)
	if err != nil {
		return "", err
	}
	return descriptor.Digest.String(), nil
}

// push uploads six layers at once.
func push(s site, opts ...remote.Option) (string, error) {
	layers := make([]mutate.Addendum, 6)
	for i := range layers {
		layers[i].Layer = static.NewLayer(fmt.Append(nil, "the content of layer ", i), types.DockerLayer)
	}
	image, err := mutate.Append(empty.Image, layers...)
	if err != nil {
		panic(err)
	}
	return write(s, image, len(layers), opts)
}

// copyFrom copies the image of a host to the site, with so many uploads at once.
func copyFrom(host string, s site, jobs int, opts []remote.Option) (string, error) {
	source, err := remote.Get(reference(host+"/"+genregistry.SourceRepo+":"+genregistry.Tag), opts...)
	if err != nil {
		return "", err
	}
	return write(s, source, jobs, opts)
}

// write pushes to an empty repository, and returns the digest that the registry then has.
func write(s site, content remote.Taggable, jobs int, opts []remote.Option) (string, error) {
	s.Delete(targetRepo)
	err := remote.Push(reference(s.image(targetRepo)), content, append(opts, remote.WithJobs(jobs))...)
	return s.Digest(targetRepo), err
}

func reference(image string) name.Reference {
	ref, err := name.ParseReference(image)
	if err != nil {
		panic(err)
	}
	return ref
}

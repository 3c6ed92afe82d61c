package resolve

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/seam"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
	"github.com/ctxchain/ctxchain/resolve/internal/verdict"
)

// An Image is a reference with its digest.
type Image struct {
	// Input is the reference as it was given.
	Input string `json:"input"`
	// Repository has its registry: "index.docker.io/library/nginx". It is the
	// image's own, even if a mirror answered.
	Repository string `json:"repository,omitempty"`
	// Tag is empty if the input had a digest.
	Tag string `json:"tag,omitempty"`
	// Digest is "sha256:...". It is empty for a skipped tag.
	Digest string `json:"digest,omitempty"`
	// MediaType is that of the manifest or index, if the registry was asked.
	MediaType string `json:"mediaType,omitempty"`
	// Host is the host that answered, with any port: the registry, or one of its mirrors.
	Host string `json:"host,omitempty"`
	// Pinned means that the input had a digest already. Only Check verifies it.
	Pinned bool `json:"pinned,omitempty"`
	// Skipped means that Options.Skip says that the image exists only on the node.
	Skipped bool `json:"skipped,omitempty"`
	// Trace lists the sources that were tried at Host.
	Trace keychain.Trace `json:"trace,omitempty"`
}

// String returns "index.docker.io/library/nginx@sha256:...", or the input
// unchanged if that was pinned or skipped.
func (i Image) String() string {
	if i.Pinned || i.Digest == "" {
		return i.Input
	}
	return i.Repository + "@" + i.Digest
}

// Tagged is String with the tag kept: "index.docker.io/library/nginx:1.27@sha256:...".
func (i Image) Tagged() string {
	if i.Pinned || i.Digest == "" {
		return i.Input
	}
	return i.Repository + ":" + i.Tag + "@" + i.Digest
}

// Digest returns the image with the digest that its tag has now. An image that
// is pinned already, or whose registry is skipped, costs no I/O, but must be allowed
// like any other. Digests are never cached, since tags move. Lookups of one image with
// one credential share a request, whichever workloads they are for, but only one that is
// sent after each of them began. So a lookup that begins after a push sees it.
func (r *Resolver) Digest(ctx context.Context, image string) (Image, error) {
	began := time.Now()
	img, mirror, failure := r.digest(ctx, image)
	event := keychain.Event{Kind: keychain.EventDigest, Duration: time.Since(began)}
	if failure != nil {
		event.Provider, event.Reason = failure.Provider, failure.Reason
		r.chain.Link(seam.Key{}).Observe(event)
		return Image{}, failure
	}
	accepted, _ := img.Trace.Accepted()
	event.Provider, event.Mirror, event.Cached = accepted.Provider, mirror, img.Pinned || img.Skipped
	r.chain.Link(seam.Key{}).Observe(event)
	return img, nil
}

func (r *Resolver) digest(ctx context.Context, image string) (_ Image, fromMirror bool, _ *keychain.Error) {
	ref, failure := r.reference(image)
	img := ref.image
	if failure != nil || img.Pinned || img.Skipped {
		return img, false, failure
	}
	ctx, cancel := r.withTimeout(ctx)
	defer cancel()
	s := search{Resolver: r, op: ref.op, purpose: route.ResolveTag, readsManifest: true, shares: true, sentBefore: r.sent.Load()}
	s.use = func(ctx context.Context, c *client) *verdict.Failure {
		m, failure := c.describe(ctx, img.Tag)
		if failure != nil {
			return c.sayWhatIsMissing(failure, fmt.Sprintf("tag %q", img.Tag))
		}
		img.Digest, img.MediaType, img.Host, fromMirror = m.Digest, m.MediaType, c.endpoint.Host, c.endpoint.Mirror
		return nil
	}
	img.Trace, failure = s.run(ctx)
	return img, fromMirror, ref.blame(failure)
}

// maxWorkers bounds the goroutines of one DigestAll, however many registries its images name.
const maxWorkers = 256

// A Result is what Digest returned for one image.
type Result struct {
	// Image has its Input even where Err is set. If that does not parse, it lacks any password that was typed into it.
	Image Image
	Err   error
}

// DigestAll is Digest for a pod's images. It looks up Options.Concurrency at a
// time in each registry, so a registry that hangs holds up no other. It returns a
// Result for each image, in order; one's failure stops no other. A name that
// appears twice is looked up once, so both get the same digest.
func (r *Resolver) DigestAll(ctx context.Context, images []string) []Result {
	byImage := map[string]*Result{}
	byRegistry := map[string][]string{}
	for _, image := range images {
		if byImage[image] == nil {
			ref, _ := parseReference(image) // Digest reports any error
			byImage[image] = new(Result)
			byRegistry[ref.op.host()] = append(byRegistry[ref.op.host()], image)
		}
	}

	var workers errgroup.Group
	workers.SetLimit(max(maxWorkers, r.opts.Concurrency))
	for _, queue := range byRegistry {
		var taken atomic.Int64
		for range min(r.opts.Concurrency, len(queue)) {
			workers.Go(func() error {
				for i := taken.Add(1) - 1; i < int64(len(queue)); i = taken.Add(1) - 1 {
					*byImage[queue[i]] = r.result(ctx, queue[i])
				}
				return nil
			})
		}
	}
	_ = workers.Wait() // the errors are in the results
	results := make([]Result, len(images))
	for i, image := range images {
		results[i] = *byImage[image]
	}
	return results
}

func (r *Resolver) result(ctx context.Context, image string) Result {
	img, err := r.Digest(ctx, image)
	img.Input = image
	if keychain.ReasonOf(err) == keychain.InvalidReference {
		img.Input = scrub.Name(image)
	}
	return Result{img, err}
}

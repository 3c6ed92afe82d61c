package resolve

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
)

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
	first := make(map[string]int, len(images))
	byRegistry := map[string][]int{}
	for i, image := range images {
		if _, seen := first[image]; seen {
			continue
		}
		var registry string
		if ref, invalid := r.reference(image); invalid == nil {
			registry = ref.op.host()
		}
		first[image], byRegistry[registry] = i, append(byRegistry[registry], i)
	}

	results := make([]Result, len(images))
	var workers errgroup.Group
	workers.SetLimit(max(maxWorkers, r.concurrency))
	for _, indexes := range byRegistry {
		queue := make(chan int, len(indexes))
		for _, i := range indexes {
			queue <- i
		}
		close(queue)
		for range min(r.concurrency, len(indexes)) {
			workers.Go(func() error {
				for i := range queue {
					results[i] = r.result(ctx, images[i])
				}
				return nil
			})
		}
	}
	_ = workers.Wait() // the errors are in the results
	for i, image := range images {
		results[i] = results[first[image]]
	}
	return results
}

func (r *Resolver) result(ctx context.Context, image string) Result {
	img, err := r.Digest(ctx, image)
	if img.Input = image; keychain.ReasonOf(err) == keychain.InvalidReference {
		img.Input = scrub.Name(image)
	}
	return Result{img, err}
}

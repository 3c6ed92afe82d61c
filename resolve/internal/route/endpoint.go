package route

// DefaultRoot is the API root that the distribution specification gives.
const DefaultRoot = "/v2"

// A Purpose is what a request is for, which decides the hosts that may serve it. Several add up to a set.
type Purpose uint8

const (
	// ResolveTag fetches a manifest by tag.
	ResolveTag Purpose = 1 << iota
	// PullDigest fetches a manifest by digest.
	PullDigest
	// PullBlob fetches a layer or an image's configuration.
	PullBlob
	// Direct is for pushes and deletes, and the reads that come before them.
	// They go to the registry itself, under the repository's own name.
	Direct
	// List is for tags, the catalog and referrers. It is Direct, unless a target Replaces the registry.
	List

	// Pulls are all that a mirror may serve.
	Pulls = ResolveTag | PullDigest | PullBlob
	// Everything is what a registry serves.
	Everything = Pulls | Direct
)

func (set Purpose) has(p Purpose) bool { return set&p != 0 }

// An Endpoint is one place to ask for a repository.
type Endpoint struct {
	// Host is the host[:port] to contact. Docker Hub is "index.docker.io".
	Host string
	// Root is the path of the API root, unescaped and without a final slash. It is
	// usually "/v2", and is empty if the API starts at the top.
	Root string
	// Repository is the name to ask for, after any rewrite.
	Repository string
	// Namespace is the value of the query parameter ns, or "" for none.
	Namespace string
	// Mirror is false only if Host is the image's own registry. Even then Root
	// and Repository may differ from the usual ones.
	Mirror bool
	// Settings is never nil. A Table hands out the same pointer for the same
	// question, and its configuration alone bounds how many pointers there are.
	*Settings
}

package route

import (
	"fmt"
	"io"
)

// DefaultRoot is the API root that the distribution specification gives.
const DefaultRoot = "/v2"

// A Purpose is what a request is for, which decides the hosts that may serve it.
type Purpose int

const (
	// ResolveTag fetches a manifest by tag.
	ResolveTag Purpose = iota
	// PullDigest fetches a manifest by digest.
	PullDigest
	// PullBlob fetches a layer or an image's configuration.
	PullBlob
	// Direct is for pushes, deletes, tag lists, the catalog and referrers.
	// They go to the registry itself, under the repository's own name.
	Direct
)

// Purposes is a set of purposes.
type Purposes uint8

// The sets that rules are made of.
const (
	Tags    Purposes = 1 << ResolveTag
	Digests Purposes = 1 << PullDigest
	Blobs   Purposes = 1 << PullBlob
	Pushes  Purposes = 1 << Direct

	Pulls      = Tags | Digests | Blobs
	Everything = Pulls | Pushes
)

func (set Purposes) has(p Purpose) bool { return set&(1<<p) != 0 }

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

// Format prints where the endpoint is and a summary of its settings, whatever the verb.
func (e Endpoint) Format(f fmt.State, _ rune) {
	_, _ = io.WriteString(f, e.Host+e.Root+"/"+e.Repository)
	if e.Namespace != "" {
		_, _ = io.WriteString(f, "?ns="+e.Namespace)
	}
	if e.Settings != nil {
		if summary := e.summary(); summary != "" {
			_, _ = io.WriteString(f, " {"+summary+"}")
		}
	}
}

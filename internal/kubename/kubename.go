// Package kubename checks the names of Kubernetes objects.
package kubename

import "strings"

// Valid reports whether name is safe to use as the name of a Kubernetes object. A
// valid name is a single path segment, so in a URL or a cache key it cannot refer
// to another namespace. The API server has stricter rules for most kinds. See
// https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#path-segment-names.
func Valid(name string) bool {
	forbidden := func(r rune) bool { return r <= ' ' || r > '~' || r == '/' || r == '%' }
	return name != "" && len(name) <= 253 && name != "." && name != ".." && !strings.ContainsFunc(name, forbidden)
}

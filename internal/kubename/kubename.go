// Package kubename checks the names of Kubernetes objects.
package kubename

// Valid reports whether name is safe to use as the name of a Kubernetes object. A
// valid name is a single path segment, so in a URL or a cache key it cannot refer
// to another namespace. The API server has stricter rules for most kinds. See
// https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#path-segment-names.
func Valid(name string) bool {
	if name == "" || len(name) > 253 || name == "." || name == ".." {
		return false
	}
	for i := range len(name) {
		if c := name[i]; c <= ' ' || c > '~' || c == '/' || c == '%' {
			return false
		}
	}
	return true
}

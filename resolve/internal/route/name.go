package route

import (
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/internal/regname"
)

// Written returns the name that container runtimes use for a registry. It
// differs from regname.Host only for Docker Hub, which they call "docker.io".
func Written(registry string) string {
	if registry == regname.Hub {
		return "docker.io"
	}
	return registry
}

// Library adds "library/" to a repository of Docker Hub that has only one segment.
func Library(registry, repository string) string {
	if registry == regname.Hub && repository != "" && !strings.Contains(repository, "/") {
		return "library/" + repository
	}
	return repository
}

// HasRepositoryCharacters reports whether s has only the characters of a repository's name, and not too many.
func HasRepositoryCharacters(s string) bool {
	return len(s) <= 255 && strings.TrimLeft(s, "abcdefghijklmnopqrstuvwxyz0123456789_-./") == ""
}

// ValidRepository reports whether s is a repository name that means the same inside a URL.
func ValidRepository(s string) bool {
	onlyDots := func(segment string) bool { return strings.Trim(segment, ".") == "" }
	return HasRepositoryCharacters(s) && !slices.ContainsFunc(strings.Split(s, "/"), onlyDots)
}

// cutPort cuts "host:5000" into "host" and ":5000".
func cutPort(host string) (name, port string) {
	if name, ok := strings.CutSuffix(strings.TrimRight(host, "0123456789"), ":"); ok {
		return name, host[len(name):]
	}
	return host, ""
}

// plainest drops a final dot from host and leading zeros from its port. Such
// spellings reach the same server, so they must not get round a block.
func plainest(host string) string {
	name, port := cutPort(host)
	return regname.Host(strings.TrimSuffix(strings.TrimSuffix(name, ".")+":"+strings.TrimLeft(port, ":0"), ":"))
}

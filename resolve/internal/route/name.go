package route

import (
	"net/netip"
	"strings"

	"github.com/ctxchain/ctxchain/internal/regname"
)

const maxRepository = 255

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

// ValidRepository reports whether s is a repository name that means the same inside a URL.
func ValidRepository(s string) bool {
	named := false // This says whether the segment has had anything but dots.
	for i := range len(s) {
		switch c := s[i]; {
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9', c == '_', c == '-':
			named = true
		case c == '/' && named:
			named = false
		case c != '.':
			return false
		}
	}
	return named && len(s) <= maxRepository
}

// registryAt is a quick regname.Host for a target's host, which can differ from
// that spelling only by keeping port 443.
func registryAt(host string) string {
	if strings.HasSuffix(host, ":443") {
		return regname.Host(host)
	}
	return host
}

// cutPort cuts "host:5000" into "host" and ":5000".
func cutPort(host string) (name, port string) {
	i := len(host) - 1
	for i > 0 && '0' <= host[i] && host[i] <= '9' {
		i--
	}
	if i > 0 && host[i] == ':' {
		return host[:i], host[i:]
	}
	return host, ""
}

// address returns the IP address that host is written as, if it is one.
func address(host string) (netip.Addr, bool) {
	name, _ := cutPort(host)
	if strings.TrimRight(name, "0123456789]") == name { // It ends like no address, and failing to parse would allocate.
		return netip.Addr{}, false
	}
	addr, err := netip.ParseAddr(strings.Trim(name, "[]"))
	return addr.Unmap(), err == nil
}

// plainest drops a final dot from host and leading zeros from its port. Such
// spellings reach the same server, so they must not get round a block.
func plainest(host string) string {
	name, port := cutPort(host)
	if !strings.HasSuffix(name, ".") && port != ":" && !strings.HasPrefix(port, ":0") {
		return registryAt(host)
	}
	name = strings.TrimSuffix(name, ".")
	if port = strings.TrimLeft(port, ":0"); port != "" {
		name += ":" + port
	}
	return regname.Host(name)
}

package authfile

import (
	"net/netip"
	"net/url"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/regname"
)

// A key is the parsed name of an entry in a credential file, such as
// "https://r.example/v1/" or "*.example/team". It says which repositories the
// entry is for.
type key struct {
	host        string // as regname.Host returns it, so with any port but 443; may contain "*"
	path        string // "" or "/a/b"
	literalPath string // the path with its leading /v1 or /v2, if it has one
	hasScheme   bool   // the key began with a scheme, such as https://
	prefix      string // the path, with one final slash if it is not empty and was written with any
	plain       bool   // in its file, its host alone identifies it
}

// parseKey normalises a key as it is written in a file. Like the kubelet, it drops
// a leading /v1/ or /v2/ from the path. It reports false if the key is not a
// registry name.
func parseKey(written string) (key, bool) {
	var k key
	rest := strings.TrimSpace(written)
	if _, after, ok := strings.Cut(rest, "://"); ok { // Docker drops any scheme, such as Helm's oci://
		k.hasScheme, rest = true, after
	}
	host, _ := splitRepo(rest)
	if addr, err := netip.ParseAddr(host); err == nil && addr.Is6() { // as Docker saves it
		rest = "[" + host + "]" + rest[len(host):]
	}
	u, err := url.Parse("https://" + rest)
	if err != nil || u.Hostname() == "" {
		return k, false
	}
	k.host, k.path = regname.Host(strings.TrimSuffix(u.Host, ":")), u.Path
	if strings.HasPrefix(k.path, "/v1/") || strings.HasPrefix(k.path, "/v2/") {
		k.literalPath, k.path = strings.TrimRight(k.path, "/"), k.path[len("/v1"):]
	}
	trimmed := strings.TrimRight(k.path, "/")
	if trimmed != "" {
		k.prefix = k.path[:min(len(trimmed)+1, len(k.path))]
	}
	k.path = trimmed
	return k, true
}

func (k key) isGlob() bool { return strings.Contains(k.host, "*") }

// sortKey returns the text by which the kubelet sorts keys.
func (k key) sortKey() string { return k.host + k.prefix }

// coversHost reports whether the key's host, which may be a glob, matches host. A
// "*" matches within one DNS label, and the ports must be equal. See
// https://kubernetes.io/docs/concepts/containers/images/#config-json.
func (k key) coversHost(host string) bool {
	if k.host == host || !k.isGlob() {
		return k.host == host
	}
	if host == regname.Hub && k.coversHost("docker.io") { // the kubelet's name for Docker Hub
		return true
	}
	pattern, wantPort, _ := strings.Cut(k.host, ":")
	name, port, _ := strings.Cut(host, ":")
	// In path.Match a "*" does not match "/". Turning dots into slashes keeps it within a label.
	matched, _ := path.Match(strings.ReplaceAll(pattern, ".", "/"), strings.ReplaceAll(name, ".", "/"))
	return matched && port == wantPort
}

// coversPath reports whether the key's path is repoPath or a parent of it.
func (k key) coversPath(repoPath string) bool { return strings.HasPrefix(repoPath+"/", k.path+"/") }

// depth returns how much of repoPath the key covers for Docker and Podman, or -1 if it does not apply.
func (k key) depth(repoPath string) int {
	switch {
	case k.hasScheme: // Docker ignores the path of such a key
		return 0
	case k.literalPath != "" && strings.HasPrefix(repoPath+"/", k.literalPath+"/"): // to Podman, v2 is a repository's name like any other
		return len(k.literalPath)
	case k.coversPath(repoPath):
		return len(k.path)
	}
	return -1
}

// isPrefixOfPath is the kubelet's looser form of coversPath. It compares plain
// strings, so "/team" also matches "/team-b", though "/team/" does not.
func (k key) isPrefixOfPath(repoPath string) bool {
	return k.coversPath(repoPath) || strings.HasPrefix(repoPath, k.prefix)
}

// splitRepo cuts "host/a/b" into "host" and "/a/b".
func splitRepo(repo string) (host, path string) {
	host, _, _ = strings.Cut(repo, "/")
	return host, repo[len(host):]
}

// serverName returns the name under which Docker stores a registry's login.
func serverName(host string) string {
	if host == regname.Hub {
		return authn.DefaultAuthKey
	}
	return host
}

// usualNames returns the names under which a login for host is likely to be
// stored. A credential helper compares names exactly.
func usualNames(host string) []string {
	if host == regname.Hub {
		return []string{authn.DefaultAuthKey, "docker.io", regname.Hub, "registry-1.docker.io"}
	}
	if (&url.URL{Host: host}).Port() != "" {
		return []string{host, "https://" + host}
	}
	return []string{host, host + ":443", "https://" + host}
}

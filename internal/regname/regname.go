// Package regname normalises the names of registries and repositories, so that two
// names for the same thing are equal as strings.
package regname

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// Hub is the normalised name of Docker Hub, "index.docker.io".
const Hub = name.DefaultRegistry

// Host normalises a registry's host: it converts it to lower case, drops port 443,
// and replaces Docker Hub's other names with Hub.
func Host(host string) string {
	host = strings.TrimSuffix(Lower(host), ":443")
	if host == "docker.io" || host == "registry-1.docker.io" {
		return Hub
	}
	return host
}

// Lower converts ASCII letters to lower case. Unlike strings.ToLower, it cannot
// turn one host into another: that function maps the Kelvin sign (U+212A) to "k".
func Lower(s string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, s)
}

// Of returns the normalised name of target: "host/repository" for a repository,
// tag or digest, and "host" for a registry.
func Of(target authn.Resource) string {
	var path string
	if repo, ok := target.(interface{ RepositoryStr() string }); ok {
		path = repo.RepositoryStr()
	} else {
		_, path, _ = strings.Cut(target.String(), "/")
	}
	host := Host(target.RegistryStr())
	if path == "" {
		return host
	}
	return host + "/" + path
}

// ValidHost reports whether s is a host name or an IP address, with or without a port.
func ValidHost(s string) bool {
	name := s
	if i := strings.LastIndexByte(s, ':'); i >= 0 && !strings.HasSuffix(s, "]") {
		if _, err := strconv.ParseUint(s[i+1:], 10, 16); err != nil {
			return false
		}
		name = s[:i]
	}
	if inner, ok := strings.CutPrefix(name, "["); ok {
		inner, closed := strings.CutSuffix(inner, "]")
		addr, err := netip.ParseAddr(inner)
		return closed && err == nil && addr.Is6() && addr.Zone() == ""
	}
	return name != "" && name[0] != '.' && strings.Trim(Lower(name), "abcdefghijklmnopqrstuvwxyz0123456789.-_") == ""
}

package route

import (
	"strings"
)

// A Prefix selects the repositories whose names begin with it.
type Prefix struct {
	// Host is a host[:port] as regname.Host spells it, or "*.domain" for every
	// host below the domain, on any port.
	Host string
	// Path is whole segments of a repository, with no slash at either end.
	// It is empty for all of the host's repositories, and with a wildcard.
	Path string
}

// Wildcard reports whether p stands for many hosts.
func (p Prefix) Wildcard() bool { return strings.HasPrefix(p.Host, "*.") }

// An Index holds a value for each of some prefixes. It must not be changed once it is in a Table.
type Index[T any] map[Prefix]T

// Set gives the prefix a value. The Index may be nil.
func (x *Index[T]) Set(p Prefix, value T) {
	if *x == nil {
		*x = Index[T]{}
	}
	(*x)[p] = value
}

// A match is a prefix of a name, and what is left of the name after it.
type match struct {
	Prefix
	port string // It is ":5000" if the name has a port that the prefix lacks.
	rest string // This is the repository below the prefix's path.
}

// otherPort reports whether the prefix names one host, and the name has it on another port.
func (m match) otherPort() bool { return m.port != "" && !m.Wildcard() }

// matches returns every prefix of a name, the longest first.
func matches(host, repository string) (all []match) {
	for end := len(repository); end > 0; end = strings.LastIndexByte(repository[:end], '/') {
		all = append(all, match{Prefix: Prefix{host, repository[:end]}, rest: strings.TrimPrefix(repository[end:], "/")})
	}
	all = append(all, match{Prefix: Prefix{Host: host}, rest: repository})
	name, port := cutPort(host)
	if port != "" {
		all = append(all, match{Prefix{Host: name}, port, repository})
	}
	for _, domain, ok := strings.Cut(Written(name), "."); ok; _, domain, ok = strings.Cut(domain, ".") {
		all = append(all, match{Prefix{Host: "*." + domain}, port, repository})
	}
	return all
}

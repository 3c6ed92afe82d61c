package route

import (
	"maps"
	"slices"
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

// An Index holds a value for each of some prefixes, and finds those that match
// a repository in a few map lookups. The zero Index is empty. It has no lock,
// and must not be changed once it is in a Table.
type Index[T any] struct {
	hosts   map[string]T
	paths   map[string]map[string]T // by host, then by path
	domains map[string]T            // by ".domain"
}

// Get returns the value for exactly this prefix, or the zero value.
func (x *Index[T]) Get(p Prefix) T {
	switch {
	case p.Wildcard():
		return x.domains[p.Host[1:]]
	case p.Path == "":
		return x.hosts[p.Host]
	default:
		return x.paths[p.Host][p.Path]
	}
}

// Set gives the prefix a value.
func (x *Index[T]) Set(p Prefix, value T) {
	if x.hosts == nil {
		x.hosts, x.paths, x.domains = map[string]T{}, map[string]map[string]T{}, map[string]T{}
	}
	switch {
	case p.Wildcard():
		x.domains[p.Host[1:]] = value
	case p.Path == "":
		x.hosts[p.Host] = value
	case x.paths[p.Host] == nil:
		x.paths[p.Host] = map[string]T{p.Path: value}
	default:
		x.paths[p.Host][p.Path] = value
	}
}

func (x *Index[T]) empty() bool { return x.hosts == nil }

// values yields every value, in no particular order.
func (x *Index[T]) values(yield func(T) bool) {
	for _, values := range append(slices.Collect(maps.Values(x.paths)), x.hosts, x.domains) {
		for _, value := range values {
			if !yield(value) {
				return
			}
		}
	}
}

func (x *Index[T]) clone() Index[T] {
	paths := maps.Clone(x.paths)
	for host, values := range paths {
		paths[host] = maps.Clone(values)
	}
	return Index[T]{hosts: maps.Clone(x.hosts), paths: paths, domains: maps.Clone(x.domains)}
}

// A match says what is left of a name after the prefix that matched it.
type match struct {
	port     string // It is ":5000" if the name has a port that the prefix lacks.
	rest     string // This is the repository below the prefix's path.
	wildcard bool
}

// otherPort reports whether the prefix names one host, and the name has it on another port.
func (m match) otherPort() bool { return m.port != "" && !m.wildcard }

// each calls visit for each prefix that matches, longest first, until visit returns false.
func (x *Index[T]) each(host, repository string, visit func(T, match) bool) {
	if x.empty() {
		return
	}
	if paths := x.paths[host]; paths != nil {
		for end := len(repository); end > 0; end = strings.LastIndexByte(repository[:end], '/') {
			if value, ok := paths[repository[:end]]; ok && !visit(value, match{rest: strings.TrimPrefix(repository[end:], "/")}) {
				return
			}
		}
	}
	if value, ok := x.hosts[host]; ok && !visit(value, match{rest: repository}) {
		return
	}
	name, port := cutPort(host)
	if port != "" {
		if value, ok := x.hosts[name]; ok && !visit(value, match{port: port, rest: repository}) {
			return
		}
	}
	if len(x.domains) == 0 {
		return
	}
	name = Written(name)
	for i := range len(name) {
		if name[i] != '.' {
			continue
		}
		if value, ok := x.domains[name[i:]]; ok && !visit(value, match{port: port, rest: repository, wildcard: true}) {
			return
		}
	}
}

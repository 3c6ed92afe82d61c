package hosts

import (
	"errors"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// No error in this file quotes its input, in which there may be a password.
var (
	errNotURL   = errors.New("not an http or https URL with a valid host")
	errNotName  = errors.New("not of the form host[:port][/path], with the path in lower case")
	errScheme   = errors.New("has a URL scheme; write host[:port][/path]")
	errWildcard = errors.New("a wildcard must be of the form *.example.com, with no port or path")
	errURLExtra = errors.New("the URL may have no user, query or fragment")
)

// Endpoints share these settings, so that a host that is named twice is asked once, and gets one pool of connections.
var (
	byScheme = map[route.Scheme]*route.Settings{route.HTTPSOnly: {Scheme: route.HTTPSOnly}, route.HTTPOnly: {Scheme: route.HTTPOnly}}
	insecure = &route.Settings{Scheme: route.HTTPSThenHTTP, SkipVerify: true}
)

// parseName parses "host[:port][/path]".
func parseName(s string) (route.Prefix, error) {
	if strings.Contains(s, "://") {
		return route.Prefix{}, errScheme
	}
	host, repository, hasPath := strings.Cut(strings.TrimRight(s, "/"), "/")
	if !regname.ValidHost(host) || (hasPath && !route.ValidRepository(repository)) {
		return route.Prefix{}, errNotName
	}
	return route.Prefix{Host: regname.Host(host), Path: repository}, nil
}

// parsePrefix parses what parseName does, or "*.domain".
func parsePrefix(s string) (route.Prefix, error) {
	domain, wildcard := strings.CutPrefix(strings.TrimRight(s, "/"), "*.")
	if !wildcard {
		return parseName(s)
	}
	if strings.Contains(domain, ":") || !regname.ValidHost(domain) {
		return route.Prefix{}, errWildcard
	}
	return route.Prefix{Host: "*." + regname.Lower(domain)}, nil
}

// usualSpelling reports whether written is how runtimes spell its host. They
// match names exactly, while here "docker.io" and "index.docker.io", or "host"
// and "host:443", are one registry. If a file has both, the usual one wins.
func usualSpelling(written string) bool {
	host, _, _ := strings.Cut(written, "/")
	return host == route.Written(regname.Host(host))
}

// An address is the URL of a registry or a mirror, taken apart.
type address struct {
	scheme route.Scheme // It is SchemeDefault if the URL had none.
	host   string
	path   string // It is clean, has no final slash, and is not escaped.
	extras bool   // The URL had a user, a query or a fragment, which are not kept.
}

func parseAddress(s string) (address, error) {
	if !strings.Contains(s, "://") {
		s = "//" + s
	}
	u, err := url.Parse(s)
	if err != nil || !regname.ValidHost(u.Host) {
		return address{}, errNotURL
	}
	a := address{
		host:   regname.Host(u.Host),
		path:   strings.TrimSuffix(path.Clean("/"+u.Path), "/"),
		extras: u.User != nil || u.RawQuery != "" || u.Fragment != "",
	}
	switch u.Scheme {
	case "":
	case "https":
		a.scheme = route.HTTPSOnly
	case "http":
		a.scheme = route.HTTPOnly
		if u.Port() == "443" { // Without its port, this host would mean port 80.
			a.host = regname.Lower(u.Host)
		}
	default:
		return address{}, errNotURL
	}
	return a, nil
}

// root returns the path with "/v2" added, unless it ends so already.
func (a address) root() string {
	return strings.TrimSuffix(a.path, route.DefaultRoot) + route.DefaultRoot
}

// containerdScheme returns the scheme that containerd uses for the address.
// It takes TLS settings on an http URL as a sign that TLS should be tried first.
func (a address) containerdScheme(hasTLSSettings bool) route.Scheme {
	switch {
	case a.scheme != route.HTTPOnly:
		return route.HTTPSOnly
	case hasTLSSettings && !strings.HasSuffix(a.host, ":80"):
		return route.HTTPSThenHTTP
	default:
		return route.HTTPOnly
	}
}

// quoteKey quotes a key that is a host or a URL, without any login or query in it.
func quoteKey(key string) string {
	key = scrub.Name(key)
	return strconv.Quote(key[:strings.IndexAny(key+"?", "?#")])
}

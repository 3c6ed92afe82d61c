package hosts

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// codeSource stands in errors where a file's name would.
const codeSource = "the program's own configuration"

// A Registry says in code what a file would say about a registry. Only Name is required.
//
// Mirrors and Location say where images under Name are found. The other fields
// apply whenever Name itself is contacted, as a registry or as a mirror. So to
// trust a mirror's certificate authority, give the mirror a Registry of its own.
type Registry struct {
	// Name is "host[:port]", "host[:port]/path" for the repositories at and
	// below a path, or "*.domain" for every host below a domain on any port.
	// Docker Hub is "docker.io", and its official images are in "docker.io/library".
	Name string

	// Mirrors are asked in order, before the registry.
	Mirrors []Mirror
	// Location takes the place of Name for reads and lists, so that the registry itself is
	// not asked. It is written like a Mirror's URL. Pushes still go to the registry.
	Location string

	// Blocked forbids any request to Name. Its mirrors and Location still serve,
	// and without any its images fail as blocked.
	Blocked bool

	// CA holds PEM certificates to trust besides the system's. CAFile names a file of them.
	CA     []byte
	CAFile string
	// CertFile and KeyFile name a PEM client certificate and its key. KeyFile may
	// be empty if the key is in CertFile. Both are read again for each new
	// connection. They cannot be set for a "*.domain".
	CertFile, KeyFile string
	// InsecureSkipVerify accepts any certificate from the host.
	InsecureSkipVerify bool

	// AllowPlainRealm lets a host that is reached by HTTPS name a token service
	// at a plain HTTP URL, to which credentials are then sent unencrypted.
	AllowPlainRealm bool
	// AllowPrivateRealm lets the host name a token service at a private address.
	AllowPrivateRealm bool
	// AllowPrivateRedirect lets the host redirect to a private address.
	AllowPrivateRedirect bool
}

// A Mirror is a host that serves copies of a registry's images. As containerd
// does, requests tell it the original registry in the query parameter ns.
type Mirror struct {
	// URL is "[scheme://]host[:port][/path]". Write "http://" for plain HTTP.
	// The path is part of the repository, and replaces any path in the
	// Registry's Name: with "cache.example/hub" as a mirror of "docker.io",
	// nginx is looked for as "cache.example/hub/library/nginx".
	URL string
	// DigestOnly keeps the mirror from resolving tags, for which its answer may be stale.
	DigestOnly bool
	// UseRegistryCredentials lets the mirror have the credentials of the image's
	// own registry. Otherwise it gets only those for its own name.
	UseRegistryCredentials bool
}

// New returns a Config that holds only the registries. See [Config.With].
func New(registries ...Registry) (*Config, error) {
	return new(Config).With(registries...)
}

// With returns a Config with the registries added. It leaves c unchanged, and c
// may be nil. It reads the certificate files that the registries name.
//
// A Registry with Mirrors or a Location decides which hosts are asked, whatever
// any file lists. If several match an image, the longest Name wins, and of equal
// ones the last. Everything else adds to what c says: a Registry that only
// trusts an authority or lifts a guard keeps the mirrors from a file, and
// nothing lifts a block. A client certificate replaces one from a file.
func (c *Config) With(registries ...Registry) (*Config, error) {
	spec := (*route.Table)(c).Spec()
	for _, registry := range registries {
		if err := registry.addTo(&spec); err != nil {
			return nil, fmt.Errorf("registry %s: %w", quoteKey(registry.Name), err)
		}
	}
	return (*Config)(route.New(spec)), nil
}

func (r Registry) addTo(spec *route.Spec) error {
	prefix, err := parsePrefix(r.Name)
	if err != nil {
		return in("Name", err)
	}
	if prefix.Wildcard() && r.CertFile != "" {
		return in("CertFile", errors.New("a client certificate needs a Name without a wildcard"))
	}
	targets, targetErr := r.targets()
	if len(r.Mirrors) > 0 || r.Location != "" {
		spec.Code.Rules.Set(prefix, &route.Rule{Source: codeSource, Targets: targets})
	}
	if r.Blocked {
		spec.Blocks.Set(prefix, codeSource)
	}
	settings, err := r.settings()
	if settings != nil {
		spec.Overrides.Set(prefix, settings.Over(spec.Overrides[prefix]))
	}
	return cmp.Or(targetErr, err)
}

func (r Registry) targets() ([]route.Target, error) {
	var targets []route.Target
	for i, mirror := range r.Mirrors {
		target, err := codeTarget(mirror.URL, route.Pulls)
		if err != nil {
			return nil, in(fmt.Sprintf("Mirrors[%d].URL", i), err)
		}
		if mirror.DigestOnly {
			target.Serves &^= route.ResolveTag
		}
		target.NameRegistry = true
		target.Settings.UseRegistryCredentials = mirror.UseRegistryCredentials
		targets = append(targets, target)
	}
	if r.Location == "" {
		return append(targets, route.Target{Serves: route.Everything}), nil
	}
	target, err := codeTarget(r.Location, route.Everything)
	target.Replaces = true
	return append(targets, target), in("Location", err)
}

func codeTarget(url string, serves route.Purpose) (route.Target, error) {
	addr, err := parseAddress(url)
	path := strings.TrimPrefix(addr.path, "/")
	switch {
	case err != nil:
		return route.Target{}, err
	case addr.extras:
		return route.Target{}, errURLExtra
	case path == "v2" || strings.HasPrefix(path, "v2/"):
		return route.Target{}, errors.New("the path is part of the repository, so leave out /v2")
	case path != "" && !route.ValidRepository(path):
		return route.Target{}, errors.New("the path is not a valid repository name")
	}
	return route.Target{Host: addr.host, Root: route.DefaultRoot, Path: path, AddLibrary: true, Serves: serves, Settings: &route.Settings{Scheme: addr.scheme}}, nil
}

// settings returns how to talk to the registry, or nil if r says nothing about that.
func (r Registry) settings() (*route.Settings, error) {
	hasCertificates := len(r.CA) > 0 || r.CAFile != "" || r.CertFile != "" || r.KeyFile != ""
	if !hasCertificates && !r.InsecureSkipVerify && !r.AllowPlainRealm && !r.AllowPrivateRealm && !r.AllowPrivateRedirect {
		return nil, nil
	}
	settings := &route.Settings{
		SkipVerify:           r.InsecureSkipVerify,
		AllowPlainRealm:      r.AllowPlainRealm,
		AllowPrivateRealm:    r.AllowPrivateRealm,
		AllowPrivateRedirect: r.AllowPrivateRedirect,
	}
	var caErr, keyErr error
	if len(r.CA) > 0 {
		caErr = trust(settings, textfile.Decode(r.CA))
	}
	if r.CertFile == "" && r.KeyFile != "" {
		keyErr = errors.New("set without CertFile")
	}
	return settings, cmp.Or(in("CA", caErr), in("CAFile", trustFile(settings, r.CAFile)), in("KeyFile", keyErr), in("CertFile", present(settings, r.CertFile, r.KeyFile)))
}

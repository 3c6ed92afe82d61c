package hosts

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v2"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

const (
	// anyHost is the key of a catch-all in registries.yaml.
	anyHost = "*"
	// hubAPIHost is the host at which containerd contacts Docker Hub.
	hubAPIHost = "registry-1.docker.io"
)

// A yamlFile is a registries.yaml. Mirrors are keyed by the image's registry,
// and Configs by the host that is contacted.
type yamlFile struct {
	Mirrors map[string]yamlMirror `yaml:"mirrors"`
	Configs map[string]hostConfig `yaml:"configs"`
}

// A yamlMirror is an entry under mirrors.
type yamlMirror struct {
	Endpoints []string          `yaml:"endpoint"`
	Rewrites  map[string]string `yaml:"rewrite"`
}

// A yamlReader turns a yamlFile into rules. One goroutine uses it.
type yamlReader struct {
	yamlFile
	path string
	// mirrorKeys and configKeys give the file's key for each host, and for anyHost.
	mirrorKeys, configKeys map[string]string
	// shared is configs."*", and sharedTrust is that without its identity. Both may be nil.
	shared, sharedTrust *route.Settings
	rewrites            rewriteBudget
	exact               bool // as in k3s, the endpoints that the file names get nothing of shared
}

// parseRegistriesYAML reads the registries.yaml of k3s or RKE2.
func (l *loader) parseRegistriesYAML(data []byte) error {
	if err := textfile.CheckValues(data, ":,-?[{"); err != nil {
		return err
	}
	r := yamlReader{path: l.opts.RegistriesYAML}
	// The text is decoded straight into strings, as in k3s. Converting it to
	// JSON first would take a password such as 012345 or "no" for another type.
	if err := yaml.Unmarshal(data, &r.yamlFile); err != nil {
		return yamlError(err)
	}
	if err := r.checkSize(); err != nil {
		return err
	}
	delete(r.Configs, "") // which configKeys gives for a host that has no entry
	exact := r
	layer, err := r.addTo(&l.spec)
	l.addLayer(node.Containerd, layer)
	if err == nil {
		l.k3s, err = exact.asK3s()
	}
	return err
}

// A k3sFile is a registries.yaml as k3s applies it to an image whose registry has its usual spelling.
type k3sFile struct {
	spec              route.Spec
	otherKeys         []string // those of mirrors that have another spelling, and so do not apply
	hasSharedIdentity bool     // configs."*" has a login or a client certificate
}

func (r yamlReader) asK3s() (*k3sFile, error) {
	file := new(k3sFile)
	file.otherKeys = slices.DeleteFunc(slices.Sorted(maps.Keys(r.Mirrors)), usualSpelling)
	r.Mirrors, r.exact = maps.Clone(r.Mirrors), true
	for _, key := range file.otherKeys {
		delete(r.Mirrors, key)
	}
	layer, err := r.addTo(&file.spec)
	file.spec.Files, file.hasSharedIdentity = []route.Layer{layer}, r.shared != nil && r.shared.HasIdentity()
	return file, err
}

// addTo adds the settings of hosts to spec, and returns the rules.
func (r *yamlReader) addTo(spec *route.Spec) (route.Layer, error) {
	r.mirrorKeys, r.configKeys = keysByHost(r.Mirrors), keysByHost(r.Configs)
	if _, ok := r.Configs[hubAPIHost]; ok { // For Docker Hub, k3s looks under this name first.
		r.configKeys[regname.Hub] = hubAPIHost
	}
	if err := r.addConfigs(spec); err != nil {
		return route.Layer{}, err
	}
	return r.layer()
}

// checkSize bounds what aliases can make of a small file.
func (f *yamlFile) checkSize() error {
	const maxEntries, maxEndpoints = 10_000, 100_000
	endpoints, size := 0, 0
	for _, mirror := range f.Mirrors {
		endpoints += len(mirror.Endpoints) + len(mirror.Rewrites)
		for _, endpoint := range mirror.Endpoints {
			size += len(endpoint)
		}
	}
	if len(f.Mirrors)+len(f.Configs) > maxEntries || endpoints > maxEndpoints || size > textfile.MaxSize {
		return errors.New("with its aliases written out, is past the limit of 10,000 mirrors and configs, or of 100,000 endpoints and rewrites in 16 MiB")
	}
	return nil
}

// yamlError keeps only the line of the parser's error, which may quote a password.
func yamlError(err error) error {
	problem := "invalid YAML"
	if _, ok := errs.AsType[*yaml.TypeError](err); ok {
		problem = "a value has the wrong type"
	}
	message := err.Error()
	if line := regexp.MustCompile(`^yaml:(?: unmarshal errors:)?\s+(line \d+):`).FindStringSubmatch(message); line != nil {
		return fmt.Errorf("%s: %s", line[1], problem)
	}
	if strings.Contains(message, "unknown anchor") {
		return errors.New("invalid YAML: an alias has no anchor; put quotes round a value that begins with *")
	}
	return errors.New(problem + `; check the first line, and that "*" is in quotes`)
}

// keysByHost maps each host to its key in entries. It leaves out keys that no host can match, as k3s never uses them.
func keysByHost[T yamlMirror | hostConfig](entries map[string]T) map[string]string {
	keys := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if key != anyHost && !regname.ValidHost(key) {
			continue
		}
		if host := regname.Host(key); keys[host] == "" || usualSpelling(key) {
			keys[host] = key
		}
	}
	return keys
}

func (r *yamlReader) addConfigs(spec *route.Spec) error {
	for _, host := range slices.Sorted(maps.Keys(r.configKeys)) {
		key := r.configKeys[host]
		settings, err := r.Configs[key].settings(r.path, key)
		switch {
		case err != nil:
			return fmt.Errorf("configs.%s.%w", quoteKey(key), err)
		case settings == nil:
		case host == anyHost:
			r.shared, r.sharedTrust = settings, settings.WithoutIdentity()
		default:
			spec.AddHost(host, settings)
		}
	}
	return nil
}

// layer makes a rule for each registry that the file has under mirrors or under configs.
func (r *yamlReader) layer() (layer route.Layer, _ error) {
	anyMirrors, err := r.mirrors(anyHost)
	if err != nil {
		return layer, err
	}
	if anyMirrors != nil || r.shared != nil {
		layer.Default = r.rule(anyHost, anyMirrors)
		layer.Default.CatchAll = true
	}
	named := maps.Clone(r.mirrorKeys)
	maps.Copy(named, r.configKeys)
	delete(named, anyHost)
	for _, host := range slices.Sorted(maps.Keys(named)) {
		mirrors, err := r.mirrors(host)
		if err != nil {
			return layer, err
		}
		rule := r.rule(host, mirrors)
		// A registry with no mirror and no settings gets no directory from k3s, so the catch-all still applies.
		if mirrors == nil && r.Configs[r.configKeys[host]] == (hostConfig{}) {
			rule = r.rule(host, anyMirrors)
			rule.CatchAll = true
		}
		layer.Rules.Set(route.Prefix{Host: host}, rule)
	}
	return layer, nil
}

// rule returns a rule that asks the mirrors and then the registry.
func (r *yamlReader) rule(host string, mirrors []route.Target) *route.Rule {
	origin := route.Target{Serves: route.Everything}
	if _, own := r.configKeys[host]; !own || host == anyHost {
		origin.Settings = r.sharedTrust
	}
	return &route.Rule{Source: r.path, Targets: append(slices.Clip(mirrors), origin)}
}

// mirrors returns the endpoints that the file lists for a registry.
func (r *yamlReader) mirrors(registry string) ([]route.Target, error) {
	key, ok := r.mirrorKeys[registry]
	if !ok {
		return nil, nil
	}
	entry := r.Mirrors[key]
	rewrites, err := r.rewrites.compile(entry.Rewrites)
	if err != nil {
		return nil, fmt.Errorf("mirrors.%s.rewrite: %w", quoteKey(key), err)
	}
	var targets []route.Target
	seen := map[address]bool{}
	for i, endpoint := range entry.Endpoints {
		addr, err := parseEndpoint(endpoint)
		if err != nil {
			return nil, fmt.Errorf("mirrors.%s.endpoint[%d]: %w", quoteKey(key), i, err)
		}
		// The registry's usual URL at the end of the list is the registry, which comes last anyway.
		usual, _ := parseEndpoint(registry)
		if seen[addr] || (i == len(entry.Endpoints)-1 && addr == usual) {
			continue
		}
		seen[addr] = true
		targets = append(targets, r.target(addr, rewrites))
	}
	return targets, nil
}

func (r *yamlReader) target(addr address, rewrites []route.Rewrite) route.Target {
	// A host's own entry reaches it through Spec.Hosts, and hides the entry for "*".
	host, shared := regname.Host(addr.host), (*route.Settings)(nil)
	if _, own := r.configKeys[host]; !own && !r.exact {
		host, shared = anyHost, r.shared
	}
	tls := r.Configs[r.configKeys[host]].TLS
	settings := &route.Settings{Scheme: addr.containerdScheme(tls != nil && *tls != hostTLS{})}
	serves := route.Pulls
	if addr.path == route.DefaultRoot {
		// Listing a registry as its own endpoint is the file's only way to say that it speaks plain HTTP.
		serves |= route.Direct
	}
	return route.Target{Host: addr.host, Root: addr.path, Rewrites: rewrites, NameRegistry: true, Serves: serves, Settings: settings.Over(shared)}
}

// parseEndpoint parses a URL as k3s does. Any path in it is the whole API root.
func parseEndpoint(endpoint string) (address, error) {
	addr, err := parseAddress(endpoint)
	if err != nil {
		return address{}, err
	}
	addr.path, addr.extras = cmp.Or(addr.path, route.DefaultRoot), false
	if addr.scheme == route.SchemeDefault {
		addr.scheme = route.HTTPSOnly
		if ip, _ := netip.ParseAddrPort(addr.host); ip.Addr().IsLoopback() || strings.HasPrefix(addr.host, "localhost:") {
			addr.scheme = route.HTTPOnly
		}
	}
	return addr, nil
}

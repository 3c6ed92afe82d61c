package hosts

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// A confFile is a registries.conf or one of its drop-ins.
type confFile struct {
	Registries    []confRegistry    `toml:"registry"`
	Search        *[]string         `toml:"unqualified-search-registries"` // An empty list clears an earlier one.
	ShortNameMode string            `toml:"short-name-mode"`
	Aliases       map[string]string `toml:"aliases"`
	Version1      struct {
		Search   confList `toml:"search"`
		Insecure confList `toml:"insecure"`
		Block    confList `toml:"block"`
	} `toml:"registries"`
}

// A confList is a table of version 1 of the format.
type confList struct {
	Registries []string `toml:"registries"`
}

// A confRegistry is a [[registry]] table.
type confRegistry struct {
	confEndpoint
	Prefix             string         `toml:"prefix"`
	Blocked            bool           `toml:"blocked"`
	MirrorByDigestOnly bool           `toml:"mirror-by-digest-only"`
	Mirrors            []confEndpoint `toml:"mirror"`
}

// A confEndpoint holds the keys that a registry and a mirror both have.
type confEndpoint struct {
	Location       string `toml:"location"`
	Insecure       bool   `toml:"insecure"`
	PullFromMirror string `toml:"pull-from-mirror"`
	NamespaceProxy string `toml:"namespace-proxy"`
}

// confRules add up a registries.conf and its drop-ins.
type confRules map[route.Prefix]confRule

// A confRule is a rule, and its prefix as the file spells it.
type confRule struct {
	*route.Rule
	written string
	prefix  route.Prefix
}

// loadRegistriesConf reads a registries.conf, and then its drop-ins in the order of their names.
func (l *loader) loadRegistriesConf() error {
	path := l.opts.RegistriesConf
	if path == "" {
		return nil
	}
	dropInDir := path + ".d"
	_, dropIns, listErr := listDir(dropInDir)
	if listErr != nil && !errors.Is(listErr, fs.ErrNotExist) {
		return listErr
	}
	l.spec.ShortNames.Aliases = map[string]route.Alias{}
	read := func(path string) error {
		return l.parseFile(path, func(text []byte) error { return l.parseRegistriesConf(text, path) })
	}
	err := read(path)
	if listErr == nil && errors.Is(err, fs.ErrNotExist) { // there are only drop-ins
		err = nil
	}
	for _, name := range dropIns {
		if filepath.Ext(name) == ".conf" && err == nil {
			err = read(filepath.Join(dropInDir, name))
		}
	}
	rules := confRules{}
	for _, rule := range l.conf {
		rules.keep(rule)
	}
	l.addLayer(node.CRIO, rules.layer(&l.spec))
	return err
}

func (l *loader) parseRegistriesConf(data []byte, path string) error {
	var file confFile
	if err := cmp.Or(textfile.TOML(data, &file), file.upgrade(), file.checkConflicts()); err != nil {
		return err
	}
	for i, table := range file.Registries {
		if err := l.addRegistry(table, path); err != nil {
			return fmt.Errorf("[[registry]] number %d: %w", i+1, err)
		}
	}
	return addShortNames(&l.spec.ShortNames, &file, path)
}

// upgrade turns the lists of version 1 into the tables of version 2.
func (f *confFile) upgrade() error {
	search, insecure, block := f.Version1.Search.Registries, f.Version1.Insecure.Registries, f.Version1.Block.Registries
	if len(search)+len(insecure)+len(block) == 0 {
		return nil
	}
	if len(f.Registries) > 0 || (f.Search != nil && len(*f.Search) > 0) {
		return errors.New("registries: the tables of version 1 cannot be mixed with version 2")
	}
	if search != nil {
		f.Search = &search
	}
	for _, location := range slices.Concat(block, insecure) {
		f.Registries = append(f.Registries, confRegistry{
			confEndpoint: confEndpoint{Location: location, Insecure: slices.Contains(insecure, location)},
			Blocked:      slices.Contains(block, location),
		})
	}
	return nil
}

// checkConflicts refuses two tables that disagree about one location.
func (f *confFile) checkConflicts() error {
	first := map[string]int{}
	for i, table := range f.Registries {
		location := strings.TrimRight(cmp.Or(table.Location, table.Prefix), "/")
		j, seen := first[location]
		if !seen {
			first[location] = i
		} else if other := f.Registries[j]; other.Insecure != table.Insecure || other.Blocked != table.Blocked {
			return fmt.Errorf("[[registry]] number %d: insecure or blocked differs from number %d, which has the same location", i+1, j+1)
		}
	}
	return nil
}

func (l *loader) addRegistry(table confRegistry, path string) error {
	written, key := strings.TrimRight(table.Prefix, "/"), "prefix"
	location := strings.TrimRight(table.Location, "/")
	if written == "" {
		written, key = location, "location"
	}
	prefix, err := parsePrefix(written)
	switch {
	case location == "" && !strings.HasPrefix(written, "*."):
		return errors.New("location: missing, which only a prefix of the form *.example.com allows")
	case table.PullFromMirror != "":
		return errors.New("pull-from-mirror: only a mirror may have it")
	case errors.Is(err, errNotName):
		// Podman accepts a prefix that no repository can match, such as one with a tag, and never uses it.
		return nil
	case err != nil:
		return fmt.Errorf("%s: %w", key, err)
	}
	rule := &route.Rule{Source: path, Blocked: table.Blocked, AnyPort: usualSpelling(written)}
	for i, mirror := range table.Mirrors {
		target, err := mirrorTarget(mirror, table.MirrorByDigestOnly)
		if err != nil {
			return fmt.Errorf("mirror number %d: %w", i+1, err)
		}
		rule.Targets = append(rule.Targets, target)
	}
	last := route.Target{Namespace: table.NamespaceProxy, Serves: route.Everything}
	if location != "" && location != written {
		if last, err = confTarget(table.confEndpoint, route.Everything); err != nil {
			return err
		}
		last.Replaces = true
	} else if table.Insecure {
		last.Settings = insecure
	}
	rule.Targets = append(rule.Targets, last)
	if l.conf[written].Rule == nil || l.conf[written].Source != path { // a file's first table of a prefix wins, and replaces an earlier file's
		l.conf[written] = confRule{rule, written, prefix}
	}
	return nil
}

// keep stores a rule unless its prefix has one in a better spelling: the usual one, or else the first in order.
func (r confRules) keep(rule confRule) {
	old, exists := r[rule.prefix]
	better := rule.written < old.written
	if usual := usualSpelling(rule.written); usual != usualSpelling(old.written) {
		better = usual
	}
	if !exists || better {
		r[rule.prefix] = rule
	}
}

func mirrorTarget(mirror confEndpoint, digestOnly bool) (route.Target, error) {
	// Every mirror serves blobs, because Podman gets them from wherever it got the manifest.
	switch from := mirror.PullFromMirror; {
	case digestOnly && from != "":
		return route.Target{}, errors.New("pull-from-mirror: cannot be set together with mirror-by-digest-only")
	case digestOnly, from == "digest-only":
		return confTarget(mirror, route.PullDigest|route.PullBlob)
	case from == "tag-only":
		return confTarget(mirror, route.ResolveTag|route.PullBlob)
	case from == "", from == "all":
		return confTarget(mirror, route.Pulls)
	default:
		return route.Target{}, errors.New("pull-from-mirror: not all, digest-only or tag-only")
	}
}

func confTarget(endpoint confEndpoint, serves route.Purpose) (route.Target, error) {
	location, err := parseName(endpoint.Location)
	target := route.Target{
		Host:       location.Host,
		Root:       route.DefaultRoot,
		Path:       location.Path,
		AddLibrary: true,
		Namespace:  endpoint.NamespaceProxy,
		Serves:     serves,
		Settings:   byScheme[route.HTTPSOnly],
	}
	if endpoint.Insecure {
		target.Settings = insecure
		if host, _, _ := strings.Cut(endpoint.Location, "/"); strings.HasSuffix(host, ":443") && location.Host != regname.Hub {
			target.Host += ":443" // Without its port, plain HTTP would go to port 80.
		}
	}
	return target, in("location", err)
}

func addShortNames(names *route.ShortNames, file *confFile, path string) error {
	if !slices.Contains([]string{"", "enforcing", "permissive", "disabled"}, file.ShortNameMode) {
		return errors.New("short-name-mode: not enforcing, permissive or disabled")
	}
	if file.Search != nil {
		names.Search, names.SearchSource = nil, path
		for i, written := range *file.Search {
			registry, err := parseName(written)
			if err != nil || registry.Path != "" {
				return fmt.Errorf("unqualified-search-registries[%d]: not of the form host[:port]", i)
			}
			names.Search = append(names.Search, strings.TrimRight(written, "/"))
		}
	}
	for _, short := range slices.Sorted(maps.Keys(file.Aliases)) {
		written := file.Aliases[short]
		if written == "" { // This is how a drop-in removes an alias.
			delete(names.Aliases, short)
			continue
		}
		full, err := parseName(written)
		host, _, _ := strings.Cut(written, "/")
		if hasRegistry := strings.ContainsAny(host, ".:") || host == "localhost"; err != nil || !hasRegistry || full.Path == "" {
			return fmt.Errorf("aliases.%s: not a registry and a repository, without tag or digest", quoteKey(short))
		}
		names.Aliases[short] = route.Alias{Registry: full.Host, Repository: route.Library(full.Host, full.Path), Source: path, Written: strings.TrimRight(written, "/")}
	}
	return nil
}

// layer returns the rules as a layer, and tells spec if any is a block.
func (r confRules) layer(spec *route.Spec) (layer route.Layer) {
	for prefix, rule := range r {
		if !r.losesToWildcard(prefix) {
			layer.Rules.Set(prefix, rule.Rule)
			spec.HasBlockedRule = spec.HasBlockedRule || rule.Blocked
		}
	}
	return layer
}

// losesToWildcard reports whether Podman would never pick the prefix. It picks the
// prefix with the most characters, and "*.example.com" wins a tie with "a.example.com".
func (r confRules) losesToWildcard(prefix route.Prefix) bool {
	label, domain, _ := strings.Cut(prefix.Host, ".")
	_, tied := r[route.Prefix{Host: "*." + domain}]
	return len(label) == 1 && tied && prefix.Path == "" && !prefix.Wildcard()
}

package hosts

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// maxImports is how many files one config.toml may import, with those that they import.
const maxImports = 1000

// A configFile is containerd's config.toml, or a file that it imports:
// https://github.com/containerd/containerd/blob/main/docs/cri/config.md.
type configFile struct {
	Version int      `toml:"version"`
	Imports []string `toml:"imports"`
	Plugins struct {
		Version1 *criTable `toml:"cri"`
		Version2 *criTable `toml:"io.containerd.grpc.v1.cri"`
		Version3 *criTable `toml:"io.containerd.cri.v1.images"`
	} `toml:"plugins"`
}

// A criTable holds the keys of the CRI plugin that concern pulls.
type criTable struct {
	Registry *criRegistry `toml:"registry"`

	// The rest decide whether pulls go through the transfer service.
	snapshotKeys
	Containerd struct { // where version 2 has them
		snapshotKeys
		Runtimes *struct{} `toml:"runtimes"`
	} `toml:"containerd"`
	UseLocalImagePull      bool `toml:"use_local_image_pull"`
	ImagePullWithSyncFs    bool `toml:"image_pull_with_sync_fs"`
	MaxConcurrentDownloads *int `toml:"max_concurrent_downloads"`
}

type snapshotKeys struct {
	DiscardUnpackedLayers      bool  `toml:"discard_unpacked_layers"`
	DisableSnapshotAnnotations *bool `toml:"disable_snapshot_annotations"`
}

// A criRegistry is the table "registry" of the CRI plugin.
type criRegistry struct {
	ConfigPath string `toml:"config_path"`
	Mirrors    map[string]struct {
		Endpoints []string `toml:"endpoint"`
	} `toml:"mirrors"`
	Configs map[string]hostConfig `toml:"configs"`
	Auths   map[string]*hostAuth  `toml:"auths"`
	Headers map[string]any        `toml:"headers"`
}

// A containerdConfig is what one way of reading a config.toml and its imports gives.
type containerdConfig struct {
	path       string
	configPath []string
	dirs       []string                   // those of configPath that exist, or of the default if it is not set
	mirrors    hostsRoot                  // the inline ones, in the form of directories
	hosts      map[string]*route.Settings // by the key under configs or auths
	header     *route.Settings
	pullsLocal bool // a setting keeps pulls from the transfer service
	// ignoresTable means that a table "registry" of version 2 does not count, as the file is of version 3 or an import replaces it.
	ignoresTable bool
	unknown      string // why versions of containerd differ on it
}

// readContainerdConfig reads a config.toml and its imports in both ways: as containerd 2
// does, which merges a plugin's tables, and as containerd 1 does, where the last of them counts.
func (l *loader) readContainerdConfig(path string) error {
	if path == "" {
		return nil
	}
	var merged configFile
	var last *criTable
	versions, hasRelativePattern, importsPlugin := map[int]bool{}, false, false
	for queue := []string{filepath.Clean(path)}; len(queue) > 0; queue = queue[1:] {
		if slices.Contains(l.paths, queue[0]) {
			continue
		}
		var file configFile
		err := l.parseFile(queue[0], func(text []byte) error { return cmp.Or(textfile.TOML(text, &file), textfile.TOML(text, &merged)) })
		if err != nil {
			return err
		}
		importsPlugin = importsPlugin || (len(versions) > 0 && cmp.Or(file.Plugins.Version2, file.Plugins.Version1) != nil)
		hasRelativePattern = hasRelativePattern || slices.ContainsFunc(file.Imports, func(p string) bool { return strings.Contains(p, "*") && !filepath.IsAbs(p) })
		last = cmp.Or(file.Plugins.Version2, file.Plugins.Version1, last)
		if file.Version != 0 || len(versions) == 0 {
			versions[file.Version] = true
		}
		queue = append(queue, importsOf(queue[0], file.Imports)...)
		if len(queue)+len(l.paths) > maxImports {
			return in(path, errors.New("imports more than the limit of 1,000 files"))
		}
	}

	old, current := cmp.Or(merged.Plugins.Version2, merged.Plugins.Version1, new(criTable)), cmp.Or(merged.Plugins.Version3, new(criTable))
	registry, local := current.Registry, current.pullsLocal()
	if merged.Version < 3 {
		registry, local = cmp.Or(old.Registry, registry), local || old.migrated().pullsLocal()
	}
	var mergedErr, lastErr error
	l.merged, mergedErr = newContainerdConfig(path, registry, local)
	l.replaced, lastErr = newContainerdConfig(path, cmp.Or(last, new(criTable)).Registry, true)
	switch {
	case old.Registry == nil:
	case len(versions) > 1, merged.Version < 2:
		l.merged.unknown = path + " and its imports do not state one version of 2 or more, and releases of containerd 2 differ on such files"
	case registry == nil:
		l.merged.ignoresTable = true
	}
	if hasRelativePattern && importsPlugin {
		l.replaced.unknown = path + " imports files by a relative pattern, which containerd before 1.7.16 looks for in its working directory"
	}
	l.replaced.ignoresTable = old.Registry != nil && last.Registry == nil
	return in(path, cmp.Or(mergedErr, lastErr))
}

// importsOf returns the files that one file imports. A pattern may match none, and a plain path must exist.
func importsOf(parent string, imports []string) (paths []string) {
	for _, path := range imports {
		path = filepath.Clean(relativeTo(filepath.Dir(parent), path))
		if matches, err := filepath.Glob(path); err == nil && strings.Contains(path, "*") {
			paths = append(paths, matches...)
		} else {
			paths = append(paths, path)
		}
	}
	return paths
}

func (t *criTable) pullsLocal() bool {
	const usualDownloads = 3
	otherDownloads := t.MaxConcurrentDownloads != nil && *t.MaxConcurrentDownloads != usualDownloads
	annotates := t.DisableSnapshotAnnotations != nil && !*t.DisableSnapshotAnnotations
	return t.UseLocalImagePull || t.ImagePullWithSyncFs || t.DiscardUnpackedLayers || otherDownloads || annotates
}

// migrated returns what containerd 2 keeps of a table of version 2. It keeps the keys about snapshots only beside a table of runtimes.
func (t *criTable) migrated() *criTable {
	kept := &criTable{ImagePullWithSyncFs: t.ImagePullWithSyncFs, MaxConcurrentDownloads: t.MaxConcurrentDownloads}
	if t.Containerd.Runtimes != nil {
		kept.snapshotKeys = t.Containerd.snapshotKeys
	}
	return kept
}

func newContainerdConfig(path string, table *criRegistry, pullsLocal bool) (*containerdConfig, error) {
	table = cmp.Or(table, new(criRegistry))
	c := &containerdConfig{
		path: path, configPath: filepath.SplitList(table.ConfigPath), mirrors: hostsRoot{}, hosts: map[string]*route.Settings{}, header: new(route.Settings),
		pullsLocal: pullsLocal || len(table.Mirrors)+len(table.Configs)+len(table.Auths) > 0,
	}
	if table.ConfigPath != "" && len(table.Mirrors) > 0 {
		return c, errors.New("registry.mirrors: cannot be set together with config_path, and containerd pulls nothing with such a file")
	}
	c.dirs = withoutMissing(c.configPath)
	if table.ConfigPath == "" && len(table.Mirrors) == 0 {
		c.dirs = withoutMissing(node.DefaultConfigPaths)
	}
	return c, cmp.Or(c.addMirrors(table), c.addHosts(table), in("registry.headers", hostTable{Header: table.Headers}.addHeader(c.header)))
}

// withoutMissing drops the directories that containerd passes over. One that may not be read stays, and fails Load.
func withoutMissing(dirs []string) (left []string) {
	for _, dir := range dirs {
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			left = append(left, dir)
		}
	}
	return left
}

func (c *containerdConfig) addMirrors(table *criRegistry) error {
	for _, key := range slices.Sorted(maps.Keys(table.Mirrors)) {
		rule := &route.Rule{Source: c.path, CatchAll: key == anyHost}
		var slashed []int
		for i, endpoint := range table.Mirrors[key].Endpoints {
			addr, err := parseEndpoint(endpoint)
			if err != nil {
				return fmt.Errorf("registry.mirrors.%s.endpoint[%d]: %w", quoteKey(key), i, err)
			}
			if addr.path == route.DefaultRoot && strings.HasSuffix(endpoint, "/") && !strings.Contains(endpoint, route.DefaultRoot+"/") {
				slashed = append(slashed, i)
			}
			serves := route.Pulls
			if addr.path == route.DefaultRoot { // listing a registry as its own endpoint is the way to say that it speaks plain HTTP
				serves |= route.Direct
			}
			rule.Targets = append(rule.Targets, route.Target{Host: addr.host, Root: addr.path, NameRegistry: true, Serves: serves, Settings: byScheme[addr.scheme]})
		}
		if !slices.ContainsFunc(rule.Targets, func(t route.Target) bool { return t.Host == regname.Host(key) }) {
			rule.Targets = append(rule.Targets, route.Target{Serves: route.Everything})
		}
		if key == anyHost {
			key = defaultDirName
		}
		dir := registryDir{rule: rule, fallback: &route.Rule{Source: rule.Source, CatchAll: rule.CatchAll, Targets: slices.Clone(rule.Targets)}}
		for _, i := range slashed {
			dir.slashed, dir.fallback.Targets[i].Root = rule.Targets[i].Host, ""
		}
		c.mirrors[key] = dir
	}
	return nil
}

func (c *containerdConfig) addHosts(table *criRegistry) error {
	configs := map[string]hostConfig{}
	maps.Copy(configs, table.Configs)
	for _, key := range slices.Sorted(maps.Keys(table.Auths)) {
		host := key
		if u, err := url.Parse(key); err == nil && u.Scheme != "" {
			host = u.Host
		}
		configs[host] = hostConfig{Auth: table.Auths[key], TLS: configs[host].TLS}
	}
	for _, host := range slices.Sorted(maps.Keys(configs)) {
		settings, err := configs[host].settings(c.path, host)
		if err != nil {
			return fmt.Errorf("registry.configs.%s.%w", quoteKey(host), err)
		}
		if settings != nil && regname.ValidHost(host) {
			c.hosts[host] = settings
		}
	}
	return nil
}

// addHeaderTo gives config.toml's headers to the hosts that the rules of spec name. containerd
// sends them to every registry, but they may hold a secret, and a tenant can choose the registry.
func (c *containerdConfig) addHeaderTo(spec *route.Spec, layer route.Layer) {
	if len(c.header.Header) == 0 {
		return
	}
	named := slices.Collect(maps.Keys(spec.Hosts))
	for prefix, rule := range layer.Rules {
		named = append(append(named, prefix), hostsOf(rule)...)
	}
	for _, prefix := range append(named, hostsOf(layer.Default)...) {
		spec.AddHost(prefix.Host, c.header)
	}
}

func hostsOf(rule *route.Rule) (hosts []route.Prefix) {
	for _, target := range cmp.Or(rule, new(route.Rule)).Targets {
		if target.Host != "" {
			hosts = append(hosts, route.Prefix{Host: regname.Host(target.Host)})
		}
	}
	return hosts
}

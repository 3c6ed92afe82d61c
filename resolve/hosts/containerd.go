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

const (
	hostsFileName  = "hosts.toml"
	defaultDirName = "_default"
)

// A hostsRoot is one directory of config_path. It holds the directories in it, by their names.
type hostsRoot map[string]registryDir

// A registryDir is the directory of one registry, or _default.
type registryDir struct {
	rule     *route.Rule
	withheld bool // rule lacks the identity that _default gives to the image's own registry
	fileTraits
	// fallback is the rule that containerd has in place of rule, if it passes over the file or misreads an endpoint.
	fallback *route.Rule
	// slashed is the host of an inline endpoint whose path is a lone slash. containerd takes that for the API root.
	slashed string
}

// find returns the name of the directory that containerd uses for a host.
func (r hostsRoot) find(host string) (name string, found bool) {
	names := []string{host, defaultDirName}
	if i := strings.LastIndexByte(host, ':'); i > 0 {
		names = slices.Insert(names, 0, host[:i]+"_"+host[i+1:]+"_")
	}
	i := slices.IndexFunc(names, func(name string) bool { return r[name].rule != nil })
	return names[max(i, 0)], i >= 0
}

// loadContainerd reads config.toml and the directories of config_path. The first
// that has a registry's directory, or _default, is the only one that counts for it.
func (l *loader) loadContainerd() error {
	if err := l.readContainerdConfig(l.opts.ContainerdConfig); err != nil {
		return err
	}
	config := cmp.Or(l.merged, &containerdConfig{header: route.Defaults})
	var layer route.Layer
	for _, path := range slices.Concat(l.opts.Containerd, config.dirs) {
		if err := l.readRoot(path); err != nil {
			return err
		}
		l.roots[path].addTo(&layer)
	}
	if l.replaced != nil && len(l.replaced.configPath) > 0 { // only containerd 1 may have these
		for _, path := range l.replaced.dirs {
			if err := l.readRoot(path); err != nil {
				return err
			}
		}
	}
	config.mirrors.addTo(&layer)
	for _, host := range slices.Sorted(maps.Keys(config.hosts)) {
		l.spec.AddHost(regname.Host(host), config.hosts[host])
	}
	config.addHeaderTo(&l.spec, layer)
	l.addLayer(node.Containerd, layer)
	if anyWorks, err := l.brokenIn(l.opts.Containerd); !anyWorks {
		return err
	}
	return nil
}

// brokenIn returns the first error of a registry's directory in some of the roots, and reports whether any has none.
func (l *loader) brokenIn(roots []string) (anyWorks bool, err error) {
	for _, path := range roots {
		for _, name := range slices.Sorted(maps.Keys(l.roots[path])) {
			invalid := l.roots[path][name].rule.Invalid
			anyWorks, err = anyWorks || invalid == nil, cmp.Or(err, invalid)
		}
	}
	return anyWorks, err
}

// addTo gives a layer the rules that it lacks, unless it has a catch-all.
func (r hostsRoot) addTo(layer *route.Layer) {
	if layer.Default != nil {
		return
	}
	for _, dir := range hostDirs(slices.Sorted(maps.Keys(r))) {
		if prefix := (route.Prefix{Host: dir.host}); layer.Rules[prefix] == nil {
			layer.Rules.Set(prefix, r[dir.name].rule)
		}
	}
	layer.Default = r[defaultDirName].rule
}

func (l *loader) readRoot(path string) error {
	dirs, files, err := listDir(path)
	switch {
	case err != nil, l.roots[path] != nil:
		return err
	case dirs == nil && slices.Contains(files, hostsFileName):
		return fmt.Errorf("%s: %s must be in a directory below this one, named for its registry or %s", path, hostsFileName, defaultDirName)
	}
	root := hostsRoot{}
	for _, dir := range hostDirs(dirs) {
		root[dir.name] = l.readRegistryDir(filepath.Join(path, dir.name))
	}
	if slices.Contains(dirs, defaultDirName) {
		dir := l.readRegistryDir(filepath.Join(path, defaultDirName))
		dir.withheld = makeCatchAll(dir.rule)
		dir.withheld = makeCatchAll(dir.fallback) || dir.withheld
		root[defaultDirName] = dir
	}
	l.roots[path] = root
	return nil
}

// makeCatchAll changes a rule, which may be nil, so that its identity goes only to the hosts
// that it names. It reports whether it has withheld any from the image's own registry.
func makeCatchAll(rule *route.Rule) (withheld bool) {
	if rule == nil {
		return false
	}
	rule.CatchAll = true
	if last := &rule.Targets[len(rule.Targets)-1]; last.Host == "" && last.Settings != nil {
		withheld = last.Settings.HasIdentity()
		last.Settings = last.Settings.WithoutIdentity()
	}
	return withheld
}

// readRegistryDir reads a registry's hosts.toml, or its certificates if that file is missing or empty.
func (l *loader) readRegistryDir(dir string) registryDir {
	path := filepath.Join(dir, hostsFileName)
	raw, err := textfile.ReadBytes(path)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && len(raw) == 0) {
		return registryDir{rule: l.certificatesRule(dir)}
	}
	l.paths = append(l.paths, path)
	rule := &route.Rule{Source: path}
	if err == nil {
		rule.Targets, err = parseHostsFile(raw, dir)
	}
	if err != nil {
		rule.Targets, rule.Invalid = []route.Target{{Serves: route.Everything}}, in(path, err)
	}
	result := registryDir{rule: rule, fileTraits: traitsOf(raw, err)}
	if result.fileTraits != (fileTraits{}) {
		result.fallback = l.certificatesRule(dir)
	}
	return result
}

func (l *loader) certificatesRule(dir string) *route.Rule {
	settings, err := l.readCertDir(dir, containerdCerts)
	return &route.Rule{Source: dir, Targets: []route.Target{{Serves: route.Everything, Settings: settings}}, Invalid: err}
}

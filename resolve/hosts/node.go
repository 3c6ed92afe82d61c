package hosts

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// This file says what each container runtime makes of the files that a loader has read. A runtime
// reads only its own formats, and compares names as text.

var _ route.NodeFiles = (*loader)(nil)

func (l *loader) Paths() []string { return slices.Clone(l.paths) }

func (l *loader) Err() error {
	_, err := l.brokenIn(slices.Sorted(maps.Keys(l.roots)))
	return err
}

func (l *loader) Has(family node.Family) bool {
	if family == node.CRIO {
		return l.opts.RegistriesConf != ""
	}
	return l.opts.ContainerdConfig != "" || l.opts.RegistriesYAML != "" || len(l.opts.Containerd) > 0
}

func (l *loader) View(rules node.Rules, host, repository string) route.View {
	v := view{loader: l, rules: rules, host: host}
	if rules.Family == node.CRIO {
		v.asCRIO()
	} else {
		v.asContainerd()
	}
	for _, layer := range l.layers {
		if source := layer.SourceFor(host, repository); source != "" && layer.reader != rules.Family {
			v.ignore("put that setting in the files of "+string(rules.Family), "%s does not read %s", rules.Family, source)
		}
	}
	return v.View
}

// A view builds one route.View.
type view struct {
	*loader
	route.View
	rules node.Rules
	host  string // as the image's name has it
}

func (v *view) ignore(fix, format string, args ...any) {
	v.Ignored = append(v.Ignored, route.Ignored{Cause: fmt.Sprintf(format, args...), Fix: fix})
}

// isOtherSpelling reports whether name means the image's registry to us, and not to a runtime.
func (v *view) isOtherSpelling(name string) bool {
	return name != v.host && regname.Host(name) == regname.Host(v.host)
}

func (v *view) asContainerd() {
	config := v.replaced
	if v.rules.MergesImports {
		config = v.merged
	}
	roots := v.opts.Containerd
	if config != nil {
		roots = slices.Concat(roots, v.configDirs(config))
		v.addInlineHosts(config)
	}
	var rule *route.Rule
	for _, root := range roots {
		if rule = v.ruleIn(root, v.roots[root]); rule != nil {
			break
		}
	}
	switch {
	case rule != nil:
	case config != nil && len(config.mirrors) > 0:
		rule = v.ruleIn("", config.mirrors)
	case v.k3s != nil:
		v.asK3s()
	}
	if config != nil && len(v.opts.Containerd) == 0 && v.k3s == nil && v.hasNoConfigPath(config) && node.IsLocalhost(v.host) {
		rule = v.withoutTLS(rule, config)
	}
	if dir, ok := v.certs[v.host]; ok && rule == nil {
		v.ignore("put those certificates in the registry's directory under containerd's config_path", "containerd does not read %s", dir.path)
	}
	if v.Place == "" && len(roots) > 0 {
		v.Place = filepath.Join(roots[0], v.host)
	}

	layer := route.Layer{Default: forAllBlobs(rule)}
	if rule != nil && !rule.CatchAll {
		layer.Rules.Set(route.Prefix{Host: regname.Host(v.host)}, layer.Default)
	}
	v.Files = append(v.Files, layer)
	if config != nil && len(config.header.Header) > 0 {
		config.addHeaderTo(&v.Spec, layer)
		v.Withheld = v.Withheld || v.Hosts[route.Prefix{Host: regname.Host(v.host)}] == nil
	}
}

// hasNoConfigPath reports whether containerd finds a registry's hosts as it did before there was config_path.
func (v *view) hasNoConfigPath(config *containerdConfig) bool {
	transfers := v.rules.TransferService && !config.pullsLocal
	return len(config.configPath) == 0 && !transfers && (len(config.mirrors) > 0 || !v.rules.DefaultConfigPath)
}

// withoutTLS returns a copy of a rule, which may be nil, that asks the image's own registry by plain HTTP alone.
func (v *view) withoutTLS(rule *route.Rule, config *containerdConfig) *route.Rule {
	plain := *cmp.Or(rule, &route.Rule{Source: config.path, Targets: []route.Target{{Serves: route.Everything}}})
	plain.Targets = slices.Clone(plain.Targets)
	if last := &plain.Targets[len(plain.Targets)-1]; last.Host == "" {
		last.Settings = byScheme[route.HTTPOnly]
		v.ignore("set config_path in that file, or have the registry speak plain HTTP", "%s has no config_path, so containerd asks %s by plain HTTP alone", config.path, v.host)
	}
	return &plain
}

// forAllBlobs returns a copy of a rule in which each host serves blobs. containerd looks at capabilities only to resolve a name.
func forAllBlobs(rule *route.Rule) *route.Rule {
	if rule == nil {
		return nil
	}
	wider := *rule
	wider.Targets = slices.Clone(rule.Targets)
	for i := range wider.Targets {
		wider.Targets[i].Serves |= route.PullBlob
	}
	return &wider
}

// configDirs returns the directories that containerd reads by its config.toml.
func (v *view) configDirs(config *containerdConfig) []string {
	v.Unknown, v.HasConfig, v.PullsLocally = config.unknown, true, config.pullsLocal
	if config.ignoresTable {
		v.ignore(`move that table to plugins."io.containerd.cri.v1.images".registry in version 3, or into the last import that has the plugin in version 2`,
			`%s passes over the table plugins."io.containerd.grpc.v1.cri".registry of %s`, v.rules.Name, config.path)
		v.Ignored[len(v.Ignored)-1].Unread = true
	}
	dirs, isList := config.dirs, len(config.configPath) > 1
	fix := "set config_path to that one directory in " + config.path + ", and restart containerd"
	why := "config_path is not set"
	switch {
	case len(config.configPath) == 0 && !v.rules.DefaultConfigPath:
	case v.rules.TransferService && !config.pullsLocal && (isList || len(config.configPath) == 0):
		why = "its transfer service takes a list in config_path, as the default is, for the name of one directory"
	default:
		if dirs == nil && len(v.opts.Containerd) == 0 {
			v.Missing = strings.Join(config.configPath, ":")
		}
		return dirs
	}
	for _, dir := range dirs {
		if name, ok := v.roots[dir].find(v.host); ok && !slices.Contains(v.opts.Containerd, dir) {
			v.ignore(fix, "%s does not read %s, since %s", v.rules.Name, filepath.Join(dir, name), why)
		}
	}
	return nil
}

// ruleIn returns the image's rule in one directory of config_path, or among the inline mirrors if path is empty.
func (v *view) ruleIn(path string, root hostsRoot) *route.Rule {
	name, found := root.find(v.host)
	for _, other := range hostDirs(slices.Sorted(maps.Keys(root))) {
		if other.host == regname.Host(v.host) && (!found || name == defaultDirName) {
			v.ignore(fmt.Sprintf("name it %s in place of %s", v.host, other.name),
				"%s has settings for %s, and containerd looks only for %s", root[other.name].rule.Source, other.name, v.host)
		}
	}
	if !found {
		return nil
	}
	dir := root[name]
	v.Withheld = dir.withheld
	if path != "" && name != defaultDirName {
		v.Place = filepath.Join(path, name)
	}
	switch {
	case dir.suspectTimeout && !v.rules.DialTimeout, dir.unheadedHost && v.rules.LenientTOML:
		v.Unknown = fmt.Sprintf("%s has a dial_timeout or a host that %s may read in another way than later releases", dir.rule.Source, v.rules.Name)
	case dir.undecodable:
		v.ignore("mend that file", "containerd ignores a file that it cannot decode: %v", dir.rule.Invalid)
		v.Ignored[len(v.Ignored)-1].Unread = true
		return dir.fallback
	case dir.utf16Mark, dir.utf8Mark && !v.rules.LenientTOML:
		v.ignore("save that file as UTF-8 without one", "%s ignores %s, which begins with a byte order mark", v.rules.Name, dir.rule.Source)
		return dir.fallback
	case dir.referrers && !v.rules.Referrers:
		v.ignore("take that capability out of the file", `containerd before 2.2 ignores %s, which names the capability "referrers"`, dir.rule.Source)
		return dir.fallback
	case dir.lacksHosts && v.rules.NeedsHostTable:
		v.ignore("add the line [host] at the end of that file", "containerd before 1.7.32 ignores %s, which has no host table", dir.rule.Source)
		return dir.fallback
	case dir.slashed != "":
		v.ignore("take the slash off the end of that endpoint", "%s has an endpoint at %s that ends in a slash, so containerd leaves /v2 out of its requests", dir.rule.Source, dir.slashed)
		return dir.fallback
	case dir.rule.Invalid != nil: // a file that it names may be on the node, and not here
		v.Unknown = dir.rule.Invalid.Error()
	}
	return dir.rule
}

// addInlineHosts adds the logins and TLS settings of config.toml, which are looked up by the host that is contacted.
func (v *view) addInlineHosts(config *containerdConfig) {
	for _, key := range slices.Sorted(maps.Keys(config.hosts)) {
		settings := config.hosts[key]
		if !v.rules.InlineTLS {
			settings = &route.Settings{Login: settings.Login, LoginSource: settings.LoginSource}
		}
		wanted := regname.Host(key)
		switch wanted {
		case regname.Hub:
			wanted = hubAPIHost
		case regname.Host(v.host):
			wanted = v.host
		}
		if key == wanted {
			v.AddHost(regname.Host(key), settings)
		} else if regname.Host(key) == regname.Host(v.host) {
			v.ignore(fmt.Sprintf("name it %s in place of %s", wanted, key), "%s has settings for %s, and containerd looks only for %s", config.path, key, wanted)
		}
	}
}

// asK3s adds registries.yaml, from which k3s and RKE2 write containerd's files.
func (v *view) asK3s() {
	v.Files, v.Withheld = slices.Clone(v.k3s.spec.Files), v.k3s.hasSharedIdentity
	for prefix, settings := range v.k3s.spec.Hosts {
		v.AddHost(prefix.Host, settings)
	}
	v.Place = cmp.Or(v.Place, v.opts.RegistriesYAML)
	if !usualSpelling(v.host) {
		v.Unknown = fmt.Sprintf("the image's registry is spelt %s, and only the keys of %s that have the usual spelling were read", v.host, v.opts.RegistriesYAML)
	}
	for _, key := range v.k3s.otherKeys {
		if v.isOtherSpelling(key) {
			v.ignore(fmt.Sprintf("name it %s in place of %s", v.host, key), "%s has the key %s, and k3s looks only for %s", v.opts.RegistriesYAML, key, v.host)
		}
	}
}

func (v *view) asCRIO() {
	v.ShortNames, v.Place = v.spec.ShortNames, v.opts.RegistriesConf
	rules := confRules{}
	for _, written := range slices.Sorted(maps.Keys(v.conf)) { // so "host:443" takes the place of "host"
		rule := v.conf[written]
		switch host, _, _ := strings.Cut(written, "/"); {
		case v.getsPort(rule), host+":443" == v.host:
			v.Unknown = fmt.Sprintf("%s has the prefix %s, and CRI-O would put the image's port on its mirrors", rule.Source, scrub.Name(written))
		case rule.prefix.Wildcard(), host == v.host, usualSpelling(host) && !v.isOtherSpelling(host):
			rules[rule.prefix] = rule
		case v.isOtherSpelling(host):
			v.ignore(fmt.Sprintf("name it %s in place of %s", v.host, host), "%s has a table for %s, and CRI-O looks only for %s", rule.Source, host, v.host)
		}
	}
	v.Files = []route.Layer{rules.layer(&v.Spec)}
	for name, dir := range v.certs {
		if name == v.host || (usualSpelling(name) && !v.isOtherSpelling(name)) {
			v.AddHost(regname.Host(name), dir.settings)
		}
	}
}

// getsPort reports whether a table without a port is the image's, though that has one, and names other hosts.
func (v *view) getsPort(rule confRule) bool {
	name, _, err := net.SplitHostPort(v.host)
	_, hasOwn := v.conf[v.host]
	covers := rule.written == name || (rule.prefix.Wildcard() && strings.HasSuffix(name, rule.written[1:]))
	return err == nil && !hasOwn && covers && hostsOf(rule.Rule) != nil
}

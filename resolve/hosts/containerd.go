package hosts

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/net/http/httpguts"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

const (
	hostsFileName  = "hosts.toml"
	defaultDirName = "_default"
)

// A hostsFile is a hosts.toml. The keys at its top describe the last host.
type hostsFile struct {
	hostTable
	Server string               `toml:"server"`
	Hosts  map[string]hostTable `toml:"host"`
}

// A hostTable describes one host in a hosts.toml. The values of type any may be
// a string or a list, which the TOML library can decode into no other type.
type hostTable struct {
	Capabilities []string       `toml:"capabilities"`
	CA           any            `toml:"ca"`
	Client       any            `toml:"client"`
	SkipVerify   *bool          `toml:"skip_verify"`
	Header       map[string]any `toml:"header"`
	OverridePath bool           `toml:"override_path"`
	DialTimeout  string         `toml:"dial_timeout"`
}

// A hostsRoot is one directory of config_path. It holds the directories in it, by their names.
type hostsRoot map[string]registryDir

// A registryDir is the directory of one registry, or _default.
type registryDir struct {
	rule     *route.Rule
	withheld bool // rule lacks the identity that _default gives to the image's own registry
	// undecodable is set for a hosts.toml that containerd passes over. It then has the rule fallback.
	undecodable error
	fallback    *route.Rule
	onlyMarked  bool // its one fault is the byte order mark of UTF-8
	lacksHosts  bool // its hosts.toml has no table "host"
}

// An undecodableError is a fault of a hosts.toml that containerd would notice as it decodes the file.
type undecodableError struct{ error }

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
	return nil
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
	result := registryDir{rule: rule}
	if _, ok := errs.AsType[undecodableError](err); ok {
		result.undecodable = rule.Invalid
	} else if !bytes.Equal(raw, textfile.Decode(raw)) {
		result.undecodable = in(path, errors.New("begins with a byte order mark"))
		result.onlyMarked = bytes.HasPrefix(raw, []byte("\ufeff"))
	}
	var file struct{ Host *struct{} } // an empty table would leave a map nil
	result.lacksHosts = len(rule.Targets) == 1 && len(raw) > 0 && textfile.TOML(textfile.Decode(raw), &file) == nil && file.Host == nil
	if result.undecodable != nil || result.lacksHosts {
		result.fallback = l.certificatesRule(dir)
	}
	return result
}

func (l *loader) certificatesRule(dir string) *route.Rule {
	settings, err := l.readCertDir(dir, containerdCerts)
	return &route.Rule{Source: dir, Targets: []route.Target{{Serves: route.Everything, Settings: settings}}, Invalid: err}
}

func parseHostsFile(raw []byte, dir string) ([]route.Target, error) {
	var file hostsFile
	data, err := textfile.Text(raw)
	if err := cmp.Or(err, textfile.TOML(data, &file)); err != nil {
		return nil, undecodableError{err}
	}
	var targets []route.Target
	for _, url := range hostOrder(data) {
		addr, err := parseAddress(url)
		if err != nil {
			return nil, fmt.Errorf("host.%s: %w", quoteKey(url), err)
		}
		target, err := file.Hosts[url].target(addr, dir)
		if err != nil {
			return nil, fmt.Errorf("host.%s.%w", quoteKey(url), err)
		}
		targets = append(targets, target)
	}
	server, err := parseAddress(file.Server)
	if strings.Contains(file.Server, anyHost) && targets != nil { // Spegel writes this. containerd takes it for a host, which never answers.
		return targets, nil
	}
	if err != nil && file.Server != "" {
		return nil, in("server", err)
	}
	last, err := file.target(server, dir)
	last.Replaces = last.Host != ""
	return append(targets, last), err
}

// hostOrder returns the keys of the [host."..."] tables in the order of the
// file, which a decoded map has lost. As in containerd, a host counts only if a
// table header names it.
func hostOrder(data []byte) []string {
	var urls []string
	seen := map[string]bool{}
	var parser unstable.Parser
	for parser.Reset(data); parser.NextExpression(); {
		expression := parser.Expression()
		if expression.Kind != unstable.Table {
			continue
		}
		var path []string
		for key := expression.Key(); key.Next(); {
			path = append(path, string(key.Node().Data))
		}
		if len(path) > 1 && path[0] == "host" && !seen[path[1]] {
			seen[path[1]] = true
			urls = append(urls, path[1])
		}
	}
	return urls
}

// target returns the table as the target at addr. The zero address is the
// image's own registry. Each error begins with the key that is wrong.
func (t hostTable) target(addr address, dir string) (route.Target, error) {
	serves, err := parseCapabilities(t.Capabilities)
	settings := &route.Settings{SkipVerify: t.SkipVerify != nil && *t.SkipVerify}
	err = cmp.Or(err, in("ca", t.addCAs(settings, dir)), in("client", t.addClients(settings, dir)), in("header", t.addHeader(settings)), t.addTimeout(settings))
	if addr.host == "" { // Without a server, containerd ignores the capabilities at the top.
		return route.Target{Serves: route.Everything, Settings: settings}, err
	}
	settings.Scheme = addr.containerdScheme(t.CA != nil || settings.ClientCertificates != nil || t.SkipVerify != nil)
	root := addr.root()
	if t.OverridePath {
		root = addr.path
	}
	return route.Target{Host: addr.host, Root: root, NameRegistry: true, Serves: serves, Settings: settings}, err
}

func parseCapabilities(words []string) (route.Purpose, error) {
	if len(words) == 0 {
		return route.Everything, nil
	}
	known := map[string]route.Purpose{"pull": route.PullDigest | route.PullBlob, "resolve": route.ResolveTag, "push": route.Direct, "referrers": 0}
	var serves route.Purpose
	for i, word := range words {
		purpose, ok := known[strings.ToLower(word)]
		if !ok {
			return 0, undecodableError{fmt.Errorf("capabilities[%d]: not pull, resolve, push or referrers", i)}
		}
		serves |= purpose
	}
	if serves&route.PullDigest == 0 { // A tag needs pull as well as resolve.
		serves &^= route.ResolveTag
	}
	return serves, nil
}

func (t hostTable) addCAs(settings *route.Settings, dir string) (err error) {
	files, ok := stringList(t.CA)
	if !ok || slices.Contains(files, "") {
		return errors.New("not a path or a list of paths")
	}
	for _, file := range files {
		err = cmp.Or(err, trustFile(settings, relativeTo(dir, file)))
	}
	return err
}

func (t hostTable) addTimeout(settings *route.Settings) (err error) {
	settings.DialTimeout, err = time.ParseDuration(cmp.Or(t.DialTimeout, "0"))
	if err != nil || settings.DialTimeout < 0 {
		return undecodableError{errors.New(`dial_timeout: not a duration such as "5s"`)}
	}
	return nil
}

// addClients reads the value of client: a file that holds both certificate and
// key, or a list of such files and of [certificate, key] pairs.
func (t hostTable) addClients(settings *route.Settings, dir string) (err error) {
	for _, item := range list(t.Client) {
		files, ok := stringList(item)
		_, single := item.(string)
		if !ok || (!single && len(files) != 2) || files[0] == "" {
			return errors.New("not a path, a list of paths or a list of [certificate, key] pairs")
		}
		err = cmp.Or(err, present(settings, relativeTo(dir, files[0]), relativeTo(dir, files[len(files)-1])))
		if single && errors.Is(err, errNotPair) {
			return fmt.Errorf(`%w; for a key in a file of its own, write [["certificate", "key"]]`, err)
		}
	}
	return err
}

// addHeader does not name a bad header, since a secret may have slipped into its name.
func (t hostTable) addHeader(settings *route.Settings) error {
	settings.Header = http.Header{}
	for _, name := range slices.Sorted(maps.Keys(t.Header)) {
		values, ok := stringList(t.Header[name])
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return errors.New("a key is not a valid header name")
		case !ok:
			return fmt.Errorf("%s: not a string or a list of strings", quoteKey(name))
		case !httpguts.ValidHeaderFieldValue(strings.Join(values, "")):
			return fmt.Errorf("%s: has a line break or another control character", quoteKey(name))
		}
		for _, value := range values {
			settings.Header.Add(name, value)
		}
	}
	return nil
}

// list returns the items of a decoded TOML array, or else the value alone if there is one.
func list(value any) []any {
	if items, ok := value.([]any); ok || value == nil {
		return items
	}
	return []any{value}
}

// stringList is list for a value that must be a string or an array of strings.
func stringList(value any) ([]string, bool) {
	var texts []string
	for _, item := range list(value) {
		text, ok := item.(string)
		if !ok {
			return nil, false
		}
		texts = append(texts, text)
	}
	return texts, true
}

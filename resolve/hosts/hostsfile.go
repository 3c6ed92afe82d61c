package hosts

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/net/http/httpguts"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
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

// An undecodableError is a fault of a hosts.toml that containerd would notice as it decodes the file.
type undecodableError struct{ error }

// fileTraits say what is unusual about a hosts.toml, as far as releases of containerd differ on it or pass it over.
type fileTraits struct {
	undecodable bool
	// It begins with the byte order mark of UTF-8, or with that of UTF-16.
	utf8Mark, utf16Mark bool
	lacksHosts          bool // it has no table "host"
	referrers           bool // it names that capability
	// It has a dial_timeout that may be what does not decode, or a host that no table header names.
	suspectTimeout, unheadedHost bool
}

// traitsOf returns the traits of a file, whose parsing has ended in parseErr.
func traitsOf(raw []byte, parseErr error) (traits fileTraits) {
	text := textfile.Decode(raw)
	_, traits.undecodable = errs.AsType[undecodableError](parseErr)
	traits.suspectTimeout = traits.undecodable && bytes.Contains(text, []byte("dial_timeout"))
	traits.utf8Mark = bytes.HasPrefix(raw, []byte("\ufeff"))
	traits.utf16Mark = !traits.utf8Mark && !bytes.Equal(raw, text)
	var file hostsFile
	var tables struct{ Host *struct{} } // an empty table leaves a map nil
	if len(raw) == 0 || cmp.Or(textfile.TOML(text, &file), textfile.TOML(text, &tables)) != nil {
		return traits
	}
	traits.lacksHosts, traits.unheadedHost = tables.Host == nil, len(file.Hosts) > len(hostOrder(text))
	for _, table := range append(slices.Collect(maps.Values(file.Hosts)), file.hostTable) {
		traits.referrers = traits.referrers || slices.ContainsFunc(table.Capabilities, func(word string) bool { return strings.EqualFold(word, "referrers") })
	}
	return traits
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

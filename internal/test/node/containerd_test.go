package node

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A nodeKind is one release of containerd, with one way of configuring it.
type nodeKind struct {
	version, name string
	// config is the top of config.toml, and dropIn a file that it imports. INLINE stands for the cases' own tables.
	config, dropIn string
	// cached is the registry for which cacheHost is a mirror: "docker.io", "*" for any, or "" for none.
	cached string
}

const (
	version2, version3 = `[plugins."io.containerd.grpc.v1.cri"`, `[plugins."io.containerd.cri.v1.images"`

	native2     = "version = 2\nIMPORTS\n" + version2 + ".containerd]\nsnapshotter = 'native'\n"
	native3     = "version = 3\nIMPORTS\n" + version3 + "]\nsnapshotter = 'native'\n"
	native4     = "version = 4\nIMPORTS\n" + version3 + "]\nsnapshotter = 'native'\n"
	runtimes    = version2 + ".containerd.runtimes.runc]\nruntime_type = 'io.containerd.runc.v2'\n"
	oneDir      = ".registry]\nconfig_path = '/etc/containerd/certs.d'\n"
	listOfDirs  = ".registry]\nconfig_path = '/etc/missing:/etc/docker/certs.d:/etc/containerd/certs.d'\n"
	hostsDirTop = "/etc/containerd/certs.d"
)

var nodeKinds = []nodeKind{
	{"2.4.2", "version 4", native4 + version3 + oneDir, "", "docker.io"},
	{"2.4.2", "the default directories", native3, "", ""},
	{"2.4.2", "a list as on EKS", native2 + "discard_unpacked_layers = true\n" + runtimes + version2 + listOfDirs, "", "*"},
	{"2.2.10", "one directory", native3 + version3 + oneDir, "", "*"},
	{"2.2.10", "a list with the transfer service", native3 + version3 + listOfDirs, "", ""},
	{"2.2.10", "inline mirrors", native2 + "INLINE", "", "*"},
	{"2.2.10", "the default directories without the transfer service", native3 + "discard_unpacked_layers = true\n", "", "docker.io"},
	{"2.2.10", "an import", native3 + "use_local_image_pull = true\n", "version = 3\n" + version3 + oneDir, ""},
	{"2.2.10", "a table of the wrong version", native3 + version2 + oneDir, "", ""},
	{"2.1.9", "one directory", native2 + runtimes + version2 + oneDir, "", "docker.io"},
	{"2.1.9", "no directory", native3 + "use_local_image_pull = true\n", "", ""},
	{"2.1.9", "a list", native3 + version3 + listOfDirs, "", ""},
	{"2.0.13", "a list", native3 + version3 + listOfDirs, "", "*"},
	{"2.0.13", "inline mirrors", native2 + "INLINE", "", "docker.io"},
	{"1.7.32", "one directory", native2 + version2 + oneDir, "", "*"},
	{"1.7.32", "inline mirrors", native2 + "INLINE", "", "docker.io"},
	{"1.7.28", "a list", native2 + version2 + listOfDirs, "", "docker.io"},
	{"1.6.20", "a list", native2 + version2 + listOfDirs, "", ""},
	{"1.6.20", "inline mirrors", native2 + "INLINE", "", "*"},
	{"1.6.20", "an import that replaces the table", native2 + version2 + oneDir, "version = 2\n" + version2 + ".containerd]\nsnapshotter = 'native'\n", ""},
}

func (k nodeKind) program() string {
	if k.version == "1.6.20" {
		return tools + "/containerd/usr/bin/containerd"
	}
	return tools + "/containerd-" + k.version + "/containerd"
}

func (k nodeKind) isVersion1() bool { return strings.HasPrefix(k.version, "1.") }

// writeFiles writes containerd's files for the cases, and returns the path of config.toml.
func (k nodeKind) writeFiles(t *testing.T, state string, all []*testCase) string {
	var inline strings.Builder
	isInline := strings.Contains(k.config, "INLINE")
	for _, c := range all {
		if c.fixed == nil && (k.cached == "*" || k.cached == c.origin.host) {
			c.addCache()
		}
		switch {
		case sharedHosts[c.origin.host] != "":
		case isInline:
			inline.WriteString(c.inlineTables(t, k.isVersion1()))
		default:
			c.writeHostsDir(t)
		}
	}
	must(t, os.MkdirAll(hostsDirTop, 0o700))
	switch {
	case k.cached == "":
	case isInline:
		fmt.Fprintf(&inline, "%s.registry.mirrors.%q]\nendpoint = ['https://%s']\n", version2, k.cached, cacheHost)
	default:
		write(t, filepath.Join(hostsDirTop, strings.Replace(k.cached, "*", "_default", 1), "hosts.toml"), "[host.'https://"+cacheHost+"']\ncapabilities = ['pull', 'resolve']\n")
	}
	write(t, "/etc/containerd/conf.d/more.toml", cmp.Or(k.dropIn, strings.SplitAfter(k.config, "\n")[0]))
	top := fmt.Sprintf("imports = ['/etc/containerd/conf.d/*.toml']\nroot = '%[1]s/root'\nstate = '%[1]s/state'\n", state)
	config := strings.NewReplacer("IMPORTS", top, "INLINE", inline.String()).Replace(k.config)
	if !k.isVersion1() {
		config += "\n[[plugins.'io.containerd.transfer.v1.local'.unpack_config]]\nplatform = 'linux'\nsnapshotter = 'native'\n"
	}
	return write(t, "/etc/containerd/config.toml", config)
}

// The files that a site may need are the same for all.
func privateCA(t *testing.T) string {
	return write(t, "/etc/containerd/private.crt", pemOf(theInternet().private))
}

func clientPair(t *testing.T) (certificate, key string) {
	return privateCA(t), write(t, "/etc/containerd/private.key", keyPEM(theInternet().private))
}

// trust returns the keys of a hosts.toml for a site. Some that it would need are left out.
func (c *testCase) trust(t *testing.T, s *site) (keys string) {
	switch {
	case !slices.Contains([]string{"private CA", "client certificate", "another name"}, s.tls):
	case c.pick("trust", 20, "none") != "":
	case s.tls == "client certificate":
		certificate, key := clientPair(t)
		keys = fmt.Sprintf("client = [[%q, %q]]\n", certificate, key)
	case s.tls == "another name", c.pick("trust", 30, "skip_verify") != "":
		keys = "skip_verify = true\n"
	case c.pick("trust", 20, "a relative path") != "":
		keys = fmt.Sprintf("ca = ['../../%s']\n", filepath.Base(privateCA(t)))
	default:
		keys = fmt.Sprintf("ca = %q\n", privateCA(t))
	}
	if s.habit == "needs a header" {
		keys += "header = {x-team = 'a'}\n"
	} else if s.auth == "basic" && c.pick("hosts.toml", 15, "a login as a header") != "" {
		keys += fmt.Sprintf("header = {authorization = 'Basic %s'}\n", goodAuth)
	}
	return keys
}

// endpoint returns a mirror's URL as people write it. It may give the mirror a path, and then reports whether that needs override_path.
func (c *testCase) endpoint(s *site) (url string, overrides bool) {
	switch c.pick("endpoint", 35, "no scheme", "slash", "/v2", "path before /v2", "path after /v2", "path after /v2", "other scheme", "port") {
	case "no scheme":
		return s.host, false
	case "slash":
		return s.url() + "/", false
	case "/v2":
		return s.url() + "/v2", false
	case "path before /v2":
		s.root = "/proxy/v2"
		return s.url() + "/proxy", false
	case "path after /v2":
		s.root = "/v2/proxy"
		return s.url() + s.root, true
	case "other scheme":
		return map[bool]string{true: "https://", false: "http://"}[s.tls == "plain"] + s.host, false
	case "port":
		return s.url() + map[bool]string{false: ":443"}[strings.Contains(s.host, ":")], false
	}
	return s.url(), false
}

func (c *testCase) writeHostsDir(t *testing.T) {
	var text string
	if c.origin.tls == "private CA" && c.pick("trust", 35, "ca.crt") != "" {
		write(t, filepath.Join(hostsDirTop, c.registry(), "ca.crt"), pemOf(theInternet().private))
	} else {
		text = c.trust(t, c.origin)
	}
	if c.origin.tls == "plain" && c.pick("hosts.toml", 20, "no scheme") == "" {
		text += fmt.Sprintf("server = %q\n", c.origin.url())
	} else if c.mirrors != nil {
		text += map[string]string{
			"Spegel's": "server = 'https://*'\n", "the registry": fmt.Sprintf("server = %q\n", c.origin.url()), "a mirror": fmt.Sprintf("server = %q\n", c.mirrors[0].url()),
		}[c.pick("server", 35, "Spegel's", "the registry", "the registry", "a mirror")]
	}
	for _, mirror := range c.mirrors {
		url, overrides := c.endpoint(mirror)
		capabilities := map[string]string{"": "'pull', 'resolve'", "pull": "'pull'", "resolve": "'resolve'", "push": "'push'", "referrers": "'pull', 'resolve', 'referrers'"}[c.pick("capabilities", 25, "pull", "pull", "resolve", "push", "referrers", "referrers", "none")]
		text += fmt.Sprintf("[host.%q]\ncapabilities = [%s]\n%s", url, capabilities, c.trust(t, mirror))
		if overrides && c.pick("override_path", 20, "left out") == "" {
			text += "override_path = true\n"
		}
	}
	if text == "" {
		return
	}
	name := c.registry()
	switch c.pick("hosts.toml", 25, "other spelling", "other spelling", "underscores", "broken", "unknown capability", "byte order mark", "CRLF", "unknown key", "dial_timeout", "twice", "dotted keys") {
	case "other spelling":
		name = c.otherSpelling()
	case "underscores":
		if host, port, ok := strings.Cut(name, ":"); ok {
			name = host + "_" + port + "_"
		}
	case "broken":
		text += "[host"
	case "unknown capability":
		text += "[host.'https://other.test']\ncapabilities = ['fetch']\n"
	case "byte order mark":
		text = "\ufeff" + text
	case "unknown key":
		text += "insecure = true\n"
	case "dial_timeout":
		text += "dial_timeout = 'soon'\n"
	case "dotted keys":
		text = regexp.MustCompile(`\[(host\..*)\]\ncapabilities`).ReplaceAllString(text, "$1.capabilities")
	case "twice":
		text += text
	case "CRLF":
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	write(t, filepath.Join(hostsDirTop, name, "hosts.toml"), text)
}

func (c *testCase) inlineTables(t *testing.T, hasTLS bool) (text string) {
	var endpoints []string
	for _, s := range append(c.mirrors, c.origin) {
		if s != c.origin {
			url, _ := c.endpoint(s)
			endpoints = append(endpoints, fmt.Sprintf("%q", url))
		} else if s.tls == "plain" {
			endpoints = append(endpoints, fmt.Sprintf("%q", s.url()))
		}
		if password := c.pick("login in config.toml", 45, goodPassword, goodPassword, "old"); password != "" {
			c.traits[len(c.traits)-1] = fmt.Sprintf("config.toml has a login for %s that works: %t", s.host, password == goodPassword)
			text += fmt.Sprintf("%s.registry.configs.%q.auth]\nusername = 'alice'\npassword = %q\n", version2, s.host, password)
		}
		if s.tls == "private CA" && (hasTLS || c.pick("trust", 50, "a table that containerd 2 lacks") != "") {
			text += fmt.Sprintf("%s.registry.configs.%q.tls]\nca_file = %q\n", version2, s.host, privateCA(t))
		} else if s.tls == "client certificate" {
			certificate, key := clientPair(t)
			text += fmt.Sprintf("%s.registry.configs.%q.tls]\ncert_file = %q\nkey_file = %q\n", version2, s.host, certificate, key)
		}
	}
	if endpoints == nil && c.pick("mirrors key", 30, "no endpoint") == "" {
		return text
	}
	name := c.registry()
	if c.pick("mirrors key", 15, "other spelling") != "" {
		name = c.otherSpelling()
	}
	return text + fmt.Sprintf("%s.registry.mirrors.%q]\nendpoint = [%s]\n", version2, name, strings.Join(endpoints, ", "))
}

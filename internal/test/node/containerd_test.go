package node

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A nodeKind is one release of containerd, with one way of configuring it.
type nodeKind struct {
	name, program, version string
	// config is the top of config.toml, and dropIn a file that it imports. INLINE stands for the cases' own tables.
	config, dropIn string
}

const (
	containerd1, containerd2 = "containerd/usr/bin/containerd", "containerd-2.2.10/containerd"
	version2, version3       = `[plugins."io.containerd.grpc.v1.cri"`, `[plugins."io.containerd.cri.v1.images"`

	native2     = "version = 2\nIMPORTS\n" + version2 + ".containerd]\nsnapshotter = 'native'\n"
	native3     = "version = 3\nIMPORTS\n" + version3 + "]\nsnapshotter = 'native'\n"
	runtimes    = version2 + ".containerd.runtimes.runc]\nruntime_type = 'io.containerd.runc.v2'\n"
	oneDir      = ".registry]\nconfig_path = '/etc/containerd/certs.d'\n"
	listOfDirs  = ".registry]\nconfig_path = '/etc/missing:/etc/docker/certs.d:/etc/containerd/certs.d'\n"
	hostsDirTop = "/etc/containerd/certs.d"
)

var nodeKinds = []nodeKind{
	{"2.2, one directory", containerd2, "2.2.10", native3 + version3 + oneDir, ""},
	{"2.2, a list as on EKS", containerd2, "2.2.10", native2 + "discard_unpacked_layers = true\n" + runtimes + version2 + listOfDirs, ""},
	{"2.2, a list with the transfer service", containerd2, "2.2.10", native3 + version3 + listOfDirs, ""},
	{"2.2, inline mirrors", containerd2, "2.2.10", native2 + "INLINE", ""},
	{"2.2, the default directories", containerd2, "2.2.10", native3, ""},
	{"2.2, the default directories without the transfer service", containerd2, "2.2.10", native3 + "discard_unpacked_layers = true\n", ""},
	{"2.2, an import", containerd2, "2.2.10", native3 + "use_local_image_pull = true\n", "version = 3\n" + version3 + oneDir},
	{"2.2, a table of the wrong version", containerd2, "2.2.10", native3 + version2 + oneDir, ""},
	{"1.6, a list", containerd1, "1.6.20", native2 + version2 + listOfDirs, ""},
	{"1.6, inline mirrors", containerd1, "1.6.20", native2 + "INLINE", ""},
	{"1.6, an import that replaces the table", containerd1, "1.6.20", native2 + version2 + oneDir, "version = 2\n" + version2 + ".containerd]\nsnapshotter = 'native'\n"},
}

// writeFiles writes containerd's files for the cases, and returns the path of config.toml.
func (k nodeKind) writeFiles(t *testing.T, state string, all []*testCase) string {
	var inline strings.Builder
	for _, c := range all {
		switch {
		case c.origin.host == "docker.io" || strings.HasPrefix(c.origin.host, "localhost"):
		case strings.Contains(k.config, "INLINE"):
			inline.WriteString(c.inlineTables(t, k.program == containerd1))
		default:
			c.writeHostsDir(t)
		}
	}
	must(t, os.MkdirAll(hostsDirTop, 0o700))
	write(t, "/etc/containerd/conf.d/more.toml", k.dropIn)
	if k.dropIn == "" {
		write(t, "/etc/containerd/conf.d/more.toml", strings.SplitAfter(k.config, "\n")[0])
	}
	top := fmt.Sprintf("imports = ['/etc/containerd/conf.d/*.toml']\nroot = '%[1]s/root'\nstate = '%[1]s/state'\n[grpc]\naddress = '%[1]s/c.sock'\n", state)
	config := strings.NewReplacer("IMPORTS", top, "INLINE", inline.String()).Replace(k.config)
	if k.program == containerd2 {
		config += "\n[[plugins.'io.containerd.transfer.v1.local'.unpack_config]]\nplatform = 'linux'\nsnapshotter = 'native'\n"
	}
	return write(t, "/etc/containerd/config.toml", config)
}

// trust returns the keys of a hosts.toml for a site. Some that it would need are left out.
func (c *testCase) trust(t *testing.T, s *site) (keys string) {
	switch {
	case s.tls != "private CA":
	case c.pick("trust", 25, "none") != "":
	case c.pick("trust", 30, "skip_verify") != "":
		keys = "skip_verify = true\n"
	default:
		keys = fmt.Sprintf("ca = %q\n", write(t, "/etc/containerd/private.crt", pemOf(theInternet().private)))
	}
	if s.habit == "needs a header" {
		keys += "header = {x-team = 'a'}\n"
	}
	return keys
}

func (c *testCase) writeHostsDir(t *testing.T) {
	text := c.trust(t, c.origin)
	if c.origin.tls == "plain" && c.pick("hosts.toml", 20, "no scheme") == "" {
		text += fmt.Sprintf("server = %q\n", c.origin.url())
	} else if c.mirrors != nil && c.pick("hosts.toml", 10, "Spegel's server") != "" {
		text += "server = 'https://*'\n"
	}
	for _, mirror := range c.mirrors {
		capabilities := map[string]string{"": "'pull', 'resolve'", "pull": "'pull'", "resolve": "'resolve'"}[c.pick("capabilities", 15, "pull", "pull", "resolve")]
		text += fmt.Sprintf("[host.%q]\ncapabilities = [%s]\n%s", mirror.url(), capabilities, c.trust(t, mirror))
	}
	if text == "" {
		return
	}
	name := c.registry()
	switch c.pick("hosts.toml", 25, "other spelling", "other spelling", "underscores", "broken", "unknown capability", "byte order mark", "CRLF") {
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
	case "CRLF":
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	write(t, filepath.Join(hostsDirTop, name, "hosts.toml"), text)
}

func (c *testCase) inlineTables(t *testing.T, hasTLS bool) (text string) {
	var endpoints []string
	for _, s := range append(c.mirrors, c.origin) {
		if s != c.origin || s.tls == "plain" {
			endpoints = append(endpoints, fmt.Sprintf("%q", s.url()))
		}
		if password := c.pick("login in config.toml", 45, goodPassword, goodPassword, "old"); password != "" {
			c.traits[len(c.traits)-1] = fmt.Sprintf("config.toml has a login for %s that works: %t", s.host, password == goodPassword)
			text += fmt.Sprintf("%s.registry.configs.%q.auth]\nusername = 'alice'\npassword = %q\n", version2, s.host, password)
		}
		if s.tls == "private CA" && (hasTLS || c.pick("trust", 50, "a table that containerd 2 lacks") != "") {
			text += fmt.Sprintf("%s.registry.configs.%q.tls]\nca_file = %q\n", version2, s.host, write(t, "/etc/containerd/private.crt", pemOf(theInternet().private)))
		}
	}
	name := c.registry()
	if c.pick("mirrors key", 15, "other spelling") != "" {
		name = c.otherSpelling()
	}
	return text + fmt.Sprintf("%s.registry.mirrors.%q]\nendpoint = [%s]\n", version2, name, strings.Join(endpoints, ", "))
}

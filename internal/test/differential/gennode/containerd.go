package gennode

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Containerd is a node that has hosts.toml directories.
type Containerd struct {
	Node
	// Roots are the directories of config_path, each as a list of the directories in it.
	Roots [][]*HostDir
}

const (
	// DefaultDir is the name of the directory for registries that have none of their own.
	DefaultDir = "_default"
	// Loopback is a registry on the node itself.
	Loopback = "localhost:5000"
	// PairWithEmptyKey is a value of client whose key is meant to be in the certificate's file.
	PairWithEmptyKey = `[["../../pki/b.pem", ""]]`
	// PairInOneFile is the usual way to say the same.
	PairInOneFile = `"../../pki/b.pem"`
)

// A HostDir is the directory of one registry.
type HostDir struct {
	// Host is a host[:port] or DefaultDir. With Underscores, its port is written "_5000_".
	Host        string
	Underscores bool
	Loose       CertDir
	// File is nil if there is no hosts.toml.
	File *HostsFile
}

// A HostsFile is a hosts.toml.
type HostsFile struct {
	Encoding Encoding
	// Top has the keys at the top of the file. Its URL is the server.
	Top   HostTable
	Hosts []HostTable
	// HeadersLast puts all header tables at the end, in reverse order.
	HeadersLast bool
	// Mistake is a line that makes the file invalid, or "".
	Mistake string
}

// A HostTable describes one host.
type HostTable struct {
	// Scheme is "https://", "http://" or "".
	Scheme, Host, Path string
	Capabilities       []string
	OverridePath       bool
	// These hold values in TOML's syntax, and Header holds whole lines.
	CA, Client, SkipVerify, DialTimeout string
	Header                              []string
}

var containerdRegistries = []string{Hub, "r.example", "r.example:5000", "q.example", "[fd00::1]:5000", Loopback}

// GenerateContainerd draws a node.
func GenerateContainerd(r *rand.Rand) *Containerd {
	registry := oneOf(r, append([]string{Hub, "r.example", "r.example:5000", Loopback}, containerdRegistries...)...)
	c := &Containerd{Node: Node{Image: generateImage(r, registry)}}
	faults := []Answer{Forbidden, Throttles, Fails, Unavailable, HangsUp, Silent}
	if c.Image.Digest == "" { // containerd resolves a digest by HEAD alone, and reads no header for it.
		faults = append(faults, MalformedDigest, FailsAfterHead)
	} else if chance(r, 20) {
		c.Image.Tag = "v1"
	}
	c.Servers = generateServers(r, containerdRegistries, faults...)
	for range oneOf(r, 1, 1, 2) {
		var root []*HostDir
		add := func(percent int, host string, underscores bool) {
			dir := HostDir{Host: host, Underscores: underscores && strings.Contains(host, ":")}
			// Names that differ only in case are one directory on some file systems.
			taken := slices.ContainsFunc(root, func(d *HostDir) bool { return strings.EqualFold(d.name(), dir.name()) })
			if chance(r, percent) && !taken {
				root = append(root, c.fill(r, dir, registry))
			}
		}
		add(65, respell(r, 8, registry), chance(r, 50))
		add(15, registry, chance(r, 50))
		add(45, DefaultDir, false)
		add(30, oneOf(r, containerdRegistries...), false)
		add(15, oneOf(r, mirrorHosts...), false)
		c.Roots = append(c.Roots, root)
	}
	return c
}

// fill draws the content of a directory, to suit an image of the registry.
func (c *Containerd) fill(r *rand.Rand, dir HostDir, registry string) *HostDir {
	own := c.Servers[registry]
	dir.Loose = CertDir{CA: fitting(r, own.Listens == PrivateTLS), Client: fitting(r, own.NeedsCertificate)}
	if chance(r, 12) {
		return &dir
	}
	dir.File = &HostsFile{
		Encoding:    sometimes(r, 8, CRLF, CRLF, UTF8WithBOM, UTF16WithBOM),
		HeadersLast: chance(r, 20),
		Mistake:     sometimes(r, 1, "= 1", "[host.'x.example']\nskip_verify = 'yes'", "[host.'x.example']\ncapabilities = ['all']", "[host.'x.example']\nca = 'missing.crt'"),
	}
	if dir.File.Top = c.table(r, oneOf(r, registry, registry, registry, oneOf(r, mirrorHosts...))); chance(r, 55) {
		dir.File.Top.Scheme, dir.File.Top.Host, dir.File.Top.Path = "", "", ""
	}
	for range oneOf(r, 0, 1, 1, 2, 2, 3, 4) {
		host := oneOf(r, mirrorHosts...)
		if chance(r, 10) {
			host = oneOf(r, registry, Hub)
		}
		table := c.table(r, host)
		if !slices.ContainsFunc(dir.File.Hosts, func(t HostTable) bool { return strings.EqualFold(t.URL(), table.URL()) }) {
			dir.File.Hosts = append(dir.File.Hosts, table)
		}
	}
	return &dir
}

func (c *Containerd) table(r *rand.Rand, host string) HostTable {
	s := c.Servers[host]
	t := HostTable{
		Scheme:       oneOf(r, "https://", "https://", "https://", ""),
		Host:         respell(r, 5, host),
		Path:         sometimes(r, 40, "/", "/v2", "/v2/", "/cache", "/cache/", "/v2/project", "/a/v2", "/a//b/../c", "/myv2", "/a%2Fb", "/a%20b"),
		OverridePath: chance(r, 20),
		SkipVerify:   sometimes(r, 8, "false"),
		DialTimeout:  sometimes(r, 8, `"3s"`, `"0s"`),
		CA:           sometimes(r, 8, `"../../pki/unrelated.crt"`, "[]"),
		Capabilities: sometimes(r, 55,
			[]string{"pull", "resolve"}, []string{"pull", "resolve"}, []string{"Resolve", "PULL", "push"},
			[]string{"pull"}, []string{"pull", "referrers"}, []string{"resolve"}, []string{"push"}, []string{}),
	}
	if t.Host == Hub && chance(r, 80) {
		t.Host = HubAPI
	}
	if fitting(r, s.Listens == PlainHTTP) || (s.Listens == TLSAndPlain && chance(r, 50)) {
		if t.Scheme = "http://"; !strings.Contains(t.Host, ":") && host != Hub {
			t.Host += sometimes(r, 15, ":80")
		}
		if host == Usual(c.Image.Host) { // Plain HTTP on port 443 has no usual spelling to compare with.
			t.Host = strings.TrimSuffix(t.Host, ":443")
		}
	}
	if fitting(r, s.Listens == PrivateTLS) {
		t.CA = oneOf(r, `"../../pki/private.crt"`, `["../../pki/unrelated.crt", "../../pki/private.crt"]`, `"../../pki/bundle.crt"`)
	}
	if fitting(r, s.Listens == UntrustedTLS) {
		t.SkipVerify = "true"
	}
	if fitting(r, s.NeedsCertificate) {
		const pair = `["../../pki/a.crt", "../../pki/a.key"]`
		t.Client = oneOf(r, PairInOneFile, "["+PairInOneFile+"]", "["+pair+"]", "["+pair+", "+PairInOneFile+"]", "["+PairInOneFile+", "+pair+"]", PairWithEmptyKey)
	}
	if chance(r, 30) {
		n := r.IntN(100)
		lines := []string{fmt.Sprintf(`x-one = "%d"`, n), fmt.Sprintf(`X-Many = ["%d", "b"]`, n), fmt.Sprintf(`authorization = "Key %d"`, n)}
		t.Header = oneOf(r, lines[:1], lines[1:2], lines[:2], lines)
	}
	return t
}

// URL returns the table's key, or the value of server.
func (t HostTable) URL() string { return t.Scheme + t.Host + t.Path }

func (d *HostDir) name() string {
	if i := strings.LastIndexByte(d.Host, ':'); d.Underscores && i > 0 {
		return d.Host[:i] + "_" + d.Host[i+1:] + "_"
	}
	return d.Host
}

// RootName returns the relative path of a directory of config_path.
func RootName(i int) string { return fmt.Sprint("root", i+1) }

// Files returns the node's files.
func (c *Containerd) Files() Files {
	files := Files{
		"pki/private.crt": privateCA.certPEM(), "pki/unrelated.crt": unrelatedCA.certPEM(), "pki/bundle.crt": unrelatedCA.certPEM() + privateCA.certPEM(),
		"pki/a.crt": clientA.certPEM(), "pki/a.key": clientA.keyPEM(), "pki/b.pem": clientB.certPEM() + clientB.keyPEM(),
	}
	for i, root := range c.Roots {
		files[RootName(i)+"/"] = ""
		for _, dir := range root {
			path := RootName(i) + "/" + dir.name()
			if dir.Loose.addTo(files, path); dir.File != nil {
				files[path+"/hosts.toml"] = dir.File.String()
			}
		}
	}
	return files
}

func (f *HostsFile) String() string {
	var w tomlWriter
	w.line("unknown_key = 1") // It also keeps the file from being empty, which would turn on the loose certificates.
	w.text("server", f.Top.URL())
	f.Top.writeKeys(&w)
	w.line(f.Mistake)
	f.Top.writeHeader(&w, "header")
	for _, t := range f.Hosts {
		w.line(fmt.Sprintf("[host.%q]", t.URL()))
		if t.writeKeys(&w); !f.HeadersLast {
			t.writeHeader(&w, fmt.Sprintf("host.%q.header", t.URL()))
		}
	}
	if f.HeadersLast {
		for _, t := range slices.Backward(f.Hosts) {
			t.writeHeader(&w, fmt.Sprintf("host.%q.header", t.URL()))
		}
	}
	return f.Encoding.encode(w.String())
}

func (t HostTable) writeKeys(w *tomlWriter) {
	w.list("capabilities", t.Capabilities)
	w.flag("override_path", t.OverridePath)
	w.raw("ca", t.CA)
	w.raw("client", t.Client)
	w.raw("skip_verify", t.SkipVerify)
	w.raw("dial_timeout", t.DialTimeout)
}

func (t HostTable) writeHeader(w *tomlWriter, name string) {
	if t.Header != nil {
		w.line("[" + name + "]\n" + strings.Join(t.Header, "\n"))
	}
}

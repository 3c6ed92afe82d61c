package gennode

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
)

// The places of a [RegistriesConf]'s files, relative to a home directory.
const (
	ConfPath    = ".config/containers/registries.conf"
	CertDirPath = ".config/containers/certs.d"
)

// RegistriesConf is a node that has a registries.conf.
type RegistriesConf struct {
	Node
	// Confs has the main file, and then the drop-ins in no particular order.
	Confs    []*ConfFile
	CertDirs map[string]CertDir
}

// A ConfFile is a registries.conf or a drop-in.
type ConfFile struct {
	Path     string
	Encoding Encoding
	// Version1 writes the tables as the lists of the format's first version, which have only insecure and blocked.
	Version1 bool
	Tables   []*RegistryTable
	// Search is left out if it is nil. Aliases holds whole lines.
	Search, Aliases []string
	// Mistake holds lines that make the file invalid, or "".
	Mistake string
}

// A RegistryTable is a [[registry]] table.
type RegistryTable struct {
	Prefix, Location              string
	Insecure, Blocked, DigestOnly bool
	Mirrors                       []MirrorTable
}

// A MirrorTable is a [[registry.mirror]] table.
type MirrorTable struct {
	Location, PullFrom string
	Insecure           bool
}

// UnusableMirror is a mistake that Podman notices only when it pulls an image of that table.
const UnusableMirror = "[[registry]]\nlocation = 'x.example'\n[[registry.mirror]]\nlocation = 'm1.example/Upper'"

var (
	// None is on loopback, for which a Go program would go round its proxy.
	confRegistries = []string{Hub, "r.example", "r.example:5000", "a.corp.example", "eu.corp.example", "x.eu.corp.example", "x.eu.corp.example:5000"}

	confMistakes = []string{
		"= 1",
		UnusableMirror,
		"[[registry]]\nprefix = 'x.example'",
		"[[registry]]\nlocation = 'https://x.example'",
		"[[registry]]\nlocation = 'x.example'\nblocked = 'true'",
		"[[registry]]\nprefix = '*.x.example/path'",
		"[[registry]]\nlocation = 'x.example'\npull-from-mirror = 'all'",
		"[[registry]]\nlocation = 'x.example'\n[[registry]]\nlocation = 'x.example'\ninsecure = true",
		"[[registry]]\nlocation = 'x.example'\n[[registry.mirror]]\ninsecure = true",
		"[[registry]]\nlocation = 'x.example'\n[[registry.mirror]]\nlocation = 'm1.example'\npull-from-mirror = 'some'",
		"[[registry]]\nlocation = 'x.example'\nmirror-by-digest-only = true\n[[registry.mirror]]\nlocation = 'm1.example'\npull-from-mirror = 'all'",
	}
)

// A confGenerator draws the files of one node.
type confGenerator struct {
	*RegistriesConf
	r *rand.Rand
	// decided has the first table of each location, since all tables of one location must agree.
	decided map[string]*RegistryTable
}

// GenerateRegistriesConf draws a node.
func GenerateRegistriesConf(r *rand.Rand) *RegistriesConf {
	registry := oneOf(r, append([]string{Hub, Hub, "r.example", "r.example"}, confRegistries...)...)
	c := &RegistriesConf{Node: Node{Image: generateImage(r, registry)}, CertDirs: map[string]CertDir{}}
	if registry == Hub && c.Image.Digest == "" && chance(r, 60) {
		c.Image.Host = ""
	}
	c.Servers = generateServers(r, confRegistries, Forbidden, Fails, Unavailable, HangsUp) // skopeo would wait long for the others.
	// Every host has a directory, so that skopeo never looks in the machine's own.
	for _, host := range slices.Concat(confRegistries, mirrorHosts) {
		c.CertDirs[host] = CertDir{CA: fitting(r, c.Servers[host].Listens == PrivateTLS), Client: fitting(r, c.Servers[host].NeedsCertificate)}
	}
	g := confGenerator{c, r, map[string]*RegistryTable{}}
	c.Confs = []*ConfFile{g.file(ConfPath)}
	for _, name := range []string{"10-a.conf", "9-b.conf", "Z.conf", "a.conf", "z.conf.bak", "z.conf/nested.conf"} {
		if chance(r, 18) {
			c.Confs = append(c.Confs, g.file(ConfPath+".d/"+name))
		}
	}
	return c
}

func (g confGenerator) file(path string) *ConfFile {
	r := g.r
	f := &ConfFile{Path: path, Encoding: sometimes(r, 6, CRLF, UTF8WithBOM, UTF16WithBOM), Version1: chance(r, 5)}
	f.Search = sometimes(r, 40, []string{Hub}, []string{Hub}, []string{Hub, "r.example"}, []string{"r.example:5000"}, []string{})
	if f.Version1 {
		if len(f.Search) == 0 {
			f.Search = nil
		}
		if t := g.locatedAt(g.prefix()); !strings.HasPrefix(t.Location, "*") && (t.Insecure || t.Blocked) {
			f.Tables = append(f.Tables, t)
		}
		return f
	}
	for range oneOf(r, 1, 1, 2, 3) {
		f.Tables = append(f.Tables, g.table())
	}
	if short := g.Image.Repository; chance(r, 35) {
		f.Aliases = []string{`"` + oneOf(r, short, short, short, "other") + `" = "` + oneOf(r, g.Image.Name(), Hub+"/"+short, "r.example/"+short, Hub+"/other/app", "") + `"`}
	}
	f.Mistake = sometimes(r, 2, confMistakes...)
	return f
}

// prefix draws one that matches the image, that nearly does, or that matches a mirror.
func (g confGenerator) prefix() string {
	r, name := g.r, g.Image.Name()
	host, repository, _ := strings.Cut(name, "/")
	first, _, _ := strings.Cut(repository, "/")
	portless, _, _ := strings.Cut(host, ":")
	_, domain, _ := strings.Cut(portless, ".")
	written := respell(r, 5, host)
	return oneOf(r,
		written, written, written, written, written+"/"+first, written+"/"+first, name, portless, "*."+domain, "*."+domain,
		oneOf(r, "*.example", "*.corp.example", "*."+portless),
		oneOf(r, name[:len(name)-1], host+"/team", name+":v1", oneOf(r, confRegistries...)),
		oneOf(r, mirrorHosts...)+sometimes(r, 30, "/cache"),
	)
}

// location draws a place for a mirror or a moved registry.
func (g confGenerator) location() string {
	host := oneOf(g.r, mirrorHosts...)
	if own, _, _ := strings.Cut(g.Image.Name(), "/"); chance(g.r, 12) {
		host = oneOf(g.r, own, Hub)
	}
	spelt := respell(g.r, 3, host)
	if listens := g.Servers[host].Listens; listens == PlainHTTP || listens == TLSAndPlain {
		spelt = strings.TrimSuffix(spelt, ":443") // Plain HTTP on port 443 has no usual spelling to compare with.
	}
	return spelt + sometimes(g.r, 50, "/cache", "/cache", "/a/b", "/v2")
}

// insecure draws that setting for a location.
func (g confGenerator) insecure(location string) bool {
	host, _, _ := strings.Cut(location, "/")
	listens := g.Servers[Usual(host)].Listens
	return fitting(g.r, listens == UntrustedTLS || listens == PlainHTTP)
}

// locatedAt returns a table that has a location, and the settings that go with it.
func (g confGenerator) locatedAt(location string) *RegistryTable {
	host, path, _ := strings.Cut(location, "/")
	key := Usual(host) + "/" + path
	if Usual(host) == Hub { // One of its repositories has names with and without "library/".
		key = Hub
	}
	first := cmp.Or(g.decided[key], &RegistryTable{Insecure: g.insecure(location), Blocked: chance(g.r, 15)})
	g.decided[key] = first
	return &RegistryTable{Location: location, Insecure: first.Insecure, Blocked: first.Blocked}
}

func (g confGenerator) table() *RegistryTable {
	r, prefix := g.r, g.prefix()
	var t *RegistryTable
	switch {
	case chance(r, 25):
		t = g.locatedAt(g.location())
		t.Prefix, t.Location = prefix+sometimes(r, 5, "/"), t.Location+sometimes(r, 5, "/")
	case strings.HasPrefix(prefix, "*."):
		t = g.locatedAt(prefix)
		t.Prefix, t.Location = prefix, ""
	default:
		t = g.locatedAt(prefix)
		t.Prefix = sometimes(r, 50, prefix)
	}
	t.DigestOnly = chance(r, 15)
	for range oneOf(r, 0, 1, 1, 2, 2, 3, 4) {
		m := MirrorTable{Location: g.location() + sometimes(r, 5, "/")}
		if m.Insecure = g.insecure(m.Location); !t.DigestOnly {
			m.PullFrom = sometimes(r, 40, "all", "digest-only", "tag-only")
		}
		t.Mirrors = append(t.Mirrors, m)
	}
	return t
}

// Files returns the node's files, relative to a home directory.
func (c *RegistriesConf) Files() Files {
	files := Files{}
	for _, f := range c.Confs {
		files[f.Path] = f.String()
	}
	for host, dir := range c.CertDirs {
		dir.addTo(files, CertDirPath+"/"+host)
	}
	return files
}

func (f *ConfFile) String() string {
	var w tomlWriter
	if f.Version1 {
		f.writeVersion1(&w)
		return f.Encoding.encode(w.String())
	}
	w.line("unknown-key = 1")
	w.list("unqualified-search-registries", f.Search)
	for _, t := range f.Tables {
		w.line("[[registry]]")
		w.text("prefix", t.Prefix)
		w.text("location", t.Location)
		w.flag("insecure", t.Insecure)
		w.flag("blocked", t.Blocked)
		w.flag("mirror-by-digest-only", t.DigestOnly)
		for _, m := range t.Mirrors {
			w.line("[[registry.mirror]]")
			w.text("location", m.Location)
			w.flag("insecure", m.Insecure)
			w.text("pull-from-mirror", m.PullFrom)
		}
	}
	w.line(f.Mistake)
	if f.Aliases != nil {
		w.line("[aliases]\n" + strings.Join(f.Aliases, "\n"))
	}
	return f.Encoding.encode(w.String())
}

func (f *ConfFile) writeVersion1(w *tomlWriter) {
	insecure, blocked := []string{}, []string{}
	for _, t := range f.Tables {
		if t.Insecure {
			insecure = append(insecure, t.Location)
		}
		if t.Blocked {
			blocked = append(blocked, t.Location)
		}
	}
	w.line("[registries.search]")
	w.list("registries", f.Search)
	w.line("[registries.insecure]")
	w.list("registries", insecure)
	w.line("[registries.block]")
	w.list("registries", blocked)
}

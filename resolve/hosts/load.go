package hosts

import (
	"cmp"
	"slices"

	"github.com/ctxchain/ctxchain/internal/node"
	"github.com/ctxchain/ctxchain/resolve/internal/route"
)

// A Config holds the mirrors, rewrites, blocks and TLS settings of registries.
// It is immutable and safe for concurrent use, and printing it shows no secret.
// A nil or zero Config sends every image straight to its registry.
//
// To take up changed files, call [Load] again. Client certificates are the
// exception: their files are read for each new connection, and the last good
// pair is used for as long as they are missing or half written.
type Config route.Table

// Options name the files to read. An empty field or list element names none.
type Options struct {
	// Containerd lists directories as containerd's config_path does. Each holds
	// a directory for each registry, or _default, with a hosts.toml in it.
	Containerd []string
	// ContainerdConfig is containerd's config.toml, of version 2 or 3. Its imports are
	// read, and its inline mirrors, logins and headers. So are those directories of its
	// config_path that exist, after Containerd; if it sets none, the usual ones.
	ContainerdConfig string
	// RegistriesConf is a containers-registries.conf. The *.conf files of the
	// directory that has the same name with ".d" added are read after it.
	RegistriesConf string
	// RegistriesYAML is the registries.yaml of k3s or RKE2.
	RegistriesYAML string
	// DockerDaemon is Docker's daemon.json.
	DockerDaemon string
	// CertDirs lists certs.d directories. Each holds a directory for each
	// host[:port], with *.crt authorities and *.cert and *.key client pairs.
	// The first that has a host is used for it.
	CertDirs []string
}

// Load reads what opts names, and the certificates and keys that those files name.
//
// A path that does not exist is an error that wraps [io/fs.ErrNotExist], so
// that a misspelt one cannot quietly send requests past a mirror or a block.
// Empty files and directories are fine, and so is a missing RegistriesConf
// whose ".d" directory exists. A broken file is an error that gives the file
// and the line or key, and never a secret. Unknown keys are ignored.
//
// As in containerd, one registry's directory spoils no other's. If its hosts.toml is
// broken, that is the error of each lookup there, and of [Config.Err]. Load fails for it
// only if it is under Containerd, and no directory there works.
//
// # Several files
//
// No runtime reads all of these formats, so Load has its own rules for a
// registry that several of them name:
//
//   - One file decides which hosts are asked, and lists are never joined. It is
//     the first that gives the image a mirror, a server or another location, in
//     the order Containerd, ContainerdConfig, RegistriesYAML, RegistriesConf, DockerDaemon. A
//     catch-all counts only if no file does so for that registry in particular.
//   - A block holds whichever file decides. It forbids contacting the blocked
//     name, so mirrors under other names still serve.
//   - What any file says about reaching the registry itself is kept. CertDirs,
//     Docker's insecure-registries and the configs of RegistriesYAML apply to a
//     host wherever it is contacted, as a registry or as a mirror. Certificate
//     authorities add up, and any file can turn verification off. For other
//     settings, the file that decides wins.
//
// A CIDR in insecure-registries applies only to hosts that are written as IP
// addresses, because no name is looked up.
func Load(opts Options) (*Config, error) {
	opts.Containerd = slices.DeleteFunc(slices.Clone(opts.Containerd), func(dir string) bool { return dir == "" })
	l := &loader{opts: opts, roots: map[string]hostsRoot{}, conf: map[string]confRule{}, certs: map[string]certDir{}}
	err := cmp.Or(
		l.loadContainerd(),
		l.parseFile(opts.RegistriesYAML, l.parseRegistriesYAML),
		l.loadRegistriesConf(),
		l.parseFile(opts.DockerDaemon, l.parseDockerDaemon),
		l.loadCertDirs(),
	)
	if err != nil {
		return nil, err
	}
	l.spec.NodeFiles = l
	return (*Config)(route.New(l.spec)), nil
}

// Files returns the files that Load has read, in that order. A directory of certificates counts as one.
func (c *Config) Files() []string {
	if files := (*route.Table)(c).Files(); files != nil {
		return files.Paths()
	}
	return nil
}

// Err returns the error of the first registry's directory that is broken, or nil. A program
// that reloads its files can then keep the Config that it has, as for an error of Load.
func (c *Config) Err() error {
	if files := (*route.Table)(c).Files(); files != nil {
		return files.Err()
	}
	return nil
}

// A loader is one call of Load. It does not change afterwards.
type loader struct {
	opts  Options
	paths []string   // that were read
	spec  route.Spec // all the files together

	// The rest keeps each format apart and each name as it is written, for a verdict on a node.
	layers           []formatLayer
	roots            map[string]hostsRoot
	merged, replaced *containerdConfig // as containerd 2 and containerd 1 read it
	k3s              *k3sFile
	conf             map[string]confRule
	certs            map[string]certDir
}

// A formatLayer is the rules of one format, with the runtime that reads it, if we know that runtime.
type formatLayer struct {
	route.Layer
	reader node.Family
}

func (l *loader) addLayer(reader node.Family, layer route.Layer) {
	l.spec.Files = append(l.spec.Files, layer)
	l.layers = append(l.layers, formatLayer{layer, reader})
}

// parseFile is the function of that name, and notes that the file was read.
func (l *loader) parseFile(path string, parse func(text []byte) error) error {
	return parseFile(path, func(text []byte) error {
		l.paths = append(l.paths, path)
		return parse(text)
	})
}

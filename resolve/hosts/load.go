package hosts

import (
	"cmp"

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
// # Several files
//
// No runtime reads all of these formats, so Load has its own rules for a
// registry that several of them name:
//
//   - One file decides which hosts are asked, and lists are never joined. It is
//     the first that gives the image a mirror, a server or another location, in
//     the order Containerd, RegistriesYAML, RegistriesConf, DockerDaemon. A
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
	var spec route.Spec
	err := cmp.Or(
		loadContainerd(&spec, opts.Containerd),
		parseFile(opts.RegistriesYAML, func(text []byte) error { return parseRegistriesYAML(&spec, text, opts.RegistriesYAML) }),
		loadRegistriesConf(&spec, opts.RegistriesConf),
		parseFile(opts.DockerDaemon, func(text []byte) error { return parseDockerDaemon(&spec, text, opts.DockerDaemon) }),
		loadCertDirs(&spec, opts.CertDirs),
	)
	if err != nil {
		return nil, err
	}
	return (*Config)(route.New(spec)), nil
}

package cli

import (
	"cmp"
	"flag"
	"slices"

	"github.com/ctxchain/ctxchain/resolve/hosts"
)

// hostFlags name a node's files of mirrors, rewrites and TLS settings, and the guards to lift.
type hostFlags struct {
	named                                     hosts.Options
	system                                    bool
	plainRealm, privateRealm, privateRedirect list
}

func (h *hostFlags) add(f *flag.FlagSet) {
	// Unlike a list, these take each value whole, since a path may hold a comma or a space.
	appendTo := func(paths *[]string) func(string) error {
		return func(path string) error {
			*paths = append(*paths, path)
			return nil
		}
	}
	f.Func("hosts-dir", "a `directory` like containerd's config_path, which holds HOST/hosts.toml (repeatable)", appendTo(&h.named.Containerd))
	f.StringVar(&h.named.ContainerdConfig, "containerd-config", "", "containerd's config.toml `file`; its imports and the directories of its config_path are read too")
	f.StringVar(&h.named.RegistriesConf, "registries-conf", "", "the registries.conf `file` of CRI-O or Podman; its .d directory is read too")
	f.StringVar(&h.named.RegistriesYAML, "registries-yaml", "", "the registries.yaml `file` of k3s or RKE2")
	f.StringVar(&h.named.DockerDaemon, "daemon-json", "", "Docker's daemon.json `file`")
	f.Func("certs-dir", "a certs.d `directory` of Docker or Podman, which holds HOST/*.crt, *.cert and *.key (repeatable)", appendTo(&h.named.CertDirs))
	f.BoolVar(&h.system, "system-hosts", false, "read the mirrors and TLS settings in this machine's usual places; a file that a flag names replaces the usual one, and a directory goes first")
	f.Var(&h.plainRealm, "allow-plain-realm", "`registries` that may name a token service without TLS")
	f.Var(&h.privateRealm, "allow-private-realm", "`registries` that may name a token service at a private address")
	f.Var(&h.privateRedirect, "allow-private-redirect", "`registries` that may redirect to a private address")
}

// load reads the files that the flags ask for, and no others.
func (h *hostFlags) load() (*hosts.Config, error) {
	var usual hosts.Options
	if h.system {
		usual = hosts.SystemOptions()
	}
	if h.named.ContainerdConfig != "" { // it says which directories count
		usual.Containerd = nil
	}
	config, err := hosts.Load(hosts.Options{
		Containerd:       slices.Concat(h.named.Containerd, usual.Containerd),
		ContainerdConfig: cmp.Or(h.named.ContainerdConfig, usual.ContainerdConfig),
		RegistriesConf:   cmp.Or(h.named.RegistriesConf, usual.RegistriesConf),
		RegistriesYAML:   cmp.Or(h.named.RegistriesYAML, usual.RegistriesYAML),
		DockerDaemon:     cmp.Or(h.named.DockerDaemon, usual.DockerDaemon),
		CertDirs:         slices.Concat(h.named.CertDirs, usual.CertDirs),
	})
	if err != nil {
		return nil, err
	}
	var lifted []hosts.Registry
	for _, name := range slices.Concat(h.plainRealm, h.privateRealm, h.privateRedirect) {
		lifted = append(lifted, hosts.Registry{
			Name: name, AllowPlainRealm: slices.Contains(h.plainRealm, name),
			AllowPrivateRealm: slices.Contains(h.privateRealm, name), AllowPrivateRedirect: slices.Contains(h.privateRedirect, name),
		})
	}
	return config.With(lifted...)
}

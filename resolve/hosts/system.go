package hosts

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
)

// SystemOptions returns those of this machine's usual places that exist. It
// reads no file. Below, ~/.config stands for $XDG_CONFIG_HOME if that is set.
//
//   - ContainerdConfig: /etc/containerd/config.toml, which says what its directories are.
//   - Containerd, if there is no such file: /etc/containerd/certs.d, and /etc/docker/certs.d if a hosts.toml is in it.
//   - RegistriesConf: the first of $CONTAINERS_REGISTRIES_CONF and registries.conf
//     in ~/.config/containers, /etc/containers and /usr/share/containers. If
//     there is no such file, it is the first that has a ".d" directory.
//   - RegistriesYAML: the first registries.yaml of /etc/rancher/k3s and /etc/rancher/rke2.
//   - DockerDaemon: the first daemon.json of /etc/docker and ~/.config/docker.
//   - CertDirs: certs.d in the three containers directories, and in /etc/docker.
//
// In a container these are the container's own paths, and not the node's.
func SystemOptions() Options {
	userConfig := os.Getenv("XDG_CONFIG_HOME")
	if home, err := os.UserHomeDir(); userConfig == "" && err == nil {
		userConfig = filepath.Join(home, ".config")
	}
	return systemOptions("/", userConfig, os.Getenv("CONTAINERS_REGISTRIES_CONF"))
}

func systemOptions(root, userConfig, registriesConf string) Options {
	system := func(path string) string { return filepath.Join(root, path) }
	user := func(path string) string {
		if userConfig == "" {
			return ""
		}
		return filepath.Join(userConfig, path)
	}
	containers := func(name string) []string {
		return []string{user("containers/" + name), system("etc/containers/" + name), system("usr/share/containers/" + name)}
	}
	dockerDir := system("etc/docker/certs.d")

	opts := Options{
		Containerd:     existing(system("etc/containerd/certs.d")),
		RegistriesConf: cmp.Or(existing(slices.Insert(containers("registries.conf"), 0, registriesConf)...)...),
		RegistriesYAML: cmp.Or(existing(system("etc/rancher/k3s/registries.yaml"), system("etc/rancher/rke2/registries.yaml"))...),
		DockerDaemon:   cmp.Or(existing(system("etc/docker/daemon.json"), user("docker/daemon.json"))...),
		CertDirs:       existing(append(containers("certs.d"), dockerDir)...),
	}
	if dropIns := existing(containers("registries.conf.d")...); opts.RegistriesConf == "" && dropIns != nil {
		opts.RegistriesConf = dropIns[0][:len(dropIns[0])-len(".d")]
	}
	// Without a hosts.toml, reading the directory as one of CertDirs gets all that it says.
	if files, _ := filepath.Glob(filepath.Join(dockerDir, "*", hostsFileName)); files != nil {
		opts.Containerd = append(opts.Containerd, dockerDir)
	}
	if config := existing(system("etc/containerd/config.toml")); config != nil {
		opts.ContainerdConfig, opts.Containerd = config[0], nil
	}
	return opts
}

func existing(paths ...string) []string {
	var found []string
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			found = append(found, path)
		}
	}
	return found
}

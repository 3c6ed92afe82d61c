// Package hosts tells a resolver where a node would pull an image from: through
// which mirrors, under which name, and with which TLS settings.
//
// [Load] reads the files that an operator has already, each with the meaning
// that its own program gives it:
//
//   - containerd's [hosts.toml] directories;
//   - [registries.conf], of CRI-O, Podman and skopeo;
//   - [registries.yaml], of k3s and RKE2;
//   - Docker's daemon.json;
//   - certs.d directories.
//
// [New] builds the same thing in code, and [Config.With] puts code on top of files:
//
//	cfg, err := hosts.Load(hosts.SystemOptions())
//	...
//	cfg, err = cfg.With(hosts.Registry{Name: "registry.corp.example", CAFile: "/etc/corp/ca.crt"})
//
// The package reads only what it is told to, and does no network I/O.
//
// # Identity
//
// The logins, headers and client certificates in a configuration are the
// process's own identity. They go only to hosts that it names. A catch-all,
// such as containerd's _default or "*" in registries.yaml, gives them to the
// mirrors that it lists and never to the image's own registry, since whoever
// wrote the image's name chose that host.
//
// [hosts.toml]: https://github.com/containerd/containerd/blob/main/docs/hosts.md
// [registries.conf]: https://github.com/containers/container-libs/blob/main/image/docs/containers-registries.conf.5.md
// [registries.yaml]: https://docs.k3s.io/installation/private-registry
package hosts

// Package ctxchain gets container registry credentials and pins tags to digests.
// Every call returns by its deadline, every failure names its cause, it recovers
// by itself, and no tenant gets another's access.
//
// This package holds nothing but the overview. The parts are:
//
//   - [github.com/ctxchain/ctxchain/resolve]: tag to digest, a check of whether an
//     image is whole, and a transport for any registry client. Start here.
//   - [github.com/ctxchain/ctxchain/resolve/hosts]: the node's mirrors, rewrites
//     and TLS settings.
//   - [github.com/ctxchain/ctxchain/podcheck]: whether a pod's node would pull its images.
//   - [github.com/ctxchain/ctxchain/keychain]: the chain, which owns deadlines,
//     caching, backoff and health; its errors; and the Provider interface.
//   - [github.com/ctxchain/ctxchain/providers]: pull secrets, Docker config, ECR,
//     Google and ACR.
//   - [github.com/ctxchain/ctxchain/providers/kubeletplugin]: the node's own plugins.
//   - [github.com/ctxchain/ctxchain/providers/static] and
//     [github.com/ctxchain/ctxchain/providers/ci]: logins given in code, and those of a CI job.
//   - [github.com/ctxchain/ctxchain/providers/cluster/clientgo]: adapters for
//     Kubernetes' clients and types.
//   - [github.com/ctxchain/ctxchain/providers/k8schain]: a drop-in for k8schain.
//   - [github.com/ctxchain/ctxchain/keychain/prom]: Prometheus metrics.
//   - [github.com/ctxchain/ctxchain/keychain/keychaintest]: fake registries, clouds
//     and a cluster for your tests.
//   - [github.com/ctxchain/ctxchain/cli]: flags and hints for command-line tools.
//
// A controller's whole use:
//
//	chain := keychain.New(keychain.Options{}, providers.Default(providers.Options{Cluster: clientgo.New(client)})...)
//	defer chain.Close()
//	resolver := resolve.New(chain, resolve.Options{})
//
//	// In each reconcile:
//	pinned, err := resolver.For(clientgo.Workload(namespace, podSpec)).Digest(ctx, image)
package ctxchain

// Package keychaintest has fake registries and clouds, for tests of code that
// uses ctxchain and of providers. Like net/http/httptest it runs real servers on
// loopback, needs no testing.T, and panics if it cannot set itself up.
//
// A [Network] gives the fakes their real host names:
//
//	network := keychaintest.NewNetwork()
//	defer network.Close()
//	registry := network.Registry("registry.example", keychaintest.RegistryOptions{})
//	registry.AddUser("alice", "secret", keychaintest.CanPull)
//	digest := registry.Push("team/app:v1")
//
// Give [Network.Transport] to the resolver, and to the providers as both Transport
// and MetadataTransport. It reaches the fakes and nothing else.
//
// [Network.EKS], [Network.GKE] and [Network.AKS] each set up a pod on that cloud.
// Every fake is a [Server], which records requests and can be made to fail
// with a [Fault], or to require a certificate from [Network.ClientCertificate].
// [Registry.Mirror] makes one registry a pull-through cache of another.
// A [Cluster] stands in for the Kubernetes API, and takes a Fault too.
// [CheckProvider] checks that a provider keeps the contract of keychain.Provider.
package keychaintest

// Package differential compares ctxchain with containerd and go-containerregistry,
// which it calls the peers. It has only tests, and they use only the public API.
//
// The registry tests generate registries with package genregistry. Whatever a peer
// can do at one of them, ctxchain must do with the same result, unless one of its
// guards forbids it.
//
//	go test -C internal/test/differential .
//	go test -C internal/test/differential . -seed 7 -cases 5000
//	go test -C internal/test/differential . -v -run TestRegistryPush/bare -seed 7 -case 123
//
// The last command runs one case, and prints the requests of both sides. A seed
// fixes the registries, but not the order of goroutines or the jitter of retries.
//
// No test opens a socket. Each case runs on the fake clock of [testing/synctest],
// so waiting for a retry takes no time.
package differential

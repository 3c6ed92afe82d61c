// Package differential compares ctxchain with containerd, go-containerregistry, skopeo
// and the clouds' SDKs, which it calls the peers. It has only tests, which use only the
// public API.
//
// The registry tests generate registries with package genregistry. Whatever a peer
// can do at one of them, ctxchain must do with the same result, unless one of its
// guards forbids it.
//
// The node tests generate configuration files with package gennode: hosts.toml for
// containerd, and registries.conf for skopeo. Both sides must get the same digest,
// and ask the same hosts for the same paths in the same order, with the same query,
// headers, client certificate and login. Each test lists its intended differences,
// and with -v it says how often it met them. The test with skopeo is skipped unless
// CTXCHAIN_TOOLS names the directory that .ci/tools prints.
//
// The cloud tests generate machines and faults with package gencloud. Wherever a
// vendor's default chain gets a token in time, our provider must get one for the same
// principal, and it must not call a throttled endpoint more often. These tests list
// their intended differences too.
//
//	go test -C internal/test/differential .
//	go test -C internal/test/differential . -seed 7 -cases 5000
//	go test -C internal/test/differential . -v -run TestRegistryPush/bare -seed 7 -case 123
//
// The last command runs one case, and prints the requests of both sides. A seed
// fixes the registries, but not the order of goroutines or the jitter of retries.
//
// The only sockets are those of skopeo's proxy and the clouds' fakes, on loopback. The
// rest runs on the fake clock of [testing/synctest], so waiting for a retry takes
// no time.
package differential

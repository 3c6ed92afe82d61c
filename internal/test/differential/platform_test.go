package differential

import (
	"errors"
	"slices"
	"testing"

	"github.com/containerd/platforms"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
)

// Of an index's entries, Check must take the one that containerd would.
func TestPlatformsAsInContainerd(t *testing.T) {
	names := []string{
		"linux/amd64", "linux/amd64/v2", "linux/amd64/v3", "linux/386", "linux/arm64", "linux/arm64/v8", "linux/arm64/v8.2", "linux/arm64/v9",
		"linux/arm", "linux/arm/v5", "linux/arm/v6", "linux/arm/v7", "linux/arm/v8", "linux/ppc64le", "linux/s390x", "linux/riscv64", "windows/amd64",
	}
	network := keychaintest.NewNetwork()
	defer network.Close()
	registry := network.Registry("registry.example", keychaintest.RegistryOptions{})
	registry.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
	resolver := resolve.New(nil, resolve.Options{Transport: network.Transport()})

	for n, random := range cases(*numCases / 4) {
		node, offered := names[random.IntN(len(names))], make([]string, 1+random.IntN(5))
		for i := range offered {
			offered[i] = names[random.IntN(len(names))]
		}
		registry.PushIndex("app:v1", offered...)

		matcher, want := platforms.Only(platforms.MustParse(node)), ""
		for _, name := range slices.DeleteFunc(slices.Clone(offered), func(name string) bool { return !matcher.Match(platforms.MustParse(name)) }) {
			if want == "" || matcher.Less(platforms.MustParse(name), platforms.MustParse(want)) {
				want = name
			}
		}
		report, err := resolver.Check(t.Context(), "registry.example/app:v1", resolve.CheckOptions{Platform: node})
		if failure, _ := errors.AsType[*keychain.Error](err); report.Platform != want || (want == "") != (failure != nil && failure.Reason == keychain.NotFound) {
			t.Errorf("case %d: for %s, of %v, containerd takes %q, and we take %q: %v", n, node, offered, want, report.Platform, err)
		}
	}
}

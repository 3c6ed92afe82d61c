package providers_test

import (
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers"
)

func builtWith(tag string) bool {
	info, _ := debug.ReadBuildInfo()
	return slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool { return s.Key == "-tags" && strings.Contains(s.Value, tag) })
}

func TestCloudTags(t *testing.T) {
	for tag, host := range map[string]string{"disable_aws": ecrHost, "disable_gcp": gcpHost, "disable_azure": acrHost} {
		t.Run(tag, func(t *testing.T) {
			c := newClouds(t)
			chain, resolver := c.start(t, keychain.Options{FailFast: true})
			if !builtWith(tag) {
				rig.Resolves(t, resolver, host+"/app:v1", c.digests[host])
				return
			}
			rig.Fails(t, resolver, host+"/app:v1", keychain.ProviderExcluded, tag)
			c.registries[host].Allow(keychaintest.Everyone, "app", keychaintest.CanPull)
			rig.Resolves(t, resolver, host+"/app:v1", c.digests[host])
			rig.Equal(t, "requests to any cloud", c.requests(), 0)
			rig.Equal(t, "degraded", chain.Status().Degraded(), false)
		})
	}
}

func TestOtherTags(t *testing.T) {
	opts := providers.Options{Cluster: new(rig.Cluster)}
	for _, name := range []string{"pullsecrets", "dockerconfig"} {
		excluded := builtWith("disable_" + name)
		rig.Equal(t, name+" is in Default", slices.ContainsFunc(providers.Default(opts), func(p keychain.Provider) bool { return p.Name() == name }), !excluded)
		if _, err := providers.Select(opts, name); excluded {
			rig.Error(t, err, keychain.ProviderExcluded, "disable_"+name)
		} else {
			rig.NoError(t, err)
		}
	}
}

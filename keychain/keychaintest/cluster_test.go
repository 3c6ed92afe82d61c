package keychaintest_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/pullsecrets"
)

func TestClusterFaults(t *testing.T) {
	for fault, want := range map[keychaintest.Fault]keychain.Reason{
		{Status: 403}: keychain.InvalidConfig, {Status: 401}: keychain.ProviderDenied, {Status: 429}: keychain.ProviderThrottled,
		{Status: 503}: keychain.ProviderUnavailable, {Reset: true}: keychain.ProviderUnavailable, {Hang: true}: keychain.ProviderTimeout,
		{Delay: time.Hour}: keychain.ProviderTimeout, {Status: 404}: keychain.Unauthorized,
	} {
		synctest.Test(t, func(t *testing.T) {
			var c keychaintest.Cluster
			c.SetServiceAccount(cluster.ServiceAccount{Namespace: "a", Name: "default", PullSecrets: []string{"regcred"}})
			c.SetPullSecret("a", "regcred", "r.test", "user", `pass"word`)
			view := rig.Chain(t, keychain.Options{}, pullsecrets.New(pullsecrets.Options{Cluster: &c})).For(keychain.Workload{Namespace: "a"})
			fault.Path = "/namespaces/a/secrets/"
			c.SetFault(fault)
			_, err := rig.Logins(t, view, "r.test/app")
			rig.Error(t, err, want)
			rig.Equal(t, "requests", c.Count(), 2)

			c.Heal()
			time.Sleep(time.Minute)
			logins, _ := rig.Logins(t, view, "r.test/app")
			rig.Equal(t, "logins", logins, []string{`user:pass"word`})
			c.DeleteServiceAccount("a", "default")
			_, err = c.ServiceAccount(t.Context(), "a", "default")
			rig.Equal(t, "deleted", errors.Is(err, cluster.ErrNotFound), true)
		})
	}
}

func TestPushIndex(t *testing.T) {
	n := rig.Network(t)
	registry := n.Registry("registry.example", keychaintest.RegistryOptions{})
	registry.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
	digest := registry.PushIndex("team/app:v1", "linux/amd64", "linux/arm/v7")

	index, err := remote.Index(rig.Repo("registry.example/team/app").Digest(digest), remote.WithTransport(n.Transport()))
	rig.NoError(t, err)
	rig.NoError(t, validate.Index(index, validate.Fast))
	manifest, err := index.IndexManifest()
	rig.NoError(t, err)
	var platforms []string
	for _, entry := range manifest.Manifests {
		platforms = append(platforms, entry.Platform.String())
	}
	rig.Equal(t, "platforms", platforms, []string{"linux/amd64", "linux/arm/v7"})
}

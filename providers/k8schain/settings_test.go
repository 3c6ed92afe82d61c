//go:build !disable_pullsecrets && !disable_dockerconfig && !disable_aws

package k8schain_test

import (
	"context"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/logs"
	corev1 "k8s.io/api/core/v1"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/k8schain"
)

// A cloud is a Required provider that fails with its reason, if it has one.
type cloud struct {
	reason atomic.Pointer[keychain.Reason]
}

func failing(reason keychain.Reason) *cloud {
	c := new(cloud)
	c.reason.Store(&reason)
	return c
}

func (*cloud) Name() string { return "cloud" }

func (*cloud) Match(keychain.Request) (keychain.Scope, bool) {
	return keychain.Scope{Shared: true, Need: keychain.Required}, true
}

func (c *cloud) Fetch(context.Context, keychain.Request) (keychain.Result, error) {
	if reason := c.reason.Load(); reason != nil {
		return keychain.Result{}, &keychain.Error{Reason: *reason, Message: "it broke"}
	}
	return keychain.Result{Credentials: []keychain.Credential{{Config: &authn.AuthConfig{Username: "cloud", Password: "p"}}}}, nil
}

// A fallback is a keychain that always has a login.
type fallback struct{}

func (fallback) Resolve(authn.Resource) (authn.Authenticator, error) {
	return &authn.Basic{Username: "fallback", Password: "p"}, nil
}

func warnings(t *testing.T) func() []string {
	var text strings.Builder
	previous, flags := logs.Warn.Writer(), logs.Warn.Flags()
	t.Cleanup(func() {
		logs.Warn.SetOutput(previous)
		logs.Warn.SetFlags(flags)
	})
	logs.Warn.SetOutput(&text)
	logs.Warn.SetFlags(0)
	return func() []string {
		synctest.Wait()
		return strings.Split(strings.TrimSpace(text.String()), "\n")
	}
}

func TestConfigure(t *testing.T) {
	const repo = "other.example/app"
	synctest.Test(t, func(t *testing.T) {
		logged, source := warnings(t), failing(keychain.ProviderUnavailable)
		chain := rig.Chain(t, keychain.Options{}, source)
		defer k8schain.Configure(k8schain.Settings{Chain: chain})()
		strict, _ := k8schain.NewNoClient(t.Context())
		restore := k8schain.Configure(k8schain.Settings{Chain: chain, Lenient: true})
		lenient, _ := k8schain.NewFromPullSecrets(t.Context(), []corev1.Secret{*pullSecret("a", "own")})
		restore()
		restore()
		strictAgain, _ := k8schain.NewNoClient(t.Context())

		for _, kc := range []authn.Keychain{strict, strictAgain, k8schain.Shared(), k8schain.ChainOf(lenient)} {
			_, err := userOf(t.Context(), authn.NewMultiKeychain(kc, fallback{}), repo)
			rig.Error(t, err, keychain.ProviderUnavailable)
		}
		users := func() (all []string) {
			for _, repo := range []string{repo, "reg.example/app"} {
				user, err := userOf(t.Context(), authn.NewMultiKeychain(lenient, fallback{}), repo)
				rig.NoError(t, err)
				all = append(all, user)
			}
			time.Sleep(time.Minute)
			return all
		}
		rig.Equal(t, "the users", users(), []string{"fallback", "own"})
		rig.Equal(t, "the users at the next failure", users(), []string{"fallback", "own"})
		source.reason.Store(nil)
		rig.Equal(t, "the users once it is mended", users(), []string{"cloud", "own"})
		rig.Equal(t, "the warnings", logged(), []string{"registry credentials: ProviderUnavailable: cloud: it broke", "registry credentials: cloud no longer fails"})
	})
}

func TestLenientWarnsOfWhatDegradesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logged := warnings(t)
		defer k8schain.Configure(k8schain.Settings{Chain: rig.Chain(t, keychain.Options{}, failing(keychain.PartitionMismatch)), Lenient: true})()
		for range 3 {
			kc, _ := k8schain.NewNoClient(t.Context())
			auth, err := kc.Resolve(rig.Repo("reg.example/app"))
			rig.NoError(t, err)
			rig.Equal(t, "anonymous", auth == authn.Anonymous, true)
		}
		rig.Equal(t, "warnings", len(logged()), 1)
		rig.Contains(t, logged()[0], "PartitionMismatch")
	})
}

func TestBrokenSecretIsNotSwallowed(t *testing.T) {
	broken := *pullSecret("a", "own")
	broken.Data = map[string][]byte{corev1.DockerConfigJsonKey: []byte(`{"auths": `)}
	resolve := func(t *testing.T, lenient bool, opts keychain.Options) (authn.Authenticator, error) {
		defer k8schain.Configure(k8schain.Settings{Chain: rig.Chain(t, opts), Lenient: lenient})()
		kc, _ := k8schain.NewFromPullSecrets(t.Context(), []corev1.Secret{broken})
		return kc.Resolve(rig.Repo("reg.example/app"))
	}
	synctest.Test(t, func(t *testing.T) {
		logged := warnings(t)
		_, err := resolve(t, false, keychain.Options{})
		rig.Error(t, err, keychain.InvalidConfig, "cut off")

		auth, err := resolve(t, true, keychain.Options{})
		rig.NoError(t, err)
		rig.Equal(t, "anonymous, with Lenient", auth == authn.Anonymous, true)
		rig.Contains(t, logged()[0], "cut off")

		_, err = resolve(t, true, keychain.Options{Allow: func(keychain.Workload, string) bool { return false }})
		rig.Error(t, err, keychain.Blocked)
	})
}

func TestDefaultChainWarns(t *testing.T) {
	n := rig.Network(t)
	config := n.WriteFile(".docker/config.json", []byte("{"))
	log, err := os.Create(n.WriteFile("warnings", nil))
	rig.NoError(t, err)
	defer log.Close()
	defer logs.Warn.SetOutput(logs.Warn.Writer())
	logs.Warn.SetOutput(log)
	k8schain.Shared().Invalidate("") // the chain outlives each test
	defer k8schain.Shared().Invalidate("")

	kc, _ := k8schain.NewNoClient(t.Context())
	_, err = userOf(t.Context(), kc, "reg.example/app")
	rig.Error(t, err, keychain.InvalidConfig, config)
	rig.Until(t, "the broken file is logged", func() bool {
		text, _ := os.ReadFile(log.Name())
		return strings.Contains(string(text), "InvalidConfig: dockerconfig: "+config)
	})
}

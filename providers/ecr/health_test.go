package ecr_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/internal/cloud/cloudtest"
)

func TestColdLookupsShareOneSession(t *testing.T) {
	for name, hosts := range map[string][]string{"one region": {oregon}, "five regions": manyHosts} {
		t.Run(name, func(t *testing.T) {
			n := rig.Network(t)
			aws := n.EKS(keychaintest.EKSOptions{})
			cloudtest.Run(t, n, cloudtest.Fault{}, func(t *testing.T, transport http.RoundTripper) {
				chain := rig.Chain(t, keychain.Options{}, through(transport))
				var lookups sync.WaitGroup
				for i := range 500 {
					lookups.Go(func() {
						tenant := chain.For(keychain.Workload{Namespace: fmt.Sprint("t", i)})
						if _, err := tenant.Resolve(rig.Repo(hosts[i%len(hosts)] + "/app")); err != nil {
							t.Error(err)
						}
					})
				}
				lookups.Wait()
			})
			rig.Equal(t, "calls to STS and ECR", []int{aws.STS.Count(), aws.ECR.Count()}, []int{1, len(hosts)})
		})
	}
}

func TestBrokenIdentityIsOneRow(t *testing.T) {
	// Each set-up breaks an identity, and returns how to mend it.
	for name, setUp := range map[string]func(*laptop) (mend func()){
		"STS refuses": func(l *laptop) func() {
			aws := l.EKS(keychaintest.EKSOptions{})
			aws.STS.SetFault(keychaintest.Fault{Status: 403, Body: stsError("AccessDenied", "no")})
			return aws.STS.Heal
		},
		"STS refuses in each registry's region": func(l *laptop) func() {
			aws := l.EKS(keychaintest.EKSOptions{})
			l.Setenv("AWS_REGION", "")
			aws.STS.SetFault(keychaintest.Fault{Status: 403, Body: stsError("AccessDenied", "no")})
			return aws.STS.Heal
		},
		"the agent is down": func(l *laptop) func() {
			aws := l.EKS(keychaintest.EKSOptions{Identity: keychaintest.PodIdentity})
			aws.PodIdentity.SetFault(keychaintest.Fault{Status: 500})
			return aws.PodIdentity.Heal
		},
		"the keys have expired": func(l *laptop) func() {
			l.WriteFile(".aws/credentials", []byte(l.keysFile("default")))
			l.aws.ECR.SetFault(keychaintest.Fault{Status: 400, Body: `{"__type": "ExpiredTokenException"}`})
			return l.aws.ECR.Heal
		},
		"credential_process fails": func(l *laptop) func() {
			l.config("[default]\ncredential_process = %s\n", rig.Script(l.t, l.Network, "keys", "exit 1"))
			return func() { rig.Script(l.t, l.Network, "keys", "echo '"+l.keysJSON()+"'") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLaptop(t)
			mend := setUp(l)
			cloudtest.Run(t, l.Network, cloudtest.Fault{}, func(t *testing.T, transport http.RoundTripper) {
				chain := cloudtest.Watch(t, through(transport))
				rig.Equal(t, "credentials", chain.Ask(manyHosts...), 0)
				chain.Want(1, "Degraded")
				mend()
				time.Sleep(2 * time.Second)
				rig.Equal(t, "credentials in a new region", chain.Ask(hostIn("ca-central-1")), 1)
				chain.Want(0, "Degraded Ready")
			})
		})
	}
}

func TestOneRegionsOutageOutlastsAnothersSuccess(t *testing.T) {
	for _, api := range []string{"api.ecr.eu-west-1", "sts.eu-west-1"} {
		t.Run(api, func(t *testing.T) {
			n := rig.Network(t)
			n.EKS(keychaintest.EKSOptions{})
			n.Setenv("AWS_REGION", "")
			cloudtest.Run(t, n, cloudtest.Fault{Match: api, Status: 500, Times: 3}, func(t *testing.T, transport http.RoundTripper) {
				chain := cloudtest.Watch(t, through(transport))
				rig.Equal(t, "credentials", chain.Ask(hostIn("eu-west-1"), oregon), 1)
				chain.Want(1, "Degraded")
				time.Sleep(2 * time.Second)
				rig.Equal(t, "credentials afterwards", chain.Ask(hostIn("eu-west-1")), 1)
				chain.Want(0, "Degraded Ready")
			})
		})
	}
}

func TestPublicRegistryDoesNotMendAnIdentityOfAnotherPartition(t *testing.T) {
	n := rig.Network(t)
	n.EKS(keychaintest.EKSOptions{Region: "us-gov-west-1"})
	cloudtest.Run(t, n, cloudtest.Fault{Match: "//sts.", Status: 500}, func(t *testing.T, transport http.RoundTripper) {
		chain := cloudtest.Watch(t, through(transport))
		chain.Ask(hostIn("us-gov-west-1"), "public.ecr.aws", hostIn("us-gov-east-1"), oregon)
		chain.Want(1, "Degraded")
	})
}

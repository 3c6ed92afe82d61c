//go:build !disable_aws && !disable_gcp && !disable_azure && !disable_pullsecrets && !disable_dockerconfig

package providers_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/providers/cluster"
)

func names(list []keychain.Provider) string {
	var names []string
	for _, p := range list {
		names = append(names, p.Name())
	}
	return strings.Join(names, " ")
}

func TestDefaultAndSelect(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	tenants := providers.Options{Cluster: new(rig.Cluster), WorkloadIdentity: true}
	rig.Equal(t, "for a CLI", names(providers.Default(providers.Options{})), "dockerconfig gcp ecr acr")
	rig.Equal(t, "for tenants", names(providers.Default(tenants)), "pullsecrets gcp-workload ecr-workload acr-workload dockerconfig gcp ecr acr")
	selected, err := providers.Select(tenants, "ecr", "pullsecrets")
	rig.NoError(t, err)
	rig.Equal(t, "selected", names(selected), "ecr-workload ecr pullsecrets")

	selected, err = providers.Select(providers.Options{}, "ci")
	rig.NoError(t, err)
	rig.Equal(t, "selected", names(selected), "ci")

	_, err = providers.Select(tenants, "aws")
	rig.Error(t, err, keychain.InvalidConfig, `"aws"`, "gcp, ecr, acr")
	_, err = providers.Select(tenants, "ecr", "ecr")
	rig.Error(t, err, keychain.InvalidConfig, "twice")
	tenants.Cluster = struct{ cluster.Reader }{}
	_, err = providers.Select(tenants, "ecr")
	rig.Error(t, err, keychain.InvalidConfig, "TokenRequester")
}

func TestOtherHostsReachNoCloud(t *testing.T) {
	c := newClouds(t)
	chain, _ := c.start(t, keychain.Options{})
	for _, repo := range []string{"nginx", "a.azurecr.io.other.test/app", "x.eastus.data.azurecr.io/app", "evilgcr.io/app", "sites.google.com/app", ecrHost + ".evil.example/app", "gcr.io:5000/app"} {
		logins, _ := rig.Logins(t, chain, repo)
		rig.Equal(t, "logins for "+repo, logins, nil)
	}
	rig.Equal(t, "requests", c.requests(), 0)
}

func TestOrderOfSources(t *testing.T) {
	c := newClouds(t)
	c.WriteFile(".docker/config.json", []byte(rig.Auths(gcpHost, "_json_key:static")))
	c.registries[gcpHost].AddUser("_json_key", "static", keychaintest.CanPull)
	c.cluster.SetSecret("a/other", rig.Auths("other.example", "u:p"))
	_, resolver := c.start(t, keychain.Options{})

	rig.Resolves(t, resolver, gcpHost+"/app:v1", c.digests[gcpHost])
	rig.Equal(t, "requests, with a static key first", c.requests(), 0)
	rig.Resolves(t, resolver.For(keychain.Workload{Namespace: "a", PullSecrets: []string{"other"}}), ecrHost+"/app:v1", c.digests[ecrHost])
}

func TestNotOnThisCloud(t *testing.T) {
	unanswered := func(ctx context.Context, _, _ string) (net.Conn, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	for name, tt := range map[string]struct {
		home  string
		setUp func(*keychaintest.Network, *http.Transport)
	}{
		"connections are refused": {"", func(*keychaintest.Network, *http.Transport) {}},
		"packets are dropped":     {"", func(_ *keychaintest.Network, metadata *http.Transport) { metadata.DialContext = unanswered }},
		"a web server is there": {"", func(n *keychaintest.Network, _ *http.Transport) {
			n.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Sign in</html>") }), "http://169.254.169.254")
		}},
		"AWS is there": {ecrHost, func(n *keychaintest.Network, _ *http.Transport) {
			n.EKS(keychaintest.EKSOptions{Identity: keychaintest.NodeRole})
		}},
		"Google is there": {gcpHost, func(n *keychaintest.Network, _ *http.Transport) { n.GKE() }},
		"Azure is there": {acrHost, func(n *keychaintest.Network, _ *http.Transport) {
			n.AKS(keychaintest.AKSOptions{ManagedIdentities: []string{"node"}})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			n := rig.Network(t)
			n.Setenv("GCE_METADATA_HOST", "") // the default addresses, on the fake network
			n.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", "")
			metadata := n.Transport().Clone()
			defer metadata.CloseIdleConnections()
			tt.setUp(n, metadata)
			chain := rig.Chain(t, keychain.Options{FailFast: true}, providers.Default(providers.Options{Transport: n.Transport(), MetadataTransport: metadata})...)
			for host, cloud := range map[string]string{ecrHost: "AWS", gcpHost: "Google Cloud", acrHost: "Azure"} {
				if host != tt.home {
					_, err := rig.Logins(t, chain, host+"/app")
					rig.Error(t, err, keychain.Unauthorized, "not on "+cloud)
				}
			}
			rig.Equal(t, "degraded", chain.Status().Degraded(), false)
		})
	}
}

func TestThousandColdLookups(t *testing.T) {
	c := newClouds(t)
	chain, _ := c.start(t, keychain.Options{})
	begin := make(chan struct{})
	var callers sync.WaitGroup
	for i := range 1000 {
		for host := range c.registries {
			callers.Go(func() {
				<-begin
				err := chain.For(keychain.Workload{Namespace: fmt.Sprint("t", i)}).Try(t.Context(), rig.Repo(fmt.Sprint(host, "/app", i)), func(_ context.Context, c keychain.Credential) error {
					if c.Anonymous() {
						return keychain.Refused(errors.New("401"))
					}
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
	}
	close(begin)
	callers.Wait()
	rig.Equal(t, "requests to STS, ECR, Google and the ACR exchange",
		[]int{c.aws.STS.Count(), c.aws.ECR.Count(), c.google.Metadata.Count(), c.azure.Exchange.Count()}, []int{1, 1, 1, 1})
}

func TestAnyEndpointHung(t *testing.T) {
	for name, tt := range map[string]struct {
		host   string
		server func(*clouds) *keychaintest.Server
	}{
		"STS":      {ecrHost, func(c *clouds) *keychaintest.Server { return c.aws.STS }},
		"ECR":      {ecrHost, func(c *clouds) *keychaintest.Server { return c.aws.ECR }},
		"metadata": {gcpHost, func(c *clouds) *keychaintest.Server { return c.google.Metadata }},
		"Entra":    {acrHost, func(c *clouds) *keychaintest.Server { return c.azure.Entra }},
		"exchange": {acrHost, func(c *clouds) *keychaintest.Server { return c.azure.Exchange }},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClouds(t)
			before := goleak.IgnoreCurrent()
			tt.server(c).SetFault(keychaintest.Fault{Hang: true})
			chain, resolver := c.start(t, keychain.Options{})
			for range 3 {
				_, err := resolver.Digest(rig.Within(t, 100*time.Millisecond), tt.host+"/app:v1")
				rig.Error(t, err, keychain.ProviderTimeout)
				rig.Equal(t, "wraps the deadline", errors.Is(err, context.DeadlineExceeded), true)
			}
			for host, digest := range c.digests {
				if host != tt.host {
					rig.Resolves(t, resolver, host+"/app:v1", digest)
				}
			}
			rig.Equal(t, "the first request still hangs, alone", tt.server(c).Count() == 1 && !chain.Status().Degraded(), true)
			rig.NoError(t, chain.Close())
			c.Transport().CloseIdleConnections() // the resolver's, which are the test's own
			goleak.VerifyNone(t, before)
		})
	}
}

func Example() {
	// Nothing is read or sent until the first lookup.
	chain := keychain.New(keychain.Options{}, providers.Default(providers.Options{})...)
	defer chain.Close()
	fmt.Println(chain)

	some, err := providers.Select(providers.Options{}, "ecr", "dockerconfig")
	fmt.Println(names(some), err)
	// Output:
	// keychain.Chain[dockerconfig gcp ecr acr]
	// ecr dockerconfig <nil>
}

func TestDockerLoginServesWhereSTSRefuses(t *testing.T) {
	c := newClouds(t)
	c.aws.STS.SetFault(keychaintest.Fault{Status: 403, Body: "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"})
	c.registries[ecrHost].AddUser("ci", "hunter2", keychaintest.CanPull)
	c.WriteFile(".docker/config.json", []byte(rig.Auths(ecrHost, "ci:hunter2")))
	selected, err := providers.Select(c.options(), "ecr", "dockerconfig")
	rig.NoError(t, err)
	chain, resolver := rig.Start(t, c.Network, keychain.Options{}, selected...)
	rig.Resolves(t, resolver, ecrHost+"/app:v1", c.digests[ecrHost])
	_, err = remote.Head(rig.Repo(ecrHost+"/app").Tag("v1"), remote.WithAuthFromKeychain(chain), remote.WithTransport(c.Transport()))
	rig.NoError(t, err)
	rig.Equal(t, "STS was asked", c.aws.STS.Count() > 0, true)
}

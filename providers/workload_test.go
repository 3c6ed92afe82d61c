//go:build !disable_aws && !disable_gcp && !disable_azure && !disable_pullsecrets && !disable_dockerconfig

package providers_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/providers/acr"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/ecr"
	"github.com/ctxchain/ctxchain/providers/gcp"
	"github.com/ctxchain/ctxchain/resolve"
)

const (
	roleKey, accountKey  = "eks.amazonaws.com/role-arn", "iam.gke.io/gcp-service-account"
	clientKey, tenantKey = "azure.workload.identity/client-id", "azure.workload.identity/tenant-id"
	federationKey        = "gcp.auth.fluxcd.io/workload-identity-provider"
	federation           = "projects/1/locations/global/workloadIdentityPools/pool/providers/cluster"
)

func subject(namespace string) string {
	return keychaintest.ServiceAccountSubject(namespace, "default")
}

func in(namespace string) keychain.Workload { return keychain.Workload{Namespace: namespace} }

// identify makes an identity named after the namespace in the host's cloud, which
// trusts the namespace's default ServiceAccount. It returns its principal and its annotations.
func (c *clouds) identify(host, namespace string) (string, []string) {
	switch host {
	case ecrHost:
		role := "arn:aws:iam::111122223333:role/" + namespace
		c.aws.Trust(role, subject(namespace), "sts.amazonaws.com")
		return role, []string{roleKey, role}
	case gcpHost:
		email := namespace + "@project.iam.gserviceaccount.com"
		c.google.Trust(email, subject(namespace))
		return email, []string{accountKey, email}
	}
	c.azure.Trust(namespace, subject(namespace), "api://AzureADTokenExchange")
	return namespace, []string{clientKey, namespace, tenantKey, c.azure.TenantID}
}

// enrol gives a namespace its identity, and the only access to "NAMESPACE/app:v1", whose digest it returns.
func (c *clouds) enrol(host, namespace string) string {
	principal, annotations := c.identify(host, namespace)
	c.cluster.Annotate(namespace+"/default", annotations...)
	c.registries[host].Allow(principal, namespace+"/app", keychaintest.CanPull)
	return c.registries[host].Push(namespace + "/app:v1")
}

func (c *clouds) tenantProviders() []keychain.Provider {
	opts := c.options()
	opts.WorkloadIdentity = true
	return providers.Default(opts)
}

func eachCloud(t *testing.T, test func(t *testing.T, c *clouds, host string)) {
	for _, host := range []string{ecrHost, gcpHost, acrHost} {
		t.Run(host, func(t *testing.T) { test(t, newClouds(t), host) })
	}
}

func TestWorkloadsOwnIdentity(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *clouds, host string) {
		a, b := c.enrol(host, "a"), c.enrol(host, "b")
		c.cluster.Annotate("plain/default", roleKey, "", "unrelated", "x")
		_, resolver := rig.Start(t, c.Network, keychain.Options{IsolateWorkloads: true}, c.tenantProviders()...)
		rig.Resolves(t, resolver.For(in("a")), host+"/a/app:v1", a)
		rig.Resolves(t, resolver.For(in("b")), host+"/b/app:v1", b)
		rig.Fails(t, resolver.For(in("b")), host+"/a/app:v1", keychain.Unauthorized, "of serviceaccount b/default: refused")
		rig.Fails(t, resolver.For(in("plain")), host+"/app:v1", keychain.Unauthorized, "-workload: empty", "IsolateWorkloads")

		_, sharing := rig.Start(t, c.Network, keychain.Options{}, c.tenantProviders()...)
		rig.Resolves(t, sharing.For(in("plain")), host+"/app:v1", c.digests[host])

		tokens := c.cluster.Tokens.Load()
		_, off := c.start(t, keychain.Options{})
		rig.Resolves(t, off.For(in("a")), host+"/a/app:v1", a)
		rig.Equal(t, "TokenRequests with the option off", c.cluster.Tokens.Load(), tokens)
	})
}

func TestFailedExchangeIsTheWorkloadsOwn(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *clouds, host string) {
		_, stolen := c.identify(host, "victim")
		for _, namespace := range []string{"thief", "no-token", "no-get"} {
			c.cluster.Annotate(namespace+"/default", stolen...)
		}
		c.cluster.Before = func(_ context.Context, request string) error {
			return map[string]error{"token no-token/default": cluster.ErrForbidden, "serviceaccount no-get/default": cluster.ErrForbidden}[request]
		}
		chain, resolver := rig.Start(t, c.Network, keychain.Options{}, c.tenantProviders()...)
		for namespace, text := range map[string]string{
			"thief":    stolen[1],
			"no-token": `"create" on "serviceaccounts/token" in namespace no-token`,
			"no-get":   `"get" on "serviceaccounts" in namespace no-get`,
		} {
			rig.Fails(t, resolver.For(in(namespace)), host+"/app:v1", keychain.ProviderDenied, text) // which the controller could pull
			rig.Equal(t, "the workload is degraded", chain.For(in(namespace)).Status().Degraded(), true)
		}
		rig.Equal(t, "the controller is degraded", chain.Status().Degraded(), false)
	})
}

func TestWorkloadsBrokenIdentityIsOneRow(t *testing.T) {
	others := map[string]string{ecrHost: "111122223333.dkr.ecr.eu-north-1.amazonaws.com", gcpHost: "asia-docker.pkg.dev", acrHost: "other.azurecr.io"}
	eachCloud(t, func(t *testing.T, c *clouds, host string) {
		_, stolen := c.identify(host, "victim")
		c.cluster.Annotate("thief/default", stolen...)
		view := rig.Chain(t, keychain.Options{IsolateWorkloads: true}, c.tenantProviders()...).For(in("thief"))
		for _, registry := range []string{host, others[host]} {
			_, err := view.Resolve(rig.Repo(registry + "/project/app"))
			// Another scope's recheck makes no exchange, so it must not end this failure.
			rig.Equal(t, "it is the scope's own", rig.Error(t, err, keychain.ProviderDenied).ScopeSpecific, true)
		}
		degraded := slices.DeleteFunc(view.Status().Rows, func(r keychain.Row) bool { return r.State != keychain.StateDegraded })
		rig.Equal(t, "degraded rows", len(degraded), 1)
	})
}

func TestServiceAccountChanges(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *clouds, host string) {
		c.enrol(host, "a")
		req := keychain.Request{Target: rig.Repo(host + "/a/app"), Workload: in("a")}
		var own keychain.Provider
		for _, p := range c.tenantProviders() {
			if _, ok := p.Match(req); ok && strings.HasSuffix(p.Name(), "-workload") {
				own = p
			}
		}
		rig.NoError(t, keychaintest.CheckProvider(own, req, keychain.Request{Target: req.Target, Workload: in("b")}))
		c.cluster.Tokens.Store(0)
		recheck := func(what string, exchanges int64) (err error) {
			req.Previous, err = own.Fetch(t.Context(), req)
			rig.Equal(t, "exchanges after "+what, c.cluster.Tokens.Load(), exchanges)
			return err
		}
		rig.NoError(t, recheck("the first", 1))
		rig.NoError(t, recheck("no change", 1))
		rig.Equal(t, "rechecked after", req.Previous.MaxAge, 20*time.Second)

		account, _ := c.cluster.ServiceAccount(t.Context(), "a", "default")
		account.UID = "made anew"
		c.cluster.SetAccount("a/default", account)
		rig.NoError(t, recheck("a new ServiceAccount", 2))
		kept := req.Previous

		_, another := c.identify(host, "b")
		c.cluster.Annotate("a/default", another...)
		rig.Error(t, recheck("a changed annotation", 3), keychain.ProviderDenied)
		req.Previous = kept
		c.cluster.Annotate("a/default")
		rig.NoError(t, recheck("a removed annotation", 3))
		rig.Equal(t, "credentials", len(req.Previous.Credentials), 0)
	})
}

func TestOtherAnnotations(t *testing.T) {
	c := newClouds(t)
	role, _ := c.identify(ecrHost, "a")
	client, _ := c.identify(acrHost, "a")
	c.google.AddProvider(federation, "//iam.googleapis.com/"+federation)
	for name, tt := range map[string]struct {
		host, principal string
		annotations     []string
	}{
		"the kubelet's role":    {ecrHost, role, []string{"eks.amazonaws.com/ecr-role-arn", role, roleKey, role + "-of-the-app"}},
		"the kubelet's client":  {acrHost, client, []string{"kubernetes.azure.com/acr-client-id", client, "kubernetes.azure.com/acr-tenant-id", c.azure.TenantID, clientKey, "app"}},
		"the default tenant":    {acrHost, client, []string{clientKey, client}},
		"GKE, as itself":        {gcpHost, subject("a"), []string{"iam.gke.io/enable-wi-image-pull", "true"}},
		"federation, as itself": {gcpHost, subject("a"), []string{federationKey, federation}},
	} {
		t.Run(name, func(t *testing.T) {
			c.cluster.Annotate("a/default", tt.annotations...)
			c.registries[tt.host].Allow(tt.principal, "app", keychaintest.CanPull)
			_, resolver := rig.Start(t, c.Network, keychain.Options{IsolateWorkloads: true}, c.tenantProviders()...)
			rig.Resolves(t, resolver.For(in("a")), tt.host+"/app:v1", c.digests[tt.host])
		})
	}
}

func TestAudiences(t *testing.T) {
	eachCloud(t, func(t *testing.T, c *clouds, host string) {
		digest := c.enrol(host, "a")
		start := func() *resolve.Resolver {
			_, resolver := rig.Start(t, c.Network, keychain.Options{},
				ecr.NewWorkloadIdentity(ecr.WorkloadIdentityOptions{Cluster: c.cluster, Transport: c.Transport(), Audience: "mine"}),
				acr.NewWorkloadIdentity(acr.WorkloadIdentityOptions{Cluster: c.cluster, Transport: c.Transport(), Audience: "mine"}),
				gcp.NewWorkloadIdentity(gcp.WorkloadIdentityOptions{Cluster: c.cluster, Transport: c.Transport(), Audience: "mine", FederationProvider: federation}))
			return resolver.For(in("a"))
		}
		c.google.AddProvider(federation, "another")
		rig.Fails(t, start(), host+"/a/app:v1", keychain.ProviderDenied, "audience")
		c.aws.Trust("arn:aws:iam::111122223333:role/a", subject("a"), "mine")
		c.azure.Trust("a", subject("a"), "mine")
		c.google.AddProvider(federation, "mine")
		rig.Resolves(t, start(), host+"/a/app:v1", digest)
	})
}

func TestBadAnnotations(t *testing.T) {
	c := newClouds(t)
	for _, tt := range []struct {
		host        string
		annotations []string // the first is the bad one
	}{
		{ecrHost, []string{roleKey, keychaintest.SecretMark}},
		{ecrHost, []string{roleKey, "arn:aws:iam::111122223333:user/a"}},
		{ecrHost, []string{roleKey, "arn:aws:iam::111122223333:role/a\n"}},
		{gcpHost, []string{accountKey, "a@project.iam.gserviceaccount.com/../../evil"}},
		{gcpHost, []string{accountKey, "a@evil.example"}},
		{gcpHost, []string{federationKey, "https://evil.example/" + federation}},
		{gcpHost, []string{"iam.gke.io/enable-wi-image-pull", "yes"}},
		{acrHost, []string{tenantKey, "../evil.example", clientKey, "a"}},
		{acrHost, []string{tenantKey, "adfs", clientKey, "a"}},
		{acrHost, []string{clientKey, "a&scope=b"}},
		{acrHost, []string{"kubernetes.azure.com/acr-tenant-id", "", "kubernetes.azure.com/acr-client-id", "a"}},
	} {
		c.cluster.Annotate("a/default", tt.annotations...)
		_, resolver := rig.Start(t, c.Network, keychain.Options{}, c.tenantProviders()...)
		rig.Fails(t, resolver.For(in("a")), tt.host+"/app:v1", keychain.InvalidConfig, "annotation "+tt.annotations[0]+" of serviceaccount a/default")
	}
	rig.Equal(t, "tokens requested, and requests to any cloud", int(c.cluster.Tokens.Load())+c.requests(), 0)
}

func TestTokenStaysInItsPartition(t *testing.T) {
	c := newClouds(t)
	c.Setenv("AWS_REGION", "")
	c.cluster.Annotate("a/default", roleKey, "arn:aws-cn:iam::111122223333:role/a", clientKey, "a")
	chain := rig.Chain(t, keychain.Options{}, c.tenantProviders()...)
	for _, host := range []string{ecrHost, "111122223333.dkr.ecr.cn-north-1.amazonaws.com.cn", "acme.azurecr.cn"} {
		_, err := chain.For(in("a")).Resolve(rig.Repo(host + "/app"))
		rig.Error(t, err, keychain.PartitionMismatch)
	}
	rig.Equal(t, "tokens requested", c.cluster.Tokens.Load(), 0)
}

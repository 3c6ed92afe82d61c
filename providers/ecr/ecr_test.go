package ecr_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/ecr"
	"github.com/ctxchain/ctxchain/resolve"
)

const (
	oregon = "111122223333.dkr.ecr.us-west-2.amazonaws.com"
	image  = oregon + "/app:v1"
	user   = "arn:aws:iam::111122223333:user/dev"
)

func provider(n *keychaintest.Network, opts ecr.Options) keychain.Provider {
	opts.Transport, opts.MetadataTransport = n.Transport(), n.Transport()
	return ecr.New(opts)
}

func start(t *testing.T, n *keychaintest.Network) (*keychain.Chain, *resolve.Resolver) {
	return rig.Start(t, n, keychain.Options{}, provider(n, ecr.Options{}))
}

// pod is one on EKS, with an image in its region.
type pod struct {
	*keychaintest.AWS
	network  *keychaintest.Network
	digest   string
	chain    *keychain.Chain
	resolver *resolve.Resolver
}

func newPod(t *testing.T, opts keychaintest.EKSOptions) *pod {
	p := &pod{network: rig.Network(t)}
	p.AWS = p.network.EKS(opts)
	p.digest = p.Registry(oregon).Push("app:v1")
	p.chain, p.resolver = start(t, p.network)
	return p
}

func TestHosts(t *testing.T) {
	for _, tt := range []struct{ region, registry, api string }{
		{"us-east-1", "dkr.ecr.us-east-1.amazonaws.com", "api.ecr.us-east-1.amazonaws.com"},
		{"us-east-1", "dkr.ecr.eu-west-1.amazonaws.com", "api.ecr.eu-west-1.amazonaws.com"},
		{"us-east-1", "dkr-ecr.us-east-1.on.aws", "api.ecr.us-east-1.amazonaws.com"},
		{"us-east-1", "dkr.ecr-fips.us-east-1.amazonaws.com", "api.ecr-fips.us-east-1.amazonaws.com"},
		{"us-gov-west-1", "dkr-ecr-fips.us-gov-west-1.on.aws", "api.ecr-fips.us-gov-west-1.amazonaws.com"},
		{"cn-north-1", "dkr.ecr.cn-north-1.amazonaws.com.cn", "api.ecr.cn-north-1.amazonaws.com.cn"},
		{"cn-north-1", "dkr-ecr.cn-north-1.on.amazonwebservices.com.cn", "api.ecr.cn-north-1.amazonaws.com.cn"},
		{"eusc-de-east-1", "dkr.ecr.eusc-de-east-1.amazonaws.eu", "api.ecr.eusc-de-east-1.amazonaws.eu"},
		{"us-iso-east-1", "dkr.ecr.us-iso-east-1.c2s.ic.gov", "api.ecr.us-iso-east-1.c2s.ic.gov"},
		{"us-isob-east-1", "dkr.ecr.us-isob-east-1.sc2s.sgov.gov", "api.ecr.us-isob-east-1.sc2s.sgov.gov"},
		{"eu-isoe-west-1", "dkr.ecr.eu-isoe-west-1.cloud.adc-e.uk", "api.ecr.eu-isoe-west-1.cloud.adc-e.uk"},
		{"us-isof-south-1", "dkr.ecr.us-isof-south-1.csp.hci.ic.gov", "api.ecr.us-isof-south-1.csp.hci.ic.gov"},
		{"eu-west-1", "public.ecr.aws", "api.ecr-public.us-east-1.amazonaws.com"},
		{"eu-west-1", "ecr-public.aws.com", "api.ecr-public.us-east-1.amazonaws.com"},
	} {
		t.Run(tt.registry, func(t *testing.T) {
			n := rig.Network(t)
			aws := n.EKS(keychaintest.EKSOptions{Region: tt.region})
			_, resolver := start(t, n)
			for _, account := range []string{"000011112222.", "444455556666."} {
				host := tt.registry
				if strings.HasPrefix(host, "dkr") {
					host = account + host
				}
				rig.Resolves(t, resolver, host+"/app:v1", aws.Registry(host).Push("app:v1"))
			}
			rig.Equal(t, "tokens, for all accounts", aws.ECR.Count(), 1)
			rig.Equal(t, "the API", aws.ECR.Requests()[0].Host, tt.api)
			rig.Contains(t, aws.STS.Requests()[0].Host, "sts."+tt.region+".")
		})
	}
}

func TestExtraHost(t *testing.T) {
	p := newPod(t, keychaintest.EKSOptions{})
	logins, _ := rig.Logins(t, rig.Chain(t, keychain.Options{}, provider(p.network, ecr.Options{Hosts: map[string]string{"Mirror.example": "eu-west-1"}})), "mirror.example/app")
	rig.Contains(t, logins[0], "AWS:")
	rig.Equal(t, "the API", p.ECR.Requests()[0].Host, "api.ecr.eu-west-1.amazonaws.com")
}

func TestEndpointVariables(t *testing.T) {
	for _, general := range []bool{false, true} {
		t.Run(fmt.Sprint("AWS_ENDPOINT_URL ", general), func(t *testing.T) {
			p := newPod(t, keychaintest.EKSOptions{})
			p.network.Setenv("AWS_ENDPOINT_URL_ECR", p.ECR.URL())
			p.network.Setenv(map[bool]string{true: "AWS_ENDPOINT_URL", false: "AWS_ENDPOINT_URL_STS"}[general], p.STS.URL())
			const fips = "111122223333.dkr.ecr-fips.us-west-2.amazonaws.com"
			rig.Resolves(t, p.resolver, fips+"/app:v1", p.Registry(fips).Push("app:v1"))
			rig.Equal(t, "hosts", []string{"http://" + p.STS.Requests()[0].Host, "http://" + p.ECR.Requests()[0].Host}, []string{p.STS.URL(), p.ECR.URL()})
		})
	}
	t.Run("that the SDK cannot use", func(t *testing.T) {
		p := newPod(t, keychaintest.EKSOptions{})
		p.network.Setenv("AWS_ENDPOINT_URL_STS", p.STS.URL())
		p.network.Setenv("AWS_USE_FIPS_ENDPOINT", "true")
		rig.Fails(t, p.resolver, image, keychain.InvalidConfig, "FIPS")
	})
}

func TestPartitionMismatch(t *testing.T) {
	for name, identity := range map[string]keychaintest.EKSIdentity{"IRSA": keychaintest.IRSA, "Pod Identity": keychaintest.PodIdentity, "the node's role": keychaintest.NodeRole} {
		t.Run(name, func(t *testing.T) {
			p := newPod(t, keychaintest.EKSOptions{Region: "cn-north-1", Identity: identity})
			rig.Fails(t, p.resolver, image, keychain.PartitionMismatch, "partition aws-cn,", "us-west-2 is in partition aws;")
			rig.Equal(t, "requests to STS and ECR", p.STS.Count()+p.ECR.Count(), 0)
			rig.Equal(t, "degraded", p.chain.Status().Degraded(), false)
		})
	}
}

func TestPublicGoesOnAnonymously(t *testing.T) {
	for name, region := range map[string]string{"from GovCloud": "us-gov-west-1", "without the permission": "us-west-2"} {
		t.Run(name, func(t *testing.T) {
			n := rig.Network(t)
			aws := n.EKS(keychaintest.EKSOptions{Region: region})
			aws.ECR.SetFault(keychaintest.Fault{Status: 400, Body: `{"__type": "AccessDeniedException"}`})
			registry := aws.Registry("public.ecr.aws")
			registry.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
			chain, resolver := rig.Start(t, n, keychain.Options{FailFast: true}, provider(n, ecr.Options{}))
			digest := registry.Push("docker/nginx:1")
			rig.Resolves(t, resolver, "public.ecr.aws/docker/nginx:1", digest)
			registry.RevokeTokens() // it answers a lapsed token with a bare 400
			rig.Resolves(t, resolver, "public.ecr.aws/docker/nginx:1", digest)
			rig.Equal(t, "degraded", chain.Status().Degraded(), false)
		})
	}
}

func TestFailures(t *testing.T) {
	xml := func(code string) string {
		return "<ErrorResponse><Error><Code>" + code + "</Code><Message>no</Message></Error><RequestId>1</RequestId></ErrorResponse>"
	}
	for name, tt := range map[string]struct {
		sts    bool
		fault  keychaintest.Fault
		reason keychain.Reason
		texts  []string
	}{
		"no permission":     {false, keychaintest.Fault{Status: 400, Body: `{"__type": "x#AccessDeniedException", "message": "no"}`}, keychain.ProviderDenied, []string{"400 AccessDeniedException: no", "ecr:GetAuthorizationToken"}},
		"unknown keys":      {false, keychaintest.Fault{Status: 400, Body: `{"__type": "UnrecognizedClientException"}`}, keychain.ProviderDenied, []string{"region enabled"}},
		"throttled":         {false, keychaintest.Fault{Status: 400, Body: `{"__type": "ThrottlingException"}`}, keychain.ProviderThrottled, []string{"ThrottlingException"}},
		"down":              {false, keychaintest.Fault{Status: 500}, keychain.ProviderUnavailable, []string{"ECR in us-west-2", "500"}},
		"reset":             {false, keychaintest.Fault{Reset: true}, keychain.ProviderUnavailable, []string{"connection was lost"}},
		"no token":          {false, keychaintest.Fault{Status: 200, Body: `{"authorizationData": [{"authorizationToken": "` + keychaintest.SecretMark + `"}]}`}, keychain.ProviderUnavailable, []string{"no usable token"}},
		"nonsense":          {false, keychaintest.Fault{Status: 200, Body: `{"a": ` + keychaintest.SecretMark}, keychain.ProviderUnavailable, []string{"no usable token"}},
		"too much":          {false, keychaintest.Fault{Status: 200, Body: strings.Repeat(" ", 1<<20+1)}, keychain.ProviderUnavailable, []string{"limit of 1 MiB"}},
		"not trusted":       {true, keychaintest.Fault{Status: 403, Body: xml("AccessDenied")}, keychain.ProviderDenied, []string{"STS in us-west-2", "AccessDenied", "trust policy"}},
		"an unknown issuer": {true, keychaintest.Fault{Status: 400, Body: xml("InvalidIdentityToken")}, keychain.ProviderDenied, []string{"OIDC provider"}},
		"STS gives no keys": {true, keychaintest.Fault{Status: 200, Body: "<a/>"}, keychain.ProviderUnavailable, []string{"no usable token"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPod(t, keychaintest.EKSOptions{})
			p.network.Setenv("AWS_MAX_ATTEMPTS", "1")
			map[bool]*keychaintest.Server{true: p.STS, false: p.ECR}[tt.sts].SetFault(tt.fault)
			rig.Fails(t, p.resolver, image, tt.reason, append(tt.texts, "IRSA role "+p.Role)...)
			_, err := p.chain.Resolve(rig.Repo(oregon + "/app"))
			rig.Error(t, err, tt.reason)
			rig.Equal(t, "degraded", p.chain.Status().Degraded(), true)
			rig.Equal(t, "requests to IMDS", p.IMDS.Count(), 0)
		})
	}
}

func TestThrottledOnce(t *testing.T) {
	p := newPod(t, keychaintest.EKSOptions{})
	p.ECR.SetFault(keychaintest.Fault{Status: 400, Body: `{"__type": "ThrottlingException"}`, Times: 1})
	rig.Resolves(t, p.resolver, image, p.digest)
	rig.Equal(t, "STS calls, which the retry must not multiply", p.STS.Count(), 1)
}

func TestTenantsHostDegradesNothing(t *testing.T) {
	p := newPod(t, keychaintest.EKSOptions{Region: "us-east-1"})
	p.network.Setenv("AWS_MAX_ATTEMPTS", "1")
	for _, api := range []string{"api.ecr.us-nowhere-9", "api.ecr-fips.us-east-1", "api.ecr-public.us-east-1"} {
		p.network.SetDNS(api+".amazonaws.com", keychaintest.NoSuchHost)
	}
	p.ECR.SetFault(keychaintest.Fault{Status: 400, Body: `{"__type": "UnrecognizedClientException"}`})
	proxied := p.network.Transport().Clone()
	proxy, _ := url.Parse(p.network.Proxy().URL())
	proxied.Proxy = http.ProxyURL(proxy)
	for _, transport := range []http.RoundTripper{p.network.Transport(), proxied} {
		chain, before := rig.Chain(t, keychain.Options{}, ecr.New(ecr.Options{Transport: transport})), p.STS.Count()
		for host, reason := range map[string]keychain.Reason{
			"111122223333.dkr.ecr.us-nowhere-9.amazonaws.com": keychain.ProviderUnavailable, "111122223333.dkr.ecr.af-south-1.amazonaws.com": keychain.ProviderDenied,
			"111122223333.dkr.ecr-fips.us-east-1.amazonaws.com": keychain.ProviderUnavailable, "public.ecr.aws": keychain.ProviderUnavailable,
		} {
			rig.Equal(t, host, chain.Explain(t.Context(), rig.Repo(host+"/app"))[0].Reason, reason)
		}
		rig.Equal(t, "degraded", chain.Status().Degraded(), false)
		rig.Equal(t, "STS calls", p.STS.Count()-before, 1)
	}
}

func TestRevokedTokenIsReplaced(t *testing.T) {
	p := newPod(t, keychaintest.EKSOptions{})
	rig.Resolves(t, p.resolver, image, p.digest)
	p.RevokeTokens()
	rig.Resolves(t, p.resolver, image, p.digest)
	rig.Equal(t, "tokens", p.ECR.Count(), 2)
}

// The SDK's credential cache would stay wedged behind the first silent request.
func TestSilentEndpointWedgesNothing(t *testing.T) {
	for name, tt := range map[string]struct {
		identity keychaintest.EKSIdentity
		server   func(*pod) *keychaintest.Server
	}{
		"STS":                            {keychaintest.IRSA, func(p *pod) *keychaintest.Server { return p.STS }},
		"ECR":                            {keychaintest.IRSA, func(p *pod) *keychaintest.Server { return p.ECR }},
		"container credentials endpoint": {keychaintest.PodIdentity, func(p *pod) *keychaintest.Server { return p.PodIdentity }},
		"IMDS":                           {keychaintest.NodeRole, func(p *pod) *keychaintest.Server { return p.IMDS }},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPod(t, keychaintest.EKSOptions{Identity: tt.identity})
			own := provider(p.network, ecr.Options{})
			tt.server(p).SetFault(keychaintest.Fault{Hang: true, Times: 1}) // that request is never answered
			_, err := own.Fetch(rig.Within(t, 300*time.Millisecond), rig.Request(oregon+"/app"))
			rig.Error(t, err, keychain.ProviderTimeout, name)
			result, err := own.Fetch(t.Context(), rig.Request(oregon+"/app"))
			rig.NoError(t, err)
			rig.Equal(t, "credentials", len(result.Credentials), 1)
		})
	}
}

func TestIMDS(t *testing.T) {
	t.Run("hop limit 1 is named", func(t *testing.T) {
		p := newPod(t, keychaintest.EKSOptions{Identity: keychaintest.NodeRole, HopLimitOne: true})
		_, err := p.resolver.Digest(rig.Within(t, 6*time.Second), image)
		rig.Error(t, err, keychain.ProviderUnavailable, "IMDS", "hop limit", "IRSA", "Pod Identity")
	})
	t.Run("hop limit 1 does no harm where v1 is allowed", func(t *testing.T) {
		p := newPod(t, keychaintest.EKSOptions{Identity: keychaintest.NodeRole, HopLimitOne: true, AllowIMDSv1: true})
		rig.Resolves(t, p.resolver, image, p.digest)
	})
	t.Run("v1 is not used where it is disabled", func(t *testing.T) {
		p := newPod(t, keychaintest.EKSOptions{Identity: keychaintest.NodeRole, AllowIMDSv1: true})
		p.IMDS.SetFault(keychaintest.Fault{Method: http.MethodPut, Status: 403})
		p.network.Setenv("AWS_EC2_METADATA_V1_DISABLED", "true")
		rig.Fails(t, p.resolver, image, keychain.InvalidConfig, "V1_DISABLED")
	})
	t.Run("once it fails, its old keys are not used", func(t *testing.T) {
		p := newPod(t, keychaintest.EKSOptions{Identity: keychaintest.NodeRole})
		p.network.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", "") // the default address, on the fake network
		p.network.Setenv("AWS_DEFAULTS_MODE", "auto")
		rig.Resolves(t, p.resolver, image, p.digest)
		p.IMDS.SetFault(keychaintest.Fault{Status: 500})
		p.RevokeTokens()
		rig.Fails(t, p.resolver, image, keychain.ProviderUnavailable, "IMDS", "500")
		rig.Equal(t, "tokens", p.ECR.Count(), 1)
	})
	t.Run("an instance with no role is a note", func(t *testing.T) {
		p := newPod(t, keychaintest.EKSOptions{Identity: keychaintest.NodeRole})
		p.IMDS.SetFault(keychaintest.Fault{Path: "security-credentials", Status: 404})
		rig.Fails(t, p.resolver, image, keychain.Unauthorized, "this instance has no role")
	})
	t.Run("it is not asked where it is disabled", func(t *testing.T) {
		p := newPod(t, keychaintest.EKSOptions{Identity: keychaintest.NodeRole})
		p.network.Setenv("AWS_EC2_METADATA_DISABLED", "true")
		rig.Fails(t, p.resolver, image, keychain.Unauthorized, "AWS_EC2_METADATA_DISABLED")
		rig.Equal(t, "requests", p.IMDS.Count(), 0)
	})
}

func TestContract(t *testing.T) {
	p := newPod(t, keychaintest.EKSOptions{})
	rig.NoError(t, keychaintest.CheckProvider(provider(p.network, ecr.Options{}), rig.Request(oregon+"/app"), rig.Request("public.ecr.aws/a/b"),
		rig.Request("444455556666.dkr.ecr.us-west-2.amazonaws.com/app"), rig.Request("111122223333.dkr.ecr.cn-north-1.amazonaws.com.cn/app")))
}

func Example() {
	network := keychaintest.NewNetwork()
	defer network.Close()
	network.EKS(keychaintest.EKSOptions{}).Registry("111122223333.dkr.ecr.us-west-2.amazonaws.com").Push("app:v1")

	// Outside a test, leave the transports out.
	chain := keychain.New(keychain.Options{}, ecr.New(ecr.Options{Transport: network.Transport(), MetadataTransport: network.Transport()}))
	defer chain.Close()
	image, err := resolve.New(chain, resolve.Options{Transport: network.Transport()}).Digest(context.Background(), "111122223333.dkr.ecr.us-west-2.amazonaws.com/app:v1")
	fmt.Println(image.Trace, err)
	// Output: ecr IRSA role arn:aws:iam::111122223333:role/controller: accepted <nil>
}

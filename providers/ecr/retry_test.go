package ecr_test

import (
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	sdkecr "github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/aws/smithy-go/logging"

	"github.com/ctxchain/ctxchain/internal/test/cloudtest"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/ecr"
)

const (
	imdsAddress  = "169.254.169.254"
	imdsVariable = "AWS_EC2_METADATA_SERVICE_ENDPOINT"
)

func through(transport http.RoundTripper) keychain.Provider {
	return ecr.New(ecr.Options{Transport: transport, MetadataTransport: transport})
}

func fetchWith(t *testing.T, n *keychaintest.Network, fault cloudtest.Fault) cloudtest.Outcome {
	t.Helper()
	return cloudtest.Fetch(t, n, fault, through, rig.Request(oregon+"/app"))
}

func stsError(code, message string) string {
	return "<ErrorResponse><Error><Code>" + code + "</Code><Message>" + message + "</Message></Error></ErrorResponse>"
}

// onEKS returns a set-up in which, as on a real node, no variable names IMDS.
func onEKS(identity keychaintest.EKSIdentity) func(*keychaintest.Network) *keychaintest.AWS {
	return func(n *keychaintest.Network) *keychaintest.AWS {
		n.Setenv(imdsVariable, "")
		return n.EKS(keychaintest.EKSOptions{Identity: identity})
	}
}

// endpoints are all that a pod or a task asks on the way to a token.
var endpoints = map[string]struct {
	match string
	setUp func(*keychaintest.Network) *keychaintest.AWS
}{
	"ECS":          {"169.254.170.2/", func(n *keychaintest.Network) *keychaintest.AWS { return n.ECS("us-west-2") }},
	"Pod Identity": {"169.254.170.23/", onEKS(keychaintest.PodIdentity)},
	"IMDS":         {imdsAddress, onEKS(keychaintest.NodeRole)},
	"IMDS's keys":  {"security-credentials/node", onEKS(keychaintest.NodeRole)},
	"STS":          {"//sts.", onEKS(keychaintest.IRSA)},
	"ECR":          {"//api.ecr.", onEKS(keychaintest.IRSA)},
}

func wantRole(t *testing.T, aws *keychaintest.AWS, o cloudtest.Outcome) {
	t.Helper()
	if len(o.Credentials) != 1 {
		t.Fatalf("no credential after %s: %s", o.Took, o.Source())
	}
	rig.Equal(t, "the principal", aws.Principal(o.Credentials[0].Config.Password), aws.Role)
}

func TestPassingFaultsAreRetried(t *testing.T) {
	for name, endpoint := range endpoints {
		for kind, fault := range map[string]cloudtest.Fault{
			"500": {Status: 500}, "502": {Status: 502}, "503": {Status: 503}, "504": {Status: 504},
			"reset": {Err: cloudtest.ErrReset}, "refused": {Err: cloudtest.ErrRefused},
		} {
			t.Run(name+", "+kind+" twice", func(t *testing.T) {
				n := rig.Network(t)
				aws := endpoint.setUp(n)
				fault.Match, fault.Times = endpoint.match, 2
				o := fetchWith(t, n, fault)
				wantRole(t, aws, o)
				rig.Equal(t, "it was retried", o.Matched >= 3, true)
			})
		}
	}
}

func TestSlowOrBusyEndpoints(t *testing.T) {
	for name, tt := range map[string]struct {
		endpoint string
		fault    cloudtest.Fault
	}{
		"the Pod Identity agent answers after 7s": {"Pod Identity", cloudtest.Fault{Delay: 7 * time.Second}},
		"the Pod Identity agent says 429":         {"Pod Identity", cloudtest.Fault{Status: 429, Times: 2}},
		"ECS answers after 20s":                   {"ECS", cloudtest.Fault{Delay: 20 * time.Second}},
		"IMDS misses the first connections":       {"IMDS", cloudtest.Fault{Drop: true, Times: 2}},
		"IMDS leaves requests unanswered":         {"IMDS", cloudtest.Fault{Delay: cloudtest.Forever, Times: 2}},
		"IMDS leaves the last one unanswered":     {"IMDS's keys", cloudtest.Fault{Delay: cloudtest.Forever, Times: 2}},
		"IMDS takes a second each time":           {"IMDS", cloudtest.Fault{Delay: time.Second}},
		"STS cannot check the token":              {"STS", cloudtest.Fault{Status: 400, Body: stsError("InvalidIdentityToken", "no"), Times: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			n := rig.Network(t)
			aws := endpoints[tt.endpoint].setUp(n)
			tt.fault.Match = endpoints[tt.endpoint].match
			wantRole(t, aws, fetchWith(t, n, tt.fault))
		})
	}
}

func TestInvalidIdentityTokenDuringARefresh(t *testing.T) {
	for name, tt := range map[string]struct {
		times   int
		message string
	}{
		"once":                    {1, "no"},
		"while the issuer is out": {0, "Couldn't retrieve verification key from your identity provider"},
	} {
		t.Run(name, func(t *testing.T) {
			n := rig.Network(t)
			aws := n.EKS(keychaintest.EKSOptions{})
			fault := cloudtest.Fault{Match: "//sts.", After: 1, Times: tt.times, Status: 400, Body: stsError("InvalidIdentityToken", tt.message)}
			aws.SetTokenLifetime(10 * time.Minute)
			calls := cloudtest.Run(t, n, fault, func(t *testing.T, transport http.RoundTripper) {
				chain := rig.Chain(t, keychain.Options{}, through(transport))
				for _, wait := range []time.Duration{0, 9 * time.Minute, 20 * time.Second} { // the second starts the refresh
					time.Sleep(wait)
					_, err := chain.Resolve(rig.Repo(oregon + "/app"))
					rig.NoError(t, err)
				}
			})
			rig.Equal(t, "the refresh was retried", calls >= 3, true)
		})
	}
}

func TestThrottledEndpointSeesNoMoreThanFromTheSDK(t *testing.T) {
	for name, endpoint := range endpoints {
		for _, fault := range []cloudtest.Fault{
			{Status: 429}, {Status: 503},
			{Status: 400, Body: stsError("Throttling", "no")}, {Status: 400, Body: `{"__type": "ThrottlingException"}`},
		} {
			t.Run(fmt.Sprint(name, " ", fault.Status), func(t *testing.T) {
				n := rig.Network(t)
				endpoint.setUp(n)
				n.Setenv("AWS_CONFIG_FILE", os.DevNull) // the SDK has found the home directory before Isolate moved it
				n.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
				fault.Match = endpoint.match
				fromSDK := cloudtest.Run(t, n, fault, failWithSDK)
				o := fetchWith(t, n, fault)
				if len(o.Credentials) > 0 || o.Matched == 0 || o.Matched > fromSDK {
					t.Errorf("%d requests, and the SDK makes %d: %s", o.Matched, fromSDK, o.Source())
				}
			})
		}
	}
}

// failWithSDK tries to get a token as a plain user of the SDK does.
func failWithSDK(t *testing.T, transport http.RoundTripper) {
	ctx, client := rig.Within(t, cloudtest.Timeout), &http.Client{Transport: transport}
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion("us-west-2"), config.WithHTTPClient(client), config.WithLogger(logging.Nop{}),
		config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = client }))
	rig.NoError(t, err)
	if _, err = cfg.Credentials.Retrieve(ctx); err == nil { // inside the next call, its retries would be multiplied
		_, err = sdkecr.NewFromConfig(cfg).GetAuthorizationToken(ctx, &sdkecr.GetAuthorizationTokenInput{})
	}
	rig.Equal(t, "the SDK fails", err != nil, true)
}

func TestProbeOfIMDS(t *testing.T) {
	for name, tt := range map[string]struct {
		fault cloudtest.Fault
		took  time.Duration
	}{
		"connections are refused": {cloudtest.Fault{Err: cloudtest.ErrRefused}, 0},
		"packets are dropped":     {cloudtest.Fault{Drop: true}, 750 * time.Millisecond},
		"another server is there": {cloudtest.Fault{Status: 404}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			n := rig.Network(t)
			n.Setenv(imdsVariable, "")
			o := fetchWith(t, n, tt.fault)
			rig.NoError(t, o.Err)
			rig.Contains(t, o.Source(), "not on AWS")
			rig.Equal(t, "the simulated time", o.Took, tt.took)
		})
	}

	for name, setUp := range map[string]func(*keychaintest.Network){
		"a variable": func(n *keychaintest.Network) { n.Setenv(imdsVariable, "http://"+imdsAddress) },
		"the profile": func(n *keychaintest.Network) {
			n.WriteFile(".aws/config", []byte("[default]\ncredential_source = Ec2InstanceMetadata\nrole_arn = "+assumedRole+"\n"))
		},
	} {
		t.Run("is not for an IMDS that "+name+" names", func(t *testing.T) {
			n := rig.Network(t)
			n.Setenv(imdsVariable, "")
			setUp(n)
			rig.Error(t, fetchWith(t, n, cloudtest.Fault{Err: cloudtest.ErrRefused}).Err, keychain.ProviderUnavailable, "IMDS", "connection refused")
		})
	}
}

func TestHopLimitIsNamedInTime(t *testing.T) {
	for _, endpoint := range []string{"", "http://" + imdsAddress} {
		n := rig.Network(t)
		n.EKS(keychaintest.EKSOptions{Identity: keychaintest.NodeRole})
		n.Setenv(imdsVariable, endpoint)
		o := fetchWith(t, n, cloudtest.Fault{Match: "PUT ", Delay: cloudtest.Forever})
		rig.Error(t, o.Err, keychain.ProviderUnavailable, "IMDS", "hop limit", "IRSA")
		rig.Equal(t, "the simulated time", o.Took, 4*time.Second)
	}
}

func TestThrottledIMDSIsNotAskedForMoreTokensThanByTheSDK(t *testing.T) {
	for _, allowV1 := range []bool{true, false} {
		n := rig.Network(t)
		aws := n.EKS(keychaintest.EKSOptions{Identity: keychaintest.NodeRole, AllowIMDSv1: allowV1})
		n.Setenv(imdsVariable, "")
		o := fetchWith(t, n, cloudtest.Fault{Match: "PUT ", Status: 503})
		if allowV1 {
			wantRole(t, aws, o)
		}
		if o.Matched > 6 {
			t.Errorf("with IMDSv1 %t: %d requests for a token, and the SDK makes 6", allowV1, o.Matched)
		}
	}
}

func TestIMDSThatWantsATokenIsAskedAgainForOne(t *testing.T) {
	n := rig.Network(t)
	aws := onEKS(keychaintest.NodeRole)(n)
	wantRole(t, aws, fetchWith(t, n, cloudtest.Fault{Match: "PUT ", Status: 403, Times: 2}))
}

func TestInstanceRoleIsOfTheInstancesPartition(t *testing.T) {
	n := rig.Network(t)
	aws := onEKS(keychaintest.NodeRole)(n)
	n.Setenv("AWS_REGION", "us-gov-west-1")
	wantRole(t, aws, fetchWith(t, n, cloudtest.Fault{}))
}

func TestOnlyAWSProfileMustExist(t *testing.T) {
	n := rig.Network(t)
	aws := onEKS(keychaintest.NodeRole)(n)
	n.Setenv("AWS_DEFAULT_PROFILE", "absent")
	wantRole(t, aws, fetchWith(t, n, cloudtest.Fault{}))

	n.Setenv("AWS_PROFILE", "absent")
	rig.Error(t, fetchWith(t, n, cloudtest.Fault{}).Err, keychain.InvalidConfig, `"absent"`)
}

package acr_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/cloudtest"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/acr"
)

const (
	imdsAddress = "169.254.169.254"
	imdsToken   = "/metadata/identity/oauth2/token"
	entraHost   = "login.microsoftonline.com"
)

func through(transport http.RoundTripper) keychain.Provider {
	return acr.New(acr.Options{Transport: transport, MetadataTransport: transport})
}

func (p *pod) fetchWith(t *testing.T, fault cloudtest.Fault) cloudtest.Outcome {
	t.Helper()
	return cloudtest.Fetch(t, p.Network, fault, through, rig.Request(repo))
}

func (p *pod) wantPrincipal(t *testing.T, o cloudtest.Outcome, principal string) {
	t.Helper()
	if len(o.Credentials) != 1 {
		t.Fatalf("no credential after %s: %s", o.Took, o.Source())
	}
	rig.Equal(t, "the principal", p.Principal(o.Credentials[0].Config.Password), principal)
}

func withManagedIdentity(t *testing.T) *pod { return newPod(t, "", "node") }

func withWorkloadIdentity(t *testing.T) *pod { return newPod(t, "") }

func onAppService(t *testing.T) *pod {
	p := newLaptop(t)
	p.ClientID = "site"
	p.AppService(p.ClientID)
	return p
}

func TestPassingFaultsAreRetried(t *testing.T) {
	entraStatuses := []int{408, 429, 500, 502, 503, 504}
	for name, tt := range map[string]struct {
		newPod   func(*testing.T) *pod
		match    string
		statuses []int
		other    []cloudtest.Fault
	}{
		"IMDS": {withManagedIdentity, imdsToken, []int{404, 410, 429, 500, 501, 503},
			[]cloudtest.Fault{{Err: cloudtest.ErrReset, Times: 3}, {Err: cloudtest.ErrRefused, Times: 3}, {Delay: 25 * time.Second}}},
		"IMDS from its first request": {withManagedIdentity, imdsAddress, []int{410, 429, 500},
			[]cloudtest.Fault{{Err: cloudtest.ErrReset, Times: 1}, {Delay: 3 * time.Second}}},
		"App Service":  {onAppService, "/msi/token", entraStatuses, []cloudtest.Fault{{Delay: 25 * time.Second}}},
		"Entra ID":     {withWorkloadIdentity, entraHost, entraStatuses, []cloudtest.Fault{{Err: cloudtest.ErrReset, Times: 3}, {Err: cloudtest.ErrRefused, Times: 3}}},
		"the exchange": {withWorkloadIdentity, "/oauth2/exchange", entraStatuses, []cloudtest.Fault{{Err: cloudtest.ErrReset, Times: 3}, {Err: cloudtest.ErrRefused, Times: 3}}},
	} {
		for _, status := range tt.statuses {
			tt.other = append(tt.other, cloudtest.Fault{Status: status, Times: 3})
		}
		for _, fault := range tt.other {
			t.Run(fmt.Sprintf("%s: %d %v %s", name, fault.Status, fault.Err, fault.Delay), func(t *testing.T) {
				p := tt.newPod(t)
				p.push(host)
				fault.Match = tt.match
				o := p.fetchWith(t, fault)
				p.wantPrincipal(t, o, p.ClientID)
				rig.Equal(t, "every fault was met", o.Matched > fault.Times, true)
			})
		}
	}
}

func TestLastingFaults(t *testing.T) {
	for name, tt := range map[string]struct {
		newPod func(*testing.T) *pod
		fault  cloudtest.Fault
		reason keychain.Reason
		text   string
	}{
		"IMDS throttles":          {withManagedIdentity, cloudtest.Fault{Match: imdsAddress, Status: 429}, keychain.ProviderThrottled, "IMDS, asked for the managed"},
		"IMDS throttles tokens":   {withManagedIdentity, cloudtest.Fault{Match: imdsToken, Status: 429}, keychain.ProviderThrottled, "IMDS, asked for the managed"},
		"IMDS is being updated":   {withManagedIdentity, cloudtest.Fault{Match: imdsAddress, Status: 410}, keychain.ProviderUnavailable, "answered 410"},
		"App Service throttles":   {onAppService, cloudtest.Fault{Match: "/msi/token", Status: 429}, keychain.ProviderThrottled, "managed identity endpoint"},
		"Entra ID throttles":      {withWorkloadIdentity, cloudtest.Fault{Match: "/oauth2/v2.0/token", Status: 429}, keychain.ProviderThrottled, "Entra ID, asked for the workload identity"},
		"Entra ID is down":        {withWorkloadIdentity, cloudtest.Fault{Match: "/oauth2/v2.0/token", Status: 500}, keychain.ProviderUnavailable, "answered 500"},
		"Entra ID asks for a day": {withWorkloadIdentity, cloudtest.Fault{Match: "/oauth2/v2.0/token", Status: 429, Header: http.Header{"Retry-After": {"86400"}}}, keychain.ProviderThrottled, "429"},
	} {
		t.Run(name, func(t *testing.T) {
			p := tt.newPod(t)
			o := p.fetchWith(t, tt.fault)
			rig.Equal(t, "blamed on the target", rig.Error(t, o.Err, tt.reason, tt.text).TargetCaused, false)
			if fromSDK := cloudtest.Run(t, p.Network, tt.fault, failWithSDK); o.Matched > fromSDK {
				t.Errorf("%d requests, and the SDK makes %d", o.Matched, fromSDK)
			}
		})
	}
}

// failWithSDK tries to get a token as a plain user of the SDK does.
func failWithSDK(t *testing.T, transport http.RoundTripper) {
	credential, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{
		ClientOptions: azcore.ClientOptions{Transport: &http.Client{Transport: transport}},
	})
	rig.NoError(t, err)
	// MSAL keeps tokens in a package variable, so the scope is one that no other test has asked for.
	_, err = credential.GetToken(rig.Within(t, cloudtest.Timeout), policy.TokenRequestOptions{Scopes: []string{"api://" + rand.Text() + "/.default"}})
	rig.Equal(t, "the SDK fails", err != nil, true)
}

func TestProbe(t *testing.T) {
	for name, tt := range map[string]struct {
		fault cloudtest.Fault
		took  time.Duration
	}{
		"connections are refused": {cloudtest.Fault{Err: cloudtest.ErrRefused}, 0},
		"packets are dropped":     {cloudtest.Fault{Drop: true}, 750 * time.Millisecond},
		"another server is there": {cloudtest.Fault{Status: 404}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			p := newLaptop(t)
			o := p.fetchWith(t, tt.fault)
			rig.NoError(t, o.Err)
			rig.Contains(t, o.Source(), "not on Azure")
			rig.Equal(t, "the simulated time", o.Took, tt.took)

			p.Setenv("AZURE_CLIENT_ID", "app")
			rig.Error(t, p.fetchWith(t, tt.fault).Err, keychain.ProviderUnavailable, "AZURE_CLIENT_ID names")
		})
	}
	t.Run("is not for an identity that the settings choose", func(t *testing.T) {
		p := withManagedIdentity(t)
		p.push(host)
		p.Setenv("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential")
		p.wantPrincipal(t, p.fetchWith(t, cloudtest.Fault{Match: imdsAddress, Err: cloudtest.ErrRefused, Times: 3}), "node")
	})
}

func TestBrokenIdentityIsOneRow(t *testing.T) {
	var hosts []string
	for i := range 20 {
		hosts = append(hosts, fmt.Sprintf("r%d.azurecr.io", i))
	}
	for name, setUp := range map[string]func(*testing.T, *pod) (mend func()){
		"a wrong secret": func(_ *testing.T, p *pod) func() {
			p.asApp("AZURE_CLIENT_SECRET", secret)
			return func() { p.Setenv("AZURE_CLIENT_SECRET", p.Secret("app")) }
		},
		"az fails": func(t *testing.T, p *pod) func() {
			rig.Script(t, p.Network, "az", "exit 3")
			return func() { p.logIn(t, "az", registryResource) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newLaptop(t)
			p.push("*.azurecr.io")
			mend := setUp(t, p)
			cloudtest.Run(t, p.Network, cloudtest.Fault{}, func(t *testing.T, transport http.RoundTripper) {
				chain := cloudtest.Watch(t, through(transport))
				rig.Equal(t, "credentials", chain.Ask(hosts...), 0)
				chain.Want(1, "Degraded")
				rig.Equal(t, "rows", len(chain.Status().Rows), 1)
				rig.Equal(t, "the hosts shared one try", p.Entra.Count() <= 2, true)
				mend()
				time.Sleep(2 * time.Second)
				rig.Equal(t, "credentials for a new host", chain.Ask(host), 1)
				chain.Want(0, "Degraded Ready")
			})
		})
	}
}

func TestThrottledProbeIsNotRepeated(t *testing.T) {
	p := withManagedIdentity(t)
	p.push(host)
	o := p.fetchWith(t, cloudtest.Fault{Match: "/metadata/instance/", Status: 429})
	p.wantPrincipal(t, o, "node")
	rig.Equal(t, "requests for the cloud's name", o.Matched, 1)
}

func TestServerThatAnswersTheProbeGetsTheSDKsTimeAndRetries(t *testing.T) {
	for _, fault := range []cloudtest.Fault{{Err: cloudtest.ErrReset, Times: 2}, {Delay: 7 * time.Second}} {
		p := withManagedIdentity(t)
		p.push(host)
		fault.Match = imdsToken
		p.wantPrincipal(t, cloudtest.Fetch(t, p.Network, fault, func(next http.RoundTripper) keychain.Provider {
			return through(netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
				if strings.HasPrefix(req.URL.Path, "/metadata/instance/") { // a proxy that passes on only requests for tokens
					return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody}, nil
				}
				return next.RoundTrip(req)
			}))
		}, rig.Request(repo)), "node")
	}
}

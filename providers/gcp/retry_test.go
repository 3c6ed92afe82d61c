package gcp_test

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/compute/metadata"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/test/cloudtest"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/gcp"
)

const hostVariable = "GCE_METADATA_HOST"

func through(transport http.RoundTripper) keychain.Provider {
	return gcp.New(gcp.Options{Hosts: []string{"mirror.example"}, Transport: transport, MetadataTransport: transport})
}

func fetchWith(t *testing.T, n *keychaintest.Network, fault cloudtest.Fault) cloudtest.Outcome {
	t.Helper()
	return cloudtest.Fetch(t, n, fault, through, rig.Request(repo))
}

func wantPrincipal(t *testing.T, google *keychaintest.Google, o cloudtest.Outcome, principal string) {
	t.Helper()
	if len(o.Credentials) != 1 {
		t.Fatalf("no credential after %s: %s", o.Took, o.Source())
	}
	rig.Equal(t, "the principal", google.Principal(o.Credentials[0].Config.Password), principal)
}

func TestPassingFaultsAreRetried(t *testing.T) {
	for name, tt := range map[string]struct {
		fault cloudtest.Fault
		// evenUnnamed is set if it is retried where nothing says that there is a server.
		evenUnnamed bool
	}{
		"500":                     {cloudtest.Fault{Status: 500, Times: 5}, true},
		"503":                     {cloudtest.Fault{Status: 503, Times: 5}, true},
		"429":                     {cloudtest.Fault{Status: 429, Times: 5}, true},
		"a slow answer":           {cloudtest.Fault{Delay: 4500 * time.Millisecond}, true},
		"a reset":                 {cloudtest.Fault{Err: cloudtest.ErrReset, Times: 5}, true},
		"a cut answer":            {cloudtest.Fault{Err: io.ErrUnexpectedEOF, Times: 5}, true},
		"a refused connection":    {cloudtest.Fault{Err: cloudtest.ErrRefused, Times: 5}, false},
		"a connection is dropped": {cloudtest.Fault{Drop: true, Times: 5}, false},
		"no answer":               {cloudtest.Fault{Delay: cloudtest.Forever, Times: 5}, false},
	} {
		t.Run(name, func(t *testing.T) {
			n := rig.Network(t)
			google := n.GKE()
			wantPrincipal(t, google, fetchWith(t, n, tt.fault), google.ServiceAccount)

			n.Setenv(hostVariable, "")
			if tt.evenUnnamed {
				wantPrincipal(t, google, fetchWith(t, n, tt.fault), google.ServiceAccount)
			}
			tt.fault.After = 1 // an earlier answer says as much as the variable
			cloudtest.Run(t, n, tt.fault, func(t *testing.T, transport http.RoundTripper) {
				own := through(transport)
				for range 2 {
					result, err := own.Fetch(rig.Within(t, cloudtest.Timeout), rig.Request(repo))
					wantPrincipal(t, google, cloudtest.Outcome{Result: result, Err: err}, google.ServiceAccount)
				}
			})
		})
	}
}

func TestPodsFirstSeconds(t *testing.T) {
	for product, retried := range map[string]bool{"Google Compute Engine\n": true, "ThinkPad\n": false} {
		n := rig.Network(t)
		n.GKE()
		n.Setenv(hostVariable, "")
		file := n.WriteFile("product_name", []byte(product))
		o := cloudtest.Fetch(t, n, cloudtest.Fault{Err: cloudtest.ErrRefused, Times: 5}, func(transport http.RoundTripper) keychain.Provider {
			return gcp.WithProductFile(through(transport), file)
		}, rig.Request(repo))
		rig.Equal(t, "a credential on "+product, len(o.Credentials) == 1, retried)
	}
}

func TestThrottledServerSeesNoMoreThanFromTheSDK(t *testing.T) {
	for _, status := range []int{429, 503} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			n := rig.Network(t)
			n.GKE()
			fault := cloudtest.Fault{Status: status}
			fromSDK := cloudtest.Run(t, n, fault, func(t *testing.T, transport http.RoundTripper) {
				_, err := metadata.NewClient(&http.Client{Transport: transport}).GetWithContext(t.Context(), "instance/service-accounts/default/token")
				rig.Equal(t, "the SDK fails", err != nil, true)
			})
			o := fetchWith(t, n, fault)
			rig.Contains(t, o.Source(), fmt.Sprint("answered ", status))
			rig.Equal(t, "requests", o.Matched, fromSDK)
		})
	}
}

func TestProbe(t *testing.T) {
	for name, tt := range map[string]struct {
		fault  cloudtest.Fault
		took   time.Duration
		reason keychain.Reason
		text   string
	}{
		"connections are refused":         {cloudtest.Fault{Err: cloudtest.ErrRefused}, 0, "", "not on Google Cloud"},
		"packets are dropped":             {cloudtest.Fault{Drop: true}, 750 * time.Millisecond, "", "not on Google Cloud"},
		"another server is there":         {cloudtest.Fault{Status: 404}, 0, "", "not on Google Cloud"},
		"it accepts, and does not answer": {cloudtest.Fault{Delay: cloudtest.Forever}, 4800 * time.Millisecond, keychain.ProviderTimeout, "metadata server"},
	} {
		t.Run(name, func(t *testing.T) {
			n := rig.Network(t)
			n.Setenv(hostVariable, "")
			o := fetchWith(t, n, tt.fault)
			rig.Contains(t, o.Source(), tt.text)
			rig.Equal(t, "the reason", keychain.ReasonOf(o.Err), tt.reason)
			rig.Equal(t, "the simulated time", o.Took, tt.took)
			rig.Equal(t, "requests", o.Matched, 1)
		})
	}
}

func TestNamedServerThatRefusesIsOneDegradedRow(t *testing.T) {
	n := rig.Network(t)
	n.GKE()
	cloudtest.Run(t, n, cloudtest.Fault{Err: cloudtest.ErrRefused, Times: 12}, func(t *testing.T, transport http.RoundTripper) {
		chain := cloudtest.Watch(t, through(transport))
		rig.Equal(t, "credentials", chain.Ask("gcr.io", "mirror.example"), 0)
		chain.Want(1, "Degraded")
		rig.Contains(t, chain.Status().Rows[0].Message, "metadata server", "connection refused")
		time.Sleep(2 * time.Second)
		rig.Equal(t, "credentials afterwards", chain.Ask("gcr.io"), 1)
		chain.Want(0, "Degraded Ready")
	})
}

// GKE hands out the same token until five minutes are left, so a refresh may bring nothing new.
func TestRepeatedTokenIsNotFetchedInALoop(t *testing.T) {
	p := newPod(t)
	p.SetTokenLifetime(6 * time.Minute)
	rig.Equal(t, "the second token", fetchWith(t, p.network, cloudtest.Fault{}).Credentials[0].Config, fetchWith(t, p.network, cloudtest.Fault{}).Credentials[0].Config)

	before := p.Metadata.Count()
	p.Registry("eu.gcr.io").Push("app:v1")
	p.network.Registry("us.gcr.io", keychaintest.RegistryOptions{}).Push("app:v1") // it refuses the token
	for range 20 {
		_, err := p.resolver.Digest(t.Context(), "eu.gcr.io/app:v1")
		rig.NoError(t, err)
		rig.Fails(t, p.resolver, "us.gcr.io/app:v1", keychain.Unauthorized)
	}
	rig.Equal(t, "metadata requests: the first, and one after a refusal", p.Metadata.Count()-before, 2)
}

func TestNamedServerThatHangsIsReportedAfterOneTry(t *testing.T) {
	n := rig.Network(t)
	n.GKE()
	o := fetchWith(t, n, cloudtest.Fault{Delay: cloudtest.Forever})
	rig.Error(t, o.Err, keychain.ProviderTimeout, "metadata server")
	rig.Equal(t, "the time", o.Took, 5*time.Second)
	rig.Equal(t, "requests", o.Matched, 6)
}

func TestSlowFirstTryOutlastsALaterOneThatFails(t *testing.T) {
	n := rig.Network(t)
	google := n.GKE()
	o := cloudtest.Fetch(t, n, cloudtest.Fault{Delay: 4 * time.Second}, func(slow http.RoundTripper) keychain.Provider {
		var tries atomic.Int32
		return through(netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			if tries.Add(1) > 1 {
				return nil, cloudtest.ErrReset
			}
			return slow.RoundTrip(req)
		}))
	}, rig.Request(repo))
	wantPrincipal(t, google, o, google.ServiceAccount)
}

func TestSubjectTokenFromAMetadataAddressHasTheWholeTimeout(t *testing.T) {
	n := rig.Network(t)
	n.Setenv(adcName, n.WriteFile("external.json", []byte(`{"type": "external_account", "audience": "pool",
		"subject_token_type": "urn:ietf:params:oauth:token-type:jwt", "credential_source": {"url": "http://169.254.169.254/subject"}}`)))
	o := fetchWith(t, n, cloudtest.Fault{Drop: true})
	rig.Equal(t, "the simulated time", o.Took, cloudtest.Timeout)
}

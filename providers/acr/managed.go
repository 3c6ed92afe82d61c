package acr

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/AzureAD/microsoft-authentication-library-for-go/apps/managedidentity"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

const (
	// cloudNameURL is where IMDS tells which of Azure's clouds the machine is in.
	cloudNameURL = "http://169.254.169.254/metadata/instance/compute/azEnvironment?api-version=2021-02-01&format=text"
	// imdsLongestPause is the SDK's longest pause between two tries at IMDS.
	imdsLongestPause = 25 * time.Second
	// sdkProbeTime is how long DefaultAzureCredential waits to hear from IMDS.
	sdkProbeTime = time.Second
)

// A managedIdentity is the identity that Azure gives to the machine. A virtual machine
// gets its tokens from the instance metadata service (IMDS). App Service, Cloud Shell
// and others name an endpoint of their own in the environment. See
// https://learn.microsoft.com/entra/identity/managed-identities-azure-resources/how-to-use-vm-token.
type managedIdentity struct {
	*provider
	// selector is the identity's client ID or resource ID, or "" for the machine's only one.
	selector string
	home     authority
	// required is set if the settings choose a managed identity and nothing else.
	required bool
	// hasFallback is set if az or azd can be asked in its place.
	hasFallback bool
}

func (m managedIdentity) name() string {
	return strings.TrimSpace("the managed identity " + scrub.Name(m.selector))
}

func (m managedIdentity) source() source {
	s := source{name: m.name(), token: m.token}
	if m.required {
		s.cloud = m.home.cloud
	}
	return s
}

func (m managedIdentity) token(ctx context.Context, res resource) (entraToken, *miss) {
	client := cloud.NewMetadata(m.opts.MetadataTransport)
	defer client.Close()
	switch kind, _ := managedidentity.GetSource(); kind { // it has no errors
	case managedidentity.DefaultToIMDS:
		return m.fromIMDS(ctx, client, res)
	case managedidentity.ServiceFabric:
		return m.fromServiceFabric(ctx, client, res)
	default:
		token, failed := cloud.Call(ctx, client.Send, func(ctx context.Context, httpClient *http.Client) (entraToken, error) {
			return m.request(ctx, httpClient, res, entraLongestPause)
		})
		if failed != nil {
			return entraToken{}, m.explain(client, failed, "the managed identity endpoint")
		}
		return token, nil
	}
}

// request gets a token with the SDK's credential, and its retries.
func (m managedIdentity) request(ctx context.Context, client *http.Client, res resource, longestPause time.Duration) (entraToken, error) {
	opts := &azidentity.ManagedIdentityCredentialOptions{ClientOptions: azcore.ClientOptions{Transport: client, Retry: retryOptions(ctx, longestPause)}}
	if strings.HasPrefix(m.selector, "/") {
		opts.ID = azidentity.ResourceID(m.selector)
	} else if m.selector != "" {
		opts.ID = azidentity.ClientID(m.selector)
	}
	credential, err := azidentity.NewManagedIdentityCredential(opts)
	if err != nil {
		return entraToken{}, err
	}
	request := tokenRequest(res)
	// The claims are not sent. They make MSAL skip its process-wide cache, which would keep a revoked token.
	request.Claims = "{}"
	token, err := credential.GetToken(ctx, request)
	return entraToken{value: token.Token, expires: token.ExpiresOn, identity: m.name(), cloud: m.home.cloud}, err
}

// fromIMDS gets a token from IMDS. Unless it is known that there is one, it probes
// first, by asking for the cloud's name. IMDS answers that at once, while a token
// may take it long.
func (m managedIdentity) fromIMDS(ctx context.Context, client *cloud.Client, res resource) (entraToken, *miss) {
	known := func() bool { return m.required || m.seenIMDS.Load() }
	limits, cloudName := m.probeLimits(), m.home.cloud
	var probe cloud.Answer
	if !known() {
		probe = m.askCloudName(ctx, client, limits)
		if probe.Unreachable() || probe.Silent() {
			return entraToken{}, m.explainProbe(client, &cloud.Failed{Answer: probe})
		}
		cloudName = cmp.Or(cloudName, cloudNamed(probe))
		if probe.Status != 0 { // there is a server, so the SDK's time applies
			limits = cloud.Limits{}
		}
	}

	// Another cloud's metadata server answers 404, which the SDK would retry for
	// minutes. So the retries are only for a server that may be Azure's.
	send := func(req *http.Request) cloud.Answer {
		if known() {
			return client.Send(req)
		}
		a := client.SendWithin(req, limits)
		m.noteAnswer(a)
		mayPass := a.Overloaded() || (a.Fault != nil && probe.Status != 0)
		a.Final = a.Final || (!known() && !a.OK() && !mayPass)
		return a
	}
	token, failed := cloud.Call(ctx, send, func(ctx context.Context, httpClient *http.Client) (entraToken, error) {
		return m.request(ctx, httpClient, res, imdsLongestPause)
	})
	switch {
	case failed != nil && !known() && !failed.Unsent():
		return entraToken{}, m.explainProbe(client, failed)
	case failed != nil:
		return entraToken{}, m.explain(client, failed, "Azure's IMDS")
	}
	m.seenIMDS.Store(true)
	if token.cloud = cloudName; cloudName == "" && probe.Status != http.StatusTooManyRequests {
		token.cloud = cloudNamed(m.askCloudName(ctx, client, cloud.Limits{Total: sdkProbeTime}))
	}
	return token, nil
}

// probeLimits gives IMDS more time if AZURE_CLIENT_ID names an identity. That variable
// is also set on machines that log in with az, so it does not remove the limits.
func (m managedIdentity) probeLimits() cloud.Limits {
	limits := cloud.ProbeLimits()
	if m.selector != "" {
		limits.Connect = sdkProbeTime
		if !m.hasFallback {
			limits.Total = 0
		}
	}
	return limits
}

func (m managedIdentity) askCloudName(ctx context.Context, client *cloud.Client, limits cloud.Limits) cloud.Answer {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, cloudNameURL, nil) // the URL is valid
	req.Header.Set("Metadata", "true")
	a := client.SendWithin(req, limits)
	m.noteAnswer(a)
	return a
}

// cloudNamed returns the cloud in an answer from cloudNameURL, or "".
func cloudNamed(a cloud.Answer) string {
	c, _ := cloudhost.AzureCloudNamed(string(a.Body))
	return c.Name
}

// noteAnswer remembers that this machine is on Azure, if the answer has one of IMDS's marks.
func (m managedIdentity) noteAnswer(a cloud.Answer) {
	if strings.HasPrefix(a.Header.Get("Server"), "IMDS/") || a.Status == http.StatusGone || cloudNamed(a) != "" || bytes.Contains(a.Body, []byte(`"error_description"`)) {
		m.seenIMDS.Store(true)
	}
}

// explainProbe explains a failure at the address of IMDS, where nothing has shown
// that this machine is on Azure. The search always goes on.
func (m managedIdentity) explainProbe(client *cloud.Client, failed *cloud.Failed) *miss {
	absent := cloud.NotOn("Azure", failed.Answer)
	if absent == nil {
		return &miss{failure: client.Failure(failed, "Azure's IMDS", m.name()), unavailable: true}
	}
	missed := &miss{absent: absent}
	if m.selector != "" {
		missed.ifAlone = &keychain.Error{
			Reason:  keychain.ProviderUnavailable,
			Message: "AZURE_CLIENT_ID names " + m.name() + ", and Azure's IMDS is not there",
			Hint:    "outside Azure, set AZURE_CLIENT_SECRET too; with workload identity, label the pod azure.workload.identity/use=true",
		}
	}
	return missed
}

// explain explains a failure of an endpoint that is Azure's. The search goes on
// where DefaultAzureCredential's does: if the endpoint cannot be used or gives no
// JSON, or if it answers 400 and no particular identity was asked for.
func (m managedIdentity) explain(client *cloud.Client, failed *cloud.Failed, service string) *miss {
	if failed.Unsent() {
		return &miss{failure: cloud.Invalid(m.name()+" cannot be used: "+client.Quote(failed.Err.Error()), ""), unavailable: true}
	}
	missed := &miss{
		failure: cloud.Advise(client.Failure(failed, service, m.name()), "check that the identity is assigned to this machine, and that AZURE_CLIENT_ID is its client ID"),
		unavailable: failed.OK() || (failed.Status == http.StatusBadRequest && m.selector == "") ||
			(failed.Status == http.StatusForbidden && bytes.Contains(failed.Body, []byte("unreachable"))), // Docker Desktop's proxy
	}
	switch _, message := failed.Problem(); {
	case strings.Contains(message, "Multiple user assigned identities"):
		missed.failure.Reason, missed.failure.Hint = keychain.InvalidConfig, "set AZURE_CLIENT_ID to the client ID of the identity to use"
	case !strings.Contains(message, "Identity not found"):
		missed.mayHaveARM = failed.Status == http.StatusBadRequest
	case m.selector == "" && !m.required:
		return &miss{absent: &cloud.Absent{Note: "this Azure machine has no managed identity"}}
	}
	return missed
}

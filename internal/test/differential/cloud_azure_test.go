package differential

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/test/differential/gencloud"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/acr"
)

const (
	imdsProbe = gencloud.Metadata + "/other"
	imdsToken = gencloud.Metadata + "/token"
)

func TestCloudAzure(t *testing.T) {
	cloudComparison{
		generate: gencloud.Azure,
		vendor:   azureLogin,
		// MSAL has one cache of managed identities' tokens for the whole process, but
		// reuses none that has under five minutes left. The fake's last an hour.
		vendorClock: 57 * time.Minute,
		provider: func(transport http.RoundTripper) keychain.Provider {
			return acr.New(acr.Options{Transport: transport, MetadataTransport: transport})
		},
		differences: []difference{
			{"a quick probe where nothing says that there is an IMDS", func(c cloudCase) bool {
				last := c.ours.wire.LastMetadataFault()
				tooSlow := last.Kind == gencloud.SlowConnect && last.Delay > 750*time.Millisecond
				return os.Getenv("AZURE_CLIENT_ID") == "" && tooSlow && c.ours.calls(imdsToken) == 0
			}},
			{"a 404 without the marks of IMDS is another cloud's", func(c cloudCase) bool {
				return !c.ours.wire.HeardMetadata() && c.ours.wire.LastMetadataFault().Status() == http.StatusNotFound
			}},
			{"IMDS is still asked after a fault that makes the SDK go on to az or azd", func(c cloudCase) bool {
				gaveUpAtProbe := c.vendor.calls(imdsProbe) > 0 && c.vendor.calls(imdsToken) == 0
				return gaveUpAtProbe && c.ours.calls(imdsToken) > 0 && (c.ours.sameIdentity(c.healthy) || c.ours.says("Azure's IMDS") || c.ours.took >= fetchTimeout)
			}},
		},
	}.check(t)
}

// azureLogin gets a token from the default credential, and exchanges it through the
// SDK's pipeline, which has the retries that the SDK's client for registries has.
func azureLogin(ctx context.Context, transport http.RoundTripper, host string) (login authn.AuthConfig, err error) {
	options := policy.ClientOptions{Transport: &http.Client{Transport: transport}}
	credential, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: options})
	if err != nil {
		return login, err
	}
	token, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{gencloud.ACRResource + "/.default"}})
	if err != nil {
		return login, err
	}

	req, err := runtime.NewRequest(ctx, http.MethodPost, "https://"+host+"/oauth2/exchange")
	if err != nil {
		return login, err
	}
	form := url.Values{"grant_type": {"access_token"}, "service": {host}, "access_token": {token.Token}}
	if err := req.SetBody(streaming.NopCloser(strings.NewReader(form.Encode())), "application/x-www-form-urlencoded"); err != nil {
		return login, err
	}
	resp, err := runtime.NewPipeline("differential", "v0.0.0", runtime.PipelineOptions{}, &options).Do(req)
	if err != nil {
		return login, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return login, runtime.NewResponseError(resp)
	}
	var answer struct {
		RefreshToken string `json:"refresh_token"`
	}
	err = runtime.UnmarshalAsJSON(resp, &answer)
	return authn.AuthConfig{Username: "00000000-0000-0000-0000-000000000000", Password: answer.RefreshToken}, err
}

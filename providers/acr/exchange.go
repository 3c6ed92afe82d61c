package acr

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

const (
	// refreshTokenUser tells ACR that the password is a refresh token.
	refreshTokenUser = "00000000-0000-0000-0000-000000000000"
	// assumedLife is the life of a refresh token that does not state one. ACR's last about three hours.
	assumedLife = time.Hour
)

// checkCloud refuses a host of another cloud than the identity's, where both are known.
func checkCloud(identity, home, host string) error {
	target, ok := cloudhost.ACR(host)
	if !ok || home == "" || home == target.Name {
		return nil
	}
	return &keychain.Error{
		Reason:  keychain.PartitionMismatch,
		Message: fmt.Sprintf("%s is in %s, and the registry in %s", identity, home, target.Name),
		Hint:    "use a registry in the identity's cloud; if the identity is in the registry's, set AZURE_AUTHORITY_HOST to https://" + target.Authority,
	}
}

// exchange trades an Entra token for the registry's own refresh token. See
// https://github.com/Azure/acr/blob/master/docs/AAD-OAuth.md.
//
// Its failures concern this registry only.
func exchange(ctx context.Context, transport http.RoundTripper, host string, token entraToken) (keychain.Credential, error) {
	if err := checkCloud(token.identity, token.cloud, host); err != nil {
		return keychain.Credential{}, err
	}
	form := url.Values{"grant_type": {"access_token"}, "service": {host}, "access_token": {token.value}}
	if token.tenant != "" {
		form.Set("tenant", token.tenant)
	}
	registry := cloud.NewAPI(transport)
	defer registry.Close()
	send := func(req *http.Request) cloud.Answer {
		a := registry.Send(req)
		// The SDK would retry any fault for seconds, even a mistyped registry's name.
		a.Final = a.Fault != nil && !a.Fault.Passing && a.Fault.Kind != netfault.Unreachable
		return a
	}
	refreshToken, failed := cloud.Call(ctx, send, func(ctx context.Context, client *http.Client) (string, error) {
		return postForm(ctx, client, "https://"+host+"/oauth2/exchange", form)
	})
	if failed != nil {
		failure := registry.Failure(failed, "the registry's token exchange", token.identity)
		failure.TargetCaused = true
		hint := "check that the registry is in the identity's tenant, that the identity has AcrPull on it (in ABAC mode, Container Registry Repository Reader), and its firewall"
		if token.forARM {
			hint += "; the identity has only a token for Azure Resource Manager, which the registry's authentication-as-arm setting must allow"
		}
		return keychain.Credential{}, cloud.Advise(failure, hint)
	}
	return keychain.Credential{
		Config:  &authn.AuthConfig{Username: refreshTokenUser, Password: refreshToken},
		Source:  token.identity,
		Expires: expiry(refreshToken),
	}, nil
}

// postForm sends the exchange with the SDK's retries, and returns the refresh token.
func postForm(ctx context.Context, client *http.Client, target string, form url.Values) (string, error) {
	req, err := runtime.NewRequest(ctx, http.MethodPost, target)
	if err != nil {
		return "", err
	}
	if err := req.SetBody(streaming.NopCloser(strings.NewReader(form.Encode())), "application/x-www-form-urlencoded"); err != nil {
		return "", err
	}
	var body struct {
		RefreshToken string `json:"refresh_token"`
	}
	if err := sendWithRetries(client, req, &body); err != nil || body.RefreshToken == "" {
		return "", cmp.Or(err, cloud.ErrNoToken)
	}
	return body.RefreshToken, nil
}

// sendWithRetries sends a request through the SDK's pipeline, and decodes the JSON of a successful response.
func sendWithRetries[T any](client *http.Client, req *policy.Request, into *T) error {
	resp, err := runtime.NewPipeline("", "", runtime.PipelineOptions{}, &policy.ClientOptions{
		Transport: client, Retry: retryOptions(req.Raw().Context(), entraLongestPause), Telemetry: policy.TelemetryOptions{Disabled: true},
	}).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices || json.NewDecoder(resp.Body).Decode(into) != nil {
		return cloud.ErrNoToken
	}
	return nil
}

// expiry returns the "exp" claim of a refresh token. The exchange's response has no other.
func expiry(jwt string) time.Time {
	_, rest, _ := strings.Cut(jwt, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(encoded, "="))
	var claims struct{ Exp uint32 }
	if err != nil || json.Unmarshal(payload, &claims) != nil || claims.Exp == 0 {
		return time.Now().Add(assumedLife)
	}
	return time.Unix(int64(claims.Exp), 0)
}

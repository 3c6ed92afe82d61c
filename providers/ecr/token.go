package ecr

import (
	"context"
	"encoding/base64"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

// token calls GetAuthorizationToken. It uses keys that have been fetched already,
// so that a retry of this call does not fetch them again.
func (f *fetch) token(ctx context.Context, s session) (keychain.Credential, error) {
	if e := f.checkKeys(s.id, s.keys); e != nil {
		return keychain.Credential{}, e
	}
	call, hint := apiCall{serviceECR, f.target.Region, s.id.name}, "allow ecr:GetAuthorizationToken to this identity"
	if f.target.Public {
		call.service, hint = serviceECRPublic, "allow ecr-public:GetAuthorizationToken and sts:GetServiceBearerToken to this identity"
	}
	f.api.Hide(s.keys.SecretAccessKey)
	credential, failed := cloud.Call(ctx, f.api.Send, func(ctx context.Context, client *http.Client) (keychain.Credential, error) {
		token, expires, err := f.getAuthorizationToken(ctx, f.configFor(client, f.target.Region, s.keys))
		if err != nil {
			return keychain.Credential{}, err
		}
		decoded, _ := base64.StdEncoding.DecodeString(aws.ToString(token)) // a malformed token has no password
		user, password, _ := strings.Cut(string(decoded), ":")
		if password == "" {
			return keychain.Credential{}, cloud.ErrNoToken
		}
		return keychain.Credential{Config: &authn.AuthConfig{Username: user, Password: password}, Source: s.id.name, Expires: aws.ToTime(expires)}, nil
	})
	if failed == nil {
		return credential, nil
	}
	// ECR does not know these keys. If the home region is in another partition, that is the likely cause.
	if e := f.homeMismatch(s.id.name); e != nil && s.id.partition == "" && isUnknownKeys(failed) {
		e.Message = "ECR does not know the keys: it seems that " + e.Message
		return keychain.Credential{}, e
	}
	return keychain.Credential{}, f.failure(call, failed, hint)
}

// getAuthorizationToken returns the encoded token of the registry, and when it expires.
func (f *fetch) getAuthorizationToken(ctx context.Context, cfg aws.Config) (*string, *time.Time, error) {
	options := func(o *ecr.Options) {
		if f.target.FIPS && o.BaseEndpoint == nil { // the SDK refuses FIPS together with a custom endpoint
			o.EndpointOptions.UseFIPSEndpoint = aws.FIPSEndpointStateEnabled
		}
	}
	if f.target.Public {
		options = asPublic(ctx, cfg)
	}
	out, err := ecr.NewFromConfig(cfg, options).GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{})
	if err != nil || len(out.AuthorizationData) == 0 {
		return nil, nil, err
	}
	return out.AuthorizationData[0].AuthorizationToken, out.AuthorizationData[0].ExpiresAt, nil
}

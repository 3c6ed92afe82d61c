package differential

import (
	"context"
	"encoding/base64"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	ecrapi "github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/aws/smithy-go/logging"
	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/test/differential/gencloud"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/ecr"
)

func TestCloudAWS(t *testing.T) {
	cloudComparison{
		generate:     gencloud.AWS,
		vendor:       awsLogin,
		vendorLimits: gencloud.Limits{Connect: 250 * time.Millisecond, Answer: 500 * time.Millisecond},
		provider: func(transport http.RoundTripper) keychain.Provider {
			return ecr.New(ecr.Options{Transport: transport, MetadataTransport: transport})
		},
	}.check(t)
}

// awsLogin calls ECR in the registry's region, with the SDK's default configuration.
func awsLogin(ctx context.Context, transport http.RoundTripper, host string) (authn.AuthConfig, error) {
	// The SDK fixes these paths when the process starts, and each machine has another home.
	defer func(configs, credentials []string) {
		config.DefaultSharedConfigFiles, config.DefaultSharedCredentialsFiles = configs, credentials
	}(config.DefaultSharedConfigFiles, config.DefaultSharedCredentialsFiles)
	config.DefaultSharedConfigFiles = []string{config.DefaultSharedConfigFilename()}
	config.DefaultSharedCredentialsFiles = []string{config.DefaultSharedCredentialsFilename()}

	client, region := &http.Client{Transport: transport}, strings.Split(host, ".")[3]
	cfg, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(client), config.WithDefaultRegion(region), config.WithLogger(logging.Nop{}),
		config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = client }))
	if err != nil {
		return authn.AuthConfig{}, err
	}
	out, err := ecrapi.NewFromConfig(cfg, func(o *ecrapi.Options) { o.Region = region }).GetAuthorizationToken(ctx, nil)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	pair, err := base64.StdEncoding.DecodeString(*out.AuthorizationData[0].AuthorizationToken)
	user, password, _ := strings.Cut(string(pair), ":")
	return authn.AuthConfig{Username: user, Password: password}, err
}

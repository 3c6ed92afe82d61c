package differential

import (
	"context"
	"encoding/base64"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	ecrapi "github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/aws/aws-sdk-go-v2/service/sts"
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
		differences: []difference{
			{"a quick probe where nothing says that there is an IMDS", func(c cloudCase) bool {
				return os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT") == "" && !c.ours.wire.HeardMetadata() && c.ours.says("not on AWS")
			}},
			{"a container's role is of its region's partition", func(c cloudCase) bool {
				return c.ours.calls("agent") > 0 && c.ours.says("the partition was taken from the region")
			}},
		},
	}.check(t)
}

// awsLogin calls ECR in the registry's region, with the SDK's default configuration.
//
// It gets the keys before each call that is signed with them. Left to itself, a client
// gets them inside its own retries, so that an endpoint's three tries become nine, and
// three times as many again for each role. No throttled endpoint should see that many.
func awsLogin(ctx context.Context, transport http.RoundTripper, host string) (authn.AuthConfig, error) {
	// The SDK fixes these paths when the process starts, and each machine has another home.
	defer func(configs, keyFiles []string) {
		config.DefaultSharedConfigFiles, config.DefaultSharedCredentialsFiles = configs, keyFiles
	}(config.DefaultSharedConfigFiles, config.DefaultSharedCredentialsFiles)
	config.DefaultSharedConfigFiles = []string{config.DefaultSharedConfigFilename()}
	config.DefaultSharedCredentialsFiles = []string{config.DefaultSharedCredentialsFilename()}

	client, region := &http.Client{Transport: transport}, strings.Split(host, ".")[3]
	cfg, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(client), config.WithDefaultRegion(region), config.WithLogger(logging.Nop{}),
		config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = client }),
		config.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) {
			if base, ok := o.Client.(*sts.Client); ok {
				o.Client = keysFirst{base}
			}
		}))
	if err != nil {
		return authn.AuthConfig{}, err
	}
	keys, err := cfg.Credentials.Retrieve(ctx)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	cfg.Credentials = credentials.StaticCredentialsProvider{Value: keys}
	out, err := ecrapi.NewFromConfig(cfg, func(o *ecrapi.Options) { o.Region = region }).GetAuthorizationToken(ctx, nil)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	pair, err := base64.StdEncoding.DecodeString(*out.AuthorizationData[0].AuthorizationToken)
	user, password, _ := strings.Cut(string(pair), ":")
	return authn.AuthConfig{Username: user, Password: password}, err
}

// keysFirst is a client of STS that gets its keys before it begins a call.
type keysFirst struct{ client *sts.Client }

func (k keysFirst) AssumeRole(ctx context.Context, in *sts.AssumeRoleInput, _ ...func(*sts.Options)) (*sts.AssumeRoleOutput, error) {
	keys, err := k.client.Options().Credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	return k.client.AssumeRole(ctx, in, func(o *sts.Options) { o.Credentials = credentials.StaticCredentialsProvider{Value: keys} })
}

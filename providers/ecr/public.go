package ecr

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// asPublic makes ECR's client call GetAuthorizationToken of ECR Public. The two calls
// differ only in their endpoint, two names, and a list in the response. The SDK's
// client for ECR Public would add 270 KB to every program for this one call. See
// https://docs.aws.amazon.com/AmazonECRPublic/latest/APIReference/API_GetAuthorizationToken.html.
func asPublic(ctx context.Context, cfg aws.Config) func(*ecr.Options) {
	return func(o *ecr.Options) {
		o.BaseEndpoint = customPublicEndpoint(ctx, cfg)
		if o.BaseEndpoint == nil {
			o.BaseEndpoint, o.EndpointOptions = aws.String(publicEndpoint(o.EndpointOptions)), ecr.EndpointResolverOptions{}
		}
		o.HTTPClient = listingClient{o.HTTPClient}
		o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue("X-Amz-Target", "SpencerFrontendService.GetAuthorizationToken"))
		ecr.WithSigV4SigningName("ecr-public")(o)
	}
}

// publicEndpoint returns the URL of ECR Public's API, which is in one region only.
func publicEndpoint(opts ecr.EndpointResolverOptions) string {
	fips, dualStack := opts.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled, opts.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled
	switch {
	case fips && dualStack:
		return "https://api.ecr-public-fips.us-east-1.api.aws"
	case fips:
		return "https://api.ecr-public-fips.us-east-1.amazonaws.com"
	case dualStack:
		return "https://ecr-public.us-east-1.api.aws"
	}
	return "https://api.ecr-public.us-east-1.amazonaws.com"
}

// An endpointSource is the environment or a profile, as aws.Config.ConfigSources has them.
type endpointSource interface {
	GetServiceBaseEndpoint(ctx context.Context, service string) (url string, found bool, err error)
	GetIgnoreConfiguredEndpoints(ctx context.Context) (ignore, found bool, err error)
}

// customPublicEndpoint returns the endpoint that the settings give ECR Public, or nil. See
// https://docs.aws.amazon.com/sdkref/latest/guide/feature-ss-endpoints.html.
func customPublicEndpoint(ctx context.Context, cfg aws.Config) *string {
	if os.Getenv("AWS_ENDPOINT_URL") != "" && os.Getenv("AWS_ENDPOINT_URL_ECR_PUBLIC") == "" {
		return cfg.BaseEndpoint // any variable comes before the profile
	}
	var custom *string
	ignoreIsSet := false
	for _, source := range cfg.ConfigSources {
		source, ok := source.(endpointSource)
		if !ok {
			continue
		}
		// Neither of the SDK's sources returns an error.
		ignore, found, _ := source.GetIgnoreConfiguredEndpoints(ctx)
		if ignore && !ignoreIsSet {
			return cfg.BaseEndpoint
		}
		ignoreIsSet = ignoreIsSet || found
		if url, found, _ := source.GetServiceBaseEndpoint(ctx, "ECR PUBLIC"); found && custom == nil {
			custom = &url
		}
	}
	return cmp.Or(custom, cfg.BaseEndpoint)
}

// A listingClient puts the one token in ECR Public's response into a list, as ECR does.
type listingClient struct{ next aws.HTTPClient }

func (c listingClient) Do(req *http.Request) (*http.Response, error) {
	resp, err := c.next.Do(req)
	if err != nil || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	defer resp.Body.Close()
	var public struct{ AuthorizationData json.RawMessage }
	_ = json.NewDecoder(resp.Body).Decode(&public) // the list is empty if the response is malformed
	list := slices.Concat([]byte(`{"authorizationData":[`), public.AuthorizationData, []byte("]}"))
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(list)), int64(len(list))
	return resp, nil
}

package ecr

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"

	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

const (
	ecsAddress  = "169.254.170.2"
	fullURIName = "AWS_CONTAINER_CREDENTIALS_FULL_URI"
)

func (f *fetch) hasContainer() bool {
	return f.env.ContainerCredentialsRelativePath != "" || f.env.ContainerCredentialsEndpoint != ""
}

// container returns the identity that ECS or the EKS Pod Identity agent gives. See
// https://docs.aws.amazon.com/sdkref/latest/guide/feature-container-credentials.html.
func (f *fetch) container() identity {
	name, endpoint := "the Pod Identity role", f.env.ContainerCredentialsEndpoint
	hint := "check the pod's Pod Identity association, and that its role trusts pods.eks.amazonaws.com"
	if path := f.env.ContainerCredentialsRelativePath; path != "" {
		name, endpoint, hint = "the ECS task role", "http://"+ecsAddress+path, "check the task definition's task role"
	}
	return identity{name: name, get: func(ctx context.Context) (_ aws.Credentials, err error) {
		if err := checkEndpoint(ctx, endpoint); err != nil {
			return aws.Credentials{}, err
		}
		token := f.env.ContainerAuthorizationToken
		if path := os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"); path != "" {
			if token, err = cloud.ReadToken(path); err != nil {
				return aws.Credentials{}, err
			}
		}
		agent := cloud.NewMetadata(f.opts.MetadataTransport)
		defer agent.Close()
		keys, failed := retrieve(ctx, agent.Send, func(client *http.Client) aws.CredentialsProvider {
			return endpointcreds.New(endpoint, func(o *endpointcreds.Options) { o.HTTPClient, o.AuthorizationToken = client, strings.TrimSpace(token) })
		})
		switch {
		case failed == nil:
			return keys, nil
		case failed.Unsent():
			return keys, cloud.Invalid("the container credentials endpoint cannot be called: "+agent.Quote(failed.Err.Error()), "check the AWS_CONTAINER_ variables")
		}
		return keys, cloud.Advise(agent.Failure(failed, "the container credentials endpoint", name), hint)
	}}
}

// checkEndpoint applies the rule of the SDK's default chain: without TLS, the pod's
// token may go only to loopback or to the address of the ECS or EKS agent.
func checkEndpoint(ctx context.Context, endpoint string) error {
	refusal := cloud.Invalid(fullURIName+" is neither https nor on loopback or the ECS or EKS agent's address", "")
	u, err := url.Parse(endpoint)
	switch {
	case err == nil && u.Scheme == "https":
		return nil
	case err != nil || u.Scheme != "http":
		return refusal
	}
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", u.Hostname())
	if ctx.Err() != nil {
		return cloud.Foreign(ctx.Err(), "the DNS lookup for "+fullURIName, ctx.Err())
	}
	isRemote := func(addr netip.Addr) bool {
		return !addr.IsLoopback() && !slices.Contains([]string{ecsAddress, "169.254.170.23", "fd00:ec2::23"}, addr.Unmap().String())
	}
	if err != nil || slices.ContainsFunc(addrs, isRemote) {
		return refusal
	}
	return nil
}

// Package ecr gets tokens for Amazon ECR, in every partition, and for ECR Public.
//
// It chooses the process's identity as the AWS SDK does, and uses the first of:
//
//  1. Options.Config;
//  2. static keys in the environment;
//  3. IRSA, that is $AWS_WEB_IDENTITY_TOKEN_FILE and $AWS_ROLE_ARN;
//  4. the profile: keys, a role, a web identity, SSO, login_session or credential_process;
//  5. ECS or EKS Pod Identity;
//  6. the instance's role, from IMDS.
//
// If that identity fails, the next is not tried. Requests are retried by the SDK's
// own rules, for as long as the context allows. The SDK also renews an SSO or
// login_session login, and saves the new one in its cache under ~/.aws.
//
// One token serves all the accounts of a region.
package ecr

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ctxchain/ctxchain/internal/child"
	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cause"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

// Options configure the provider.
type Options struct {
	// Hosts maps further registries, such as a proxy in front of ECR, to the
	// region whose token they take.
	Hosts map[string]string
	// Config replaces the environment and the profile. Its Credentials are the
	// identity, and its HTTPClient, if set, replaces Transport.
	Config *aws.Config
	// RoleARN is a role to assume with the identity.
	RoleARN string
	// ExternalID is sent to STS when RoleARN is assumed.
	ExternalID string
	// Terminal lets the provider use this process's terminal. A profile's
	// credential_process then gets standard input and standard error, and the user is
	// asked for the code of a role that has mfa_serial. Keys that were obtained in
	// either way are reused until they expire. Set it only in a command-line tool,
	// and give the chain a Timeout that leaves time to type.
	Terminal bool
	// Transport is for STS, SSO and ECR. The default follows the proxy variables and $AWS_CA_BUNDLE.
	Transport http.RoundTripper
	// MetadataTransport is for IMDS, ECS and Pod Identity. The default never uses a proxy.
	MetadataTransport http.RoundTripper
}

// New returns the provider named "ecr".
func New(opts Options) keychain.Provider { return newProvider(opts) }

func newProvider(opts Options) *provider {
	p := &provider{
		opts: &opts, hosts: map[string]cloudhost.ECRHost{}, terminal: child.NewTerminal(opts.Terminal),
		sessions: keychain.SharedRead[*session]{AcrossWorkloads: true},
	}
	for host, region := range opts.Hosts {
		p.hosts[regname.Host(host)] = cloudhost.ECRHost{Partition: cloudhost.AWSPartition(region), Region: region}
	}
	return p
}

type provider struct {
	opts        *Options
	hosts       map[string]cloudhost.ECRHost
	privateOnly bool            // ECR Public is not served
	terminal    *child.Terminal // nil unless Options.Terminal is set
	seenIMDS    atomic.Bool     // IMDS has answered, so this is an EC2 instance
	sessions    keychain.SharedRead[*session]
}

func (*provider) Name() string { return "ecr" }

func (p *provider) registry(req keychain.Request) (cloudhost.ECRHost, bool) {
	host := regname.Host(req.Target.RegistryStr())
	if registry, ok := p.hosts[host]; ok {
		return registry, true
	}
	return cloudhost.ECR(host)
}

func (p *provider) Match(req keychain.Request) (keychain.Scope, bool) {
	registry, ok := p.registry(req)
	scope := keychain.Scope{Key: registry.Region, Shared: true, Need: keychain.Required, Health: cloud.Health}
	switch {
	case registry.Public:
		scope.Key, scope.Need, ok = "public", keychain.Optional, !p.privateOnly
	case registry.FIPS:
		scope.Key += " FIPS"
	}
	return scope, ok
}

func (p *provider) Fetch(ctx context.Context, req keychain.Request) (keychain.Result, error) {
	credential, err := p.credential(ctx, req, func(f *fetch) (session, error) { return f.ownSession(ctx) })
	failure, failed := errs.AsType[*keychain.Error](err)
	switch registry, _ := p.registry(req); {
	case !failed:
	case registry.Public && hasNoPublicLogin(failure):
		err = &cloud.Absent{Note: failure.Message, Slow: true}
	case registry.Partition != "aws":
		// From this partition, a fetch for ECR Public is empty without trying the identity.
		// The chain must not take that for the end of this failure.
		err = cause.ForThisScope(failure)
	}
	return cloud.Result(credential, err)
}

// hasNoPublicLogin reports whether a failure only shows that the identity cannot log
// in to ECR Public. Few identities may, and that registry works without a login.
func hasNoPublicLogin(failure *keychain.Error) bool {
	return failure.Reason == keychain.PartitionMismatch || (failure.Reason == keychain.ProviderDenied && failure.TargetCaused)
}

// credential gets the registry's token, in two steps: open gets the identity's
// keys, and then ECR in the registry's region is called with them.
func (p *provider) credential(ctx context.Context, req keychain.Request, open func(*fetch) (session, error)) (keychain.Credential, error) {
	f := &fetch{provider: p, req: req, api: cloud.NewAPI(p.opts.Transport)}
	defer f.api.Close()
	f.target, _ = p.registry(req)
	if err := f.load(ctx); err != nil {
		return keychain.Credential{}, err
	}
	s, err := open(f)
	if err != nil {
		return keychain.Credential{}, err
	}
	return f.token(ctx, s)
}

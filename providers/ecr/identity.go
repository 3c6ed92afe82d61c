package ecr

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/hint"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

// An identity is a way to get AWS keys.
type identity struct {
	name string
	// partition is "" unless the settings show which partition the keys will be for.
	partition string
	// usesSTS means that get calls STS, in the region that stsRegion returns.
	usesSTS bool
	// prompts means that get itself may ask the user for something.
	prompts bool
	get     func(context.Context) (aws.Credentials, error)
}

// ownIdentity returns the identity of the process itself.
func (f *fetch) ownIdentity() (identity, error) {
	id, err := f.baseIdentity()
	if err == nil && f.opts.RoleARN != "" {
		id = f.assumed(id, role{arn: f.opts.RoleARN, externalID: f.opts.ExternalID})
	}
	return id, err
}

// baseIdentity chooses among the sources, in the order of the SDK's default chain. See
// https://docs.aws.amazon.com/sdkref/latest/guide/standardized-credentials.html.
func (f *fetch) baseIdentity() (identity, error) {
	switch {
	case f.opts.Config != nil:
		return f.fromConfig()
	case f.env.Credentials.HasKeys():
		return static("the static keys in the environment", f.env.Credentials), nil
	case f.env.WebIdentityTokenFilePath != "" && f.env.RoleARN == "":
		return identity{}, cloud.Invalid("AWS_WEB_IDENTITY_TOKEN_FILE is set, and AWS_ROLE_ARN is not", "set both, as the EKS webhook does")
	case f.env.WebIdentityTokenFilePath != "":
		return f.webIdentity("IRSA role", role{arn: f.env.RoleARN, session: f.env.RoleSessionName}, tokenFile(f.env.WebIdentityTokenFilePath)), nil
	case f.badProfile != nil:
		return identity{}, f.badProfile
	}
	return f.fromProfile(&f.profile)
}

// fromConfig returns the identity in Options.Config.
func (f *fetch) fromConfig() (identity, error) {
	const name = "the caller's aws.Config"
	if f.config.Credentials == nil {
		return identity{}, cloud.Invalid(name+" has no Credentials", "")
	}
	return identity{name: name, get: func(ctx context.Context) (aws.Credentials, error) {
		keys, err := f.config.Credentials.Retrieve(ctx)
		if err == nil {
			return keys, nil
		}
		if _, ok := errs.AsType[*processcreds.ProviderError](err); ok {
			err = errors.New("its credential_process gave no keys") // the SDK's error quotes the program's output
		}
		response, answered := errs.AsType[*smithyhttp.ResponseError](err)
		if api, ok := errs.AsType[smithy.APIError](err); ok && answered {
			body, _ := json.Marshal(map[string]string{"code": api.ErrorCode(), "message": api.ErrorMessage()}) // strings always encode
			return keys, cloud.Rejected("AWS", name, response.HTTPStatusCode(), body)
		}
		return keys, cloud.Foreign(ctx.Err(), name, err)
	}}, nil
}

// fromProfile returns the identity of a profile. One that names no source, or does
// not exist, has the container's or the instance's role.
func (f *fetch) fromProfile(p *config.SharedConfig) (id identity, err error) {
	name := fmt.Sprintf("profile %q", p.Profile)
	assume := role{arn: p.RoleARN, session: p.RoleSessionName, externalID: p.ExternalID, mfaSerial: p.MFASerial, duration: aws.ToDuration(p.RoleDurationSeconds)}
	switch {
	case p.Source != nil:
		id, err = f.fromProfile(p.Source)
	case p.Credentials.HasKeys():
		id = static("the keys of "+name, p.Credentials)
	case p.CredentialSource != "":
		id, err = f.fromCredentialSource(name, p.CredentialSource)
	case p.WebIdentityTokenFile != "" && p.RoleARN == "":
		err = cloud.Invalid(name+" has web_identity_token_file, and no role_arn", "")
	case p.WebIdentityTokenFile != "":
		return f.webIdentity("role", assume, tokenFile(p.WebIdentityTokenFile)), nil
	case p.SSOSession != nil || p.SSOStartURL != "":
		id, err = f.sso(name, p)
	case p.LoginSession != "":
		id = f.consoleLogin(name, p)
	case p.CredentialProcess != "":
		id = f.process(name, p.CredentialProcess)
	case f.hasContainer():
		id = f.container()
	default:
		id = f.instance(false)
	}
	switch {
	case err != nil || p.RoleARN == "":
		return id, err
	case p.MFASerial != "" && f.terminal == nil:
		e := cloud.Invalid(name+" needs an MFA code, and this program does not ask for one", "use SSO or credential_process or, in a command-line tool, set ecr.Options.Terminal")
		e.HintKind = hint.Terminal
		return id, e
	}
	return f.assumed(id, assume), nil
}

func (f *fetch) fromCredentialSource(profile, source string) (identity, error) {
	switch {
	case source == "Ec2InstanceMetadata":
		return f.instance(true), nil
	case source == "EcsContainer" && f.hasContainer():
		return f.container(), nil
	}
	// "Environment" ends here too: if the environment had keys, no profile would be used.
	return identity{}, cloud.Invalid(fmt.Sprintf("%s has credential_source %q, which gives no keys here", profile, scrub.Name(source)), "")
}

func static(name string, keys aws.Credentials) identity {
	return identity{name: name, get: func(context.Context) (aws.Credentials, error) { return keys, nil }}
}

func tokenFile(path string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return cloud.ReadToken(path) }
}

// retrieve gets keys from the SDK credential provider that newProvider makes.
func retrieve(ctx context.Context, send cloud.Sender, newProvider func(*http.Client) aws.CredentialsProvider) (aws.Credentials, *cloud.Failed) {
	return cloud.Call(ctx, send, func(ctx context.Context, client *http.Client) (aws.Credentials, error) {
		keys, err := newProvider(client).Retrieve(ctx)
		if err == nil && !keys.HasKeys() {
			err = cloud.ErrNoToken
		}
		return keys, err
	})
}

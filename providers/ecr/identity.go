package ecr

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

const defaultSession = "ctxchain" // the SDK's has the time in it, which would show in errors

// An identity is a way to get AWS keys.
type identity struct {
	name      string
	partition string // "" if only the home region can tell
	// probe is set where it is not known that there is an identity at all.
	probe bool
	get   func(context.Context) (aws.Credentials, error)
}

// keys gets the identity's keys, unless they would be of no use at the target.
func (f *fetch) keys(ctx context.Context, id identity) (aws.Credentials, error) {
	if !id.probe {
		if err := f.checkPartition(id); err != nil {
			return aws.Credentials{}, err
		}
	}
	keys, err := id.get(ctx)
	if err != nil {
		return keys, err
	}
	f.api.Hide(keys.SecretAccessKey)
	return keys, f.checkPartition(id) // IMDS has told the home region by now
}

func (f *fetch) checkPartition(id identity) error {
	partition, hint := id.partition, "use a pull secret, or a copy in the identity's partition, to which resolve.Options.Hosts can rewrite this registry"
	if partition == "" {
		partition = cloudhost.AWSPartition(f.config.Region)
		hint += "; the partition was taken from the region " + scrub.Name(f.config.Region)
	}
	if partition == "" || f.target.Partition == "" || partition == f.target.Partition {
		return nil
	}
	return &keychain.Error{
		Reason:  keychain.PartitionMismatch,
		Message: fmt.Sprintf("%s is in partition %s, and the registry's region %s is in partition %s", id.name, partition, f.target.Region, f.target.Partition),
		Hint:    hint,
	}
}

func partitionOfARN(arn string) string {
	if parts := strings.SplitN(arn, ":", 3); len(parts) == 3 && parts[0] == "arn" {
		return parts[1]
	}
	return ""
}

func (f *fetch) ownIdentity() (identity, error) {
	id, err := f.baseIdentity()
	if err == nil && f.opts.RoleARN != "" {
		id = f.assumed(id, role{arn: f.opts.RoleARN, externalID: f.opts.ExternalID})
	}
	return id, err
}

func (f *fetch) baseIdentity() (identity, error) {
	switch {
	case f.opts.Config != nil:
		return f.callers()
	case f.env.Credentials.HasKeys():
		return static("the static keys in the environment", f.env.Credentials), nil
	case f.env.WebIdentityTokenFilePath != "" && f.env.RoleARN == "":
		return identity{}, cloud.Invalid("AWS_WEB_IDENTITY_TOKEN_FILE is set, and AWS_ROLE_ARN is not", "set both, as the EKS webhook does")
	case f.env.WebIdentityTokenFilePath != "":
		return f.webIdentity("IRSA role", role{arn: f.env.RoleARN, session: f.env.RoleSessionName}, tokenFile(f.env.WebIdentityTokenFilePath)), nil
	case f.unreadable != nil:
		return identity{}, f.unreadable
	}
	return f.fromProfile(&f.profile)
}

func (f *fetch) callers() (identity, error) {
	const name = "the caller's aws.Config"
	if f.config.Credentials == nil {
		return identity{}, cloud.Invalid(name+" has no Credentials", "")
	}
	return identity{name: name, get: func(ctx context.Context) (aws.Credentials, error) {
		keys, err := f.config.Credentials.Retrieve(ctx)
		if err == nil {
			return keys, nil
		}
		if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
			err = errors.New("its credential_process gave no keys") // the SDK quotes the output
		}
		response, answered := errors.AsType[*smithyhttp.ResponseError](err)
		if api, ok := errors.AsType[smithy.APIError](err); ok && answered {
			body, _ := json.Marshal(map[string]string{"code": api.ErrorCode(), "message": api.ErrorMessage()}) // strings always encode
			return keys, cloud.Rejected("AWS", name, response.HTTPStatusCode(), body)
		}
		return keys, cloud.Foreign(ctx.Err(), name, err)
	}}, nil
}

func (f *fetch) fromProfile(p *config.SharedConfig) (id identity, err error) {
	name := fmt.Sprintf("profile %q", p.Profile)
	assume := role{arn: p.RoleARN, session: p.RoleSessionName, externalID: p.ExternalID}
	switch {
	case p.Source != nil:
		id, err = f.fromProfile(p.Source)
	case p.Credentials.HasKeys():
		id = static("the keys of "+name, p.Credentials)
	case p.CredentialSource != "":
		id, err = f.fromSource(name, p.CredentialSource)
	case p.WebIdentityTokenFile != "" && p.RoleARN == "":
		err = cloud.Invalid(name+" has web_identity_token_file, and no role_arn", "")
	case p.WebIdentityTokenFile != "":
		return f.webIdentity("role", assume, tokenFile(p.WebIdentityTokenFile)), nil
	case p.SSOSession != nil || p.SSOStartURL != "":
		id, err = f.sso(name, p)
	case p.LoginSession != "":
		err = cloud.Invalid(name+" uses login_session, which cannot be renewed without writing to disk",
			"use a profile with credential_process = aws configure export-credentials --profile "+scrub.Name(p.Profile))
	case p.CredentialProcess != "":
		id = process(name, p.CredentialProcess)
	case f.hasContainer():
		id = f.container()
	default:
		id = f.instance()
	}
	switch {
	case err != nil || p.RoleARN == "":
		return id, err
	case p.MFASerial != "":
		return id, cloud.Invalid(name+" needs an MFA code, which a library cannot ask for", "use SSO or credential_process")
	}
	return f.assumed(id, assume), nil
}

func (f *fetch) fromSource(profile, source string) (identity, error) {
	switch {
	case source == "Ec2InstanceMetadata":
		return f.instance(), nil
	case source == "EcsContainer" && f.hasContainer():
		return f.container(), nil
	}
	// With keys in the environment no profile is read, so "Environment" has none here.
	return identity{}, cloud.Invalid(fmt.Sprintf("%s has credential_source %q, which gives no keys here", profile, scrub.Name(source)), "")
}

func static(name string, keys aws.Credentials) identity {
	return identity{name: name, get: func(context.Context) (aws.Credentials, error) { return keys, nil }}
}

func tokenFile(path string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) {
		return cloud.ReadToken(path)
	}
}

// A role is one to assume.
type role struct {
	arn, session, externalID string
}

func (r role) sessionName() *string { return aws.String(cmp.Or(r.session, defaultSession)) }

package ecr

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

// defaultSession is the role session name if none is set. The SDK's default has
// the time in it, which would make the text of AWS's errors change.
const defaultSession = "ctxchain"

// A role is an IAM role to assume. Only arn is required.
type role struct {
	arn, session, externalID, mfaSerial string
	duration                            time.Duration
}

// stsRegion returns the home region if it is in the registry's partition, since a
// private cluster may be unable to reach any other. Otherwise it returns the registry's.
func (f *fetch) stsRegion() string {
	if home := f.config.Region; home != "" && cloudhost.AWSPartition(home) == f.target.Partition {
		return home
	}
	return f.target.Region
}

// A webToken gives the SDK a web identity token that has been read already.
type webToken string

func (t webToken) GetIdentityToken() ([]byte, error) { return []byte(t), nil }

// webIdentity returns the identity that assumes r with an OIDC token. kind begins its name.
func (f *fetch) webIdentity(kind string, r role, token func(context.Context) (string, error)) identity {
	name := kind + " " + scrub.Line(r.arn)
	return identity{name: name, partition: partitionOfARN(r.arn), usesSTS: true, get: func(ctx context.Context) (aws.Credentials, error) {
		jwt, err := token(ctx)
		if err != nil {
			return aws.Credentials{}, err
		}
		region := f.stsRegion()
		keys, failed := retrieve(ctx, f.api.Send, func(client *http.Client) aws.CredentialsProvider {
			return stscreds.NewWebIdentityRoleProvider(sts.NewFromConfig(f.configFor(client, region, aws.Credentials{})), r.arn, webToken(jwt),
				func(o *stscreds.WebIdentityRoleOptions) { o.RoleSessionName = cmp.Or(r.session, defaultSession) })
		})
		if failed != nil {
			return keys, f.failure(apiCall{serviceSTS, region, name}, failed,
				"check that the role's trust policy allows this cluster's OIDC provider, this ServiceAccount and the token's audience")
		}
		return keys, nil
	}}
}

// assumed returns the identity that assumes r with the keys of base.
func (f *fetch) assumed(base identity, r role) identity {
	id := identity{
		name:      "role " + scrub.Line(r.arn) + " assumed with " + base.name,
		partition: partitionOfARN(r.arn),
		usesSTS:   true,
		prompts:   r.mfaSerial != "",
	}
	id.get = func(ctx context.Context) (aws.Credentials, error) {
		s, err := f.sharedSession(ctx, base)
		if absent, ok := errs.AsType[*cloud.Absent](err); ok {
			err = cloud.Invalid("there is no identity to assume "+scrub.Line(r.arn)+" with: "+absent.Note, "give this process an AWS identity")
		}
		if err != nil {
			return aws.Credentials{}, err
		}
		if e := f.checkKeys(base, s.keys); e != nil {
			return aws.Credentials{}, e
		}
		return f.assumeRole(ctx, id.name, r, s.keys)
	}
	return id
}

func (f *fetch) assumeRole(ctx context.Context, name string, r role, base aws.Credentials) (aws.Credentials, error) {
	options := stscreds.AssumeRoleOptions{RoleSessionName: cmp.Or(r.session, defaultSession), Duration: max(r.duration, stscreds.DefaultDuration)}
	hint := "allow sts:AssumeRole in the role's trust policy, and in the policy of the identity that assumes it"
	if r.externalID != "" {
		options.ExternalID = &r.externalID
	}
	if r.mfaSerial != "" {
		code, err := f.askMFACode(ctx, r.mfaSerial)
		if err != nil {
			return aws.Credentials{}, err
		}
		options.SerialNumber, options.TokenProvider = &r.mfaSerial, func() (string, error) { return code, nil }
		hint = "check the MFA code and mfa_serial, and " + hint
	}

	f.api.Hide(base.SecretAccessKey)
	region := f.stsRegion()
	keys, failed := retrieve(ctx, f.api.Send, func(client *http.Client) aws.CredentialsProvider {
		options.Client, options.RoleARN = sts.NewFromConfig(f.configFor(client, region, base)), r.arn
		return stscreds.NewAssumeRoleProvider(options.Client, r.arn, func(o *stscreds.AssumeRoleOptions) { *o = options })
	})
	if failed != nil {
		return keys, f.failure(apiCall{serviceSTS, region, name}, failed, hint)
	}
	return keys, nil
}

func (f *fetch) askMFACode(ctx context.Context, serial string) (string, error) {
	device := scrub.Line(serial)
	code, err := f.terminal.Prompt(ctx, "MFA code for "+device+": ")
	switch {
	case ctx.Err() != nil:
		return "", cloud.Foreign(ctx.Err(), "the prompt for the MFA code of "+device, ctx.Err())
	case err != nil:
		return "", cloud.Invalid("the MFA code of "+device+" cannot be asked for: "+err.Error(), "run this program in a terminal, or use SSO or credential_process")
	case code == "":
		return "", cloud.Invalid("no MFA code was typed for "+device, "")
	}
	return code, nil
}

package ecr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/logincreds"
	"github.com/aws/aws-sdk-go-v2/credentials/ssocreds"
	"github.com/aws/aws-sdk-go-v2/service/signin"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

// A savedLogin is a login that the AWS CLI has left in a cache file. When it has
// expired, the SDK renews it with the refresh token in the file, and rewrites the file.
type savedLogin struct {
	name    string // for errors: `the SSO login of profile "work"`
	service service
	command string // logs in again
	path    func() (string, error)
	// provider returns the SDK's provider that reads the file at path.
	provider func(client *http.Client, path string) aws.CredentialsProvider
}

// sso returns the identity of a profile that "aws sso login" has logged in. Only a
// profile with an sso_session has a refresh token. See
// https://docs.aws.amazon.com/sdkref/latest/guide/feature-sso-credentials.html.
func (f *fetch) sso(profile string, p *config.SharedConfig) (identity, error) {
	cacheKey, region := p.SSOStartURL, p.SSORegion
	if p.SSOSession != nil {
		cacheKey, region = p.SSOSession.Name, p.SSOSession.SSORegion
	}
	if region == "" || p.SSOAccountID == "" || p.SSORoleName == "" {
		return identity{}, cloud.Invalid(profile+" needs sso_region, sso_account_id and sso_role_name", "run aws configure sso")
	}
	name := fmt.Sprintf("SSO role %s of %s", scrub.Name(p.SSORoleName), profile)
	return f.fromLogin(name, cloudhost.AWSPartition(region), savedLogin{
		name: "the SSO login of " + profile, service: serviceSSO, command: "aws sso login --profile " + scrub.Name(p.Profile),
		path: func() (string, error) { return ssocreds.StandardCachedTokenFilepath(cacheKey) },
		provider: func(client *http.Client, path string) aws.CredentialsProvider {
			cfg := f.configFor(client, region, aws.Credentials{})
			return ssocreds.New(sso.NewFromConfig(cfg), p.SSOAccountID, p.SSORoleName, p.SSOStartURL, func(o *ssocreds.Options) {
				if p.SSOSession != nil {
					o.SSOTokenProvider = ssocreds.NewSSOTokenProvider(ssooidc.NewFromConfig(cfg), path)
				}
			})
		},
	}), nil
}

// consoleLogin returns the identity of a profile that "aws login" has logged in.
// Its login_session is the ARN of the user or role.
func (f *fetch) consoleLogin(profile string, p *config.SharedConfig) identity {
	name := "the login_session of " + profile
	return f.fromLogin(name, partitionOfARN(p.LoginSession), savedLogin{
		name: name, service: serviceSignIn, command: "aws login --profile " + scrub.Name(p.Profile),
		path: func() (string, error) {
			return logincreds.StandardCachedTokenFilepath(p.LoginSession, os.Getenv("AWS_LOGIN_CACHE_DIRECTORY"))
		},
		provider: func(client *http.Client, path string) aws.CredentialsProvider {
			cfg := f.configFor(client, cmp.Or(f.config.Region, p.Region, f.target.Region), aws.Credentials{})
			return logincreds.New(signin.NewFromConfig(cfg), path) // it rewrites the file, which keeps its permissions
		},
	})
}

// fromLogin returns the identity with this name and partition that gets its keys from login.
func (f *fetch) fromLogin(name, partition string, login savedLogin) identity {
	return identity{name: name, partition: partition, get: func(ctx context.Context) (aws.Credentials, error) {
		hint := "run " + login.command
		unusable := func(problem string) (aws.Credentials, error) {
			return aws.Credentials{}, &keychain.Error{Reason: keychain.ProviderDenied, Message: login.name + " " + problem, Hint: hint}
		}
		path, err := login.path()
		if err != nil {
			return unusable("cannot be found without a home directory")
		}
		// The SDK would read a file of any size, and wait for ever on a named pipe.
		if _, err := textfile.ReadBytes(path); errors.Is(err, fs.ErrNotExist) {
			return unusable("is not there")
		} else if err != nil {
			return unusable("cannot be read: " + path + ": " + err.Error())
		}

		keys, failed := retrieve(ctx, f.api.Send, func(client *http.Client) aws.CredentialsProvider { return login.provider(client, path) })
		if failed == nil {
			return keys, nil
		}
		if failed.Unsent() {
			return unusable("has expired and cannot be renewed, or is damaged")
		}
		if file, ok := errs.AsType[*fs.PathError](failed.Err); ok {
			return keys, cloud.Invalid(login.name+" was renewed, but cannot be saved in "+path+": "+file.Err.Error(), "make that file and its directory writable, and "+hint)
		}
		return keys, cloud.Advise(f.api.Failure(failed, string(login.service), name), hint)
	}}
}

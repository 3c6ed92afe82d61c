package ecr

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

// A fetch holds the settings and the HTTP client of one Fetch.
//
// It uses the SDK's credential providers directly. config.LoadDefaultConfig would
// put them behind a cache that fetches without a deadline, so that one request
// that is never answered blocks all later ones.
type fetch struct {
	*provider
	req    keychain.Request
	target cloudhost.ECRHost
	api    *cloud.Client

	env     config.EnvConfig
	profile config.SharedConfig
	// badProfile is why the profile could not be loaded. It is the error unless the
	// identity comes from the environment.
	badProfile error
	// badFile describes a shared file that the SDK skips or misreads. It is the error
	// if no identity is found, since the file was probably meant to have one.
	badFile error
	// config is for the SDK's clients. Its Region is the process's home region, or "".
	config aws.Config
}

// load reads the environment and the profile, unless Options.Config replaces them.
func (f *fetch) load(ctx context.Context) (err error) {
	if own := f.opts.Config; own != nil {
		f.config = own.Copy()
		if doer := own.HTTPClient; doer != nil {
			f.api.Use(netfault.RoundTripFunc(func(req *http.Request) (*http.Response, error) { return doer.Do(req) }))
		}
		return nil
	}
	if f.env, err = config.NewEnvConfig(); err != nil {
		return cloud.Invalid("an AWS variable is wrong: "+scrub.Text(err.Error()), "")
	}
	f.loadProfile(ctx)
	f.config = aws.Config{
		Region:           cmp.Or(f.env.Region, f.profile.Region),
		ConfigSources:    []any{f.env, f.profile}, // for AWS_ENDPOINT_URL_*, FIPS and dual-stack
		RetryMaxAttempts: cmp.Or(f.env.RetryMaxAttempts, f.profile.RetryMaxAttempts),
	}
	if base := cmp.Or(f.env.BaseEndpoint, f.profile.BaseEndpoint); base != "" && !aws.ToBool(cmp.Or(f.env.IgnoreConfiguredEndpoints, f.profile.IgnoreConfiguredEndpoints)) {
		f.config.BaseEndpoint = &base
	}
	return f.loadRoots()
}

func (f *fetch) loadProfile(ctx context.Context) {
	files := []string{
		cmp.Or(f.env.SharedConfigFile, config.DefaultSharedConfigFilename()),
		cmp.Or(f.env.SharedCredentialsFile, config.DefaultSharedCredentialsFilename()),
	}
	var usable [2][]string
	for i, path := range files {
		usable[i] = []string{} // nil would mean the SDK's defaults
		switch data, err := textfile.ReadBytes(path); {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOTDIR):
		case err != nil:
			f.badFile = cloud.Invalid(path+": "+err.Error(), "")
		default:
			usable[i], f.badFile = []string{path}, cmp.Or(checkEncoding(path, data), f.badFile)
		}
	}
	name := cmp.Or(f.env.SharedConfigProfile, config.DefaultSharedConfigProfile)
	profile, err := config.LoadSharedConfigProfile(ctx, name, func(o *config.LoadSharedConfigOptions) {
		o.ConfigFiles, o.CredentialsFiles = usable[0], usable[1]
	})
	absent, isAbsent := err.(config.SharedConfigProfileNotExistError) //nolint:errorlint // wrapped, it is about a source_profile
	switch {
	case err == nil:
		f.profile = profile
	case isAbsent && os.Getenv("AWS_PROFILE") == "": // as in the SDK, not even the one in AWS_DEFAULT_PROFILE need exist
	case f.badFile != nil:
		f.badProfile = f.badFile
	case !isAbsent:
		f.badProfile = cloud.Invalid(fmt.Sprintf("AWS profile %q in %s or %s: %s", name, files[0], files[1], f.api.Quote(err.Error())), "")
	default:
		f.badProfile = cloud.Invalid(fmt.Sprintf("AWS profile %q is in neither %s nor %s", absent.Profile, files[0], files[1]), "correct AWS_PROFILE, or unset it")
	}
}

// checkEncoding returns an error if the way a shared file was saved hides some or
// all of its sections from the SDK.
func checkEncoding(path string, data []byte) error {
	text, hasMark := bytes.CutPrefix(data, []byte("\uFEFF"))
	markHidesSection := hasMark && bytes.HasPrefix(bytes.TrimLeft(text, " \t"), []byte("["))
	switch {
	case markHidesSection, bytes.IndexByte(data, 0) >= 0:
		return cloud.Invalid(path+" has a byte order mark or is UTF-16, which the AWS SDK misreads", "save it as UTF-8 without a byte order mark")
	case bytes.Contains(data, []byte("]\r")) && !bytes.Contains(data, []byte("\n")):
		return cloud.Invalid(path+" ends its lines with CR alone, which the AWS SDK misreads", "save it as UTF-8 with LF or CRLF")
	}
	return nil
}

// configFor returns the settings for a client of an AWS API in region.
func (f *fetch) configFor(client *http.Client, region string, keys aws.Credentials) aws.Config {
	cfg := f.config
	cfg.HTTPClient, cfg.Region, cfg.Credentials = client, region, credentials.StaticCredentialsProvider{Value: keys}
	return cfg
}

// loadRoots makes the default transport trust the certificates in AWS_CA_BUNDLE.
func (f *fetch) loadRoots() error {
	path := cmp.Or(f.env.CustomCABundle, f.profile.CustomCABundle)
	if path == "" || f.opts.Transport != nil {
		return nil
	}
	pem, err := textfile.Read(path)
	if err != nil {
		return cloud.Invalid("AWS_CA_BUNDLE "+path+": "+err.Error(), "")
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return cloud.Invalid("AWS_CA_BUNDLE "+path+" holds no PEM certificate", "")
	}
	f.api.Trust(roots)
	return nil
}

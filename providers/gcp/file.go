package gcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/hint"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

const (
	fileHint  = "point GOOGLE_APPLICATION_CREDENTIALS at a credentials file as Google issued it"
	tokenAPI  = "Google's token API"
	loginHint = "run gcloud auth application-default login"
)

// defaultFile returns the path of the file that "gcloud auth application-default
// login" writes, or "" if there is none in the one place where Google's Go libraries look.
func defaultFile() string {
	if runtime.GOOS == "windows" {
		return defaultFileIn(filepath.Join(os.Getenv("APPDATA"), "gcloud"))
	}
	home, _ := os.UserHomeDir() // without one the path is relative, and is skipped
	return defaultFileIn(filepath.Join(home, ".config", "gcloud"))
}

// defaultFileIn returns the path of the default credentials file in dir, or "" if
// there is none that can be read.
func defaultFileIn(dir string) string {
	path := filepath.Join(dir, "application_default_credentials.json")
	if !filepath.IsAbs(path) {
		return ""
	}
	if _, err := textfile.ReadBytes(path); err != nil && !errors.Is(err, textfile.ErrTooLarge) {
		return ""
	}
	return path
}

// A keyFile is what we need to know of a credentials file; x/oauth2 reads the rest.
type keyFile struct {
	Type          string   `json:"type"`
	Email         string   `json:"client_email"`
	Impersonation string   `json:"service_account_impersonation_url"`
	Universe      string   `json:"universe_domain"`
	PrivateKey    string   `json:"private_key"`
	RefreshToken  string   `json:"refresh_token"`
	Source        *keyFile `json:"source_credentials"`
}

// describe returns the identity that the file gives, and what to do when it is refused.
func (f *keyFile) describe() (identity, advice string, err error) {
	account := strings.TrimSuffix(f.Impersonation[strings.LastIndexByte(f.Impersonation, '/')+1:], ":generateAccessToken")
	switch google.CredentialsType(f.Type) {
	case google.ServiceAccount:
		if f.Email == "" || f.PrivateKey == "" {
			return "", "", fmt.Errorf("it needs both %q and %q", "client_email", "private_key")
		}
		return "service account " + scrub.Line(f.Email), "check that the key and its service account are enabled, and this machine's clock", nil
	case google.AuthorizedUser, google.ExternalAccountAuthorizedUser:
		if f.RefreshToken == "" {
			return "", "", fmt.Errorf("it has no %q", "refresh_token")
		}
		return "the user", loginHint, nil
	case google.ExternalAccount:
		return strings.TrimSpace("external account " + scrub.Line(account)), federationHint, nil
	case google.ImpersonatedServiceAccount:
		return "impersonated service account " + scrub.Line(account), "grant the source identity roles/iam.serviceAccountTokenCreator on it", nil
	default:
		return "", "", fmt.Errorf("its %q is not service_account, authorized_user, external_account, external_account_authorized_user or impersonated_service_account", "type")
	}
}

// fromFile gets a token with a credentials file of any type. See
// https://google.aip.dev/auth/4110.
func (p *provider) fromFile(ctx context.Context, path, host string) (keychain.Credential, error) {
	invalid := func(problem string) (keychain.Credential, error) {
		return keychain.Credential{}, cloud.Invalid(path+": "+problem, fileHint)
	}
	data, err := textfile.Read(path)
	if err != nil {
		return invalid(err.Error())
	}
	var file keyFile
	if err := textfile.JSON(data, &file); err != nil {
		return invalid(err.Error())
	}
	identity, advice, err := file.describe()
	if err != nil {
		return invalid(err.Error())
	}
	identity += " in " + path
	if file.Universe != "" && file.Universe != "googleapis.com" && cloudhost.Google(host) {
		return keychain.Credential{}, &keychain.Error{
			Reason:   keychain.PartitionMismatch,
			Message:  fmt.Sprintf("%s is in universe %s, and the registry in googleapis.com", identity, scrub.Name(file.Universe)),
			Hint:     "use a registry of that universe, and list it in gcp.Options.Hosts",
			HintKind: hint.OtherUniverse,
		}
	}

	api, metadata := cloud.NewAPI(p.opts.Transport), cloud.NewMetadata(p.opts.MetadataTransport)
	defer api.Close()
	defer metadata.Close()
	for f := &file; f != nil; f = f.Source {
		api.Hide(f.PrivateKey, f.RefreshToken)
	}
	send := func(req *http.Request) cloud.Answer {
		if isMetadataAddress(req.URL.Hostname()) { // an external account's subject token may come from there
			return metadata.Send(req)
		}
		return api.Send(req)
	}
	token, failed := callTokenSource(ctx, send, func(ctx context.Context) (oauth2.TokenSource, error) {
		credentials, err := google.CredentialsFromJSONWithType(ctx, data, google.CredentialsType(file.Type), platformScope)
		if err != nil {
			return nil, err
		}
		return credentials.TokenSource, nil
	})
	switch {
	case failed == nil:
		return login(identity, token.AccessToken, token.Expiry), nil
	case failed.TimedOut: // it may have been waiting for a program
		return keychain.Credential{}, cloud.Foreign(failed.Err, "the credential source of "+identity, failed.Err)
	case failed.Made():
		return keychain.Credential{}, cloud.Advise(api.Failure(failed, tokenAPI, identity), advice)
	case strings.Contains(failed.Err.Error(), "private key"): // the rest of the error describes the key's bytes
		return invalid(`its "private_key" is not a PEM private key`)
	}
	return invalid(api.Quote(failed.Err.Error()))
}

// callTokenSource gets one token from the source that newSource makes. A source is
// never used twice: x/oauth2 keeps the context that it was made with, and holds a
// lock during its requests.
func callTokenSource(ctx context.Context, send cloud.Sender, newSource func(context.Context) (oauth2.TokenSource, error)) (*oauth2.Token, *cloud.Failed) {
	return cloud.Call(ctx, send, func(ctx context.Context, client *http.Client) (*oauth2.Token, error) {
		source, err := newSource(context.WithValue(ctx, oauth2.HTTPClient, client))
		if err != nil {
			return nil, err
		}
		token, err := source.Token()
		if err == nil && token.AccessToken == "" {
			err = cloud.ErrNoToken
		}
		return token, err
	})
}

// isMetadataAddress reports whether hostname is that of any cloud's metadata server.
func isMetadataAddress(hostname string) bool {
	addr, err := netip.ParseAddr(hostname)
	return (err == nil && addr.IsLinkLocalUnicast()) || hostname == "fd00:ec2::254" || hostname == "metadata.google.internal"
}

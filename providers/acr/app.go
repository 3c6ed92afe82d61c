package acr

import (
	"context"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

// entraLongestPause is the SDK's longest pause between two tries at Entra ID or a registry.
const entraLongestPause = time.Minute

// An app is an Entra application. It proves its identity with the first that is
// set of a secret, a certificate and an assertion.
type app struct {
	authority      authority
	transport      http.RoundTripper
	tenant, client string

	secret                 string
	certPath, certPassword string
	assertion              func(context.Context) (string, error)

	// optional lets the search go on after any failure.
	optional bool
}

func (a app) name() string {
	proof := "workload identity"
	if a.secret != "" {
		proof = "secret"
	} else if a.certPath != "" {
		proof = "certificate"
	}
	return "the " + proof + " of client " + scrub.Name(a.client)
}

func (a app) source() source {
	s := source{name: a.name(), token: a.token}
	if !a.optional {
		s.cloud = a.authority.orPublic().cloud
	}
	return s
}

// token makes a new SDK credential each time, since one holds a lock during its requests.
func (a app) token(ctx context.Context, res resource) (entraToken, *miss) {
	for _, variable := range []string{"AZURE_REGIONAL_AUTHORITY_NAME", "MSAL_FORCE_REGION"} {
		if os.Getenv(variable) == "TryAutoDetect" {
			return entraToken{}, &miss{failure: cloud.Invalid(variable+"=TryAutoDetect would ask IMDS through the proxy, past our transports", "name the region, or unset it")}
		}
	}
	var assertion string
	if a.assertion != nil { // it is read here, since the SDK would reduce its error to text
		var err error
		if assertion, err = a.assertion(ctx); err != nil {
			return entraToken{}, &miss{failure: cloud.Foreign(ctx.Err(), "the token source of "+a.name(), err)}
		}
	}
	entra := cloud.NewAPI(a.transport)
	defer entra.Close()
	entra.Hide(a.secret, a.certPassword)
	token, failed := cloud.Call(ctx, entra.Send, func(ctx context.Context, client *http.Client) (azcore.AccessToken, error) {
		credential, err := a.credential(assertion, azcore.ClientOptions{
			Transport: client, Retry: retryOptions(ctx, entraLongestPause),
			Cloud: azcloud.Configuration{ActiveDirectoryAuthorityHost: a.authority.orPublic().url},
		})
		if err != nil {
			return azcore.AccessToken{}, err
		}
		return credential.GetToken(ctx, tokenRequest(res))
	})
	if failed == nil {
		return entraToken{value: token.Token, expires: token.ExpiresOn, identity: a.name(), tenant: a.tenant, cloud: a.authority.orPublic().cloud}, nil
	}
	if failed.Unsent() {
		failure, ok := errs.AsType[*keychain.Error](failed.Err)
		if !ok {
			failure = cloud.Invalid(a.name()+" cannot be used: "+entra.Quote(failed.Err.Error()), "")
		}
		return entraToken{}, &miss{failure: failure, unavailable: true}
	}
	failure := entra.Failure(failed, "Entra ID", a.name())
	code, message := failed.Problem()
	unknownResource := code == "invalid_resource" || strings.Contains(message, "AADSTS500011:")
	return entraToken{}, &miss{failure: cloud.Advise(failure, entraHint(message)), unavailable: a.optional, mayHaveARM: unknownResource}
}

// credential returns the SDK's credential. Instance discovery is off, since it
// would ask the public cloud about any other authority.
func (a app) credential(assertion string, opts azcore.ClientOptions) (azcore.TokenCredential, error) {
	switch {
	case a.secret != "":
		return azidentity.NewClientSecretCredential(a.tenant, a.client, a.secret,
			&azidentity.ClientSecretCredentialOptions{ClientOptions: opts, DisableInstanceDiscovery: true})
	case a.certPath != "":
		return a.certificate(opts)
	}
	return azidentity.NewClientAssertionCredential(a.tenant, a.client, func(context.Context) (string, error) { return assertion, nil },
		&azidentity.ClientAssertionCredentialOptions{ClientOptions: opts, DisableInstanceDiscovery: true})
}

func (a app) certificate(opts azcore.ClientOptions) (azcore.TokenCredential, error) {
	invalid := func(problem string) (azcore.TokenCredential, error) {
		return nil, cloud.Invalid("the certificate "+a.certPath+": "+problem, "give a PEM or PKCS #12 file with the certificate and its RSA key")
	}
	data, err := textfile.ReadBytes(a.certPath)
	if err != nil {
		return invalid(err.Error())
	}
	if text := textfile.Decode(data); strings.Contains(string(text), "-----BEGIN") {
		data = text
	}
	certs, key, err := azidentity.ParseCertificates(data, []byte(a.certPassword))
	if err != nil {
		return invalid("it holds no certificate with a private key, or the password is wrong")
	}
	sendChain := os.Getenv("AZURE_CLIENT_SEND_CERTIFICATE_CHAIN")
	credential, err := azidentity.NewClientCertificateCredential(a.tenant, a.client, certs, key, &azidentity.ClientCertificateCredentialOptions{
		ClientOptions: opts, DisableInstanceDiscovery: true, SendCertificateChain: sendChain == "1" || strings.EqualFold(sendChain, "true"),
	})
	if err != nil {
		return invalid(scrub.Text(err.Error()))
	}
	return credential, nil
}

// entraHint returns the fix for an error message of Entra ID. See
// https://learn.microsoft.com/entra/identity-platform/reference-error-codes.
func entraHint(message string) string {
	has := func(code string) bool { return strings.Contains(message, "AADSTS"+code+":") }
	switch {
	case has("7000215"):
		return "the client secret is wrong: give its value, not its ID"
	case has("7000222"):
		return "the client secret has expired: make a new one"
	case has("700016"):
		return "the tenant has no such application: check the client ID and the tenant ID"
	case has("700213"), has("700212"), has("700211"), has("70021"):
		return "add a federated credential to the identity for this cluster's issuer, this ServiceAccount and the token's audience"
	}
	return "check the tenant ID, the client ID and the application's credentials"
}

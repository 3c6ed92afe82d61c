package acr

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/ctxchain/ctxchain/internal/cloudhost"
	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

// sources returns the sources of the process's identity, at least one, in the order to ask them.
func (p *provider) sources() ([]source, error) {
	path := cmp.Or(p.opts.ConfigFile, os.Getenv("AZURE_CONTAINER_REGISTRY_CONFIG"))
	if p.opts.Credential == nil && path == "" {
		return p.defaultSources()
	}
	home, invalid := authorityFromEnv()
	if invalid != nil {
		return nil, invalid
	}
	if p.opts.Credential != nil {
		return []source{p.fromCredential(home)}, nil
	}
	s, err := p.fromFile(path, home)
	return []source{s}, err
}

// fromCredential returns the source for Options.Credential.
func (p *provider) fromCredential(home authority) source {
	const name = "the caller's TokenCredential"
	return source{name: name, cloud: home.orPublic().cloud, token: func(ctx context.Context, res resource) (entraToken, *miss) {
		token, err := p.opts.Credential.GetToken(ctx, tokenRequest(res))
		if err != nil {
			return entraToken{}, credentialMiss(ctx, "Entra ID", name, err)
		}
		return entraToken{value: token.Token, expires: token.ExpiresOn, identity: name}, nil
	}}
}

// credentialMiss explains the error of a credential whose requests we do not see.
func credentialMiss(ctx context.Context, service, name string, err error) *miss {
	if refusal, ok := errs.AsType[*azidentity.AuthenticationFailedError](err); ok && refusal.RawResponse != nil {
		body, _ := runtime.Payload(refusal.RawResponse) // without it there is still the status
		failure := cloud.Rejected(service, name, refusal.RawResponse.StatusCode, body)
		// A resource is refused with 400. A 401 is about the identity itself.
		return &miss{failure: failure, mayHaveARM: refusal.RawResponse.StatusCode == http.StatusBadRequest}
	}
	// A credential that runs az reports a refusal as text too.
	return &miss{failure: cloud.Foreign(ctx.Err(), name, err), mayHaveARM: ctx.Err() == nil && strings.Contains(err.Error(), "AADSTS")}
}

// fromFile returns the source that an azure.json describes. See
// https://cloud-provider-azure.sigs.k8s.io/install/configs/.
func (p *provider) fromFile(path string, home authority) (source, error) {
	var file struct {
		Cloud, TenantID, UserAssignedIdentityID                                string
		AADClientID, AADClientSecret, AADClientCertPath, AADClientCertPassword string
		UseManagedIdentityExtension                                            bool
	}
	invalid := func(problem string) (source, error) {
		return source{}, cloud.Invalid(path+": "+problem, "point AZURE_CONTAINER_REGISTRY_CONFIG at an azure.json, or unset it")
	}
	data, err := textfile.Read(path)
	if err == nil {
		err = textfile.JSON(data, &file)
	}
	if err != nil {
		return invalid(err.Error())
	}
	if name := strings.TrimSpace(file.Cloud); name != "" {
		switch c, known := cloudhost.AzureCloudNamed(name); {
		case known && (home.url == "" || home.cloud != ""):
			home = authorityOf(c)
		case known: // keep the custom authority
			home.cloud = c.Name
		case home.url == "":
			return invalid(fmt.Sprintf("cloud %q is not AzurePublicCloud, AzureChinaCloud or AzureUSGovernmentCloud, and AZURE_AUTHORITY_HOST is not set", scrub.Name(name)))
		}
	}
	a := app{
		authority: home, transport: p.opts.Transport,
		tenant: strings.TrimSpace(file.TenantID), client: strings.TrimSpace(file.AADClientID),
		secret: file.AADClientSecret, certPath: file.AADClientCertPath, certPassword: file.AADClientCertPassword,
	}
	switch {
	case file.UseManagedIdentityExtension:
		return managedIdentity{provider: p, selector: strings.TrimSpace(file.UserAssignedIdentityID), home: home, required: true}.source(), nil
	case a.secret == "" && a.certPath == "":
		return invalid("it has none of useManagedIdentityExtension, aadClientSecret and aadClientCertPath")
	case a.tenant == "" || a.client == "":
		return invalid("it needs both tenantId and aadClientId")
	}
	return a.source(), nil
}

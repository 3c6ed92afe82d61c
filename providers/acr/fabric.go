package acr

import (
	"context"
	"crypto/sha1"
	"crypto/tls"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

// fromServiceFabric makes the request itself. Older releases of the SDK do not pin
// the endpoint's self-signed certificate, and newer ones refuse a client that does. See
// https://learn.microsoft.com/azure/service-fabric/how-to-managed-identity-service-fabric-app-code.
func (m managedIdentity) fromServiceFabric(ctx context.Context, client *cloud.Client, res resource) (entraToken, *miss) {
	transport, isStandard := m.opts.MetadataTransport.(*http.Transport)
	endpoint, err := url.Parse(os.Getenv("IDENTITY_ENDPOINT"))
	var problem string
	switch {
	case m.selector != "":
		problem = "it has no choice of identity, and " + m.name() + " is asked for"
	case err != nil || endpoint.Scheme != "https":
		problem = "IDENTITY_ENDPOINT must be an HTTPS URL"
	case m.opts.MetadataTransport == nil:
		transport = netfault.NewTransport()
		transport.Proxy = nil
	case !isStandard || transport.DialTLSContext != nil:
		problem = "acr.Options.MetadataTransport must be an *http.Transport with no TLS dialer"
	}
	if problem != "" {
		return entraToken{}, &miss{failure: cloud.Invalid("on Service Fabric, "+problem, ""), unavailable: true}
	}
	secret := os.Getenv("IDENTITY_HEADER")
	client.Hide(secret)
	client.Use(pinned(transport, os.Getenv("IDENTITY_SERVER_THUMBPRINT")))
	endpoint.RawQuery = url.Values{"api-version": {"2019-07-01-preview"}, "resource": {strings.TrimSuffix(tokenRequest(res).Scopes[0], "/.default")}}.Encode()

	token, failed := cloud.Call(ctx, client.Send, func(ctx context.Context, httpClient *http.Client) (entraToken, error) {
		req, err := runtime.NewRequest(ctx, http.MethodGet, endpoint.String())
		if err != nil {
			return entraToken{}, err
		}
		req.Raw().Header.Set("Secret", secret)
		var body struct {
			AccessToken string      `json:"access_token"`
			ExpiresOn   json.Number `json:"expires_on"`
		}
		if err := sendWithRetries(httpClient, req, &body); err != nil {
			return entraToken{}, err
		}
		expires, err := body.ExpiresOn.Int64()
		if err != nil || body.AccessToken == "" {
			return entraToken{}, cloud.ErrNoToken
		}
		return entraToken{value: body.AccessToken, expires: time.Unix(expires, 0), identity: m.name(), cloud: m.home.cloud}, nil
	})
	if failed != nil {
		return entraToken{}, m.explain(client, failed, "Service Fabric")
	}
	return token, nil
}

// pinned returns a copy of base that trusts only the certificate with this SHA-1 thumbprint.
func pinned(base *http.Transport, thumbprint string) *http.Transport {
	thumbprint = strings.Join(strings.Fields(strings.ReplaceAll(thumbprint, ":", "")), "")
	t := base.Clone()
	t.DisableKeepAlives, t.TLSNextProto = true, nil // no connection is left open, or taken from base
	t.TLSClientConfig = &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		if sum := sha1.Sum(state.PeerCertificates[0].Raw); !strings.EqualFold(hex.EncodeToString(sum[:]), thumbprint) {
			return errors.New("its certificate is not the one in IDENTITY_SERVER_THUMBPRINT")
		}
		return nil
	}}
	return t
}

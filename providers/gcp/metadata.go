package gcp

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"cloud.google.com/go/compute/metadata"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
)

const (
	metadataName = "Google's metadata server"
	// productNameFile is where Linux shows the product name in the machine's firmware.
	productNameFile = "/sys/class/dmi/id/product_name"

	// The limits of Google's own client, for each try.
	metadataConnect = 2 * time.Second
	metadataTry     = 5 * time.Second
)

// A metadataServer reads from the metadata server of Compute Engine and GKE. See
// https://cloud.google.com/compute/docs/metadata/querying-metadata.
//
// It does not use the library's package-level functions, such as OnGCE. They keep
// their first answer for the life of the process.
type metadataServer struct {
	transport http.RoundTripper
	// productFile is "" with a transport of the caller's, which may lead to another machine.
	productFile string
	seen        atomic.Bool // an answer has shown that the server is Google's
}

func newMetadataServer(transport http.RoundTripper) *metadataServer {
	if transport != nil {
		return &metadataServer{transport: transport}
	}
	return &metadataServer{productFile: productNameFile}
}

// expected reports whether a variable or an earlier answer says that there is a server.
func (m *metadataServer) expected() bool {
	return m.seen.Load() || os.Getenv("GCE_METADATA_HOST") != ""
}

// onGoogleHardware reports whether the firmware says that this is a Compute Engine machine.
func (m *metadataServer) onGoogleHardware() bool {
	data, _ := os.ReadFile(m.productFile) // most systems have no such file
	name := strings.TrimSpace(string(data))
	return name == "Google" || name == "Google Compute Engine"
}

// get reads one value. A server that is expected gets the library's retries, and so
// does one on Google's hardware, since GKE's may refuse a pod for its first seconds.
// Otherwise the request is also the probe, and is not repeated if nothing accepts the
// connection, or if no response comes in time.
func (m *metadataServer) get(ctx context.Context, client *cloud.Client, path string, check func(value string) error) (string, *cloud.Failed) {
	send := func(req *http.Request) (a cloud.Answer) {
		switch {
		case m.seen.Load():
			a = client.SendWithin(req, cloud.Limits{Connect: metadataConnect, Total: metadataTry})
		case m.expected() || m.onGoogleHardware():
			a = sendOverlapping(client, req)
		default:
			a = client.SendWithin(req, cloud.ProbeLimits())
			a.Final = a.Final || a.Unreachable() || a.Silent()
		}
		if a.Header.Get("Metadata-Flavor") == "Google" || isUnbound(a) {
			m.seen.Store(true)
		}
		return a
	}
	return cloud.Call(ctx, send, func(ctx context.Context, httpClient *http.Client) (string, error) {
		value, err := metadata.NewWithOptions(&metadata.Options{Client: httpClient}).GetWithContext(ctx, path)
		if err != nil {
			return "", err
		}
		return value, check(value)
	})
}

// isUnbound reports whether a is GKE's answer for a Kubernetes ServiceAccount that
// is not bound to its Google service account.
func isUnbound(a cloud.Answer) bool {
	return bytes.Contains(a.Body, []byte("Unable to generate access token"))
}

// token gets the token of the machine's or the pod's service account.
func (m *metadataServer) token(ctx context.Context) (keychain.Credential, error) {
	client := cloud.NewMetadata(m.transport)
	defer client.Close()
	var token struct {
		AccessToken string `json:"access_token"`
		ExpiresIn   int32  `json:"expires_in"`
	}
	_, failed := m.get(ctx, client, "instance/service-accounts/default/token", func(body string) error {
		if json.Unmarshal([]byte(body), &token) != nil || token.AccessToken == "" || token.ExpiresIn == 0 {
			return cloud.ErrNoToken
		}
		return nil
	})
	if failed == nil {
		m.seen.Store(true)
		return login("the metadata server's service account", token.AccessToken, time.Now().Add(time.Duration(token.ExpiresIn)*time.Second)), nil
	}

	if absent := cloud.NotOn("Google Cloud", failed.Answer); absent != nil && !m.expected() && !m.onGoogleHardware() {
		return keychain.Credential{}, absent
	}
	unbound := isUnbound(failed.Answer)
	if failed.Status == http.StatusNotFound && !unbound {
		return keychain.Credential{}, &cloud.Absent{Note: "no Google identity is configured, and this machine has no service account"}
	}
	failure := client.Failure(failed, metadataName, "the default service account")
	if unbound && !failed.Overloaded() {
		failure.Reason = keychain.ProviderDenied
	}
	return keychain.Credential{}, cloud.Advise(failure,
		"on GKE, check the pod's ServiceAccount: its iam.gke.io/gcp-service-account annotation, and that it has roles/iam.workloadIdentityUser on that account")
}

package differential

import (
	"context"
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/compute/metadata"
	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/ctxchain/ctxchain/internal/test/differential/gencloud"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/gcp"
)

func TestCloudGoogle(t *testing.T) {
	settleMetadataPackage(t)
	cloudComparison{
		generate:     gencloud.Google,
		vendor:       googleLogin,
		vendorLimits: gencloud.Limits{Connect: 2 * time.Second},
		provider: func(transport http.RoundTripper) keychain.Provider {
			return gcp.New(gcp.Options{Transport: transport, MetadataTransport: transport})
		},
		differences: []difference{
			{"a quick probe where nothing says that there is a metadata server", func(c cloudCase) bool {
				last := c.ours.wire.LastMetadataFault()
				noConnection := last.Kind == gencloud.Refused || (last.Kind == gencloud.SlowConnect && last.Delay > 750*time.Millisecond)
				return os.Getenv("GCE_METADATA_HOST") == "" && !c.ours.wire.HeardMetadata() && noConnection
			}},
			{"a server that has never answered has five seconds", func(c cloudCase) bool {
				hangs := slices.ContainsFunc(c.faults, func(f gencloud.Fault) bool { return f.Kind == gencloud.SlowAnswer && f.Delay > 5*time.Second })
				return hangs && !c.ours.wire.HeardMetadata() && c.ours.wire.LastMetadataFault().Delay > 0
			}},
		},
	}.check(t)
}

// settleMetadataPackage fixes the two answers that Google's package keeps for the life
// of the process, so that no case depends on an earlier one. OnGCE is then true, as
// it is wherever metadata.google.internal resolves, and it never asks a real resolver.
// On a machine with no metadata server, the request for a token fails instead.
func settleMetadataPackage(t *testing.T) {
	network := keychaintest.NewNetwork()
	defer network.Close()
	network.GKE() // This points GCE_METADATA_HOST at the fake.
	defer routeMetadata(network.Transport())()
	if _, err := metadata.ProjectIDWithContext(t.Context()); err != nil || !metadata.OnGCE() {
		t.Fatalf("the fake metadata server is not recognised: %v", err)
	}
}

// routeMetadata replaces the package's default client, which x/oauth2 always uses,
// by one that has the same time limit and another transport.
func routeMetadata(transport http.RoundTripper) (restore func()) {
	shared := metadata.NewClient(nil)
	original := *shared
	*shared = *metadata.NewClient(&http.Client{Transport: transport, Timeout: 5 * time.Second})
	return func() { *shared = original }
}

func googleLogin(ctx context.Context, transport http.RoundTripper, _ string) (authn.AuthConfig, error) {
	defer routeMetadata(transport)()
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: transport})
	credentials, err := google.FindDefaultCredentials(ctx, "https://www.googleapis.com/auth/cloud-platform")
	if err != nil {
		return authn.AuthConfig{}, err
	}
	token, err := credentials.TokenSource.Token()
	if err != nil {
		return authn.AuthConfig{}, err
	}
	return authn.AuthConfig{Username: "oauth2accesstoken", Password: token.AccessToken}, nil
}

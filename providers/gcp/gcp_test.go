package gcp_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers/gcp"
	"github.com/ctxchain/ctxchain/resolve"
)

const (
	repo     = "gcr.io/project/app"
	image    = repo + ":v1"
	robot    = "robot@project.iam.gserviceaccount.com"
	secret   = keychaintest.SecretMark
	pool     = "projects/1/locations/global/workloadIdentityPools/pool/providers/ci"
	adcName  = "GOOGLE_APPLICATION_CREDENTIALS"
	becoming = "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/" + robot + ":generateAccessToken"
)

func provider(n *keychaintest.Network, opts gcp.Options) keychain.Provider {
	opts.Transport, opts.MetadataTransport = n.Transport(), n.Transport()
	return gcp.New(opts)
}

type pod struct {
	*keychaintest.Google
	network  *keychaintest.Network
	registry *keychaintest.Registry
	digest   string
	chain    *keychain.Chain
	resolver *resolve.Resolver
}

func newPod(t *testing.T) *pod {
	p := &pod{network: rig.Network(t)}
	p.Google = p.network.GKE()
	p.registry = p.Registry("gcr.io")
	p.digest = p.registry.Push("project/app:v1")
	p.chain, p.resolver = rig.Start(t, p.network, keychain.Options{}, provider(p.network, gcp.Options{Hosts: []string{"Mirror.example"}}))
	return p
}

func (p *pod) useFile(data []byte) string {
	path := p.network.WriteFile("key.json", data)
	p.network.Setenv(adcName, path)
	return path
}

func (p *pod) recovers(t *testing.T) {
	t.Helper()
	rig.Eventually(t, func() error {
		_, err := p.resolver.Digest(t.Context(), image)
		return err
	})
	rig.Equal(t, "degraded", p.chain.Status().Degraded(), false)
}

func TestOneTokenForAllHosts(t *testing.T) {
	p := newPod(t)
	var callers sync.WaitGroup
	for _, host := range []string{"gcr.io", "eu.gcr.io", "us-central1-docker.pkg.dev", "docker.europe-west3.rep.pkg.dev"} {
		digest := p.Registry(host).Push("app:v1")
		for range 50 {
			callers.Go(func() {
				if got, err := p.resolver.Digest(t.Context(), host+"/app:v1"); got.Digest != digest {
					t.Error(err)
				}
			})
		}
	}
	callers.Wait()
	rig.Equal(t, "metadata requests", p.Metadata.Count(), 1)
	rig.Resolves(t, p.resolver, "mirror.example/app:v1", p.Registry("mirror.example").Push("app:v1"))
}

func TestFiles(t *testing.T) {
	external := func(p *pod, source string) []byte {
		p.AddProvider(pool, "ci")
		p.Trust(robot, keychaintest.ServiceAccountSubject("ci", "job"))
		return fmt.Appendf(nil, `{"type": "external_account", "audience": "//iam.googleapis.com/%s", "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
			"token_url": "https://sts.googleapis.com/v1/token", "service_account_impersonation_url": %q, "credential_source": %s}`, pool, becoming, source)
	}
	subject := keychaintest.ServiceAccountToken("ci", "job", "ci")
	for source, file := range map[string]func(*pod) []byte{
		"service account " + robot: func(p *pod) []byte { return p.KeyFile(robot) },
		"the user":                 func(p *pod) []byte { return p.UserFile(robot) },
		"external account " + robot: func(p *pod) []byte {
			return external(p, fmt.Sprintf(`{"file": %q}`, p.network.WriteFile("jwt", []byte(subject))))
		},
		"external account": func(p *pod) []byte {
			p.network.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, subject) }), "http://169.254.169.254/jwt")
			return external(p, `{"url": "http://169.254.169.254/jwt"}`)
		},
		"impersonated service account " + robot: func(p *pod) []byte {
			p.Trust(robot, "dev@example.test")
			return fmt.Appendf(nil, `{"type": "impersonated_service_account", "service_account_impersonation_url": %q, "source_credentials": %s}`, becoming, p.UserFile("dev@example.test"))
		},
	} {
		t.Run(source, func(t *testing.T) {
			p := newPod(t)
			path := p.useFile(file(p))
			p.registry.Allow(robot, "*", keychaintest.CanPull)
			rig.Contains(t, rig.Resolves(t, p.resolver, image, p.digest).Trace[0].Source, source, path)
			rig.Equal(t, "metadata requests", p.Metadata.Count(), 0)

			// Several of x/oauth2's flows send their requests without a context.
			p.TokenAPI.SetFault(keychaintest.Fault{Hang: true})
			_, err := provider(p.network, gcp.Options{}).Fetch(rig.Within(t, 200*time.Millisecond), rig.Request(repo))
			rig.Error(t, err, keychain.ProviderTimeout, source)
			p.TokenAPI.SetFault(keychaintest.Fault{Status: 400, Body: `{"error": "invalid_grant", "error_description": "No."}`})
			_, err = provider(p.network, gcp.Options{}).Fetch(t.Context(), rig.Request(repo))
			rig.Error(t, err, keychain.ProviderDenied, source, "400 invalid_grant: No.", "hint: ")
		})
	}
}

func TestFileAsSaved(t *testing.T) {
	p := newPod(t)
	for name, data := range rig.AsSaved(string(p.KeyFile(robot))) {
		p.network.WriteFile(".config/gcloud/application_default_credentials.json", data)
		result, err := provider(p.network, gcp.Options{}).Fetch(t.Context(), rig.Request(repo))
		rig.NoError(t, err)
		rig.Contains(t, name+": "+result.Credentials[0].Source, robot)
	}
}

func TestBrokenFileIsFinal(t *testing.T) {
	for text, file := range map[string]string{
		"empty":             "",
		"cut off at line 1": `{"type": "service_account", "private_key": "` + secret,
		`its "type" is not`: `{"installed": {"client_secret": "` + secret + `"}}`,
		"needs both":        `{"type": "service_account"}`,
		"not a PEM private": `{"type": "service_account", "client_email": "a", "private_key": "` + secret + `"}`,
		"/no/jwt":           `{"type": "external_account", "audience": "a", "subject_token_type": "t", "credential_source": {"file": "/no/jwt"}}`,
	} {
		t.Run(text, func(t *testing.T) {
			p := newPod(t)
			rig.Fails(t, p.resolver, image, keychain.InvalidConfig, p.useFile([]byte(file)), text)
			rig.Equal(t, "metadata requests", p.Metadata.Count(), 0)
		})
	}
	t.Run("another universe", func(t *testing.T) {
		p := newPod(t)
		p.useFile([]byte(strings.Replace(string(p.KeyFile(robot)), "{", `{"universe_domain": "s3nsapis.fr",`, 1)))
		rig.Fails(t, p.resolver, image, keychain.PartitionMismatch, "s3nsapis.fr")
		rig.Equal(t, "token requests", p.TokenAPI.Count(), 0)
	})
}

func TestMetadataFailures(t *testing.T) {
	for text, tt := range map[string]struct {
		fault  keychaintest.Fault
		reason keychain.Reason
	}{
		"workloadIdentityUser": {keychaintest.Fault{Status: 403, Body: "Unable to generate access token; IAM returned 403 Forbidden"}, keychain.ProviderDenied},
		"answered 404 Unable":  {keychaintest.Fault{Status: 404, Body: "Unable to generate access token; IAM returned 404"}, keychain.ProviderDenied},
		"answered 503":         {keychaintest.Fault{Status: 503}, keychain.ProviderUnavailable},
		"connection was lost":  {keychaintest.Fault{Reset: true}, keychain.ProviderUnavailable},
		"no answer in time":    {keychaintest.Fault{Hang: true}, keychain.ProviderTimeout},
	} {
		t.Run(text, func(t *testing.T) {
			p := newPod(t)
			p.Metadata.SetFault(tt.fault)
			rig.Fails(t, p.resolver, image, tt.reason, "metadata server", text) // the provider's own words, so not the chain's 30s
			rig.Equal(t, "degraded", p.chain.Status().Degraded(), true)
			p.Metadata.Heal()
			p.recovers(t)
		})
	}
}

func TestTokenLimit(t *testing.T) {
	const token = `{"access_token": "t", "expires_in": 300}`
	p := newPod(t)
	for size, want := range map[int]keychain.Reason{1 << 20: "", 1<<20 + 1: keychain.ProviderUnavailable} {
		p.Metadata.SetFault(keychaintest.Fault{Status: 200, Body: token + strings.Repeat(" ", size-len(token))})
		_, err := provider(p.network, gcp.Options{}).Fetch(t.Context(), rig.Request(repo))
		rig.Equal(t, fmt.Sprint("the reason at ", size), keychain.ReasonOf(err), want)
	}
}

// The libraries would remember either of these for the life of the process.
func TestFirstCallerDecidesNothing(t *testing.T) {
	t.Run("it is cancelled", func(t *testing.T) {
		p := newPod(t)
		p.Metadata.SetFault(keychaintest.Fault{Hang: true})
		_, err := p.resolver.Digest(rig.Within(t, 50*time.Millisecond), image)
		rig.Error(t, err, keychain.ProviderTimeout, "gcp")
		p.Metadata.Heal()
		rig.Resolves(t, p.resolver, image, p.digest)
	})
	t.Run("the metadata server is not up yet", func(t *testing.T) {
		n := rig.Network(t)
		n.Setenv("GCE_METADATA_HOST", "")
		own := provider(n, gcp.Options{})
		result, err := own.Fetch(t.Context(), rig.Request(repo))
		rig.NoError(t, err)
		rig.Equal(t, "remembered for", result.MaxAge, 5*time.Second)
		n.GKE()
		result, err = own.Fetch(t.Context(), rig.Request(repo))
		rig.NoError(t, err)
		rig.Equal(t, "credentials", len(result.Credentials), 1)

		// Having been there, its absence is an outage, which does not drop the token.
		n.Setenv("GCE_METADATA_HOST", "gone.example")
		_, err = own.Fetch(t.Context(), rig.Request(repo))
		rig.Error(t, err, keychain.ProviderUnavailable, "connection refused")
	})
}

func TestGcloud(t *testing.T) {
	const token = `[ "$2" = config-helper ] && echo '{"credential": {"access_token": "t", "token_expiry": "2999-01-01T00:00:00Z"}}'`
	for text, tt := range map[string]struct {
		script string
		reason keychain.Reason
	}{
		"gcloud's account: refused": {token, keychain.Unauthorized},
		"gcloud is not logged in":   {`echo 'You do not currently have an active account selected.' >&2; exit 1`, keychain.Unauthorized},
		"gcloud auth login":         {`echo 'invalid_grant ` + secret + `' >&2; exit 1`, keychain.ProviderDenied},
		"printed something":         {`echo ` + secret, keychain.InvalidConfig},
	} {
		t.Run(text, func(t *testing.T) {
			n := rig.Network(t)
			rig.Script(t, n, "gcloud", tt.script)
			_, err := rig.Logins(t, rig.Chain(t, keychain.Options{}, provider(n, gcp.Options{})), repo)
			rig.Error(t, err, tt.reason, text)
		})
	}
}

func TestTokenFunction(t *testing.T) {
	p := newPod(t)
	with := func(token string, err error) *keychain.Chain {
		return rig.Chain(t, keychain.Options{}, provider(p.network, gcp.Options{Token: func(context.Context) (string, time.Time, error) { return token, time.Time{}, err }}))
	}
	logins, _ := rig.Logins(t, with("mine", nil), repo)
	rig.Equal(t, "logins", logins, []string{"oauth2accesstoken:mine"})
	_, err := rig.Logins(t, with("", errors.New("broker is down")), repo)
	rig.Error(t, err, keychain.ProviderUnavailable, "the token function failed: broker is down")
	rig.Equal(t, "metadata requests", p.Metadata.Count(), 0)
}

func TestContract(t *testing.T) {
	rig.NoError(t, keychaintest.CheckProvider(provider(newPod(t).network, gcp.Options{}), rig.Request(repo), rig.Request("us-docker.pkg.dev/a/b")))
}

func Example() {
	network := keychaintest.NewNetwork()
	defer network.Close()
	network.GKE().Registry("us-docker.pkg.dev").Push("project/images/app:v1")

	// Outside a test, leave the transports out.
	chain := keychain.New(keychain.Options{}, gcp.New(gcp.Options{Transport: network.Transport(), MetadataTransport: network.Transport()}))
	defer chain.Close()
	image, err := resolve.New(chain, resolve.Options{Transport: network.Transport()}).Digest(context.Background(), "us-docker.pkg.dev/project/images/app:v1")
	fmt.Println(image.Trace, err)
	// Output: gcp the metadata server's service account: accepted <nil>
}

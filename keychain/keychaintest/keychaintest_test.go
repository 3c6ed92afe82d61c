package keychaintest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"go.uber.org/goleak"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/resolve"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func status(ctx context.Context, n *keychaintest.Network, method, url string) (int, error) {
	req, _ := http.NewRequestWithContext(ctx, method, url, nil)
	resp, err := n.Transport().RoundTrip(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

func TestOtherAddressesAreRefused(t *testing.T) {
	n := rig.Network(t)
	n.Serve(http.NotFoundHandler(), "fake.example")
	outsider := httptest.NewServer(http.NotFoundHandler())
	defer outsider.Close()
	for _, url := range []string{"https://other.example", "http://fake.example", "https://fake.example:8443", outsider.URL} {
		_, err := status(t.Context(), n, http.MethodGet, url)
		rig.Equal(t, url+" is refused", errors.Is(err, syscall.ECONNREFUSED), true)
	}
}

func TestFaultFitsOnlySomeRequests(t *testing.T) {
	n := rig.Network(t)
	server := n.Serve(http.NotFoundHandler(), "fake.example")
	server.SetFault(keychaintest.Fault{Status: 503, Times: 2, Method: http.MethodPut, Path: "/token"})
	var got []int
	for _, request := range []string{"GET /token", "PUT /other", "PUT /token", "PUT /a/token", "PUT /token"} {
		method, path, _ := strings.Cut(request, " ")
		code, err := status(t.Context(), n, method, "https://fake.example"+path)
		rig.NoError(t, err)
		got = append(got, code)
	}
	rig.Equal(t, "statuses", got, []int{404, 404, 503, 503, 404})
	rig.Equal(t, "the record", fmt.Sprint(server.Count(), server.Requests()[3].Path), "5/a/token")
}

// go-containerregistry's own client must get on with the fake.
func TestRegistry(t *testing.T) {
	for _, basic := range []bool{false, true} {
		n := rig.Network(t)
		registry := n.Registry("reg.example", keychaintest.RegistryOptions{Basic: basic})
		registry.AddUser("ci", "pw", 0)
		registry.Allow("ci", "team/*", keychaintest.CanPull)
		registry.Push("team/app:v1")
		registry.Push("other:v1")
		ref, as := name.MustParseReference("reg.example/team/app:v1"), func(password string) []remote.Option {
			return []remote.Option{remote.WithTransport(n.Transport()), remote.WithAuth(&authn.Basic{Username: "ci", Password: password})}
		}
		img, err := remote.Image(ref, as("pw")...)
		rig.NoError(t, err)
		rig.NoError(t, validate.Image(img, validate.Fast))

		_, wrongPassword := remote.Head(ref, as("wrong")...)
		_, wrongRepository := remote.Head(name.MustParseReference("reg.example/other:v1"), as("pw")...)
		for _, err := range []error{wrongPassword, wrongRepository, remote.Write(ref, empty.Image, as("pw")...)} {
			rig.Equal(t, "reason", keychain.ReasonOf(err), keychain.Unauthorized)
		}
		registry.Allow("ci", "team/app", keychaintest.CanPush)
		rig.NoError(t, remote.Write(ref, empty.Image, as("pw")...))
	}
}

func TestTokenEndpointChecksThePasswordGrant(t *testing.T) {
	n := rig.Network(t)
	registry := n.Registry("reg.example", keychaintest.RegistryOptions{})
	registry.AddUser("ci", "p&w =", keychaintest.CanPull)
	registry.Push("app:v1")
	for _, tt := range []struct {
		name, user, password string
		want                 int
	}{
		{"right password", "ci", "p&w =", http.StatusOK},
		{"wrong password", "ci", "wrong", http.StatusUnauthorized},
		{"unknown user", "other", "p&w =", http.StatusUnauthorized},
		{"no user or password", "", "", http.StatusUnauthorized},
	} {
		t.Run(tt.name, func(t *testing.T) {
			form := url.Values{"grant_type": {"password"}, "username": {tt.user}, "password": {tt.password}, "scope": {"repository:app:pull"}}
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://reg.example/token", strings.NewReader(form.Encode()))
			req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			resp, err := n.Transport().RoundTrip(req)
			rig.NoError(t, err)
			defer resp.Body.Close()
			rig.Equal(t, "status", resp.StatusCode, tt.want)
			if tt.want != http.StatusOK {
				return
			}

			// An anonymous token could not pull from this repository.
			var body struct {
				Token string `json:"access_token"`
			}
			rig.NoError(t, json.NewDecoder(resp.Body).Decode(&body))
			_, err = remote.Head(name.MustParseReference("reg.example/app:v1"), remote.WithTransport(n.Transport()), remote.WithAuth(&authn.Bearer{Token: body.Token}))
			rig.NoError(t, err)
		})
	}
}

func TestPrincipal(t *testing.T) {
	const arn = "arn:aws:iam::111122223333:user/dev"
	n := keychaintest.NewNetwork()
	defer n.Close()
	aws, google, azure := n.AWS(), n.Google(), n.Azure()
	keyID, _ := aws.Keys(arn)
	googles, azures := google.AccessToken("dev@example.test"), azure.AccessToken("app", "https://containerregistry.azure.net")
	google.RevokeTokens()
	for i, tt := range []struct{ got, want string }{
		{aws.Principal(keyID), arn}, {google.Principal(googles), "dev@example.test"}, {azure.Principal(azures), "app"},
		{aws.Principal(googles), ""}, {google.Principal(azures), ""}, {azure.Principal(googles), ""}, {aws.Principal(""), ""},
	} {
		if tt.got != tt.want {
			t.Errorf("case %d: Principal = %q, want %q", i, tt.got, tt.want)
		}
	}
}

func TestCloseRestoresTheEnvironment(t *testing.T) {
	t.Setenv("AWS_PROFILE", "mine")
	before := os.Environ()
	n := keychaintest.NewNetwork()
	n.EKS(keychaintest.EKSOptions{})
	home := os.Getenv("HOME")
	rig.Equal(t, "AWS_PROFILE meanwhile", os.Getenv("AWS_PROFILE"), "")
	n.Close()
	rig.Equal(t, "the environment", slices.Sorted(slices.Values(os.Environ())), slices.Sorted(slices.Values(before)))
	_, err := os.Stat(home)
	rig.Equal(t, "its directory is gone", os.IsNotExist(err), true)
}

type fetchFunc func(context.Context, keychain.Request) (keychain.Result, error)

func (fetchFunc) Name() string { return "mine" }

func (fetchFunc) Match(req keychain.Request) (keychain.Scope, bool) {
	return keychain.Scope{Shared: true}, req.Target.RegistryStr() == "reg.example"
}

func (f fetchFunc) Fetch(ctx context.Context, req keychain.Request) (keychain.Result, error) {
	return f(ctx, req)
}

func TestCheckProviderFinds(t *testing.T) {
	var calls atomic.Int32
	release := make(chan struct{})
	defer close(release)
	from := func(sources ...string) (result keychain.Result, _ error) {
		for _, source := range sources {
			result.Credentials = append(result.Credentials, keychain.Credential{Source: source, Config: &authn.AuthConfig{Password: "long password"}})
		}
		return result, nil
	}
	for want, fetch := range map[string]func(keychain.Request) (keychain.Result, error){
		"does not return when ctx ends": func(keychain.Request) (keychain.Result, error) { <-release; return from() },
		"panics":                        func(keychain.Request) (keychain.Result, error) { panic("boom") },
		"not a *keychain.Error":         func(keychain.Request) (keychain.Result, error) { return keychain.Result{}, errors.New("plain") },
		"the text of its error changes": func(keychain.Request) (keychain.Result, error) {
			return keychain.Result{}, &keychain.Error{Reason: keychain.ProviderDenied, Message: fmt.Sprint(calls.Add(1))}
		},
		"has no Source":   func(keychain.Request) (keychain.Result, error) { return from("") },
		"have one Source": func(keychain.Request) (keychain.Result, error) { return from("a", "a") },
		"Sources change":  func(keychain.Request) (keychain.Result, error) { return from(fmt.Sprint(calls.Add(1))) },
		"a secret is in":  func(keychain.Request) (keychain.Result, error) { return from("me:long password") },
		"an earlier request": func(req keychain.Request) (keychain.Result, error) {
			return from("secret of " + req.Workload.Namespace)
		},
	} {
		tenants := rig.Request("reg.example/app")
		tenants.Workload.Namespace = "a"
		err := keychaintest.CheckProvider(fetchFunc(func(_ context.Context, req keychain.Request) (keychain.Result, error) { return fetch(req) }), rig.Request("reg.example/app"), tenants)
		rig.Contains(t, fmt.Sprint(err), want)
	}
	rig.Contains(t, fmt.Sprint(keychaintest.CheckProvider(fetchFunc(nil), rig.Request("other.example/app"))), "none of the requests")
}

func Example() {
	network := keychaintest.NewNetwork()
	defer network.Close()
	registry := network.Registry("registry.example", keychaintest.RegistryOptions{})
	registry.Allow(keychaintest.Everyone, "*", keychaintest.CanPull)
	registry.Push("app:v1")
	resolver := resolve.New(nil, resolve.Options{Transport: network.Transport()})

	registry.SetFault(keychaintest.Fault{Status: http.StatusPreconditionFailed})
	_, err := resolver.Digest(context.Background(), "registry.example/app:v1")
	fmt.Println(keychain.ReasonOf(err))

	registry.Heal()
	_, err = resolver.Digest(context.Background(), "registry.example/app:v1")
	fmt.Println(err)
	// Output:
	// Blocked
	// <nil>
}

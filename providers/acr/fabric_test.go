package acr_test

import (
	"crypto/sha1"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ctxchain/ctxchain/internal/test/cloudtest"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/acr"
)

func TestServiceFabric(t *testing.T) {
	p := newLaptop(t)
	p.push(host)
	endpoint := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if given := r.Header.Get("Secret"); given != secret {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error": {"code": "SecretHeaderNotFound", "message": "%s is not known"}}`, given)
			return
		}
		fmt.Fprintf(w, `{"access_token": %q, "expires_on": 9999999999}`, p.AccessToken("service", r.FormValue("resource")))
	}))
	endpoint.Config.ErrorLog = log.New(io.Discard, "", 0)
	endpoint.StartTLS()
	defer endpoint.Close()
	p.Setenv("IDENTITY_ENDPOINT", endpoint.URL)
	p.Setenv("IDENTITY_HEADER", secret)
	p.Setenv("IDENTITY_SERVER_THUMBPRINT", fmt.Sprintf("%x", sha1.Sum(endpoint.Certificate().Raw)))

	// This transport leads to the endpoint, which is not one of the network's fakes.
	metadata := endpoint.Client().Transport
	fetch := func(limit time.Duration) (o cloudtest.Outcome) {
		own := acr.New(acr.Options{Transport: p.Transport(), MetadataTransport: metadata})
		o.Result, o.Err = own.Fetch(rig.Within(t, limit), rig.Request(repo))
		return o
	}
	p.wantPrincipal(t, fetch(cloudtest.Timeout), "service")

	p.Setenv("IDENTITY_HEADER", "wrong"+secret)
	rig.Error(t, fetch(cloudtest.Timeout).Err, keychain.ProviderDenied, "Service Fabric", "SecretHeaderNotFound")

	p.Setenv("IDENTITY_HEADER", secret)
	p.Setenv("IDENTITY_SERVER_THUMBPRINT", strings.Repeat("0", 40))
	rig.Error(t, fetch(time.Second).Err, keychain.ProviderUnavailable, "not the one in IDENTITY_SERVER_THUMBPRINT")
}

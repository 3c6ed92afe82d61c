package providers_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/memhttp"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/acr"
	"github.com/ctxchain/ctxchain/providers/gcp"
	"github.com/ctxchain/ctxchain/resolve"
	"github.com/ctxchain/ctxchain/resolve/hosts"
)

func TestTenantReadsNoSettingOfTheOperators(t *testing.T) {
	w := keychain.Workload{Namespace: "a"}
	wantHidden := func(t *testing.T, chain *keychain.Chain, err error, settings ...string) {
		t.Helper()
		text := fmt.Sprintf("%s %+v", keychain.TenantMessage(err), chain.For(w).Status())
		for _, setting := range settings {
			if err == nil || strings.Contains(text, setting) {
				t.Errorf("want a failure without %q, got: %s", setting, text)
			}
		}
	}
	for _, status := range []int{http.StatusBadRequest, http.StatusNotFound} {
		t.Run(fmt.Sprint("Google's provider, after a ", status), func(t *testing.T) {
			rig.Network(t)
			const pool = "projects/111122223333/locations/global/workloadIdentityPools/ops/providers/prod"
			cluster := new(rig.Cluster)
			cluster.Annotate("a/default", "iam.gke.io/enable-wi-image-pull", "true")
			sts := memhttp.New(memhttp.On(``, memhttp.Respond(status, `{"error": "invalid_grant", "error_description": "not in `+pool+`"}`)))
			chain := rig.Chain(t, keychain.Options{}, gcp.NewWorkloadIdentity(gcp.WorkloadIdentityOptions{Cluster: cluster, Transport: sts, MetadataTransport: sts, FederationProvider: pool}))
			_, err := chain.For(w).ResolveContext(t.Context(), rig.Repo("gcr.io/x/y"))
			rig.Contains(t, fmt.Sprint(err), pool)
			wantHidden(t, chain, err, "111122223333")
		})
	}
	t.Run("Azure's tenant, and the name of a mirror", func(t *testing.T) {
		n := rig.Network(t)
		azure, cluster := n.Azure(), new(rig.Cluster)
		t.Setenv("AZURE_TENANT_ID", azure.TenantID)
		cluster.Annotate("a/default", "azure.workload.identity/client-id", "c1")
		azure.Trust("c1", "system:serviceaccount:a:default", "api://AzureADTokenExchange")
		mirrored, err := hosts.New(hosts.Registry{Name: "reg.example", Mirrors: []hosts.Mirror{{URL: "operators.azurecr.io"}}})
		rig.NoError(t, err)
		chain := rig.Chain(t, keychain.Options{}, acr.NewWorkloadIdentity(acr.WorkloadIdentityOptions{Cluster: cluster, Transport: n.Transport()}))
		_, err = resolve.New(chain, resolve.Options{Transport: n.Transport(), Hosts: mirrored}).For(w).Digest(t.Context(), "reg.example/app")
		rig.Contains(t, fmt.Sprint(err), "operators.azurecr.io")
		wantHidden(t, chain, err, azure.TenantID, "operators.azurecr.io")
	})
}

package gcp

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google/externalaccount"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/internal/cloud"
	"github.com/ctxchain/ctxchain/providers/internal/kube"
)

const (
	accountKey  = "iam.gke.io/gcp-service-account"
	directKey   = "iam.gke.io/enable-wi-image-pull"
	providerKey = "gcp.auth.fluxcd.io/workload-identity-provider"

	federationHint = "check that the workload identity pool trusts this subject and audience, and that the subject has roles/iam.workloadIdentityUser on any service account that it impersonates"
	providerForm   = "projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/ID"

	// clusterNameFor is how long the GKE cluster's name is reused. It never changes.
	clusterNameFor = 24 * time.Hour
)

var (
	accountPattern  = kube.Pattern(`[a-z0-9][a-z0-9-]{0,99}@[a-z0-9][a-z0-9.-]{0,200}\.gserviceaccount\.com`)
	providerPattern = kube.Pattern(`projects/\d{1,20}/locations/global/workloadIdentityPools/[a-z0-9-]{1,64}/providers/[a-z0-9-]{1,64}`)
	clusterPattern  = kube.Pattern(`projects/[\w.:-]+/locations/[\w-]+/clusters/[\w-]+`)
)

// WorkloadIdentityOptions configure the provider of workloads' own identities.
type WorkloadIdentityOptions struct {
	// Cluster is where ServiceAccounts are read. It must be a cluster.TokenRequester too.
	Cluster cluster.Reader
	// FederationProvider is the workload identity federation provider that trusts this cluster:
	// "projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/ID".
	// If it is set, no annotation can name another. Without either, the cluster is GKE.
	FederationProvider string
	// GKECluster is "projects/PROJECT/locations/LOCATION/clusters/NAME". The
	// default is what the metadata server says.
	GKECluster string
	// Audience is the audience of the ServiceAccount tokens. The default is
	// "PROJECT.svc.id.goog" on GKE, and else "//iam.googleapis.com/" and the provider.
	Audience string

	// Hosts are as in Options.
	Hosts []string
	// Transport and MetadataTransport are as in Options.
	Transport, MetadataTransport http.RoundTripper
}

// NewWorkloadIdentity returns the provider named "gcp-workload", which gives each workload
// the Google identity of its ServiceAccount. Any of these annotations turns it on:
//
//   - iam.gke.io/gcp-service-account: a Google service account to impersonate;
//   - iam.gke.io/enable-wi-image-pull: "true", to pull as the ServiceAccount itself;
//   - gcp.auth.fluxcd.io/workload-identity-provider: a federation provider.
func NewWorkloadIdentity(opts WorkloadIdentityOptions) keychain.Provider {
	w := &workloads{opts: opts, metadata: newMetadataServer(opts.MetadataTransport), gke: keychain.SharedRead[string]{AcrossWorkloads: true}}
	return &kube.IdentityProvider{Own: New(Options{Hosts: opts.Hosts}), Cluster: opts.Cluster, Parse: w.parse}
}

type workloads struct {
	opts     WorkloadIdentityOptions
	metadata *metadataServer
	gke      keychain.SharedRead[string] // the cluster's full name
}

func (w *workloads) parse(_ keychain.Request, a kube.Annotations) (*kube.Identity, error) {
	account, badAccount := a.Get(accountKey, accountPattern, "the email address of a Google service account")
	direct, badDirect := a.Get(directKey, func(s string) bool { return s == "true" || s == "false" }, `"true" or "false"`)
	provider, badProvider := a.Get(providerKey, providerPattern, providerForm)
	if err := cmp.Or(badAccount, badDirect, badProvider); err != nil || (account == "" && direct != "true" && provider == "") {
		return nil, err
	}
	if fixed := w.opts.FederationProvider; fixed != "" {
		if !providerPattern(fixed) {
			return nil, cloud.Invalid("gcp.WorkloadIdentityOptions.FederationProvider is not "+providerForm, "")
		}
		if provider != "" && provider != fixed {
			return nil, a.Invalid(providerKey, "names another provider than this cluster's")
		}
		provider = fixed
	}

	name := "the federated identity"
	if account != "" {
		name = "service account " + account
	}
	identity := name
	if provider != "" {
		identity += " through " + provider
	}
	if a.Has(providerKey) {
		name = identity
	}
	return &kube.Identity{Name: name, Exchange: func(ctx context.Context, token kube.TokenFunc) (keychain.Credential, error) {
		return w.exchange(ctx, token, provider, account, identity+" as "+a.Subject())
	}}, nil
}

// exchange trades a ServiceAccount token for a Google one at STS, and then
// impersonates account unless that is empty. See
// https://cloud.google.com/iam/docs/workload-identity-federation-with-kubernetes.
func (w *workloads) exchange(ctx context.Context, request kube.TokenFunc, provider, account, identity string) (keychain.Credential, error) {
	config := externalaccount.Config{
		Audience:         "//iam.googleapis.com/" + provider,
		SubjectTokenType: "urn:ietf:params:oauth:token-type:jwt",
		Scopes:           []string{platformScope},
	}
	audience := config.Audience
	if provider == "" {
		gke, err := w.gkeCluster(ctx)
		if err != nil {
			return keychain.Credential{}, err
		}
		audience = strings.Split(gke, "/")[1] + ".svc.id.goog"
		config.Audience = "identitynamespace:" + audience + ":https://container.googleapis.com/v1/" + gke
	}
	if account != "" {
		config.ServiceAccountImpersonationURL = "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/" + account + ":generateAccessToken"
	}
	subject, err := request(ctx, cmp.Or(w.opts.Audience, audience))
	if err != nil {
		return keychain.Credential{}, err
	}
	config.SubjectTokenSupplier = subjectToken(subject)

	client := cloud.NewAPI(w.opts.Transport)
	defer client.Close()
	token, failed := callTokenSource(ctx, client.Send, func(ctx context.Context) (oauth2.TokenSource, error) {
		return externalaccount.NewTokenSource(ctx, config)
	})
	if failed != nil && failed.Unsent() {
		return keychain.Credential{}, cloud.Invalid(client.Quote(failed.Err.Error()), "")
	}
	if failed != nil {
		return keychain.Credential{}, cloud.Advise(client.Failure(failed, tokenAPI, identity), federationHint)
	}
	return login("", token.AccessToken, token.Expiry), nil
}

// A subjectToken gives x/oauth2 a ServiceAccount token that has been requested already.
type subjectToken string

func (t subjectToken) SubjectToken(context.Context, externalaccount.SupplierOptions) (string, error) {
	return string(t), nil
}

// gkeCluster returns the cluster's full name.
func (w *workloads) gkeCluster(ctx context.Context) (string, error) {
	if given := w.opts.GKECluster; given != "" {
		if !clusterPattern(given) {
			return "", cloud.Invalid("gcp.WorkloadIdentityOptions.GKECluster is not projects/PROJECT/locations/LOCATION/clusters/NAME", "")
		}
		return given, nil
	}
	// The request is left empty, since a registry's refusal says nothing about the name.
	reading, err := w.gke.Get(ctx, keychain.Request{}, func(string) (keychain.Reading[string], error) {
		name, err := w.readGKECluster(ctx)
		return keychain.Reading[string]{Value: name, Until: time.Now().Add(clusterNameFor)}, err
	})
	if err != nil {
		return "", cloud.Foreign(ctx.Err(), metadataName, err)
	}
	return reading.Value, nil
}

// readGKECluster asks the metadata server for the cluster's full name.
func (w *workloads) readGKECluster(ctx context.Context) (string, error) {
	const hint = "set GKECluster in gcp.WorkloadIdentityOptions or, outside GKE, FederationProvider"
	client := cloud.NewMetadata(w.opts.MetadataTransport)
	defer client.Close()
	var parts [3]string
	for i, path := range []string{"project/project-id", "instance/attributes/cluster-location", "instance/attributes/cluster-name"} {
		value, failed := w.metadata.get(ctx, client, path, func(string) error { return nil })
		if failed != nil {
			failure := client.Failure(failed, metadataName, path)
			if failed.Status != 0 && !failed.Overloaded() {
				failure.Reason = keychain.InvalidConfig
			}
			failure.Hint = hint
			return "", failure
		}
		parts[i] = strings.TrimSpace(value)
	}
	name := fmt.Sprintf("projects/%s/locations/%s/clusters/%s", parts[0], parts[1], parts[2])
	if !clusterPattern(name) {
		return "", cloud.Invalid(metadataName+" does not name a GKE cluster", hint)
	}
	return name, nil
}

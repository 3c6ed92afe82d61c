// Package providers assembles the usual credential providers.
//
// Each provider's own package has finer settings, and links no other provider.
//
// These build tags leave a provider, and its SDK, out of this package:
// disable_aws, disable_gcp, disable_azure, disable_pullsecrets and
// disable_dockerconfig. Callers compile unchanged. An excluded cloud is still
// recognised by host: its public images resolve, and a refusal reads
// ProviderExcluded and names the tag.
package providers

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/ci"
	"github.com/ctxchain/ctxchain/providers/cluster"
)

// Options configure the providers. The zero value is right for a CLI.
type Options struct {
	// Cluster is where workloads' pull secrets are read. Nil means that there are none.
	Cluster cluster.Reader
	// WorkloadIdentity uses each ServiceAccount's own cloud identity, where it is
	// annotated with one. Cluster must be a cluster.TokenRequester too.
	WorkloadIdentity bool
	// Transport is for token APIs. The default follows the proxy variables.
	Transport http.RoundTripper
	// MetadataTransport is for metadata servers. The default never uses a proxy.
	MetadataTransport http.RoundTripper
	// Terminal lets credential helpers, AWS's credential_process and its MFA prompt
	// use this process's terminal. It is for CLIs, which should also give the user
	// time to answer: see keychain.Options.Timeout.
	Terminal bool
}

// A kind is one provider as this build has it.
type kind struct {
	name string
	tag  string // that excludes it
	// own is nil if it is excluded and has no stand-in.
	own func(Options) keychain.Provider
	// workload is set for a cloud that is built in.
	workload func(Options) keychain.Provider
}

// kinds returns those that Default uses.
func kinds() []kind {
	return []kind{pullSecretsKind(), dockerConfigKind(), gcpKind(), ecrKind(), acrKind()}
}

// Default returns, in this order: pullsecrets if there is a Cluster; the
// workloads' cloud identities if WorkloadIdentity is set; dockerconfig, gcp, ecr
// and acr. It does no I/O.
func Default(o Options) []keychain.Provider {
	var tenants, process []keychain.Provider
	for _, k := range kinds() {
		if o.WorkloadIdentity && k.workload != nil {
			tenants = append(tenants, k.workload(o))
		}
		switch {
		case k.own == nil:
		case k.name != pullSecretsName:
			process = append(process, k.own(o))
		case o.Cluster != nil:
			tenants = append(tenants, k.own(o))
		}
	}
	return append(tenants, process...)
}

// Select returns the providers named, in the caller's order. The names are
// pullsecrets, dockerconfig, gcp, ecr, acr and ci. With WorkloadIdentity, each
// cloud's provider for workloads comes just before it. It does no I/O.
func Select(o Options, names ...string) ([]keychain.Provider, error) {
	if _, ok := o.Cluster.(cluster.TokenRequester); o.WorkloadIdentity && !ok {
		return nil, invalid("WorkloadIdentity needs a Cluster that is a cluster.TokenRequester")
	}
	all := append(kinds(), kind{name: "ci", own: func(Options) keychain.Provider { return ci.New() }})
	var selected []keychain.Provider
	for n, name := range names {
		i := slices.IndexFunc(all, func(k kind) bool { return k.name == name })
		switch {
		case i < 0:
			known := make([]string, len(all))
			for j, k := range all {
				known[j] = k.name
			}
			return nil, invalid(fmt.Sprintf("there is no provider %q, only %s", name, strings.Join(known, ", ")))
		case slices.Contains(names[:n], name):
			return nil, invalid(fmt.Sprintf("provider %q is named twice", name))
		case all[i].own == nil:
			return nil, excludedError(name, all[i].tag)
		case o.WorkloadIdentity && all[i].workload != nil:
			selected = append(selected, all[i].workload(o))
		}
		selected = append(selected, all[i].own(o))
	}
	return selected, nil
}

func invalid(message string) error {
	return &keychain.Error{Reason: keychain.InvalidConfig, Message: message}
}

const (
	pullSecretsName  = "pullsecrets"
	dockerConfigName = "dockerconfig"
)

func excludedError(name, tag string) *keychain.Error {
	return &keychain.Error{
		Reason:   keychain.ProviderExcluded,
		Provider: name,
		Message:  "this program was built with the tag " + tag,
		Hint:     "build it without that tag, or give it a credential in another way",
		Tenant:   keychain.TenantText{Message: "this program was built without that provider", Hint: "add a pull secret"},
	}
}

//go:build !disable_aws

package providers

import (
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/ecr"
)

func ecrKind() kind {
	return kind{
		name: "ecr",
		own: func(o Options) keychain.Provider {
			return ecr.New(ecr.Options{Transport: o.Transport, MetadataTransport: o.MetadataTransport, Terminal: o.Terminal})
		},
		workload: func(o Options) keychain.Provider {
			return ecr.NewWorkloadIdentity(ecr.WorkloadIdentityOptions{Cluster: o.Cluster, Transport: o.Transport})
		},
	}
}

//go:build !disable_dockerconfig

package providers

import (
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/dockerconfig"
)

func dockerConfigKind() kind {
	return kind{name: dockerConfigName, own: func(o Options) keychain.Provider {
		return dockerconfig.New(dockerconfig.Options{Terminal: o.Terminal})
	}}
}

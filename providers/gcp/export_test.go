package gcp

import "github.com/ctxchain/ctxchain/keychain"

// WithProductFile makes p, which is from New, read the firmware's product name from path.
func WithProductFile(p keychain.Provider, path string) keychain.Provider {
	p.(*provider).metadata.productFile = path
	return p
}

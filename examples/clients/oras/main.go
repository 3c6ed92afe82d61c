// Oras copies an image or an artifact with oras-go, which gets every login of this
// machine by taking Resolver.Transport as its HTTP client.
//
//	oras REGISTRY/SOURCE:TAG REGISTRY/TARGET:TAG
package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/signal"

	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/resolve"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: oras REGISTRY/SOURCE:TAG REGISTRY/TARGET:TAG")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "oras:", err)
		os.Exit(1)
	}
}

func run(from, to string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	chain := keychain.New(keychain.Options{}, providers.Default(providers.Options{})...)
	defer chain.Close()
	client := &http.Client{Transport: resolve.New(chain, resolve.Options{}).Transport()}

	source, err := remote.NewRepository(from)
	if err != nil {
		return err
	}
	target, err := remote.NewRepository(to)
	if err != nil {
		return err
	}
	source.Client, target.Client = client, client // in place of oras-go's auth.Client

	copied, err := oras.Copy(ctx, source, source.Reference.ReferenceOrDefault(), target, target.Reference.Reference, oras.DefaultCopyOptions)
	if err != nil {
		return err
	}
	fmt.Println(copied.Digest)
	return nil
}

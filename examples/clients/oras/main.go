// Oras copies an image or an artifact with oras-go, which gets every login of this
// machine by taking Resolver.Transport as its HTTP client.
//
//	oras [flags] REGISTRY/SOURCE:TAG REGISTRY/TARGET:TAG
//
// The flags are those of package cli. Here -timeout limits each request, and not the whole copy.
package main

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"slices"

	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/ctxchain/ctxchain/cli"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
)

func main() {
	flags := cli.AddFlags(flag.CommandLine)
	flag.Parse()
	if flag.NArg() != 2 {
		fmt.Fprintln(os.Stderr, "usage: oras [flags] REGISTRY/SOURCE:TAG REGISTRY/TARGET:TAG")
		os.Exit(2)
	}
	if err := run(flags, flag.Arg(0), flag.Arg(1)); err != nil {
		fmt.Fprintln(os.Stderr, "oras:", err)
		os.Exit(1)
	}
}

func run(flags *cli.Flags, from, to string) error {
	settings, err := flags.Load(nil)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	chain := keychain.New(settings.Chain, slices.Concat(settings.Plugins, settings.Logins)...)
	defer chain.Close()
	client := &http.Client{Transport: resolve.New(chain, settings.Resolver).Transport()}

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

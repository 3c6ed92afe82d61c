// Containerd pulls an image into a temporary content store and pushes it, with
// containerd's own resolver. That gets every login of this machine by taking
// Resolver.Transport as its HTTP client. It needs no daemon.
//
//	containerd [flags] REGISTRY/SOURCE:TAG REGISTRY/TARGET:TAG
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

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/containerd/containerd/v2/plugins/content/local"
	"github.com/containerd/platforms"

	"github.com/ctxchain/ctxchain/cli"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
)

func main() {
	flags := cli.AddFlags(flag.CommandLine)
	flag.Parse()
	if flag.NArg() != 2 {
		fmt.Fprintln(os.Stderr, "usage: containerd [flags] REGISTRY/SOURCE:TAG REGISTRY/TARGET:TAG")
		os.Exit(2)
	}
	if err := run(flags, flag.Arg(0), flag.Arg(1)); err != nil {
		fmt.Fprintln(os.Stderr, "containerd:", err)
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
	resolver := docker.NewResolver(docker.ResolverOptions{Hosts: docker.ConfigureDefaultRegistries(docker.WithClient(client))}) // with no Authorizer

	dir, err := os.MkdirTemp("", "content")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	store, err := local.NewStore(dir)
	if err != nil {
		return err
	}

	name, root, err := resolver.Resolve(ctx, from)
	if err != nil {
		return err
	}
	fetcher, err := resolver.Fetcher(ctx, name)
	if err != nil {
		return err
	}
	if err := images.Dispatch(ctx, images.Handlers(remotes.FetchHandler(store, fetcher), images.ChildrenHandler(store)), nil, root); err != nil {
		return err
	}

	pusher, err := resolver.Pusher(ctx, to+"@"+root.Digest.String()) // the digest says which manifest gets the tag
	if err != nil {
		return err
	}
	if err := remotes.PushContent(ctx, pusher, root, store, nil, platforms.All, nil); err != nil {
		return err
	}
	fmt.Println(root.Digest)
	return nil
}

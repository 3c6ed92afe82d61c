// Containerd pulls an image into a temporary content store and pushes it, with
// containerd's own resolver. That gets every login of this machine by taking
// Resolver.Transport as its HTTP client. It needs no daemon.
//
//	containerd REGISTRY/SOURCE:TAG REGISTRY/TARGET:TAG
package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/signal"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/containerd/containerd/v2/plugins/content/local"
	"github.com/containerd/platforms"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/resolve"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: containerd REGISTRY/SOURCE:TAG REGISTRY/TARGET:TAG")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "containerd:", err)
		os.Exit(1)
	}
}

func run(from, to string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	chain := keychain.New(keychain.Options{}, providers.Default(providers.Options{})...)
	defer chain.Close()
	client := &http.Client{Transport: resolve.New(chain, resolve.Options{}).Transport()}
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

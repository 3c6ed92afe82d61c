// Doctor answers "why can't this pod pull?", by the rules of the pod's own node.
//
//	doctor -n shop pod/web-0     # or deploy/web, several pods, or -l app=web
//	doctor -n shop               # every pod there, or with -A in the cluster
//	doctor -f deploy.yaml        # before a deploy
//	doctor -n shop -service-account builder -platform linux/arm64 IMAGE...
//	doctor IMAGE...              # with this machine's logins, and no node's rules
//
// It does what a pull would, short of downloading layers, and prints a checklist for
// each image that ends in the cause and the fix. It finds the cluster as kubectl
// does, and changes nothing there. Package podcheck gives the verdicts.
//
// It exits with 1 if a pull would fail, and with 2 if it cannot tell.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/ctxchain/ctxchain/cli"
	"github.com/ctxchain/ctxchain/podcheck"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/cluster/clientgo"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	opts, err := parseArgs(args, stdout, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	var found findings
	if err == nil {
		found, err = examine(ctx, opts, stdin, stderr)
	}
	if err != nil {
		fmt.Fprintln(stderr, "doctor:", err)
		return 2
	}
	found.print(stdout, opts)
	switch {
	case found.has(podcheck.Unknown):
		fmt.Fprintln(stderr, "doctor: cannot tell whether every pull would succeed")
		return 2
	case found.has(podcheck.Fails):
		return 1
	}
	return 0
}

func examine(ctx context.Context, opts *options, stdin io.Reader, stderr io.Writer) (findings, error) {
	api := &apiServer{namespace: "default"}
	var reader cluster.Reader
	if opts.inCluster() {
		var err error
		if api, err = connect(opts); err != nil {
			return findings{}, err
		}
		reader = clientgo.New(api.client)
	}
	byNodesRules := opts.inCluster() || opts.runtime != ""
	opts.common.ExactPlugins = byNodesRules
	settings, err := opts.common.Load(reader)
	if err != nil {
		return findings{}, err
	}
	if !opts.isSurvey() || opts.given["timeout"] { // in a survey, each image gets the usual time
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, settings.Resolver.Timeout)
		defer cancel()
	}
	found := findings{files: settings.Resolver.Hosts.Files()}
	if !byNodesRules {
		found.verdicts = checkHere(ctx, opts, settings)
		return found, nil
	}

	checking, err := found.nodeOptions(opts, settings)
	if err != nil {
		return findings{}, err
	}
	checking.Client, checking.Kubectl = api.client, api.kubectl
	request, err := within(ctx, settings.Resolver.Timeout, func(ctx context.Context) (podcheck.Request, error) { return api.request(ctx, opts, stdin) })
	if err != nil {
		return findings{}, err
	}
	checking.Loopback, err = within(ctx, settings.Resolver.Timeout, func(ctx context.Context) (bool, error) {
		return opts.onNode || !opts.inCluster() || api.isAllHere(ctx), nil
	})
	if err != nil {
		return findings{}, err
	}
	request.Progress = progressOn(stderr)
	checker := podcheck.New(checking)
	defer checker.Close() // ends any plugin that still runs
	found.verdicts, err = within(ctx, 0, func(ctx context.Context) ([]podcheck.Verdict, error) { return checker.Check(ctx, request), nil })
	found.verdicts = withoutSettled(found.verdicts, request)
	return found, err
}

// withoutSettled drops the doubt about a template's image where a pod of its namespace is sure to fail on that image.
func withoutSettled(verdicts []podcheck.Verdict, request podcheck.Request) []podcheck.Verdict {
	fails := map[[2]string]bool{}
	for _, v := range verdicts {
		if v.Outcome == podcheck.Fails && v.Kubelet != "" {
			fails[[2]string{v.Pod.Namespace, v.Image.Input}] = true
		}
	}
	return slices.DeleteFunc(verdicts, func(v podcheck.Verdict) bool {
		return v.Outcome == podcheck.Unknown && fails[[2]string{v.Pod.Namespace, v.Image.Input}] && slices.Contains(request.Planned, v.Pod)
	})
}

// kubeletConfigs are where a kubelet that systemd has started looks for its own config.json.
var kubeletConfigs = []string{"/var/lib/kubelet/config.json", "/.docker/config.json"}

// nodeOptions returns what the flags say about the node, and notes what stands in for it.
func (f *findings) nodeOptions(opts *options, settings cli.Settings) (podcheck.Options, error) {
	checking := podcheck.Options{
		Resolver: settings.Resolver, Chain: settings.Chain, NodeLogins: settings.Plugins,
		Runtime: opts.runtime, Platform: opts.platform, SameNetwork: opts.onNode,
	}
	if !opts.inCluster() { // the node is this machine
		checking.Platform = cmp.Or(opts.platform, "linux/"+runtime.GOARCH)
	}
	if (opts.localLogins || opts.given["providers"]) && len(settings.Logins) > 0 {
		checking.NodeLogins = slices.Concat(checking.NodeLogins, settings.Logins)
		f.notes = append(f.notes, "This machine's logins stood in for the node's own identity, which may have more or less access.")
	}
	for _, name := range []string{"plain-http", "ca-file"} {
		if opts.given[name] {
			f.notes = append(f.notes, "The node was taken to have a setting like -"+name+".")
		}
	}
	path := opts.nodeDockerConfig
	if i := slices.IndexFunc(kubeletConfigs, exists); path == "" && opts.onNode && i >= 0 {
		path = kubeletConfigs[i]
	}
	if path == "" {
		return checking, nil
	}
	f.files = append(f.files, path)
	var err error
	checking.NodeDockerConfig, err = readFile(path)
	return checking, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// within returns soon after ctx ends, or after limit if that is not zero, whatever work does.
// client-go does not pass a context to a kubeconfig's login program.
func within[T any](ctx context.Context, limit time.Duration, work func(context.Context) (T, error)) (T, error) {
	const grace = 500 * time.Millisecond
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return result, err
	case <-time.After(grace):
		return none, fmt.Errorf("gave up waiting for the API server, or for the kubeconfig's login program: %w", ctx.Err())
	}
}

// Doctor answers "why can't this pod pull?".
//
//	doctor -n shop pod/web-0     # its images, secrets, ServiceAccount and node's platform
//	doctor -n shop -service-account builder -secret regcred -platform linux/arm64 IMAGE...
//	doctor IMAGE...              # this machine's logins
//
// It does what a pull would, short of downloading layers, and prints a checklist for
// each image that ends in the cause and the fix. It finds the cluster as kubectl
// does, and changes nothing there. For a pod or a namespace it uses this machine's
// own logins only with -local-logins or -providers.
//
// It exits with 1 if a pull would fail, and with 2 if it could not find out.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"github.com/ctxchain/ctxchain/cli"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/resolve"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	passed, err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	switch {
	case errors.Is(err, flag.ErrHelp):
	case errors.Is(err, errUsage):
		os.Exit(2)
	case err != nil:
		fmt.Fprintln(os.Stderr, "doctor:", err)
		os.Exit(2)
	case !passed:
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (passed bool, _ error) {
	opts, err := parseArgs(args, stderr)
	if err != nil {
		return false, err
	}
	s := &subject{images: opts.images, platform: opts.platform}
	if opts.inCluster() {
		if err := s.connect(opts); err != nil {
			return false, err
		}
	}
	settings, err := opts.common.Load(s.reader)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, settings.Resolver.Timeout)
	defer cancel()

	sources := slices.Concat(settings.Plugins, settings.Logins)
	if opts.inCluster() {
		if err := s.read(ctx, opts); err != nil {
			return false, err
		}
		if !opts.usesLocalLogins() {
			sources = settings.Plugins
		}
		secrets, err := providers.Select(providers.Options{Cluster: s.secretReader()}, "pullsecrets")
		if err != nil {
			return false, err
		}
		sources = slices.Concat(secrets, sources)
	}
	chain := keychain.New(settings.Chain, sources...)
	defer chain.Close() // ends any helper that still runs
	diagnoses := s.diagnose(ctx, resolve.New(chain, settings.Resolver).For(s.workload))

	if opts.json {
		for _, d := range diagnoses {
			d.Notes = s.notes
			_ = json.NewEncoder(stdout).Encode(d) // it fails only if stdout is gone
		}
	} else {
		printChecklists(stdout, s, diagnoses)
	}
	return !slices.ContainsFunc(diagnoses, func(d diagnosis) bool { return !d.OK }), nil
}

// A diagnosis is the result for one image, and a line of -json.
type diagnosis struct {
	OK bool `json:"ok"`
	resolve.Report
	Error *keychain.Error `json:"error,omitempty"`
	Cause string          `json:"cause,omitempty"`
	Fix   string          `json:"fix,omitempty"`
	Notes []string        `json:"notes,omitempty"`
}

// diagnose checks the images all at once, so that a registry that hangs takes no time from another.
func (s *subject) diagnose(ctx context.Context, resolver *resolve.Resolver) []diagnosis {
	diagnoses := make([]diagnosis, len(s.images))
	var checks sync.WaitGroup
	for i, image := range s.images {
		checks.Go(func() {
			report, err := resolver.Check(ctx, image, resolve.CheckOptions{Platform: s.platform})
			diagnoses[i] = diagnosis{OK: err == nil, Report: report, Error: cli.Reword(err)}
			s.advise(ctx, resolver, &diagnoses[i])
		})
	}
	checks.Wait()
	return diagnoses
}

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
	"strings"
	"sync"
	"syscall"

	"github.com/ctxchain/ctxchain/cli"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/resolve"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	switch passed, err := examine(ctx, args, stdout, stderr); {
	case passed, errors.Is(err, flag.ErrHelp):
		return 0
	case err == nil:
		return 1
	case !errors.Is(err, errUsage):
		fmt.Fprintln(stderr, "doctor:", err)
	}
	return 2
}

func examine(ctx context.Context, args []string, stdout, stderr io.Writer) (passed bool, _ error) {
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
		if s.localLogins = (opts.localLogins || opts.given["providers"]) && len(settings.Logins) > 0; !s.localLogins {
			sources = settings.Plugins
		}
		read := make(chan error, 1)
		go func() { read <- s.read(ctx) }() // client-go does not pass ctx to a kubeconfig's login program
		select {
		case err = <-read:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return false, fmt.Errorf("gave up waiting for the API server, or for the kubeconfig's login program: %w", ctx.Err())
		} else if err != nil {
			return false, err
		}
		secrets, err := providers.Select(providers.Options{Cluster: s.secretReader()}, "pullsecrets")
		if err != nil {
			return false, err
		}
		sources = slices.Concat(secrets, sources)
	}
	chain := keychain.New(settings.Chain, sources...)
	defer chain.Close() // ends any helper that still runs
	resolver := resolve.New(chain, settings.Resolver)
	if !s.workload.IsZero() {
		resolver = resolver.For(s.workload)
	}
	diagnoses := s.diagnose(ctx, resolver)
	if slices.ContainsFunc(diagnoses, diagnosis.isSchema1) {
		s.notes = append(s.notes, "An image has a manifest of Docker's schema 1, which containerd 2.1 and later refuse. For such a node, build and push it again.")
	}

	if opts.json {
		for _, d := range diagnoses {
			d.Notes = s.notes
			_ = json.NewEncoder(stdout).Encode(d) // it fails only if stdout is gone
		}
	} else {
		printChecklists(stdout, s, diagnoses)
	}
	if slices.ContainsFunc(diagnoses, diagnosis.isInconclusive) {
		return false, errors.New("could not find out whether every pull would work")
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

func (d diagnosis) isSchema1() bool {
	return strings.HasPrefix(d.Image.MediaType, "application/vnd.docker.distribution.manifest.v1")
}

// isInconclusive reports whether the failure is doctor's own, which a node would not have.
func (d diagnosis) isInconclusive() bool {
	if d.OK {
		return false
	}
	badPlatform := d.Error.Reason == keychain.InvalidConfig && len(d.Reads) == 0
	secretUnread := errors.Is(d.Error, cluster.ErrForbidden) || (d.Error.Provider == "pullsecrets" && d.Error.Reason != keychain.InvalidConfig)
	return badPlatform || secretUnread || d.Error.Reason == keychain.Canceled
}

// diagnose checks the images all at once, so that a registry that hangs takes no time from another.
func (s *subject) diagnose(ctx context.Context, resolver *resolve.Resolver) []diagnosis {
	diagnoses := make([]diagnosis, len(s.images))
	var checks sync.WaitGroup
	for i, image := range s.images {
		checks.Go(func() {
			report, err := resolver.Check(ctx, image, resolve.CheckOptions{Platform: s.platform})
			diagnoses[i] = diagnosis{OK: err == nil, Report: report}
			if errors.As(cli.Reword(err), &diagnoses[i].Error) {
				s.advise(ctx, resolver, &diagnoses[i])
			}
		})
	}
	checks.Wait()
	return diagnoses
}

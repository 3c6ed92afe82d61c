package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/ctxchain/ctxchain/cli"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/podcheck"
	"github.com/ctxchain/ctxchain/resolve"
)

// checkHere checks images for this machine itself. It checks them all at once, so that a registry that hangs takes no time from another.
func checkHere(ctx context.Context, opts *options, settings cli.Settings) []podcheck.Verdict {
	chain := keychain.New(settings.Chain, slices.Concat(settings.Plugins, settings.Logins)...)
	defer chain.Close() // ends any helper that still runs
	resolver := resolve.New(chain, settings.Resolver)
	verdicts := make([]podcheck.Verdict, len(opts.images))
	var checks sync.WaitGroup
	for i, image := range opts.images {
		checks.Go(func() {
			verdicts[i] = verdictOf(resolver.Check(ctx, image, resolve.CheckOptions{Platform: opts.platform}))
		})
	}
	checks.Wait()
	return verdicts
}

func verdictOf(report resolve.Report, err error) podcheck.Verdict {
	v := podcheck.Verdict{Outcome: podcheck.Works, Report: report}
	if strings.HasPrefix(report.Image.MediaType, "application/vnd.docker.distribution.manifest.v1") {
		v.Notes = []string{"An image has a manifest of Docker's schema 1, which containerd 2.1 and later refuse. For such a node, build and push it again."}
	}
	if !errors.As(cli.Reword(err), &v.Error) {
		return v
	}
	v.Outcome, v.Cause, v.Fix = podcheck.Fails, strings.TrimPrefix(v.Error.Provider+": ", ": ")+v.Error.Message, v.Error.Hint
	switch {
	case len(v.NearTags) > 0:
		v.Fix = "push that tag, or use one that exists: " + strings.Join(v.NearTags, ", ")
	case keychain.Transient(err):
		v.Fix = cmp.Or(v.Fix, "try again; if it lasts, check that server and the network on the way to it")
	}
	v.Fix = cmp.Or(v.Fix, "remove that cause, and run doctor again")
	v.Error.Hint = v.Fix
	switch badPlatform := v.Error.Reason == keychain.InvalidConfig && len(v.Reads) == 0; {
	case errors.Is(err, resolve.ErrGuarded):
		v.Outcome, v.Unknown = podcheck.Unknown, "one of this program's own guards or limits has stopped it, and a container runtime has none of those"
	case badPlatform, v.Error.Reason == keychain.Canceled:
		v.Outcome, v.Unknown = podcheck.Unknown, "the check was not finished"
	}
	return v
}

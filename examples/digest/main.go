// Digest prints the digest of each image, with the credentials that this machine has.
//
//	digest [flags] IMAGE...
//
// It goes through a node's mirrors only if a flag names their files, or with
// -system-hosts. The name that it prints is always the image's own; if a mirror
// answered, a line on stderr says which.
//
// On a terminal, credential helpers and AWS's MFA may prompt, within -timeout.
//
// It exits with 1 if any image failed, and with 2 for bad flags or files.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/ctxchain/ctxchain/cli"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/resolve"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	flags := flag.NewFlagSet("digest", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprintln(stderr, "usage: digest [flags] IMAGE...")
		flags.PrintDefaults()
	}
	common := cli.AddFlags(flags)
	failFast := flags.Bool("fail-fast", false, "stop at a provider's failure, instead of going on anonymously")
	asJSON := flags.Bool("json", false, "print one JSON object a line, for failures too")
	explains := flags.Bool("explain", false, "print every source and what became of it, on stderr")
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 2
	case flags.NArg() == 0:
		flags.Usage()
		return 2
	}
	if i := slices.IndexFunc(flags.Args(), func(image string) bool { return strings.HasPrefix(image, "-") }); i >= 0 {
		fmt.Fprintln(stderr, "digest: flags go before the images:", flags.Arg(i))
		return 2
	}
	settings, err := common.Load(nil)
	if err != nil {
		fmt.Fprintln(stderr, "digest:", err)
		return 2
	}

	sources := slices.Concat(settings.Plugins, settings.Logins)
	settings.Chain.FailFast = *failFast
	chain := keychain.New(settings.Chain, sources...)
	defer chain.Close() // ends any helper that still runs
	ctx, cancel := context.WithTimeout(ctx, settings.Resolver.Timeout)
	defer cancel()

	code := 0
	for _, result := range resolve.New(chain, settings.Resolver).DigestAll(ctx, flags.Args()) {
		if result.Err != nil {
			result.Err, code = cli.Reword(result.Err), 1
		}
		if *explains {
			explain(stderr, result, sources)
		}
		if result.Err != nil {
			fmt.Fprintln(stderr, "digest:", result.Err)
		}
		if *asJSON {
			printJSON(stdout, result)
		} else if result.Err == nil {
			fmt.Fprintln(stdout, result.Image)
			printMirror(stderr, result.Image)
		}
	}
	return code
}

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
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/providers/kubeletplugin"
	"github.com/ctxchain/ctxchain/resolve"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

type settings struct {
	timeout                 time.Duration
	failFast, json, explain bool
	providers, plainHTTP    list
	caFile                  string
	plugins                 kubeletplugin.Options
	hosts                   hostFiles
}

// A list is a flag that may be repeated, and may hold commas.
type list []string

func (l *list) String() string { return strings.Join(*l, ",") }

func (l *list) Set(value string) error {
	*l = append(*l, strings.Fields(strings.ReplaceAll(value, ",", " "))...)
	return nil
}

func (s *settings) flags(stderr io.Writer) *flag.FlagSet {
	f := flag.NewFlagSet("digest", flag.ContinueOnError)
	f.SetOutput(stderr)
	f.Usage = func() {
		fmt.Fprintln(stderr, "usage: digest [flags] IMAGE...")
		f.PrintDefaults()
	}
	f.DurationVar(&s.timeout, "timeout", 30*time.Second, "give up on all the images after this long")
	f.BoolVar(&s.failFast, "fail-fast", false, "stop at a provider's failure, instead of going on anonymously")
	f.Var(&s.providers, "providers", "the `names` to ask, in order (default dockerconfig,gcp,ecr,acr; there is also ci)")
	f.Var(&s.plainHTTP, "plain-http", "`registries` that may be reached without TLS, as loopback always may")
	f.StringVar(&s.caFile, "ca-file", "", "a PEM `file` of certificate authorities to trust besides the system's")
	f.BoolVar(&s.json, "json", false, "print one JSON object a line, for failures too")
	f.BoolVar(&s.explain, "explain", false, "print every source and what became of it, on stderr")
	f.StringVar(&s.plugins.Config, "image-credential-provider-config", "", "the kubelet's plugin configuration: a file or directory `path`")
	f.StringVar(&s.plugins.BinDir, "image-credential-provider-bin-dir", "", "the `directory` of the kubelet's plugins")
	s.hosts.addFlags(f)
	return f
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var s settings
	flags := s.flags(stderr)
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 2
	case flags.NArg() == 0:
		flags.Usage()
		return 2
	}
	transport, sources, err := s.setUp(flags.Args())
	if err != nil {
		fmt.Fprintln(stderr, "digest:", err)
		return 2
	}
	config, err := s.hosts.load()
	if err != nil {
		fmt.Fprintln(stderr, "digest:", err)
		return 2
	}

	chain := keychain.New(keychain.Options{FailFast: s.failFast, Timeout: s.fetchTimeout()}, sources...)
	defer chain.Close() // ends any helper that still runs
	resolver := resolve.New(chain, resolve.Options{Transport: transport, PlainHTTP: s.plainHTTP, Hosts: config})
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()

	code := 0
	for _, result := range resolver.DigestAll(ctx, flags.Args()) {
		if s.explain {
			explain(stderr, result, sources)
		}
		if result.Err != nil {
			fmt.Fprintln(stderr, "digest:", result.Err)
			code = 1
		}
		if s.json {
			printJSON(stdout, result)
		} else if result.Err == nil {
			fmt.Fprintln(stdout, result.Image)
			printMirror(stderr, result.Image)
		}
	}
	return code
}

func (s *settings) setUp(images []string) (http.RoundTripper, []keychain.Provider, error) {
	if s.timeout <= 0 {
		return nil, nil, errors.New("-timeout must be more than zero")
	}
	for _, image := range images {
		if strings.HasPrefix(image, "-") {
			return nil, nil, fmt.Errorf("flags go before the images: %s", image)
		}
	}
	transport, err := trusting(s.caFile)
	if err != nil {
		return nil, nil, fmt.Errorf("-ca-file: %w", err)
	}
	opts := providers.Options{Transport: transport, Terminal: hasTerminal()}
	sources := providers.Default(opts)
	if len(s.providers) > 0 {
		if sources, err = providers.Select(opts, s.providers...); err != nil {
			return nil, nil, err
		}
	}
	if s.plugins.Config == "" && s.plugins.BinDir == "" {
		return transport, sources, nil
	}
	plugins, err := kubeletplugin.Load(s.plugins)
	// First, since no provider is asked after ECR's has failed.
	return transport, append(plugins, sources...), err
}

// hasTerminal reports whether a user can see a prompt and answer it.
func hasTerminal() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd()))
}

// fetchTimeout gives a user all of -timeout to answer a prompt. Zero means the chain's default.
func (s *settings) fetchTimeout() time.Duration {
	if hasTerminal() {
		return s.timeout
	}
	return 0
}

// trusting returns a transport that also trusts caFile, or nil for the default one.
func trusting(caFile string) (http.RoundTripper, error) {
	if caFile == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(pem, []byte("\uFEFF"))) {
		return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	return transport, nil
}

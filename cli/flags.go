// Package cli has what command-line tools that are built on ctxchain share: the
// flags for logins, mirrors, plugins and TLS, and hints that name those flags.
// The programs digest and doctor, under examples, show its use.
package cli

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/ctxchain/ctxchain/internal/netfault"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/providers/kubeletplugin"
	"github.com/ctxchain/ctxchain/resolve"
)

// Flags are the values of the flags that AddFlags has defined.
type Flags struct {
	// ExactPlugins makes Load give plugins that match images as the kubelet does, for a verdict on a pod.
	ExactPlugins bool

	set                        *flag.FlagSet
	timeout                    time.Duration
	providers, plainHTTP, skip list
	caFile                     string
	plugins                    kubeletplugin.Options
	hosts                      hostFlags
}

// Settings are what the flags ask for.
type Settings struct {
	// Chain's Timeout is that of -timeout on a terminal, where a helper may prompt.
	Chain keychain.Options
	// Resolver's Timeout is that of -timeout. It limits each call; to limit all of
	// them together, as the flag promises, give them one context with this timeout.
	Resolver resolve.Options
	// Plugins are the kubelet's. Put them before Logins.
	Plugins []keychain.Provider
	// Logins are this machine's own. On a terminal, their helpers may prompt.
	Logins []keychain.Provider
}

// A list is a flag that may be repeated, and may hold commas.
type list []string

func (l *list) String() string { return strings.Join(*l, ",") }

func (l *list) Set(value string) error {
	*l = append(*l, strings.Fields(strings.ReplaceAll(value, ",", " "))...)
	return nil
}

// AddFlags defines the flags in set, whose PrintDefaults describes them.
func AddFlags(set *flag.FlagSet) *Flags {
	f := &Flags{set: set}
	set.DurationVar(&f.timeout, "timeout", 30*time.Second, "give up on all the images after this long")
	set.Var(&f.providers, "providers", "the `names` of this machine's logins to use, in order (default dockerconfig,gcp,ecr,acr; there is also ci)")
	set.Var(&f.plainHTTP, "plain-http", "`registries` that may be reached without TLS")
	set.Var(&f.skip, "skip", "`registries` whose images exist only on the node (default ko.local,dev.local,kind.local)")
	set.StringVar(&f.caFile, "ca-file", "", "a PEM `file` of certificate authorities to trust besides the system's")
	set.StringVar(&f.plugins.Config, "image-credential-provider-config", "", "the kubelet's plugin configuration: a file or directory `path`")
	set.StringVar(&f.plugins.BinDir, "image-credential-provider-bin-dir", "", "the `directory` of the kubelet's plugins")
	f.hosts.add(set)
	return f
}

// Load reads the files that the parsed flags name. It warns of a flag that can have
// no effect on the FlagSet's output. reader serves plugins that need a ServiceAccount's token, and may be nil.
func (f *Flags) Load(reader cluster.Reader) (Settings, error) {
	if f.timeout <= 0 {
		return Settings{}, errors.New("-timeout must be more than zero")
	}
	transport, err := trusting(f.caFile)
	if err != nil {
		return Settings{}, fmt.Errorf("-ca-file: %w", err)
	}
	s := Settings{Resolver: resolve.Options{Transport: transport, PlainHTTP: f.plainHTTP, Timeout: f.timeout}}
	if len(f.skip) > 0 {
		s.Resolver.Skip = func(registry string) bool {
			return slices.ContainsFunc(f.skip, func(name string) bool { return regname.Host(name) == regname.Host(registry) })
		}
	}
	terminal := term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd()))
	if terminal { // a user gets all of the time to answer a prompt
		s.Chain.Timeout = f.timeout
	}
	if s.Logins, err = f.logins(providers.Options{Transport: transport, Terminal: terminal}); err != nil {
		return Settings{}, err
	}
	if plugins := f.plugins; plugins.Config != "" || plugins.BinDir != "" {
		plugins.Cluster, plugins.Exact = reader, f.ExactPlugins
		if s.Plugins, err = kubeletplugin.Load(plugins); err != nil {
			return Settings{}, err
		}
	}
	s.Resolver.Hosts, err = f.hosts.load()
	return s, err
}

func (f *Flags) logins(opts providers.Options) ([]keychain.Provider, error) {
	if len(f.providers) == 0 {
		return providers.Default(opts), nil
	}
	names := slices.DeleteFunc(slices.Clone(f.providers), func(name string) bool { return name == "pullsecrets" })
	if len(names) < len(f.providers) {
		fmt.Fprintf(f.set.Output(), "%s: -providers pullsecrets has no effect: pull secrets belong to a pod, and not to this machine\n", f.set.Name())
	}
	return providers.Select(opts, names...)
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
	if !roots.AppendCertsFromPEM(textfile.Decode(pem)) {
		return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
	}
	transport := netfault.NewTransport()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	return transport, nil
}

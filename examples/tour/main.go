// Tour shows ctxchain at work, with no network and no set-up. It starts fake
// registries and clouds on loopback, and prints what the library really returns.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/providers/cluster"
	"github.com/ctxchain/ctxchain/resolve"
)

func main() {
	if err := run(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "tour:", err)
		os.Exit(1)
	}
}

func run(out io.Writer) error {
	var surprises []error
	for _, scene := range scenes {
		fmt.Fprintf(out, "== %s\n", scene.title)
		s := &stage{out: out, network: keychaintest.NewNetwork()}
		s.network.Isolate()
		scene.play(s)
		for _, chain := range s.chains {
			s.surprises = append(s.surprises, chain.Close())
		}
		s.network.Close()
		surprises = append(surprises, s.surprises...)
		fmt.Fprintln(out)
	}
	return errors.Join(surprises...)
}

// A stage is one scene's network, and what went otherwise than the scene says.
type stage struct {
	out       io.Writer
	network   *keychaintest.Network
	chains    []*keychain.Chain
	surprises []error
}

// start is what a program does once. Only the transports are the tour's own.
func (s *stage) start(opts keychain.Options, secrets cluster.Reader) (*keychain.Chain, *resolve.Resolver) {
	transport := s.network.Transport()
	chain := keychain.New(opts, providers.Default(providers.Options{Cluster: secrets, Transport: transport, MetadataTransport: transport})...)
	s.chains = append(s.chains, chain)
	return chain, resolve.New(chain, resolve.Options{Transport: transport})
}

func (s *stage) say(format string, args ...any) {
	fmt.Fprintf(s.out, "   "+format+"\n", args...)
}

// digest looks up an image and prints the outcome. want is the reason that the scene expects, or "".
func (s *stage) digest(resolver *resolve.Resolver, image string, want keychain.Reason) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	began := time.Now()
	pinned, err := resolver.Digest(ctx, image)
	s.say("> %s  (%s)", image, time.Since(began).Round(time.Millisecond))
	switch {
	case err != nil:
		s.say("  %v", err)
	case pinned.Skipped:
		s.say("  skipped: %s", pinned)
	default:
		s.say("  %s", pinned)
		if !strings.HasPrefix(pinned.Repository, pinned.Host+"/") {
			s.say("  answered by %s", pinned.Host)
		}
		s.say("  tried: %s", pinned.Trace)
	}
	if got := keychain.ReasonOf(err); got != want {
		s.surprises = append(s.surprises, fmt.Errorf("%s: the reason is %q, not %q", image, got, want))
	}
}

func (s *stage) status(chain *keychain.Chain) {
	status := chain.Status()
	s.say("Status: degraded=%t", status.Degraded())
	for _, row := range status.Rows {
		if row.State == keychain.StateDegraded {
			s.say("  %s: %s: %s", row.Provider, row.Reason, row.Message)
		}
	}
}

package k8schain

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/logs"

	"github.com/ctxchain/ctxchain/internal/bounded"
	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers"
)

// Settings say what this package's keychains are made of. The zero value is the default.
type Settings struct {
	// Chain takes the place of the shared one: for metrics, logs or fakes. A
	// keychain's pull secrets come before its providers. Closing it is up to the caller.
	Chain *keychain.Chain
	// Lenient makes every failure of a source end in authn.Anonymous, so that an
	// authn.NewMultiKeychain goes on to its next keychain. A refusal by
	// keychain.Options.Allow is still an error.
	Lenient bool
}

// Configure changes the settings for keychains that are made afterwards. restore
// puts the earlier ones back. It does no I/O, and is safe for concurrent use.
func Configure(s Settings) (restore func()) {
	next := &configuration{Settings: s}
	next.warn()
	previous := configured.Swap(next)
	previous.stopWarning()
	return sync.OnceFunc(func() {
		if previous != nil {
			previous = &configuration{Settings: previous.Settings}
			previous.warn()
		}
		configured.Swap(previous).stopWarning()
	})
}

// These are the only package-level state in the module.
var (
	configured   atomic.Pointer[configuration] // nil until Configure is called
	unconfigured configuration
	defaultChain = sync.OnceValue(func() *keychain.Chain {
		return keychain.New(keychain.Options{Reporter: warnOfChange}, providers.Default(providers.Options{})...)
	})
)

// A configuration is the Settings that are in force. It is safe for concurrent use.
type configuration struct {
	Settings
	stop   func()                               // ends the warnings about Settings.Chain
	warned bounded.Map[string, *keychain.Error] // the failures that Lenient has hidden, and logged
}

func current() *configuration {
	if c := configured.Load(); c != nil {
		return c
	}
	return &unconfigured
}

func (c *configuration) chain() *keychain.Chain {
	if c.Chain != nil {
		return c.Chain
	}
	return defaultChain()
}

// keychain returns what a constructor gives for a view of the chain.
func (c *configuration) keychain(view *keychain.Chain) authn.Keychain {
	if c.Lenient {
		return lenient{view, c}
	}
	return view
}

func (c *configuration) warn() {
	if c.Chain != nil {
		c.stop = c.Chain.OnChange(warnOfChange)
	}
}

func (c *configuration) stopWarning() {
	if c != nil && c.stop != nil {
		c.stop()
	}
}

func warnOfChange(change keychain.Change) {
	switch {
	case change.Degraded():
		logs.Warn.Printf("registry credentials: %v", &keychain.Error{Reason: change.Reason, Provider: change.Provider, Message: change.Message, Hint: change.Hint})
	case change.State != keychain.StateLapsed:
		logs.Warn.Printf("registry credentials: %s no longer fails", change.Provider)
	}
}

// A lenient is a keychain that hides the failures of its sources.
type lenient struct {
	chain *keychain.Chain
	from  *configuration
}

func (l lenient) Resolve(target authn.Resource) (authn.Authenticator, error) {
	return l.ResolveContext(context.Background(), target)
}

func (l lenient) ResolveContext(ctx context.Context, target authn.Resource) (authn.Authenticator, error) {
	auth, err := l.chain.ResolveContext(ctx, target)
	failure, failed := errs.AsType[*keychain.Error](err)
	if !failed || (failure.Reason == keychain.Blocked && failure.Provider == "") {
		return auth, err
	}
	// These degrade nothing of the shared chain's, so it has not reported them.
	if failure.TargetCaused || failure.Reason == keychain.PartitionMismatch || failure.Provider == "pullsecrets" {
		cause := failure.Provider + failure.Message
		if l.from.warned.Ensure(cause, bounded.Charge{Bytes: len(cause)}, func() *keychain.Error { return failure }) == failure {
			logs.Warn.Printf("registry credentials: %v", failure)
		}
	}
	return authn.Anonymous, nil
}

// Format prints what the chain does, and nothing that it holds.
func (l lenient) Format(f fmt.State, verb rune) { l.chain.Format(f, verb) }

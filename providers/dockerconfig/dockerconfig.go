// Package dockerconfig gives the logins that Docker and Podman have saved.
//
// It reads, in this order:
//
//  1. $DOCKER_AUTH_CONFIG, which holds the JSON itself;
//  2. config.json in $DOCKER_CONFIG, or else in ~/.docker;
//  3. $REGISTRY_AUTH_FILE;
//  4. containers/auth.json in $XDG_RUNTIME_DIR (on Linux, or else /run/containers/UID/auth.json);
//  5. containers/auth.json in $XDG_CONFIG_HOME, or else in ~/.config;
//  6. ~/.dockercfg.
//
// Every matching entry of every file is returned. A key with a scheme covers its
// host, and one without covers its path by whole segments.
//
// Within a file, the helper that credHelpers or credsStore names comes before
// auths. The credential-helpers of Podman's registries.conf come before or after
// Podman's files, as that lists them. A helper runs only once the credentials
// before it have been refused.
//
// Files are read again after five seconds. A broken file or entry is a note, and
// the failure only where nothing else matches.
package dockerconfig

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/child"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cause"
)

// maxAge is how long the files, and a helper's login, are used before they are read again.
const maxAge = 5 * time.Second

// Options configure the provider.
type Options struct {
	// Paths are read in place of the usual files and variables, as for a mounted
	// secret. Each is a file, or a directory of which config.json,
	// .dockerconfigjson, auth.json and .dockercfg are all read, in that order.
	Paths []string
	// Terminal lets helpers prompt on this process's terminal, one at a time, and
	// shows what they write to standard error. It is for CLIs.
	Terminal bool
}

// New returns the provider named "dockerconfig".
func New(opts Options) keychain.Provider {
	return &provider{
		paths:    slices.Clone(opts.Paths),
		terminal: child.NewTerminal(opts.Terminal),
		files:    keychain.SharedRead[*snapshot]{AcrossWorkloads: true},
	}
}

type provider struct {
	paths    []string
	terminal *child.Terminal
	// The chain keeps a result for each repository. They all share one reading of the files.
	files keychain.SharedRead[*snapshot]
}

func (*provider) Name() string { return "dockerconfig" }

func (*provider) Match(req keychain.Request) (keychain.Scope, bool) {
	return keychain.Scope{Key: regname.Of(req.Target), Shared: true, Health: "files"}, true
}

func (p *provider) Fetch(ctx context.Context, req keychain.Request) (keychain.Result, error) {
	files, err := p.files.Get(ctx, req, func(old *snapshot) (keychain.Reading[*snapshot], error) {
		snap := read(p.paths, old)
		if snap.isBroken() { // it is not kept, so that the first fetch after a repair sees that
			return keychain.Reading[*snapshot]{Value: snap}, nil
		}
		return keychain.Reading[*snapshot]{Value: snap, Until: snap.until}, nil
	})
	if err != nil {
		return keychain.Result{}, err
	}

	l := lookup{repo: regname.Of(req.Target), terminal: p.terminal}
	for _, src := range files.Value.sources {
		l.add(src)
	}
	l.MaxAge = max(time.Until(files.Value.until), time.Millisecond)
	switch {
	case len(l.Credentials) > 0:
		return l.Result, nil
	case l.Incomplete != nil && len(l.Deferred) == 0:
		return keychain.Result{}, l.Incomplete
	}
	l.Notes = append(l.Notes, l.near...)
	return l.Result, nil
}

// A lookup gathers what the sources have for one repository.
type lookup struct {
	keychain.Result
	repo     string
	terminal *child.Terminal
	near     []string // notes for when nothing matches
}

// addHelper leaves it to the chain to run a helper when its turn comes.
func (l *lookup) addHelper(h authfile.Helper) {
	l.Deferred = append(l.Deferred, keychain.Deferred{Provider: helper{h, l.terminal}, Fallback: !h.Named})
}

func (l *lookup) add(src *source) {
	l.Notes = append(l.Notes, src.notes...)
	l.fail(src.failure)
	for _, name := range src.helpers {
		l.addHelper(authfile.DefaultHelper(name, l.repo))
	}
	if h, ok := src.file.Helper(l.repo); ok {
		l.addHelper(h)
	}
	for _, e := range src.file.Docker(l.repo) {
		l.addEntry(src, e)
	}
	if key, ok := src.file.Near(l.repo); ok {
		l.near = append(l.near, fmt.Sprintf("%s has the key %q, which does not cover this repository", src.name, key))
	}
}

func (l *lookup) addEntry(src *source, e *authfile.Entry) {
	if e.Err != nil { // it is among the source's notes already
		failure := broken(src.name, e.Err)
		failure.ScopeSpecific, l.Incomplete = true, cmp.Or(l.Incomplete, failure)
		return
	}
	source := e.Source(src.name)
	for i := range l.Deferred {
		l.Deferred[i].Before = cmp.Or(l.Deferred[i].Before, source)
	}
	l.Credentials = append(l.Credentials, keychain.Credential{Config: e.Config, Source: source})
}

func (l *lookup) fail(failure *keychain.Error) {
	if failure != nil {
		l.Notes = append(l.Notes, failure.Message)
		l.Incomplete = cause.MoreTelling(l.Incomplete, failure)
	}
}

func broken(name string, err error) *keychain.Error {
	return &keychain.Error{Reason: keychain.InvalidConfig, Message: name + ": " + err.Error(), Hint: "repair it, or remove it and log in again"}
}

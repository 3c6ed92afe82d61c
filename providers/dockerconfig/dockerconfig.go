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
// Every matching entry of every file is returned. Within a file, the helper that
// credHelpers or credsStore names comes before auths; it runs only if no earlier
// file has a credential. A key with a scheme covers its host, and one without
// covers its path by whole segments.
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
	"github.com/ctxchain/ctxchain/internal/memo"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/cause"
)

const (
	maxAge = 5 * time.Second
	// Where the file has a login of its own, a helper gets only helperPatience,
	// and one that is stuck is left alone for stuckMaxAge.
	helperPatience = 3 * time.Second
	stuckMaxAge    = 30 * time.Second
)

// Options configure the provider.
type Options struct {
	// Paths are read in place of the usual files and variables, as for a mounted
	// secret. Each is a file, or a directory that holds config.json,
	// .dockerconfigjson or .dockercfg.
	Paths []string
}

// New returns the provider named "dockerconfig".
func New(opts Options) keychain.Provider {
	return &provider{paths: slices.Clone(opts.Paths)}
}

type provider struct {
	paths []string
	// The chain keeps an answer per repository. These let repositories share one
	// reading of the files, and one run of a host's helper.
	snapshots memo.Cache[struct{}, *snapshot]
	logins    memo.Cache[authfile.Helper, login]
}

func (*provider) Name() string { return "dockerconfig" }

func (*provider) Match(req keychain.Request) (keychain.Scope, bool) {
	return keychain.Scope{Key: regname.Of(req.Target), Shared: true}, true
}

func (p *provider) Fetch(ctx context.Context, req keychain.Request) (keychain.Result, error) {
	snap, err := p.snapshots.Get(ctx, struct{}{},
		func(s *snapshot) bool { return !req.Refused && time.Now().Before(s.until) },
		func(old *snapshot) (*snapshot, error) { return read(p.paths, old), nil })
	if err != nil {
		return keychain.Result{}, err
	}

	l := lookup{repo: regname.Of(req.Target), until: snap.until}
	for _, src := range snap.sources {
		l.notes = append(l.notes, src.notes...)
		l.fail(src.failure)
		entries := src.file.Docker(l.repo)
		if helper, ok := src.file.Helper(l.repo); ok && len(l.credentials) == 0 {
			hasOwn := slices.ContainsFunc(entries, func(e *authfile.Entry) bool { return e.Err == nil })
			l.addLogin(p.login(ctx, req, helper, hasOwn))
		}
		l.addEntries(src, entries)
	}
	if len(l.credentials) > 0 {
		l.near = nil
	} else if l.failure != nil {
		return keychain.Result{}, l.failure
	}
	return keychain.Result{Credentials: l.credentials, Notes: append(l.notes, l.near...), MaxAge: max(time.Until(l.until), time.Millisecond), Incomplete: l.failure}, nil
}

// A lookup gathers what the sources have for one repository.
type lookup struct {
	repo        string
	until       time.Time
	credentials []keychain.Credential
	notes       []string
	near        []string        // notes for when nothing matches
	failure     *keychain.Error // likewise
}

func (l *lookup) fail(failure *keychain.Error) {
	if failure != nil {
		l.notes = append(l.notes, failure.Message)
		l.failure = cause.MoreTelling(l.failure, failure)
	}
}

func (l *lookup) addLogin(got login, failure *keychain.Error) {
	if l.fail(failure); failure != nil {
		if failure.Reason == keychain.ProviderTimeout {
			l.until = time.Now().Add(stuckMaxAge)
		}
		return
	}
	if got.until.Before(l.until) {
		l.until = got.until
	}
	if got.credential.Anonymous() {
		l.near = append(l.near, got.credential.Source+" has no login for this registry")
		return
	}
	l.credentials = append(l.credentials, got.credential)
}

func (l *lookup) addEntries(src *source, entries []*authfile.Entry) {
	for i, e := range entries {
		if e.Err != nil { // it is among the source's notes already
			l.failure = cmp.Or(l.failure, broken(src.name, e.Err))
			continue
		}
		name := src.name
		if i > 0 {
			name = fmt.Sprintf("%s, key %q", name, e.Key)
		}
		l.credentials = append(l.credentials, keychain.Credential{Config: e.Config, Source: name})
	}
	if key, ok := src.file.Near(l.repo); ok {
		l.near = append(l.near, fmt.Sprintf("%s has the key %q, which does not cover this repository", src.name, key))
	}
}

func broken(name string, err error) *keychain.Error {
	return &keychain.Error{Reason: keychain.InvalidConfig, Message: name + ": " + err.Error(), Hint: "repair it, or remove it and log in again"}
}

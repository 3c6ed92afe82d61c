package dockerconfig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/authfile"
	"github.com/ctxchain/ctxchain/internal/child"
	"github.com/ctxchain/ctxchain/internal/hint"
	"github.com/ctxchain/ctxchain/internal/scrub"
	"github.com/ctxchain/ctxchain/internal/textfile"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/internal/program"
)

// These are fixed by the protocol: https://github.com/docker/docker-credential-helpers#development.
const (
	notFound      = "credentials not found in native keychain"
	tokenUsername = "<token>"
)

// A helper is the provider that asks one credential helper about one host. All
// of that host's repositories share its result.
type helper struct {
	spec     authfile.Helper
	terminal *child.Terminal
}

func (h helper) program() string { return "docker-credential-" + h.spec.Name }

func (h helper) Name() string { return "helper " + scrub.Name(h.program()) }

func (h helper) Match(keychain.Request) (keychain.Scope, bool) {
	return keychain.Scope{Key: strings.Join(h.spec.Servers, " "), Shared: true, Health: h.Name(), Concurrency: program.Concurrency}, true
}

// Fetch asks for one spelling of the host after another, until the helper has a login.
func (h helper) Fetch(ctx context.Context, req keychain.Request) (keychain.Result, error) {
	for i, server := range h.spec.Servers {
		config, err := h.get(ctx, server)
		if credential := (keychain.Credential{Config: config, Source: h.Name()}); !credential.Anonymous() {
			return keychain.Result{Credentials: []keychain.Credential{credential}, MaxAge: maxAge}, nil
		}
		if err != nil && (i == 0 || ctx.Err() != nil) { // a later spelling is only our guess, which the helper may reject
			return keychain.Result{}, h.failure(err, req)
		}
	}
	return keychain.Result{Notes: []string{h.Name() + " has no login for this registry"}, MaxAge: maxAge}, nil
}

// get returns nil if the helper has no login under that name.
func (h helper) get(ctx context.Context, server string) (*authn.AuthConfig, error) {
	if strings.ContainsAny(h.spec.Name, `/\`) { // it would be run from the working directory
		return nil, fmt.Errorf("%w: a helper's name has no path", child.ErrCannotStart)
	}
	out, err := child.Command{Path: h.program(), Args: []string{"get"}, Stdin: []byte(server), Terminal: h.terminal}.Run(ctx)
	switch stdout := bytes.TrimSpace(out.Stdout); {
	case string(stdout) == notFound, err == nil && len(stdout) == 0:
		return nil, nil
	case err != nil:
		return nil, err
	default:
		return parseLogin(stdout)
	}
}

func parseLogin(stdout []byte) (*authn.AuthConfig, error) {
	var response struct{ Username, Secret string }
	if err := textfile.JSON(stdout, &response); err != nil {
		return nil, fmt.Errorf("%w: %w", program.ErrBadOutput, err)
	}
	if response.Username == tokenUsername {
		return &authn.AuthConfig{IdentityToken: response.Secret}, nil
	}
	return &authn.AuthConfig{Username: response.Username, Password: response.Secret}, nil
}

func (h helper) failure(err error, req keychain.Request) *keychain.Error {
	e := program.Failure(h.Name(), err, "echo REGISTRY | "+scrub.Name(h.program())+" get")
	e.HintKind, e.Source = hint.RunHelper, scrub.Name(h.program())
	if errors.Is(err, child.ErrCannotStart) {
		e.HintKind, e.Hint = "", "install it on PATH, or take it out of the file that names it"
	}
	// A store may exit with an error for any host that it does not serve, and tenants choose hosts.
	e.TargetCaused = e.Reason == keychain.ProviderUnavailable && !h.spec.Named && !req.Workload.IsZero()
	return e
}

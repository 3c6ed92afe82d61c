// Docker-credential-ctxchain is one credential helper for ECR, Google, ACR and the
// kubelet's plugins, for Docker, Podman, Helm, oras and BuildKit. Name it in
// ~/.docker/config.json:
//
//	{"credHelpers": {"111122223333.dkr.ecr.us-west-2.amazonaws.com": "ctxchain"}}
//
// It never reads that file, which would call it again, and it stores nothing. It
// fails only for a private ECR registry. Any other may have public images, so
// there it prints the cause on stderr and says that it has no login.
//
// A helper takes no flags, so its settings are variables:
//
//	CTXCHAIN_TIMEOUT                            how long it may take; the default is 20s, and no source gets more than 30s
//	CTXCHAIN_IMAGE_CREDENTIAL_PROVIDER_CONFIG   the kubelet's plugin configuration
//	CTXCHAIN_IMAGE_CREDENTIAL_PROVIDER_BIN_DIR  the directory of the plugins
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/docker/docker-credential-helpers/credentials"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers"
	"github.com/ctxchain/ctxchain/providers/kubeletplugin"
)

const program = "docker-credential-ctxchain"

func main() {
	credentials.Name, credentials.Package = program, "github.com/ctxchain/ctxchain"
	credentials.Serve(helper{})
}

// A helper implements credentials.Helper.
type helper struct{}

func (helper) Add(*credentials.Credentials) error {
	return errors.New(program + " keeps nothing, so this login was not stored; name another helper for this registry in credHelpers")
}

func (helper) Delete(string) error { return nil }

func (helper) List() (map[string]string, error) { return map[string]string{}, nil }

func (helper) Get(server string) (user, secret string, _ error) {
	if _, rest, isURL := strings.Cut(server, "://"); isURL {
		server = rest
	}
	host, _, _ := strings.Cut(server, "/")
	registry, err := name.NewRegistry(host, name.StrictValidation)
	if err != nil {
		return "", "", credentials.NewErrCredentialsNotFound()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeout())
	defer cancel()
	chain := keychain.New(keychain.Options{}, sources()...)
	defer chain.Close() // ends any plugin that still runs

	var login *authn.AuthConfig
	auth, err := chain.ResolveContext(ctx, registry)
	if err == nil && auth != authn.Anonymous {
		login, err = authn.Authorization(ctx, auth)
	}
	var failure *keychain.Error
	switch {
	case login != nil && login.IdentityToken != "":
		return "<token>", login.IdentityToken, nil
	case login != nil:
		return login.Username, login.Password, nil
	case errors.As(err, &failure) && failure.Provider == "ecr": // its failure at ECR Public is passed over, and is no error
		return "", "", fmt.Errorf("%s: %w", program, forUsers(*failure))
	}
	explain(chain.Status())
	return "", "", credentials.NewErrCredentialsNotFound()
}

// explain says why each provider that serves the registry gave no login.
func explain(status keychain.Status) {
	for _, row := range status.Rows {
		if row.State == keychain.StatePending {
			row.Reason, row.Message = keychain.ProviderTimeout, "no answer in time"
		}
		if row.Reason != "" {
			warn(forUsers(keychain.Error{Reason: row.Reason, Provider: row.Provider, Message: row.Message, Hint: row.Hint}))
		} else if row.Message != "" {
			warn(fmt.Errorf("%s: %s", row.Provider, row.Message))
		}
	}
}

// forUsers drops a hint that names a Go option, which no user of a helper can set.
func forUsers(failure keychain.Error) error {
	if slices.Contains([]string{"RewriteToPartition", "OtherUniverse", "Terminal", "ARMRegistries"}, failure.HintKind) {
		failure.Hint = ""
	}
	return &failure
}

// sources goes on without what is broken, so that a bad setting breaks no public pull.
func sources() (all []keychain.Provider) {
	opts := kubeletplugin.Options{Config: os.Getenv("CTXCHAIN_IMAGE_CREDENTIAL_PROVIDER_CONFIG"), BinDir: os.Getenv("CTXCHAIN_IMAGE_CREDENTIAL_PROVIDER_BIN_DIR")}
	if opts.Config != "" || opts.BinDir != "" {
		plugins, err := kubeletplugin.Load(opts)
		warn(err)
		all = plugins
	}
	clouds, err := providers.Select(providers.Options{}, "gcp", "ecr", "acr")
	warn(err)
	return append(all, clouds...)
}

func timeout() time.Duration {
	d, err := time.ParseDuration(cmp.Or(os.Getenv("CTXCHAIN_TIMEOUT"), "20s"))
	if err != nil || d <= 0 {
		warn(errors.New("CTXCHAIN_TIMEOUT is not a time such as 45s, so it is ignored"))
		return 20 * time.Second
	}
	return d
}

// warn prints on stderr, which the clients show. Stdout belongs to the protocol.
func warn(err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", program, err)
	}
}

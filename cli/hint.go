package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/hint"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/internal/shell"
	"github.com/ctxchain/ctxchain/keychain"
)

// toolHints has what a tool says for each kind of hint. HOST stands for the host that has failed,
// SERVER for Docker's name of it, PROGRAM for the error's Source, and REQUEST for a plugin's input.
var toolHints = map[string]string{
	hint.LogIn:                "check the name, or run: docker login HOST",
	hint.CheckLogin:           "check the name and the login; to log in again, run: docker login HOST",
	hint.LogInForMore:         "registries allow more to those who log in; run: docker login HOST",
	hint.Skip:                 "check the name; if the image is only on the node, pass -skip HOST",
	hint.TrustCA:              "if it uses a private CA, pass its certificate with -ca-file, or the node's directory with -certs-dir",
	hint.ClientCertificate:    "pass -certs-dir with a directory that has client.cert and client.key under HOST",
	hint.PlainHTTP:            "if the registry is meant to have no TLS, pass -plain-http HOST",
	hint.PlainRedirect:        "to allow that, pass the host that it redirects to with -plain-http",
	hint.AllowPlainRealm:      "make the realm HTTPS, or pass -allow-plain-realm HOST",
	hint.AllowPrivateRealm:    "to allow that, pass -allow-private-realm HOST",
	hint.AllowPrivateRedirect: "to allow that, pass -allow-private-redirect HOST",
	hint.RewriteToPartition:   "use a pull secret, or a copy in the identity's partition, to which -registries-conf can rewrite this registry",
	hint.OtherUniverse:        "use a registry of that universe",
	hint.Terminal:             "use SSO or credential_process, or run this on a terminal",
	hint.ARMRegistries:        "run az login again",
	hint.RunHelper:            "to see why, run: echo SERVER | PROGRAM get",
	hint.RunPlugin:            "to see why, run: echo REQUEST | PROGRAM",
}

// Reword returns a copy of a lookup's [keychain.Error] whose hint names the flags of
// [AddFlags] in place of Go options, and has commands that can be run as they
// stand. It returns any other error, and nil, as it is.
func Reword(err error) error {
	failure, ok := errs.AsType[*keychain.Error](err)
	if !ok {
		return err
	}
	registry, _, _ := strings.Cut(failure.Target, "/")
	host := cmp.Or(failure.Host, registry)
	server := host
	if host == regname.Hub {
		host, server = "docker.io", authn.DefaultAuthKey
	}
	request := fmt.Sprintf(`{"apiVersion":"credentialprovider.kubelet.k8s.io/v1","kind":"CredentialProviderRequest","image":%q}`, failure.Target)
	fill := strings.NewReplacer("HOST", Command(host), "SERVER", Command(server), "PROGRAM", Command(failure.Source), "REQUEST", Command(request))
	reworded := *failure
	reworded.Hint = cmp.Or(fill.Replace(toolHints[failure.HintKind]), failure.Hint)
	return &reworded
}

// Command returns a line for a POSIX shell in which each of the words stays one word, whatever it holds.
func Command(words ...string) string { return shell.Command(words...) }

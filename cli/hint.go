package cli

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/ctxchain/ctxchain/internal/errs"
	"github.com/ctxchain/ctxchain/internal/regname"
	"github.com/ctxchain/ctxchain/keychain"
)

// flagHints has the words of the library's hints, each followed by what a tool says
// in their place. HOST stands for the host that failed.
var flagHints = []string{
	"add its registry to the skip list, resolve.Options.Skip", "pass -skip HOST",
	"trust that through resolve.Options.Hosts or SSL_CERT_FILE", "pass its certificate with -ca-file, or the node's directory with -certs-dir",
	"give a client certificate for this host in resolve.Options.Hosts", "pass -certs-dir with a directory that has client.cert and client.key under HOST",
	"list it in resolve.Options.PlainHTTP", "pass -plain-http HOST",
	"list the host that it redirects to in resolve.Options.PlainHTTP", "pass the host that it redirects to with -plain-http",
	"set AllowPlainRealm for this registry in resolve.Options.Hosts", "pass -allow-plain-realm HOST",
	"set AllowPrivateRealm for this registry in resolve.Options.Hosts", "pass -allow-private-realm HOST",
	"set AllowPrivateRedirect for this registry in resolve.Options.Hosts", "pass -allow-private-redirect HOST",
	"to which resolve.Options.Hosts can rewrite", "to which -registries-conf can rewrite",
	", and list it in gcp.Options.Hosts", "",
	" or, in a command-line tool, set ecr.Options.Terminal", ", or run this on a terminal",
	"if you trust this registry with such a token, list it in the acr provider's ARMRegistries option", "run az login again",
	"log in, or check the name", "check the name, or run: docker login HOST",
	"check the name and the login", "check the name and the login; to log in again, run: docker login HOST",
	"registries allow more to those who log in", "registries allow more to those who log in; run: docker login HOST",
	"echo REGISTRY |", "echo SERVER |",
}

// firstHost finds the host that the hint is for, in a message that names several. Check may put the part before them.
var firstHost = regexp.MustCompile(`^(?:the manifest was read, but not its \w+ \S+: )?at (\S+): `)

// Reword returns a copy of a lookup's [keychain.Error] whose hint names the flags of
// [AddFlags] in place of Go options, and has commands that can be run as they
// stand. It returns any other error, and nil, as it is.
func Reword(err error) error {
	failure, ok := errs.AsType[*keychain.Error](err)
	if !ok {
		return err
	}
	reworded := *failure
	host, _, _ := strings.Cut(failure.Target, "/")
	if first := firstHost.FindStringSubmatch(failure.Message); first != nil {
		host = first[1]
	}
	server := host
	if host == regname.Hub {
		host, server = "docker.io", "https://index.docker.io/v1/"
	}
	fill := strings.NewReplacer("HOST", Command(host), "SERVER", Command(server))
	for i := 0; i < len(flagHints); i += 2 {
		if before, after, found := strings.Cut(failure.Hint, flagHints[i]); found {
			reworded.Hint = before + fill.Replace(flagHints[i+1]) + after
			break
		}
	}
	if plugin, ok := strings.CutSuffix(failure.Hint, ", with a CredentialProviderRequest on its input"); ok {
		lead, path, _ := strings.Cut(plugin, ": ")
		request := fmt.Sprintf(`{"apiVersion":"credentialprovider.kubelet.k8s.io/v1","kind":"CredentialProviderRequest","image":%q}`, failure.Target)
		reworded.Hint = lead + ": " + Command("echo", request) + " | " + Command(path)
	}
	return &reworded
}

// Command returns a line for a POSIX shell in which each of the words stays one word, whatever it holds.
func Command(words ...string) string {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@%+=:,./_-"
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; word == "" || strings.Trim(word, safe) != "" {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

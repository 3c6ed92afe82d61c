package cli_test

import (
	"errors"
	"flag"
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/cli"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
)

// literals returns the strings in the Go files of a directory of the module, and of those below it.
func literals(t *testing.T, dir string) (texts []string) {
	root := os.DirFS("..")
	rig.NoError(t, fs.WalkDir(root, dir, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(root, name)
		var s scanner.Scanner
		s.Init(token.NewFileSet().AddFile(name, -1, len(source)), source, nil, 0)
		for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
			if unquoted, err := strconv.Unquote(text); kind == token.STRING && err == nil {
				texts = append(texts, unquoted)
			}
		}
		return err
	}))
	return texts
}

func hintOf(e *keychain.Error) string {
	errors.As(cli.Reword(e), &e)
	return e.Hint
}

// A hint that is added to the library, or reworded there, must not leave a Go option in a tool's output.
func TestNoHintNamesAnOption(t *testing.T) {
	set := flag.NewFlagSet("tool", flag.ContinueOnError)
	cli.AddFlags(set)
	namesAnOption := regexp.MustCompile(`\b(resolve|ecr|gcp|acr)\.Options\.[^T]|ecr\.Options\.Terminal|provider's \w+ option|REGISTRY \|`)
	hints := []string{"to allow that, set AllowPrivateRealm for this registry in resolve.Options.Hosts"}
	for _, text := range append(literals(t, "resolve"), literals(t, "providers")...) {
		// The first is a message and no hint, and the second is a part of the hint above.
		if namesAnOption.MatchString(text) && !strings.Contains(text, "MetadataTransport") && !strings.HasPrefix(text, " for this registry") {
			hints = append(hints, text)
		}
	}
	if len(hints) < 10 {
		t.Fatalf("only these hints were found: %q", hints)
	}
	for _, hint := range hints {
		got := hintOf(&keychain.Error{Target: "reg.example/app:v1", Hint: hint})
		if namesAnOption.MatchString(got) || strings.Contains(got, "HOST") {
			t.Errorf("%q became %q", hint, got)
		}
		for _, named := range regexp.MustCompile(` -([a-z-]+)`).FindAllStringSubmatch(got, -1) {
			if set.Lookup(named[1]) == nil {
				t.Errorf("%q names a flag that does not exist", got)
			}
		}
	}
}

func TestReword(t *testing.T) {
	for want, e := range map[string]keychain.Error{
		"check the name, or run: docker login docker.io":                    {Target: "index.docker.io/library/app:v1", Hint: "log in, or check the name"},
		"check the name, or run: docker login 'a;b.example'":                {Target: "a;b.example/app", Hint: "log in, or check the name"},
		"echo https://index.docker.io/v1/ | docker-credential-pass get":     {Target: "index.docker.io/library/app", Hint: "echo REGISTRY | docker-credential-pass get"},
		"pass -plain-http mirror.example:5000":                              {Target: "reg.example/app", Message: "at mirror.example:5000: no TLS", Hint: "list it in resolve.Options.PlainHTTP"},
		"pass -plain-http cache.example":                                    {Target: "reg.example/app", Message: "the manifest was read, but not its layer sha256:aa: at cache.example: no TLS", Hint: "list it in resolve.Options.PlainHTTP"},
		`"image":"reg.example/app"}' | '/my plugins/ecr'`:                   {Target: "reg.example/app", Hint: "to see why, run: /my plugins/ecr, with a CredentialProviderRequest on its input"},
		"a hint that names nothing, not even AZURE_AUTHORITY_HOST, is kept": {Hint: "a hint that names nothing, not even AZURE_AUTHORITY_HOST, is kept"},
	} {
		original := e.Hint
		rig.Contains(t, hintOf(&e), want)
		rig.Equal(t, "the original", e.Hint, original)
	}
	rig.Equal(t, "another error", cli.Reword(errors.New("bad flag")).Error(), "bad flag")
	rig.NoError(t, cli.Reword(nil))
}

func TestCommandKeepsEachWord(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs a POSIX shell")
	}
	words := []string{"plain", "", "two words", "it's", "$(echo x)", "a;b", "*", "~", "new\nline"}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", cli.Command(append([]string{"printf", "%s|"}, words...)...)).Output()
	rig.NoError(t, err)
	rig.Equal(t, "the words", string(out), strings.Join(words, "|")+"|")
}

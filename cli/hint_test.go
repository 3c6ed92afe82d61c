package cli_test

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/ctxchain/ctxchain/cli"
	"github.com/ctxchain/ctxchain/internal/hint"
	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
)

func hintOf(e *keychain.Error) string {
	errors.As(cli.Reword(e), &e)
	return e.Hint
}

// A kind of hint that is added to the library must not leave a Go option in a tool's output.
func TestEveryKindOfHintIsReworded(t *testing.T) {
	set := flag.NewFlagSet("tool", flag.ContinueOnError)
	cli.AddFlags(set)
	source, err := os.ReadFile("../internal/hint/hint.go")
	rig.NoError(t, err)
	kinds := regexp.MustCompile(`= "(\w+)"`).FindAllStringSubmatch(string(source), -1)
	if len(kinds) < 10 {
		t.Fatalf("only these kinds were found: %q", kinds)
	}
	for _, kind := range kinds {
		got := hintOf(&keychain.Error{Target: "reg.example/app:v1", HintKind: kind[1], Hint: "set Options"})
		namesNoOption := kind[1] == hint.TrimPassword || kind[1] == hint.NodeSetting // so its own words are kept
		if !namesNoOption && regexp.MustCompile(`Options|HOST|SERVER|PROGRAM|REQUEST`).MatchString(got) {
			t.Errorf("%s became %q", kind[1], got)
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
		"check the name, or run: docker login docker.io":                {Target: "index.docker.io/library/app:v1", HintKind: hint.LogIn},
		"check the name, or run: docker login 'a;b.example'":            {Target: "a;b.example/app", HintKind: hint.LogIn},
		"echo https://index.docker.io/v1/ | docker-credential-pass get": {Target: "index.docker.io/library/app", HintKind: hint.RunHelper, Source: "docker-credential-pass"},
		"pass -plain-http mirror.example:5000":                          {Target: "reg.example/app", Host: "mirror.example:5000", HintKind: hint.PlainHTTP},
		`"image":"reg.example/app"}' | '/my plugins/ecr'`:               {Target: "reg.example/app", HintKind: hint.RunPlugin, Source: "/my plugins/ecr"},
		"a hint of no kind, even about AZURE_AUTHORITY_HOST, is kept":   {Hint: "a hint of no kind, even about AZURE_AUTHORITY_HOST, is kept"},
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

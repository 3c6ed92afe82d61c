package dockerconfig_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain"
	"github.com/ctxchain/ctxchain/providers/dockerconfig"
)

// asksForPIN does as pinentry does. Its child shows whether all of it is killed.
const asksForPIN = `sleep 600 >/dev/null & echo $! > "$HOME/child"
stty -echo </dev/tty; printf 'PIN: ' >&2; read -r pin </dev/tty; stty echo </dev/tty
kill $!; printf '{"Username": "u", "Secret": "%s"}' "$pin"`

func promptingChain(t *testing.T, opts keychain.Options, terminal bool) *keychain.Chain {
	n := rig.Network(t)
	rig.Script(t, n, "docker-credential-pin", asksForPIN)
	n.WriteFile(config, []byte(`{"credsStore": "pin"}`))
	return rig.Chain(t, opts, dockerconfig.New(dockerconfig.Options{Terminal: terminal}))
}

func TestHelperOnATerminal(t *testing.T) {
	t.Run("prompts if it may", func(t *testing.T) {
		if user := rig.OnTerminal(t, func() { _ = wantLogins(t, promptingChain(t, keychain.Options{}, true), app, "u:1234") }); user != nil {
			user.Answer("PIN: ", "1234")
			user.Wait()
		}
	})
	t.Run("shows nothing by default", func(t *testing.T) {
		if user := rig.OnTerminal(t, func() {
			rig.Error(t, wantLogins(t, promptingChain(t, keychain.Options{Timeout: time.Second}, false), app), keychain.ProviderTimeout, "docker-credential-pin")
		}); user != nil {
			rig.Equal(t, "a prompt was shown", strings.Contains(user.Wait(), "PIN"), false)
		}
	})
	t.Run("leaves no child and no hidden input if it is killed", func(t *testing.T) {
		echoes := func() bool {
			settings, err := unix.IoctlGetTermios(0, unix.TCGETS)
			rig.NoError(t, err)
			return settings.Lflag&unix.ECHO != 0
		}
		if user := rig.OnTerminal(t, func() {
			chain := promptingChain(t, keychain.Options{}, true)
			chain.Explain(rig.Within(t, time.Second), rig.Repo(app))
			rig.Until(t, "it hides the input", func() bool { return !echoes() })
			rig.NoError(t, chain.Close())
			rig.Equal(t, "the terminal echoes", echoes(), true)

			child, err := os.ReadFile(filepath.Join(os.Getenv("HOME"), "child"))
			rig.NoError(t, err)
			rig.Until(t, "its child is gone", func() bool {
				command, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(child)) + "/cmdline")
				return len(command) == 0
			})
		}); user != nil {
			user.Wait()
		}
	})
}

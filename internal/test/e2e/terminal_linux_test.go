package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/ctxchain/ctxchain/internal/test/rig"
	"github.com/ctxchain/ctxchain/keychain/keychaintest"
)

func TestDigestLetsAHelperPrompt(t *testing.T) {
	t.Setenv(digestVariable, digestPath)
	user := rig.OnTerminal(t, func() {
		n := rig.Network(t)
		registry := n.Registry("reg.example", keychaintest.RegistryOptions{})
		registry.AddUser("ci", "typed", keychaintest.CanPull)
		registry.Push("app:v1")
		rig.Script(t, n, "docker-credential-ask", `printf 'Password: ' >&2; read -r password </dev/tty; printf '{"Username": "ci", "Secret": "%s"}' "$password"`)
		n.WriteFile(".docker/config.json", []byte(`{"credsStore": "ask"}`))

		cmd := exec.CommandContext(t.Context(), digestPath, "-ca-file", n.WriteFile("ca.pem", n.CA()), "reg.example/app:v1")
		cmd.Env = append(os.Environ(), "HTTPS_PROXY="+n.Proxy().URL(), "NO_PROXY=", "no_proxy=")
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		rig.NoError(t, cmd.Run())
	})
	if user != nil {
		user.Answer("Password: ", "typed")
		rig.Contains(t, user.Wait(), "reg.example/app@sha256:")
	}
}

func TestDoctorCountsOnATerminal(t *testing.T) {
	t.Setenv(digestVariable, digestPath)
	user := rig.OnTerminal(t, func() {
		cmd := exec.CommandContext(t.Context(), build(t, "doctor"), "-runtime", "containerd", "ko.local/a", "ko.local/b") // no registry is asked for these
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		_ = cmd.Run() // it cannot tell
	})
	if user != nil {
		rig.Contains(t, user.Wait(), "checked 1 of 2 images\r\x1b[Kko.local/a")
	}
}

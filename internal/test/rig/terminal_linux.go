package rig

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const onTerminalVariable = "RIG_ON_TERMINAL"

// A Terminal is the user's side of a pseudo-terminal, on which a copy of a test runs.
type Terminal struct {
	t      *testing.T
	user   *os.File
	cmd    *exec.Cmd
	closed chan struct{} // closed once all that the copy has printed is in screen

	mu     sync.Mutex // guards screen
	screen strings.Builder
}

// OnTerminal runs the calling test again in a process that has a terminal, and the
// present environment. In that process it runs inside, and returns nil.
func OnTerminal(t *testing.T, inside func()) *Terminal {
	if os.Getenv(onTerminalVariable) != "" {
		inside()
		return nil
	}
	user, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	NoError(t, err)
	t.Cleanup(func() { _ = user.Close() })
	NoError(t, unix.IoctlSetPointerInt(int(user.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(user.Fd()), unix.TIOCGPTN)
	NoError(t, err)
	device, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	NoError(t, err)
	defer device.Close()

	self, err := os.Executable()
	NoError(t, err)
	term := &Terminal{t: t, user: user, closed: make(chan struct{})}
	term.cmd = exec.CommandContext(t.Context(), self, "-test.run", "^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	term.cmd.Env = append(os.Environ(), onTerminalVariable+"=1")
	term.cmd.Stdin, term.cmd.Stdout, term.cmd.Stderr = device, device, device
	term.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	NoError(t, term.cmd.Start())
	go func() {
		defer close(term.closed)
		_, _ = io.Copy(screenWriter{term}, user) // it ends with an error once nobody has the device open
	}()
	return term
}

type screenWriter struct{ *Terminal }

func (w screenWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.screen.Write(p)
}

func (term *Terminal) shown() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.screen.String()
}

// Answer waits until the prompt is shown, and types a line.
func (term *Terminal) Answer(prompt, line string) {
	term.t.Helper()
	Eventually(term.t, func() error {
		if shown := term.shown(); !strings.Contains(shown, prompt) {
			return fmt.Errorf("no %q on the terminal:\n%s", prompt, shown)
		}
		return nil
	})
	_, err := term.user.WriteString(line + "\n")
	NoError(term.t, err)
}

// Wait checks that the copy of the test passes, and returns all that the terminal has shown.
func (term *Terminal) Wait() string {
	term.t.Helper()
	err := term.cmd.Wait()
	if <-term.closed; err != nil {
		term.t.Fatalf("on the terminal: %v\n%s", err, term.shown())
	}
	return term.shown()
}

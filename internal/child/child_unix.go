//go:build unix

package child

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Shell returns the command that runs line in the system's shell.
func Shell(line string) Command {
	return Command{Path: "/bin/sh", Args: []string{"-c", line}, shellLine: line}
}

const terminalDevice = "/dev/tty"

// attributes starts the program in its own process group, so that killTree reaches
// its descendants. One that may prompt stays in ours, since only the foreground
// group can read the terminal.
func attributes(c Command) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: c.Terminal == nil}
}

// killTree kills p and its descendants.
func killTree(p *os.Process) error {
	if err := syscall.Kill(-p.Pid, syscall.SIGKILL); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	// It leads no process group. It is stopped first, so that it starts nothing new.
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	killChildren(p.Pid)
	return p.Kill()
}

// killChildren kills the descendants that /proc shows, which are none except on Linux.
func killChildren(pid int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // the pattern is valid
	for _, list := range lists {
		children, _ := os.ReadFile(list) // a thread that has ended has none
		for field := range strings.FieldsSeq(string(children)) {
			if child, err := strconv.Atoi(field); err == nil && syscall.Kill(child, syscall.SIGSTOP) == nil {
				killChildren(child)
				_ = syscall.Kill(child, syscall.SIGKILL)
			}
		}
	}
}

// killOrphans kills the processes that a failed program left in its own process group.
func killOrphans(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }

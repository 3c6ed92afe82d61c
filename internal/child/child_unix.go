//go:build unix

package child

import (
	"errors"
	"os"
	"syscall"
)

// Shell returns the command that runs line in the system's shell.
func Shell(line string) Command {
	return Command{Path: "/bin/sh", Args: []string{"-c", line}, shellLine: line}
}

// attributes starts the program in its own process group, so that killTree reaches
// its descendants.
func attributes(Command) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}

// killTree kills every process in the process group of p.
func killTree(p *os.Process) error {
	err := syscall.Kill(-p.Pid, syscall.SIGKILL)
	if errors.Is(err, syscall.ESRCH) {
		return os.ErrProcessDone
	}
	return err
}

// killOrphans kills the processes that a failed program left in its process group.
func killOrphans(p *os.Process) { _ = killTree(p) }
